//! Runs under way: who is training one, how far it is, and its move into `runs/`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Plan, Progress, RunRecord, Store, TrainingState, damaged, read_json, revisit, write_json};
use crate::atomic::{self, remove};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::lock::Lock;

/// The sole right to work on a run.
#[derive(Debug)]
pub struct Claim {
    store: Store,
    run: Digest,
    _lock: Lock,
}

impl Store {
    /// Claims a run, unless another group or job has it, and clears what a killed one half wrote.
    pub fn claim(&self, run: &Digest) -> Result<Option<Claim>> {
        let Some(lock) = Lock::take(&self.lock_file(run))? else { return Ok(None) };
        let work = self.work_folder(run);
        atomic::remove_partials(&work)?;
        remove(&work.join(STAGED))?;
        remove(&work.join("failure.json"))?;
        if self.is_finished(run) {
            atomic::remove_partials(&self.run_folder(run).join("probabilities"))?;
            remove(&work)?;
        }
        Ok(Some(Claim { store: self.clone(), run: run.clone(), _lock: lock }))
    }

    pub fn is_claimed(&self, run: &Digest) -> bool {
        Lock::is_held(&self.lock_file(run))
    }

    pub fn is_finished(&self, run: &Digest) -> bool {
        revisit(&self.root.join("runs"));
        self.run_folder(run).exists()
    }

    pub fn count_finished(&self, plan: &Plan) -> usize {
        plan.runs.iter().filter(|run| self.is_finished(&run.id)).count()
    }

    /// Whether anything of an unfinished attempt is left.
    pub fn has_work(&self, run: &Digest) -> bool {
        revisit(&self.root.join("work"));
        self.work_folder(run).exists()
    }

    /// How far the run had got when it last said. This is only shown, so damage reads as nothing.
    pub fn progress(&self, run: &Digest) -> Option<Progress> {
        read_json(&self.work_folder(run).join("progress.json")).ok().flatten()
    }

    pub fn resume_file(&self, run: &Digest) -> PathBuf {
        self.work_folder(run).join("resume.bin")
    }

    /// The state in the run's checkpoint. With none that can be read, the run starts again.
    pub fn checkpoint(&self, run: &Digest) -> Option<TrainingState> {
        TrainingState::read(&mut BufReader::new(File::open(self.resume_file(run)).ok()?)).ok()
    }

    /// The folder of a finished run's model, once its files have matched their checksums.
    pub fn model(&self, run: &Digest) -> Result<PathBuf> {
        ensure!(self.is_finished(run), "the run {run} is not in {}", self.root.display());
        if !self.has_weights(run) {
            let help =
                "name it in an [[ensemble]] or remove `keep_weights`, and `medspan run` trains it again";
            bail!(Diagnostic::new("the run's weights were not kept").help(help));
        }
        let folder = self.run_folder(run);
        let (list, model) = (folder.join("checksums.json"), folder.join("model"));
        let check = || {
            let expected: BTreeMap<String, Digest> = read_json(&list)?.with_context(|| damaged(&list))?;
            for (name, checksum) in expected {
                let path = model.join(name);
                ensure!(checksum_of(&path)? == checksum, damaged(&path));
            }
            Ok(())
        };
        check().map_err(|error| self.lost(run, error))?;
        Ok(model)
    }

    /// False if they were dropped on purpose.
    pub fn has_weights(&self, run: &Digest) -> bool {
        !self.run_folder(run).join(WEIGHTS_DROPPED).exists()
    }

    /// Removes a finished run's model, unless a job is working on it. Its scores stay.
    pub fn drop_weights(&self, run: &Digest) -> Result<()> {
        let Some(_claim) = self.claim(run)?.filter(|_| self.is_finished(run)) else { return Ok(()) };
        atomic::write(&self.run_folder(run).join(WEIGHTS_DROPPED), b"")?;
        remove(&self.run_folder(run).join("model"))
    }

    pub(super) fn lock_file(&self, run: &Digest) -> PathBuf {
        self.root.join("locks").join(run.as_str())
    }
}

const WEIGHTS_DROPPED: &str = "weights-dropped";

/// Where in its work folder a finished run is put together.
pub(super) const STAGED: &str = "finished";

impl Claim {
    pub fn save_progress(&self, progress: &Progress) -> Result<()> {
        write_json(&self.work_folder().join("progress.json"), progress)
    }

    pub fn save_failure(&self, cause: &str) -> Result<()> {
        write_json(&self.work_folder().join("failure.json"), &cause)
    }

    /// Commits the run with the model that `save_model` writes, and removes its resume state.
    pub fn finish(&self, record: &RunRecord, save_model: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let staged = self.work_folder().join(STAGED);
        atomic::write_folder(&staged, |folder| {
            let model = folder.join("model");
            fs::create_dir(&model).with_context(|| format!("cannot create {}", model.display()))?;
            save_model(&model)?;
            let mut checksums = BTreeMap::new();
            for entry in fs::read_dir(&model)? {
                let entry = entry?;
                checksums
                    .insert(entry.file_name().to_string_lossy().into_owned(), checksum_of(&entry.path())?);
            }
            write_json(&folder.join("checksums.json"), &checksums)?;
            write_json(&folder.join("run.json"), record)
        })?;
        atomic::rename(&staged, &self.store.run_folder(&self.run))?;
        self.clear()
    }

    /// Removes a finished run's progress.
    pub fn clear(&self) -> Result<()> {
        remove(&self.work_folder())
    }

    fn work_folder(&self) -> PathBuf {
        self.store.work_folder(&self.run)
    }
}

fn checksum_of(path: &Path) -> Result<Digest> {
    let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    Ok(hash.with_context(|| format!("cannot read {}", path.display()))?.into())
}
