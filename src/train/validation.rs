//! Scores epochs on the validation texts: each one's threshold and scores, and which is the best.

use anyhow::Result;
use itertools::Itertools;

use super::{Training, scoring};
use crate::manifest::{Keep, Threshold};
use crate::model::Tagger;
use crate::predict::Readers;
use crate::store::EpochRecord;
use crate::text::{Decoder, WordProbabilities};
use crate::{ensemble, score};

/// The probabilities of the validation texts, with the run's decoder but for a threshold that is yet to be chosen. Collective.
pub(super) fn read_validation(
    setup: &Training,
    tagger: &Tagger,
    readers: &Readers,
) -> Result<WordProbabilities> {
    let texts = setup.validation.iter().map(|example| example.text).collect_vec();
    let thresholds = match setup.settings.threshold {
        Threshold::Fixed(threshold) => vec![threshold as f32],
        Threshold::Chosen(_) => ensemble::thresholds().to_vec(),
    };
    let decoder = Decoder { decoding: setup.settings.decoding, threshold: thresholds[0] };
    let is_in_doubt = |found: &WordProbabilities, text, margin| {
        found.tags_are_in_doubt_at(thresholds.iter().copied(), text, margin)
    };
    scoring::probabilities((setup, tagger), &texts, (decoder, &is_in_doubt), readers)
}

/// Scores an epoch from what [`read_validation`] found, and chooses its threshold if the run does.
pub(super) fn score_epoch(setup: &Training, found: &mut WordProbabilities, train_loss: f64) -> EpochRecord {
    let Training { tags, validation, settings, .. } = setup;
    let gold = validation.iter().map(|example| example.mentions).collect_vec();
    if let Threshold::Chosen(_) = settings.threshold {
        ensemble::choose_threshold(found, &gold);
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
