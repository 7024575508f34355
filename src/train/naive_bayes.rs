//! Scores how much a negative, a text without a mention, resembles the texts with one.
//!
//! Such texts are a tagger's false positives, and naive Bayes over subtokens finds them cheaply.

use itertools::Itertools;

use super::Example;

/// Smoothing: each feature starts with this many counts at the base rate.
const PRIOR: f64 = 10.0;

/// Words of this many subtokens or more count as equally broken up.
const MOST_PIECES: usize = 5;

/// Discounts the evidence of a whole text, whose subtokens are far from independent.
const TOPIC_WEIGHT: f64 = 0.2;

pub(super) struct NaiveBayes {
    /// That a word is in a mention: for each number of pieces, and then for each subtoken.
    word_evidence: Vec<f64>,
    /// That a text has a mention: for each subtoken.
    text_evidence: Vec<f64>,
}

impl NaiveBayes {
    pub fn new(examples: &[Example], vocabulary: usize) -> Self {
        let words =
            examples.iter().flat_map(Example::marked_words).map(|(marked, ids)| (marked, features(ids)));
        let texts = examples.iter().map(|example| (!example.mentions.is_empty(), subtokens(example)));
        Self {
            word_evidence: evidence(words, MOST_PIECES + vocabulary),
            text_evidence: evidence(texts, vocabulary),
        }
    }

    /// The score of the text's most mention-like word, plus a little for its topic.
    pub fn score(&self, example: &Example) -> f64 {
        let word_score = |(_, ids)| features(ids).map(|feature| self.word_evidence[feature]).sum();
        let word = example.text.subtokens_by_word().map(word_score).fold(f64::NEG_INFINITY, f64::max);
        word + TOPIC_WEIGHT * subtokens(example).map(|id| self.text_evidence[id]).sum::<f64>()
    }
}

/// For each feature, the log of the positive rate among the things that have it, over the base rate.
fn evidence(things: impl Iterator<Item = (bool, impl Iterator<Item = usize>)>, features: usize) -> Vec<f64> {
    let (mut counts, mut totals) = (vec![[0.0; 2]; features], [1.0; 2]);
    for (is_positive, features) in things {
        totals[usize::from(is_positive)] += 1.0;
        features.for_each(|feature| counts[feature][usize::from(is_positive)] += 1.0);
    }
    let rate = totals[1] / (totals[0] + totals[1]);
    let lift =
        |[negative, positive]: [f64; 2]| (positive + PRIOR * rate) / (positive + negative + PRIOR) / rate;
    counts.into_iter().map(|counts| lift(counts).ln()).collect()
}

fn features(ids: &[u32]) -> impl Iterator<Item = usize> {
    ids.iter().map(|&id| MOST_PIECES + id as usize).chain([ids.len().min(MOST_PIECES) - 1])
}

fn subtokens(example: &Example) -> impl Iterator<Item = usize> + use<> {
    example.text.ids().sorted_unstable().dedup()
}
