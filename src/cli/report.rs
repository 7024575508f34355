//! `medspan report`: the tables again, with no model.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;

use super::experiment::{ExperimentArgs, Stored};
use crate::diagnostic::Diagnostic;
use crate::report::ResultsFolder;
use crate::selection::Selector;
use crate::{coordinator, evaluation, report};

#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// Write nothing, and fail if the results folder differs from what the store gives
    #[arg(long)]
    check: bool,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        let (manifest, folder) = (&opened.manifest, &opened.results);
        let Stored { store, plan, inputs } = opened.stored()?;
        if !self.check {
            let tests = inputs
                .tests
                .iter()
                .map(|(set, test)| (set.as_str(), Vec::from_iter(&test.documents)))
                .collect();
            let here = coordinator::Present { tests, digests: &inputs.others(manifest)? };
            let results = coordinator::publish(manifest, (&store, &plan), &here, folder)?;
            return Ok(io::stdout().write_all(report::summary(&results).as_bytes())?);
        }
        let mut selector = Selector::new(&store, &plan)?;
        selector.fills_cache = false;
        let (files, written) = (
            report::render(&evaluation::evaluate(&selector)?, &plan)?,
            ResultsFolder::open(folder, manifest),
        );
        let differing = written.differing(&files).iter().map(|(name, _)| name).join(", ");
        let problems = [
            ("are missing or differ from the store", differing),
            ("are of tables that the manifest has dropped", written.dropped(&files).join(", ")),
        ];
        let mut problems = problems
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("these {what}: {names}"));
        match problems.join("; ") {
            problems if problems.is_empty() => {
                Ok(writeln!(io::stdout(), "{} matches the store", folder.display())?)
            }
            problems => {
                let problem = Diagnostic::new(format!("in {}, {problems}", folder.display()));
                Err(problem.help("without --check, `medspan report` brings them up to date").into())
            }
        }
    }
}
