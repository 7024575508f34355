//! brat standoff folders: each post is a `.txt` file, and its mentions are in an `.ann` beside it.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::format::has_extension;
use super::lines::{Lines, MOST_LINE_BYTES, one_word, too_long, unreadable};
use super::offsets::{Locator, parse_offset};
use super::options::OffsetUnit;
use super::record::{Note, Record, Records, check_length};
use super::{CharSpan, Document, Mention};
use crate::diagnostic::{Diagnostic, Location, MOST_SHOWN};

pub(super) fn parse(folder: &Path, unit: OffsetUnit) -> Result<Records, Diagnostic> {
    let mut texts = Vec::new();
    list(folder, &mut texts).map_err(|error| unreadable(folder, error))?;
    if texts.is_empty() {
        return Err(Diagnostic::new(format!("{} holds no .txt files", folder.display()))
            .help("a folder is read as brat; for any other format, name the file"));
    }
    // Shorter names first puts numbered posts in the order of their numbers.
    texts.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    texts.dedup();
    let folder = folder.to_owned();
    Ok(Box::new(texts.into_iter().map(move |path| record(&folder, &path, unit))))
}

/// An `.ann` file stands for its `.txt`, so that a missing one is reported.
fn list(folder: &Path, texts: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            list(&path, texts)?;
        } else if has_extension(&path, "txt") {
            texts.push(path);
        } else if has_extension(&path, "ann") {
            texts.push(path.with_extension("txt"));
        }
    }
    Ok(())
}

fn record(folder: &Path, path: &Path, unit: OffsetUnit) -> Result<Record, Diagnostic> {
    let text = contents(path)?;
    check_length(&text).map_err(|problem| problem.at(Location::line(path, 1)))?;
    let mut record = Record::new(0, text);
    record.document.id =
        id_of(&path.strip_prefix(folder).unwrap_or(path).with_extension("").to_string_lossy());
    let path = path.with_extension("ann");
    record.labelled = path.exists();
    if !record.labelled {
        return Ok(record);
    }
    let annotations = contents(&path).unwrap_or_else(|problem| {
        record.problems.push(problem);
        String::new()
    });
    let locator = Locator::new(&record.document.text, unit);
    // Other lines are relations, events, attributes and notes.
    for (line, number) in annotations.lines().zip(1..).filter(|(line, _)| line.trim_start().starts_with('T'))
    {
        match mentions(line, &locator) {
            Ok(mentions) => {
                record.notes.extend((mentions.len() > 1).then_some(Note::DiscontinuousMentions));
                record.document.mentions.extend(mentions);
            }
            Err(_) if record.problems.len() == MOST_SHOWN => break,
            Err(problem) => record.problems.push(problem.at(Location::line(&path, number))),
        }
    }
    Ok(record)
}

fn contents(path: &Path) -> Result<String, Diagnostic> {
    let (mut lines, mut text) = (Lines::open(path)?, String::new());
    while let Some(line) = lines.next_whole()? {
        text.push_str(&line);
        if text.len() > MOST_LINE_BYTES {
            return Err(too_long("the file").at(lines.location()));
        }
    }
    Ok(text)
}

/// Reads `T1<tab>LABEL START END[;START END]<tab>TEXT`.
fn mentions(line: &str, locator: &Locator) -> Result<Vec<Mention>, Diagnostic> {
    let malformed = || Diagnostic::new("expected `T1`, a tab, `LABEL START END`, a tab and the span's text");
    let mut columns = line.splitn(3, '\t').skip(1);
    let (label, ranges) = columns.next().and_then(|column| column.split_once(' ')).ok_or_else(malformed)?;
    let range = |range: &str| -> Result<Range<usize>, Diagnostic> {
        let (start, end) = range.split_whitespace().collect_tuple().ok_or_else(malformed)?;
        Ok(parse_offset(start, "start")?..parse_offset(end, "end")?)
    };
    let ranges: Vec<_> = ranges.split(';').map(range).try_collect()?;
    let fragments = locator.locate_all(&ranges, columns.next().filter(|text| !text.trim().is_empty()))?;
    // brat cuts a mention into fragments at line breaks.
    let joined = fragments.into_iter().sorted().coalesce(|a, b| {
        let gap = locator.covered(CharSpan { start: a.end, end: b.start });
        match gap.is_some_and(|gap| gap.trim_start().is_empty()) {
            true => Ok(CharSpan { start: a.start, end: b.end }),
            false => Err((a, b)),
        }
    });
    Ok(joined.map(|span| Mention { span, label: label.to_owned() }).collect())
}

pub(super) fn write(folder: &Path, document: &Document, labelled: bool) -> Result<()> {
    let name = file_name(&document.id);
    let create = |extension: &str, contents: &str| {
        let file = File::create_new(folder.join(format!("{name}.{extension}")));
        let written = file.and_then(|mut file| file.write_all(contents.as_bytes()));
        written.with_context(|| format!("cannot write {name}.{extension}"))
    };
    create("txt", &document.text)?;
    if !labelled {
        return Ok(());
    }
    let mut annotations = String::new();
    for ((mention, text), number) in document.mentions.iter().zip(document.mention_texts()?).zip(1..) {
        let (mut start, mut ranges, mut fragments) = (mention.span.start as usize, Vec::new(), Vec::new());
        for fragment in text.split(['\n', '\r']) {
            let end = start + fragment.chars().count();
            if start < end {
                ranges.push(format!("{start} {end}"));
                fragments.push(fragment);
            }
            start = end + 1;
        }
        if ranges.is_empty() {
            ranges.push(format!("{} {}", mention.span.start, mention.span.end));
        }
        let label = one_word(&mention.label);
        writeln!(annotations, "T{number}\t{label} {}\t{}", ranges.join(";"), fragments.join(" "))?;
    }
    create("ann", &annotations)
}

/// Percent-encodes whatever could lead out of the folder or hide the file.
fn file_name(id: &str) -> String {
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
