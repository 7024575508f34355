//! Precedence, axes, names, paths and the fingerprint.

use std::path::Path;

use clap::Parser;
use itertools::Itertools;
use medspan::cli::experiment::ExperimentArgs;
use medspan::corpus::{OffsetUnit, ReadOptions};
use medspan::manifest::{Keep, Manifest, Overrides, Part, Recipe, Settings, setting_keys};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::{Scratch, assert_contains};
use crate::{HEAD, assert_one_problem, read, read_whole, read_with, run_names, sweep};

#[test]
fn each_layer_overrides_the_one_before() {
    let text = format!(
        "seed = 7\n{HEAD}[defaults]\nrecipe = 'michigan'\nepochs = 2\nbatch_size = 2\nwarmup = 2\n{}\
         [[sweep]]\nname = 't'\nmodel = 'm'\nseed = 9\nrecipe = 'nvidia'\n",
        sweep("batch_size = 3\nwarmup = 3")
    );
    let manifest = read_whole(text, &["warmup=5", "warmup = 4", "model=org/other"]).unwrap();
    let expected = Settings {
        model: "org/other".into(),
        seed: 7,
        epochs: 2,
        batch_size: 3,
        warmup: 4.0,
        ..Recipe::Michigan.settings()
    };
    assert_eq!(manifest.runs[0].settings, expected);
    let other = &manifest.runs[1].settings;
    assert_eq!((manifest.seed, other.seed, other.epochs, other.keep), (7, 9, 2, Keep::TokenF1));
}

#[test]
fn runs_are_named_for_their_axes_and_part() {
    let names = |settings: &str| run_names(&read(&format!("[[sweep]]\nname = 's'\n{settings}"))).join(" ");
    assert_eq!(names("model = ['m']\nlearning_rate = [1e-4]"), "s");
    assert_eq!(names("model = 'm'\nbootstraps = 1"), "s");
    assert_eq!(names("model = 'm'\nbootstraps = 2"), "s-bootstrap1 s-bootstrap2");
    assert_eq!(
        names("model = ['distilbert/distilbert-base-uncased', './mine/']\nlearning_rate = [3e-5, 0.01]"),
        "s-distilbert-base-uncased-lr3e-5 s-distilbert-base-uncased-lr0.01 s-mine-lr3e-5 s-mine-lr0.01"
    );
    assert_eq!(
        names("model = 'm'\nfolds = [2, 3]"),
        "s-folds2-fold1 s-folds2-fold2 s-folds3-fold1 s-folds3-fold2 s-folds3-fold3"
    );
    assert_eq!(names("model = 'm'\nrecipe = ['nvidia', 'default']"), "s-nvidia s-default");
    assert_eq!(names("model = 'm'\nwords = ['fine', 'spacy']"), "s-words-fine s-words-spacy");
    assert_eq!(names("model = 'm'\ndropout = [0.0, 0.25]"), "s-dropout0 s-dropout0.25");
    assert_eq!(names("model = ['a/bert', 'b/BERT']"), "s-a-bert s-b-BERT");
    assert_eq!(names("model = ['bert', './bert']"), "s-bert-1 s-bert-2");
}

#[test]
fn markup_spaces_and_accents_are_fine_in_names() {
    for name in ["<b>x<b>", "a|b", "première série", "=1+1"] {
        assert_eq!(run_names(&read(&format!("[[sweep]]\nname = '{name}'\nmodel = 'm'"))), [name]);
    }
}

#[test]
fn every_setting_can_be_an_axis_in_every_layer() {
    let schema = medspan::manifest::schema();
    // These name other sweeps or parts of the data, which this manifest lacks.
    for key in setting_keys().filter(|key| !["teacher", "init", "refit", "train"].contains(key)) {
        let one = &schema["definitions"][key]["anyOf"][0];
        let axis = match one["type"].as_str() {
            _ if key == "threshold" => "[0.5, 'dev']".to_owned(),
            _ if key == "mining" => "[1, 2]".to_owned(),
            Some("boolean") => "[true, false]".to_owned(),
            Some("integer") => "[8, 9]".to_owned(),
            Some("number") => "[0.25, 0.5]".into(),
            Some("string") => "['a', 'b']".into(),
            Some("array") => "[[], ['a']]".into(),
            _ => format!("[{}, {}]", one["oneOf"][0]["const"], one["oneOf"][1]["const"]),
        };
        let (axis, model) = (format!("{key} = {axis}"), if key == "model" { "" } else { "model = 'm'" });
        let own = read(&format!("[[sweep]]\nname = 's'\n{model}\n{axis}"));
        assert_eq!(own.runs[0].axes, [key]);
        assert_eq!(
            own.runs.iter().map(|run| run.settings.by_key()[key].to_string()).unique().count(),
            2,
            "{key}"
        );
        assert_eq!(read(&format!("[defaults]\n{axis}\n[[sweep]]\nname = 's'\n{model}")).runs, own.runs);
        assert_eq!(read_with(&sweep(""), &[&axis]).runs, own.runs);
    }
}

#[test]
fn a_flat_list_of_prefixes_is_one_value() {
    let manifest = read(&sweep("recipe = 'nvidia'\nprefixes = ['a', 'b']\ninfixes = []"));
    assert_eq!(run_names(&manifest), ["s"]);
    assert_eq!(manifest.runs[0].settings.prefixes, ["a", "b"]);
    assert!(manifest.runs[0].settings.infixes.is_empty());
}

#[test]
fn folds_share_their_cell() {
    let manifest = read(&sweep("seed = [1, 2]\nfolds = 2"));
    let run = &manifest.runs[3];
    assert_eq!(
        (&*run.name, &*run.cell, &*run.sweep, run.part),
        ("s-seed2-fold2", "s-seed2", "s", Part::Fold(1))
    );
}

#[test]
fn a_value_is_located_where_it_was_written() {
    let manifest =
        read_with("[defaults]\nepochs = 2\n[[sweep]]\nname = 's'\nmodel = ['é', 'b']\nseed = 1", &["seed=2"]);
    let place =
        |run: usize, key| manifest.location(&manifest.runs[run], key).map(|at| (at.line, at.column.unwrap()));
    assert_eq!(
        [place(0, "model"), place(1, "model"), place(1, "epochs")],
        [Some((9, 10)), Some((9, 15)), Some((6, 10))]
    );
    assert_eq!([place(0, "seed"), place(0, "warmup")], [None, None]);
}

#[test]
fn the_fingerprint_follows_meaning() {
    let text = format!("{HEAD}{}", sweep("epochs = 2\ndropout = 0"));
    let of = |text: &str| read_whole(text, &[]).unwrap().fingerprint();
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read_whole(utf16, &[]).unwrap().fingerprint(), of(&text));
    assert_eq!(of(&format!("\u{feff}# a comment\n{text}").replace('\n', "\r\n")), of(&text));
    for (from, to) in [("'train.tsv'", "['train.tsv']"), ("= 2", "= [2.0]"), ("= 0", "= -0.0")] {
        assert_eq!(of(&text.replace(from, to)), of(&text), "{to}");
    }
    for (from, to) in [("'x'", "'y'"), ("'x'", "'x'\nseed = 2"), ("dev.tsv", "other.tsv"), ("= 2", "= 3")] {
        assert_ne!(of(&text.replace(from, to)), of(&text), "{to}");
    }
    let moved = Overrides { data_dir: Some("elsewhere".into()), set: Vec::new() };
    assert_eq!(
        Manifest::read(&Scratch::new().write("other.toml", &text), &moved).unwrap().fingerprint(),
        of(&text)
    );
}

#[test]
fn folders_default_to_beside_the_manifest() {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        experiment: ExperimentArgs,
    }
    let scratch = Scratch::new();
    let path =
        scratch.write("in/trial.toml", format!("[data]\ntrain = ['a', '/b']\ndev = 'c'\n{}", sweep("")));
    let open = |args: &[&str]| {
        Command::parse_from(["medspan", path.to_str().unwrap()].iter().chain(args)).experiment.open().unwrap()
    };
    let opened = open(&[]);
    assert_eq!((opened.store, opened.results), (scratch.path("in/store"), scratch.path("in/results/trial")));
    assert_eq!(opened.manifest.data.train.0[0].1, [scratch.path("in/a"), "/b".into()]);

    let opened = open(&["--store", "s", "--results", "r", "--data-dir", "d", "--set", "seed=[1,2]"]);
    assert_eq!([&opened.store, &opened.results], ["s", "r"].map(Path::new));
    assert_eq!(opened.manifest.data.dev, medspan::manifest::Dev::Files(vec!["d/c".into()]));
    assert_eq!((opened.manifest.folder, opened.manifest.runs.len()), (scratch.path("in"), 2));
}

#[test]
fn reading_options_sit_in_the_data_section() {
    let manifest = read(&format!("offsets = 'utf16'\ntext_column = 'body'\n{}", sweep("")));
    let expected = ReadOptions {
        offsets: Some(OffsetUnit::Utf16),
        text_column: Some("body".into()),
        ..ReadOptions::default()
    };
    assert_eq!(manifest.data.options, expected);
    assert_ne!(manifest.fingerprint(), read(&sweep("")).fingerprint());
    assert_one_problem(&format!("format = 'json'\n{}", sweep("")), "did you mean `jsonl`?");
    assert_one_problem(&format!("offset = 'bytes'\n{}", sweep("")), "did you mean `offsets`?");
}

#[test]
fn missing_data_is_reported_on_request_with_its_line() {
    let scratch = Scratch::new();
    let path = scratch.write("m.toml", format!("{HEAD}extra = ['train.tsv', 'gone.tsv']\n{}", sweep("")));
    scratch.write("train.tsv", "");
    let manifest = Manifest::read(&path, &Overrides::default()).unwrap();
    let error = manifest.check_files().unwrap_err().to_string();
    for expected in ["`dev` in [data] names", "m.toml:4:7", "gone.tsv, which cannot be read", "m.toml:5:23"] {
        assert_contains(&error, expected);
    }
    scratch.write("dev.tsv", "");
    scratch.write("gone.tsv", "");
    manifest.check_files().unwrap();
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_models_give_a_full_grid_of_distinct_file_names(
        models in prop::collection::btree_set("([aA./é\t-]{1,6}|[é]{30,90}/[ab])", 1..6),
        seeds in 1..4_usize,
        folds in 2..4_usize,
    ) {
        let seed_axis = (0..seeds).collect_vec();
        let model_axis = serde_json::json!(models);
        let manifest = read(&format!("[[sweep]]\nname = 's'\nmodel = {model_axis}\nseed = {seed_axis:?}\nfolds = {folds}"));
        let names = run_names(&manifest);
        prop_assert_eq!(names.len(), models.len() * seeds * folds);
        prop_assert!(names.iter().map(|name| name.to_lowercase()).all_unique());
        prop_assert!(names.iter().all(|name| name.len() <= 200 && !name.contains(['/', '\t'])));
        prop_assert!(manifest.runs.iter().map(|run| (&run.settings.model, run.settings.seed, run.part)).all_unique());
    }
}
