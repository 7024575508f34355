//! Both papers' manifests from start to finish, with tiny stand-ins for their models and data.

use itertools::Itertools;

use crate::common::{Scratch, assert_contains, fixture_model, repository};
use crate::of_runs;

fn run_paper(name: &str) -> (Scratch, serde_json::Value) {
    let scratch = Scratch::with_sample(24);
    for (from, to) in [
        ("train", "biocreative-train"),
        ("dev", "biocreative-dev"),
        ("test", "biocreative-test"),
        ("test", "smm4h18-train"),
    ] {
        scratch.write(&format!("{to}.tsv"), scratch.read(&format!("{from}.tsv")));
    }
    let (manifest, model) = (
        repository(&format!("experiments/{name}.toml")),
        format!("model={}", fixture_model("megatron-bert")),
    );
    let folders = ["--data-dir", ".", "--store", "store", "--results", "out"];
    scratch
        .ok(&[&["run", manifest.to_str().unwrap(), "--set", &model, "--set", "epochs=2"], &folders[..]]
            .concat());
    let results = scratch.json("out/results.json");
    assert!(of_runs(&results, "state").iter().all(|state| *state == "finished"));
    assert!(
        results["ensembles"]
            .as_array()
            .unwrap()
            .iter()
            .all(|ensemble| ensemble["test"]["strict"]["f1"].is_number())
    );
    (scratch, results)
}

#[test]
fn nvidia() {
    let (scratch, results) = run_paper("nvidia");
    assert_eq!(of_runs(&results, "name").len(), 11);
    assert!(results["ensembles"][0]["cross_validated"].is_object());
    for ((table, published), extension) in
        [(1, "0.87"), (2, "0.764"), (3, "40")].into_iter().cartesian_product(["md", "csv", "tex"])
    {
        assert_contains(&scratch.read(&format!("out/table-{table}.{extension}")), published);
    }
}

#[test]
fn michigan() {
    let (scratch, results) = run_paper("michigan");
    let ids = of_runs(&results, "id");
    assert_eq!((ids.len(), &ids[1..6]), (37, &ids[6..11]), "the five are the first of the ten");
    assert_eq!(std::fs::read_dir(scratch.path("store/runs")).unwrap().count(), 11);
    assert!(of_runs(&results, "train_loss")[6..16].iter().map(ToString::to_string).all_unique());
    assert_contains(&scratch.read("out/table-1.md"), "0.696");
}
