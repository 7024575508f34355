//! What `precision = "auto"` means for each run: the precision that the store has it in, or else the device's fastest.

use itertools::Itertools;

use super::Experiment;
use crate::manifest::Precision;
use crate::store::{PlannedRun, Store};

/// What the store has of a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kept {
    Nothing,
    Checkpoint,
    Finished,
}

impl Experiment {
    /// Each run's precision, on devices whose fastest is `fastest`.
    ///
    /// A run's id hashes those of its teacher and its `init`, so a store with several precisions can be read in
    /// several ways. This takes the way that leaves least to train.
    pub fn precisions(&self, store: &Store, fastest: Precision) -> Vec<Precision> {
        let known = store.run_ids();
        let kept = |PlannedRun { id, spec, .. }: &PlannedRun| {
            // A checkpoint is left behind if this device would be slow to go on from it, but halving's are results.
            let is_worth_resuming = spec.settings.halving.is_some()
                || [Precision::Fp32, fastest].contains(&spec.settings.precision);
            match known.contains(id) {
                true if store.is_finished(id) => Kept::Finished,
                true if is_worth_resuming && store.checkpoint(id).is_some() => Kept::Checkpoint,
                _ => Kept::Nothing,
            }
        };
        let stored = |precisions: &[Precision]| self.plan(precisions).runs.iter().map(kept).collect_vec();
        let mut order =
            [fastest].into_iter().chain(Precision::RESOLVED.into_iter().rev()).unique().collect_vec();
        let count = self.manifest.runs.len();
        let mut best = ([0; 2], vec![fastest; count]);
        for _ in 0..if known.is_empty() { 0 } else { order.len() } {
            let mut found: Vec<Option<Precision>> = vec![None; count];
            let or = |found: &[Option<Precision>], other| {
                found.iter().map(|own| own.unwrap_or(other)).collect_vec()
            };
            // Finding a run can reveal those that depend on it.
            let mut before = Vec::new();
            while found != before && found.contains(&None) {
                before = found.clone();
                let tried = order.iter().map(|&precision| stored(&or(&before, precision))).collect_vec();
                for (run, own) in found.iter_mut().enumerate().filter(|(_, own)| own.is_none()) {
                    let best = (0..order.len()).rev().max_by_key(|&at| tried[at][run]);
                    *own = best.filter(|&at| tried[at][run] > Kept::Nothing).map(|at| order[at]);
                }
            }
            let still = stored(&or(&found, fastest));
            found.iter_mut().zip(&still).for_each(|(own, kept)| *own = own.filter(|_| *kept > Kept::Nothing));
            let reused = [Kept::Finished, Kept::Checkpoint]
                .map(|kind| still.iter().filter(|kept| **kept == kind).count());
            if reused > best.0 {
                best = (reused, or(&found, fastest));
            }
            if reused == [0, 0] || reused == [count, 0] {
                break;
            }
            order.rotate_left(1);
        }
        best.1
    }
}
