//! Cells that differ only in their seed, as one mean and spread.

use std::collections::HashMap;

use itertools::Itertools;

use super::results::{RunResult, SeedsResult, Spread, Spreads};
use crate::manifest::{Matching, Measure, ScoredOn};
use crate::score::Scores;
use crate::store::Plan;

impl SeedsResult {
    /// `runs` are those of `plan`, in its order.
    pub(super) fn all(plan: &Plan, runs: &[RunResult]) -> Vec<Self> {
        let named = plan
            .runs
            .iter()
            .zip(runs)
            .filter_map(|(planned, run)| Some((planned.spec.over_seeds.clone()?, run)));
        let groups: HashMap<String, Vec<&RunResult>> = named.clone().into_group_map();
        let of = |name: String| {
            let runs = &groups[&name];
            Self {
                seeds: runs.iter().map(|run| run.settings.seed).dedup().collect(),
                runs: runs.iter().map(|run| run.name.clone()).collect(),
                dev: spreads(runs, ScoredOn::Dev),
                test: spreads(runs, ScoredOn::Test),
                name,
            }
        };
        named.map(|(name, _)| name).unique().map(of).collect()
    }
}

fn spreads(runs: &[&RunResult], on: ScoredOn) -> Option<Spreads> {
    let cells =
        runs.chunk_by(|a, b| a.cell == b.cell).map(|cell| cell.iter().map(|run| run.scores(on)).collect());
    let cells: Vec<Vec<_>> = cells.collect::<Option<_>>()?;
    let spread = |matching: Matching, measure: Measure| {
        let of_cell =
            |cell: &Vec<&Scores>| mean(&Vec::from_iter(cell.iter().map(|&run| measure.of(matching.of(run)))));
        let figures = cells.iter().map(of_cell).collect_vec();
        let mean = mean(&figures);
        let squares: f64 = figures.iter().map(|figure| (figure - mean).powi(2)).sum();
        Spread { mean, deviation: (squares / (figures.len() - 1).max(1) as f64).sqrt() }
    };
    let measures =
        |matching| Measure::ALL.map(|(name, measure)| (name.to_owned(), spread(matching, measure))).into();
    Some(Matching::ALL.map(|(name, matching)| (name.to_owned(), measures(matching))).into())
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}
