//! A command answers for exactly the manifest, settings and data that it is given, or says what differs.

use std::fs;

use serde_json::Value;

use crate::common::{Scratch, TINY_BERT, assert_contains, fixture_model};
use crate::of_runs;

const ONE_RUN: &str = "epochs = 1\n[[sweep]]\nname = 'a'\n[[sweep]]\nname = 'b'\nseed = 2";
const DATA: [&str; 3] = ["train.tsv", "dev.tsv", "test.tsv"];
const ROW: &str = "1\t1\t-\tanother post\t-\t-\t-\t-\n";

fn trained() -> Scratch {
    let scratch = Scratch::with_sample(30);
    scratch.manifest(&fixture_model("bert"), ONE_RUN);
    scratch.ok(&["run", "e.toml"]);
    scratch
}

/// Copies the data to `folder`, with one more training post.
fn other_data(scratch: &Scratch, folder: &str) {
    DATA.iter().for_each(|name| _ = scratch.write(&format!("{folder}/{name}"), scratch.read(name)));
    scratch.write(&format!("{folder}/train.tsv"), scratch.read("train.tsv") + ROW);
}

#[track_caller]
fn all_refuse(scratch: &Scratch, manifest: &str, options: &[&str], expected: &str) {
    let commands: [&[&str]; 6] = [
        &["report", manifest],
        &["report", manifest, "--check"],
        &["export", manifest, "a", "exported"],
        &["compare", manifest, "a", "b"],
        &["errors", manifest, "a"],
        &["predict", "a", "--text", "zinc", "--manifest", manifest],
    ];
    commands
        .iter()
        .for_each(|command| assert_contains(&scratch.fails(&[command, options].concat()), expected));
}

fn states(scratch: &Scratch, arguments: &[&str]) -> Vec<Value> {
    let status = serde_json::from_str(&scratch.ok(&[&["status", "--json"], arguments].concat())).unwrap();
    of_runs(&status, "state").into_iter().cloned().collect()
}

#[test]
fn other_data_is_never_answered_from_the_store() {
    let scratch = trained();
    other_data(&scratch, "other");
    all_refuse(&scratch, "e.toml", &["--data-dir", "other"], "the train data has changed");
    assert_eq!(states(&scratch, &["e.toml", "--data-dir", "other"]), ["waiting"; 2]);
    all_refuse(&scratch, "e.toml", &["--data-dir", "nowhere"], "nowhere/train.tsv");
    assert_contains(&scratch.fails(&["status", "e.toml", "--data-dir", "nowhere"]), "nowhere/train.tsv");

    scratch.write("other/e.toml", scratch.read("e.toml"));
    all_refuse(&scratch, "other/e.toml", &["--store", "store"], "the train data has changed");
    let first = scratch.read("store/submissions/e/a.tsv");
    scratch.write("other/test.tsv", scratch.read("test.tsv") + ROW);
    scratch.ok(&["run", "other/e.toml", "--store", "store"]);
    assert_eq!(scratch.read("store/submissions/e/a.tsv"), first, "each project keeps its own submissions");
    scratch.ok(&["report", "e.toml", "--check"]);
    scratch.ok(&["report", "other/e.toml", "--store", "store", "--check"]);

    for name in DATA {
        let original = scratch.read(name);
        scratch.write(name, original.clone() + ROW.replace("another", "a third").as_str());
        all_refuse(&scratch, "e.toml", &[], &format!("the {} data", name.trim_end_matches(".tsv")));
        // The same posts, saved another way, are the same data.
        scratch.write(name, original.replace('\n', "\r\n"));
        scratch.ok(&["report", "e.toml", "--check"]);
    }
}

#[test]
fn an_edited_manifest_lexicon_or_model_is_refused_with_what_differs() {
    let scratch = Scratch::with_sample(30);
    for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        scratch
            .write(&format!("base/{name}"), fs::read(format!("{}/{name}", fixture_model("bert"))).unwrap());
    }
    scratch.manifest("./base", ONE_RUN);
    scratch.write("e.toml", scratch.read("e.toml").replace("[data]", "[data]\nlexicon = 'drugs.txt'"));
    scratch.write("drugs.txt", "zinc\n");
    scratch.ok(&["run", "e.toml"]);
    for (file, old, new, expected) in [
        ("e.toml", "epochs = 1", "epochs = 2", "`epochs` is 2, and was 1"),
        ("e.toml", "seed = 2", "seed = 2\n[[sweep]]\nname = 'c'", "the run \"c\" is new"),
        ("drugs.txt", "zinc", "iron", "the lexicon"),
        ("base/config.json", "\"hidden_act\": \"gelu\"", "\"hidden_act\": \"relu\"", "the model ./base"),
    ] {
        let original = scratch.read(file);
        scratch.write(file, original.replace(old, new));
        all_refuse(&scratch, "e.toml", &[], expected);
        scratch.write(file, original);
    }
}

#[test]
fn status_and_plan_agree_on_a_renamed_or_widened_manifest() {
    let scratch = trained();
    let renamed = scratch.read("e.toml").replace("name = 'e'", "name = 'renamed'");
    scratch.write("e.toml", renamed + "[[sweep]]\nname = 'c'\nseed = 3");
    assert_eq!(states(&scratch, &["e.toml"]), ["done", "done", "waiting"]);
    assert_contains(&scratch.ok(&["plan", "e.toml"]), "3 runs: 2 done, 1 to train");
}

#[test]
fn a_project_can_move_and_leave_its_data_behind() {
    let scratch = trained();
    let moved = Scratch::new();
    for name in ["e.toml", "store", "results"].iter().chain(&DATA) {
        fs::rename(scratch.path(name), moved.path(name)).unwrap();
    }
    moved.ok(&["report", "e.toml", "--check"]);
    other_data(&moved, "other");
    moved.ok(&["run", "e.toml", "--data-dir", "other", "--results", "theirs"]);
    DATA.iter().for_each(|name| fs::remove_file(moved.path(name)).unwrap());
    fs::remove_dir_all(moved.path("other")).unwrap();
    moved.ok(&["report", "e.toml", "--check"]);
    moved.ok(&["report", "e.toml", "--check", "--data-dir", "other", "--results", "theirs"]);
    moved.ok(&["export", "e.toml", "a", "exported"]);
    moved.ok(&["report", "e.toml"]);
    assert!(!moved.path("store/submissions/e/a.tsv").exists(), "it was of the other data's runs");
}

#[test]
fn a_submission_file_scores_what_the_table_says() {
    let scratch = Scratch::with_sample(usize::MAX);
    scratch.manifest(TINY_BERT, "epochs = 4\nlearning_rate = 1e-3\n[[sweep]]\nname = 'a'");
    let agreed_f1 = |command: &[&str]| {
        scratch.ok(command);
        let scored = scratch.ok(&["score", "test.tsv", "store/submissions/e/a.tsv", "--json"]);
        let scored: Value = serde_json::from_str(&scored).unwrap();
        assert_eq!(scored["strict"], scratch.json("results/e/results.json")["runs"][0]["test"]["strict"]);
        scored["strict"]["f1"].as_f64().unwrap()
    };
    let first = agreed_f1(&["run", "e.toml"]);
    assert!(agreed_f1(&["run", "e.toml", "--set", "epochs=1", "--set", "learning_rate=1e-7"]) < first);
    assert_eq!(agreed_f1(&["report", "e.toml"]), first);
}
