//! Training texts as labelled sequences, and their division among ranks.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::corpus::{Document, Mention};
use crate::manifest::{LossOver, Settings};
use crate::model::Sequence;
use crate::text::{EncodedText, Input, Role, Tag, TagSet};

/// In distillation, the teacher's weight in a labelled text's targets. The gold tags have the rest.
const TEACHERS_SHARE: f32 = 0.5;

/// A text and what is to be learnt from it.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    pub source: Input<'a>,
    pub text: &'a EncodedText,
    /// Gold, or the teacher's if the text has no labels.
    pub mentions: &'a [Mention],
    pub is_labelled: bool,
    /// The teacher's probabilities for each word, if it has read the text.
    pub soft_labels: Option<&'a [f32]>,
}

impl<'a> Example<'a> {
    pub fn labelled(document: &'a Document, text: &'a EncodedText) -> Self {
        Self {
            source: document.into(),
            text,
            mentions: &document.mentions,
            is_labelled: true,
            soft_labels: None,
        }
    }

    /// For each word that has subtokens, whether a mention touches it, and their ids.
    pub fn marked_words(&self) -> impl Iterator<Item = (bool, &'a [u32])> {
        let (mut mentions, mut reach) = (self.mentions.iter().peekable(), 0);
        self.text.subtokens_by_word().map(move |(word, ids)| {
            let begun = mentions.peeking_take_while(|mention| mention.span.start < word.end);
            reach = begun.fold(reach, |reach, mention| reach.max(mention.span.end));
            (word.start < reach, ids)
        })
    }

    /// One sequence for each window.
    pub fn sequences(self, tags: &TagSet, settings: &Settings) -> Vec<Sequence<'a>> {
        let word_tags = tags.tag(&self.text.words, self.mentions);
        // For a subtoken that has a loss: its word, unless it is a special token, and its tag.
        let supervised = |role: &Role| match (*role, settings.loss_over) {
            (Role::First(word), _) | (Role::Continuation(word), LossOver::AllSubtokens) => {
                Some((Some(word as usize), word_tags[word as usize]))
            }
            (Role::Special, LossOver::AllSubtokens) => Some((None, Tag::OUTSIDE)),
            _ => None,
        };
        let sequences = self.text.windows.iter().map(|window| {
            let taught = window.roles.iter().filter(|_| settings.teacher.is_some()).filter_map(supervised);
            Sequence {
                ids: &window.ids,
                labels: window.roles.iter().map(|role| Some(supervised(role)?.1)).collect(),
                targets: taught.flat_map(|(word, tag)| self.targets(word, tag, tags.count())).collect(),
            }
        });
        sequences.collect()
    }

    fn targets(self, word: Option<usize>, own: Tag, width: usize) -> impl Iterator<Item = f32> {
        let soft_labels = self.soft_labels.zip(word).map(|(soft_labels, word)| &soft_labels[word * width..]);
        let share = if self.is_labelled { TEACHERS_SHARE } else { 1.0 };
        (0..width).map(move |tag| {
            let gold = f32::from(tag == own.index());
            soft_labels.map_or(gold, |soft_labels| share * soft_labels[tag] + (1.0 - share) * gold)
        })
    }
}

/// One rank's sequences, longest first. Ranks get about as many subtokens each, and some may get none.
pub(super) fn shard<'s, 'a>(
    sequences: &'s [Sequence<'a>],
    rank: usize,
    ranks: usize,
) -> Vec<&'s Sequence<'a>> {
    let mut loads = vec![0; ranks];
    let longest_first = sequences.iter().sorted_by_key(|sequence| Reverse(sequence.ids.len()));
    let is_own = |sequence: &&Sequence| {
        let lightest = loads.iter().position_min().expect("a group has ranks");
        loads[lightest] += sequence.ids.len();
        lightest == rank
    };
    longest_first.filter(is_own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::CharSpan;
    use crate::manifest::Recipe;
    use crate::text::Window;

    #[test]
    fn the_recipe_decides_which_subtokens_carry_the_loss() {
        let words = vec![CharSpan { start: 0, end: 4 }, CharSpan { start: 5, end: 11 }];
        let roles = vec![Role::Special, Role::Context, Role::First(1), Role::Continuation(1), Role::Special];
        let mentions = [Mention { span: words[1], label: "DRUG".into() }];
        let text = EncodedText { words, windows: vec![Window { ids: vec![0; 5], roles }] };
        let example = Example {
            source: Input::default(),
            text: &text,
            mentions: &mentions,
            is_labelled: true,
            soft_labels: None,
        };
        let sequence = |example: Example, loss_over, teacher: Option<&str>| {
            let settings =
                Settings { loss_over, teacher: teacher.map(String::from), ..Recipe::Default.settings() };
            let Sequence { labels, targets, .. } =
                example.sequences(&TagSet::new(["DRUG"]), &settings).remove(0);
            (labels, targets)
        };
        let labels = |over| sequence(example, over, None).0;
        let (outside, begin) = (Some(Tag::OUTSIDE), Some(Tag::begin(0)));
        assert_eq!(labels(LossOver::FirstSubtokens), [None, None, begin, None, None]);
        assert_eq!(labels(LossOver::AllSubtokens), [outside, None, begin, begin, outside]);

        // A student learns the teacher's probabilities, mixed with gold where there is any.
        let taught = Example { soft_labels: Some(&[1.0, 0.0, 0.0, 0.5, 0.25, 0.25]), ..example };
        let targets = |example| sequence(example, LossOver::FirstSubtokens, Some("teacher")).1;
        assert_eq!(targets(Example { is_labelled: false, ..taught }), [0.5, 0.25, 0.25]);
        assert_eq!(targets(taught), [0.25, 0.625, 0.125]);
        assert_eq!(targets(example), [0.0, 1.0, 0.0]);
        assert!(sequence(taught, LossOver::FirstSubtokens, None).1.is_empty());
    }
}
