//! `medspan plan`: check everything and list the runs, training nothing.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::DecimalBytes;
use itertools::Itertools;
use serde_json::json;

use super::display::columns;
use super::experiment::ExperimentArgs;
use crate::cluster::DeviceChoice;
use crate::coordinator;
use crate::manifest::{Precision, Settings};
use crate::model::Compute;
use crate::report::ResultsFolder;
use crate::selection::{RunState, Stage};
use crate::store::{PlannedRun, Store};

const DONE: &str = "done";
const DROPPED: &str = "dropped";
const TO_TRAIN: &str = "to train";

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// What `run` will train on, which decides the precision of new runs; `cuda` needs no GPU here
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
        let fastest = match (&gpu, self.device) {
            (None, DeviceChoice::Cuda) => Precision::Bf16,
            _ => Compute::fastest_precision(gpu.as_ref()),
        };
        let plan = experiment.plan(&experiment.precisions(&store, fastest));
        experiment.check(&plan)?;
        experiment.check_models(&plan, &store)?;
        ResultsFolder::open(&opened.results, &experiment.manifest).check_names()?;

        let (done, warnings) = (store.count_finished(&plan), experiment.warnings());
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        // `run` tries failed runs again, so they have lost no cut.
        let states =
            RunState::all(&store, &plan, |_, _| false)?.into_iter().map(|state| match state.stage() {
                _ if state.record.is_some() => DONE,
                Stage::Dropped => DROPPED,
                _ => TO_TRAIN,
            });
        let runs = plan.runs.iter().zip(states).collect_vec();
        let with_state = |wanted| runs.iter().filter(move |(_, state)| *state == wanted).map(|(run, _)| run);
        let to_train = with_state(TO_TRAIN).unique_by(|run| &run.id).map(|run| &run.spec).collect_vec();
        let disk = experiment.disk(to_train.iter().copied());

        let mut out = io::stdout().lock();
        if self.json {
            let describe = |&(run, state): &(&PlannedRun, &str)| {
                let spec = &run.spec;
                json!({
                    "name": spec.name, "sweep": spec.sweep, "model": spec.settings.model, "id": run.id, "done": state == DONE,
                    "dropped": state == DROPPED, "part": spec.part, "training_texts": experiment.training_texts(spec), "settings": spec.settings,
                })
            };
            let runs: Vec<_> = runs.iter().map(describe).collect();
            let all = json!({ "name": plan.name, "runs": runs, "ensembles": plan.ensembles, "baselines": plan.baselines, "disk_bytes": disk, "warnings": warnings });
            return Ok(writeln!(out, "{all:#}")?);
        }
        let row = |&(PlannedRun { spec, .. }, state): &(&PlannedRun, &str)| {
            let Settings { model, learning_rate, epochs, .. } = &spec.settings;
            let (rate, texts) = (format!("{:e}", learning_rate.planned()), experiment.training_texts(spec));
            if let Some(source) = &spec.settings.refit {
                let ([name, state], unknown) = ([&*spec.name, state].map(String::from), || "-".to_owned());
                return [name, format!("the best of {source}"), unknown(), unknown(), unknown(), state];
            }
            [spec.name.clone(), model.clone(), rate, epochs.to_string(), texts.to_string(), state.to_owned()]
        };
        let header = ["run", "model", "rate", "epochs", "texts", "state"];
        writeln!(out, "{}\n", columns(header, runs.iter().map(row)))?;
        for ensemble in &plan.ensembles {
            let kind = if ensemble.screen.is_some() { "cascade" } else { "ensemble" };
            writeln!(out, "{kind} {} draws on {} runs", ensemble.name, ensemble.runs.len())?;
        }
        for baseline in &plan.baselines {
            writeln!(out, "baseline {}", baseline.name)?;
        }
        let dropped = with_state(DROPPED).count();
        let dropped = if dropped == 0 { String::new() } else { format!(" {dropped} dropped,") };
        writeln!(out, "{} runs: {done} done,{dropped} {} to train", runs.len(), to_train.len())?;
        if !to_train.is_empty() {
            let (kept, each) = (DecimalBytes(disk.kept), DecimalBytes(disk.while_training));
            let store = opened.store.display();
            writeln!(out, "disk: up to {kept} more in {store}, and {each} for each run while it trains")?;
        }
        Ok(())
    }
}
