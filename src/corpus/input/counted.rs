//! Follows a streaming parser through its text, to give it line numbers and a limit.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::lines::{MOST_LINE_BYTES, too_long};
use crate::diagnostic::{Diagnostic, Location};

/// How far the parser has read.
#[derive(Default)]
pub struct Position {
    line_breaks: Cell<u64>,
    column: Cell<u64>,
    /// Since the current item began.
    bytes: Cell<usize>,
}

impl Position {
    pub fn line_and_column(&self) -> (u64, u64) {
        (self.line_breaks.get() + 1, self.column.get())
    }

    pub fn location(&self, path: &Path) -> Location {
        let (line, column) = self.line_and_column();
        Location { column: Some(column.max(1)), ..Location::line(path, line) }
    }

    /// Starts the count towards the limit again.
    pub fn begin_item(&self) {
        self.bytes.set(0);
    }

    /// The parser's error was the limit, if this is an error too.
    pub fn check_limit(&self) -> Result<(), Diagnostic> {
        if self.bytes.get() > MOST_LINE_BYTES { Err(too_long("the record")) } else { Ok(()) }
    }

    #[inline]
    fn pass(&self, bytes: &[u8]) {
        self.bytes.update(|count| count + bytes.len());
        for &byte in bytes {
            self.line_breaks.update(|count| count + u64::from(byte == b'\n'));
            self.column.update(|column| if byte == b'\n' { 0 } else { column + 1 });
        }
    }
}

pub struct Counted<'a> {
    source: BufReader<Box<dyn BufRead + Send>>,
    position: &'a Position,
}

impl<'a> Counted<'a> {
    pub fn new(source: Box<dyn BufRead + Send>, position: &'a Position) -> Self {
        Self { source: BufReader::new(source), position }
    }
}

impl Read for Counted<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for Counted<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.position.check_limit().map_err(io::Error::other)?;
        self.source.fill_buf()
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.position.pass(&self.source.buffer()[..length]);
        self.source.consume(length);
    }
}
