//! The rows of a CSV or TSV file, under a header that also decides the delimiter.

use itertools::Itertools;

use super::cells::{Cells, Dialect, stray_quote};
use super::header::{Columns, Header, no_header};
use super::lines::{HEAD_LINES, Lines, MOST_LINE_BYTES, too_long, without_break};
use super::rows::{Row, Rows, Table};
use crate::corpus::options::ReadOptions;
use crate::corpus::record::Note;
use crate::diagnostic::{Diagnostic, Location};

/// `None` for a file of blank lines.
pub fn open(mut lines: Lines, options: &ReadOptions) -> Result<Option<Table>, Diagnostic> {
    let head = lines.head(HEAD_LINES)?;
    let Some((header, dialect)) = find_header(&head, options) else {
        return match head.len() < HEAD_LINES && head.iter().all(|line| line.trim().is_empty()) {
            true => Ok(None),
            false => Err(no_header(lines.path(), options)),
        };
    };
    lines.nth(header.row);
    let (location, rows) = (lines.location(), Delimited { lines, dialect, header: header.clone() });
    Ok(Some(Table { header, location, rows: Box::new(rows) }))
}

pub fn find_header(head: &[&str], options: &ReadOptions) -> Option<(Header, Dialect)> {
    let delimiters = [Some('\t'), Some(','), Some(';'), Some('|'), None];
    let lines = head.iter().enumerate().filter(|(_, line)| !line.contains('\r'));
    let headers = lines.cartesian_product(delimiters).filter_map(|((row, line), delimiter)| {
        let padded =
            delimiter.is_some_and(|d| d != '\t' && line.split(d).skip(1).all(|name| name.starts_with(' ')));
        let dialect = Dialect { delimiter, quoted: !options.literal_quotes, padded };
        let names = Cells::of(line, dialect).filter(|names| delimiter.is_none() || names.count() > 1)?;
        Some((Header::new(row, names, delimiter == Some(','), options)?, dialect))
    });
    headers.min_by_key(|(header, _)| header.rank())
}

struct Delimited {
    lines: Lines,
    dialect: Dialect,
    header: Header,
}

impl Rows for Delimited {
    fn next(&mut self, cells: &mut Cells) -> Result<Option<Row>, Diagnostic> {
        while let Some(first) = self.lines.next_whole()? {
            let line = self.lines.number();
            // In a table of one column, `""` is how an empty text differs from a blank row.
            let is_empty_text = self.dialect.delimiter.is_none() && without_break(&first) == "\"\"";
            let row = self.split(first, cells).and_then(|()| {
                let is_blank = cells.is_blank() && !is_empty_text;
                if is_blank {
                    return Ok(Some(Row { line, is_blank, note: None }));
                } else if self.header.is_repeated_by(cells) || self.is_comment(cells) {
                    return Ok(None);
                }
                let note = if self.lines.number() > line { self.check_joined_lines(cells)? } else { None };
                self.check_width(cells).map(|()| Some(Row { line, is_blank, note }))
            });
            let here = |problem: Diagnostic| match problem.location {
                Some(_) => problem,
                None => problem.at(Location::line(self.lines.path(), line)),
            };
            if let Some(row) = row.map_err(here)? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

impl Delimited {
    /// Fills `cells` with the row that starts with `line`.
    fn split(&mut self, mut line: String, cells: &mut Cells) -> Result<(), Diagnostic> {
        cells.clear();
        // Files of words between tabs seldom quote, and there `"` is a word like any other.
        if self.dialect.delimiter == Some('\t') && self.header.has_only_words() {
            if cells.feed(&line, self.dialect) != Ok(true) || cells.count() != self.header.names.count() {
                cells.clear();
                cells.feed(&line, Dialect { quoted: false, ..self.dialect })?;
            }
            return Ok(());
        }
        while !cells.feed(&line, self.dialect)? {
            if cells.bytes() > MOST_LINE_BYTES {
                self.lines.close();
                return Err(too_long("the row").help("look for a quote that opens here and never closes"));
            }
            line = self.lines.next_whole()?.ok_or_else(|| stray_quote("it opens here and never closes"))?;
        }
        Ok(())
    }

    fn is_comment(&self, cells: &Cells) -> bool {
        cells.count() == 1 && cells.get(0).starts_with("# ") && self.header.has_only_words()
    }

    /// Editors trim empty cells off a row's end, so it may stop short, but not part-way through a mention.
    fn check_width(&self, cells: &Cells) -> Result<(), Diagnostic> {
        let (found, width) = (cells.count(), self.header.names.count());
        let Columns { text, words, id, start, end, .. } = self.header.columns;
        let has = |column: Option<usize>| column.is_none_or(|column| column < found);
        let has_whole_mention = has(start) == has(end) || start.is_none() || end.is_none();
        let cause = if cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            "a cell that holds the delimiter must be in quotes"
        } else if !(has(text.or(words)) && has(id) && has_whole_mention) {
            "a cell is missing, or one that holds a line break is not in quotes"
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("the header has {width} columns, but this row has {found}")).help(cause))
    }

    /// Two stray quotes some rows apart make one well-formed cell of everything between them. That
    /// cell starts with the end of a row and ends with the start of one.
    fn check_joined_lines(&self, cells: &Cells) -> Result<Option<Note>, Diagnostic> {
        let (delimiter, width) = (self.dialect.delimiter, self.header.names.count());
        let delimiters = |line: &str| delimiter.map_or(0, |delimiter| line.matches(delimiter).count());
        let mut note = None;
        for (column, cell) in cells.iter().enumerate() {
            let Some((first, rest)) = cell.split_once(['\n', '\r']) else { continue };
            let last = rest.rsplit(['\n', '\r']).next().unwrap_or(rest);
            if delimiters(first) + column + 1 < width || delimiters(last) < column {
                continue;
            }
            if self.is_surely_a_row(last, column, cells) {
                let end = self.lines.number();
                return Err(stray_quote(&format!("it opens here and swallows the rows down to line {end}")));
            }
            note = Some(Note::CellsLikeRows);
        }
        Ok(note)
    }

    /// Whether `start`, the last line of a cell in `column`, begins like a row of the table.
    fn is_surely_a_row(&self, start: &str, column: usize, cells: &Cells) -> bool {
        let Dialect { delimiter, padded, .. } = self.dialect;
        let Some((id, rest)) = delimiter.and_then(|delimiter| start.split_once(delimiter)) else {
            return delimiter == Some('\t');
        };
        let is_word = !id.is_empty() && !id.contains(' ');
        // Prose has commas, so there it takes an id much like this row's.
        let like_this_row = id.contains(|c: char| c.is_ascii_digit())
            && id.len().abs_diff(cells.get(0).len()) <= 1
            && rest.starts_with(' ') == padded;
        is_word && (delimiter == Some('\t') || (self.header.names.count() > 2 && column > 0 && like_this_row))
    }
}
