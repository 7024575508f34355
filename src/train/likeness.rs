//! How much a word looks like a mention, and a text like one that has a mention.
//!
//! These are what a tagger gets wrong, and counting subtokens finds them for next to nothing.

use itertools::Itertools;

use super::Example;

/// Sightings' worth of belief that a subtoken tells nothing.
const PRIOR: f64 = 10.0;

/// Words of this many subtokens or more count as equally broken up.
const MOST_PIECES: usize = 5;

/// A text has many subtokens, which repeat one another's evidence.
const TOPIC_WEIGHT: f64 = 0.2;

/// Naive Bayes over the training texts.
pub(super) struct Likeness {
    /// For each number of pieces, and then for each subtoken.
    of_words: Vec<f64>,
    of_texts: Vec<f64>,
}

impl Likeness {
    pub fn new(examples: &[Example], vocabulary: usize) -> Self {
        let words = examples.iter().flat_map(|example| {
            example.text.subtokens_by_word().map(|(word, ids)| (example.has_mention_at(word), features(ids)))
        });
        let texts = examples.iter().map(|example| (!example.mentions.is_empty(), subtokens(example)));
        Self { of_words: evidence(words, MOST_PIECES + vocabulary), of_texts: evidence(texts, vocabulary) }
    }

    /// The likeness of a text without a mention: that of its most alike word, and a little for its topic.
    pub fn of_text(&self, example: &Example) -> f64 {
        let of_word = |(_, ids)| features(ids).map(|feature| self.of_words[feature]).sum();
        let word = example.text.subtokens_by_word().map(of_word).fold(f64::NEG_INFINITY, f64::max);
        word + TOPIC_WEIGHT * subtokens(example).map(|id| self.of_texts[id]).sum::<f64>()
    }
}

/// For each feature, the log of how much likelier than others the things that have it are to be positive.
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
