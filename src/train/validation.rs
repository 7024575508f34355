//! Scores epochs on the validation texts: each one's threshold and scores, and which is the best.

use itertools::Itertools;

use super::Training;
use crate::manifest::{Keep, Threshold};
use crate::store::EpochRecord;
use crate::text::WordProbabilities;
use crate::{ensemble, score};

/// Scores an epoch from its probabilities on the validation texts, and sets their decoder to the run's.
pub(super) fn score_epoch(setup: &Training, found: &mut WordProbabilities, train_loss: f64) -> EpochRecord {
    let Training { tags, validation, settings, .. } = setup;
    let gold = validation.iter().map(|example| example.mentions).collect_vec();
    found.decoder.decoding = settings.decoding;
    match settings.threshold {
        Threshold::Fixed(threshold) => found.decoder.threshold = threshold as f32,
        Threshold::Chosen(_) => ensemble::choose_threshold(found, &gold),
    }
    let gold_tags = validation.iter().flat_map(|example| tags.tag(&example.text.words, example.mentions));
    let found_tags = (0..found.texts()).flat_map(|text| found.tags_of(text));
    EpochRecord {
        train_loss,
        strict_f1: (!gold.is_empty()).then(|| ensemble::strict_f1(found, &gold)),
        token_f1: (!gold.is_empty())
            .then(|| score::token_f1(&gold_tags.collect_vec(), &found_tags.collect_vec())),
        threshold: found.decoder.threshold,
    }
}

/// The position of the best epoch. A tie goes to the later: a run that never scores keeps its most
/// trained weights, and does not stop early.
pub(super) fn best_epoch(epochs: &[EpochRecord], keep: Keep) -> usize {
    epochs.iter().position_max_by(|a, b| a.score(keep).total_cmp(&b.score(keep))).unwrap_or(0)
}
