//! `medspan prune`: list a store's experiments, and remove the runs that none of them needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use itertools::Itertools;

use super::display::columns;
use super::experiment::ExperimentArgs;
use crate::atomic;
use crate::coordinator::Experiment;
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::Precision;
use crate::store::{Origin, Plan, SavedPlan, Store};

#[derive(clap::Args)]
pub struct Prune {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// Also remove this experiment, as `prune` lists it, and the runs that only it needs; may be repeated
    #[arg(long, value_name = "EXPERIMENT")]
    forget: Vec<String>,
    /// Remove without asking
    #[arg(long)]
    yes: bool,
}

impl Prune {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        let store = Store::open(&opened.store)?;
        let (listed, origin) = (experiments(&store)?, store.origin(&opened.manifest)?);
        let forgotten: Vec<_> = self.forget.iter().map(|label| find(&listed, label)).try_collect()?;
        let mut own = Vec::new();
        if !forgotten.iter().any(|saved| saved.origin.as_ref() == Some(&origin)) {
            let experiment = Experiment::prepare(opened.manifest)?;
            // Every precision, as this may be a login node of a cluster with GPUs.
            for fastest in Precision::RESOLVED {
                own.push(experiment.plan(&vec![fastest; experiment.manifest.runs.len()]));
                own.push(experiment.plan(&experiment.precisions(&store, fastest)));
            }
            // The runs of a model that cannot be read have no id, and would look unneeded.
            experiment.check_models(&own[0], &store)?;
        }
        let unneeded = unneeded_runs(&store, &own, &forgotten)?;

        let mut out = io::stdout().lock();
        let row = |(label, saved): &(String, SavedPlan)| {
            let size = DecimalBytes(
                saved.plan.runs.iter().map(|run| &run.id).unique().map(|run| store.size_of(run)).sum(),
            );
            let fate = if forgotten.iter().any(|gone| is_same(gone, saved)) { "forget" } else { "keep" };
            let origin = saved
                .origin
                .as_ref()
                .map_or("not recorded".to_owned(), |origin| command_line(&store, origin));
            [label.clone(), origin, saved.plan.runs.len().to_string(), size.to_string(), fate.to_owned()]
        };
        writeln!(
            out,
            "{}\n",
            columns(["experiment", "run with", "runs", "size", ""], listed.iter().map(row))
        )?;
        if unneeded.is_empty() && forgotten.is_empty() {
            return Ok(writeln!(
                out,
                "every run in {} is needed; --forget EXPERIMENT gives one up",
                opened.store.display()
            )?);
        }
        let names = run_names(&store, &listed);
        let name = |run: &Digest| names.get(run).cloned().unwrap_or_else(|| "-".to_owned());
        let row = |run: &Digest| {
            let settings = store.run(run).ok().flatten().map(|record| record.settings);
            let what = settings.map(|was| {
                format!("{}, rate {:e}, {} epochs", was.model, was.learning_rate.planned(), was.epochs)
            });
            [
                name(run),
                run.to_string(),
                what.unwrap_or_else(|| "unfinished".to_owned()),
                DecimalBytes(store.size_of(run)).to_string(),
            ]
        };
        writeln!(out, "{}\n", columns(["unneeded run", "id", "what", "size"], unneeded.iter().map(row)))?;
        if !self.yes && !confirmed(unneeded.len())? {
            return Ok(writeln!(out, "nothing was removed; --yes removes these {} runs", unneeded.len())?);
        }
        // A job may have started while the question waited.
        let still_unneeded = unneeded_runs(&store, &own, &forgotten)?;
        forgotten.iter().try_for_each(|saved| store.forget(saved))?;
        for run in unneeded.intersection(&still_unneeded) {
            let outcome = if store.remove_run(run)? { "removed" } else { "kept, as a job is working on it" };
            writeln!(out, "{} {run}: {outcome}", name(run))?;
        }
        Ok(())
    }
}

/// Every stored plan, with a label: its name, and a tag if it shares that.
fn experiments(store: &Store) -> Result<Vec<(String, SavedPlan)>> {
    let mut listed = Vec::new();
    for name in store.experiments() {
        let plans = store.plans(&name)?;
        let is_shared = plans.len() > 1;
        listed.extend(
            plans.into_iter().map(|saved| {
                (if is_shared { format!("{name}@{}", saved.tag()) } else { name.clone() }, saved)
            }),
        );
    }
    Ok(listed)
}

fn find<'a>(listed: &'a [(String, SavedPlan)], label: &str) -> Result<&'a SavedPlan> {
    let has_label =
        |(known, saved): &&(String, SavedPlan)| known == label || format!("{known}@{}", saved.tag()) == label;
    let Some((_, saved)) = listed.iter().find(has_label) else {
        let known = listed.iter().map(|(label, _)| label).join("`, `");
        bail!(
            Diagnostic::new(format!("`{label}` does not name one experiment of the store"))
                .help(format!("choose from `{known}`"))
        );
    };
    Ok(saved)
}

fn is_same(a: &SavedPlan, b: &SavedPlan) -> bool {
    (&a.origin, a.saved, &a.plan) == (&b.origin, b.saved, &b.plan)
}

fn command_line(store: &Store, Origin { manifest, set, data_dir }: &Origin) -> String {
    let path = |from_store: &String| {
        let path = store.root().join(from_store);
        atomic::resolved(&path).unwrap_or(path).display().to_string()
    };
    let set = set.iter().map(|setting| format!("--set {setting}"));
    let words = [path(manifest)]
        .into_iter()
        .chain(set)
        .chain(data_dir.iter().map(|folder| format!("--data-dir {}", path(folder))));
    words.format(" ").to_string().replace(char::is_control, " ")
}

/// `EXPERIMENT/RUN` for every id that has had a name.
fn run_names(store: &Store, listed: &[(String, SavedPlan)]) -> BTreeMap<Digest, String> {
    let mut names = BTreeMap::new();
    for experiment in store.experiments() {
        names.extend(
            store.run_names(&experiment).into_iter().map(|(id, run)| (id, format!("{experiment}/{run}"))),
        );
    }
    for (_, SavedPlan { plan, .. }) in listed {
        names
            .extend(plan.runs.iter().map(|run| (run.id.clone(), format!("{}/{}", plan.name, run.spec.name))));
    }
    names
}

/// The runs that are not in the manifest's `own` plans, in a running job, or in a stored plan that is kept.
fn unneeded_runs(store: &Store, own: &[Plan], forgotten: &[&SavedPlan]) -> Result<BTreeSet<Digest>> {
    let (mut runs, stored) = (store.run_ids(), experiments(store)?);
    let kept = stored
        .iter()
        .map(|(_, saved)| saved)
        .filter(|saved| !forgotten.iter().any(|gone| is_same(gone, saved)));
    for plan in own.iter().chain(&store.running_plans()?).chain(kept.map(|saved| &saved.plan)) {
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
