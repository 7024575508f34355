//! The choice of a threshold on held-out texts, for a run's epoch or for a mean of runs.

use crate::corpus::Mention;
use crate::score::Counts;
use crate::text::WordProbabilities;

/// Thresholds are tried at this many even steps from 0.
const STEPS: usize = 20;

/// A threshold is judged with this many neighbours on each side, as a small dev set has chance peaks.
const NEIGHBOURS: usize = 2;

/// The strict F1 of what was `found`.
pub fn strict_f1(found: &WordProbabilities, gold: &[impl AsRef<[Mention]>]) -> f64 {
    let counts =
        gold.iter().enumerate().map(|(text, gold)| Counts::strict(gold.as_ref(), &found.mentions_of(text)));
    counts.sum::<Counts>().f1()
}

/// Those that [`choose_threshold`] tries.
pub fn thresholds() -> [f32; STEPS] {
    std::array::from_fn(|step| step as f32 / STEPS as f32)
}

/// Gives `found` the threshold with the best strict F1, and of equals the lowest.
pub fn choose_threshold(found: &mut WordProbabilities, gold: &[impl AsRef<[Mention]>]) {
    let thresholds = thresholds();
    let scores = Vec::from_iter((0..STEPS).map(|step| {
        found.decoder.threshold = thresholds[step];
        strict_f1(found, gold)
    }));
    let smoothed = |step: usize| {
        let near = &scores[step.saturating_sub(NEIGHBOURS)..STEPS.min(step + NEIGHBOURS + 1)];
        near.iter().sum::<f64>() / near.len() as f64
    };
    let best = (0..STEPS).rev().max_by(|&a, &b| smoothed(a).total_cmp(&smoothed(b)));
    found.decoder.threshold = thresholds[best.expect("there are steps")];
}
