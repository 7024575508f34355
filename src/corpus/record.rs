//! What every parser yields: one row, line or file about one post.

use serde::Serialize;

use super::Document;
use crate::diagnostic::Diagnostic;

/// The longest text, in code points.
pub const MOST_TEXT_CHARS: usize = 1_000_000;

/// An error is a record whose post could not be read. Later records may still follow it.
pub(super) type Records = Box<dyn Iterator<Item = Result<Record, Diagnostic>> + Send>;

#[derive(Debug, Default)]
pub(super) struct Record {
    /// 0 when the record is a whole file.
    pub line: u64,
    /// Its id is empty when the file gives none, and its mentions are in any order.
    pub document: Document,
    /// Whether it was annotated, even if it has no mention.
    pub labelled: bool,
    /// Whether it is one mention's row, so that other rows with its text are the same post.
    pub is_mention_row: bool,
    /// Faults in its labels, which do not matter to prediction.
    pub problems: Vec<Diagnostic>,
    pub notes: Vec<Note>,
}

impl Record {
    pub fn new(line: u64, text: String) -> Self {
        Self { line, document: Document { text, ..Document::default() }, ..Self::default() }
    }
}

/// Something that is no error, but that the user should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    NamesNotFound,
    TasksNotAccepted,
    DiscontinuousMentions,
    CellsLikeRows,
    IdsRenamed,
}

impl Note {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NamesNotFound => "names not found in their text",
            Self::TasksNotAccepted => "rejected or ignored Prodigy tasks left out",
            Self::DiscontinuousMentions => "discontinuous mentions read as one mention a fragment",
            Self::CellsLikeRows => "quoted cells of several lines, which stray quotes could have made",
            Self::IdsRenamed => "ids given a suffix because an earlier file uses them for other texts",
        }
    }
}

pub fn check_length(text: &str) -> Result<(), Diagnostic> {
    if text.len() > MOST_TEXT_CHARS && text.chars().count() > MOST_TEXT_CHARS {
        let problem = format!("the text is longer than the limit of {MOST_TEXT_CHARS} characters");
        return Err(Diagnostic::new(problem).help("split it into several texts"));
    }
    Ok(())
}
