//! Compares settings, each by a sample of its training runs, allowing for chance in both seeds and texts.
//!
//! The difference in mean F1 varies with each side's seeds, and with the sample of texts. Each variance is
//! scaled by Student's t at its own degrees of freedom before they are added (Banerjee, 1961). The few
//! degrees of freedom of two or three seeds are therefore never hidden behind the many of the texts.

use std::array;

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::counts::Tally;
use super::{Comparison, Counts, Difference, RESAMPLES};
use crate::corpus::Mention;

/// One side of a comparison.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// Each run's mentions in each text.
    pub runs: &'a [Vec<Vec<Mention>>],
    /// False for a system that no seed changes, such as a dictionary.
    pub is_trained: bool,
}

/// Compares the mean F1 of two samples, at least one of which has several runs.
///
/// A lone trained model is taken to vary from seed to seed as the other side's runs do.
pub fn compare_seeds(gold: &[Vec<Mention>], a: Sample, b: Sample) -> Comparison {
    let tallies = [a, b].map(|side| tallies(gold, side));
    let [strict, overlap, one_to_one] = array::from_fn(|matching| {
        let [of_a, of_b] = tallies.each_ref().map(|runs| Summary::of(runs, matching));
        let mut errors = seed_errors([(&of_a.f1, a.is_trained), (&of_b.f1, b.is_trained)]);
        errors.push(text_error(of_a.influence.iter().zip(&of_b.influence).map(|(a, b)| a - b)));
        difference(of_a.f1.mean(), of_b.f1.mean(), &errors)
    });
    let differs = tallies.iter().flatten().flatten().any(Tally::one_to_one_differs);
    Comparison {
        texts: gold.len(),
        strict,
        overlap: Some(overlap),
        one_to_one: differs.then_some(one_to_one),
    }
}

/// Compares the mean strict F1 of `a` with a `published` one, which is taken to be exact.
pub fn compare_with_figure(gold: &[Vec<Mention>], a: Sample, published: f64) -> Difference {
    let summary = Summary::of(&tallies(gold, a), 0);
    let mut errors = seed_errors([(&summary.f1, a.is_trained), (&[published], false)]);
    errors.push(text_error(summary.influence.into_iter()));
    difference(summary.f1.mean(), published, &errors)
}

/// For each run, and each text.
fn tallies(gold: &[Vec<Mention>], side: Sample) -> Vec<Vec<Tally>> {
    let texts = |run: &Vec<Vec<Mention>>| {
        gold.iter().zip_eq(run).map(|(gold, found)| Tally::of(gold, found)).collect()
    };
    side.runs.iter().map(texts).collect()
}

/// The error that comes from the sample of texts, given each text's influence on the difference.
fn text_error(influence: impl ExactSizeIterator<Item = f64>) -> Error {
    let degrees = influence.len().max(2) as f64 - 1.0;
    Error { variance: influence.map(|text| text.powi(2)).sum::<f64>() * (degrees + 1.0) / degrees, degrees }
}

/// One side under one way of matching.
struct Summary {
    /// For each run.
    f1: Vec<f64>,
    /// For each text, the derivative of the mean F1 by that text's weight. This is the delta method.
    influence: Vec<f64>,
}

impl Summary {
    fn of(runs: &[Vec<Tally>], matching: usize) -> Self {
        let size = |of: Counts| (2 * of.true_positives + of.false_positives + of.false_negatives) as f64;
        let mut summary = Self { f1: Vec::new(), influence: vec![0.0; runs[0].len()] };
        for run in runs {
            let texts = run.iter().map(|tally| tally.0[matching]);
            let total: Counts = texts.clone().sum();
            let (f1, divisor) = (total.f1(), size(total).max(1.0) * runs.len() as f64);
            for (influence, text) in summary.influence.iter_mut().zip(texts) {
                *influence += (2.0 * text.true_positives as f64 - f1 * size(text)) / divisor;
            }
            summary.f1.push(f1);
        }
        summary
    }
}

/// One source of sampling error in the difference.
#[derive(Clone, Copy)]
struct Error {
    variance: f64,
    /// The degrees of freedom with which that was estimated.
    degrees: f64,
}

/// The errors that come from seeds, given each side's scores and whether it is trained.
fn seed_errors(sides: [(&[f64], bool); 2]) -> Vec<Error> {
    let lone_models = sides.iter().filter(|(f1, is_trained)| f1.len() == 1 && *is_trained).count() as f64;
    let errors = sides.iter().filter(|(f1, _)| f1.len() > 1).map(|(f1, _)| {
        let runs = f1.len() as f64;
        Error { variance: f1.variance() * (1.0 / runs + lone_models), degrees: runs - 1.0 }
    });
    match errors.collect_vec()[..] {
        // Welch's degrees of freedom find more gains, but give too many false alarms unless the sizes are equal.
        [a, b] if a.degrees == b.degrees && a.variance.min(b.variance) > 0.0 => {
            let variance = a.variance + b.variance;
            vec![Error { variance, degrees: a.degrees * (variance / a.variance.hypot(b.variance)).powi(2) }]
        }
        ref errors => errors.to_vec(),
    }
}

fn difference(a: f64, b: f64, errors: &[Error]) -> Difference {
    // Half the width of the interval that misses with probability `level`.
    let margin = |level: f64| {
        let squared = |error: &Error| error.variance * critical_value(level, error.degrees).powi(2);
        errors.iter().map(squared).sum::<f64>().sqrt()
    };
    // The p-value is the level whose interval just reaches zero. Its floor is the permutation test's.
    let (difference, mut low, mut p_value) = (a - b, 1.0 / (RESAMPLES + 1) as f64, 1.0);
    for _ in 0..30 {
        let level = f64::sqrt(low * p_value);
        *if margin(level) < difference.abs() { &mut p_value } else { &mut low } = level;
    }
    let interval = [-1.0, 1.0].map(|sign| (difference + sign * margin(0.05)).clamp(-1.0, 1.0));
    Difference { a, b, difference, interval, p_value }
}

/// The value that Student's t exceeds, on either side, with probability `level`.
fn critical_value(level: f64, degrees: f64) -> f64 {
    // Past this many degrees of freedom t hardly changes, and the iteration that inverts it gets longer.
    let t = StudentsT::new(0.0, 1.0, degrees.min(1000.0)).expect("there is at least one degree of freedom");
    t.inverse_cdf(1.0 - level / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_invert_the_distribution() {
        let degrees = (4..40).map(|quarters| f64::from(quarters) / 4.0).chain((10..=1000).map(f64::from));
        for (degrees, level) in itertools::iproduct!(degrees, [1e-4, 0.003, 0.05, 0.5, 0.9999]) {
            let tail = StudentsT::new(0.0, 1.0, degrees).unwrap().sf(critical_value(level, degrees));
            assert!((2.0 * tail / level - 1.0).abs() < 1e-3, "{degrees} at {level}: {tail}");
        }
    }
}
