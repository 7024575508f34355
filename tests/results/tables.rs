//! Declared tables in each format, the papers' among them.

use std::fs;

use itertools::Itertools;
use medspan::manifest::{Manifest, Overrides, Part, schema};

use crate::common::{Scratch, assert_contains, repository};
use crate::experiment::{Experiment, finds};

/// The cells of a Markdown table, without the rule under its headings.
fn cells(markdown: &str) -> Vec<Vec<&str>> {
    let rows =
        markdown.lines().filter(|line| !line.starts_with("| --")).filter_map(|line| line.strip_prefix("| "));
    rows.map(|row| row.strip_suffix(" |").unwrap().split(" | ").map(str::trim).collect()).collect()
}

fn paper(name: &str) -> Experiment {
    let x = Experiment::of(&fs::read_to_string(repository(&format!("experiments/{name}.toml"))).unwrap());
    x.plan.runs.iter().for_each(|run| x.train(&run.spec.name, finds(0..10)));
    x
}

#[test]
fn nvidias_tables_have_the_papers_layout() {
    let x = paper("nvidia");
    assert_eq!(x.plan.runs.iter().filter(|run| run.spec.part == Part::Whole).count(), 6);
    x.report();
    let first = x.file("table-1.md");
    let rows = cells(&first);
    assert_eq!(rows.len(), 8);
    assert_eq!(rows[0][..4], ["Model", "Vocabulary", "Overlap Precision", "Overlap Recall"]);
    assert_eq!(rows[1][..3], ["Megatron-BERT-345M", "BERT large uncased", "1.00 (0.88)"]);
    assert_eq!(rows[7][7], "1.00 [1.00, 1.00] (0.87)");
    assert_contains(&first, "In parentheses: published figures");
    assert_contains(&first, "Cross-validated, its strict F1 is 1.00");
    assert_contains(
        &x.file("table-1.tex"),
        r" &  & \multicolumn{3}{c}{Overlap} & \multicolumn{3}{c}{Strict} \\ \cmidrule(lr){3-5} \cmidrule(lr){6-8}",
    );
    assert_eq!(cells(&x.file("table-2.md"))[2][6], "- (0.764)");
    assert_contains(&x.file("table-1.tex"), "1.00 (0.87) \\\\\n &  &  &  & [1.00, 1.00] &");
    assert_eq!(cells(&x.file("table-3.md"))[3], ["RoBERTa large", "8e-6 (8e-6)", "40 (40)"]);

    x.plan.runs.iter().for_each(|run| x.predict_test(&run.spec.name, finds(0..10)));
    x.report();
    assert_eq!(cells(&x.file("table-2.md"))[2][6], "1.000 [1.000, 1.000] (0.764)");
}

#[test]
fn michigans_table_is_transposed() {
    let x = paper("michigan");
    x.report();
    let table = x.file("table-1.md");
    let rows = cells(&table);
    assert_eq!(rows[0][..3], ["Metrics", "Validation Set D", "Validation Set D, cased"]);
    assert_eq!((rows.len(), rows[6][0], rows[6][11]), (7, "Strict F1", "- (0.696)"));
    assert_eq!([0, 1, 3].map(|column| rows[2][column]), ["Overlapping R", "1.000 (0.848)", "1.000 (0.867)"]);
    assert_contains(
        &x.file("table-1.tex"),
        r"Metrics & \multicolumn{6}{c}{Validation Set} & \multicolumn{6}{c}{Test Set}",
    );
    assert_contains(&x.file("table-1.csv"), "\nStrict F1,1.000,1.000,1.000,0.769,");
}

#[test]
fn columns_choose_splits_measures_and_settings() {
    let x = Experiment::new(
        "sweep = [{ name = 'f', folds = 2 }, { name = 'late', epochs = 7 }]
         ensemble = [{ name = 'e', of = 'f', method = 'mean' }]
         [[table]]
         name = 't'
         digits = 1
         columns = ['strict.recall', 'out_of_fold.one_to_one.recall', 'epochs', 'dropout']
         rows = [{ of = 'f-fold1' }, { of = 'e', published = ['', 0.94, 'few', ''] }, { of = 'late' }]",
    );
    x.train("f-fold1", finds(0..4));
    x.train("f-fold2", finds(0..8));
    x.report();
    assert_eq!(
        x.file("t.csv"),
        "Name,Strict Recall,Out of fold one-to-one Recall,Out of fold one-to-one Recall published,Epochs,Epochs published,Dropout\n\
         f-fold1 (held-out fold),0.4,-,,3,,-\n\
         e,-,0.6,0.9,3,few,-\n\
         late (not run),-,-,,7,,-\n"
    );
    assert_contains(&x.file("t.md"), "slightly optimistic");
}

#[test]
fn markup_in_names_stays_text() {
    let x = Experiment::new(
        r"sweep = [{ name = '=a_b|<i>*c* _d_ [e](f) $5 & 9% \x{#}~^--' }]
          table = [{ name = 't', rows = [{ of = '=a_b|<i>*c* _d_ [e](f) $5 & 9% \x{#}~^--' }], caption = '''a
}b''', notes = ['1. one', '- two'], labels = ['@x'] }]",
    );
    x.report();
    for name in ["results", "t"] {
        assert_contains(
            &x.file(&format!("{name}.md")),
            r"| =a_b\|\<i\>\*c\* \_d\_ \[e\](f) \$5 \& 9% \\x{\#}\~^-- (not run) |",
        );
        assert_contains(&x.file(&format!("{name}.csv")), "\n'=a_b|");
        assert_contains(
            &x.file(&format!("{name}.tex")),
            concat!(
                r"=a\_b\textbar{}\textless{}i\textgreater{}{*}c{*} \_d\_ {[}e{]}(f) \$5 \& 9\% ",
                r"\textbackslash{}x\{\#\}\textasciitilde{}\textasciicircum{}-{}- (not run) & "
            ),
        );
    }
    assert_contains(&x.file("t.md"), "\n1\\. one\n\n\\- two\n");
    assert_contains(&x.file("t.tex"), r"\caption{a \}b}");
    assert!(x.file("t.csv").starts_with("'@x,"));
}

#[test]
fn faulty_tables_are_refused_with_their_line() {
    let scratch = Scratch::new();
    for (keys, expected) in [
        ("name = 't'\nrows = [{ of = 'singel' }]", "did you mean `single`?"),
        ("name = 'Results'\nrows = [{ of = 'single' }]", "would replace"),
        ("name = '../t'\nrows = [{ of = 'single' }]", "starts with `.`"),
        ("name = 't'\nrows = []", "has no `rows`"),
        ("name = 't'\nrows = [{ of = 'single' }]\nlabels = []", "has no `labels`"),
        ("name = 't'\nrows = [{ of = 'single' }]\ndigits = 99", "more than 15 digits"),
        ("name = 't'\nrows = [{ of = 'single' }]\ncolumns = ['strict.f2']", "unknown column `strict.f2`"),
        ("name = 't'\nrows = [{ of = 'single' }]\ncolumns = ['dev']", "unknown column `dev`"),
        ("name = 't'\nrows = [{ of = 'single' }]\nheadings = ['F1']", "1 `headings` for its 6 columns"),
        ("name = 't'\nrows = [{ of = 'single', labels = ['a', 'b'] }]", "2 `labels` of `single` for its 1"),
        ("name = 't'\nrows = [{ of = 'single', published = [1] }]", "1 `published` figures"),
        ("name = 't'\nrows = [{ of = 'single', published = [nan] }]\ncolumns = ['seed']", "published"),
        ("name = 't'\nrows = [{ of = 'single', split = 'train' }]", "`out_of_fold`"),
    ] {
        let text = format!(
            "data = {{ train = 'a', dev = 'b' }}\nsweep = [{{ name = 'single', model = 'm' }}]\n[[table]]\n{keys}"
        );
        let error = Manifest::read(&scratch.write("m.toml", text), &Overrides::default())
            .expect_err(keys)
            .to_string();
        assert_contains(&error, expected);
        assert_contains(&error, "m.toml:");
    }
}

#[test]
fn the_manual_lists_every_key_of_a_table() {
    let manual = fs::read_to_string(repository("docs/results.md")).unwrap();
    let table = &schema()["properties"]["table"]["items"]["properties"];
    let keys = [table, &table["rows"]["items"]["properties"]]
        .map(|keys| keys.as_object().unwrap().keys().collect_vec());
    keys.concat().iter().for_each(|key| assert_contains(&manual, &format!("\n| `{key}` |")));
}
