//! The weighted mean of word probabilities.

use anyhow::{Result, ensure};

use super::Predictions;
use crate::corpus::Mention;
use crate::text::{Decoder, WordProbabilities};

/// The weighted mean of the probabilities, and of their decoders. Every weight must be above 0.
pub(super) fn blend(members: &[(f64, &WordProbabilities)]) -> Result<WordProbabilities> {
    let (weights, members): (Vec<f64>, Vec<&WordProbabilities>) = members.iter().copied().unzip();
    check_alike(&members)?;
    let (mut mean, shares) = (members[0].clone(), shares(&weights));
    mix(&shares, members.iter().map(|member| &member.values[..]), &mut mean.values);
    mean.decoder = Decoder::mixed(&shares, members.iter().map(|member| member.decoder));
    Ok(mean)
}

pub(super) fn mean(members: &[(f64, &WordProbabilities)]) -> Result<Predictions> {
    let mixed = blend(members)?;
    let mentions_of = |text: usize| {
        let (words, values, tags) = (mixed.words_of(text), mixed.values_of(text), mixed.tags_of(text));
        let with_confidence = |mention: Mention| {
            let start = words.partition_point(|word| word.start < mention.span.start);
            let end = words.partition_point(|word| word.end <= mention.span.end).max(start + 1);
            let sum: f32 =
                (start..end).map(|word| values[word * mixed.tags.count() + tags[word].index()]).sum();
            (mention, (sum / (end - start) as f32).min(1.0))
        };
        mixed.tags.decode(words, tags.iter().copied()).into_iter().map(with_confidence).collect()
    };
    Ok((0..mixed.texts()).map(mentions_of).collect())
}

pub(super) fn check_alike(members: &[&WordProbabilities]) -> Result<()> {
    for pair in members.windows(2) {
        ensure!(pair[0].tags == pair[1].tags, "members with different labels cannot be averaged");
        ensure!(
            pair[0].bounds == pair[1].bounds && pair[0].words == pair[1].words,
            "members that split words differently cannot be averaged"
        );
    }
    Ok(())
}

/// `weights` scaled to add up to 1. A lone member's share is exactly 1.
pub(super) fn shares(weights: &[f64]) -> Vec<f32> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| (weight / total) as f32).collect()
}

/// Sets `mixed` to the sum of each member's values times its share, taken in the members' order.
///
/// The search for weights uses this too, which is why it agrees with the mean to the last bit.
pub(super) fn mix<'a>(shares: &[f32], members: impl Iterator<Item = &'a [f32]>, mixed: &mut Vec<f32>) {
    mixed.clear();
    for (share, values) in shares.iter().zip(members).filter(|(share, _)| **share > 0.0) {
        mixed.resize(values.len(), 0.0);
        for (sum, value) in mixed.iter_mut().zip(values) {
            *sum += share * value;
        }
    }
}
