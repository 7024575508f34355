//! Parses tables: the BioCreative layout, and any other CSV or TSV with a text column.

use std::path::Path;

use super::cells::{Cells, Dialect, stray_quote};
use super::columns::{Columns, Header};
use super::lines::{HEAD_LINES, Lines, MOST_LINE_BYTES, too_long, without_break};
use super::offsets::{Locator, parse_offset};
use super::options::{OffsetUnit, ReadOptions, how_to_set};
use super::record::{Note, Record, Records};
use super::{DRUG, Mention, names, spreadsheet};
use crate::diagnostic::{Diagnostic, Location};

pub(super) fn parse(mut lines: Lines, options: &ReadOptions) -> Result<Records, Diagnostic> {
    let head = lines.head()?;
    let Some(header) = Header::find(&head, options) else {
        return match head.len() < HEAD_LINES && head.iter().all(|line| line.trim().is_empty()) {
            true => Ok(Box::new(std::iter::empty())),
            false => Err(no_header(lines.path(), options)),
        };
    };
    rows(lines, header, options)
}

/// A record for each row, whose text is its cell in the column `name`.
pub(super) fn column(mut lines: Lines, name: &str) -> Result<Records, Diagnostic> {
    let options = ReadOptions { text_column: Some(name.to_owned()), ..ReadOptions::default() };
    let Some(header) = Header::find(&lines.head()?, &options) else {
        return Err(no_column(lines.path(), name));
    };
    rows(lines, Header { columns: header.columns.only_text(), ..header }, &options)
}

fn rows(mut lines: Lines, header: Header, options: &ReadOptions) -> Result<Records, Diagnostic> {
    lines.nth(header.row);
    if let Some(name) = header.repeated_name() {
        let problem = Diagnostic::new(format!("two columns are named `{name}`")).at(lines.location());
        return Err(problem.help("rename or remove one"));
    }
    if let (Some(name), None) = (&options.id_column, header.columns.id) {
        return Err(Diagnostic::new(format!("no column is named `{name}`")).at(lines.location()));
    }
    let guarded = header.dialect.delimiter == Some(',') && header.names.iter().eq(spreadsheet::HEADER);
    let mut table = Table { lines, header, guarded, unit: options.offsets, cells: Cells::default() };
    Ok(Box::new(std::iter::from_fn(move || table.next_record().transpose())))
}

/// Lists no column names, because without a header they would be a post.
fn no_column(path: &Path, name: &str) -> Diagnostic {
    Diagnostic::new(format!("found no header with a `{name}` column in the first {HEAD_LINES} lines"))
        .at(Location::line(path, 1))
}

fn no_header(path: &Path, options: &ReadOptions) -> Diagnostic {
    no_column(path, options.text_column.as_deref().unwrap_or("text")).help(format!(
        "add a header row; if the column has another name, {}",
        how_to_set("text_column", "NAME")
    ))
}

struct Table {
    lines: Lines,
    header: Header,
    /// Whether medspan wrote it for a spreadsheet.
    guarded: bool,
    unit: OffsetUnit,
    cells: Cells,
}

impl Table {
    fn next_record(&mut self) -> Result<Option<Record>, Diagnostic> {
        let Some(line) = self.next_row()? else { return Ok(None) };
        let here = |problem: Diagnostic| problem.at(Location::line(self.lines.path(), line));
        let columns = self.header.columns;
        let mut record = Record::new(line, self.cell(Some(columns.text)).to_owned());
        if self.lines.number() > line {
            record.notes.extend(self.check_joined_lines().map_err(here)?);
        }
        self.check_width().map_err(here)?;
        let optional = |column| Some(self.cell(column).trim()).filter(|cell| !matches!(*cell, "" | "-"));
        record.document.user = optional(columns.user).map(str::to_owned);
        record.document.created_at = optional(columns.created_at).map(str::to_owned);
        record.document.id = self.cell(columns.id).trim().to_owned();
        if columns.id.is_some() && record.document.id.is_empty() {
            return Err(here(Diagnostic::new("the row has no id").help("give every row its post's id")));
        }
        if let Err(problem) = self.add_mentions(&mut record) {
            record.problems.push(here(problem));
        }
        Ok(Some(record))
    }

    /// Fills `cells` with the next row that holds data, and returns the line where it starts.
    fn next_row(&mut self) -> Result<Option<u64>, Diagnostic> {
        while let Some(mut line) = self.lines.next_whole()? {
            let start = self.lines.number();
            let here = |problem: Diagnostic, lines: &Lines| problem.at(Location::line(lines.path(), start));
            // In a table of one column, `""` is how an empty text differs from a blank row.
            let is_empty_text = self.header.dialect.delimiter.is_none() && without_break(&line) == "\"\"";
            self.cells.clear();
            while !self
                .cells
                .feed(&line, self.header.dialect)
                .map_err(|problem| here(problem, &self.lines))?
            {
                if self.cells.bytes() > MOST_LINE_BYTES {
                    self.lines.close();
                    let problem =
                        too_long("the row").help("look for a quote that opens here and never closes");
                    return Err(here(problem, &self.lines));
                }
                let next = self.lines.next_whole()?;
                line =
                    next.ok_or_else(|| here(stray_quote("it opens here and never closes"), &self.lines))?;
            }
            if is_empty_text || !(self.cells.is_blank() || self.repeats_header()) {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// Files that were joined with `cat` repeat their header.
    fn repeats_header(&self) -> bool {
        let names = &self.header.names;
        names.count() > 1
            && self.cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(names.iter())
    }

    fn cell(&self, column: Option<usize>) -> &str {
        let cell = column.map_or("", |column| self.cells.get(column));
        if self.guarded { spreadsheet::unguard(cell) } else { cell }
    }

    /// Editors trim empty cells off a row's end, so it may stop short, but not part-way through a mention.
    fn check_width(&self) -> Result<(), Diagnostic> {
        let (found, width) = (self.cells.count(), self.header.names.count());
        let Columns { text, id, start, end, .. } = self.header.columns;
        let has = |column: Option<usize>| column.is_none_or(|column| column < found);
        let cause = if self.cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            "a cell that holds the delimiter must be in quotes"
        } else if !(has(Some(text))
            && has(id)
            && (has(start) == has(end) || start.is_none() || end.is_none()))
        {
            "a cell is missing, or one that holds a line break is not in quotes"
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("the header has {width} columns, but this row has {found}")).help(cause))
    }

    /// Two stray quotes some rows apart make one well-formed cell of everything between them. That
    /// cell starts with the end of a row and ends with the start of one.
    fn check_joined_lines(&self) -> Result<Option<Note>, Diagnostic> {
        let (delimiter, width) = (self.header.dialect.delimiter, self.header.names.count());
        let delimiters = |line: &str| delimiter.map_or(0, |delimiter| line.matches(delimiter).count());
        let mut note = None;
        for (column, cell) in self.cells.iter().enumerate() {
            let Some((first, rest)) = cell.split_once(['\n', '\r']) else { continue };
            let last = rest.rsplit(['\n', '\r']).next().unwrap_or(rest);
            if delimiters(first) + column + 1 < width || delimiters(last) < column {
                continue;
            }
            if self.is_surely_a_row(last, column) {
                let end = self.lines.number();
                return Err(stray_quote(&format!("it opens here and swallows the rows down to line {end}")));
            }
            note = Some(Note::CellsLikeRows);
        }
        Ok(note)
    }

    /// Whether `start`, the last line of a cell in `column`, begins like a row of the table.
    fn is_surely_a_row(&self, start: &str, column: usize) -> bool {
        let Dialect { delimiter, padded, .. } = self.header.dialect;
        let Some((id, rest)) = delimiter.and_then(|delimiter| start.split_once(delimiter)) else {
            return delimiter == Some('\t');
        };
        let is_word = !id.is_empty() && !id.contains(' ');
        // Prose has commas, so there it takes an id much like this row's.
        let like_this_row = id.contains(|c: char| c.is_ascii_digit())
            && id.len().abs_diff(self.cells.get(0).len()) <= 1
            && rest.starts_with(' ') == padded;
        is_word && (delimiter == Some('\t') || (self.header.names.count() > 2 && column > 0 && like_this_row))
    }

    fn add_mentions(&self, record: &mut Record) -> Result<(), Diagnostic> {
        let columns = self.header.columns;
        let cells =
            [columns.start, columns.end, columns.span, columns.drug].map(|column| self.cell(column).trim());
        let [start, end, span, drug] = cells.map(|cell| Some(cell).filter(|cell| !is_missing(cell)));
        record.is_mention_row = start.or(end).or(span).or(drug).is_some();
        record.labelled = record.is_mention_row || cells.contains(&"-");
        let label = Some(self.cell(columns.label).trim()).filter(|label| !matches!(*label, "" | "-"));
        let text = &record.document.text;
        let (spans, label) = match (start, end, span.or(drug)) {
            (None, None, None) => return Ok(()),
            (None, None, Some(names)) => {
                let (spans, missing) = names::find(text, names)?;
                record.notes.extend(std::iter::repeat_n(Note::NamesNotFound, missing));
                // Beside drug names, a label says whether the post has one.
                (spans, label.filter(|_| span.is_some()))
            }
            (Some(start), Some(end), _) => {
                let guard = self.cells.get(columns.text).len() - text.len();
                let offset = |cell, name| parse_offset(cell, name).map(|offset| offset.saturating_sub(guard));
                let range = offset(start, "start")?..offset(end, "end")?;
                (vec![Locator::new(text, self.unit).locate(range, span)?], label)
            }
            (Some(_), None, _) => return Err(Diagnostic::new("the row has a `start` but no `end`")),
            (None, Some(_), _) => return Err(Diagnostic::new("the row has an `end` but no `start`")),
        };
        let mention = |span| Mention { span, label: label.unwrap_or(DRUG).to_owned() };
        record.document.mentions = spans.into_iter().map(mention).collect();
        Ok(())
    }
}

/// The ways in which the BioCreative layout, R, pandas and databases write a missing value.
fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "" | "-" | "NA" | "N/A" | "n/a" | "#N/A" | "NaN" | "nan" | "None" | "null" | "NULL" | "\\N"
    )
}
