//! A document that comes with its own words keeps them.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::common::{Scratch, fixture_model, repository};
use crate::of_runs;

fn fixture(name: &str) -> String {
    repository("tests/fixtures/scoring/conll").join(name).display().to_string()
}

#[test]
fn the_table_has_the_scores_that_seqeval_gives_its_predictions() {
    let (scratch, manifest, gold) = (Scratch::new(), fixture("e.toml"), fixture("gold.conll"));
    let place = ["--store", "store", "--results", "out", "--device", "cpu"];
    scratch.ok(&[&["run", &manifest], &place[..]].concat());
    scratch
        .ok(&[&["predict", "run", &gold, "-o", "found.conll", "--manifest", &manifest], &place[..]].concat());
    let predicted: Value =
        serde_json::from_str(&scratch.ok(&["score", &gold, "found.conll", "--json"])).unwrap();
    let tabled = &scratch.json("out/results.json")["runs"][0]["dev"];
    for (measure, expected) in scratch.json(&fixture("expected.json")).as_object().unwrap() {
        for found in [tabled, &predicted].map(|scores| scores["strict"][measure].as_f64().unwrap()) {
            assert!(found > 0.0 && (found - expected.as_f64().unwrap()).abs() < 1e-12, "{measure}: {found}");
        }
    }
}

/// The same texts and mentions as CoNLL and as raw text, and `rest` of a manifest on the named files.
fn experiment(scratch: &Scratch, [train, test]: [&str; 2], rest: &str) {
    scratch.write("gold.conll", fs::read(fixture("gold.conll")).unwrap());
    scratch.ok(&["convert", "gold.conll", "gold.jsonl"]);
    let data = format!("train = 'gold.{train}'\ndev = 'gold.{train}'\ntest = 'gold.{test}'");
    let model = fixture_model("bert");
    scratch.write(
        "e.toml",
        format!("name = 'e'\n[data]\n{data}\n[defaults]\nmodel = '{model}'\nepochs = 1\n{rest}"),
    );
}

const TWO_RULES: &str = "learning_rate = 1e-6\n[[sweep]]\nname = 'a-words-whitespace'\nwords = 'whitespace'\n[[sweep]]\nname = 'a-words-fine'";

#[test]
fn ids_and_probabilities_are_new_only_where_the_words_are() {
    let scratch = Scratch::new();
    let run = |files| {
        experiment(&scratch, files, TWO_RULES);
        scratch.ok(&["run", "e.toml"]);
        scratch.json("results/e/results.json")
    };
    let stored = |id: &&Value| {
        fs::read_dir(scratch.path(&format!("store/runs/{}/probabilities", id.as_str().unwrap())))
            .unwrap()
            .count()
    };
    let raw = run(["jsonl", "jsonl"]);
    let submitted = scratch.read("store/submissions/e/a-words-fine.tsv");

    // Test words change no model, and at spaces the words are what they were.
    let own_test = run(["jsonl", "conll"]);
    assert_eq!(of_runs(&own_test, "id"), of_runs(&raw, "id"));
    assert_eq!(of_runs(&own_test, "id").iter().map(stored).collect_vec(), [1, 2]);
    assert_ne!(of_runs(&own_test, "test")[1], of_runs(&raw, "test")[1]);
    assert_ne!(scratch.read("store/submissions/e/a-words-fine.tsv"), submitted);

    let own = run(["conll", "conll"]);
    assert_eq!(of_runs(&own, "id")[0], of_runs(&raw, "id")[0]);
    assert_ne!(of_runs(&own, "id")[1], of_runs(&raw, "id")[1]);
    assert!(of_runs(&own, "train_loss").iter().all_equal() && of_runs(&own, "test").iter().all_equal());
}

#[test]
fn augmented_copies_students_and_the_dictionary_keep_the_words() {
    let scratch = Scratch::new();
    let sweeps = "augment = 1\n[[sweep]]\nname = 'a-words-fine'\n[[sweep]]\nname = 'b'\nwords = 'spacy'\n[[sweep]]\nname = 's'\nteacher = 'a-words-fine'";
    experiment(&scratch, ["conll", "conll"], sweeps);
    scratch.write("drugs.txt", "advil\ncodeine\n5-fu\n");
    let lexicon = "[data]\nlexicon = 'drugs.txt'\nlexicon_label = 'DRUG'";
    scratch.write("e.toml", scratch.read("e.toml").replace("[data]", lexicon));
    scratch.ok(&["run", "e.toml"]);
    let results = scratch.json("results/e/results.json");
    assert_eq!(of_runs(&results, "train_loss")[0], of_runs(&results, "train_loss")[1]);
    assert_eq!(of_runs(&results, "state"), ["finished"; 3]);
    // The other two names occur only inside words.
    let found = &results["dictionary"]["dev"]["strict"];
    assert_eq!(found["true_positives"], scratch.read("gold.conll").matches("5-FU").count());
    assert_eq!(found["false_positives"], 0);
}

#[test]
fn words_is_no_axis_where_all_texts_have_their_own() {
    let scratch = Scratch::new();
    experiment(&scratch, ["conll", "conll"], "[[sweep]]\nname = 'a'\nwords = ['fine', 'spacy']");
    crate::common::assert_contains(&scratch.fails(&["plan", "e.toml"]), "the axis `words` changes no run");
}
