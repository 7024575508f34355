//! The rare recipe, a student and a cascade, with real pretrained weights on the sample's posts.

use itertools::Itertools;
use serde_json::Value;

use crate::common::{Scratch, TINY_BERT, assert_contains, fixture_model};
use crate::of_runs;

const SECTIONS: &str = "recipe = 'rare'\naugment = 0.5\nepochs = 4\nnegatives = 1
[[sweep]]\nname = 'm'\nseed = [1, 2]
[[sweep]]\nname = 'small'\nepochs = 2
[[sweep]]\nname = 'student'\nteacher = 'both'
[[ensemble]]\nname = 'both'\nof = 'm'\nmethod = 'weighted'\nsearch = { trials = 50 }
[[cascade]]\nname = 'fast'\nscreen = 'small'\nof = 'both'\nrecall = 0.3
[[cascade]]\nname = 'safe'\nscreen = 'small'\nof = 'both'\nrecall = 1
[[table]]\nname = 't'\ncolumns = ['strict.f1']\nrows = [{ of = 'm' }, { of = 'dictionary' }, { of = 'fast' }]";

/// An experiment with a lexicon and unlabelled posts.
fn experiment(model: &str, rows: usize) -> Scratch {
    let scratch = Scratch::with_sample(rows);
    scratch.manifest(model, SECTIONS);
    let more = "[data]\nlexicon = 'drugs.txt'\nunlabelled = 'posts.txt'";
    scratch.write("e.toml", scratch.read("e.toml").replace("[data]", more));
    scratch.write("drugs.txt", "Tylenol\nZofran\nfolic acid\ncoffee\n");
    scratch.write("posts.txt", "took some tylenol for my headache\nwhat a lovely day\n\n");
    scratch
}

fn row<'a>(results: &'a Value, name: &str) -> &'a Value {
    let kinds = ["runs", "ensembles", "seeds"].iter().flat_map(|kind| results[kind].as_array().unwrap());
    kinds.into_iter().find(|row| row["name"] == name).unwrap()
}

fn figure(scores: &Value, key: &str) -> f64 {
    scores["strict"][key].as_f64().unwrap()
}

/// One training serves all these checks.
#[test]
fn from_a_rare_manifest_to_a_student_and_a_cascade() {
    let scratch = experiment(TINY_BERT, usize::MAX);
    let table = scratch.ok(&["run", "e.toml"]);
    let results = scratch.json("results/e/results.json");
    let dev = |name: &str, key: &str| figure(&row(&results, name)["dev"], key);
    for name in ["m-seed1", "m-seed2", "student"] {
        let run = row(&results, name);
        let kept = &run["epochs"][run["kept_epoch"].as_u64().unwrap() as usize];
        assert!(dev(name, "f1") > 0.5 && kept["strict_f1"] == dev(name, "f1"), "{run}");
    }
    assert!(of_runs(&results, "epochs").iter().any(|epochs| epochs[1]["threshold"].as_f64() > Some(0.0)));

    assert_eq!(row(&results, "small")["settings"]["learning_rate"], 1e-3, "the rate suits the model");
    assert!(row(&results, "both")["threshold"].is_f64());

    let [all, safe, fast] = ["both", "safe", "fast"].map(|name| dev(name, "true_positives"));
    assert!(safe == all && (0.3 * all..=all).contains(&fast), "{all} {safe} {fast}");
    let passed = |name: &str| row(&results, name)["screen"]["passed"].as_f64().unwrap();
    assert!(passed("fast") < passed("safe"));
    for name in ["m-seed1", "both", "student", "fast"] {
        an_export_predicts_what_was_scored(&scratch, &results, name);
    }
    a_screen_keeps_posts_from_the_members(&scratch);

    let (spread, seeds) =
        (&row(&results, "m")["dev"]["strict"]["f1"], ["m-seed1", "m-seed2"].map(|run| dev(run, "f1")));
    let (mean, deviation) = ((seeds[0] + seeds[1]) / 2.0, (seeds[0] - seeds[1]).abs() / 2_f64.sqrt());
    assert!((spread["mean"].as_f64().unwrap() - mean).abs() < 1e-12);
    assert!((spread["deviation"].as_f64().unwrap() - deviation).abs() < 1e-12);
    for text in [table, scratch.read("results/e/t.md"), scratch.read("results/e/report.html")] {
        assert_contains(&text, &format!("{mean:.3} ± {deviation:.3}"));
        assert_contains(&text, "dictionary");
    }
    the_dictionary_scores_its_own_matches(&scratch, &results);
    scratch.ok(&["report", "e.toml", "--check"]);
    scratch.ok(&["errors", "e.toml", "fast"]);
}

fn an_export_predicts_what_was_scored(scratch: &Scratch, results: &Value, name: &str) {
    scratch.ok(&["export", "e.toml", name, name]);
    for model in [&[name][..], &[name, "--manifest", "e.toml"]] {
        scratch.ok(&[&["predict"], model, &["test.tsv", "-o", "found.tsv"]].concat());
        assert_eq!(scratch.read("found.tsv"), scratch.read(&format!("store/submissions/e/{name}.tsv")));
    }
    let scores: Value =
        serde_json::from_str(&scratch.ok(&["score", "test.tsv", "found.tsv", "--json"])).unwrap();
    assert_eq!(scores["strict"], row(results, name)["test"]["strict"]);
}

fn a_screen_keeps_posts_from_the_members(scratch: &Scratch) {
    let mut card = scratch.json("fast/medspan.json");
    assert_eq!(card["format"], 2, "an earlier release would ignore the screen");
    let mut found_at = |threshold: f64| {
        card["screen_threshold"] = threshold.into();
        scratch.write("fast/medspan.json", card.to_string());
        scratch.ok(&["predict", "fast", "test.tsv"])
    };
    assert_eq!(found_at(0.0), scratch.ok(&["predict", "both", "test.tsv"]));
    assert!(!found_at(1.0).contains("DRUG"));
}

fn the_dictionary_scores_its_own_matches(scratch: &Scratch, results: &Value) {
    let test = scratch.read("test.tsv").to_lowercase();
    let spans = test.lines().filter_map(|line| line.split('\t').nth(6));
    let listed = spans.filter(|span| ["tylenol", "zofran", "folic acid"].contains(span)).count();
    let scores = &results["dictionary"]["test"];
    assert!(listed > 0 && figure(scores, "true_positives") == listed as f64, "{scores}");

    let compare = ["compare", "e.toml", "m", "dictionary", "--split", "test", "--json"];
    let comparison: Value = serde_json::from_str(&scratch.ok(&compare)).unwrap();
    let [first, second] = ["m-seed1", "m-seed2"].map(|run| figure(&row(results, run)["test"], "f1"));
    assert!((figure(&comparison, "a") - (first + second) / 2.0).abs() < 1e-12);
    assert!((figure(&comparison, "b") - figure(scores, "f1")).abs() < 1e-12);
}

#[test]
fn ids_follow_the_lexicon_the_teacher_and_the_unlabelled_texts() {
    let scratch = experiment(&fixture_model("bert"), 40);
    let ids = |set: &str| {
        let plan: Value =
            serde_json::from_str(&scratch.ok(&["plan", "e.toml", "--json", "--set", set])).unwrap();
        of_runs(&plan, "id").into_iter().cloned().collect_vec()
    };
    // The runs are the two members, the screen and the student.
    for (file, old, new, set, expected) in [
        ("drugs.txt", "coffee", "tea", "augment=1", [true; 4]),
        ("drugs.txt", "tea", "coffee", "augment=0", [false; 4]),
        ("posts.txt", "lovely", "long", "augment=1", [false, false, false, true]),
        ("e.toml", "[1, 2]", "[1, 3]", "augment=1", [false, true, false, true]),
        ("e.toml", "trials = 50", "trials = 60", "augment=1", [false, false, false, true]),
        ("e.toml", "'both'", "'pair'", "augment=1", [false; 4]),
    ] {
        let before = ids(set);
        scratch.write(file, scratch.read(file).replace(old, new));
        assert_eq!(
            before.iter().zip(ids(set)).map(|(old, new)| *old != new).collect_vec(),
            expected,
            "{new}"
        );
    }
}

#[test]
fn unlabelled_texts_reach_the_student_alone() {
    let losses =
        ["what a lovely day\n".repeat(20), "took some tylenol for my headache\n".repeat(20)].map(|posts| {
            let scratch = experiment(&fixture_model("bert"), 40);
            scratch.write("posts.txt", posts);
            scratch.ok(&["run", "e.toml", "--only", "m", "--only", "student", "--set", "negatives=100"]);
            let results = scratch.json("results/e/results.json");
            ["m-seed1", "student"].map(|name| row(&results, name)["train_loss"].clone())
        });
    assert!(losses[0][0] == losses[1][0] && losses[0][1] != losses[1][1], "{losses:?}");
}

#[test]
fn a_lexicon_needs_to_know_its_label() {
    let scratch = experiment(&fixture_model("bert"), 40);
    let post = r#"{"text": "two Advil", "spans": [{"start": 0, "end": 3, "label": "DOSE"}]}"#;
    scratch.write("doses.jsonl", post);
    let manifest = scratch.read("e.toml");
    let with = |keys: &str| {
        scratch.write("e.toml", manifest.replace("[data]", &format!("[data]\nextra = 'doses.jsonl'\n{keys}")))
    };
    with("");
    assert_contains(&scratch.fails(&["plan", "e.toml"]), "needs `lexicon_label`");
    with("lexicon_label = 'DRUGS'");
    assert_contains(&scratch.fails(&["plan", "e.toml"]), "e.toml:4:17\nhelp: did you mean `DRUG`?");
    with("lexicon_label = 'DRUG'");
    scratch.ok(&["plan", "e.toml"]);
}
