//! fp32's decisions at the speed of a lower precision: read every text in the fastest, and again in the
//! next only those whose decision is in doubt.
//!
//! The texts that are read again are also the check. They show how far the faster precision strays on these
//! very texts, and the margin of doubt follows.

use anyhow::Result;
use itertools::Itertools;

use super::Ladder;
use crate::text::{Tag, WordProbabilities};

/// One text in this many is read again even if it is not in doubt, in case the precision is sure and wrong.
const CHECK_EVERY: usize = 200;

/// Of four times as many texts or more, this many are read first, to see whether the precision pays.
const TRIAL: usize = 24;

/// Fewer texts than this go straight to fp32, as another precision would take longer to prepare than it saves.
const FEW: usize = 8;

/// Each precision is about twice as fast as the next, so it gains nothing if this share of words is read again.
const MOST_DOUBT: f32 = 0.45;

/// Whether the decision on a text could change if its words' log odds were off by a margin.
pub type Doubt<'a> = &'a dyn Fn(&WordProbabilities, usize, f32) -> bool;

pub struct SecondLook<'a> {
    /// The margin of a rung below fp32 before any text is checked, if the rung can be used.
    pub margin: &'a dyn Fn(usize) -> Result<Option<f32>>,
    /// The probabilities from a rung for the texts at some positions.
    pub read: &'a dyn Fn(usize, &[usize]) -> Result<WordProbabilities>,
    pub is_in_doubt: Doubt<'a>,
}

impl SecondLook<'_> {
    /// Probabilities for `texts` that give the same decisions as those of fp32.
    pub fn probabilities(&self, texts: &[usize]) -> Result<WordProbabilities> {
        self.starting_at(0, texts)
    }

    fn starting_at(&self, rung: usize, texts: &[usize]) -> Result<WordProbabilities> {
        if rung == Ladder::EXACT {
            return (self.read)(rung, texts);
        }
        let Some(prior) = (self.margin)(rung)? else { return self.starting_at(rung + 1, texts) };
        let (trial, rest) = texts.split_at(if texts.len() < 4 * TRIAL { texts.len() } else { TRIAL });
        let mut found = (self.read)(rung, trial)?;
        if !rest.is_empty() {
            // Checked texts usually bring the margin down to about this.
            let doubtful = (0..TRIAL).filter(|&text| self.doubts(&found, text, prior / 3.0));
            let words: usize = doubtful.map(|text| found.word_range(text).len()).sum();
            if words as f32 > MOST_DOUBT * found.words.len() as f32 {
                return self.starting_at(rung + 1, texts);
            }
            let more = (self.read)(rung, rest)?;
            (0..rest.len()).for_each(|text| found.push(more.words_of(text), more.values_of(text)));
        }
        let (mut trusted, mut errors) = (Vec::from_iter(0..texts.len()), Errors::default());
        // The closest calls go first, since what they show may spare the others.
        let mut first = Some(prior / 8.0).filter(|_| texts.len() >= FEW);
        loop {
            let (is_first, margin) = (first.is_some(), first.take().unwrap_or(errors.margin(prior)));
            let is_wanted =
                |&mut text: &mut usize| text % CHECK_EVERY == FEW || self.doubts(&found, text, margin);
            let again = trusted.extract_if(.., is_wanted).collect_vec();
            if again.is_empty() && is_first {
                continue;
            } else if again.is_empty() {
                let (count, all) = (texts.len() - trusted.len(), texts.len());
                tracing::debug!(
                    "rung {rung}: {count} of {all} texts read again, at a margin of {margin:.3}; {errors:?}"
                );
                return Ok(found);
            }
            let next = if again.len() < FEW { Ladder::EXACT } else { rung + 1 };
            let better = self.starting_at(next, &again.iter().map(|&text| texts[text]).collect_vec())?;
            let width = found.tags.count();
            for (at, &text) in again.iter().enumerate() {
                let words = found.word_range(text);
                let values = &mut found.values[words.start * width..words.end * width];
                values
                    .chunks(width)
                    .zip(better.values_of(at).chunks(width))
                    .for_each(|word| errors.add(word));
                values.copy_from_slice(better.values_of(at));
            }
        }
    }

    fn doubts(&self, found: &WordProbabilities, text: usize, margin: f32) -> bool {
        let has_overflowed = margin.is_infinite() || found.values_of(text).iter().any(|value| value.is_nan());
        has_overflowed || (self.is_in_doubt)(found, text, margin)
    }
}

/// How far a precision has strayed, in the log odds of a word's likeliest tag against its nearest rival.
#[derive(Debug, Default)]
struct Errors {
    greatest: f32,
    /// How many of the words were close calls. A model strays most on those.
    close_calls: f32,
}

impl Errors {
    /// Probabilities below this count as this.
    const NEGLIGIBLE: f32 = 1e-3;
    /// In a close call the rival has at least this probability.
    const CLOSE: f32 = 0.05;
    /// This many close calls halve the part of the margin that stands for errors not yet seen.
    const HALVING: f32 = 10.0;
    /// The margin is at least this many times the greatest error.
    const SAFETY: f32 = 1.25;
    /// After a greater error than this, no text is trusted.
    const HOPELESS: f32 = 5.0;

    fn add(&mut self, (found, better): (&[f32], &[f32])) {
        let best = Tag::likeliest(better).index();
        let rival =
            (0..found.len()).filter(|&tag| tag != best).max_by(|&a, &b| found[a].total_cmp(&found[b]));
        let Some(rival) = rival else { return };
        let odds =
            |of: &[f32]| of[best].clamp(Self::NEGLIGIBLE, 1.0) / of[rival].clamp(Self::NEGLIGIBLE, 1.0);
        let error = (odds(found) / odds(better)).ln().abs();
        self.greatest = self.greatest.max(if error <= Self::HOPELESS { error } else { f32::INFINITY });
        self.close_calls += f32::from(better[rival] >= Self::CLOSE);
    }

    fn margin(&self, prior: f32) -> f32 {
        Self::SAFETY * self.greatest + prior * Self::HALVING / (Self::HALVING + self.close_calls)
    }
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
                    let lead = if text % 100 < unsure && (1..3).contains(&word) { 0.0 } else { 14.0 };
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
        let (margin, all) = (|rung| Ok([1.5, 0.25].get(rung).copied()), Vec::from_iter(0..TEXTS));
        let look =
            SecondLook { margin: &margin, read: &read, is_in_doubt: &WordProbabilities::tags_are_in_doubt };
        let (found, counted) = (look.probabilities(&all).unwrap().mentions(), *counts.borrow());
        let differing =
            found.iter().zip(read(Ladder::EXACT, &all).unwrap().mentions()).filter(|(a, b)| *a != b).count();
        assert!(
            differing == 0 && found.concat().len() > 20,
            "{differing} differ with {decoder:?} and {noise:?}"
        );
        counted
    }

    #[test]
    fn mentions_are_those_of_fp32_however_far_a_precision_strays() {
        for (decoding, threshold) in
            itertools::iproduct!([Decoding::Argmax, Decoding::Viterbi], [0.0, 0.3, 0.8])
        {
            let decoder = Decoder { decoding, threshold };
            let [first, second, exact] = reads(decoder, 5, [0.1, 0.01]);
            assert!(first == TEXTS && second < TEXTS / 20 && exact < TEXTS / 50, "{second} and {exact}");
            for noise in [[1.5, 0.01], [1.5, 0.5], [12.0, 0.01], [f32::NAN, 0.01]] {
                reads(decoder, 5, noise);
            }
        }
    }

    #[test]
    fn a_precision_that_leaves_most_texts_in_doubt_is_only_tried() {
        assert_eq!(reads(Decoder::default(), 5, [f32::NAN, 0.01])[..2], [TRIAL, TEXTS]);
    }
}
