//! Works out which format a file is in, and opens it with that format's parser.

use std::path::Path;

use super::columns::Header;
use super::format::{EXTENSIONS, Format, extension};
use super::lines::Lines;
use super::options::{ReadOptions, how_to_set};
use super::record::Records;
use super::{brat, conll, jsonl, plain, table};
use crate::diagnostic::Diagnostic;

pub(super) fn parse(path: &Path, options: &ReadOptions) -> Result<Records, Diagnostic> {
    let named = Format::of_path(path);
    if options.format.or(named) == Some(Format::Brat) {
        return brat::parse(path, options.offsets);
    }
    let mut lines = Lines::open(path)?;
    let format = match (options.format, named) {
        (Some(declared), _) => declared,
        // Spreadsheets save tables as .txt, and CoNLL files often end in .txt or .tsv.
        (None, Some(named @ (Format::Text | Format::Tsv))) => {
            recognise(&mut lines, options)?.unwrap_or(named)
        }
        (None, Some(named)) => named,
        (None, None) => match recognise(&mut lines, options)? {
            Some(format) => format,
            None if extension(path).is_none() => Format::Text,
            None => {
                let help = format!("end its name in {EXTENSIONS}, or {}", how_to_set("format", "FORMAT"));
                return Err(
                    Diagnostic::new(format!("cannot tell the format of {}", path.display())).help(help)
                );
            }
        },
    };
    Ok(match format {
        Format::Tsv | Format::Csv => table::parse(lines, options)?,
        Format::Jsonl => jsonl::parse(lines, options),
        Format::Conll => conll::parse(lines),
        Format::Text | Format::Brat => plain::parse(lines),
    })
}

/// The format that a file's first lines are plainly in.
fn recognise(lines: &mut Lines, options: &ReadOptions) -> Result<Option<Format>, Diagnostic> {
    let head = lines.head()?;
    let filled = || head.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
    let is_table =
        |header: Header| header.is_certain(options) && (header.row == 0 || header.columns.count() > 1);
    Ok(if filled().next().is_some_and(jsonl::opens_object) {
        Some(Format::Jsonl)
    } else if conll::is_tagged(filled()) {
        Some(Format::Conll)
    } else {
        Header::find(&head, options).is_some_and(is_table).then_some(Format::Tsv)
    })
}
