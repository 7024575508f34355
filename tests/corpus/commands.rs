//! `medspan convert` and `medspan inspect`, through the real binary.

use std::fs::{self, File};
use std::process::Stdio;

use serde_json::{Value, json};

use super::common::{assert_contains, fixture_model, succeeded};
use super::*;

fn sample() -> Scratch {
    let rows = "1\t7\t2020-01-01\t#Tylenol/advil, vitamin D!\t1\t8\tTylenol\ttylenol
1\t7\t2020-01-01\t#Tylenol/advil, vitamin D!\t16\t25\tvitamin D\tvitamin d
2\t8\t2020-01-02\t\t-\t-\t-\t-
3\t8\t2020-01-03\t@you \u{1f48a} fine\t-\t-\t-\t-
";
    let scratch = Scratch::new();
    scratch.write("a.tsv", format!("{HEADER}{rows}"));
    scratch
}

#[test]
fn a_chain_of_conversions_returns_the_same_bytes() {
    let scratch = sample();
    for pair in ["a.tsv", "b.jsonl.gz", "c.csv", "new/d.tsv"].windows(2) {
        assert_eq!(scratch.ok(&["convert", pair[0], pair[1]]), "");
    }
    assert_eq!(scratch.read("new/d.tsv"), scratch.read("a.tsv"));
    assert!(fs::read(scratch.path("b.jsonl.gz")).unwrap().starts_with(&[0x1f, 0x8b]));
}

#[test]
fn an_unlabelled_corpus_stays_unlabelled() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "one post\nanother\n");
    for pair in ["a.txt", "b.tsv", "c.csv", "d.conll", "e/", "f.jsonl"].windows(2) {
        scratch.ok(&["convert", pair[0], pair[1]]);
    }
    assert_eq!(
        scratch.read("f.jsonl"),
        "{\"id\":\"1\",\"text\":\"one post\"}\n{\"id\":\"2\",\"text\":\"another\"}\n"
    );
}

#[test]
fn conll_shows_the_recipes_words_and_counts_what_they_lose() {
    let scratch = sample();
    let output = scratch.command(&["convert", "a.tsv", "a.conll", "--recipe", "michigan"]).output().unwrap();
    assert_eq!(
        scratch.read("a.conll"),
        "Tylenoladvil\tB-DRUG\nvitamin\tB-DRUG\nD\tI-DRUG\n\nyou\tO\nfine\tO\n"
    );
    let log = String::from_utf8(output.stderr).unwrap();
    assert_contains(&log, "no words: 1");
    assert_contains(&log, "cannot express them: 1");
    assert_contains(
        &scratch.ok(&["convert", "a.tsv", "-", "--to", "conll"]),
        "#\tO\nTylenol\tB-DRUG\n/\tO\n",
    );
}

#[test]
fn conll_keeps_the_words_that_a_file_came_with() {
    let (scratch, file) = (Scratch::new(), "@you\tO\n#B-12's\tB-DRUG\n:-)\tO\n");
    scratch.write("a.conll", file);
    assert_eq!(scratch.ok(&["convert", "a.conll", "-", "--to", "conll", "--recipe", "michigan"]), file);
}

#[test]
fn brat_output_is_one_pair_of_files_a_post() {
    let scratch = sample();
    scratch.ok(&["convert", "a.tsv", "brat"]);
    assert_eq!(scratch.read("brat/1.ann"), "T1\tDRUG 1 8\tTylenol\nT2\tDRUG 16 25\tvitamin D\n");
    assert_eq!(scratch.read("brat/3.txt"), "@you 💊 fine");
    assert_contains(&scratch.fails(&["convert", "a.tsv", "brat"]), "not empty");
}

#[test]
fn standard_input_is_recognised_even_when_compressed() {
    let scratch = sample();
    let packed = scratch.write("packed", gzip(scratch.read("a.tsv").as_bytes()));
    let piped = scratch.command(&["convert", "-", "-"]).stdin(File::open(packed).unwrap()).output().unwrap();
    assert_eq!(succeeded(piped), scratch.ok(&["convert", "a.tsv", "-"]));
}

#[test]
fn a_closed_pipe_is_success() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "a post\n".repeat(10_000));
    for format in ["jsonl", "tsv"] {
        let mut command = scratch.command(&["convert", "a.txt", "-", "--to", format]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn an_input_is_never_overwritten() {
    let scratch = sample();
    let before = scratch.read("a.tsv");
    std::os::unix::fs::symlink("a.tsv", scratch.path("soft.csv")).unwrap();
    fs::hard_link(scratch.path("a.tsv"), scratch.path("hard.csv")).unwrap();
    scratch.ok(&["convert", "a.tsv", "brat"]);
    for (input, output) in
        [("a.tsv", "./a.tsv"), ("a.tsv", "soft.csv"), ("hard.csv", "a.tsv"), ("brat", "brat/1.txt")]
    {
        assert_contains(&scratch.fails(&["convert", input, output]), "would overwrite the input");
    }
    let redirected = scratch
        .command(&["convert", "-", "a.tsv"])
        .stdin(File::open(scratch.path("a.tsv")).unwrap())
        .output();
    assert!(!redirected.unwrap().status.success());
    assert_eq!(scratch.read("a.tsv"), before);
}

#[test]
fn a_failure_leaves_the_old_output() {
    let scratch = sample();
    scratch.write("bad.jsonl", "{\"text\": \"fine\"}\nnot json\n");
    let before = scratch.read("a.tsv");
    assert_contains(&scratch.fails(&["convert", "bad.jsonl", "a.tsv"]), "bad.jsonl:2");
    assert_contains(&scratch.fails(&["convert", "a.tsv", "a.xlsx"]), "which format to write");
    assert_contains(&scratch.fails(&["convert", "absent.tsv", "a.tsv"]), "cannot read absent.tsv");
    assert_eq!(scratch.read("a.tsv"), before);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);
}

#[test]
fn inspect_counts_and_compares_files() {
    let scratch = sample();
    scratch.write("b.txt", "@YOU 💊 fine\nsame\nsame\n");
    scratch.write("c.csv", "text,start,end,span\nvitamin d,0,9,\nvitamin d,8,9,\nnone here,,,zinc\n");
    let report: Value =
        serde_json::from_str(&scratch.ok(&["inspect", "a.tsv", "b.txt", "c.csv", "--json"])).unwrap();
    for (pointer, expected) in [
        ("/files/0/texts", json!(3)),
        ("/files/0/empty_texts", json!(1)),
        ("/files/0/users", json!(2)),
        ("/files/0/characters", json!({"median": 11, "p99": 26, "max": 26})),
        ("/files/0/texts_with_mentions", json!(1)),
        ("/files/0/labels", json!({"DRUG": 2})),
        ("/files/0/ceilings/default", json!({"share": 1.0, "unreachable": 0})),
        ("/files/0/ceilings/michigan", json!({"share": 0.5, "unreachable": 1})),
        ("/files/1/labelled", json!(false)),
        ("/files/1/duplicate_texts", json!(1)),
        ("/files/2/overlapping_mentions", json!(1)),
        ("/files/2/ceilings/nvidia/share", json!(0.5)),
        ("/files/2/notes", json!({"names_not_found": 1})),
        ("/shared/0", json!({"of": "b.txt", "with": "a.tsv", "texts": 1})),
    ] {
        assert_eq!(report.pointer(pointer), Some(&expected), "{pointer}");
    }
    let table = scratch.ok(&["inspect", "a.tsv", "b.txt", "c.csv"]);
    for part in
        ["1 (33.33%)", "unlabelled", "50.00% (1)", "names not found", "b.txt that are also in a.tsv: 1"]
    {
        assert_contains(&table, part);
    }
    assert!(!table.contains("vitamin"), "{table}");
}

#[test]
fn inspect_takes_an_empty_file_and_refuses_a_label_for_every_row() {
    let scratch = Scratch::new();
    scratch.write("empty.tsv", HEADER);
    assert!(!scratch.ok(&["inspect", "empty.tsv"]).contains("NaN"));
    let rows: String = (0..1001).map(|label| format!("zinc,0,4,L{label}\n")).collect();
    scratch.write("a.csv", format!("text,start,end,label\n{rows}"));
    assert_contains(&scratch.fails(&["inspect", "a.csv"]), "1001 labels");
}

#[test]
fn a_post_that_lacks_its_listed_name_is_not_trained_on() {
    let trained = |last_row: &str| {
        let scratch = Scratch::with_sample(10);
        scratch.write("train.tsv", format!("text\tdrug\ntook Advil\tadvil\njust tired\t-\n{last_row}"));
        scratch.manifest(&fixture_model("bert"), "epochs = 1\n[[sweep]]\nname = 'a'");
        scratch.ok(&["run", "e.toml"]);
        let run = scratch.json("results/e/results.json")["runs"][0].take();
        (run["id"].to_string(), run["train_loss"].as_array().unwrap().clone())
    };
    let [absent, lacking, negative] = ["", "took tylenl\ttylenol\n", "took tylenl\t-\n"].map(trained);
    assert_eq!(lacking.1, absent.1);
    assert!(lacking.0 != negative.0 && lacking.1 != negative.1);
}

#[test]
fn a_manifest_takes_the_reading_options() {
    let scratch = Scratch::new();
    scratch.write("a.conll", "1\ttook\t0\t0\n2\tzinc\t1\t0\n");
    let data =
        "train = 'a.conll'\ndev = 'a.conll'\nword_column = 2\ntag_column = 3\ntag_names = ['O', 'B-MED']";
    scratch.write(
        "e.toml",
        format!("[data]\n{data}\n[[sweep]]\nname = 'a'\nmodel = '{}'", fixture_model("bert")),
    );
    scratch.ok(&["plan", "e.toml"]);
    let flags = ["--word-column", "2", "--tag-column", "3", "--tag-names", "O,B-MED"];
    assert_eq!(
        scratch.ok(&[&["convert", "a.conll", "-", "--to", "conll"], &flags[..]].concat()),
        "took\tO\nzinc\tB-MED\n"
    );
}
