//! `medspan status`: how far each run is.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::display::{best_f1, columns};
use super::experiment::ExperimentArgs;
use crate::coordinator::{self, Experiment, Inputs};
use crate::manifest::Manifest;
use crate::model::Compute;
use crate::report::time;
use crate::selection::{RunState, Stage};
use crate::store::{Plan, PlannedRun, Store};

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// Keep the table up to date until no run is training
    #[arg(long, conflicts_with = "json")]
    watch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct RunStatus<'a> {
    name: &'a str,
    state: &'static str,
    epochs_done: usize,
    epochs: u32,
    best_dev_f1: Option<f64>,
    train_texts_per_second: Option<f64>,
    seconds_left: Option<f64>,
    failure: Option<String>,
}

const RUNNING: &str = "running";

impl Status {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        let (store, manifest) = (Store::open(&opened.store)?, &opened.manifest);
        let plan = plan_of(manifest, &store)?;
        let statuses = || match &plan {
            Some(plan) => {
                let runs = plan.runs.iter().zip(RunState::on_record(&store, plan)?);
                Ok(runs.map(|(run, state)| RunStatus::of(run, state, &store)).collect())
            }
            None => anyhow::Ok(
                manifest
                    .runs
                    .iter()
                    .map(|run| RunStatus::waiting(&run.name, run.settings.epochs))
                    .collect_vec(),
            ),
        };
        let mut all = statuses()?;
        if self.watch {
            let live = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
                .with_style(ProgressStyle::with_template("{msg}")?);
            // Between two runs nothing is claimed for a moment.
            let mut idle = 0;
            while idle < 3 {
                live.set_message(table(&all, |status| status.state == RUNNING));
                std::thread::sleep(Duration::from_secs(1));
                all = statuses()?;
                idle = if all.iter().any(|status| status.state == RUNNING) { 0 } else { idle + 1 };
            }
            live.finish_and_clear();
        }
        let text = if self.json {
            serde_json::to_string_pretty(&serde_json::json!({ "runs": all }))?
        } else {
            table(&all, |_| true)
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

/// The plan that was run or, failing that, the one that `run` would make. `None` if nothing can have been trained.
fn plan_of(manifest: &Manifest, store: &Store) -> Result<Option<Plan>> {
    let differs = match coordinator::stored_plan(manifest, &Inputs::read(manifest)?, store)? {
        Ok(plan) => return Ok(Some(plan)),
        Err(differs) => differs,
    };
    let known = store.run_ids();
    if manifest.check_files().is_err() && (manifest.overrides.data_dir.is_some() || !known.is_empty()) {
        return Err(differs.into());
    } else if known.is_empty() {
        return Ok(None);
    }
    let experiment = Experiment::prepare(manifest.clone())?;
    Ok(Some(experiment.plan(&experiment.precisions(store, Compute::fastest_precision(None)))))
}

impl<'a> RunStatus<'a> {
    fn waiting(name: &'a str, epochs: u32) -> Self {
        Self { name, state: "waiting", epochs, ..Self::default() }
    }

    fn of(run: &'a PlannedRun, state: RunState, store: &Store) -> Self {
        let mut status = Self::waiting(&run.spec.name, run.spec.settings.epochs);
        status.state = match state.stage() {
            Stage::Dropped => "dropped",
            _ if state.failure.is_some() => "failed",
            _ if store.is_claimed(&run.id) => RUNNING,
            Stage::Waiting => "waiting",
            Stage::Paused => "paused",
            _ if state.is_complete() => "done",
            _ => "interrupted",
        };
        let has_ended = matches!(status.state, "dropped" | "failed");
        status.failure = state.failure.filter(|_| status.state == "failed");
        status.epochs = state.record.as_ref().map_or(status.epochs, |record| record.settings.epochs);
        let finished = state.record.map(|record| (record.epochs, record.train_texts_per_second, None));
        let under_way = || {
            let progress = store.progress(&run.id)?;
            Some((progress.epochs, progress.texts_per_second, Some(progress.seconds_left)))
        };
        if let Some((epochs, speed, left)) = under_way().or(finished) {
            (status.epochs_done, status.best_dev_f1) = (epochs.len(), best_f1(&epochs));
            (status.train_texts_per_second, status.seconds_left) = (Some(speed), left.filter(|_| !has_ended));
        }
        status
    }
}

/// The runs that are `shown`, why any failed, and a count of them all.
fn table(all: &[RunStatus], shown: impl Fn(&RunStatus) -> bool) -> String {
    let cell = |value: Option<f64>, format: fn(f64) -> String| value.map_or_else(|| "-".to_owned(), format);
    let rows = all.iter().filter(|status| shown(status)).map(|status| {
        [
            status.name.to_owned(),
            status.state.to_owned(),
            format!("{}/{}", status.epochs_done, status.epochs),
            cell(status.best_dev_f1, |f1| format!("{f1:.3}")),
            cell(status.train_texts_per_second, |speed| format!("{speed:.0}")),
            cell(status.seconds_left, time),
        ]
    });
    let rows = columns(["run", "state", "epochs", "best dev F1", "texts/s", "time left"], rows);
    let failures = all
        .iter()
        .filter_map(|status| Some(format!("{} failed: {}\n", status.name, status.failure.as_ref()?)))
        .join("");
    let counts = all
        .iter()
        .counts_by(|status| status.state)
        .into_iter()
        .sorted()
        .map(|(state, count)| format!("{count} {state}"))
        .join(", ");
    format!("{rows}\n\n{failures}{counts}")
}
