//! What every layout yields: one row, line, object or file about one post.

use serde::Serialize;

use super::document::{Document, Mention};
use super::labels::annotators::Annotation;
use super::labels::votes::Votes;
use crate::diagnostic::{Diagnostic, MOST_SHOWN};

/// The longest text, in code points.
pub const MOST_TEXT_CHARS: usize = 1_000_000;

/// An error is a record whose post could not be read. Later records may still follow it.
pub(super) type Records = Box<dyn Iterator<Item = Result<Record, Diagnostic>> + Send>;

#[derive(Debug, Default)]
pub(super) struct Record {
    /// 0 when the record is a whole file.
    pub line: u64,
    /// Its id is empty when the file gives none. Its mentions are in `labels`.
    pub document: Document,
    /// Records that have no id are one post if they have the same text and the same group.
    pub group: Option<String>,
    pub labels: Labels,
}

/// What a record says of its mentions. Prediction ignores all of it.
#[derive(Debug, Default)]
pub(super) struct Labels {
    /// Whether it was annotated, even if it has no mention.
    pub given: bool,
    /// In any order.
    pub mentions: Vec<Mention>,
    /// Each annotator's mentions, if the file keeps them apart.
    pub annotations: Vec<Annotation>,
    /// The row's cell in a column such as `type`, which may describe its mention or its post.
    pub type_cell: Option<String>,
    pub votes: Option<Box<Votes>>,
    /// Those with no location are at the record's line.
    pub problems: Vec<Diagnostic>,
    pub notes: Vec<Note>,
}

impl Record {
    pub fn new(line: u64, text: String) -> Self {
        Self { line, document: Document { text, ..Document::default() }, ..Self::default() }
    }
}

impl Labels {
    /// Keeps the problem in `result`, if there is one.
    pub fn check<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.fault(problem)).ok()
    }

    pub fn fault(&mut self, problem: Diagnostic) {
        if !self.has_many_problems() {
            self.problems.push(problem);
        }
    }

    /// Whether any more would go unshown, so that they are not worth explaining.
    pub fn has_many_problems(&self) -> bool {
        self.problems.len() >= MOST_SHOWN
    }
}

/// Something that is no error, but that the user should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    NamesNotFound,
    TasksNotAccepted,
    TasksNotAnnotated,
    DiscontinuousMentions,
    EmptySpans,
    OtherTagColumns,
    WordsWithSpaces,
    TextsFromWords,
    TypesOfPosts,
    CellsLikeRows,
    IdsRenamed,
}

impl Note {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NamesNotFound => "names not found in their text, whose posts are not trained on",
            Self::TasksNotAccepted => "rejected or ignored Prodigy tasks left out",
            Self::TasksNotAnnotated => "cancelled or unannotated Label Studio tasks left out",
            Self::DiscontinuousMentions => "discontinuous mentions read as one mention a fragment",
            Self::EmptySpans => "spans left out because they cover no text",
            Self::OtherTagColumns => "mentions left out because they are in another tag column",
            Self::WordsWithSpaces => "lines with extra columns, read as a word with spaces in it",
            Self::TextsFromWords => "texts replaced by their words, which differ from them",
            Self::TypesOfPosts => "mentions labelled DRUG because posts with none have their type too",
            Self::CellsLikeRows => "quoted cells of several lines, which stray quotes could have made",
            Self::IdsRenamed => "ids given a suffix because an earlier file uses them for other texts",
        }
    }

    pub(super) fn leaves_post_out(self) -> bool {
        matches!(self, Self::TasksNotAccepted | Self::TasksNotAnnotated)
    }
}

pub fn check_length(text: &str) -> Result<(), Diagnostic> {
    if text.len() > MOST_TEXT_CHARS && text.chars().count() > MOST_TEXT_CHARS {
        let problem = format!("the text is longer than the limit of {MOST_TEXT_CHARS} characters");
        return Err(Diagnostic::new(problem).help("split it into several texts"));
    }
    Ok(())
}
