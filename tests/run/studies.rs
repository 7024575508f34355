//! Named data, learning curves, transfer, refits, baselines and kept weights, all from one manifest.

use std::collections::HashMap;
use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::common::{Scratch, TINY_BERT, assert_contains, fixture_model};
use crate::of_runs;

const ONE_TEST: &str = "train = 'train.tsv'\ndev = 'dev.tsv'\ntest = 'test.tsv'";

/// Writes posts in which each drug name is one mention, and a post without any after each.
fn write_posts(scratch: &Scratch, file: &str, frame: &str, label: &str, names: &[&str]) {
    let lines = names.iter().flat_map(|name| {
        let (start, end) = (frame.len() + 1, frame.len() + 1 + name.len());
        let span = json!({ "start": start, "end": end, "label": label, "text": name });
        let other = format!("{frame} nothing for {} days", name.bytes().map(usize::from).sum::<usize>());
        [json!({ "text": format!("{frame} {name}"), "spans": [span] }), json!({ "text": other, "spans": [] })]
    });
    scratch.write(file, lines.map(|line| format!("{line}\n")).collect::<String>());
}

fn write_manifest(scratch: &Scratch, model: &str, data: &str, rest: &str) {
    scratch.write("e.toml", format!("name = 'e'\n[data]\n{data}\n[defaults]\nmodel = '{model}'\n{rest}\n"));
}

fn run(scratch: &Scratch, data: &str, rest: &str) -> Value {
    write_manifest(scratch, &fixture_model("bert"), data, rest);
    run_again(scratch)
}

fn run_again(scratch: &Scratch) -> Value {
    scratch.ok(&["run", "e.toml"]);
    scratch.json("results/e/results.json")
}

fn named<'a>(results: &'a Value, name: &str) -> &'a Value {
    let mut systems =
        ["runs", "ensembles", "baselines"].iter().flat_map(|key| results[key].as_array().unwrap());
    systems.find(|system| system["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

fn gold_count(scores: &Value) -> u64 {
    ["true_positives", "false_negatives"].iter().map(|key| scores["strict"][key].as_u64().unwrap()).sum()
}

fn two_domains() -> Scratch {
    let scratch = Scratch::new();
    write_posts(&scratch, "a.jsonl", "took", "DRUG", &["zinc", "advil", "tums", "iron", "xanax", "aleve"]);
    write_posts(&scratch, "b.jsonl", "is it safe to mix", "Medication", &["kratom", "codeine", "ambien"]);
    write_posts(&scratch, "dev.jsonl", "need", "DRUG", &["motrin", "zinc"]);
    write_posts(&scratch, "a-test.jsonl", "bought", "DRUG", &["tylenol", "advil", "nyquil"]);
    write_posts(&scratch, "b-test.jsonl", "how long does", "Medication", &["valium"]);
    scratch
}

const PARTS: &str =
    "train = { a = 'a.jsonl', b = 'b.jsonl' }\ndev = 'dev.jsonl'\nlabels = { Medication = 'DRUG' }\n";
const TESTS: &str = "test = { one = 'a-test.jsonl', two = 'b-test.jsonl' }";

#[test]
fn each_test_set_is_scored_apart_and_adding_one_trains_nothing() {
    let (scratch, sweeps) =
        (two_domains(), "epochs = 1\n[[sweep]]\nname = 's'\ntrain = ['a', 'b', ['a', 'b']]");
    let before = run(&scratch, &format!("{PARTS}test = {{ one = 'a-test.jsonl' }}"), sweeps);
    let after = run(&scratch, &format!("{PARTS}{TESTS}"), sweeps);
    assert_eq!(of_runs(&after, "name"), ["s-train-a", "s-train-b", "s-train-a+b"]);
    assert!(of_runs(&after, "id").iter().map(ToString::to_string).all_unique());
    assert_eq!(of_runs(&before, "stints"), of_runs(&after, "stints"));
    for tests in of_runs(&after, "tests") {
        assert_eq!((gold_count(&tests["one"]), gold_count(&tests["two"])), (3, 1));
    }
    let compared = scratch.ok(&["compare", "e.toml", "s-train-a", "s-train-b", "--split", "two", "--json"]);
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(compared["strict"]["a"], named(&after, "s-train-a")["tests"]["two"]["strict"]["f1"]);
    scratch.ok(&["errors", "e.toml", "s-train-a", "--split", "two", "-o", "two.html"]);
    assert_contains(&scratch.read("two.html"), "valium");
    assert!(!scratch.read("two.html").contains("tylenol"));
    assert_contains(&scratch.fails(&["errors", "e.toml", "s-train-a", "--split", "test"]), "one");
    for set in ["one", "two"] {
        assert_eq!(fs::read_dir(scratch.path(&format!("store/submissions/e/{set}"))).unwrap().count(), 3);
    }
    scratch.ok(&["report", "e.toml", "--check"]);
}

#[test]
fn a_part_of_train_is_the_same_run_as_its_file_alone() {
    let scratch = two_domains();
    let part = run(&scratch, PARTS, "epochs = 1\n[[sweep]]\nname = 's'\ntrain = 'a'");
    let alone = run(&scratch, "train = 'a.jsonl'\ndev = 'dev.jsonl'", "epochs = 1\n[[sweep]]\nname = 's'");
    assert_eq!(of_runs(&part, "id"), of_runs(&alone, "id"));
    write_manifest(&scratch, &fixture_model("bert"), PARTS, "[[sweep]]\nname = 's'\ntrain = 'c'");
    assert_contains(&scratch.fails(&["plan", "e.toml"]), "train has no part \"c\"");
}

#[test]
fn the_results_name_and_count_each_part_of_the_data() {
    let scratch = two_domains();
    scratch.write("private/raw.jsonl", "{\"text\": \"no labels here\"}\n");
    let data = "train = { a = ['a.jsonl', 'dev.jsonl'], b = 'b.jsonl' }\ndev = 0.25\nlabels = { Medication = 'DRUG' }
                test = { known = 'a-test.jsonl', raw = 'private/raw.jsonl' }";
    let results = run(&scratch, data, "[[sweep]]\nname = 's'\nepochs = 1");
    let [a, b, dev, known, raw] = &results["data"].as_array().unwrap()[..] else {
        panic!("{}", results["data"])
    };
    assert_eq!((&b["part"], &b["files"]), (&json!("b"), &json!(["b.jsonl"])));
    assert_eq!(
        (&dev["share_of_train"], &dev["files"]),
        (&json!(0.25), &json!(["a.jsonl", "dev.jsonl", "b.jsonl"]))
    );
    assert_eq!(dev["mentions"], gold_count(&results["runs"][0]["dev"]));
    let total = |key: &str| [a, b, dev].iter().map(|source| source[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!((total("texts"), total("mentions")), (22, 11));
    assert_eq!(*known, json!({ "split": "known", "files": ["a-test.jsonl"], "texts": 6, "mentions": 3 }));
    assert_eq!(*raw, json!({ "split": "raw", "files": ["raw.jsonl"], "texts": 1, "mentions": null }));
}

#[test]
fn labels_are_mapped_by_score_and_convert() {
    let scratch = two_domains();
    scratch.ok(&["convert", "b.jsonl", "renamed.jsonl", "--labels", "Medication=DRUG"]);
    assert!(
        scratch.read("renamed.jsonl").contains("DRUG")
            && !scratch.read("renamed.jsonl").contains("Medication")
    );
    let scores = scratch.ok(&["score", "b.jsonl", "renamed.jsonl", "--labels", "Medication=DRUG", "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&scores).unwrap()["strict"]["true_positives"], 3);
    assert_contains(&scratch.fails(&["score", "a.jsonl", "a.jsonl", "--keep-labels", "DOSE"]), "\"DOSE\"");
}

#[test]
fn dev_may_be_a_share_of_train_or_left_to_the_folds() {
    let scratch = Scratch::new();
    let names = (0..20).map(|number| format!("drug{}", "x".repeat(number))).collect_vec();
    write_posts(&scratch, "once.jsonl", "took", "DRUG", &names.iter().map(String::as_str).collect_vec());
    let once = scratch.read("once.jsonl");
    scratch.write("twice.jsonl", format!("{once}{}", once.replace("took", "TOOK")));
    let results = run(&scratch, "train = 'twice.jsonl'\ndev = 0.25", "epochs = 1\n[[sweep]]\nname = 's'");
    assert_eq!(gold_count(&named(&results, "s")["dev"]), 10);
    assert!(!results["caveats"].to_string().contains("also in"), "{}", results["caveats"]);

    let results = run(&scratch, "train = 'once.jsonl'", "epochs = 1\n[[sweep]]\nname = 's'\nfolds = 2");
    assert_eq!(of_runs(&results, "dev").into_iter().map(gold_count).collect_vec(), [10, 10]);
    write_manifest(&scratch, &fixture_model("bert"), "train = 'once.jsonl'", "[[sweep]]\nname = 's'");
    assert_contains(&scratch.fails(&["plan", "e.toml"]), "needs `dev`");
}

#[test]
fn a_learning_curve_is_drawn_and_its_best_cell_is_refitted() {
    let scratch = Scratch::with_sample(96);
    let sweeps = "steps = 24\nbatch_size = 8\nlearning_rate = 2e-3\nseed = [1, 2]\nthreshold = 'dev'\n\
        [[sweep]]\nname = 'curve'\ntrain_share = [0.1, 1.0]\n[[sweep]]\nname = 'final'\nrefit = 'curve'\n\
        [[table]]\nname = 't'\ncolumns = ['dev.strict.f1', 'test.strict.f1']\nrows = [{ best = 'curve' }, { of = 'final' }]";
    write_manifest(&scratch, TINY_BERT, ONE_TEST, sweeps);
    let results = run_again(&scratch);
    let f1 = |share: &str, seed| {
        let name = format!("curve-seed{seed}-train_share{share}");
        named(&results, &name)["dev"]["strict"]["f1"].as_f64().unwrap()
    };
    let best = if f1("0.1", 1) + f1("0.1", 2) >= f1("1", 1) + f1("1", 2) { "0.1" } else { "1" };
    for seed in [1, 2] {
        let source = named(&results, &format!("curve-seed{seed}-train_share{best}"));
        let (refit, kept) =
            (named(&results, &format!("final-seed{seed}")), source["kept_epoch"].as_u64().unwrap());
        assert_eq!(source["epochs"].as_array().unwrap().len(), 3);
        assert!(refit["dev"].is_null() && refit["test"].is_object());
        assert_eq!(refit["settings"]["steps"], 8 * (kept + 1));
        assert_eq!(refit["settings"]["train_share"], source["settings"]["train_share"]);
        let [own, chosen] = [&refit["settings"]["threshold"], &source["epochs"][kept as usize]["threshold"]];
        assert!((own.as_f64().unwrap_or(0.0) - chosen.as_f64().unwrap()).abs() < 1e-6, "{own} {chosen}");
    }
    assert_contains(
        &scratch.read("results/e/t.md"),
        &format!("The best cell of curve is curve-train_share{best}."),
    );
    assert_contains(&scratch.read("results/e/report.html"), "Learning curve");
    assert_eq!(of_runs(&run_again(&scratch), "stints"), of_runs(&results, "stints"));
    scratch.ok(&["export", "e.toml", "final-seed1", "model"]);
    scratch.ok(&["predict", "model", "test.tsv", "-o", "found.jsonl"]);
    let scores: Value =
        serde_json::from_str(&scratch.ok(&["score", "test.tsv", "found.jsonl", "--json"])).unwrap();
    assert_eq!(scores["strict"]["f1"], named(&results, "final-seed1")["test"]["strict"]["f1"]);
}

/// The bias of an exported run's head, by tag.
fn head_bias(scratch: &Scratch, name: &str) -> HashMap<String, f64> {
    scratch.ok(&["export", "e.toml", name, name]);
    let tensors = tch::Tensor::read_safetensors(scratch.path(&format!("{name}/model.safetensors"))).unwrap();
    let (_, bias) = tensors.iter().find(|(name, _)| name == "classifier.bias").unwrap();
    let config = scratch.json(&format!("{name}/config.json"));
    let rows = config["id2label"].as_object().unwrap().iter();
    rows.map(|(row, tag)| (tag.as_str().unwrap().to_owned(), bias.double_value(&[row.parse().unwrap()])))
        .collect()
}

#[test]
fn a_transfer_starts_from_its_own_seed_and_keeps_the_rows_of_shared_labels() {
    let scratch = two_domains();
    write_posts(&scratch, "doses.jsonl", "dose of", "AMOUNT", &["two", "three"]);
    let data = "train = { a = 'a.jsonl', b = ['b.jsonl', 'doses.jsonl'] }\ndev = 'dev.jsonl'\nlabels = { Medication = 'DRUG' }";
    let sweeps = "epochs = 2\nwarmup = 0\nbatch_size = 2\nseed = [1, 2]\n[[sweep]]\nname = 'first'\ntrain = 'a'\nlearning_rate = 1e-2\n\
        [[sweep]]\nname = 'then'\ntrain = 'b'\ninit = 'first'\nlearning_rate = 1e-12";
    run(&scratch, data, sweeps);
    let [one, two, then] = ["first-seed1", "first-seed2", "then-seed2"].map(|name| head_bias(&scratch, name));
    assert_eq!((two.len(), then.len()), (3, 5));
    for (tag, bias) in &two {
        assert!(
            (then[tag] - bias).abs() < 1e-8 && (one[tag] - bias).abs() > 1e-6,
            "{tag}: {one:?} {two:?} {then:?}"
        );
    }
}

#[test]
fn a_transfer_never_carries_in_texts_that_it_is_scored_on() {
    let scratch = two_domains();
    let sweeps =
        "[[sweep]]\nname = 'first'\ntrain = 'b'\n[[sweep]]\nname = 'then'\ntrain = 'a'\ninit = 'first'";
    for (data, rest) in [
        (format!("{PARTS}test = 'b.jsonl'"), ""),
        (PARTS.to_owned(), "\n[[sweep]]\nname = 'f'\nfolds = 2\ninit = 'first'"),
    ] {
        write_manifest(&scratch, &fixture_model("bert"), &data, &format!("{sweeps}{rest}"));
        assert_contains(&scratch.fails(&["run", "e.toml"]), "cannot start from \"first\": that trains on");
    }
    write_manifest(&scratch, &fixture_model("bert"), PARTS, "[[sweep]]\nname = 's'\ninit = 's'");
    assert_contains(&scratch.fails(&["plan", "e.toml"]), "weights that need its own");
}

#[test]
fn baselines_are_rows_that_compare_accepts() {
    let (scratch, data) = (two_domains(), format!("{PARTS}{TESTS}"));
    let sweep = "epochs = 8\nlearning_rate = 1e-2\n[[sweep]]\nname = 's'\n";
    run(&scratch, &data, sweep);
    scratch.ok(&["export", "e.toml", "s", "model"]);
    let baselines = "[[baseline]]\nname = 'hub'\nmodel = './model'\n[[baseline]]\nname = 'file'\n\
        predictions = { two = 'b-test.jsonl' }\n[[baseline]]\nname = 'paper'\npublished = { two = 0.625 }\n\
        [[table]]\nname = 't'\ncolumns = ['two.strict.f1']\nrows = [{ of = 'file' }, { of = 'paper' }]";
    let results = run(&scratch, &data, &format!("{sweep}{baselines}"));
    for key in ["dev", "tests"] {
        assert_eq!(named(&results, "hub")[key], named(&results, "s")[key]);
    }
    let tests = &named(&results, "file")["tests"];
    assert!(tests["two"]["strict"]["f1"] == 1.0 && tests["one"].is_null(), "{tests}");
    assert_contains(&scratch.read("results/e/t.md"), "0.625");
    let compared = scratch.ok(&["compare", "e.toml", "file", "paper", "--split", "two", "--json"]);
    assert_eq!(serde_json::from_str::<Value>(&compared).unwrap()["strict"]["difference"], 0.375);
    scratch.ok(&["compare", "e.toml", "hub", "s", "--split", "one"]);
    scratch.ok(&["report", "e.toml", "--check"]);
}

#[test]
fn suspect_labels_come_surest_first() {
    let scratch = Scratch::with_sample(40);
    run(
        &scratch,
        ONE_TEST,
        "epochs = 1\n[[sweep]]\nname = 's'\nfolds = 2\n[[ensemble]]\nname = 'm'\nof = ['s']\nmethod = 'mean'",
    );
    scratch.ok(&["errors", "e.toml", "m", "-o", "m.html"]);
    let mut table = csv::Reader::from_path(scratch.path("m.csv")).unwrap();
    let sureness = table.records().map(|row| row.unwrap()[0].parse::<f64>().unwrap()).collect_vec();
    assert!(
        sureness.len() > 5
            && sureness.is_sorted_by(|a, b| a >= b)
            && sureness[0] > sureness[sureness.len() - 1]
    );
    scratch.write("mine.csv", "mine");
    assert_contains(
        &scratch.fails(&["errors", "e.toml", "m", "-o", "mine.html"]),
        "which medspan did not write",
    );
    assert_eq!(scratch.read("mine.csv"), "mine");
}

#[test]
fn unneeded_weights_go_and_are_trained_again_when_asked_for() {
    let scratch = Scratch::with_sample(24);
    let sweep = "epochs = 1\n[[sweep]]\nname = 's'\nlearning_rate = [1e-3, 2e-3, 3e-3]\n";
    let with_weights = |rest: &str| {
        write_manifest(&scratch, &fixture_model("bert"), ONE_TEST, &format!("{sweep}{rest}"));
        scratch.write("e.toml", format!("keep_weights = 'needed'\n{}", scratch.read("e.toml")));
        let results = run_again(&scratch);
        let exports = |name: &&Value| {
            let (name, folder) = (name.as_str().unwrap(), tempfile::tempdir().unwrap());
            let output = scratch
                .command(&["export", "e.toml", name])
                .arg(folder.path().join("model"))
                .output()
                .unwrap();
            assert!(
                output.status.success() || String::from_utf8_lossy(&output.stderr).contains("keep_weights")
            );
            output.status.success()
        };
        (of_runs(&results, "name").into_iter().filter(exports).count(), results)
    };
    let (kept, first) = with_weights("");
    assert_eq!(kept, 1);
    assert!(of_runs(&first, "test").iter().all(|scores| scores.is_object()));
    assert_eq!(of_runs(&with_weights("").1, "stints"), of_runs(&first, "stints"));
    let (kept, all) = with_weights("[[ensemble]]\nname = 'm'\nof = ['s']\nmethod = 'mean'");
    assert_eq!((kept, of_runs(&all, "test")), (3, of_runs(&first, "test")));
}

#[test]
fn printed_tables_have_types_percentages_and_bold_and_survive_a_narrowed_axis() {
    let scratch = two_domains();
    write_posts(&scratch, "doses.jsonl", "dose of", "DOSE", &["two"]);
    scratch.write("both.jsonl", scratch.read("a-test.jsonl") + &scratch.read("doses.jsonl"));
    scratch.write("found.jsonl", scratch.read("both.jsonl").replace("DOSE", "DRUG"));
    let rest = "epochs = 1\n[[sweep]]\nname = 's'\nlearning_rate = [1e-9, 2e-9]\nseed = [1, 2]\n\
        [[baseline]]\nname = 'b'\npredictions = 'found.jsonl'\n\
        [[table]]\nname = 't'\ncaption = '50% of F_1'\nlatex_caption = '$F_1$'\nsplit = 'test'\npercent = true\nbold = true\n\
        columns = ['strict.macro_f1', 'strict.f1:DRUG', 'strict.support:DRUG']\nrows = [{ of = 'b' }, { of = 's-lr1e-9' }]";
    run(&scratch, "train = 'a.jsonl'\ndev = 'dev.jsonl'\ntest = 'both.jsonl'", rest);
    // DRUG has 3 of 3 with one false alarm, and DOSE has none.
    let (markdown, latex) = (scratch.read("results/e/t.md"), scratch.read("results/e/t.tex"));
    ["**42.9**", "**85.7**", " ± "].iter().for_each(|expected| assert_contains(&markdown, expected));
    ["\\textbf{42.9}", "$F_1$"].iter().for_each(|expected| assert_contains(&latex, expected));
    let table = scratch.read("results/e/t.csv");
    assert!(table.contains("deviation") && !table.contains('±'), "{table}");
    scratch.ok(&["run", "e.toml", "--set", "learning_rate=1e-9"]);
    assert_eq!(scratch.read("results/e/t.csv"), table);

    scratch.write("paper.tex", "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n\\input{results/e/t}\\input{results/e/results}\\end{document}\n");
    let mut latex = std::process::Command::new("pdflatex");
    let output = latex
        .args(["-halt-on-error", "-interaction=nonstopmode", "paper"])
        .current_dir(scratch.path(""))
        .output();
    let output = output.expect("`make test` installs pdflatex");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
