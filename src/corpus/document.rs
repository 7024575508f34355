//! Documents and their mentions, as every file format yields them.

use serde::{Deserialize, Serialize};

/// The one label of corpora that name none, such as those in the BioCreative layout.
pub const DRUG: &str = "DRUG";

/// A stretch of text in Unicode code points from 0, end exclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CharSpan {
    /// The first code point.
    pub start: u32,
    /// The code point after the last.
    pub end: u32,
}

impl CharSpan {
    /// The part of `text` that this span covers, or `None` if it runs past the end.
    pub fn of(self, text: &str) -> Option<&str> {
        let boundaries = || text.char_indices().map(|(byte, _)| byte).chain([text.len()]);
        text.get(boundaries().nth(self.start as usize)?..boundaries().nth(self.end as usize)?)
    }
}

/// A labelled span of a document's original text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mention {
    /// Where it lies.
    #[serde(flatten)]
    pub span: CharSpan,
    /// What it is, such as `DRUG`.
    pub label: String,
}

/// One post.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    pub id: String,
    pub text: String,
    /// Sorted and without repeats. They may overlap.
    pub mentions: Vec<Mention>,
    pub user: Option<String>,
    pub created_at: Option<String>,
}

/// The documents of one or more files, in order of first appearance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Corpus {
    pub documents: Vec<Document>,
    /// Whether the files were annotated. An annotated corpus may still have no mention.
    pub labelled: bool,
}
