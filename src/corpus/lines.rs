//! The numbered lines of a file or of standard input, in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::diagnostic::{Diagnostic, Location};

/// The longest line, table row or brat file.
pub const MOST_LINE_BYTES: usize = 8 << 20;

/// How far into a file its header may be.
pub(super) const HEAD_LINES: usize = 30;

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The name of `path` in messages.
pub(super) fn input_name(path: &Path) -> &Path {
    if is_standard_stream(path) { Path::new("<stdin>") } else { path }
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {error}", path.display()))
}

pub(super) fn too_long(what: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} is longer than the limit of {} MiB", MOST_LINE_BYTES >> 20))
}

/// Yields nothing more after an error.
pub(super) struct Lines {
    path: PathBuf,
    source: Box<dyn BufRead + Send>,
    terminator: u8,
    ahead: VecDeque<String>,
    /// The number of the line last yielded.
    number: u64,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let name = input_name(path);
        let mut source = decoded(path).map_err(|error| unreadable(name, error))?;
        // Excel's "CSV (Macintosh)" ends lines with a lone carriage return.
        let mut start = Vec::new();
        (&mut source).take(1 << 16).read_until(b'\n', &mut start).map_err(|error| unreadable(name, error))?;
        let terminator = if start.contains(&b'\r') && !start.ends_with(b"\n") { b'\r' } else { b'\n' };
        let source = Box::new(io::Cursor::new(start).chain(source));
        let (ahead, buffer) = Default::default();
        Ok(Self { path: name.to_owned(), source, terminator, ahead, number: 0, buffer })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn location(&self) -> Location {
        Location::line(&self.path, self.number)
    }

    /// The first lines, which are still yielded afterwards.
    pub fn head(&mut self) -> Result<Vec<&str>, Diagnostic> {
        let bytes = |lines: &VecDeque<String>| lines.iter().map(String::len).sum::<usize>();
        while self.ahead.len() < HEAD_LINES && bytes(&self.ahead) < MOST_LINE_BYTES {
            let Some(line) = self.read()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().map(|line| without_break(line)).collect())
    }

    /// The next line with its line break.
    pub fn next_whole(&mut self) -> Result<Option<String>, Diagnostic> {
        let line = match self.ahead.pop_front() {
            None => self.read()?,
            line => line,
        };
        self.number += u64::from(line.is_some());
        Ok(line)
    }

    /// Gives up on the rest of the file.
    pub fn close(&mut self) {
        self.source = Box::new(io::empty());
        self.ahead.clear();
    }

    fn read(&mut self) -> Result<Option<String>, Diagnostic> {
        self.buffer.clear();
        let mut bounded = (&mut self.source).take(MOST_LINE_BYTES as u64 + 1);
        let problem = match bounded.read_until(self.terminator, &mut self.buffer) {
            Ok(0) => return Ok(None),
            Ok(length) if length > MOST_LINE_BYTES => too_long("the line"),
            Ok(_) => match std::str::from_utf8(&self.buffer) {
                Ok(line) => return Ok(Some(line.to_owned())),
                Err(_) => Diagnostic::new("the file is not UTF-8 text")
                    .help("save it as UTF-8; Excel calls that \"CSV UTF-8\""),
            },
            Err(error) => unreadable(&self.path, error),
        };
        let location = Location::line(&self.path, self.number + self.ahead.len() as u64 + 1);
        self.close();
        Err(problem.at(location))
    }
}

/// Lines without their breaks.
impl Iterator for Lines {
    type Item = Result<String, Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.next_whole().transpose()?;
        Some(line.map(|mut line| {
            line.truncate(without_break(&line).len());
            line
        }))
    }
}

pub(super) fn without_break(line: &str) -> &str {
    line.trim_end_matches(['\n', '\r'])
}

fn decoded(path: &Path) -> io::Result<Box<dyn BufRead + Send>> {
    let raw: Box<dyn Read + Send> =
        if is_standard_stream(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut raw = BufReader::new(raw);
    let is_gzip = raw.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let bytes: Box<dyn Read + Send> =
        if is_gzip { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(Box::new(BufReader::with_capacity(1 << 16, text)))
}

/// Replaces white space with `_`, for formats whose columns end at any space.
pub(super) fn one_word(text: &str) -> String {
    text.replace(char::is_whitespace, "_")
}
