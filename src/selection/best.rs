//! The best cell of a sweep, and what follows from it: a transfer's weights, a refit's settings, and which weights matter.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{Allowance, Selector, Stage};
use crate::digest::Digest;
use crate::ensemble::Ensemble;
use crate::manifest::{Part, RunSpec, Settings, Threshold};
use crate::store::PlannedRun;

/// Runs that compete together: a cell's seeds, folds and bootstraps.
type Rival<'a> = Vec<&'a PlannedRun>;

impl<'a> Selector<'a> {
    /// The cells of the runs `names`, with their seeds together, leaving out what halving has dropped.
    fn cells<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Vec<Rival<'a>> {
        let runs = names.into_iter().map(|name| &self.runs[name]);
        let runs = runs
            .filter(|(_, state)| !matches!(state.allowance, Allowance::Dropped(_)))
            .map(|(run, _)| *run)
            .collect_vec();
        let mut cells = runs.iter().copied().into_group_map_by(|run| run.spec.without_seed());
        runs.iter().filter_map(|run| cells.remove(run.spec.without_seed())).collect()
    }

    pub(super) fn is_ready(&self, run: &PlannedRun) -> bool {
        self.state(run).stage() == Stage::Finished && self.state(run).allowance == Allowance::Whole
    }

    /// The finished cell with the best mean strict F1 on its validation texts, and of equals the earliest.
    fn leader(&self, cells: &[Rival<'a>]) -> Result<Option<Rival<'a>>> {
        let finished = cells.iter().filter(|cell| cell.iter().all(|run| self.is_ready(run))).collect_vec();
        let mean = |cell: &&Rival| {
            let scores = cell.iter().map(|&run| self.held_out_scores(&Ensemble::mean([run])));
            scores.flatten_ok().map_ok(|scores| scores.strict.f1 / cell.len() as f64).sum::<Result<f64>>()
        };
        let means: Vec<f64> = finished.iter().map(mean).try_collect()?;
        Ok(means.iter().position_min_by(|a, b| b.total_cmp(a)).map(|best| finished[best].clone()))
    }

    /// The runs of the best cell among the runs `names`. `None` until all have finished.
    pub fn best_cell<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Result<Option<Rival<'a>>> {
        let cells = self.cells(names);
        if cells.iter().flatten().all(|run| self.is_ready(run)) { self.leader(&cells) } else { Ok(None) }
    }

    /// The runs that must finish before the `init` or `refit` of `run` is known.
    pub fn missing_sources(&self, run: &'a RunSpec) -> Vec<&'a str> {
        let cells = self.cells(run.sources.iter().map(String::as_str));
        cells.into_iter().flatten().filter(|run| !self.is_ready(run)).map(|run| &*run.spec.name).collect()
    }

    /// The runs that `run` comes from: those of the best cell with its seed, or else that cell's only seed.
    pub fn sources(&self, run: &RunSpec) -> Result<Rival<'a>> {
        let best = self.best_cell(run.sources.iter().map(String::as_str))?;
        let mut best =
            best.with_context(|| format!("the runs that \"{}\" comes from have not finished", run.name))?;
        if best.iter().any(|source| source.spec.settings.seed == run.settings.seed) {
            best.retain(|source| source.spec.settings.seed == run.settings.seed);
        }
        Ok(best)
    }

    /// What `run` trains as. A refit takes its best cell's settings, with the epoch and threshold that it kept.
    pub fn resolved(&self, run: &RunSpec) -> Result<RunSpec> {
        let (Part::TrainAndDev, Some(of)) = (run.part, &run.settings.refit) else { return Ok(run.clone()) };
        let chosen = self.sources(run)?;
        let records = chosen.iter().filter_map(|source| self.state(source).record.as_ref()).collect_vec();
        let (source, count) = (&chosen[0].spec, records.len() as f64);
        // Folds and bootstraps count by their mean.
        let epochs =
            (records.iter().map(|record| record.kept_epoch + 1).sum::<usize>() as f64 / count).round();
        let threshold =
            records.iter().map(|record| f64::from(record.decoder().threshold)).sum::<f64>() / count;
        let settings = Settings {
            epochs: epochs as u32,
            steps: source.settings.steps.map(|steps| source.settings.steps_in(epochs as usize, steps)),
            // Rounding drops the digits that widening an f32 adds.
            threshold: Threshold::Fixed((threshold * 1e6).round() / 1e6),
            ..source.settings.for_refit(of)
        };
        Ok(RunSpec { settings, sources: source.sources.clone(), ..run.clone() })
    }

    /// The runs that are, or may yet be, a sweep's best cell, an ensemble's member, a screen, a teacher or an `init`.
    pub fn needed_weights(&self) -> Result<HashSet<Digest>> {
        let plan = self.plan;
        let mut needed: Vec<&PlannedRun> = Vec::new();
        for sweep in plan.runs.chunk_by(|a, b| a.spec.sweep == b.spec.sweep) {
            let cells = self.cells(sweep.iter().map(|run| &*run.spec.name));
            needed.extend(cells.iter().filter(|cell| !cell.iter().all(|run| self.is_ready(run))).flatten());
            needed.extend(self.leader(&cells)?.unwrap_or_default());
        }
        for spec in &plan.ensembles {
            needed.extend(self.contenders(spec)?);
        }
        for run in &plan.runs {
            let teacher = run.spec.settings.teacher.as_deref().and_then(|name| self.runs.get(name));
            let sources = run.spec.sources.iter().filter(|_| run.spec.settings.init.is_some());
            needed.extend(
                teacher.into_iter().chain(sources.map(|name| &self.runs[&**name])).map(|(run, _)| *run),
            );
        }
        Ok(needed.into_iter().map(|run| run.id.clone()).collect())
    }
}
