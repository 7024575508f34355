//! `score`, `compare` and `report` as users run them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::common::{Scratch, assert_contains};
use crate::experiment::{Experiment, finds};

const HEADER: &str = "tweet_id\ttext\tstart\tend\n";
const GOLD: &str = "1\ttook advil\t5\t10\n2\tsecret post\t-\t-\n";

/// A folder with `gold.tsv`, and `predicted.tsv` with these rows.
fn files(predicted: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("gold.tsv", format!("{HEADER}{GOLD}"));
    scratch.write("predicted.tsv", format!("{HEADER}{predicted}"));
    scratch
}

fn json(scratch: &Scratch, args: &[&str]) -> Value {
    serde_json::from_str(&scratch.ok(&[args, &["--json"]].concat())).unwrap()
}

fn warnings(scratch: &Scratch, args: &[&str]) -> String {
    let output = scratch.command(args).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

const SCORE: [&str; 3] = ["score", "gold.tsv", "predicted.tsv"];

#[test]
fn score_overlooks_order_repeats_and_a_trailing_object_character() {
    let scratch = files("2\tsecret post\u{FFFC}\t-\t-\n1\ttook advil\t5\t10\n1\ttook advil\t5\t10\n");
    assert_eq!(json(&scratch, &SCORE)["strict"]["f1"], 1.0);
    assert_eq!(json(&files("1\ttook advil\t\t\n2\tsecret post\t\t\n"), &SCORE)["overlap"]["f1"], 0.0);
}

#[test]
fn score_refuses_other_texts_without_quoting_them() {
    for (predicted, expected) in [
        (
            "1\ttook advil\t5\t10\n",
            "texts of gold.tsv missing from predicted.tsv: 1 (the first is number 2, id 2)",
        ),
        (
            &format!("{GOLD}a secret\tsecret\t-\t-\n"),
            "of predicted.tsv missing from gold.tsv: 1 (the first is number 3)",
        ),
        (&GOLD.replace("post", "posts"), "with another text under the same id"),
        (&GOLD.replace("2\t", "3\t"), "the texts are the same and in order, but their ids are not"),
    ] {
        let error = files(predicted).fails(&SCORE);
        assert_contains(&error, expected);
        assert!(!error.contains("secret"), "{error}");
    }
    let scratch = files(GOLD);
    scratch.write("gold.tsv", "tweet_id\ttext\n1\ttook advil\n");
    assert_contains(&scratch.fails(&SCORE), "gold.tsv has no labels");
}

#[test]
fn score_shows_each_type_and_warns_when_labels_cannot_match() {
    let scratch = files(GOLD);
    scratch.write("gold.conll", "took O\nadvil B-DRUG\n2mg B-DOSE\n");
    scratch.write("same.conll", "took O\nadvil B-DRUG\n2mg O\n");
    scratch.write("other.conll", "took O\nadvil B-drug\n2mg O\n");
    let scores = json(&scratch, &["score", "gold.conll", "same.conll"]);
    assert_eq!(
        [&scores["types"]["DRUG"]["strict"]["f1"], &scores["types"]["DOSE"]["strict"]["f1"]],
        [1.0, 0.0]
    );
    assert_contains(&scratch.ok(&["score", "gold.conll", "same.conll"]), "\nDOSE   Strict   0.000");
    assert_contains(&warnings(&scratch, &["score", "gold.conll", "other.conll"]), "nothing can match");
}

#[test]
fn compare_takes_two_files() {
    let scratch = files(&GOLD.replace("\t5\t", "\t6\t"));
    let args = ["compare", "gold.tsv", "gold.tsv", "predicted.tsv"];
    let found = json(&scratch, &args);
    assert_eq!(
        [&found["strict"]["difference"], &found["overlap"]["difference"], &found["strict"]["p_value"]],
        [1.0, 0.0, 1.0]
    );
    assert_contains(&scratch.ok(&args), "A is gold.tsv and B is predicted.tsv, on 2 texts");
    assert_contains(&scratch.fails(&[&args[..], &["--split", "test"]].concat()), "go with a manifest");
}

#[test]
fn compare_takes_two_systems_on_texts_that_both_held_out() {
    let x = Experiment::new(
        "sweep = [{ name = 'good' }, { name = 'poor', seed = 2 }, { name = 'f', folds = 2 }]",
    );
    for (name, found) in [("good", 10), ("poor", 5), ("f-fold1", 10)] {
        x.train(name, finds(0..found));
    }
    let strict = &json(&x.scratch, &["compare", "x.toml", "good", "poor"])["strict"];
    assert_eq!([&strict["a"], &strict["b"]], [1.0, 2.0 / 3.0]);
    // They differ on five texts, and two of the 32 ways to swap those are as extreme.
    assert!((strict["p_value"].as_f64().unwrap() - 2.0 / 32.0).abs() < 0.01);

    let refusal = |args: &[&str]| x.scratch.fails(&[&["compare", "x.toml", "good"], args].concat());
    assert_contains(&refusal(&["pooor"]), "did you mean `poor`?");
    assert_contains(&refusal(&["f-fold2"]), "has not finished");
    assert_contains(&refusal(&["f-fold1"]), "no held-out texts in common");
    assert_contains(&refusal(&["f-fold1", "--split", "test"]), "has not predicted the test texts");
    x.predict_test("good", finds(0..0));
    x.predict_test("f-fold1", finds(0..10));
    let found = json(&x.scratch, &["compare", "x.toml", "good", "f-fold1", "--split", "test"]);
    assert_eq!(found["strict"]["difference"], -1.0);
}

#[test]
fn report_check_names_what_differs_and_writes_nothing() {
    let x = Experiment::new("sweep = [{ name = 's' }]");
    x.train("s", finds(0..8));
    let check = ["report", "x.toml", "--check"];
    assert_contains(
        &x.scratch.fails(&check),
        "results.json, results.md, results.csv, results.tex, report.html",
    );
    assert!(!x.scratch.path("results").exists() && !x.scratch.path("store/cache").exists());

    x.report();
    x.scratch.ok(&check);
    let (original, inode) =
        (x.file("results.md"), || fs::metadata(x.scratch.path("results/x/results.json")).unwrap().ino());
    let untouched = inode();
    x.scratch.write("results/x/results.md", "edited");
    x.scratch.write("results/x/mine.md", "mine");
    assert_contains(&x.scratch.fails(&check), "the store: results.md\n");
    assert_eq!(x.file("results.md"), "edited");
    x.report();
    assert_eq!((x.file("results.md"), x.file("mine.md"), inode()), (original, "mine".to_owned(), untouched));
}

#[test]
fn report_follows_the_stored_plan_and_the_manifests_tables() {
    let x = Experiment::new("sweep = [{ name = 's' }]\n");
    x.train("s", finds(0..8));
    assert_eq!(warnings(&x.scratch, &["report", "x.toml"]), "");
    let edited =
        x.scratch.read("x.toml") + "table = [{ name = 't', columns = ['epochs'], rows = [{ of = 's' }] }]";
    x.scratch.write("x.toml", edited);
    assert_contains(&x.scratch.fails(&["report", "x.toml", "--set", "epochs=9"]), "with these --set values");
    x.report();
    x.scratch.write("x.toml", format!("seed = 9\n{}", x.scratch.read("x.toml")));
    assert_contains(&x.scratch.fails(&["report", "x.toml"]), "`seed` is 9, and was 1");
    assert_eq!(x.file("t.csv"), "Name,Epochs\ns,3\n");
    assert_contains(
        &x.scratch.fails(&["report", "x.toml", "--store", "elsewhere"]),
        "has no experiment \"x\"",
    );
}
