//! Precision, recall and F1 as the BioCreative organisers count them, and how sure they are.

mod align;
mod counts;
mod resample;
mod seeds;
mod uncertainty;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::corpus::Mention;
use crate::text::Tag;
pub use align::align;
pub use counts::Counts;
use counts::Tally;
pub use seeds::{Sample, compare_seeds, compare_with_figure};
pub use uncertainty::{Comparison, Difference, RESAMPLES, compare, score_with_intervals};

/// Micro-averaged scores under each way of matching. Labels must match under all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The same start and end.
    pub strict: Score,
    /// Spans that overlap or touch, with every matching pair a true positive.
    pub overlap: Score,
    /// Overlap with each mention matched at most once. Present where that changes the counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub one_to_one: Option<Score>,
    /// The scores of each label, from [`score_with_intervals`] when there are several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, Scores>,
    /// In place of `types`, if there is one label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_type: Option<String>,
}

/// Scores under one way of matching.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    /// The 95% bootstrap interval, from [`score_with_intervals`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub f1_interval: Option<[f64; 2]>,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Scores {
    /// `intervals` are in the order of a tally.
    fn new(total: Tally, intervals: [Option<[f64; 2]>; 3]) -> Self {
        let [strict, overlap, one_to_one] = std::array::from_fn(|matching| {
            let (counts, f1_interval) = (total.0[matching], intervals[matching]);
            Score {
                precision: counts.precision(),
                recall: counts.recall(),
                f1: counts.f1(),
                f1_interval,
                counts,
            }
        });
        let one_to_one = (one_to_one.counts != overlap.counts).then_some(one_to_one);
        Self { strict, overlap, one_to_one, types: BTreeMap::new(), only_type: None }
    }

    pub fn predicts_nothing(&self) -> bool {
        self.strict.counts.true_positives + self.strict.counts.false_positives == 0
    }
}

/// Scores the mentions predicted for each text, with no intervals and no breakdown by label.
pub fn score(gold: &[Vec<Mention>], predicted: &[Vec<Mention>]) -> Scores {
    let total = gold.iter().zip_eq(predicted).map(|(gold, predicted)| Tally::of(gold, predicted)).sum();
    Scores::new(total, [None; 3])
}

/// The mean F1 of the tags that occur in `gold`, O included, as NeMo takes it.
pub fn token_f1(gold: &[Tag], predicted: &[Tag]) -> f64 {
    let tags = gold.iter().chain(predicted).max().map_or(0, |last| last.index() + 1);
    let mut counts = vec![Counts::default(); tags];
    for (gold, predicted) in gold.iter().zip_eq(predicted) {
        if gold == predicted {
            counts[gold.index()].true_positives += 1;
        } else {
            counts[gold.index()].false_negatives += 1;
            counts[predicted.index()].false_positives += 1;
        }
    }
    counts.retain(|tag| tag.true_positives + tag.false_negatives > 0);
    counts.iter().fold(0.0, |sum, tag| sum + tag.f1()) / counts.len().max(1) as f64
}
