//! Column files such as CoNLL: one word a line, and a blank line between texts.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::corpus::columns::{self, declared_or, is_among, same_name};
use crate::corpus::input::lines::Lines;
use crate::corpus::labels::sentences::Sentences;
use crate::corpus::labels::tags::{Form, is_surely_a_tag};
use crate::corpus::labels::word_columns::{Known, SAMPLE_ROWS, WordColumns};
use crate::corpus::options::{NameOrNumber, ReadOptions};
use crate::corpus::record::{Note, Records};
use crate::diagnostic::{Diagnostic, Location};

const DOCUMENT_MARK: &str = "-DOCSTART-";

/// Tabs separate a line's cells if it has any, and otherwise spaces do. A line between texts has none.
fn cells(line: &str) -> Vec<&str> {
    let line = line.trim_ascii_end();
    let cells = match line.contains('\t') {
        true => line.split('\t').map(str::trim_ascii).collect_vec(),
        false => line.split_ascii_whitespace().collect_vec(),
    };
    if cells.iter().take(2).contains(&DOCUMENT_MARK) { Vec::new() } else { cells }
}

/// The rows of the lines that cannot be comments, and the commonest number of cells in them.
fn sample<'a>(lines: &[&'a str]) -> (Vec<Vec<&'a str>>, usize) {
    let without = |comment: &str| {
        lines.iter().filter(|line| !line.starts_with(comment)).map(|line| cells(line)).collect_vec()
    };
    let mut rows = without("#");
    if rows.iter().all(Vec::is_empty) {
        rows = without("# ");
    }
    let widths = rows.iter().map(Vec::len).filter(|&width| width > 0).sorted_unstable().dedup_with_count();
    let width = widths.max_by_key(|&(count, width)| (count, Reverse(width))).map_or(1, |(_, width)| width);
    (rows, width)
}

/// Whether a file's first lines are words with tags, and not posts.
pub fn is_tagged(head: &[&str]) -> bool {
    let (mut rows, width) = sample(head);
    rows.retain(|row| !row.is_empty());
    let (count, regular) = (rows.len(), rows.iter().filter(|row| row.len() == width).count());
    let holds_tags = |column: usize| {
        let cells = rows.iter().filter(|row| row.len() > 1).filter_map(|row| match column + 1 == width {
            true => row.last(),
            false => row.get(column),
        });
        let having = |test: fn(&str) -> bool| cells.clone().filter(|cell| test(cell)).count();
        let (outside, tags) = (having(|cell| cell == "O"), having(|cell| Form::of(cell).is_tag()));
        let is_regular = regular * 10 >= count * 9;
        let has_positions = tags * 10 >= count * 9 && (outside > 0 || having(is_surely_a_tag) > 1);
        let has_labels = outside > 1 && outside * 3 >= count;
        let has_numbers = count > 2 && having(|cell| cell == "0") * 2 >= count && width == 2;
        (has_positions && (is_regular || column + 1 == width)) || (is_regular && (has_labels || has_numbers))
    };
    head.iter().any(|line| line.starts_with(DOCUMENT_MARK)) || (0..width).any(holds_tags)
}

/// Whether they are single words between tabs, which posts are not, whatever the words may be.
pub fn is_columns(head: &[&str]) -> bool {
    let lines = head.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.clone().count() > 1 && lines.clone().all(|line| line.contains('\t') && !line.contains(' '))
}

pub fn parse(mut lines: Lines, options: &ReadOptions) -> Result<Records, Diagnostic> {
    let path = lines.path().to_owned();
    let (mut rows, width) = sample(&lines.head(SAMPLE_ROWS)?);
    rows.retain(|row| row.is_empty() || row.len() == width);
    let first = rows.iter().position(|row| !row.is_empty());
    let header = first.filter(|&first| is_header(&rows[first], options)).map(|first| rows.remove(first));
    let header = header.map(|names| names.into_iter().map(str::to_owned).collect_vec());
    let column = |declared| {
        position(declared, header.as_deref(), width).map_err(|problem| problem.at(Location::line(&path, 1)))
    };
    let (word, tag) = (column(&options.word_column)?, column(&options.tag_column)?.filter(|_| width > 1));
    let known = Known { word, tag, has_tag_names: !options.tag_names.is_empty(), ..Known::default() };
    let mut file = File { columns: WordColumns::choose(&rows, width, known), width, header };
    let mut sentences = Sentences::new(&path, &options.tag_names);
    file.columns.prepare(&mut sentences);
    Ok(sentences.records(move |sentences| {
        let Some(line) = lines.next().transpose()? else { return Ok(false) };
        file.feed(lines.number(), line.trim_start_matches('\u{feff}'), sentences);
        Ok(true)
    }))
}

fn is_header(cells: &[&str], options: &ReadOptions) -> bool {
    let declared = columns::Declared::of(options);
    let has = |names| cells.iter().any(|cell| is_among(cell, names));
    let has_names = has(declared_or(&declared.words, columns::WORDS))
        && (has(declared_or(&declared.tags, columns::TAGS)) || cells.len() > 2);
    has_names
        && !cells
            .iter()
            .any(|cell| matches!(Form::of(cell), Form::Outside | Form::Labelled(_) | Form::Number(_)))
}

/// The column that an option means. Options apply to every file, so a file with no header ignores a name, and
/// one of just words and tags ignores a higher number.
fn position(
    declared: &Option<NameOrNumber>,
    header: Option<&[String]>,
    width: usize,
) -> Result<Option<usize>, Diagnostic> {
    let Some(declared) = declared else { return Ok(None) };
    let found = match (declared.number(), header) {
        (Some(number), _) if number > width && width <= 2 => return Ok(None),
        (Some(number), _) => number.checked_sub(1).filter(|&column| column < width),
        (None, Some(names)) => names.iter().position(|name| same_name(name, &declared.to_string())),
        (None, None) => return Ok(None),
    };
    let problem = || {
        Diagnostic::new(format!("there is no column `{declared}`"))
            .help(format!("the columns are numbered 1 to {width}"))
    };
    found.map(Some).ok_or_else(problem)
}

struct File {
    columns: WordColumns,
    width: usize,
    header: Option<Vec<String>>,
}

impl File {
    fn feed(&mut self, number: u64, line: &str, sentences: &mut Sentences) {
        let joined;
        let (mut cells, WordColumns { word, tag, .. }) = (cells(line), &self.columns);
        if self.is_comment(line, &cells) || self.header.as_ref().is_some_and(|names| *names == cells) {
            return;
        }
        let extra = cells.len().saturating_sub(self.width);
        if extra > 0 && self.width == 1 {
            let problem = Diagnostic::new("the line has several columns, but most of the file's have one");
            sentences.record.labels.fault(problem.at(Location::line(&sentences.path, number)));
        } else if extra > 0
            && !line.contains('\t')
            && !cells[word + 1..=word + extra].iter().any(|cell| is_surely_a_tag(cell))
        {
            joined = cells[*word..=word + extra].join(" ");
            cells.splice(*word..=word + extra, [joined.as_str()]);
            sentences.record.labels.notes.push(Note::WordsWithSpaces);
        } else if let [_, .., last] = cells[..]
            && cells.len() != self.width
            && cells.len() > word + 1
            && *tag == Some(self.width - 1)
        {
            cells.resize(self.width, "");
            cells[self.width - 1] = last;
        }
        self.columns.feed(number, &cells, sentences);
    }

    /// `#` can also be a word, but then its line is like any other word's.
    fn is_comment(&self, line: &str, cells: &[&str]) -> bool {
        if !line.starts_with('#') || cells.is_empty() {
            return false;
        }
        let tag = self.columns.tag.map(|tag| {
            if tag + 1 == self.width {
                cells[cells.len() - 1]
            } else {
                cells.get(tag).copied().unwrap_or_default()
            }
        });
        let has_tag =
            tag.is_some_and(|tag| Form::of(tag).is_tag() || matches!(Form::of(tag), Form::Number(_)));
        match cells[0] {
            _ if self.columns.word > 0 => true,
            "#" if line.contains('\t') => cells.len() != self.width && !has_tag,
            "#" => cells.len() > 1 && (cells.len() > self.width || cells.contains(&"=") || !has_tag),
            first if first.starts_with("# ") => !has_tag,
            first => first.starts_with("##") && cells.len() == 1 && self.width > 1,
        }
    }
}
