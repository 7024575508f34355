//! Experiments that cannot work are refused, and whatever flatters or limits a score stands under its table.

use serde_json::json;

use crate::common::{Scratch, assert_contains, fixture_model};

/// A post with mentions, each as its start, end and label.
type Post<'a> = (&'a str, &'a [(u32, u32, &'a str)]);

const TRAIN: [Post; 3] = [
    ("took zinc today", &[(5, 9, "DRUG")]),
    ("no iron pills", &[(3, 7, "DRUG"), (3, 13, "DRUG")]),
    ("so tired", &[]),
];

fn experiment(dev: &[Post], test: &[Post], sweep: &str) -> Scratch {
    let scratch = Scratch::new();
    for (name, posts) in [("train", &TRAIN[..]), ("dev", dev), ("test", test)] {
        let line = |(text, spans): &Post| {
            let span = |&(start, end, label): &(u32, u32, &str)| json!({ "start": start, "end": end, "label": label, "text": text[start as usize..end as usize] });
            format!("{}\n", json!({ "text": text, "spans": Vec::from_iter(spans.iter().map(span)) }))
        };
        scratch.write(&format!("{name}.jsonl"), posts.iter().map(line).collect::<String>());
    }
    let rest = format!("epochs = 2\n[[sweep]]\nname = 'a'\n{sweep}");
    scratch.manifest(&fixture_model("bert"), &rest);
    scratch.write("e.toml", scratch.read("e.toml").replace(".tsv", ".jsonl"));
    scratch
}

#[track_caller]
fn refused(scratch: &Scratch, expected: &str) {
    ["plan", "run"]
        .iter()
        .for_each(|command| assert_contains(&scratch.fails(&[command, "e.toml"]), expected));
    assert!(!scratch.path("store").exists());
}

const FINE: [Post; 1] = [("advil helps", &[(0, 5, "DRUG")])];

#[test]
fn labels_that_cannot_match_are_refused() {
    refused(
        &experiment(&[("advil helps", &[(0, 5, "MED")])], &FINE, ""),
        "no label of the dev data (\"MED\")",
    );
    let mixed = [FINE[0], ("some tums", &[(5, 9, "Drug")])];
    refused(&experiment(&FINE, &mixed, ""), "the test data has the label \"Drug\", and train has \"DRUG\"");
}

#[test]
fn an_axis_that_changes_no_run_is_refused() {
    for (axis, needs, with) in [
        ("mining = [1, 3]", "`negatives`", "negatives = 1"),
        ("misspell = [0, 0.5]", "`augment`", "augment = [0, 0.5]"),
        ("prefixes = [[], ['#']]", "`words = \"spacy\"`", "words = 'spacy'"),
        ("fold_by = ['random', 'stratified']", "`folds`", "folds = 2"),
    ] {
        refused(
            &experiment(&FINE, &FINE, axis),
            &format!("changes no run of \"a\": it takes effect only with {needs}"),
        );
        experiment(&FINE, &FINE, &format!("{axis}\n{with}")).ok(&["plan", "e.toml"]);
    }
    refused(&experiment(&FINE, &FINE, "token_budget = [100, 200]"), "its values all give the same run");
}

#[test]
fn leaks_and_limits_are_counted_under_the_tables_and_in_the_model_card() {
    let dev = [
        ("RT @x: Took zinc today", &[(12, 16, "DRUG")][..]),
        ("two advils", &[(0, 3, "DOSE"), (4, 9, "DRUG")]),
    ];
    let test = [FINE[0], ("so  TIRED https://t.co/a", &[])];
    let scratch = experiment(&dev, &test, "[[table]]\nname = 't'\nsplit = 'test'\nrows = [{ of = 'a' }]");
    let printed = scratch.ok(&["run", "e.toml"]);
    scratch.ok(&["export", "e.toml", "a", "model"]);
    let files = ["results/e/results.md", "results/e/results.tex", "results/e/report.html", "model/README.md"];
    for text in files.map(|name| scratch.read(name)).iter().chain([&printed]) {
        for expected in [
            "Of the 2 texts in dev, 1 are also in train",
            "Of the 2 texts in test, 1 are also in train",
            "their mentions in dev: DOSE (1)",
            "cannot express 1 of the 3 mentions in dev",
            "overlap another, since a word has one tag: 1",
        ] {
            assert_contains(text, expected);
        }
        assert!(!text.to_lowercase().contains("held-out"), "{text}");
    }
    let declared = scratch.read("results/e/t.md");
    assert!(declared.contains("texts in test") && !declared.contains("in dev"), "{declared}");

    let printed = experiment(&FINE, &[("tums", &[(0, 4, "DRUG")])], "").ok(&["run", "e.toml"]);
    assert!(printed.contains("Scores on held-out texts") && !printed.contains("also in"), "{printed}");
}

#[test]
fn texts_without_annotation_and_names_not_found_are_counted() {
    let scratch = Scratch::with_sample(8);
    scratch.write("brat/a.txt", "took zinc");
    scratch.write("brat/a.ann", "T1\tDRUG 5 9\tzinc\n");
    scratch.write("brat/b.txt", "so tired");
    scratch.write("names.tsv", "text\tdrug\ntook advil\tadvil\nmy pills\ttums\nhello\t\n");
    scratch.manifest(&fixture_model("bert"), "epochs = 1\n[[sweep]]\nname = 'a'");
    scratch.write("e.toml", scratch.read("e.toml").replace("'train.tsv'", "['brat', 'names.tsv']"));
    let printed = scratch.ok(&["run", "e.toml"]);
    assert_contains(&printed, "with no .ann file are taken to have no mention: 1.");
    assert_contains(&printed, "is not found in them are left out: 1.");
}
