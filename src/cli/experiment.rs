//! The arguments shared by every command that takes a manifest.

use std::path::{self, Path, PathBuf};

use anyhow::Result;

use crate::diagnostic::Diagnostic;
use crate::manifest::{Manifest, Overrides};
use crate::store::{Plan, Store};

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
    has_overrides: bool,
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
        Ok(Opened { manifest, store, results, has_overrides: !self.set.is_empty() })
    }
}

impl Opened {
    /// The plan that was run into `store`. If the manifest has changed since, it is the last that was.
    pub fn plan_in(&self, store: &Store) -> Result<Option<Plan>> {
        let plan = store.plan(&self.manifest)?;
        let is_current = plan.as_ref().is_none_or(|plan| plan.manifest == self.manifest.fingerprint());
        if !is_current && self.has_overrides {
            // Other runs are no answer to settings that were asked for by name.
            return Ok(None);
        } else if !is_current {
            let (path, name) = (self.manifest.path.display(), &self.manifest.name);
            tracing::warn!(
                "{path} or --set has changed since \"{name}\" was last run; these are the runs and ensembles it had then"
            );
        }
        Ok(plan)
    }

    /// The store, and the plan that must have been run into it.
    pub fn stored_plan(&self) -> Result<(Store, Plan)> {
        let store = Store::open(&self.store)?;
        let Some(plan) = self.plan_in(&store)? else {
            let set = if self.has_overrides { " with these --set values" } else { "" };
            let problem = format!(
                "the store {} has no experiment \"{}\"{set}",
                self.store.display(),
                self.manifest.name
            );
            return Err(Diagnostic::new(problem)
                .help("use `medspan run` first, or name its store with --store")
                .into());
        };
        Ok((store, plan))
    }

    /// Whether `path` is in the results folder, which is meant to be safe to publish. Neither need exist.
    pub fn would_publish(&self, path: &Path) -> Result<bool> {
        Ok(resolved(path)?.starts_with(resolved(&self.results)?))
    }
}

/// `path` from the root, with the links followed in as much of it as exists.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()))
}
