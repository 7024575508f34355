//! Successive halving: how far each run of a sweep may train, from its rivals' first epochs.
//!
//! A cut is made only once every contender has reached it, and looks at no later epoch. So it is the
//! same whichever run finishes first, and whatever else the store holds.

use itertools::Itertools;

use crate::manifest::{Keep, RunSpec};
use crate::store::EpochRecord;

/// How far a run may train, as things stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// All its epochs.
    Whole,
    /// This many, where it waits for its rivals.
    Until(usize),
    /// It lost the cut after this many.
    Dropped(usize),
}

/// One for each of a plan's runs.
pub(super) fn allowances(runs: &[Entrant]) -> Vec<Allowance> {
    let races = runs.iter().filter_map(|run| Some(((&run.spec.sweep, run.spec.settings.halving?), run)));
    let mut allowances = vec![Allowance::Whole; runs.len()];
    for ((_, factor), entrants) in races.into_group_map() {
        race(&entrants, factor as usize, &mut allowances);
    }
    allowances
}

pub(super) struct Entrant<'a> {
    /// Its position in the plan.
    pub position: usize,
    pub spec: &'a RunSpec,
    pub epochs: &'a [EpochRecord],
    pub is_finished: bool,
    pub has_failed: bool,
}

impl Entrant<'_> {
    /// The run's epochs divided by `parts`, rounded up.
    fn rung(&self, parts: usize) -> usize {
        (self.spec.settings.epochs as usize).div_ceil(parts)
    }

    /// The best strict F1 in those epochs, whatever the run's `keep`, and to break ties the best token F1.
    /// `None` until it is known.
    fn merit(&self, parts: usize) -> Option<[f64; 2]> {
        let best = |score: &dyn Fn(&EpochRecord) -> f64| {
            self.epochs.iter().take(self.rung(parts)).map(score).fold(0.0, f64::max)
        };
        if self.is_finished || self.epochs.len() >= self.rung(parts) {
            Some([best(&|epoch| epoch.score(Keep::StrictF1)), best(&|epoch| epoch.score(Keep::TokenF1))])
        } else {
            self.has_failed.then_some([f64::NEG_INFINITY; 2])
        }
    }
}

/// The seeds, folds and bootstraps of one cell contend together, by their mean.
fn race(entrants: &[&Entrant], factor: usize, allowances: &mut [Allowance]) {
    let by_cell = entrants.iter().copied().into_group_map_by(|run| run.spec.without_seed());
    let mut contenders = by_cell.into_values().collect_vec();
    let rungs = |parts: usize| entrants.iter().map(move |run| run.rung(parts));
    let all_parts = (1..=contenders.len().ilog(factor)).rev().map(|cuts_left| factor.pow(cuts_left));
    // With few epochs, two cuts can fall at the same one. The second would have nothing new to go by.
    for parts in all_parts.dedup_by(|&a, &b| rungs(a).eq(rungs(b))) {
        let mut allow = |contenders: &[Vec<&Entrant>], allowance: fn(usize) -> Allowance| {
            contenders.iter().flatten().for_each(|run| allowances[run.position] = allowance(run.rung(parts)));
        };
        if contenders.iter().flatten().any(|run| run.merit(parts).is_none()) {
            return allow(&contenders, Allowance::Until);
        }
        let mean = |runs: &[&Entrant], figure: usize| {
            runs.iter().filter_map(|run| run.merit(parts)).map(|merit| merit[figure]).sum::<f64>()
                / runs.len() as f64
        };
        contenders.sort_by(|a, b| {
            let better = |figure| mean(b, figure).total_cmp(&mean(a, figure));
            better(0).then(better(1)).then(a[0].position.cmp(&b[0].position))
        });
        allow(&contenders.split_off(contenders.len() / factor), Allowance::Dropped);
    }
}
