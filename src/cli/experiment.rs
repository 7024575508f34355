//! The arguments shared by every command that takes a manifest.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::atomic::resolved;
use crate::coordinator::{self, Inputs};
use crate::ensemble::Ensemble;
use crate::manifest::{Manifest, Overrides};
use crate::selection::Selector;
use crate::store::{Plan, PlannedRun, Store};

#[derive(Clone, Debug, clap::Args)]
pub struct ExperimentArgs {
    /// The experiment's TOML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub manifest: PathBuf,
    #[command(flatten)]
    pub options: ManifestOptions,
}

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[group(requires = "manifest")]
pub struct ManifestOptions {
    /// The folder of trained runs [default: `store` beside the manifest]
    #[arg(long, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// The folder for tables [default: `results/NAME` beside the manifest]
    #[arg(long, value_name = "DIR")]
    pub results: Option<PathBuf>,
    /// Where the manifest's data paths start [default: the manifest's folder]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// A setting for every sweep, as TOML or a bare string; a list makes an axis
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// A checked manifest, and the folders that go with it. They need not exist yet.
#[derive(Clone, Debug)]
pub struct Opened {
    pub manifest: Manifest,
    pub store: PathBuf,
    pub results: PathBuf,
}

impl ExperimentArgs {
    pub fn open(&self) -> Result<Opened> {
        self.options.open(&self.manifest)
    }
}

impl ManifestOptions {
    pub fn open(&self, manifest: &Path) -> Result<Opened> {
        let overrides = Overrides { data_dir: self.data_dir.clone(), set: self.set.clone() };
        let manifest = Manifest::read(manifest, &overrides)?;
        let store = self.store.clone().unwrap_or_else(|| manifest.folder.join("store"));
        let results =
            self.results.clone().unwrap_or_else(|| manifest.folder.join("results").join(&manifest.name));
        Ok(Opened { manifest, store, results })
    }
}

/// An experiment that has been run just as it was given.
pub struct Stored {
    pub store: Store,
    pub plan: Plan,
    pub inputs: Inputs,
}

impl Stored {
    /// The folders of the runs behind the run, ensemble or cascade `name`, as `Model::of_runs` takes them.
    pub fn runs(&self, name: &str) -> Result<Ensemble<(String, String)>> {
        let folder =
            |run: &&PlannedRun| Ok((self.store.model(&run.id)?.display().to_string(), String::new()));
        Selector::new(&self.store, &self.plan)?.named(name)?.try_map(folder)
    }
}

impl Opened {
    /// Refuses, saying what differs, unless this manifest has been run with these settings on this data.
    pub fn stored(&self) -> Result<Stored> {
        let (store, inputs) = (Store::open(&self.store)?, Inputs::read(&self.manifest)?);
        let plan = coordinator::stored_plan(&self.manifest, &inputs, &store)??;
        Ok(Stored { store, plan, inputs })
    }

    /// Whether `path` is in the results folder, which is meant to be safe to publish. Neither need exist.
    pub fn would_publish(&self, path: &Path) -> Result<bool> {
        Ok(resolved(path)?.starts_with(resolved(&self.results)?))
    }
}
