//! A run or ensemble as a self-contained folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::atomic;
use crate::diagnostic::Diagnostic;
use crate::predict::{Card, Member, SCREEN};
use crate::report::{self, System};
use crate::store::{Plan, PlannedRun, Store};

/// Writes the run or ensemble `name` to `folder`, which must be new or empty.
pub fn export(store: &Store, plan: &Plan, name: &str, folder: &Path) -> Result<()> {
    let results = report::evaluate(store, plan)?;
    let System { method, members, threshold, screen } = System::named(name, &results, plan)?;
    if folder.is_file() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Diagnostic::new(format!("{} is in the way", folder.display()))
            .help("export to a new or empty folder")
            .into());
    }
    let write_card =
        |name: &str, folder: &Path| fs::write(folder.join("README.md"), report::model_card(&results, name));
    let write_run = |run: &PlannedRun, folder: &Path| -> Result<()> {
        fs::create_dir_all(folder)?;
        for entry in fs::read_dir(store.model(&run.id)?)? {
            let entry = entry?;
            let to = folder.join(entry.file_name());
            fs::copy(entry.path(), &to).with_context(|| format!("cannot write {}", to.display()))?;
        }
        Ok(write_card(&run.spec.name, folder)?)
    };
    atomic::write_folder(folder, |folder| {
        if results.run(name).is_some() {
            return write_run(members[0].1, folder);
        }
        let mut listed = Vec::new();
        for (weight, run) in members {
            let member = Member { folder: format!("members/{}", run.spec.name), weight };
            write_run(run, &folder.join(&member.folder))?;
            listed.push(member);
        }
        if let Some((_, run)) = screen {
            write_run(run, &folder.join(SCREEN))?;
        }
        write_card(name, folder)?;
        Card::Ensemble {
            method,
            members: listed,
            threshold,
            screen_threshold: screen.map(|(threshold, _)| threshold),
        }
        .write(folder)
    })
}
