//! Splits a table's rows into cells.
//!
//! The csv crate accepts any quoting, so one stray quote would silently join rows or drop
//! characters. This follows the same grammar but refuses what breaks it.

use super::lines::without_break;
use crate::diagnostic::Diagnostic;

/// More cells than a spreadsheet has columns.
pub const MOST_CELLS: usize = 20_000;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// `None` for a table of one column.
    pub delimiter: Option<char>,
    pub quoted: bool,
    /// Whether a space follows each delimiter.
    pub padded: bool,
}

/// One row's cells, in a buffer that the next row reuses.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
    /// Whether a quoted cell is waiting for the next line.
    open: bool,
}

impl Cells {
    /// The cells of a row that is all on `line`.
    pub fn of(line: &str, dialect: Dialect) -> Option<Self> {
        let mut cells = Self::default();
        cells.feed(line, dialect).ok()?.then_some(cells)
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.open = false;
    }

    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    /// Takes one line with its break, and says whether that completed the row.
    pub fn feed(&mut self, line: &str, dialect: Dialect) -> Result<bool, Diagnostic> {
        let mut rest = without_break(line);
        let line_break = &line[rest.len()..];
        while self.ends.len() < MOST_CELLS {
            if let Some(inside) = rest.strip_prefix('"').filter(|_| dialect.quoted && !self.open) {
                (rest, self.open) = (inside, true);
            }
            if self.open {
                let Some(after) = self.take_quoted(rest) else {
                    self.text.push_str(line_break);
                    return Ok(false);
                };
                rest = after.trim_start_matches(' ');
            } else {
                let end = dialect.delimiter.and_then(|delimiter| rest.find(delimiter)).unwrap_or(rest.len());
                self.text.push_str(&rest[..end]);
                rest = &rest[end..];
            }
            self.ends.push(self.text.len());
            match dialect.delimiter.and_then(|delimiter| rest.strip_prefix(delimiter)) {
                Some(next) => rest = next.strip_prefix(' ').filter(|_| dialect.padded).unwrap_or(next),
                None if rest.is_empty() => return Ok(true),
                None => {
                    return Err(stray_quote(
                        "a cell opens with a quote, but does not end at the closing one",
                    ));
                }
            }
        }
        Err(too_many_cells())
    }

    /// Returns what follows the closing quote, if that is in `rest`.
    fn take_quoted<'a>(&mut self, mut rest: &'a str) -> Option<&'a str> {
        while let Some((before, after)) = rest.split_once('"') {
            self.text.push_str(before);
            let Some(after) = after.strip_prefix('"') else {
                self.open = false;
                return Some(after);
            };
            self.text.push('"');
            rest = after;
        }
        self.text.push_str(rest);
        None
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Empty past the row's end.
    pub fn get(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        &self.text[column.checked_sub(1).map_or(0, |previous| self.ends[previous])..end]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.count()).map(|column| self.get(column))
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }
}

pub fn too_many_cells() -> Diagnostic {
    Diagnostic::new(format!("the row has more than the limit of {MOST_CELLS} cells"))
}

pub fn stray_quote(message: &str) -> Diagnostic {
    Diagnostic::new(format!("unbalanced quote: {message}")).help(
        "put the whole cell in quotes and double the quotes inside it; if the file never quotes \
         cells, pass `--literal-quotes`, or set `literal_quotes = true` under [data]",
    )
}
