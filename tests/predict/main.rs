//! `predict` and `export`, and the library's `Model`.

#[path = "../common/mod.rs"]
mod common;

mod exports;
mod precisions;
mod streams;

use std::fs;

use itertools::Itertools;
use medspan::{Device, Model};
use serde_json::Value;

use common::{Scratch, fixture_model, repository};

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The sample's test posts, in which the fixtures' random heads find plenty.
fn texts() -> Vec<String> {
    let table = fs::read_to_string(repository("sample/test.tsv")).unwrap();
    let mut rows = table.lines().map(|row| row.split('\t').collect_vec());
    let column = rows.next().unwrap().iter().position(|name| *name == "text").unwrap();
    rows.map(|row| row[column].to_owned()).collect()
}

#[test]
fn the_library_finds_what_the_command_does() {
    let (scratch, texts) = (Scratch::new(), texts());
    scratch.write("posts.txt", texts.join("\n"));
    let printed =
        json_lines(&scratch.ok(&["predict", &fixture_model("bert"), "posts.txt", "--device", "cpu"]));

    let model = Model::load(fixture_model("bert"), Device::Cpu).unwrap();
    assert_eq!(model.labels(), ["DRUG"]);
    let found = std::thread::spawn(move || {
        assert!(model.predict(&["x".repeat(1_000_001)]).unwrap_err().to_string().contains("limit"));
        assert!(model.predict(&[""; 0]).unwrap().is_empty());
        model.predict(&texts).unwrap()
    });
    let found = found.join().unwrap();
    assert!(found.iter().flatten().count() > 20);
    for (found, printed) in found.iter().zip_eq(&printed) {
        for ((mention, confidence), span) in found.iter().zip_eq(printed["spans"].as_array().unwrap()) {
            assert_eq!(*mention, serde_json::from_value(span.clone()).unwrap());
            assert!((f64::from(*confidence) - span["confidence"].as_f64().unwrap()).abs() < 1e-5);
        }
    }
    let absent = Model::load(fixture_model("bert"), Device::Cuda(999)).err().unwrap();
    assert!(absent.to_string().starts_with("there is no GPU 999"));
}

/// This program reaches libtorch only through `Model`, as a dependent crate does.
#[test]
fn a_program_that_uses_only_the_library_keeps_cuda() {
    let loaded = fs::read_to_string("/proc/self/maps").unwrap();
    assert_eq!(loaded.contains("/libtorch_cuda.so"), medspan::torch::cuda::is_linked());
}
