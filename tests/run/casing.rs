//! The `lowercase` setting, on a model published as BioBERT v1.1 is.

use std::fs;

use serde_json::Value;

use crate::common::{Scratch, assert_contains, fixture_model};
use crate::of_runs;

/// The cased BERT fixture in `model/`, with no `model_type` and a bare vocab.txt.
fn with_bare_model() -> Scratch {
    let scratch = Scratch::with_sample(12);
    let read = |name: &str| fs::read(format!("{}/{name}", fixture_model("bert"))).unwrap();
    let [mut config, tokenizer] =
        ["config.json", "tokenizer.json"].map(|name| serde_json::from_slice::<Value>(&read(name)).unwrap());
    config.as_object_mut().unwrap().remove("model_type");
    let mut vocabulary = Vec::from_iter(tokenizer["model"]["vocab"].as_object().unwrap());
    vocabulary.sort_by_key(|(_, id)| id.as_u64());
    scratch.write("model/vocab.txt", itertools::join(vocabulary.iter().map(|(token, _)| token), "\n"));
    scratch.write("model/config.json", config.to_string());
    scratch.write("model/model.safetensors", read("model.safetensors"));
    scratch
}

#[test]
fn open_casing_is_refused_until_the_manifest_settles_it() {
    let scratch = with_bare_model();
    scratch.manifest("./model", "[[sweep]]\nname = 'a'");
    for command in ["plan", "run"] {
        let message = scratch.fails(&[command, "e.toml"]);
        assert_contains(&message, "e.toml:7");
        assert_contains(&message, "set `lowercase = false`");
    }
    assert_contains(&scratch.fails(&["predict", "model", "--text", "Advil"]), "do_lower_case");

    let sweeps = "[[sweep]]\nname = 'kept'\nlowercase = false\n[[sweep]]\nname = 'lowered'\nlowercase = true";
    scratch.manifest("./model", &format!("epochs = 1\n{sweeps}"));
    scratch.ok(&["run", "e.toml"]);
    for (run, lowercase) in [("kept", false), ("lowered", true)] {
        scratch.ok(&["export", "e.toml", run, run]);
        assert_eq!(scratch.json(&format!("{run}/tokenizer.json"))["normalizer"]["lowercase"], lowercase);
        scratch.ok(&["predict", run, "--text", "Advil"]);
    }
}

#[test]
fn lowercase_changes_an_id_only_if_it_changes_the_subtokens() {
    let scratch = Scratch::with_sample(12);
    let id = |setting: &str| {
        scratch.manifest(&fixture_model("bert"), &format!("[[sweep]]\nname = 'a'\n{setting}"));
        let plan = serde_json::from_str(&scratch.ok(&["plan", "e.toml", "--json"])).unwrap();
        of_runs(&plan, "id")[0].as_str().unwrap().to_owned()
    };
    assert_eq!(id("lowercase = false"), id(""));
    assert_ne!(id("lowercase = true"), id(""));
}

#[test]
fn an_uncased_vocabulary_cannot_keep_case() {
    let scratch = Scratch::with_sample(12);
    scratch.manifest(&fixture_model("distilbert"), "[[sweep]]\nname = 'a'\nlowercase = false");
    let message = scratch.fails(&["run", "e.toml"]);
    assert_contains(&message, "the vocabulary is uncased");
    assert_contains(&message, "e.toml:10");
}
