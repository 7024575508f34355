//! fp32's decisions at the speed of a lower precision: read every text in the fastest, and again in the
//! next only those whose decision is in doubt.
//!
//! The texts that are read again are also the check. They show how far the faster precision strays on these
//! very texts, and the margin of doubt widens to suit.

use anyhow::Result;
use itertools::Itertools;

use super::Ladder;
use super::ladder::spread;
use crate::text::WordProbabilities;

/// The margin widens to this many times the greatest error seen.
const SAFETY: f32 = 2.0;

/// One text in this many is read again even if it is not in doubt, in case the precision is sure and wrong.
const CHECK_EVERY: usize = 128;

/// One in this many texts is read first, to see whether the precision pays.
const TRIAL_SHARE: usize = 12;
const SMALLEST_TRIAL: usize = 16;

/// Each precision is about twice as fast as the next, so it gains nothing if this share of words is read again.
const MOST_DOUBT: f32 = 0.55;

/// Errors in probabilities below this are not counted.
const NEGLIGIBLE: f32 = 1e-3;

pub struct SecondLook<'a> {
    /// The least margin of each rung below fp32, if it can be used.
    pub margin: &'a dyn Fn(usize) -> Option<f32>,
    /// The probabilities from a rung for the texts at some positions.
    pub read: &'a dyn Fn(usize, &[usize]) -> Result<WordProbabilities>,
    /// Whether the decision on a text could change if its words' log odds were off by a margin.
    pub is_in_doubt: &'a dyn Fn(&WordProbabilities, usize, f32) -> bool,
}

impl SecondLook<'_> {
    /// Probabilities for `texts` that give the same decisions as those of fp32.
    pub fn probabilities(&self, texts: &[usize]) -> Result<WordProbabilities> {
        self.starting_at(0, texts)
    }

    fn starting_at(&self, rung: usize, texts: &[usize]) -> Result<WordProbabilities> {
        let usable = (rung..Ladder::EXACT).find_map(|rung| Some((rung, (self.margin)(rung)?)));
        let Some((rung, mut margin)) = usable else { return (self.read)(Ladder::EXACT, texts) };
        let trial = Some(texts.len() / TRIAL_SHARE).filter(|&size| size >= SMALLEST_TRIAL);
        let (trial, rest) = texts.split_at(trial.unwrap_or(texts.len()));
        let mut found = (self.read)(rung, trial)?;
        if !rest.is_empty() {
            let doubtful = (0..trial.len()).filter(|&text| self.doubts(&found, text, margin));
            let words: usize = doubtful.map(|text| found.word_range(text).len()).sum();
            if words as f32 > MOST_DOUBT * found.words.len() as f32 {
                return self.starting_at(rung + 1, texts);
            }
            let more = (self.read)(rung, rest)?;
            (0..rest.len()).for_each(|text| found.push(more.words_of(text), more.values_of(text)));
        }
        let mut trusted = Vec::from_iter(0..texts.len());
        loop {
            let is_checked = |text: usize| text % CHECK_EVERY == SMALLEST_TRIAL;
            let again =
                trusted.extract_if(.., |&mut text| is_checked(text) || self.doubts(&found, text, margin));
            let again = again.collect_vec();
            if again.is_empty() {
                return Ok(found);
            }
            let better = self.starting_at(rung + 1, &again.iter().map(|&text| texts[text]).collect_vec())?;
            let width = found.tags.count();
            for (at, &text) in again.iter().enumerate() {
                let words = found.word_range(text);
                let values = &mut found.values[words.start * width..words.end * width];
                margin = margin.max(SAFETY * error(values, better.values_of(at), width));
                values.copy_from_slice(better.values_of(at));
            }
            tracing::debug!(
                "rung {rung}: {} of {} texts read again; the margin is {margin:.2}",
                again.len(),
                texts.len()
            );
        }
    }

    fn doubts(&self, found: &WordProbabilities, text: usize, margin: f32) -> bool {
        let has_overflowed = margin.is_infinite() || found.values_of(text).iter().any(|value| value.is_nan());
        has_overflowed || (self.is_in_doubt)(found, text, margin)
    }
}

/// The greatest difference in the log odds of two tags of a word.
fn error(found: &[f32], better: &[f32], width: usize) -> f32 {
    let floored = |value: &f32| value.clamp(NEGLIGIBLE, 1.0);
    let changes = found.iter().zip(better).map(|(found, better)| (floored(found) / floored(better)).ln());
    changes.collect_vec().chunks(width).map(spread).fold(0.0, f32::max)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rand::Rng;

    use super::*;
    use crate::corpus::CharSpan;
    use crate::text::{Decoder, Decoding, TagSet};

    const TEXTS: usize = 3000;

    /// Looks at texts of which `unsure` in 100 have a word of any odds, through rungs whose logits are off by up to
    /// `noise`. Returns how many texts each rung read, having checked that the mentions are fp32's.
    fn reads(decoder: Decoder, unsure: usize, noise: [f32; 2]) -> [usize; 3] {
        let counts = RefCell::new([0; 3]);
        let words = Vec::from_iter((0..4).map(|start| CharSpan { start, end: start + 1 }));
        let read = |rung: usize, texts: &[usize]| {
            counts.borrow_mut()[rung.min(2)] += texts.len();
            let mut found = WordProbabilities { decoder, ..WordProbabilities::new(TagSet::new(["DRUG"])) };
            for &text in texts {
                let (mut own, mut errors) =
                    (crate::digest::stream(text), crate::digest::stream((text, rung)));
                let mut word = |word: usize| {
                    let lead = if text % 100 < unsure && word % 3 > 0 { 0.0 } else { 14.0 };
                    let size = noise.get(rung).unwrap_or(&0.0);
                    let odds = [lead, 0.0, 0.0].map(|logit| {
                        (logit + own.random_range(-4.0..4.0) + size * errors.random_range(-1.0f32..1.0)).exp()
                    });
                    odds.map(|value| value / odds.iter().sum::<f32>())
                };
                found.push(&words, &(0..4).flat_map(&mut word).collect_vec());
            }
            Ok(found)
        };
        let (margin, all) = (|rung| [0.5, 0.05].get(rung).copied(), Vec::from_iter(0..TEXTS));
        let look =
            SecondLook { margin: &margin, read: &read, is_in_doubt: &WordProbabilities::tags_are_in_doubt };
        let (found, counted) = (look.probabilities(&all).unwrap().mentions(), *counts.borrow());
        assert!(found == read(Ladder::EXACT, &all).unwrap().mentions() && found.concat().len() > 20);
        counted
    }

    #[test]
    fn mentions_are_those_of_fp32_however_far_a_precision_strays() {
        for (decoding, threshold) in
            itertools::iproduct!([Decoding::Argmax, Decoding::Viterbi], [0.0, 0.3, 0.8])
        {
            let decoder = Decoder { decoding, threshold };
            let [first, second, exact] = reads(decoder, 5, [0.1, 0.01]);
            assert!(first == TEXTS && second < TEXTS / 20 && exact < TEXTS / 100, "{second} and {exact}");
            for noise in [[1.5, 0.01], [1.5, 0.5], [12.0, 0.01], [f32::NAN, 0.01]] {
                reads(decoder, 5, noise);
            }
        }
    }

    #[test]
    fn a_precision_that_leaves_most_texts_in_doubt_is_only_tried() {
        assert_eq!(reads(Decoder::default(), 5, [f32::NAN, 0.01])[..2], [TEXTS / TRIAL_SHARE, TEXTS]);
    }
}
