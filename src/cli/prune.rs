//! `medspan prune`: remove the runs that no manifest needs, after showing them.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use indicatif::DecimalBytes;

use super::display::columns;
use super::experiment::ExperimentArgs;
use crate::coordinator;
use crate::digest::Digest;
use crate::manifest::Precision;
use crate::store::{Plan, Store};

#[derive(clap::Args)]
pub struct Prune {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// Remove them without asking
    #[arg(long)]
    yes: bool,
}

impl Prune {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        let store = Store::open(&opened.store)?;
        let experiment = coordinator::Experiment::prepare(opened.manifest)?;
        // Both precisions, as this may be a login node of a cluster with GPUs.
        let plans = [Precision::Fp32, Precision::Bf16].map(|auto| experiment.plan(auto));
        // The runs of a model that cannot be read have no id, and would look unneeded.
        experiment.check_models(&plans[0], &store)?;
        let unneeded = unneeded_runs(&store, &plans)?;

        let mut out = io::stdout().lock();
        if store
            .latest_plans()?
            .iter()
            .any(|last| last.name == plans[0].name && last.manifest != plans[0].manifest)
        {
            tracing::info!(
                "the manifest or --set differs from its last `medspan run`, whose runs are kept until the next"
            );
        }
        if unneeded.is_empty() {
            return Ok(writeln!(out, "every run in {} is needed", opened.store.display())?);
        }
        let row = |run: &Digest| {
            let settings = store.run(run).ok().flatten().map(|record| record.settings);
            let what = settings.map(|was| {
                format!("{}, rate {:e}, {} epochs", was.model, was.learning_rate.planned(), was.epochs)
            });
            [
                run.to_string(),
                what.unwrap_or_else(|| "unfinished".to_owned()),
                DecimalBytes(store.size_of(run)).to_string(),
            ]
        };
        writeln!(out, "{}\n", columns(["run", "what", "size"], unneeded.iter().map(row)))?;
        if !self.yes && !confirmed(unneeded.len())? {
            return Ok(writeln!(out, "nothing was removed; --yes removes these {} runs", unneeded.len())?);
        }
        // A job may have started while the question waited.
        for run in unneeded.intersection(&unneeded_runs(&store, &plans)?) {
            writeln!(
                out,
                "{run}: {}",
                if store.remove_run(run)? { "removed" } else { "kept, as a job is working on it" }
            )?;
        }
        Ok(())
    }
}

/// The runs that are not in `plans`, in a running job, or in any experiment as it was last run.
fn unneeded_runs(store: &Store, plans: &[Plan]) -> Result<BTreeSet<Digest>> {
    let mut runs = store.run_ids();
    for plan in plans.iter().chain(&store.running_plans()?).chain(&store.latest_plans()?) {
        plan.runs.iter().for_each(|run| _ = runs.remove(&run.id));
    }
    Ok(runs)
}

fn confirmed(runs: usize) -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        eprint!("Remove these {runs} runs? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(matches!(answer.trim(), "y" | "Y" | "yes"))
}
