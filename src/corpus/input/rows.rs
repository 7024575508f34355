//! What CSV, TSV and workbooks have in common: a header, and rows of cells under it.

use super::cells::Cells;
use super::header::Header;
use crate::corpus::record::Note;
use crate::diagnostic::{Diagnostic, Location};

pub struct Table {
    pub header: Header,
    /// Where the header is.
    pub location: Location,
    pub rows: Box<dyn Rows>,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// Where it starts.
    pub line: u64,
    pub is_blank: bool,
    pub note: Option<Note>,
}

pub trait Rows: Send {
    /// Fills `cells` with the next row. More rows may follow an error.
    fn next(&mut self, cells: &mut Cells) -> Result<Option<Row>, Diagnostic>;
}

/// Rows that were read ahead, and then the rest.
pub struct Buffered {
    pub ahead: std::collections::VecDeque<Result<(Row, Cells), Diagnostic>>,
    pub rest: Box<dyn Rows>,
}

impl Buffered {
    /// Reads up to `count` rows ahead, in at most `bytes`.
    pub fn new(mut rest: Box<dyn Rows>, count: usize, mut bytes: usize) -> Self {
        let next = || {
            let mut cells = Cells::default();
            let row = (bytes > 0).then(|| rest.next(&mut cells))?.transpose()?;
            bytes = bytes.saturating_sub(cells.bytes() + 8 * cells.count());
            Some(row.map(|row| (row, cells)))
        };
        Self { ahead: std::iter::from_fn(next).take(count).collect(), rest }
    }
}

impl Rows for Buffered {
    fn next(&mut self, cells: &mut Cells) -> Result<Option<Row>, Diagnostic> {
        let Some((row, ahead)) = self.ahead.pop_front().transpose()? else { return self.rest.next(cells) };
        *cells = ahead;
        Ok(Some(row))
    }
}
