//! The results folder. An index in it lists the files that medspan wrote, and no other is replaced or removed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::formats::LATEX_HEADER;
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::Manifest;
use crate::store::{read_json, write_json};
use crate::{atomic, corpus};

const INDEX: &str = ".medspan-files.json";
const STANDARD: [&str; 5] = ["results.json", "results.md", "results.csv", "results.tex", "report.html"];

/// Files, each as its name and contents.
pub type Files = [(String, Vec<u8>)];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Written {
    experiment: String,
    contents: Digest,
}

pub struct ResultsFolder<'a> {
    path: &'a Path,
    manifest: &'a Manifest,
    index: BTreeMap<String, Written>,
}

impl<'a> ResultsFolder<'a> {
    pub fn open(path: &'a Path, manifest: &'a Manifest) -> Self {
        let mut index: BTreeMap<String, _> = read_json(&path.join(INDEX)).ok().flatten().unwrap_or_default();
        index.retain(|name, _| !name.contains('/'));
        Self { path, manifest, index }
    }

    /// Fails unless the manifest's files can be written without harm. Leaves nothing behind.
    pub fn check(&self) -> Result<()> {
        let folder = atomic::resolved(self.path)?;
        let existing = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(&folder);
        tempfile::tempfile_in(existing)
            .with_context(|| format!("cannot write the results to {}", self.path.display()))?;
        self.check_names()
    }

    /// Fails if one of the manifest's files would replace an input, or a file that medspan did not write.
    pub fn check_names(&self) -> Result<()> {
        let inputs = self.manifest.inputs();
        let tables = self.manifest.tables.iter().cartesian_product(["md", "csv", "tex"]);
        let tables = tables.map(|(table, extension)| format!("{}.{extension}", table.name));
        for name in STANDARD.map(String::from).into_iter().chain(tables) {
            let (path, help) = (
                self.path.join(&name),
                "rename the table, move the file, or name another folder with --results",
            );
            corpus::check_not_input(&path, &inputs).map_err(|error| Diagnostic::of(&error).help(help))?;
            if path.symlink_metadata().is_ok() && !self.is_own(&name) {
                bail!(
                    Diagnostic::new(format!(
                        "the results would replace {}, which medspan did not write",
                        path.display()
                    ))
                    .help(help)
                );
            }
        }
        Ok(())
    }

    /// A folder from release 0.1.0 has no index, so there the files are known by their contents.
    fn is_own(&self, name: &str) -> bool {
        let has_results = || {
            let results = read_json::<Json>(&self.path.join(STANDARD[0])).ok().flatten();
            results.is_some_and(|results| {
                ["name", "seed", "runs", "ensembles"].iter().all(|key| results.get(key).is_some())
            })
        };
        let is_table = || {
            fs::read(self.path.join(name).with_extension("tex"))
                .is_ok_and(|table| table.starts_with(LATEX_HEADER.as_bytes()))
        };
        self.index.contains_key(name) || (has_results() && (STANDARD.contains(&name) || is_table()))
    }

    /// Writes the `files` that are missing or differ, and removes the tables that the manifest has dropped.
    pub fn write(&self, files: &Files) -> Result<()> {
        let (differing, dropped) = (self.differing(files), self.dropped(files));
        if !differing.is_empty() {
            self.check()?;
            atomic::remove_partials(self.path)?;
        }
        dropped.iter().try_for_each(|name| atomic::remove(&self.path.join(name)))?;
        let mut index = self.index.clone();
        index.retain(|_, written| written.experiment != self.manifest.name);
        let written = |bytes: &[u8]| Written {
            experiment: self.manifest.name.clone(),
            contents: Digest::of_bytes(bytes),
        };
        index.extend(files.iter().map(|(name, bytes)| (name.clone(), written(bytes))));
        // First, so that a kill leaves no file of medspan's unlisted.
        if index != self.index {
            write_json(&self.path.join(INDEX), &index)?;
        }
        differing.into_iter().try_for_each(|(name, bytes)| atomic::write(&self.path.join(name), bytes))
    }

    /// The `files` that the folder lacks or has otherwise.
    pub fn differing<'f>(&self, files: &'f Files) -> Vec<&'f (String, Vec<u8>)> {
        files
            .iter()
            .filter(|(name, bytes)| !fs::read(self.path.join(name)).is_ok_and(|found| found == *bytes))
            .collect()
    }

    /// The files of tables that the manifest no longer has. One that has been edited since is the user's.
    pub fn dropped(&self, files: &Files) -> Vec<&str> {
        let dropped = self.index.iter().filter(|(name, written)| {
            written.experiment == self.manifest.name
                && files.iter().all(|(current, _)| current != *name)
                && fs::read(self.path.join(name))
                    .is_ok_and(|found| Digest::of_bytes(&found) == written.contents)
        });
        dropped.map(|(name, _)| name.as_str()).collect()
    }
}
