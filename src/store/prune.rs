//! Finding and removing the runs that nothing needs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{Store, children};
use crate::atomic::{self, remove};
use crate::digest::Digest;

impl Store {
    /// Every run that has anything in the store, finished or not.
    pub fn run_ids(&self) -> BTreeSet<Digest> {
        let folders = ["runs", "work"].into_iter().flat_map(|name| children(&self.root.join(name)));
        folders.filter_map(|folder| folder.file_name()?.to_str()?.to_owned().try_into().ok()).collect()
    }

    /// The bytes that a run takes.
    pub fn size_of(&self, run: &Digest) -> u64 {
        size(&self.run_folder(run)) + size(&self.work_folder(run))
    }

    /// Removes a run, unless a job is working on it. Says whether it did.
    pub fn remove_run(&self, run: &Digest) -> Result<bool> {
        let Some(_claim) = self.claim(run)? else { return Ok(false) };
        // Moved aside first, so that a kill never leaves half a run that looks finished.
        if self.is_finished(run) {
            atomic::rename(&self.run_folder(run), &self.work_folder(run).join(super::work::STAGED))?;
        }
        remove(&self.work_folder(run)).map(|()| true)
    }
}

fn size(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(data) if data.is_dir() => children(path).iter().map(|child| size(child)).sum(),
        data => data.map_or(0, |data| data.len()),
    }
}
