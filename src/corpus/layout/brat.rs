//! brat standoff folders: each post is a `.txt` file, and its mentions are in an `.ann` beside it.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{conll, pubtator};
use crate::corpus::format::has_extension;
use crate::corpus::input::lines::{Bytes, HEAD_LINES, Lines, MOST_LINE_BYTES, too_long, unreadable};
use crate::corpus::labels::offsets::{Locator, length, parse_offset};
use crate::corpus::labels::spans::Span;
use crate::corpus::options::ReadOptions;
use crate::corpus::record::{Labels, Record, Records, check_length};
use crate::diagnostic::{Diagnostic, Location};

/// Other tools' standoff files, which lie beside a `.txt` as an `.ann` does.
const OTHER_STANDOFF: [&str; 5] = ["a1", "a2", "con", "xml", "xmi"];

pub fn parse(folder: &Path, options: &ReadOptions) -> Result<Records, Diagnostic> {
    let mut files = Vec::new();
    list(folder, &mut files).map_err(|error| unreadable(folder, error))?;
    // An `.ann` file stands for its `.txt`, so that a missing one is reported.
    let text_of = |path: &PathBuf| match has_extension(path, "ann") {
        true => Some(path.with_extension("txt")),
        false => has_extension(path, "txt").then(|| path.clone()),
    };
    let mut texts = files.iter().filter_map(text_of).collect_vec();
    if texts.is_empty() {
        let has = |extension| files.iter().any(|path| has_extension(path, extension));
        let help = match () {
            () if has("arrow") => "save a Hugging Face dataset with `to_parquet`, and name that file",
            () if has("xml") => {
                "name each BioC file; the DDI corpus's XML is not read, so use its brat release"
            }
            () => "a folder is read as brat; for any other format, name the file",
        };
        return Err(Diagnostic::new(format!("{} holds no .txt files", folder.display())).help(help));
    }
    let is_labelled = files.iter().any(|path| has_extension(path, "ann"));
    // Shorter names first puts numbered posts in the order of their numbers.
    texts.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    texts.dedup();
    let (folder, options) = (folder.to_owned(), options.clone());
    Ok(Box::new(texts.into_iter().map(move |path| record(&folder, &path, is_labelled, &options))))
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            list(&entry.path(), files)?;
        } else {
            files.push(entry.path());
        }
    }
    Ok(())
}

fn record(
    folder: &Path,
    path: &Path,
    is_labelled: bool,
    options: &ReadOptions,
) -> Result<Record, Diagnostic> {
    let (text, has_mark) = contents(path)?;
    check_length(&text).map_err(|problem| problem.at(Location::line(path, 1)))?;
    let mut record = Record::new(0, text);
    let Record { document, labels, .. } = &mut record;
    document.id = id_of(&path.strip_prefix(folder).unwrap_or(path).with_extension("").to_string_lossy());
    let ann = path.with_extension("ann");
    labels.given = ann.exists();
    if !labels.given {
        document.no_ann_file = is_labelled;
        labels.check(check_no_labels(path, &document.text));
        return Ok(record);
    }
    let (annotations, _) = labels.check(contents(&ann)).unwrap_or_default();
    let locator = Locator::new(&document.text, options);
    let mark = if has_mark { length("\u{feff}", locator.counting.unit) } else { 0 };
    // Other lines are relations, events, attributes and notes.
    for (line, number) in annotations.split(if annotations.contains('\n') { '\n' } else { '\r' }).zip(1..) {
        if line.trim_start().starts_with('T') {
            let added = add_mention(line, &locator, mark, labels);
            labels.check(added.map_err(|problem| problem.at(Location::line(&ann, number))));
        }
    }
    Ok(record)
}

/// Refuses a text with no `.ann` whose labels are elsewhere.
fn check_no_labels(path: &Path, text: &str) -> Result<(), Diagnostic> {
    let head = text.lines().take(HEAD_LINES).collect_vec();
    let problem = match OTHER_STANDOFF.iter().find(|extension| path.with_extension(extension).exists()) {
        Some(extension) => Diagnostic::new(format!(
            "the text has no .ann, and its .{extension} file is not read"
        ))
        .help("give each text an .ann file; BioNLP's .a1 and .a2 files need only be joined and renamed"),
        None if pubtator::is_pubtator(text) || conll::is_tagged(&head) => {
            Diagnostic::new("the file is CoNLL or PubTator, but a folder is read as brat")
                .help("name the file")
        }
        None => return Ok(()),
    };
    Err(problem.at(Location::line(path, 1)))
}

/// A file's text, and whether a byte-order mark came before it.
fn contents(path: &Path) -> Result<(String, bool), Diagnostic> {
    let bytes = Bytes::open(path)?;
    let has_mark =
        [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| bytes.start.starts_with(mark));
    let (mut lines, mut text) = (Lines::new(path, bytes)?, String::new());
    while let Some(line) = lines.next_whole()? {
        text.push_str(&line);
        if text.len() > MOST_LINE_BYTES {
            return Err(too_long("the file").at(lines.location()));
        }
    }
    Ok((text, has_mark))
}

/// Reads `T1<tab>LABEL START END[;START END]<tab>TEXT`. The offsets may count a byte-order mark of length `mark`.
fn add_mention(line: &str, locator: &Locator, mark: usize, labels: &mut Labels) -> Result<(), Diagnostic> {
    let malformed = || Diagnostic::new("expected `T1`, a tab, `LABEL START END`, a tab and the span's text");
    let mut columns = line.splitn(3, '\t').skip(1);
    let (label, ranges) = columns.next().and_then(|column| column.split_once(' ')).ok_or_else(malformed)?;
    let range = |range: &str| -> Result<Range<usize>, Diagnostic> {
        let (start, end) = range.split_whitespace().collect_tuple().ok_or_else(malformed)?;
        Ok(parse_offset(start, "start")?..parse_offset(end, "end")?)
    };
    let ranges: Vec<_> = ranges.split(';').map(range).try_collect()?;
    let text = columns.next().map(str::trim).filter(|text| !text.is_empty());
    let shifted = ranges.iter().map(|range| range.start.saturating_sub(mark)..range.end.saturating_sub(mark));
    let shifted = shifted.collect_vec();
    let counts_mark =
        mark > 0 && locator.locate(&ranges, text).is_none() && locator.locate(&shifted, text).is_some();
    Span { ranges: if counts_mark { &shifted } else { &ranges }, text, label }.add_to(labels, locator)
}

/// Percent-encodes whatever could lead out of the folder or hide the file.
pub fn file_name(id: &str) -> String {
    let encoded = id.bytes().enumerate().map(|(index, byte)| {
        match byte.is_ascii_alphanumeric() || (index > 0 && b"-_.".contains(&byte)) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        }
    });
    encoded.collect()
}

/// Undoes [`file_name`], and leaves alone any name that it would not have made.
fn id_of(name: &str) -> String {
    let decoded = || {
        let mut parts = name.split('%');
        let mut bytes = parts.next()?.as_bytes().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok()?);
            bytes.extend(rest.bytes());
        }
        String::from_utf8(bytes).ok().filter(|id| file_name(id) == name)
    };
    decoded().unwrap_or_else(|| name.to_owned())
}
