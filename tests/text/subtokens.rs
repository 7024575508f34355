//! Tokenizers in each layout, against the ids that Transformers gives.

use std::fs;

use medspan::text::{Cleaning, Preprocessor, Splitting, Subtokenizer};
use serde::Deserialize;

use crate::common::{Scratch, assert_contains};
use crate::{fixture, rules, subtokenizer};

const LAYOUTS: [&str; 10] = [
    "bert-vocab",
    "megatron-cased",
    "distilbert-padded",
    "roberta",
    "roberta-merges",
    "xlm-roberta",
    "bertweet",
    "modernbert",
    "deberta",
    "deberta-lowered",
];

#[derive(Deserialize)]
struct Expected {
    words: Vec<String>,
    ids: Vec<u32>,
    vocabulary: usize,
    special: Vec<u32>,
}

fn expected(layout: &str) -> Expected {
    serde_json::from_slice(&fs::read(fixture(layout).join("expected.json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_matches_transformers(layout: &str, subtokenizer: Subtokenizer) {
    let expected = expected(layout);
    assert_eq!(subtokenizer.vocabulary(), expected.vocabulary, "{layout}");
    let preprocessor =
        Preprocessor::new(&rules(Cleaning::None, Splitting::Whitespace), subtokenizer, 512).unwrap();
    let text = expected.words.join(" ");
    // The second time, the words come from the cache.
    for _ in 0..2 {
        assert_eq!(preprocessor.encode(&[&*text]).unwrap()[0].windows[0].ids, expected.ids, "{layout}");
    }
}

/// Copies a layout's files, with a change to those that are text.
fn copy(layout: &str, change: impl Fn(&str, String) -> String) -> Scratch {
    let scratch = Scratch::new();
    for name in Subtokenizer::FILES {
        if let Ok(text) = fs::read_to_string(fixture(layout).join(name)) {
            scratch.write(name, change(name, text));
        }
    }
    if let Ok(bytes) = fs::read(fixture(layout).join("spm.model")) {
        scratch.write("spm.model", bytes);
    }
    scratch
}

fn error(folder: &Scratch) -> String {
    format!("{:#}", Subtokenizer::load(&folder.path("")).err().unwrap())
}

#[test]
fn every_layout_gives_the_ids_of_transformers() {
    for layout in LAYOUTS {
        assert_matches_transformers(layout, subtokenizer(layout));
    }
}

#[test]
fn a_saved_tokenizer_gives_the_same_ids() {
    for layout in LAYOUTS {
        let scratch = Scratch::new();
        subtokenizer(layout).save(&scratch.path("")).unwrap();
        assert_matches_transformers(layout, Subtokenizer::load(&scratch.path("")).unwrap());
    }
}

#[test]
fn a_saved_tokenizer_has_the_settings_that_transformers_needs() {
    let scratch = Scratch::new();
    subtokenizer("roberta").save(&scratch.path("")).unwrap();
    assert_eq!(scratch.json("tokenizer.json")["pre_tokenizer"]["add_prefix_space"], true);
    let config = scratch.json("tokenizer_config.json");
    assert_eq!(config["pad_token"], "<pad>");
    assert_eq!(config["split_special_tokens"], true);
}

#[test]
fn files_saved_on_windows_give_the_same_ids() {
    for layout in LAYOUTS {
        let folder = copy(layout, |_, text| format!("\u{FEFF}{}\r\n\r\n", text.replace('\n', "\r\n")));
        assert_matches_transformers(layout, Subtokenizer::load(&folder.path("")).unwrap());
    }
}

#[test]
fn a_tokenizer_with_no_template_gets_the_usual_one() {
    let folder = copy("roberta", |_, text| {
        let mut tokenizer: serde_json::Value = serde_json::from_str(&text).unwrap();
        tokenizer["post_processor"].take();
        tokenizer.to_string()
    });
    assert_matches_transformers("roberta", Subtokenizer::load(&folder.path("")).unwrap());
}

#[test]
fn added_tokens_may_be_in_the_settings_alone() {
    let folder = copy("megatron-cased", |_, text| text);
    let id = folder.json("added_tokens.json")["ibuprofen"].to_string();
    fs::remove_file(folder.path("added_tokens.json")).unwrap();
    let config = serde_json::json!({ "do_lower_case": false, "added_tokens_decoder": { id: { "content": "ibuprofen" } } });
    folder.write("tokenizer_config.json", config.to_string());
    assert_matches_transformers("megatron-cased", Subtokenizer::load(&folder.path("")).unwrap());
}

#[test]
fn only_a_bare_cased_vocabulary_leaves_casing_open() {
    for layout in LAYOUTS {
        let is_open = Subtokenizer::require_casing(&fixture(layout)).is_err();
        assert_eq!(is_open, layout == "bert-vocab", "{layout}");
    }
    let markers = |line: &str| if line.starts_with('[') { line.to_owned() } else { line.to_lowercase() };
    let uncased = copy("bert-vocab", |_, text| text.split_inclusive('\n').map(markers).collect());
    assert_eq!(Subtokenizer::require_casing(&uncased.path("")), Ok(()));
    let refused = Subtokenizer::load(&uncased.path("")).unwrap().with_lowercase(false).err().unwrap();
    assert_contains(&refused.to_string(), "is uncased");
}

#[test]
fn casing_can_be_switched_either_way_and_is_saved() {
    for layout in LAYOUTS.into_iter().filter(|layout| *layout != "bertweet") {
        let mut switched = subtokenizer(layout);
        for lowercase in [true, false, true] {
            let scratch = Scratch::new();
            switched.with_lowercase(lowercase).unwrap().save(&scratch.path("")).unwrap();
            switched = Subtokenizer::load(&scratch.path("")).unwrap();
            let [upper, lower] = ["Advil", "advil"].map(|word| switched.encode(word).unwrap());
            assert_eq!((upper == lower, switched.lowercases()), (lowercase, lowercase), "{layout}");
        }
    }
    let (kept, cased) =
        (subtokenizer("bert-vocab").with_lowercase(false).unwrap(), subtokenizer("megatron-cased"));
    assert_eq!(kept.encode("café").unwrap(), cased.encode("café").unwrap());
    assert!(subtokenizer("bertweet").with_lowercase(true).is_err());
}

#[test]
fn special_tokens_in_a_post_are_plain_text() {
    for layout in LAYOUTS {
        let (subtokenizer, special) = (subtokenizer(layout), expected(layout).special);
        for word in ["[SEP]", "[CLS]", "[PAD]", "<s>", "x</s>", "<pad>", "<mask>"] {
            let ids = subtokenizer.encode(word).unwrap();
            assert!(ids.len() >= 3 && ids.iter().all(|id| !special.contains(id)), "{layout} {word} {ids:?}");
        }
    }
}

#[test]
fn a_bad_line_is_reported_with_its_file_and_number() {
    for (layout, file) in [
        ("roberta-merges", "merges.txt"),
        ("bertweet", "bpe.codes"),
        ("bertweet", "vocab.txt"),
        ("roberta", "tokenizer.json"),
        ("megatron-cased", "tokenizer_config.json"),
    ] {
        let folder =
            copy(layout, |name, text| if name == file { format!("\n\nbroken\n{text}") } else { text });
        assert_contains(&error(&folder), &format!("{file}:3"));
    }
}

#[test]
fn an_incomplete_tokenizer_is_refused() {
    assert_contains(&error(&Scratch::new()), "no tokenizer in");
    assert_contains(&error(&copy("bert-vocab", |_, text| text.replace("[UNK]", "x"))), "it has no [UNK]");
    assert_contains(&error(&copy("bert-vocab", |_, _| "a\nb\n".into())), "neither [CLS] and [SEP]");
    assert_contains(&error(&copy("bertweet", |_, _| String::new())), "the file is empty");
    assert_contains(&error(&copy("roberta-merges", |_, text| text.replace('\n', "\r"))), "found none");
    let shifted =
        copy("megatron-cased", |name, text| if name == "vocab.txt" { text + "extra\n" } else { text });
    assert_contains(&error(&shifted), "the added token `ibuprofen` should have id");
    let unmerged = copy("roberta-merges", |_, text| text);
    fs::remove_file(unmerged.path("merges.txt")).unwrap();
    assert_contains(&error(&unmerged), "merges.txt");
}

#[test]
fn a_damaged_sentencepiece_model_is_refused() {
    let (folder, whole) = (copy("deberta", |_, text| text), fs::read(fixture("deberta/spm.model")).unwrap());
    for length in (0..whole.len()).step_by(7) {
        folder.write("spm.model", &whole[..length]);
        assert_contains(&error(&folder), "spm.model");
    }
    // A repeated field merges with the first: this sets the trainer's algorithm to BPE.
    folder.write("spm.model", [&whole[..], b"\x12\x02\x18\x02"].concat());
    assert_contains(&error(&folder), "not a Unigram model");
}
