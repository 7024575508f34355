//! Successive halving: how far each run of a sweep may train, from its rivals' first epochs.
//!
//! A cut is made only once every contender has reached it, and looks at no later epoch. So it is the
//! same whichever run finishes first, and whatever else the store holds.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use crate::digest::Digest;
use crate::manifest::RunSpec;
use crate::store::{EpochRecord, Plan, Progress, Store};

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

impl Allowance {
    pub fn epochs(self, run: &RunSpec) -> usize {
        match self {
            Self::Whole => run.settings.epochs as usize,
            Self::Until(epochs) | Self::Dropped(epochs) => epochs,
        }
    }

    pub fn is_dropped(self) -> bool {
        matches!(self, Self::Dropped(_))
    }

    /// `progress` up to the cut, if the run reached that and lost.
    pub fn at_drop(self, mut progress: Progress) -> Option<Progress> {
        let Self::Dropped(epochs) = self else { return None };
        progress.epochs.truncate(epochs);
        (progress.epochs.len() == epochs).then_some(progress)
    }
}

/// One for each run of `plan`, taking the failures on record as final.
pub fn allowances(store: &Store, plan: &Plan) -> Result<Vec<Allowance>> {
    allowances_given(store, plan, &|run| store.failure(run).is_ok_and(|failure| failure.is_some()))
}

/// One for each run of `plan`. A run that `has_failed` short of a cut loses it.
pub fn allowances_given(
    store: &Store,
    plan: &Plan,
    has_failed: &dyn Fn(&Digest) -> bool,
) -> Result<Vec<Allowance>> {
    let mut races: BTreeMap<_, Vec<Entrant>> = BTreeMap::new();
    for (position, run) in plan.runs.iter().enumerate() {
        let Some(factor) = run.spec.settings.halving else { continue };
        // Read first, because finishing removes it.
        let under_way = store.progress(&run.id).map(|progress| progress.epochs);
        let finished = store.run(&run.id)?.map(|record| record.epochs);
        races.entry((&run.spec.sweep, factor as usize)).or_default().push(Entrant {
            position,
            spec: &run.spec,
            is_finished: finished.is_some(),
            has_failed: has_failed(&run.id),
            epochs: finished.or(under_way).unwrap_or_default(),
        });
    }
    let mut allowances = vec![Allowance::Whole; plan.runs.len()];
    for ((_, factor), entrants) in races {
        race(&entrants, factor, &mut allowances);
    }
    Ok(allowances)
}

struct Entrant<'a> {
    /// In the plan.
    position: usize,
    spec: &'a RunSpec,
    epochs: Vec<EpochRecord>,
    is_finished: bool,
    has_failed: bool,
}

impl Entrant<'_> {
    /// The epochs in one of this many parts of the run.
    fn rung(&self, parts: usize) -> usize {
        (self.spec.settings.epochs as usize).div_ceil(parts)
    }

    /// The best score within that part, and to break ties the best token F1. `None` until it is known.
    fn merit(&self, parts: usize) -> Option<[f64; 2]> {
        let best = |score: &dyn Fn(&EpochRecord) -> f64| {
            self.epochs.iter().take(self.rung(parts)).map(score).fold(0.0, f64::max)
        };
        if self.is_finished || self.epochs.len() >= self.rung(parts) {
            Some([best(&|epoch| epoch.score(self.spec.settings.keep)), best(&|epoch| epoch.token_f1)])
        } else {
            self.has_failed.then_some([f64::NEG_INFINITY; 2])
        }
    }
}

/// The seeds, folds and bootstraps of one cell contend together, by their mean.
fn race(entrants: &[Entrant], factor: usize, allowances: &mut [Allowance]) {
    let by_cell =
        entrants.iter().into_group_map_by(|run| run.spec.over_seeds.as_ref().unwrap_or(&run.spec.cell));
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
