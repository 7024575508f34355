//! Documents and their mentions, as every file format yields them.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// The file's own words, in order, if it gave words with tags. `None` for raw text.
    /// No word is empty, but one may hold white space, as `New York` does in some corpora.
    pub words: Option<Vec<CharSpan>>,
    pub user: Option<String>,
    pub created_at: Option<String>,
    /// The file lists a drug name that is not in the text. A mention may be missing, so training leaves it out.
    pub name_not_found: bool,
    /// It is a brat text with no `.ann` in a labelled folder, and is taken to have no mention.
    pub no_ann_file: bool,
    /// The input's other columns or keys, which predictions keep. Only [`super::stream`] fills them.
    pub other_columns: Vec<(String, Value)>,
}

/// The part of `text` that each span covers, or `None` if one runs past the end. It reads `text` once.
pub fn texts_of(text: &str, spans: impl IntoIterator<Item = CharSpan>) -> Option<Vec<&str>> {
    let bytes: Vec<usize> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    let text_of = |span: CharSpan| text.get(*bytes.get(span.start as usize)?..*bytes.get(span.end as usize)?);
    spans.into_iter().map(text_of).collect()
}

impl Document {
    pub fn texts_of(&self, spans: impl IntoIterator<Item = CharSpan>) -> Option<Vec<&str>> {
        texts_of(&self.text, spans)
    }

    pub(super) fn mention_texts(&self) -> Result<Vec<&str>> {
        let texts = self.texts_of(self.mentions.iter().map(|mention| mention.span));
        texts.with_context(|| format!("a mention lies outside text {}", self.id))
    }
}

/// The documents of one or more files, in order of first appearance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Corpus {
    pub documents: Vec<Document>,
    /// Whether the files were annotated. An annotated corpus may still have no mention.
    pub labelled: bool,
}
