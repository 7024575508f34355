//! Exported runs and ensembles: as they were scored, from a hub, and after tampering.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use medspan::digest::Digest;
use medspan::{Device, Model};
use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, fixture_model, repository, succeeded};

/// A rate so low that the random heads go on finding many mentions, and disagreeing.
const DESIGN: &str = "epochs = 1
learning_rate = 1e-6
max_length = 24
[[sweep]]
name = 'cleaned'
recipe = 'michigan'
[[sweep]]
name = 'spacy'
recipe = 'nvidia'
[[sweep]]
name = 'seeds'
seed = [1, 2, 3]
[[sweep]]
name = 'folds'
folds = 2
[[ensemble]]
name = 'voted'
of = ['cleaned', 'spacy', 'seeds']
method = 'vote'
[[ensemble]]
name = 'mean'
of = ['folds']
method = 'mean'
[[ensemble]]
name = 'weighted'
of = ['seeds']
method = 'weighted'
weights = [0, 2, 0.5]";

/// One training serves all these checks.
#[test]
fn exports_predict_what_was_scored() {
    let scratch = Scratch::with_sample(25);
    scratch.manifest(&fixture_model("bert"), DESIGN);
    scratch.ok(&["run", "e.toml"]);
    for name in ["cleaned", "voted", "mean", "weighted"] {
        let scored = scratch.read(&format!("store/submissions/e/{name}.tsv"));
        assert!(scored.lines().count() > 40, "{scored}");
        scratch.ok(&["export", "e.toml", name, &format!("out/{name}")]);
        assert_eq!(scratch.ok(&["predict", &format!("out/{name}"), "test.tsv", "--to", "tsv"]), scored);
        assert_eq!(scratch.ok(&["predict", name, "test.tsv", "--to", "tsv", "--manifest", "e.toml"]), scored);
    }
    assert_eq!(fs::read_dir(scratch.path("out/weighted/members")).unwrap().count(), 2);
    let card = scratch.read("out/cleaned/README.md");
    ["Remove emoji", "learning", "F1"].iter().for_each(|part| assert_contains(&card, part));
    assert_contains(&scratch.fails(&["export", "e.toml", "mean", "out"]), "in the way");
    assert_contains(&scratch.fails(&["predict", "meen", "-", "--manifest", "e.toml"]), "did you mean `mean`");

    a_hub_copy_keeps_its_words_and_members(&scratch);
    what_from_pretrained_caches_is_enough_or_refused(&scratch);
    a_tampered_card_is_refused(&scratch);
    assert_eq!(
        scratch.json("out/weighted/members/seeds-seed2/tokenizer_config.json")["model_max_length"],
        24
    );
}

/// Serves each folder of `root` as the repository `own/NAME`. Like some mirrors, it names no commit
/// when a file is not found.
fn serve(root: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path: Vec<&str> = head[0].split(' ').nth(1).unwrap().splitn(6, '/').collect();
            let body = fs::read(root.join(path[2]).join(path[5]));
            let status = body.as_ref().map_or("404 -".to_owned(), |body| {
                format!("200 -\r\nX-Repo-Commit: {}\r\nETag: \"{}\"", "1".repeat(40), Digest::of_bytes(body))
            });
            let body = body.unwrap_or_default();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(if head[0].starts_with("GET") { &body } else { &[] }).unwrap();
        }
    });
    endpoint
}

fn a_hub_copy_keeps_its_words_and_members(scratch: &Scratch) {
    let endpoint = serve(scratch.path("out"));
    for (name, offline) in itertools::iproduct!(["cleaned", "voted"], ["0", "1"]) {
        let mut command = scratch.command(&["predict", &format!("own/{name}"), "test.tsv", "--to", "tsv"]);
        command
            .env("HF_HOME", scratch.path("hf"))
            .env("HF_HUB_CACHE", scratch.path("hf"))
            .env_remove("HF_TOKEN");
        command.env("HF_ENDPOINT", &endpoint).env("NO_PROXY", "127.0.0.1").env("HF_HUB_OFFLINE", offline);
        assert_eq!(
            succeeded(command.output().unwrap()),
            scratch.read(&format!("store/submissions/e/{name}.tsv"))
        );
    }
}

fn what_from_pretrained_caches_is_enough_or_refused(scratch: &Scratch) {
    let predict_offline = |export: PathBuf| {
        let (cache, commit) = ("python/models--own--tagger", "2".repeat(40));
        scratch.write(&format!("{cache}/refs/main"), &commit);
        for file in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
            scratch
                .write(&format!("{cache}/snapshots/{commit}/{file}"), fs::read(export.join(file)).unwrap());
        }
        let mut command = scratch.command(&["predict", "own/tagger", "test.tsv", "--to", "tsv"]);
        command.env("HF_HUB_CACHE", scratch.path("python")).env("HF_HUB_OFFLINE", "1").output().unwrap()
    };
    let scored = scratch.read("store/submissions/e/cleaned.tsv");
    assert_eq!(succeeded(predict_offline(scratch.path("out/cleaned"))), scored);
    let released = predict_offline(repository("tests/fixtures/format-2/exports/a"));
    assert!(!released.status.success());
    assert_contains(&String::from_utf8_lossy(&released.stderr), "lacks this model's medspan.json");
    succeeded(predict_offline(fixture_model("bert").into()));
}

#[test]
fn an_export_of_a_released_run_has_its_limit_and_its_card_in_transformers_files() {
    let (scratch, released) = (Scratch::new(), repository("tests/fixtures/format-2"));
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(released.join("."))
            .arg(scratch.path(""))
            .status()
            .unwrap()
            .success()
    );
    scratch.ok(&["export", "e.toml", "a", "again"]);
    let card = scratch.json("exports/a/medspan.json");
    assert_eq!(scratch.json("again/config.json")["medspan"], card);
    assert_eq!(
        scratch.json("again/tokenizer_config.json")["model_max_length"],
        card["max_length"].as_u64().unwrap()
    );
}

fn a_tampered_card_is_refused(scratch: &Scratch) {
    let refusal = |name: &str, changes: &[(&str, Value)]| {
        let path = format!("out/{name}/medspan.json");
        let (before, mut card) = (scratch.read(&path), scratch.json(&path));
        changes.iter().for_each(|(key, value)| *card.pointer_mut(key).unwrap() = value.clone());
        scratch.write(&path, card.to_string());
        let model = Model::load(scratch.path("out").join(name), Device::Cpu);
        let message =
            format!("{:#}", model.and_then(|model| model.predict(&["#advil, then zinc"])).unwrap_err());
        scratch.write(&path, before);
        message
    };
    let (folder, weight) = ("/members/0/folder", "/members/0/weight");
    for (name, key, value, expected) in [
        ("cleaned", "/format", json!(3), "upgrade medspan"),
        ("cleaned", "/words", json!("syllables"), "medspan.json is damaged"),
        ("cleaned", "/max_length", json!(0), "leaves no room"),
        ("mean", "/members", json!([]), "add up to"),
        ("mean", weight, json!(-1), "negative weight"),
        ("mean", folder, json!("../cleaned"), "not a folder inside"),
        ("mean", folder, json!(scratch.path("out/cleaned")), "not a folder inside"),
        ("mean", folder, json!("members/gone"), "is missing"),
    ] {
        assert_contains(&refusal(name, &[(key, value)]), expected);
    }
    assert_contains(
        &refusal("mean", &[(weight, json!(1e308)), ("/members/1/weight", json!(1e308))]),
        "add up to",
    );
    assert_contains(&refusal("voted", &[("/method", json!("mean"))]), "split words differently");
}
