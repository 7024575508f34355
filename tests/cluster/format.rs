//! The stores and exports of each released format, which every later release must open.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, repository};
use crate::{FIXTURE, WIDTHS, files, steady_experiment};

/// The second has the first's data and base model.
fn released() -> [Scratch; 2] {
    [FIXTURE, "tests/fixtures/format-2"].map(|own| {
        let scratch = Scratch::new();
        for fixture in [FIXTURE, own] {
            for path in files(&repository(fixture)) {
                let name = path.strip_prefix(repository(fixture)).unwrap();
                if fixture == own || !(name.starts_with("store") || name.starts_with("exports")) {
                    scratch.write(name.to_str().unwrap(), fs::read(&path).unwrap());
                }
            }
        }
        scratch
    })
}

/// Each system's name, and its precision, recall and F1 everywhere.
fn scores(results: &Value) -> Vec<Value> {
    let systems = ["runs", "ensembles"].into_iter().flat_map(|kind| results[kind].as_array().unwrap());
    let scores = |system: &Value| {
        let figures =
            itertools::iproduct!(["dev", "test"], ["strict", "overlap"], ["precision", "recall", "f1"]);
        let figures = figures.map(|(split, rule, figure)| system[split][rule][figure].as_f64().unwrap());
        json!([system["name"], Vec::from_iter(figures)])
    };
    systems.map(scores).collect()
}

#[test]
fn the_store_gives_its_scores_and_trains_nothing() {
    for scratch in released() {
        let expected = scores(&scratch.json("expected/results.json"));
        scratch.ok(&["report", "e.toml"]);
        scratch.ok(&["report", "e.toml", "--check"]);
        assert_eq!(scores(&scratch.results()), expected);

        let plan: Value = serde_json::from_str(&scratch.ok(&["plan", "e.toml", "--json"])).unwrap();
        assert_eq!(
            Vec::from_iter(plan["runs"].as_array().unwrap().iter().map(|run| &run["done"])),
            [true, true]
        );
        fs::remove_dir_all(scratch.path("store/cache")).unwrap();
        assert!(!scratch.start(1, &[]).exits(0).contains("training on"));
        assert_eq!(scores(&scratch.results()), expected);
    }
}

#[test]
fn old_and_new_exports_predict_as_they_did() {
    for scratch in released() {
        let spans = |file: &str| {
            let documents = scratch.read(file);
            let spans = documents.lines().flat_map(|line| {
                let document: Value = serde_json::from_str(line).unwrap();
                let spans = document["spans"].as_array().unwrap().iter();
                Vec::from_iter(
                    spans.map(|span| json!([document["id"], span["start"], span["end"], span["label"]])),
                )
            });
            Vec::from_iter(spans)
        };
        for name in ["a", "both"] {
            let expected = spans(&format!("expected/{name}.jsonl"));
            assert!(!expected.is_empty());
            scratch.ok(&["export", "e.toml", name, name]);
            for model in [name, &format!("exports/{name}")] {
                scratch.ok(&["predict", model, "test.tsv", "-o", "found.jsonl", "--device", "cpu"]);
                assert_eq!(spans("found.jsonl"), expected, "{model}");
            }
        }
    }
}

#[test]
fn a_released_resume_file_goes_on_at_any_width() {
    let calm = steady_experiment();
    calm.start(1, &[]).exits(0);
    let plan: Value =
        serde_json::from_str(&calm.ok(&["plan", "e.toml", "--json", "--device", "cpu"])).unwrap();
    let path = format!("store/work/{}/resume.bin", plan["runs"][0]["id"].as_str().unwrap());
    for &ranks in WIDTHS {
        let resumed = steady_experiment();
        resumed.write("store/store.json", fs::read(repository(FIXTURE).join("store/store.json")).unwrap());
        resumed.write(&path, fs::read(repository("tests/fixtures/resume-1/resume.bin")).unwrap());
        assert_contains(&resumed.start(ranks, &[]).exits(0), "resumed from step 7\n");
        resumed.assert_losses_near(&calm, 1e-4);
    }
}
