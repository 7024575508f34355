//! A folder in the store for each running job, through which its ranks see one another.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::{Plan, Store, children, read_json, revisit, write_json};
use crate::atomic::{PARTIAL_PREFIX, remove};
use crate::digest::Digest;
use crate::lock::Lock;

const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// Removed when dropped, or by a later job if this one is killed.
pub struct JobFolder {
    // An NFS client cannot remove an open file, so the lock goes first.
    _lock: Option<Lock>,
    folder: TempDir,
}

impl JobFolder {
    pub fn create(store: &Store) -> Result<Self> {
        let jobs = store.root.join("jobs");
        store.sweep();
        let folder = fs::create_dir_all(&jobs).and_then(|()| TempDir::with_prefix_in("job-", &jobs));
        let folder = folder.with_context(|| format!("cannot write in {}", jobs.display()))?;
        Ok(Self { _lock: Lock::take(&folder.path().join("lock"))?, folder })
    }

    /// Tells `prune` which runs this job needs.
    pub fn declare(&self, plan: &Plan) -> Result<()> {
        write_json(&self.folder.path().join("plan.json"), plan)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn name(&self) -> &str {
        self.folder.path().file_name().and_then(|name| name.to_str()).expect("the name is ASCII")
    }

    /// The folder that rank 0 made, once this rank is sure to share its store and its locks.
    pub fn find(store: &Store, name: &str) -> Result<PathBuf> {
        let (root, folder) = (store.root.display(), store.root.join("jobs").join(name));
        revisit(&store.root.join("jobs"));
        ensure!(
            folder.exists(),
            "it does not see rank 0's store at {root}; use a folder that all hosts share"
        );
        let shares_locks = Lock::is_held(&folder.join("lock"));
        ensure!(
            shares_locks,
            "locks in {root} do not reach other hosts; mount Lustre with `flock` or NFS without `nolock`, \
             or set BeeGFS's `tuneUseGlobalFileLocks`"
        );
        Ok(folder)
    }
}

/// Leaves a message for the job's other ranks. It is written in place, so that a host which opens the file
/// again sees it, whatever names that host has cached.
pub fn post(path: &Path, message: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(message)?;
    let line = format!("{} {text}\n", Digest::of_bytes(text.as_bytes()));
    let file = File::options().write(true).create(true).truncate(false).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The last message of [`post`], or `None` while one is half written.
pub fn posted<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let bytes = String::from_utf8_lossy(&bytes);
    let line = bytes.lines().next().and_then(|line| line.split_once(' '));
    let whole = line.filter(|(checksum, text)| Digest::of_bytes(text.as_bytes()).as_str() == *checksum);
    Ok(whole.map(|(_, text)| serde_json::from_str(text)).transpose()?)
}

impl Store {
    /// The plans of the jobs that are running now.
    pub fn running_plans(&self) -> Result<Vec<Plan>> {
        let running =
            children(&self.root.join("jobs")).into_iter().filter(|job| Lock::is_held(&job.join("lock")));
        running.filter_map(|job| read_json(&job.join("plan.json")).transpose()).collect()
    }

    /// Removes what killed jobs left outside any run's folder.
    fn sweep(&self) {
        let folders = ["", "jobs", "gold", "cache"].map(|name| self.root.join(name));
        for path in
            folders.iter().chain(&children(&self.root.join("plans"))).flat_map(|folder| children(folder))
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_job = name.starts_with("job-") && path.parent() == Some(&folders[1]);
            // What was made a moment ago may be unfinished, or not locked yet.
            let is_old =
                || path.metadata().ok()?.modified().ok()?.elapsed().ok().filter(|age| *age > ABANDONED_AFTER);
            if (is_job || name.starts_with(PARTIAL_PREFIX))
                && is_old().is_some()
                && !Lock::is_held(&path.join("lock"))
            {
                let _ = remove(&path);
            }
        }
    }
}
