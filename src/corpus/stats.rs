//! What a corpus holds: its labels, its overlapping mentions, and texts that occur twice.

use foldhash::HashSet;
use rayon::prelude::*;

use super::{Corpus, Document, copy_key};

impl Corpus {
    /// The label of every mention.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().flat_map(|document| &document.mentions).map(|mention| mention.label.as_str())
    }

    /// How many posts list a drug name that is not in their text. Training leaves them out.
    pub fn posts_with_name_not_found(&self) -> usize {
        self.documents.iter().filter(|document| document.name_not_found).count()
    }

    /// How many brat texts have no `.ann`, and are taken as negatives.
    pub fn texts_without_ann(&self) -> usize {
        self.documents.iter().filter(|document| document.no_ann_file).count()
    }

    /// How many mentions overlap an earlier one of their text.
    pub fn overlapping_mentions(&self) -> usize {
        self.documents.iter().map(Document::overlapping_mentions).sum()
    }
}

impl Document {
    /// How many of its mentions overlap an earlier one.
    pub fn overlapping_mentions(&self) -> usize {
        let mut reach = 0;
        let overlapping = self.mentions.iter().filter(|mention| {
            let overlaps = mention.span.start < reach;
            reach = reach.max(mention.span.end);
            overlaps
        });
        overlapping.count()
    }
}

/// How many documents repeat the text of an earlier one, compared as in [`shared_texts`].
pub fn repeated_texts(documents: &[Document]) -> usize {
    let mut known = HashSet::default();
    keys(documents).filter(|key| !known.insert(*key)).count()
}

/// How many documents of `b` have a text that is also in `a`, or a copy of one by [`copy_key`].
pub fn shared_texts(a: &[Document], b: &[Document]) -> usize {
    if a.is_empty() {
        return 0;
    }
    let known: HashSet<u64> = keys(a).collect();
    keys(b).filter(|key| known.contains(key)).count()
}

fn keys(documents: &[Document]) -> impl Iterator<Item = u64> {
    documents.par_iter().filter_map(copy_key).collect::<Vec<_>>().into_iter()
}
