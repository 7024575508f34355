//! `medspan report`: the tables again, from the store alone.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;

use super::experiment::ExperimentArgs;
use crate::diagnostic::Diagnostic;
use crate::manifest::Systems;
use crate::selection::Selector;
use crate::{evaluation, report};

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
        let (store, mut plan) = opened.stored_plan()?;
        // A table is only a view, so editing one needs no new run.
        let runs = plan.runs.iter().map(|run| run.spec.clone()).collect_vec();
        let rows = Systems { runs: &runs, ensembles: &plan.ensembles }.rows(plan.dictionary.is_some());
        match opened.manifest.tables.iter().try_for_each(|table| table.check(&rows)) {
            Ok(()) => plan.tables = opened.manifest.tables.clone(),
            Err(problem) => tracing::warn!("the tables are as they were last run: {}", problem.message),
        }
        let mut selector = Selector::new(&store, &plan)?;
        selector.fills_cache = !self.check;
        let results = evaluation::evaluate(&selector)?;
        let (folder, files) = (&opened.results, report::render(&results, &plan)?);
        if !self.check {
            report::write(folder, &files)?;
            return Ok(io::stdout().write_all(report::summary(&results).as_bytes())?);
        }
        let differing = report::differing(folder, &files).map(|(name, _)| name).join(", ");
        if differing.is_empty() {
            return Ok(writeln!(io::stdout(), "{} matches the store", folder.display())?);
        }
        let problem =
            format!("in {}, these are missing or differ from the store: {differing}", folder.display());
        Err(Diagnostic::new(problem).help("without --check, `medspan report` writes them again").into())
    }
}
