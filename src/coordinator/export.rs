//! A run or ensemble as a self-contained folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::atomic;
use crate::diagnostic::Diagnostic;
use crate::predict::{Card, SCREEN};
use crate::selection::Selector;
use crate::store::{Plan, PlannedRun, Store};
use crate::{evaluation, report};

/// Writes the run or ensemble `name` to `folder`, which must be new or empty.
pub fn export(store: &Store, plan: &Plan, name: &str, folder: &Path) -> Result<()> {
    let selector = Selector::new(store, plan)?;
    let ensemble = selector.named(name)?;
    if folder.is_file() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        let problem = Diagnostic::new(format!("{} is in the way", folder.display()));
        return Err(problem.help("export to a new or empty folder").into());
    }
    let write_card = |name: &str, folder: &Path| -> Result<()> {
        let results = evaluation::evaluate_some(&selector, |other| other == name)?;
        Ok(fs::write(folder.join("README.md"), report::model_card(&results, name))?)
    };
    let write_run = |run: &PlannedRun, folder: &Path| -> Result<()> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(store.model(&run.id)?)? {
            let entry = entry?;
            let to = folder.join(entry.file_name());
            fs::copy(entry.path(), &to).with_context(|| format!("cannot write {}", to.display()))?;
        }
        Card::share_with_transformers(folder)?;
        write_card(&run.spec.name, folder)
    };
    atomic::write_folder(folder, |folder| {
        if let Some(run) = ensemble.models().find(|run| run.spec.name == name) {
            return write_run(run, folder);
        }
        let mut folders = ensemble.try_map(|run| Ok(format!("members/{}", run.spec.name)))?;
        folders.screen = ensemble.screen.map(|_| SCREEN.to_owned());
        for (run, inside) in ensemble.models().zip(folders.models()) {
            write_run(run, &folder.join(inside))?;
        }
        write_card(name, folder)?;
        Card::Ensemble(folders).write(folder)
    })
}
