//! Finds a table's header by the names in it.

use std::cmp::Reverse;
use std::path::Path;

use super::cells::Cells;
use super::lines::HEAD_LINES;
use crate::corpus::columns::{self, Declared, Names, declared_or, same_name};
use crate::corpus::options::{NameOrNumber, ReadOptions, how_to_set};
use crate::corpus::spreadsheet;
use crate::diagnostic::{Diagnostic, Location};

/// The position of each column that medspan reads. There is always a `text` or a `words`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns {
    pub text: Option<usize>,
    pub id: Option<usize>,
    pub user: Option<usize>,
    pub created_at: Option<usize>,
    pub start: Option<usize>,
    pub end: Option<usize>,
    pub span: Option<usize>,
    pub drug: Option<usize>,
    pub label: Option<usize>,
    /// One of [`columns::TYPE`], if there is no `label`.
    pub type_: Option<usize>,
    pub words: Option<usize>,
    pub tags: Option<usize>,
}

impl Columns {
    fn of<'a>(names: impl Iterator<Item = &'a str> + Clone, options: &ReadOptions) -> Self {
        let find = |known: Names| {
            known.iter().find_map(|known| names.clone().position(|name| same_name(name, known)))
        };
        let numbered = |column: &Option<NameOrNumber>| {
            column.as_ref()?.number()?.checked_sub(1).filter(|&column| column < names.clone().count())
        };
        let declared = Declared::of(options);
        let label = find(declared.label.as_slice()).or_else(|| find(columns::LABEL));
        Self {
            text: find(declared_or(&declared.text, columns::TEXT)),
            id: find(declared_or(&declared.id, columns::ID)),
            user: find(columns::USER),
            created_at: find(columns::CREATED_AT),
            start: find(columns::START),
            end: find(columns::END),
            span: find(columns::SPAN),
            drug: find(columns::DRUG_NAME),
            label,
            type_: find(columns::TYPE).filter(|_| label.is_none()),
            words: find(declared_or(&declared.words, columns::WORDS)).filter(|_| declared.text.is_none()),
            tags: numbered(&options.tag_column).or_else(|| find(declared_or(&declared.tags, columns::TAGS))),
        }
    }

    /// Those whose names could not well mean something else.
    fn used(self) -> impl Iterator<Item = usize> {
        let Self { text, id, user, created_at, start, end, span, drug, label, words, tags, .. } = self;
        let tags = tags.filter(|&tags| words.is_some() && Some(tags) != label);
        [text, id, user, created_at, start, end, span, drug, label, words, tags].into_iter().flatten()
    }

    pub fn count(self) -> usize {
        self.used().count()
    }
}

#[derive(Clone, Debug)]
pub struct Header {
    /// How many rows are above it.
    pub row: usize,
    pub names: Cells,
    pub columns: Columns,
    /// Whether medspan wrote the table for a spreadsheet.
    pub is_own: bool,
    /// Whether it has a `text` column or several known ones, and so is not a row of data.
    pub is_certain: bool,
}

impl Header {
    /// `None` unless `names` could be a header.
    pub fn new(row: usize, names: Cells, is_csv: bool, options: &ReadOptions) -> Option<Self> {
        let is_own = is_csv && spreadsheet::is_own_header(names.iter());
        // What follows medspan's own columns was copied from the input of a prediction.
        let read = if is_own { spreadsheet::HEADER.len() } else { names.count() };
        let columns = Columns::of(names.iter().take(read), options);
        let declared = Declared::of(options);
        let is_named = |column: Option<usize>, name| column.is_some_and(|at| same_name(names.get(at), name));
        let is_certain = columns.count() > 1
            || is_named(columns.text, declared.text.unwrap_or(columns::TEXT[0]))
            || is_named(columns.words, declared.words.unwrap_or(columns::WORDS[0]));
        // A lone `post` or `word` is more likely data, under a header that has none of the usual names.
        let is_plausible = match columns.text {
            Some(_) => is_certain || row == 0,
            None if columns.tags.is_some() || declared.words.is_some() => columns.words.is_some(),
            None => {
                let has_more = names.count() > 1 + usize::from(columns.id.is_some());
                is_named(columns.words, columns::WORDS[0])
                    || (columns.words.is_some() && row == 0 && has_more)
            }
        };
        is_plausible.then_some(Self { row, names, columns, is_own, is_certain })
    }

    /// Of several candidates, the lowest is the header.
    pub fn rank(&self) -> impl Ord + use<> {
        Reverse((self.columns.count(), self.is_certain))
    }

    /// Whether it has words and no text. Beside words, `Sentence #` is a sentence's number.
    pub fn has_only_words(&self) -> bool {
        let Columns { text, words, .. } = self.columns;
        words.is_some() && text.is_none_or(|text| self.names.get(text).contains('#'))
    }

    /// Files that were joined with `cat` repeat their header.
    pub fn is_repeated_by(&self, cells: &Cells) -> bool {
        self.names.count() > 1
            && cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(self.names.iter())
    }

    /// Refuses a header that leaves a column in doubt, or lacks one that the options name.
    pub fn check(&self, options: &ReadOptions) -> Result<(), Diagnostic> {
        let repeated = |name: &&str| self.names.iter().filter(|other| same_name(name, other)).count() > 1;
        if let Some(name) = self.columns.used().map(|column| self.names.get(column)).find(repeated) {
            return Err(
                Diagnostic::new(format!("two columns are named `{name}`")).help("rename or remove one")
            );
        }
        let Columns { id, start, label, .. } = self.columns;
        let missing =
            [(&options.id_column, id.is_none()), (&options.label_column, start.is_some() && label.is_none())];
        match missing.into_iter().find_map(|(name, is_missing)| name.as_ref().filter(|_| is_missing)) {
            Some(name) => Err(Diagnostic::new(format!("no column is named `{name}`"))),
            None => Ok(()),
        }
    }
}

/// Lists no column names, because without a header they would be a post.
pub fn no_header(path: &Path, options: &ReadOptions) -> Diagnostic {
    let name = options.text_column.as_deref().unwrap_or("text");
    let help = format!(
        "add a header row; if the column has another name, {}\n  or: if each word has a row, {}",
        how_to_set("text_column", "NAME"),
        how_to_set("word_column", "NAME"),
    );
    Diagnostic::new(format!("found no header with a `{name}` column in the first {HEAD_LINES} lines"))
        .at(Location::line(path, 1))
        .help(help)
}
