//! What a corpus holds: its labels, its overlapping mentions, and texts that occur twice.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::{Corpus, Document};

impl Corpus {
    /// The label of every mention.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().flat_map(|document| &document.mentions).map(|mention| mention.label.as_str())
    }

    /// How many mentions overlap an earlier one of their text.
    pub fn overlapping_mentions(&self) -> usize {
        let overlapping = |document: &Document| {
            let mut reach = 0;
            let spans = document.mentions.iter().map(|mention| mention.span);
            let overlaps = spans.filter(|span| {
                let overlaps = span.start < reach;
                reach = reach.max(span.end);
                overlaps
            });
            overlaps.count()
        };
        self.documents.iter().map(overlapping).sum()
    }
}

/// How many documents repeat the text of an earlier one, compared as in [`shared_texts`].
pub fn repeated_texts(documents: &[Document]) -> usize {
    let mut known = HashSet::default();
    keys(documents).filter(|key| !known.insert(*key)).count()
}

/// How many documents of `b` have a text that is also in `a`. Case and spacing are ignored, and
/// empty texts never count.
pub fn shared_texts(a: &[Document], b: &[Document]) -> usize {
    if a.is_empty() {
        return 0;
    }
    let known: HashSet<u64> = keys(a).collect();
    keys(b).filter(|key| known.contains(key)).count()
}

/// A hash of each text's words in lower case. At 64 bits, a chance match among millions is negligible.
fn keys(documents: &[Document]) -> impl Iterator<Item = u64> {
    let key = |document: &Document| {
        let (mut hasher, text) = (FixedState::default().build_hasher(), document.text.to_lowercase());
        text.split_whitespace().for_each(|word| word.hash(&mut hasher));
        (!text.trim().is_empty()).then(|| hasher.finish())
    };
    documents.par_iter().filter_map(key).collect::<Vec<_>>().into_iter()
}
