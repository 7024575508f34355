//! Whether a decision on a text could change if each word's log odds were off by up to a margin.

use super::{Decoder, Tag, WordProbabilities};

impl WordProbabilities {
    /// Whether the text's tags could change.
    pub fn tags_are_in_doubt(&self, text: usize, margin: f32) -> bool {
        self.tags_are_in_doubt_at([self.decoder.threshold], text, margin)
    }

    /// Whether they could at any of these thresholds.
    ///
    /// Every other sequence gains most when the chosen tags all lose the margin, and a mention's probability is
    /// least then and greatest when they all gain it. So it is enough to decode those two cases.
    pub fn tags_are_in_doubt_at(
        &self,
        thresholds: impl IntoIterator<Item = f32>,
        text: usize,
        margin: f32,
    ) -> bool {
        let (values, width) = (self.values_of(text), self.tags.count());
        let decode = |values: &[f32], threshold: f32| {
            let mut tags = Vec::new();
            Decoder { threshold, ..self.decoder }.tag(values, width, &mut tags);
            tags
        };
        let chosen = decode(values, 0.0);
        let shifted = |change: f32| {
            let (mut shifted, factor) = (values.to_vec(), change.exp());
            for (word, tag) in shifted.chunks_exact_mut(width).zip(&chosen) {
                word[tag.index()] *= factor;
                let total: f32 = word.iter().sum();
                word.iter_mut().for_each(|value| *value /= total);
            }
            shifted
        };
        let weakened = shifted(-margin);
        if decode(&weakened, 0.0) != chosen {
            return true;
        }
        chosen.iter().any(|&tag| tag != Tag::OUTSIDE) && {
            let strengthened = shifted(margin);
            thresholds
                .into_iter()
                .any(|threshold| decode(&weakened, threshold) != decode(&strengthened, threshold))
        }
    }

    /// The least and the most that [`Self::mention_probability`] could be.
    pub fn mention_probability_within(&self, text: usize, margin: f32) -> [f32; 2] {
        let found = self.mention_probability(text).min(1.0);
        [margin, -margin].map(|change| found / (found + (1.0 - found) * change.exp()))
    }
}
