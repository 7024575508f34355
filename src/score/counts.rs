//! Matching one text's predicted mentions to its gold ones, in time n log n.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::Add;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::corpus::{CharSpan, Mention};

/// What scores are made from. They add up over texts and over labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Counts {
    pub true_positives: u64,
    pub false_positives: u64,
    pub false_negatives: u64,
}

impl Counts {
    /// The counts of one text under strict matching.
    pub fn strict(gold: &[Mention], predicted: &[Mention]) -> Self {
        by_label(gold, predicted).values().map(|[gold, predicted]| strict(gold, predicted)).sum()
    }

    pub fn precision(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_positives)
    }

    pub fn recall(self) -> f64 {
        ratio(self.true_positives, self.true_positives + self.false_negatives)
    }

    /// One division of whole numbers, so that equal scores are equal floats.
    pub fn f1(self) -> f64 {
        ratio(2 * self.true_positives, 2 * self.true_positives + self.false_positives + self.false_negatives)
    }

    fn plus(mut self, other: Self, times: u64) -> Self {
        self.true_positives += other.true_positives * times;
        self.false_positives += other.false_positives * times;
        self.false_negatives += other.false_negatives * times;
        self
    }

    /// The counts when `pairs` gold mentions each have a predicted one to themselves.
    fn paired(pairs: usize, gold: &[CharSpan], predicted: &[CharSpan]) -> Self {
        Self {
            true_positives: pairs as u64,
            false_positives: (predicted.len() - pairs) as u64,
            false_negatives: (gold.len() - pairs) as u64,
        }
    }
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.plus(other, 1)
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// Counts under strict, overlap and one-to-one matching, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tally(pub [Counts; 3]);

impl Tally {
    /// The tally of one text.
    pub fn of(gold: &[Mention], predicted: &[Mention]) -> Self {
        if gold.is_empty() && predicted.is_empty() {
            return Self::default();
        }
        Self::of_each_label(gold, predicted).map(|(_, tally)| tally).sum()
    }

    pub fn of_each_label<'a>(
        gold: &'a [Mention],
        predicted: &'a [Mention],
    ) -> impl Iterator<Item = (&'a str, Self)> {
        by_label(gold, predicted).into_iter().map(|(label, [gold, predicted])| {
            (label, Self([strict, overlap, one_to_one].map(|count| count(&gold, &predicted))))
        })
    }

    /// Adds `times` texts with the tally `other`.
    pub fn add(&mut self, other: &Self, times: u64) {
        for (total, counts) in self.0.iter_mut().zip(&other.0) {
            *total = total.plus(*counts, times);
        }
    }

    pub fn one_to_one_differs(&self) -> bool {
        self.0[1] != self.0[2]
    }

    pub fn f1(&self) -> [f64; 3] {
        self.0.map(Counts::f1)
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        tallies.for_each(|tally| total.add(&tally, 1));
        total
    }
}

/// Each label's gold and predicted spans, sorted and without repeats.
fn by_label<'a>(gold: &'a [Mention], predicted: &'a [Mention]) -> BTreeMap<&'a str, [Vec<CharSpan>; 2]> {
    let mut labels: BTreeMap<&str, [Vec<CharSpan>; 2]> = BTreeMap::new();
    for (side, mentions) in [gold, predicted].into_iter().enumerate() {
        for mention in mentions {
            labels.entry(&mention.label).or_default()[side].push(mention.span);
        }
    }
    for spans in labels.values_mut().flatten() {
        spans.sort_unstable();
        spans.dedup();
    }
    labels
}

fn strict(gold: &[CharSpan], predicted: &[CharSpan]) -> Counts {
    let pairs = predicted.iter().filter(|span| gold.binary_search(span).is_ok()).count();
    Counts::paired(pairs, gold, predicted)
}

fn overlap(gold: &[CharSpan], predicted: &[CharSpan]) -> Counts {
    let (gold_partners, predicted_partners) = (partners(gold, predicted), partners(predicted, gold));
    let lone = |partners: &[u64]| partners.iter().filter(|&&count| count == 0).count() as u64;
    Counts {
        true_positives: gold_partners.iter().sum(),
        false_positives: lone(&predicted_partners),
        false_negatives: lone(&gold_partners),
    }
}

/// How many of `others` each span overlaps or touches.
fn partners(spans: &[CharSpan], others: &[CharSpan]) -> Vec<u64> {
    let ends = others.iter().map(|other| other.end).sorted_unstable().collect_vec();
    let begun = |span: &CharSpan| others.partition_point(|other| other.start <= span.end);
    let over = |span: &CharSpan| ends.partition_point(|&end| end < span.start);
    spans.iter().map(|span| (begun(span) - over(span)) as u64).collect()
}

/// A largest matching. The span that ends first loses nothing by taking the partner that ends
/// first, since any other partner reaches at least as far.
fn one_to_one(gold: &[CharSpan], predicted: &[CharSpan]) -> Counts {
    let mut edges = Vec::new();
    for (side, spans) in [gold, predicted].into_iter().enumerate() {
        // Starts sort before ends, which lets spans that only touch meet.
        edges.extend(
            spans.iter().flat_map(|&span| [(span.start, false, span, side), (span.end, true, span, side)]),
        );
    }
    edges.sort_unstable();
    let mut open = [BTreeSet::new(), BTreeSet::new()];
    let mut pairs = 0;
    for (_, is_end, CharSpan { start, end }, side) in edges {
        if !is_end {
            open[side].insert((end, start));
        } else if open[side].remove(&(end, start)) && open[1 - side].pop_first().is_some() {
            pairs += 1;
        }
    }
    Counts::paired(pairs, gold, predicted)
}
