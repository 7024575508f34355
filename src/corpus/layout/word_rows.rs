//! Tables that give each word a row.

use itertools::Itertools;

use crate::corpus::columns::{self, is_among};
use crate::corpus::input::cells::Cells;
use crate::corpus::input::header::{Columns, Header};
use crate::corpus::input::lines::MOST_LINE_BYTES;
use crate::corpus::input::literal;
use crate::corpus::input::rows::{Buffered, Row, Rows, Table};
use crate::corpus::labels::sentences::Sentences;
use crate::corpus::labels::tags::is_surely_a_tag;
use crate::corpus::labels::word_columns::{Known, SAMPLE_ROWS, WordColumns, has_tags};
use crate::corpus::options::ReadOptions;
use crate::corpus::record::Records;
use crate::diagnostic::Diagnostic;

/// How many rows show whether a table is of this kind.
const FIRST_ROWS: usize = 100;

fn cells_of(row: Row, cells: &Cells, width: usize) -> Vec<&str> {
    (0..width).filter(|_| !row.is_blank).map(|column| cells.get(column).trim_ascii()).collect()
}

fn sample(rows: &Buffered, width: usize) -> Vec<Vec<&str>> {
    rows.ahead.iter().flatten().map(|(row, cells)| cells_of(*row, cells, width)).collect()
}

/// The column of words, if each has a row. It reads ahead in `table` only if the header allows for that.
pub fn word_column(table: Table) -> (Option<usize>, Table) {
    let Columns { text, words, tags, start, span, drug, .. } = table.header.columns;
    let Some(word) = words.or(text.filter(|_| tags.is_some() && start.or(span).or(drug).is_none())) else {
        return (None, table);
    };
    let rows = Buffered::new(table.rows, FIRST_ROWS, MOST_LINE_BYTES);
    let sample = sample(&rows, table.header.names.count());
    let column = |column: usize| sample.iter().filter_map(move |row| row.get(column).copied());
    let mostly = |at: usize, test: fn(&str) -> bool| {
        column(at).filter(|cell| test(cell)).count() * 5 >= column(at).count() * 4
    };
    let are_words = mostly(word, |cell| !cell.contains(' ') && (cell.len() == 1 || !literal::opens(cell)));
    let is_number = |cell: &str| {
        cell.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().is_ok() || cell.is_empty()
    };
    let is_key =
        |text: usize| is_among(table.header.names.get(text), columns::SENTENCE) && mostly(text, is_number);
    let is_of_words = match (words, tags) {
        (Some(_), _) => text.is_none_or(is_key) || has_tags(&sample, word),
        (None, tags) => {
            tags.into_iter().flat_map(column).any(|tag| tag != "O" && is_surely_a_tag(tag))
                && has_tags(&sample, word)
        }
    };
    ((are_words && is_of_words).then_some(word), Table { rows: Box::new(rows), ..table })
}

pub fn parse(
    Table { header, location, rows }: Table,
    word: usize,
    options: &ReadOptions,
) -> Result<Records, Diagnostic> {
    let (width, Header { names, columns, .. }) = (header.names.count(), header);
    let mut rows = Buffered::new(rows, SAMPLE_ROWS, MOST_LINE_BYTES);
    let sample = sample(&rows, width);
    if let (Some(name), None, true) = (&options.tag_column, columns.tags, has_tags(&sample, word)) {
        return Err(Diagnostic::new(format!("there is no column `{name}`")).at(location));
    }
    let id = columns.id.filter(|_| options.id_column.is_some());
    let keys = names.iter().positions(|name| is_among(name, columns::SENTENCE)).filter(|&key| key != word);
    let known = Known {
        word: Some(word),
        tag: columns.tags.filter(|_| options.tag_column.is_some()),
        likely_tag: columns.tags,
        keys: id.into_iter().chain(keys).collect(),
        has_tag_names: !options.tag_names.is_empty(),
    };
    let (mut columns, mut cells) = (WordColumns::choose(&sample, width, known), Cells::default());
    let mut sentences = Sentences::new(&location.path, &options.tag_names);
    columns.prepare(&mut sentences);
    Ok(sentences.records(move |sentences| {
        let Some(row) = rows.next(&mut cells)? else { return Ok(false) };
        columns.feed(row.line, &cells_of(row, &cells, width), sentences);
        if id.is_some() {
            columns.key().clone_into(&mut sentences.record.document.id);
        }
        Ok(true)
    }))
}
