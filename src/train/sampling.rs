//! Which of the texts without a mention an epoch trains on.

use itertools::Itertools;
use rand::Rng;

use super::Example;
use super::naive_bayes::NaiveBayes;
use crate::digest::stream;
use crate::manifest::Settings;

/// Draws texts without a mention, favouring those that read like texts with one.
pub(super) struct Sampler {
    /// Positions among the examples, the highest score first.
    ranked: Vec<usize>,
    /// How many an epoch takes.
    pub size: usize,
    seed: u64,
}

impl Sampler {
    /// `None` if an epoch takes every text.
    pub fn new(examples: &[Example], vocabulary: usize, settings: &Settings) -> Option<Self> {
        let without = examples.iter().positions(|example| example.mentions.is_empty()).collect_vec();
        let size = settings.sampled(examples.len() - without.len(), without.len());
        (size < without.len()).then(|| {
            let model = NaiveBayes::new(examples, vocabulary);
            let scored = |at: usize| (model.score(&examples[at]), at);
            let ranked = without.into_iter().map(scored).sorted_by(|a, b| b.0.total_cmp(&a.0));
            Self { ranked: ranked.map(|(_, at)| at).collect(), size, seed: settings.seed }
        })
    }

    /// `count` different texts in the order drawn, which depends only on the seed and `epoch`.
    pub fn draw(&self, epoch: usize, count: usize) -> Vec<usize> {
        let mut random = stream(("sample", self.seed, epoch));
        // Weighted sampling without replacement, by exponential keys. A text's weight falls with its rank,
        // and the offset keeps the top texts from being in every sample.
        let arrivals = self.ranked.iter().enumerate().map(|(rank, &at)| {
            let wait = -(1.0 - random.random::<f64>()).ln();
            (wait * (rank as f64 + self.size as f64 / 2.0), at)
        });
        arrivals.k_smallest_by(count, |a, b| a.0.total_cmp(&b.0)).map(|(_, at)| at).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::{CharSpan, Document, Mention};
    use crate::manifest::Recipe;
    use crate::text::{EncodedText, Role, Window};

    #[test]
    fn samples_are_fresh_and_favour_the_texts_like_those_with_a_mention() {
        // The first 50 have a mention, and the next 100 share a subtoken with them.
        let mention = Mention { span: CharSpan { start: 0, end: 1 }, label: "DRUG".into() };
        let texts = Vec::from_iter((0..2000).map(|at| {
            let window = Window {
                ids: vec![u32::from(at < 150), 2 + at % 7],
                roles: vec![Role::First(0), Role::First(1)],
            };
            let post =
                Document { mentions: vec![mention.clone(); usize::from(at < 50)], ..Document::default() };
            (
                post,
                EncodedText {
                    words: vec![mention.span, CharSpan { start: 2, end: 3 }],
                    windows: vec![window],
                },
            )
        }));
        let examples = texts.iter().map(|(post, text)| Example::labelled(post, text)).collect_vec();
        let sampler =
            |negatives| Sampler::new(&examples, 9, &Settings { negatives, ..Recipe::Default.settings() });
        assert!(sampler(None).is_none() && sampler(Some(39.0)).is_none());

        let sampler = sampler(Some(2.0)).unwrap();
        let samples = [0, 1].map(|epoch| sampler.draw(epoch, sampler.size));
        assert_eq!(samples[0], sampler.draw(0, sampler.size));
        for sample in &samples {
            assert!(sample.len() == 100 && sample.iter().all_unique() && sample.iter().all(|&at| at >= 50));
            assert!((15..45).contains(&sample.iter().filter(|&&at| at < 150).count()), "{sample:?}");
        }
        assert!(samples[0].iter().filter(|at| samples[1].contains(at)).count() < 30);
    }
}
