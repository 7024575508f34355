//! Finding, reading and writing models, on tiny ones that Transformers and PyTorch saved.

#[path = "../common/mod.rs"]
mod common;
mod damage;
mod families;
mod folders;
mod hub;
mod layouts;

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use common::{Scratch, repository};
use medspan::pretrained::{Module, Parameter, Pretrained};

const FAMILIES: [&str; 8] =
    ["bert", "distilbert", "roberta", "xlm-roberta", "megatron-bert", "electra", "modernbert", "deberta-v2"];

fn fixture(name: &str) -> PathBuf {
    repository("tests/fixtures/models").join(name)
}

fn family(name: &str) -> Pretrained {
    Pretrained::locate(name, None, &fixture("")).unwrap()
}

/// Locates `name` in `scratch`, with the tokenizer of `family`.
fn locate(scratch: &Scratch, name: &str, family: &str) -> Result<Pretrained> {
    Pretrained::locate(name, fixture(family).to_str(), &scratch.path(""))
}

/// A scratch folder with the files of the fixture `name` in `model/`.
fn copy_of(name: &str) -> Scratch {
    let scratch = Scratch::new();
    for entry in
        fs::read_dir(fixture(name)).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file())
    {
        scratch.write(&format!("model/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
    }
    scratch
}

fn values(model: &Pretrained, parameter: Parameter) -> Result<Vec<f32>> {
    let parameters = model.architecture.parameters(3);
    let (_, shape) = parameters.iter().find(|(known, _)| *known == parameter).unwrap();
    let mut numbers = vec![f32::NAN; shape.iter().product()];
    model.weights()?.read(parameter, &mut numbers)?;
    Ok(numbers)
}

/// Every number of the encoder.
fn encoder(model: &Pretrained) -> Result<Vec<f32>> {
    let (weights, mut numbers) = (model.weights()?, Vec::new());
    for (parameter, shape) in model.architecture.parameters(3) {
        if !matches!(parameter, Parameter::Weight(Module::Head) | Parameter::Bias(Module::Head)) {
            let start = numbers.len();
            numbers.resize(start + shape.iter().product::<usize>(), f32::NAN);
            weights.read(parameter, &mut numbers[start..])?;
        }
    }
    Ok(numbers)
}

/// Asserts that `result` is an error whose message has every one of `expected`.
#[track_caller]
fn assert_refused<T>(result: Result<T>, expected: &[&str]) {
    let message = format!("{:#}", result.err().expect("this should have been refused"));
    for part in expected {
        common::assert_contains(&message, part);
    }
}
