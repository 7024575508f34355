//! The plans that have been run: one for each experiment name, command line and precision.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Plan, PlannedBaseline, REWRITTEN, Split, Store, children, helped, read_json, write_json};
use crate::atomic;
use crate::digest::Digest;
use crate::manifest::{DICTIONARY, Manifest};

const LATEST: &str = "latest.json";
/// Maps the id of every run that an experiment has had to its last name.
const NAMES: &str = "names";

/// The command line that a plan was run with. Paths start at the store, so that a project can move with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub manifest: String,
    pub set: Vec<String>,
    pub data_dir: Option<String>,
}

/// A plan as the store holds it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedPlan {
    #[serde(flatten)]
    pub plan: Plan,
    /// Release 0.1.0 recorded none.
    pub origin: Option<Origin>,
    /// When it was last run, in seconds since 1970.
    pub saved: Option<f64>,
    /// Release 0.1.0 had these in place of the plan's `tests` and `baselines`.
    #[serde(skip_serializing)]
    test: Option<Split>,
    #[serde(skip_serializing)]
    dictionary: Option<BTreeMap<String, Option<Digest>>>,
    #[serde(skip)]
    files: Vec<PathBuf>,
}

impl SavedPlan {
    fn read(file: &Path) -> Result<Option<Self>> {
        let Some(mut saved) = read_json::<Self>(file)? else { return Ok(None) };
        saved.plan.tests.extend(saved.test.take().map(|test| (String::new(), test)));
        saved.plan.baselines.extend(saved.dictionary.take().map(|found| PlannedBaseline {
            name: DICTIONARY.to_owned(),
            found: found.into_iter().filter_map(|(split, key)| Some((split, key?))).collect(),
            ..PlannedBaseline::default()
        }));
        Ok(Some(saved))
    }

    /// Tells it from the other plans of its name.
    pub fn tag(&self) -> String {
        match &self.origin {
            Some(origin) => key(origin, &self.plan),
            None => Digest::of(&self.plan),
        }
        .as_str()[..6]
            .to_owned()
    }
}

/// A later plan with the same key replaces an earlier one.
fn key(origin: &Origin, plan: &Plan) -> Digest {
    let precisions = plan.runs.iter().map(|run| run.spec.settings.precision as u8).sorted().dedup();
    Digest::of(&(origin, precisions.collect_vec()))
}

impl Store {
    pub fn origin(&self, manifest: &Manifest) -> Result<Origin> {
        let root = atomic::resolved(&self.root)?;
        let from_store = |folder: &Path| -> Result<PathBuf> {
            Ok(pathdiff::diff_paths(atomic::resolved(folder)?, &root).expect("both are absolute"))
        };
        let file = from_store(&manifest.folder)?.join(manifest.path.file_name().unwrap_or_default());
        let data_dir = manifest.overrides.data_dir.as_deref().map(from_store).transpose()?;
        Ok(Origin {
            manifest: file.display().to_string(),
            set: manifest.overrides.set.iter().cloned().sorted().collect(),
            data_dir: data_dir.map(|folder| folder.display().to_string()),
        })
    }

    /// Keeps `plan` in place of the last that was run with this command line.
    pub fn save_plan(&self, plan: &Plan, manifest: &Manifest) -> Result<()> {
        let (folder, origin) = (self.plans_folder(&plan.name), self.origin(manifest)?);
        let (key, saved) = (key(&origin, plan), Some(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64()));
        let saved = SavedPlan {
            plan: plan.clone(),
            origin: Some(origin),
            saved,
            test: None,
            dictionary: None,
            files: Vec::new(),
        };
        for name in [&format!("{key}.json"), LATEST] {
            write_json(&folder.join(name), &saved)?;
        }
        let mut names = self.run_names(&plan.name);
        names.extend(plan.runs.iter().map(|run| (run.id.clone(), run.spec.name.clone())));
        write_json(&folder.join(NAMES), &names)?;
        // A plan with no command line on record is replaced by one of the same manifest and data.
        let is_replaced = |old: &SavedPlan| {
            old.origin.is_none()
                && old.plan.manifest == plan.manifest
                && old.plan.contents() == plan.contents()
        };
        let mut others = plan_files(&folder)
            .filter(|file| !file.ends_with(LATEST) && !file.ends_with(format!("{key}.json")));
        others.try_for_each(|file| match SavedPlan::read(&file) {
            Ok(Some(old)) if is_replaced(&old) => atomic::remove(&file),
            _ => Ok(()),
        })
    }

    /// The plans of the experiment `name`, the latest first.
    pub fn plans(&self, name: &str) -> Result<Vec<SavedPlan>> {
        let mut plans: Vec<SavedPlan> = Vec::new();
        let files = plan_files(&self.plans_folder(name))
            .sorted_by_key(|file| (!file.ends_with(LATEST), file.clone()));
        for file in files {
            let remedy = format!("{REWRITTEN}; or remove it");
            let Some(read) = SavedPlan::read(&file).map_err(|error| helped(error, &remedy))? else {
                continue;
            };
            match plans.iter_mut().find(|known| known.origin == read.origin && known.plan == read.plan) {
                Some(known) => known.files.push(file),
                None => plans.push(SavedPlan { files: vec![file], ..read }),
            }
        }
        plans.sort_by(|a, b| b.saved.unwrap_or(0.0).total_cmp(&a.saved.unwrap_or(0.0)));
        Ok(plans)
    }

    /// The name of every experiment that has been run.
    pub fn experiments(&self) -> Vec<String> {
        let folders = children(&self.root.join("plans")).into_iter();
        folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).sorted().collect()
    }

    /// The names that the experiment `name` has given its runs, in any version of its manifest.
    pub fn run_names(&self, name: &str) -> BTreeMap<Digest, String> {
        read_json(&self.plans_folder(name).join(NAMES)).ok().flatten().unwrap_or_default()
    }

    /// Removes a plan. Its runs stay until they are pruned.
    pub fn forget(&self, plan: &SavedPlan) -> Result<()> {
        plan.files.iter().try_for_each(|file| atomic::remove(file))
    }

    /// Held by the command that is writing an experiment's tables and submissions.
    pub fn publishing_lock(&self, name: &str) -> PathBuf {
        self.plans_folder(name).join("lock")
    }

    fn plans_folder(&self, name: &str) -> PathBuf {
        self.root.join("plans").join(name)
    }
}

fn plan_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(folder).into_iter().filter(|file| file.extension().is_some_and(|extension| extension == "json"))
}
