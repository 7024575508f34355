//! The run store: everything that training produced, keyed by content.
//!
//! `docs/store.md` gives the layout. Every file is written whole or not at all, and a run is
//! finished once its folder under `runs/` exists.

mod jobs;
mod plans;
mod probabilities;
mod prune;
mod records;
mod tensorboard;
mod work;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::atomic;
use crate::corpus::Mention;
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::text::WordProbabilities;
pub use jobs::{JobFolder, post, posted};
pub use plans::{Origin, SavedPlan};
pub use records::{
    Activity, Caveat, Concerns, DataSource, EpochRecord, Gold, Plan, PlannedBaseline, PlannedRun, Progress,
    RunRecord, Split, Stint, TrainingState,
};
pub use tensorboard::EventFile;
pub use work::Claim;

/// The version of the layout that this release writes.
pub const FORMAT: u32 = 1;

/// The store writes in these and removes from them, so it never adopts someone else's.
const FOLDERS: [&str; 9] =
    ["runs", "work", "locks", "jobs", "plans", "gold", "cache", "submissions", "tensorboard"];

const REWRITTEN: &str = "`medspan run` writes it again";

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
}

/// A folder of runs, which any number of experiments and jobs may share.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Opens the store at `root` without writing. One that does not exist yet reads as empty.
    pub fn open(root: &Path) -> Result<Self> {
        let store = Self { root: root.to_owned() };
        // Looked for first, because a job that is making the store writes its marker before these.
        let taken = FOLDERS.iter().find(|name| root.join(name).exists());
        let restore = format!("if medspan made this store, write {{\"format\": {FORMAT}}} to its store.json");
        let root = root.display();
        let (problem, help) = match read_json(&store.marker()).map_err(|error| helped(error, &restore))? {
            None if taken.is_some() => (
                format!("{root} is not a store: it has no store.json, and is not empty"),
                format!("name a new folder with --store; or, {restore}"),
            ),
            Some(Marker { format }) if format > FORMAT => (
                format!("the store {root} has format {format}, and this medspan reads up to {FORMAT}"),
                "upgrade medspan, or name another store with --store".to_owned(),
            ),
            _ => return Ok(store),
        };
        Err(Diagnostic::new(problem).help(help).into())
    }

    /// Opens the store at `root` for writing, and creates it if need be.
    pub fn create(root: &Path) -> Result<Self> {
        let store = Self::open(root)?;
        if !store.marker().exists() {
            write_json(&store.marker(), &Marker { format: FORMAT })?;
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Keeps `gold` under its digest.
    pub fn save_gold(&self, gold: &Gold) -> Result<()> {
        let (path, bytes) = (self.gold_file(&Digest::of(gold)), serde_json::to_vec(gold)?);
        if fs::read(&path).is_ok_and(|kept| kept == bytes) { Ok(()) } else { atomic::write(&path, &bytes) }
    }

    /// The gold mentions of each text of a split.
    pub fn gold(&self, id: &Digest) -> Result<Vec<Vec<Mention>>> {
        let path = self.gold_file(id);
        let gold = read_json::<Gold>(&path).and_then(|gold| {
            gold.filter(|gold| Digest::of(gold) == *id)
                .and_then(Gold::by_text)
                .with_context(|| damaged(&path))
        });
        gold.map_err(|error| helped(error, REWRITTEN))
    }

    /// Keeps the mentions that a baseline's model found, under a `key` that names the model and the texts.
    pub fn save_found(&self, key: &Digest, found: &Gold) -> Result<()> {
        self.save_gold(found)?;
        write_json(&self.found_file(key), &Digest::of(found))
    }

    /// A baseline's mentions, by such a key or by their own digest. `None` until they are stored.
    pub fn found(&self, key: &Digest) -> Result<Option<Vec<Vec<Mention>>>> {
        let id = read_json(&self.found_file(key))
            .map_err(|error| helped(error, REWRITTEN))?
            .unwrap_or(key.clone());
        self.gold_file(&id).exists().then(|| self.gold(&id)).transpose()
    }

    fn found_file(&self, key: &Digest) -> PathBuf {
        self.root.join("gold").join(format!("{key}.found"))
    }

    /// The record of a run, if it has finished.
    pub fn run(&self, run: &Digest) -> Result<Option<RunRecord>> {
        let path = self.run_folder(run).join("run.json");
        let read = || {
            let record =
                read_json::<RunRecord>(&path)?.filter(|record| record.kept_epoch < record.epochs.len());
            record.with_context(|| damaged(&path))
        };
        self.is_finished(run).then(read).transpose().map_err(|error| self.lost(run, error))
    }

    /// Says how to recover from damage to a finished run.
    fn lost(&self, run: &Digest, error: anyhow::Error) -> anyhow::Error {
        let folder = self.run_folder(run);
        helped(error, &format!("remove {}, and `medspan run` trains it again", folder.display()))
    }

    /// Why the run's last attempt failed, if it did.
    pub fn failure(&self, run: &Digest) -> Option<String> {
        let cause = read_json(&self.work_folder(run).join("failure.json"));
        cause.unwrap_or_else(|error| Some(format!("{error:#}")))
    }

    pub fn has_probabilities(&self, run: &Digest, texts: &Digest) -> bool {
        let path = self.probabilities_file(run, texts);
        revisit(path.parent().expect("it is in a run's folder"));
        path.exists()
    }

    pub fn save_probabilities(&self, run: &Digest, texts: &Digest, values: &WordProbabilities) -> Result<()> {
        atomic::write(&self.probabilities_file(run, texts), &probabilities::encode(values)?)
    }

    pub fn probabilities(&self, run: &Digest, texts: &Digest) -> Result<WordProbabilities> {
        let path = self.probabilities_file(run, texts);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        probabilities::decode(&bytes)
            .with_context(|| damaged(&path))
            .map_err(|error| helped(error, "remove it, and `medspan run` predicts again"))
    }

    /// The value kept under `key`, which must name all that the value depends on. `None` if absent or damaged.
    pub fn recall<T: Serialize + DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        let (checksum, value): (Digest, T) = read_json(&self.cache_file(key)).ok()??;
        (checksum == Digest::of(&value)).then_some(value)
    }

    /// Keeps `value` for [`Self::recall`], unless the store cannot be written to.
    pub fn remember(&self, key: &impl Serialize, value: &impl Serialize) {
        if let Err(error) = write_json(&self.cache_file(key), &(Digest::of(value), value)) {
            tracing::debug!("{error:#}");
        }
    }

    fn cache_file(&self, key: &impl Serialize) -> PathBuf {
        self.root.join("cache").join(format!("{}.json", Digest::of(key)))
    }

    /// Where an experiment's test predictions go. They quote posts, so they stay out of its results.
    pub fn submissions(&self, experiment: &str) -> PathBuf {
        self.root.join("submissions").join(experiment)
    }

    /// Where an experiment's error analyses go, for the same reason.
    pub fn errors(&self, experiment: &str) -> PathBuf {
        self.root.join("errors").join(experiment)
    }

    /// Where a run's TensorBoard event files go.
    pub fn tensorboard(&self, experiment: &str, run: &str) -> PathBuf {
        self.root.join("tensorboard").join(experiment).join(run)
    }

    fn marker(&self) -> PathBuf {
        self.root.join("store.json")
    }

    fn gold_file(&self, id: &Digest) -> PathBuf {
        self.root.join("gold").join(format!("{id}.json"))
    }

    pub fn run_folder(&self, run: &Digest) -> PathBuf {
        self.root.join("runs").join(run.as_str())
    }

    fn work_folder(&self, run: &Digest) -> PathBuf {
        self.root.join("work").join(run.as_str())
    }

    fn probabilities_file(&self, run: &Digest, texts: &Digest) -> PathBuf {
        self.run_folder(run).join("probabilities").join(format!("{texts}.safetensors"))
    }
}

/// The contents of a JSON file, or `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map(Some).with_context(|| damaged(path)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    atomic::write(path, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Opens a folder, which makes an NFS client forget which names it found missing there.
fn revisit(folder: &Path) {
    let _ = fs::read_dir(folder);
}

/// Adds the remedy for damage. A file that merely cannot be read may be sound, and gets none.
fn helped(error: anyhow::Error, remedy: &str) -> anyhow::Error {
    match error.downcast_ref::<std::io::Error>() {
        Some(cause) if cause.kind() != ErrorKind::NotFound => error,
        _ => Diagnostic::of(&error).help(remedy).into(),
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged", path.display())
}
