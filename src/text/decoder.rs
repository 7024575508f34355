//! How a text's word probabilities become its tags: which sequence, and which of its mentions stay.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Tag;

/// How each word's tag is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decoding {
    /// The likeliest of each word. An I that continues nothing starts a mention.
    #[default]
    Argmax,
    /// The likeliest sequence in which every I continues a mention.
    Viterbi,
}

/// A way of choosing tags, and the least probability of a mention that is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decoder {
    pub decoding: Decoding,
    pub threshold: f32,
}

impl Decoder {
    /// Whether each word's tag depends on that word alone.
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The decoder of a mean with these shares: Viterbi if any member's is, and the mean threshold.
    pub fn mixed(shares: &[f32], members: impl IntoIterator<Item = Self>) -> Self {
        let members = shares.iter().zip(members).filter(|(share, _)| **share > 0.0);
        members.fold(Self::default(), |mixed, (share, member)| Self {
            decoding: mixed.decoding.max(member.decoding),
            threshold: mixed.threshold + share * member.threshold,
        })
    }

    /// Sets `tags` to those of a text that has `width` probabilities for each word.
    pub fn tag(self, values: &[f32], width: usize, tags: &mut Vec<Tag>) {
        tags.clear();
        tags.extend(values.chunks_exact(width).map(Tag::likeliest));
        if self.decoding == Decoding::Viterbi && !is_valid(tags) {
            viterbi(values, width, tags);
        }
        if self.threshold > 0.0 {
            drop_unlikely(values, width, self.threshold, tags);
        }
    }
}

fn is_valid(tags: &[Tag]) -> bool {
    let before = [&Tag::OUTSIDE].into_iter().chain(tags);
    before.zip(tags).all(|(before, tag)| !tag.is_inside() || before.label() == tag.label())
}

fn viterbi(values: &[f32], width: usize, tags: &mut [Tag]) {
    // Row w + 1 has the log probability of the best sequence that ends in each tag at word w.
    let mut best = vec![f32::NEG_INFINITY; values.len() + width];
    best[Tag::OUTSIDE.index()] = 0.0;
    let before = |tag: Tag, row: &[f32], leader: Tag| match tag.label().filter(|_| tag.is_inside()) {
        Some(label) if row[tag.index()] <= row[Tag::begin(label).index()] => Tag::begin(label),
        Some(_) => tag,
        None => leader,
    };
    for (word, values) in values.chunks_exact(width).enumerate() {
        let (row, next) = best[word * width..].split_at_mut(width);
        let leader = Tag::likeliest(row);
        for (tag, value) in (0..).map(Tag).zip(values) {
            next[tag.index()] = row[before(tag, row, leader).index()] + value.max(f32::MIN_POSITIVE).ln();
        }
    }
    let mut tag = Tag::likeliest(&best[values.len()..]);
    for (chosen, row) in tags.iter_mut().zip(best[..values.len()].chunks_exact(width)).rev() {
        (*chosen, tag) = (tag, before(tag, row, Tag::likeliest(row)));
    }
}

/// A mention's probability is that of all its tags, and of the next word not continuing it. So a
/// mention whose edges are in doubt is unlikely, however sure it is that something is there.
fn drop_unlikely(values: &[f32], width: usize, threshold: f32, tags: &mut [Tag]) {
    let mut start = 0;
    while start < tags.len() {
        let mut end = start + 1;
        if let Some(inside) = tags[start].label().map(Tag::inside) {
            end += tags[end..].iter().take_while(|&&tag| tag == inside).count();
            let own: f32 = (start..end).map(|word| values[word * width + tags[word].index()]).product();
            if own * (1.0 - values.get(end * width + inside.index()).unwrap_or(&0.0)) < threshold {
                tags[start..end].fill(Tag::OUTSIDE);
            }
        }
        start = end;
    }
}
