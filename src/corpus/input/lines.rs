//! The numbered lines of a file or of standard input, in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::diagnostic::{Diagnostic, Location};

/// The longest line, table row or brat file.
pub const MOST_LINE_BYTES: usize = 8 << 20;

/// How far into a file its header may be.
pub const HEAD_LINES: usize = 30;

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The name of `path` in messages.
pub fn input_name(path: &Path) -> &Path {
    if is_standard_stream(path) { Path::new("<stdin>") } else { path }
}

pub fn unreadable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {error}", path.display()))
}

pub fn too_long(what: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} is longer than the limit of {} MiB", MOST_LINE_BYTES >> 20))
}

/// The bytes of a file or of standard input, gunzipped if need be.
pub struct Bytes {
    /// The first few, which `source` still yields.
    pub start: Vec<u8>,
    pub is_gzip: bool,
    pub source: Box<dyn Read + Send>,
}

impl Bytes {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let open = || {
            let raw = match is_standard_stream(path) {
                true => Self::peek(io::stdin(), false)?,
                false => Self::peek(File::open(path)?, false)?,
            };
            match raw.start.starts_with(&[0x1f, 0x8b]) {
                true => Self::peek(MultiGzDecoder::new(BufReader::new(raw.source)), true),
                false => Ok(raw),
            }
        };
        open().map_err(|error| unreadable(input_name(path), error))
    }

    fn peek(mut source: impl Read + Send + 'static, is_gzip: bool) -> io::Result<Self> {
        let mut start = Vec::new();
        (&mut source).take(8).read_to_end(&mut start)?;
        Ok(Self { source: Box::new(io::Cursor::new(start.clone()).chain(source)), start, is_gzip })
    }

    /// For formats that are read from their end. A pipe or a gzipped file is copied to a nameless file.
    pub fn into_file(mut self, path: &Path) -> Result<File, Diagnostic> {
        let file = match path.is_file() && !self.is_gzip && !is_standard_stream(path) {
            true => File::open(path),
            false => tempfile::tempfile().and_then(|mut file| {
                io::copy(&mut self.source, &mut file)?;
                file.rewind().map(|()| file)
            }),
        };
        file.map_err(|error| unreadable(input_name(path), error))
    }
}

/// Yields nothing more after an error.
pub struct Lines {
    path: PathBuf,
    source: Box<dyn BufRead + Send>,
    start: String,
    terminator: u8,
    ahead: VecDeque<String>,
    /// The number of the line last yielded.
    number: u64,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        Self::new(path, Bytes::open(path)?)
    }

    pub fn new(path: &Path, bytes: Bytes) -> Result<Self, Diagnostic> {
        let name = input_name(path);
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes.source);
        let (mut source, mut start) = (BufReader::with_capacity(1 << 16, text), Vec::new());
        let (mut bounded, mut filled_lines) = ((&mut source).take(1 << 16), 0);
        while filled_lines < 2 {
            match bounded.read_until(b'\n', &mut start).map_err(|error| unreadable(name, error))? {
                0 => break,
                length => filled_lines += usize::from(!start[start.len() - length..].trim_ascii().is_empty()),
            }
        }
        // Excel's "CSV (Macintosh)" ends lines with a lone carriage return.
        let terminator = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
        let (start, source) =
            (String::from_utf8_lossy(&start).into_owned(), Box::new(io::Cursor::new(start).chain(source)));
        let (ahead, buffer) = Default::default();
        Ok(Self { path: name.to_owned(), source, start, terminator, ahead, number: 0, buffer })
    }

    /// The first two lines that are not blank, or the first 64 KiB if that is less.
    pub fn start(&self) -> &str {
        self.start.trim_start()
    }

    /// The whole text, for a format that does not go by lines. No line may have been read.
    pub fn into_text(self) -> Box<dyn BufRead + Send> {
        self.source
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

    /// The first `count` lines, which are still yielded afterwards.
    pub fn head(&mut self, count: usize) -> Result<Vec<&str>, Diagnostic> {
        let mut bytes: usize = self.ahead.iter().map(String::len).sum();
        while self.ahead.len() < count && bytes < MOST_LINE_BYTES {
            let Some(line) = self.read()? else { break };
            bytes += line.len();
            self.ahead.push_back(line);
        }
        Ok(self.ahead.iter().take(count).map(|line| without_break(line)).collect())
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

pub fn without_break(line: &str) -> &str {
    line.trim_end_matches(['\n', '\r'])
}

/// Replaces white space with `_`, for formats whose columns end at any space.
pub fn one_word(text: &str) -> String {
    text.replace(char::is_whitespace, "_")
}
