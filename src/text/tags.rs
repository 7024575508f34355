//! B/I/O tags: from mentions to one tag a word, and back.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::corpus::{CharSpan, Mention};

/// A position in a [`TagSet`]: O first, then B and I for each label in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u16);

impl Tag {
    pub const OUTSIDE: Self = Self(0);

    pub fn begin(label: usize) -> Self {
        Self(2 * label as u16 + 1)
    }

    pub fn inside(label: usize) -> Self {
        Self(2 * label as u16 + 2)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn is_inside(self) -> bool {
        self.label().is_some_and(|label| self == Self::inside(label))
    }

    /// The position of this tag's label in [`TagSet::labels`].
    pub fn label(self) -> Option<usize> {
        self.index().checked_sub(1).map(|index| index / 2)
    }

    /// The likeliest tag; the earlier one on a tie.
    pub fn likeliest(probabilities: &[f32]) -> Self {
        let better =
            |best: usize, next: usize| if probabilities[next] > probabilities[best] { next } else { best };
        Self((1..probabilities.len()).fold(0, better) as u16)
    }
}

/// The tags of a set of labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TagSet {
    labels: Vec<String>,
}

impl TagSet {
    /// More labels than this mean that a file's label column holds something else.
    pub const MOST_LABELS: usize = 1000;

    pub fn new<'a>(labels: impl IntoIterator<Item = &'a str>) -> Self {
        Self { labels: labels.into_iter().unique().sorted().map(str::to_owned).collect() }
    }

    /// Sorted.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The number of tags.
    pub fn count(&self) -> usize {
        2 * self.labels.len() + 1
    }

    /// `O`, `B-DRUG`, `I-DRUG` and so on, in tag order.
    pub fn names(&self) -> Vec<String> {
        let labelled = self.labels.iter().flat_map(|label| [format!("B-{label}"), format!("I-{label}")]);
        std::iter::once("O".to_owned()).chain(labelled).collect()
    }

    /// Tags every word that a mention touches.
    ///
    /// Of mentions that share a word, the earliest is kept, and of those that start together the
    /// longest; the others are left out whole. So are mentions whose label is not in this set.
    pub fn tag(&self, words: &[CharSpan], mentions: &[Mention]) -> Vec<Tag> {
        let mut tags = vec![Tag::OUTSIDE; words.len()];
        let mut free = 0;
        for Mention { span, label } in
            mentions.iter().sorted_by_key(|m| (m.span.start, std::cmp::Reverse(m.span.end)))
        {
            let first = words.partition_point(|word| word.end <= span.start);
            let end = words.partition_point(|word| word.start < span.end);
            if let (Ok(label), true) = (self.labels.binary_search(label), free <= first && first < end) {
                tags[first] = Tag::begin(label);
                tags[first + 1..end].fill(Tag::inside(label));
                free = end;
            }
        }
        tags
    }

    /// How many of the sorted `mentions` the tags of these `words` give back exactly.
    pub fn expressed(&self, words: &[CharSpan], mentions: &[Mention]) -> usize {
        let spelled = self.decode(words, self.tag(words, mentions));
        spelled.iter().filter(|mention| mentions.binary_search(mention).is_ok()).count()
    }

    /// The mentions that `tags` spell. An I that continues nothing starts a mention.
    pub fn decode(&self, words: &[CharSpan], tags: impl IntoIterator<Item = Tag>) -> Vec<Mention> {
        let mut mentions: Vec<Mention> = Vec::new();
        let mut open = None;
        for (word, tag) in words.iter().zip(tags) {
            match (tag.label(), mentions.last_mut()) {
                (Some(label), Some(last)) if open == Some(label) && tag == Tag::inside(label) => {
                    last.span.end = word.end
                }
                (Some(label), _) => mentions.push(Mention { span: *word, label: self.labels[label].clone() }),
                (None, _) => {}
            }
            open = tag.label();
        }
        mentions
    }
}
