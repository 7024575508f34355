//! Judges epochs on the validation texts: each one's threshold and scores, and which is the best.

use itertools::Itertools;

use super::{Example, Job};
use crate::manifest::{Keep, Threshold};
use crate::score::{self, Counts};
use crate::store::EpochRecord;
use crate::text::WordProbabilities;

/// Thresholds are tried at this many even steps from 0.
const STEPS: usize = 20;

/// A threshold is judged with this many neighbours on each side, as a small dev set has chance peaks.
const NEIGHBOURS: usize = 2;

/// Scores an epoch that found these probabilities, and gives them the run's decoder.
pub(super) fn record(job: &Job, found: &mut WordProbabilities, train_loss: f64) -> EpochRecord {
    let Job { tags, validation, settings, .. } = job;
    found.decoder.decoding = settings.decoding;
    found.decoder.threshold = match settings.threshold {
        Threshold::Fixed(threshold) => threshold as f32,
        Threshold::Chosen(_) => best_threshold(found, validation),
    };
    let gold_tags = validation.iter().flat_map(|example| tags.tag(&example.text.words, example.mentions));
    let found_tags = (0..found.texts()).flat_map(|text| found.tags_of(text));
    EpochRecord {
        train_loss,
        strict_f1: strict_f1(found, validation),
        token_f1: score::token_f1(&gold_tags.collect_vec(), &found_tags.collect_vec()),
        threshold: found.decoder.threshold,
    }
}

fn strict_f1(found: &WordProbabilities, validation: &[Example]) -> f64 {
    let counts =
        |(text, example): (usize, &Example)| Counts::strict(example.mentions, &found.mentions_of(text));
    validation.iter().enumerate().map(counts).sum::<Counts>().f1()
}

/// Of equals, the lowest.
fn best_threshold(found: &mut WordProbabilities, validation: &[Example]) -> f32 {
    let threshold = |step: usize| step as f32 / STEPS as f32;
    let scores = Vec::from_iter((0..STEPS).map(|step| {
        found.decoder.threshold = threshold(step);
        strict_f1(found, validation)
    }));
    let smoothed = |step: usize| {
        let near = &scores[step.saturating_sub(NEIGHBOURS)..STEPS.min(step + NEIGHBOURS + 1)];
        near.iter().sum::<f64>() / near.len() as f64
    };
    threshold((0..STEPS).rev().max_by(|&a, &b| smoothed(a).total_cmp(&smoothed(b))).expect("there are steps"))
}

/// The position of the best epoch. A tie goes to the later: a run that never scores keeps its most
/// trained weights, and does not stop early.
pub(super) fn best_epoch(epochs: &[EpochRecord], keep: Keep) -> usize {
    epochs.iter().position_max_by(|a, b| a.score(keep).total_cmp(&b.score(keep))).unwrap_or(0)
}
