//! What `precision = "auto"` means for each run: the precision that the store has it in, or else the device's fastest.

use itertools::Itertools;

use super::Experiment;
use crate::manifest::Precision;
use crate::store::{PlannedRun, Store};

impl Experiment {
    /// Each run's precision, on devices whose fastest is `fastest`.
    ///
    /// A run's id hashes those of its teacher and its `init`, so a store with several precisions can be read in
    /// several ways. This takes the way that leaves least to train.
    pub fn precisions(&self, store: &Store, fastest: Precision) -> Vec<Precision> {
        let known = store.run_ids();
        let is_stored = |PlannedRun { id, spec, .. }: &PlannedRun| {
            // A checkpoint is left behind if this device would be slow to go on from it, but halving's are results.
            let is_worth_resuming = spec.settings.halving.is_some()
                || [Precision::Fp32, fastest].contains(&spec.settings.precision);
            known.contains(id)
                && (store.is_finished(id) || is_worth_resuming && store.checkpoint(id).is_some())
        };
        let stored =
            |precisions: &[Precision]| self.plan(precisions).runs.iter().map(is_stored).collect_vec();
        let mut order =
            [fastest].into_iter().chain(Precision::RESOLVED.into_iter().rev()).unique().collect_vec();
        let count = self.manifest.runs.len();
        let mut best = (0, vec![fastest; count]);
        for _ in 0..if known.is_empty() { 0 } else { order.len() } {
            let mut found: Vec<Option<Precision>> = vec![None; count];
            let or = |found: &[Option<Precision>], other| {
                found.iter().map(|own| own.unwrap_or(other)).collect_vec()
            };
            // Finding a run can reveal those that depend on it.
            let mut before = Vec::new();
            while found != before && found.contains(&None) {
                before = found.clone();
                for &precision in &order {
                    for run in stored(&or(&found, precision)).into_iter().positions(|is_stored| is_stored) {
                        found[run].get_or_insert(precision);
                    }
                }
            }
            let still = stored(&or(&found, fastest));
            found.iter_mut().zip(still).for_each(|(own, is_stored)| *own = own.filter(|_| is_stored));
            let reused = found.iter().flatten().count();
            if reused > best.0 {
                best = (reused, or(&found, fastest));
            }
            if reused == 0 || reused == count {
                break;
            }
            order.rotate_left(1);
        }
        best.1
    }
}
