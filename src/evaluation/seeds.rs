//! Cells that differ only in their seed, as one mean and spread.

use std::collections::HashMap;

use itertools::Itertools;

use super::results::{OnTests, RunResult, SeedsResult, Spread, Spreads};
use crate::manifest::{Figure, Matching, Measure, ScoredOn};
use crate::store::Plan;

/// `runs` are those of `plan`, in its order.
pub(super) fn over_seeds(plan: &Plan, runs: &[RunResult]) -> Vec<SeedsResult> {
    let named =
        plan.runs.iter().zip(runs).filter_map(|(planned, run)| Some((planned.spec.over_seeds.clone()?, run)));
    let groups: HashMap<String, Vec<&RunResult>> = named.clone().into_group_map();
    let of = |name: String| {
        let runs = &groups[&name];
        SeedsResult {
            seeds: runs.iter().map(|run| run.settings.seed).dedup().collect(),
            runs: runs.iter().map(|run| run.name.clone()).collect(),
            dev: spreads(runs, ScoredOn::Dev),
            tests: OnTests(
                plan.tests.iter().map(|(set, _)| (set.clone(), spreads(runs, ScoredOn::Test(set)))).collect(),
            ),
            name,
        }
    };
    named.map(|(name, _)| name).unique().map(of).collect()
}

fn spreads(runs: &[&RunResult], on: ScoredOn) -> Option<Spreads> {
    let measures = |matching| {
        let of = |(name, measure): (&str, _)| {
            Some((name.to_owned(), spread(runs, on, Figure::overall(matching, measure))?))
        };
        Measure::ALL.into_iter().map(of).collect::<Option<_>>()
    };
    Matching::ALL.into_iter().map(|(name, matching)| Some((name.to_owned(), measures(matching)?))).collect()
}

/// How many seeds there are among the `runs` of a cell.
pub fn count_seeds(runs: &[&RunResult]) -> usize {
    runs.iter().map(|run| &run.cell).dedup().count()
}

/// A figure over the seeds of `runs`. `None` until every run has it.
pub fn spread(runs: &[&RunResult], on: ScoredOn, figure: Figure) -> Option<Spread> {
    let of_cell = |cell: &[&RunResult]| {
        let figures: Option<Vec<f64>> = cell.iter().map(|run| figure.of(run.scores(on)?)).collect();
        figures.map(|figures| mean(&figures))
    };
    let figures: Vec<f64> = runs.chunk_by(|a, b| a.cell == b.cell).map(of_cell).collect::<Option<_>>()?;
    let mean = mean(&figures);
    let squares: f64 = figures.iter().map(|figure| (figure - mean).powi(2)).sum();
    (!figures.is_empty())
        .then(|| Spread { mean, deviation: (squares / (figures.len() - 1).max(1) as f64).sqrt() })
}

fn mean(figures: &[f64]) -> f64 {
    figures.iter().sum::<f64>() / figures.len() as f64
}
