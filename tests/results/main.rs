//! Scores, ensembles and tables, from files of predictions and from stores filled with invented runs.

#[path = "../common/mod.rs"]
mod common;

mod combining;
mod commands;
mod eta;
mod evaluating;
mod experiment;
mod pages;
mod scoring;
mod seeds;
mod tables;

use medspan::corpus::{CharSpan, DRUG, Mention};
use medspan::text::{TagSet, WordProbabilities};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn mention(start: u32, end: u32, label: &str) -> Mention {
    Mention { span: CharSpan { start, end }, label: label.to_owned() }
}

/// Words of three letters, with a space between.
fn words(count: usize) -> Vec<CharSpan> {
    (0..count as u32).map(|word| CharSpan { start: 4 * word, end: 4 * word + 3 }).collect()
}

/// Texts whose words have these probabilities of O, B and I.
fn probabilities(texts: &[&[[f32; 3]]]) -> WordProbabilities {
    let mut all = WordProbabilities::new(TagSet::new([DRUG]));
    texts.iter().for_each(|text| all.push(&words(text.len()), text.as_flattened()));
    all
}
