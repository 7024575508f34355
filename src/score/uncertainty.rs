//! Percentile bootstrap intervals over texts, and the paired comparison of two systems.

use std::array;
use std::collections::BTreeMap;

use itertools::{Itertools, izip};
use serde::Serialize;

use super::Scores;
use super::counts::Tally;
use super::resample::{Binomial, Resampler};
use crate::corpus::Mention;
use crate::digest::stream;

/// Resamples behind each interval and p-value.
pub const RESAMPLES: usize = 9999;

/// Scores with a 95% interval for each F1, and with each label's own when there are several.
///
/// The order of the texts makes no difference.
pub fn score_with_intervals(gold: &[Vec<Mention>], predicted: &[Vec<Mention>], seed: u64) -> Scores {
    let mut whole = Vec::new();
    let mut labels: BTreeMap<&str, Vec<Tally>> = BTreeMap::new();
    for (gold, predicted) in gold.iter().zip_eq(predicted).filter(|(g, p)| !g.is_empty() || !p.is_empty()) {
        let tallies = Tally::of_each_label(gold, predicted);
        whole.push(
            tallies
                .map(|(label, tally)| {
                    labels.entry(label).or_default().push(tally);
                    tally
                })
                .sum(),
        );
    }
    let binomial = Binomial::up_to(gold.len());
    let scores_of = |tallies: Vec<Tally>| {
        let total = tallies.iter().copied().sum();
        let mut texts = Resampler::new(tallies, gold.len(), stream(("interval", seed)));
        let intervals = intervals(|| {
            let mut resample = Tally::default();
            texts.bootstrap(&binomial, |tally, times| resample.add(tally, times));
            resample.f1()
        });
        Scores::new(total, intervals.map(Some))
    };
    let mut scores = scores_of(whole);
    if labels.len() > 1 {
        scores.types =
            labels.into_iter().map(|(label, tallies)| (label.to_owned(), scores_of(tallies))).collect();
    } else {
        scores.only_type = labels.into_keys().next().map(str::to_owned);
    }
    scores
}

/// Two systems on the same texts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub texts: usize,
    pub strict: Difference,
    /// Absent against a published figure.
    pub overlap: Option<Difference>,
    /// Present where it changes the counts of either system.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_to_one: Option<Difference>,
}

/// How two systems' F1 differ under one way of matching.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub a: f64,
    pub b: f64,
    /// `a - b`.
    pub difference: f64,
    /// The 95% interval of that.
    pub interval: [f64; 2],
    /// Two-sided.
    pub p_value: f64,
}

impl Difference {
    /// With the sides swapped.
    pub fn reversed(self) -> Self {
        let Self { a, b, difference, interval: [low, high], p_value } = self;
        Self { a: b, b: a, difference: -difference, interval: [-high, -low], p_value }
    }
}

/// Compares two fixed sets of predictions. It says nothing of how other seeds would have done.
pub fn compare(gold: &[Vec<Mention>], a: &[Vec<Mention>], b: &[Vec<Mention>], seed: u64) -> Comparison {
    assert!(a.len() == gold.len() && b.len() == gold.len());
    let pairs = izip!(gold, a, b).map(|(gold, a, b)| [Tally::of(gold, a), Tally::of(gold, b)]);
    let mut texts = Resampler::new(pairs, gold.len(), stream(("comparison", seed)));
    let binomial = Binomial::up_to(gold.len());
    let mut total = Pair::default();
    texts.kinds().iter().for_each(|(kind, count)| total.add(kind, *count));
    let observed = total.differences();

    let intervals = intervals(|| {
        let mut resample = Pair::default();
        texts.bootstrap(&binomial, |kind, times| resample.add(kind, times));
        resample.differences()
    });

    // The permutation test swaps the systems' answers for each text at random.
    // The observed assignment counts as one of the permutations, so no p-value is zero.
    let mut as_extreme = [1; 3];
    for _ in 0..RESAMPLES {
        let mut permuted = Pair::default();
        texts.toss(&binomial, |&[a, b], kept, swapped| {
            permuted.add(&[a, b], kept);
            permuted.add(&[b, a], swapped);
        });
        for (count, permuted, observed) in izip!(&mut as_extreme, permuted.differences(), observed) {
            // Equal differences of unequal scores can round apart.
            *count += usize::from(permuted.abs() >= observed.abs() - 1e-12);
        }
    }

    let [strict, overlap, one_to_one] = array::from_fn(|matching| Difference {
        a: total.0[0].f1()[matching],
        b: total.0[1].f1()[matching],
        difference: observed[matching],
        interval: intervals[matching],
        p_value: as_extreme[matching] as f64 / (RESAMPLES + 1) as f64,
    });
    let differs = total.0.iter().any(Tally::one_to_one_differs);
    Comparison {
        texts: gold.len(),
        strict,
        overlap: Some(overlap),
        one_to_one: differs.then_some(one_to_one),
    }
}

/// The totals of two systems.
#[derive(Default)]
struct Pair([Tally; 2]);

impl Pair {
    fn add(&mut self, [a, b]: &[Tally; 2], times: u64) {
        self.0[0].add(a, times);
        self.0[1].add(b, times);
    }

    fn differences(&self) -> [f64; 3] {
        let (a, b) = (self.0[0].f1(), self.0[1].f1());
        array::from_fn(|matching| a[matching] - b[matching])
    }
}

/// The middle 95% of each statistic that `resample` gives, interpolated as NumPy's percentiles are.
fn intervals(mut resample: impl FnMut() -> [f64; 3]) -> [[f64; 2]; 3] {
    let resamples = (0..RESAMPLES).map(|_| resample()).collect_vec();
    array::from_fn(|matching| {
        let mut values = resamples.iter().map(|resample| resample[matching]).collect_vec();
        [0.025, 0.975].map(|share| {
            let position = share * (RESAMPLES - 1) as f64;
            let (_, below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
            let next = above.iter().copied().fold(f64::INFINITY, f64::min);
            *below + (next - *below) * position.fract()
        })
    })
}
