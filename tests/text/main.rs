//! Words, subtokens, windows and tags, against spaCy, Transformers and their own invariants.

mod cleaning;
#[path = "../common/mod.rs"]
mod common;
mod decoding;
mod subtokens;
mod tags;
mod windows;
mod words;

use std::path::PathBuf;

use medspan::text::{Cleaning, Splitter, Splitting, Subtokenizer, WordRules};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SPLITTINGS: [Splitting; 4] =
    [Splitting::Fine, Splitting::Punctuation, Splitting::Spacy, Splitting::Whitespace];
const CLEANINGS: [Cleaning; 3] = [Cleaning::None, Cleaning::Michigan, Cleaning::Bertweet];

fn rules(cleaning: Cleaning, words: Splitting) -> WordRules {
    WordRules { cleaning, words, ..WordRules::default() }
}

fn splitter(cleaning: Cleaning, words: Splitting) -> Splitter {
    Splitter::new(&rules(cleaning, words)).unwrap()
}

/// The words' forms with a space between them.
fn forms(splitter: &Splitter, text: &str) -> String {
    itertools::join(splitter.split(text).iter().map(|word| &word.form), " ")
}

fn fixture(name: &str) -> PathBuf {
    common::repository("tests/fixtures/subtokens").join(name)
}

fn subtokenizer(name: &str) -> Subtokenizer {
    Subtokenizer::load(&fixture(name)).unwrap()
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Jumbles of what posts are made of.
fn post_parts() -> impl Strategy<Value = String> {
    let parts = "advil Zofran a I OK 200 mg 5 # @ _ / - ( ) . .. , ' ’ … : :) n't &amp; http://t.co/x www. é e\u{301} \
                 💊 👍🏽 👩\u{200D}⚕\u{FE0F} 🇬🇧 1\u{FE0F}\u{20E3} 吃 \u{200B} \u{AD} \u{FEFF} \0 \u{FEB14} \u{A0} \n";
    let parts: Vec<&str> = parts.split(' ').chain([" "; 8]).collect();
    proptest::sample::select(parts).prop_map(str::to_owned)
}

/// Posts with a few characters of any kind thrown in.
fn posts() -> impl Strategy<Value = String> {
    let part = prop_oneof![9 => post_parts(), 1 => any::<char>().prop_map(String::from)];
    proptest::collection::vec(part, 0..30).prop_map(|parts| parts.concat())
}
