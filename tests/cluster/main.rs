//! Real processes meet what a cluster does to them: kills, signals, stalls, damage and rivals.
//!
//! `hosts.sh` and `slurm.sh` have the checks that need root.

#[path = "../common/mod.rs"]
mod common;

mod failures;
mod format;
#[cfg(feature = "mpi")]
mod gpus;
mod job;
mod kills;
#[cfg(feature = "mpi")]
mod ranks;
mod rare;
#[cfg(feature = "mpi")]
mod stand_ins;
mod stops;
mod store;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use common::{Scratch, fixture_model, repository};
use medspan::digest::Digest;
use serde_json::Value;

const FIXTURE: &str = "tests/fixtures/format-1";
const RUN: [&str; 4] = ["run", "e.toml", "--device", "cpu"];
const ONE_RUN: &str = "[[sweep]]\nname = 'a'";
const TWO_RUNS: &str = "[[sweep]]\nname = 'a'\n[[sweep]]\nname = 'b'\nseed = 2";
/// The numbers of ranks that this build can start.
const WIDTHS: &[usize] = if cfg!(feature = "mpi") { &[1, 2] } else { &[1] };

/// Runs of four epochs of five steps, with dropout on.
fn experiment(sweeps: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in ["train.tsv", "dev.tsv", "test.tsv"] {
        scratch.write(name, fs::read(repository(FIXTURE).join(name)).unwrap());
    }
    let defaults = "epochs = 4\nbatch_size = 8\ndropout = 0.1\nlearning_rate = 2e-2\nkeep = 'token_f1'";
    scratch.manifest(&format!("{}/base", repository(FIXTURE).display()), &format!("{defaults}\n{sweeps}"));
    scratch
}

/// One run from a random model, whose losses depend on the number of ranks only by rounding.
fn steady_experiment() -> Scratch {
    let settings = "dropout = 0.0\nlearning_rate = 3e-3\nweight_decay = 0.1\nprecision = 'fp32'";
    experiment(&format!("{ONE_RUN}\n{settings}\nmodel = '{}'", fixture_model("bert")))
}

/// Every file under `folder`.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

impl Scratch {
    /// The one file of the store whose path has `part` in it.
    fn stored(&self, part: &str) -> PathBuf {
        let mut found = files(&self.path("store"));
        found.retain(|path| path.to_string_lossy().contains(part));
        assert_eq!(found.len(), 1, "{part}: {found:?}");
        found.remove(0)
    }

    /// Makes dev and test this many times as long.
    fn repeat_held_out(&self, times: usize) {
        for name in ["dev.tsv", "test.tsv"] {
            let table = self.read(name);
            let (header, rows) = table.split_once('\n').unwrap();
            let copies = (0..times).flat_map(|copy| rows.lines().map(move |row| format!("{copy}-{row}\n")));
            self.write(name, format!("{header}\n{}", String::from_iter(copies)));
        }
    }

    fn results(&self) -> Value {
        self.json("results/e/results.json")
    }

    /// The first run's loss in each epoch.
    fn losses(&self) -> Vec<f64> {
        serde_json::from_value(self.results()["runs"][0]["train_loss"].clone()).unwrap()
    }

    #[track_caller]
    fn assert_losses_near(&self, other: &Self, tolerance: f64) {
        let (found, expected) = (self.losses(), other.losses());
        let are_near = itertools::zip_eq(&found, &expected).all(|(a, b)| (a - b).abs() < tolerance);
        assert!(are_near, "{found:?} against {expected:?}");
    }

    /// What a disturbance must not change: all results but timings, the weights, and the submissions.
    fn outcome(&self) -> (Value, BTreeMap<PathBuf, Digest>) {
        let mut results = self.results();
        for run in results["runs"].as_array_mut().unwrap() {
            run["stints"].take();
            run["settings"]["save_every_seconds"].take();
            run["train_texts_per_second"].take();
        }
        let store = self.path("store");
        let kept = files(&store).into_iter().filter(|path| {
            path.ends_with("model.safetensors")
                || path.extension().is_some_and(|extension| extension == "tsv")
        });
        let digest = |path: PathBuf| {
            (path.strip_prefix(&store).unwrap().into(), Digest::of_bytes(&fs::read(&path).unwrap()))
        };
        (results, kept.map(digest).collect())
    }

    /// What `status` says of each run.
    fn statuses(&self) -> Vec<Value> {
        let all: Value = serde_json::from_str(&self.ok(&["status", "e.toml", "--json"])).unwrap();
        all["runs"].as_array().unwrap().clone()
    }

    fn states(&self) -> Vec<Value> {
        self.statuses().iter().map(|run| run["state"].clone()).collect()
    }
}

/// Cuts a file to half its length.
fn truncate(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}
