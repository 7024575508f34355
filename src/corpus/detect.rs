//! Works out which format a file is in, and opens it with that format's container and layout.

use std::path::Path;

use itertools::Itertools;

use super::format::{Format, extension};
use super::input::lines::{Bytes, HEAD_LINES, Lines, input_name};
use super::input::rows::Table;
use super::input::{delimited, json, parquet, xlsx, xml};
use super::labels::tags::is_surely_a_tag;
use super::layout::{brat, conll, object, plain, pubtator, table};
use super::options::{ReadOptions, how_to_set};
use super::record::{Records, check_length};
use super::schema::Schema;
use crate::diagnostic::{Diagnostic, Location};

pub(super) struct Opened {
    /// With their lengths checked.
    pub records: Records,
    /// The types that the file declares for its columns.
    pub schema: Schema,
}

/// `keeps_columns` fills each document's `other_columns`.
pub(super) fn open(path: &Path, options: &ReadOptions, keeps_columns: bool) -> Result<Opened, Diagnostic> {
    let (name, mut schema) = (input_name(path).to_owned(), Schema::default());
    let records = parse(path, options, keeps_columns, &mut schema)?.map(move |record| {
        let record = record?;
        check_length(&record.document.text)
            .map_err(|problem| problem.at(Location::line(&name, record.line)))?;
        Ok(record)
    });
    Ok(Opened { records: Box::new(records), schema })
}

fn parse(
    path: &Path,
    options: &ReadOptions,
    keeps_columns: bool,
    schema: &mut Schema,
) -> Result<Records, Diagnostic> {
    let (name, named) = (input_name(path), Format::of_path(path));
    if options.format.or(named) == Some(Format::Brat) {
        return brat::parse(path, options);
    }
    let of_table = |table: Option<Table>| match table {
        Some(table) => table::parse(table, options, keeps_columns),
        None => Ok(Box::new(std::iter::empty()) as Records),
    };
    let of_objects =
        |entries, class_names| Ok(object::parse(name, entries, class_names, options, keeps_columns));
    let bytes = Bytes::open(path)?;
    check_is_read(path, &bytes.start)?;
    let format = match bytes.start[..] {
        // A gene is named PAR1, so the first byte of a page's header is checked too.
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Format::Parquet),
        [b'P', b'K', 3, 4, ..] => Some(Format::Xlsx),
        _ => options.format.or(named),
    };
    if format == Some(Format::Parquet) {
        let file = parquet::open(name, bytes.into_file(path)?)?;
        *schema = file.schema;
        return of_objects(file.entries, file.class_names);
    } else if format == Some(Format::Xlsx) {
        return of_table(xlsx::open(name, bytes.into_file(path)?, options)?);
    }
    let mut lines = Lines::new(path, bytes)?;
    match options.format.map_or_else(|| recognise(path, &mut lines, named, options), Ok)? {
        Format::Tsv | Format::Csv => of_table(delimited::open(lines, options)?),
        Format::Bioc if !json::is_json(lines.start()) => of_objects(xml::entries(lines)?, Default::default()),
        Format::Jsonl | Format::Bioc => of_objects(json::entries(lines, options)?, Default::default()),
        Format::Conll => conll::parse(lines, options),
        Format::Pubtator => Ok(pubtator::parse(lines, options)),
        _ if options.format.is_none() && path.with_extension("ann").is_file() => {
            let mut problem = Some(brat_file(path));
            Ok(Box::new(plain::parse(lines).update(move |record| {
                record.iter_mut().for_each(|record| record.labels.problems.extend(problem.take()))
            })))
        }
        _ => Ok(plain::parse(lines)),
    }
}

fn brat_file(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("{} is one of a pair of brat files", path.display())).help("name their folder")
}

/// Refuses a file by its extension or its first bytes, saying what to export instead.
fn check_is_read(path: &Path, start: &[u8]) -> Result<(), Diagnostic> {
    let (format, help) = match (extension(path).as_deref(), start) {
        (Some("ann"), _) => return Err(brat_file(path)),
        (Some("spacy"), _) => ("spaCy's DocBin", "write each `doc.to_json()` on a line of its own"),
        (Some("arrow" | "feather"), _)
        | (_, [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..]) => {
            ("an Arrow file", "save the dataset with `to_parquet`")
        }
        (_, [0xd0, 0xcf, 0x11, 0xe0, ..]) => {
            ("an .xls or encrypted workbook", "save it as .xlsx with no password")
        }
        _ => return Ok(()),
    };
    Err(not_read(path, format, help))
}

fn not_read(path: &Path, format: &str, help: &str) -> Diagnostic {
    Diagnostic::new(format!("{} is {format}, which is not read", input_name(path).display())).help(help)
}

/// The format of a text file. Its first lines overrule `.txt` and `.tsv`, which all kinds of file end in.
fn recognise(
    path: &Path,
    lines: &mut Lines,
    named: Option<Format>,
    options: &ReadOptions,
) -> Result<Format, Diagnostic> {
    let start = lines.start();
    if start.starts_with("#FORMAT=WebAnno") || start.starts_with("# de.tudarmstadt.ukp") {
        return Err(not_read(
            path,
            "WebAnno TSV",
            "export the project from WebAnno or INCEpTION as CoNLL 2002",
        ));
    }
    match named {
        Some(Format::Text | Format::Tsv) | None => {}
        Some(named) => return Ok(named),
    }
    if json::is_json(start) {
        return Ok(Format::Jsonl);
    } else if xml::is_xml(start) {
        return Ok(Format::Bioc);
    } else if pubtator::is_pubtator(start) {
        return Ok(Format::Pubtator);
    }
    let head = lines.head(HEAD_LINES)?;
    let has_header = delimited::find_header(&head, options).is_some_and(|(header, _)| {
        let is_a_word = header.names.iter().any(is_surely_a_tag);
        header.is_certain && (header.row == 0 || header.columns.count() > 1) && !is_a_word
    });
    if has_header {
        Ok(Format::Tsv)
    } else if conll::is_tagged(&head)
        || (conll::is_columns(&head) && delimited::find_header(&head, options).is_none())
    {
        Ok(Format::Conll)
    } else {
        named.or(extension(path).is_none().then_some(Format::Text)).ok_or_else(|| {
            Diagnostic::new(format!("cannot tell the format of {}", path.display()))
                .help(how_to_set("format", "FORMAT"))
        })
    }
}
