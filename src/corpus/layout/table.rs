//! Posts from a table's rows: the BioCreative layout, and any other with a column of texts or of words.

use std::path::PathBuf;

use foldhash::HashSet;
use serde_json::Value;

use super::annotations::Annotations;
use super::tag_list::spells_tags;
use super::{label_studio, word_rows};
use crate::corpus::columns::Object;
use crate::corpus::input::cells::Cells;
use crate::corpus::input::header::{Columns, Header};
use crate::corpus::input::literal;
use crate::corpus::input::rows::{Row, Table};
use crate::corpus::labels::spans::MentionRow;
use crate::corpus::options::ReadOptions;
use crate::corpus::record::{Note, Record, Records};
use crate::corpus::spreadsheet;
use crate::diagnostic::{Diagnostic, Location};

/// `keeps_columns` fills each document's `other_columns`.
pub fn parse(table: Table, options: &ReadOptions, keeps_columns: bool) -> Result<Records, Diagnostic> {
    table.header.check(options).map_err(|problem| problem.at(table.location.clone()))?;
    let (word, table) = word_rows::word_column(table);
    if let Some(word) = word {
        return word_rows::parse(table, word, options);
    }
    let Table { header, location, mut rows } = table;
    let (mut reader, mut cells) =
        (Reader::new(header, location.path, options, keeps_columns), Cells::default());
    Ok(Box::new(std::iter::from_fn(move || {
        let row = std::iter::from_fn(|| rows.next(&mut cells).transpose())
            .find(|row| !row.as_ref().is_ok_and(|row| row.is_blank))?;
        Some(row.and_then(|row| {
            reader.record(row, &cells).map_err(|problem| problem.at(Location::line(&reader.path, row.line)))
        }))
    })))
}

struct Reader {
    path: PathBuf,
    header: Header,
    /// The header's, made unique.
    names: Vec<String>,
    /// The columns that predictions keep.
    others: Vec<usize>,
    /// Whether every row has its labels in lists, if it has any.
    has_lists: bool,
    annotations: Annotations,
}

impl Reader {
    fn new(mut header: Header, path: PathBuf, options: &ReadOptions, keeps_columns: bool) -> Self {
        let mut taken = HashSet::default();
        let names = header.names.iter().map(str::trim).zip(1..).map(|(name, number)| {
            let name = if header.is_own { spreadsheet::unguard(name) } else { name };
            if !name.is_empty() && taken.insert(name) { name.to_owned() } else { format!("column_{number}") }
        });
        let names: Vec<String> = names.collect();
        let Columns { text, id, user, created_at, start, end, span, drug, label, type_, words, .. } =
            header.columns;
        let has_offsets = start.is_some() && end.is_some();
        let confidence = header.is_own.then_some(spreadsheet::HEADER.len());
        let of_mention =
            [start, end, span, drug, label, type_, confidence].into_iter().filter(|_| has_offsets);
        let used: Vec<usize> = [text, id, user, created_at].into_iter().chain(of_mention).flatten().collect();
        let others = (0..names.len()).filter(|column| keeps_columns && !used.contains(column)).collect();
        // Beside typed spans, `drug` is the post's topic, as in SMM4H's adverse reactions.
        header.columns.drug = drug.filter(|_| type_.is_none() || !has_offsets);
        let is_export = label_studio::COLUMNS.iter().all(|column| names.iter().any(|name| name == column));
        let has_lists = text.is_none()
            || (!has_offsets && (words.is_some() || is_export || options.tag_column.is_some()));
        Self {
            path,
            header,
            names,
            others,
            has_lists,
            annotations: Annotations::new(options, Default::default()),
        }
    }

    fn record(&mut self, row: Row, cells: &Cells) -> Result<Record, Diagnostic> {
        let (columns, is_own) = (self.header.columns, self.header.is_own);
        let cell = |column: Option<usize>| {
            let cell = column.map_or("", |column| cells.get(column));
            if is_own { spreadsheet::unguard(cell) } else { cell }
        };
        let text = cell(columns.text);
        let mut record = Record::new(row.line, text.to_owned());
        let optional = |column| Some(cell(column).trim()).filter(|cell| !matches!(*cell, "" | "-"));
        record.document.user = optional(columns.user).map(str::to_owned);
        record.document.created_at = optional(columns.created_at).map(str::to_owned);
        record.document.id = cell(columns.id).trim().to_owned();
        if columns.id.is_some() && record.document.id.is_empty() {
            return Err(Diagnostic::new("the row has no id").help("give every row its post's id"));
        }
        let named = |column: usize| (self.names[column].clone(), Value::from(cell(Some(column))));
        record.document.other_columns = self.others.iter().copied().map(named).collect();

        let is_list = |column: usize| {
            let cell = cells.get(column);
            Some(column) != columns.text
                && (literal::opens(cell) || (Some(column) == columns.tags && spells_tags(cell)))
        };
        let has_lists = self.has_lists || (columns.start.is_none() && (0..cells.count()).any(is_list));
        let object: Option<Object> = has_lists.then(|| (0..self.names.len()).map(named).collect());
        if let Some(object) = &object {
            self.annotations.read(object, columns.text.map(|text| self.names[text].as_str()), &mut record)?;
            if let (Some(text), true) = (columns.text, record.labels.notes.contains(&Note::TextsFromWords)) {
                record.document.other_columns.push(named(text));
            }
        }
        if columns.text.is_some() && !record.labels.given && record.labels.notes.is_empty() {
            let [start, end, span, drug, label] =
                [columns.start, columns.end, columns.span, columns.drug, columns.label].map(cell);
            let type_ = (columns.type_.map_or("", |column| &self.names[column]), cell(columns.type_));
            let lead = columns.text.map_or(0, |column| cells.get(column).len()) - text.len();
            MentionRow { start, end, span, drug, label, type_, lead }
                .add_to(&mut record, &self.annotations.options);
        }
        object.iter().for_each(|object| label_studio::read_annotator(object, &mut record));
        record.labels.notes.extend(row.note);
        Ok(record)
    }
}
