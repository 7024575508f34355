//! A run is trained once, and again only when something that it depends on changes.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains, fixture_model};
use crate::of_runs;

const ONE_RUN: &str = "epochs = 2\n[[sweep]]\nname = 'a'\nlearning_rate = 1e-3";

fn plan(scratch: &Scratch, more: &[&str]) -> Value {
    serde_json::from_str(&scratch.ok(&[&["plan", "e.toml", "--json"], more].concat())).unwrap()
}

fn copy_model(scratch: &Scratch, to: &str) {
    for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        scratch
            .write(&format!("{to}/{name}"), fs::read(format!("{}/{name}", fixture_model("bert"))).unwrap());
    }
}

#[test]
fn widening_a_grid_trains_only_the_new_cells() {
    let scratch = Scratch::with_sample(30);
    scratch.manifest(&fixture_model("roberta"), ONE_RUN);
    assert_eq!(of_runs(&plan(&scratch, &[]), "done"), [false]);
    assert!(!scratch.path("store").exists(), "`plan` writes nothing");
    scratch.ok(&["run", "e.toml"]);
    let first = scratch.json("results/e/results.json");

    scratch.manifest(
        &fixture_model("roberta"),
        "epochs = 2\n[[sweep]]\nname = 'renamed'\nlearning_rate = [2e-3, 0.001]",
    );
    assert_eq!(of_runs(&plan(&scratch, &[]), "done"), [false, true]);
    scratch.ok(&["run", "e.toml"]);
    let second = scratch.json("results/e/results.json");
    assert_eq!(of_runs(&second, "stints")[1], of_runs(&first, "stints")[0]);
    assert_ne!(of_runs(&second, "train_loss")[0], of_runs(&first, "train_loss")[0]);
}

#[test]
fn an_id_follows_contents_and_not_paths() {
    let scratch = Scratch::with_sample(30);
    let id = |more: &[&str]| of_runs(&plan(&scratch, more), "id")[0].clone();
    copy_model(&scratch, "one");
    copy_model(&scratch, "two");
    scratch.manifest("./one", ONE_RUN);
    let original = id(&[]);
    for same in ["model=./two", "save_every_seconds=5", "token_budget=100"] {
        assert_eq!(id(&["--device", "cpu", "--set", same]), id(&["--device", "cpu"]), "{same}");
    }
    for other in
        ["seed=2", "epochs=3", "dropout=0", "precision=fp16", "words=spacy", "bootstraps=2", "folds=2"]
    {
        assert_ne!(id(&["--set", other]), original, "{other}");
    }
    assert_eq!(id(&["--device", "cuda"]), id(&["--set", "precision=bf16"]));

    let mut weights = fs::read(scratch.path("two/model.safetensors")).unwrap();
    *weights.last_mut().unwrap() ^= 1;
    scratch.write("two/model.safetensors", weights);
    assert_ne!(id(&["--set", "model=./two"]), original);

    let with_a_row =
        |name: &str| scratch.write(name, scratch.read(name) + "1\t1\t-\tanother post\t-\t-\t-\t-\n");
    with_a_row("test.tsv");
    assert_eq!(id(&[]), original);
    with_a_row("dev.tsv");
    let new_dev = id(&[]);
    with_a_row("train.tsv");
    assert!(new_dev != original && id(&[]) != new_dev);
}

#[test]
fn test_scores_fill_in_when_the_labels_arrive() {
    let scratch = Scratch::with_sample(30);
    scratch.manifest(&fixture_model("distilbert"), ONE_RUN);
    let labelled = scratch.read("test.tsv");
    let unlabelled = labelled.lines().map(|row| itertools::join(row.split('\t').take(4), "\t") + "\n");
    scratch.write("test.tsv", unlabelled.collect::<String>());
    scratch.ok(&["run", "e.toml"]);
    let (before, submission) =
        (scratch.json("results/e/results.json"), scratch.read("store/submissions/e/a.tsv"));
    assert_eq!(of_runs(&before, "test"), [&json!(null)]);
    assert!(submission.starts_with("tweet_id\tuser_id\tcreated_at\ttext\tstart\tend\tspan\tdrug\n"));

    scratch.write("test.tsv", labelled);
    scratch.ok(&["run", "e.toml"]);
    let after = scratch.json("results/e/results.json");
    assert!(of_runs(&after, "test")[0]["strict"]["f1"].is_number());
    assert_eq!(of_runs(&after, "stints"), of_runs(&before, "stints"));
    assert_eq!(scratch.read("store/submissions/e/a.tsv"), submission);
}

#[test]
fn only_trains_one_sweep_and_leaves_its_ensemble_incomplete() {
    let scratch = Scratch::with_sample(30);
    let rest = "\n[[sweep]]\nname = 'b'\n[[ensemble]]\nname = 'both'\nof = ['a', 'b']\nmethod = 'mean'";
    scratch.manifest(&fixture_model("bert"), &format!("{ONE_RUN}{rest}"));
    scratch.ok(&["run", "e.toml", "--only", "b"]);
    let results = scratch.json("results/e/results.json");
    assert_eq!(of_runs(&results, "state"), ["not_run", "finished"]);
    assert_eq!(
        (&results["ensembles"][0]["missing"], &results["ensembles"][0]["dev"]),
        (&json!(["a"]), &json!(null))
    );
}

#[test]
fn several_entity_types_come_from_the_data() {
    let scratch = Scratch::new();
    let post = |number: usize| {
        let spans = json!([{ "start": 0, "end": 1, "label": "X" }, { "start": 6, "end": 7, "label": "Y" }]);
        format!(
            "{}\n",
            json!({ "id": number.to_string(), "text": format!("x and y {number}"), "spans": spans })
        )
    };
    scratch.write("train.jsonl", (0..64).map(post).collect::<String>());
    scratch.write("dev.jsonl", (64..70).map(post).collect::<String>());
    let sweep = format!(
        "[[sweep]]\nname = 'a'\nmodel = '{}'\nlearning_rate = 2e-2\nepochs = 10",
        fixture_model("megatron-bert")
    );
    scratch.write("e.toml", format!("[data]\ntrain = 'train.jsonl'\ndev = 'dev.jsonl'\n{sweep}"));
    scratch.ok(&["run", "e.toml"]);
    assert_eq!(of_runs(&scratch.json("results/e/results.json"), "dev")[0]["strict"]["f1"], 1.0);
    scratch.ok(&["export", "e.toml", "a", "model"]);
    let shown = scratch.ok(&["predict", "model", "--text", "x and y 7"]);
    assert!(shown.starts_with("[x] and [y] 7\n  0..1  X") && shown.contains("6..7  Y"), "{shown}");
}

#[test]
fn report_answers_for_the_settings_and_data_that_it_is_given() {
    let scratch = Scratch::with_sample(30);
    scratch.manifest(&fixture_model("bert"), ONE_RUN);
    for (from, to) in [("dev.tsv", "train.tsv"), ("train.tsv", "dev.tsv"), ("test.tsv", "test.tsv")] {
        scratch.write(&format!("other/{to}"), scratch.read(from));
    }
    let ways: [&[&str]; 3] =
        [&[], &["--data-dir", "other", "--results", "moved"], &["--set", "seed=2", "--results", "set"]];
    ways.iter().for_each(|way| _ = scratch.ok(&[&["run", "e.toml"], *way].concat()));
    ways.iter().for_each(|way| _ = scratch.ok(&[&["report", "e.toml", "--check"], *way].concat()));

    let before = scratch.read("results/e/results.json");
    scratch.write("e.toml", scratch.read("e.toml") + "[[table]]\nname = 't'\nrows = [{ of = 'a' }]");
    scratch.ok(&["report", "e.toml"]);
    assert!(scratch.path("results/e/t.md").exists() && scratch.read("results/e/results.json") == before);
    assert_contains(
        &scratch.fails(&["export", "e.toml", "a", "out", "--set", "seed=3"]),
        "with these --set values",
    );
}

#[test]
fn scores_that_would_mislead_are_flagged_or_left_out() {
    let scratch = Scratch::with_sample(30);
    ["a/model", "b/model"].iter().for_each(|folder| copy_model(&scratch, folder));
    let no_mentions = scratch
        .read("test.tsv")
        .lines()
        .filter(|row| row.ends_with("\t-") || row.starts_with("tweet_id"))
        .collect::<Vec<_>>()[..3]
        .join("\n");
    scratch.write("test.tsv", no_mentions);
    let [a, b] = ["a/model", "b/model"].map(|folder| scratch.path(folder).display().to_string());
    let rest = format!(
        "epochs = 1\n[[sweep]]\nname = 'f'\nfolds = 2\n[[sweep]]\nname = 'b'\nmodel = '{b}'\n[[ensemble]]\nname = 'half'\nof = ['f-fold1']\nmethod = 'mean'"
    );
    scratch.manifest(&a, &rest);
    scratch.write("e.toml", scratch.read("e.toml").replace("[defaults]", "extra = 'train.tsv'\n[defaults]"));
    assert_contains(&plan(&scratch, &[])["warnings"].to_string(), "are also in extra");
    scratch.ok(&["run", "e.toml"]);
    let results = scratch.json("results/e/results.json");
    assert_eq!(of_runs(&results, "model"), ["a/model", "a/model", "b/model"]);
    assert!(results["ensembles"][0]["out_of_fold"].is_null() && results["runs"][0]["test"].is_null());
}

#[test]
fn head_dropout_beside_dropout_takes_effect() {
    let scratch = Scratch::with_sample(30);
    let sweeps = "epochs = 1\nprecision = 'fp32'\ndropout = 0.1\n[[sweep]]\nname = 'alone'\n[[sweep]]\nname = 'both'\nhead_dropout = [0.1, 0.5]";
    for recipe in ["default", "nvidia"] {
        scratch.manifest(&fixture_model("bert"), &format!("recipe = '{recipe}'\n{sweeps}"));
        scratch.ok(&["run", "e.toml", "--device", "cpu"]);
        let results = scratch.json("results/e/results.json");
        let [alone, equal, other] = of_runs(&results, "train_loss")[..] else { panic!("{results}") };
        assert!(alone == equal && alone != other, "{recipe}: {alone} {equal} {other}");
        // Only the last of each differs from what 0.1.0 trained, under these ids.
        let released = match recipe {
            "default" => ["0c112c357aae886851715d8f", "7a8a4b9e369e72613684d719", "0bcdf2ef348f991104c4d889"],
            _ => ["2b36672119f2fdf1492bd045", "1f3a2dfc2cfcabfc07c65896", "2b36672119f2fdf1492bd045"],
        };
        let kept = of_runs(&results, "id").into_iter().zip(released).map(|(id, released)| id == released);
        assert_eq!(Vec::from_iter(kept), [true, true, false], "{recipe}");
    }
}
