//! `medspan plan`: check everything and list the runs, training nothing.

use std::collections::HashSet;
use std::io::{self, Write};

use anyhow::Result;
use indicatif::DecimalBytes;
use itertools::Itertools;
use serde_json::json;

use super::display::columns;
use super::experiment::Experiment;
use crate::cluster::DeviceChoice;
use crate::coordinator;
use crate::manifest::Precision;
use crate::report;
use crate::store::{self, PlannedRun, Store};

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    experiment: Experiment,
    /// What `run` will train on, which decides `precision = "auto"`; `cuda` needs no GPU here
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Plan {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        let (store, experiment) =
            (Store::open(&opened.store)?, coordinator::Experiment::prepare(opened.manifest)?);
        let gpu = if self.device == DeviceChoice::Cpu { None } else { DeviceChoice::Auto.gpu(0)? };
        let has_bf16 = gpu.map_or(self.device == DeviceChoice::Cuda, |gpu| gpu.has_bf16());
        let (auto, other, flag) = if has_bf16 {
            (Precision::Bf16, Precision::Fp32, "cpu")
        } else {
            (Precision::Fp32, Precision::Bf16, "cuda")
        };
        let plan = experiment.plan(auto);
        experiment.check_models(&plan, &store)?;

        let done = |run: &PlannedRun| store.is_finished(&run.id);
        let count_done = |plan: &store::Plan| plan.runs.iter().filter(|run| done(run)).count();
        let mut warnings = experiment.warnings();
        if count_done(&experiment.plan(other)) > count_done(&plan) {
            warnings.push(format!(
                "more of these runs are done in another precision; see `plan --device {flag}`"
            ));
        }
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let allowances = plan.runs.iter().zip(report::allowances_given(&store, &plan, &|_| false)?);
        let dropped = allowances.filter(|(run, allowance)| allowance.is_dropped() && !done(run));
        let dropped: HashSet<_> = dropped.map(|(run, _)| &run.spec.name).collect();
        let is_dropped = |run: &PlannedRun| dropped.contains(&run.spec.name);
        let to_train: Vec<_> = plan
            .runs
            .iter()
            .filter(|run| !done(run) && !is_dropped(run))
            .unique_by(|run| &run.id)
            .map(|run| &run.spec)
            .collect();
        let disk = experiment.disk(to_train.iter().copied());

        let mut out = io::stdout().lock();
        if self.json {
            let describe = |run: &PlannedRun| {
                let spec = &run.spec;
                json!({
                    "name": spec.name, "sweep": spec.sweep, "model": spec.settings.model, "id": run.id, "done": done(run),
                    "dropped": is_dropped(run), "part": spec.part, "training_texts": experiment.training_texts(spec), "settings": spec.settings,
                })
            };
            let runs: Vec<_> = plan.runs.iter().map(describe).collect();
            let all = json!({ "name": plan.name, "runs": runs, "ensembles": plan.ensembles, "disk_bytes": disk, "warnings": warnings });
            return Ok(writeln!(out, "{all:#}")?);
        }
        let row = |run: &PlannedRun| {
            let (spec, state) = (
                &run.spec,
                if done(run) {
                    "done"
                } else if is_dropped(run) {
                    "dropped"
                } else {
                    "to train"
                },
            );
            let (rate, texts) =
                (format!("{:e}", spec.settings.learning_rate), experiment.training_texts(spec).to_string());
            [
                spec.name.clone(),
                spec.settings.model.clone(),
                rate,
                spec.settings.epochs.to_string(),
                texts,
                state.to_owned(),
            ]
        };
        writeln!(
            out,
            "{}\n",
            columns(["run", "model", "rate", "epochs", "texts", "state"], plan.runs.iter().map(row))
        )?;
        for ensemble in &plan.ensembles {
            let kind = if ensemble.screen.is_some() { "cascade" } else { "ensemble" };
            writeln!(out, "{kind} {} draws on {} runs", ensemble.name, ensemble.runs.len())?;
        }
        let dropped = if dropped.is_empty() { String::new() } else { format!(" {} dropped,", dropped.len()) };
        writeln!(
            out,
            "{} runs: {} done,{dropped} {} to train",
            plan.runs.len(),
            count_done(&plan),
            to_train.len()
        )?;
        if !to_train.is_empty() {
            let (kept, each) = (DecimalBytes(disk.kept), DecimalBytes(disk.while_training));
            writeln!(
                out,
                "disk: up to {kept} more in {}, and {each} for each run while it trains",
                opened.store.display()
            )?;
        }
        Ok(())
    }
}
