//! The names that columns and JSON keys go by, and finding a table's header by them.

use std::cmp::Reverse;

use itertools::Itertools;

use super::cells::{Cells, Dialect};
use super::options::ReadOptions;

// In each list, an earlier name wins over a later one.
const TEXT: &[&str] =
    &["text", "full_text", "tweet_text", "tweet", "post", "body", "content", "message", "sentence"];
const ID: &[&str] = &["tweet_id", "id_str", "id", "post_id", "doc_id", "document_id", "text_id"];
pub(super) const USER: &[&str] = &["user_id", "author_id", "user", "author", "username"];
pub(super) const CREATED_AT: &[&str] = &["created_at"];
pub(super) const START: &[&str] = &["start", "start_offset", "span_start", "begin"];
pub(super) const END: &[&str] = &["end", "end_offset", "span_end"];
pub(super) const LABEL: &[&str] = &["label", "entity_type"];
const SPAN: &[&str] = &["span", "span_text", "extraction", "mention"];
const DRUG_NAME: &[&str] = &["drug_name_extracted", "drug", "drugs", "drug_name", "drug_names", "medication"];

pub(super) fn text_names(options: &ReadOptions) -> Vec<&str> {
    options.text_column.as_deref().map_or(TEXT.to_vec(), |name| vec![name])
}

pub(super) fn id_names(options: &ReadOptions) -> Vec<&str> {
    options.id_column.as_deref().map_or(ID.to_vec(), |name| vec![name])
}

/// Ignores letter case, spaces and punctuation, so that `Tweet ID` is `tweet_id`.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    a == b || letters(a).eq(letters(b))
}

/// The position of each column that medspan reads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Columns {
    pub text: usize,
    pub id: Option<usize>,
    pub user: Option<usize>,
    pub created_at: Option<usize>,
    pub start: Option<usize>,
    pub end: Option<usize>,
    pub span: Option<usize>,
    pub drug: Option<usize>,
    pub label: Option<usize>,
}

impl Columns {
    fn of(names: &Cells, options: &ReadOptions) -> Option<Self> {
        let find = |known: &[&str]| {
            known.iter().find_map(|known| names.iter().position(|name| same_name(name, known)))
        };
        Some(Self {
            text: find(&text_names(options))?,
            id: find(&id_names(options)),
            user: find(USER),
            created_at: find(CREATED_AT),
            start: find(START),
            end: find(END),
            span: find(SPAN),
            drug: find(DRUG_NAME),
            label: find(LABEL),
        })
    }

    /// Ignores every column but the text.
    pub fn only_text(self) -> Self {
        let [id, user, created_at, start, end, span, drug, label] = [None; 8];
        Self { text: self.text, id, user, created_at, start, end, span, drug, label }
    }

    fn used(self) -> impl Iterator<Item = usize> {
        let Self { text, id, user, created_at, start, end, span, drug, label } = self;
        [Some(text), id, user, created_at, start, end, span, drug, label].into_iter().flatten()
    }

    pub fn count(self) -> usize {
        self.used().count()
    }
}

#[derive(Debug)]
pub(super) struct Header {
    /// How many lines are above it.
    pub row: usize,
    pub dialect: Dialect,
    pub names: Cells,
    pub columns: Columns,
}

impl Header {
    /// The line and delimiter that name a text column and the most others.
    pub fn find(head: &[&str], options: &ReadOptions) -> Option<Self> {
        let delimiters = [Some('\t'), Some(','), Some(';'), Some('|'), None];
        let candidates = head.iter().enumerate().cartesian_product(delimiters);
        let headers =
            candidates.filter_map(|((row, line), delimiter)| Self::at(row, line, delimiter, options));
        // Further down, a lone `post` or `message` is more likely data under a header we do not know.
        let plausible = headers.filter(|header| header.row == 0 || header.is_certain(options));
        plausible.min_by_key(|header| Reverse((header.columns.count(), header.is_certain(options))))
    }

    fn at(row: usize, line: &str, delimiter: Option<char>, options: &ReadOptions) -> Option<Self> {
        let padded =
            delimiter.is_some_and(|d| d != '\t' && line.split(d).skip(1).all(|name| name.starts_with(' ')));
        let dialect = Dialect { delimiter, quoted: !options.literal_quotes, padded };
        let names = Cells::of(line, dialect).filter(|names| delimiter.is_none() || names.count() > 1)?;
        let columns = Columns::of(&names, options).filter(|_| !line.contains('\r'))?;
        Some(Self { row, dialect, names, columns })
    }

    /// Whether it has a `text` column or several known ones, and so is not a row of data.
    pub fn is_certain(&self, options: &ReadOptions) -> bool {
        self.columns.count() > 1 || same_name(self.names.get(self.columns.text), text_names(options)[0])
    }

    /// The name of a column that medspan reads, if another column has it too.
    pub fn repeated_name(&self) -> Option<&str> {
        let repeated = |name: &&str| self.names.iter().filter(|other| same_name(name, other)).count() > 1;
        self.columns.used().map(|column| self.names.get(column)).find(repeated)
    }
}
