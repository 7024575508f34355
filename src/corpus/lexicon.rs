//! A list of names, such as drugs': one a line, or columns of a table.

use std::path::Path;

use anyhow::{Result, ensure};
use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

use super::input::cells::Cells;
use super::input::delimited;
use super::input::lines::{HEAD_LINES, Lines};
use super::input::rows::Table;
use super::{Format, ReadOptions};
use crate::diagnostic::{Diagnostic, Diagnostics, Location};

/// An accent may be saved as part of its letter or after it. This joins the two.
pub const NFC: ComposingNormalizerBorrowed = ComposingNormalizerBorrowed::new_nfc();

/// Parts the names that share a cell or a line, as in DrugBank's synonyms.
const SEPARATOR: char = '|';

/// Anything longer is prose, a formula or another kind of file, and is left out.
const MOST_NAME_CHARS: usize = 100;

/// Names of one kind of thing.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Lexicon {
    /// Sorted and without repeats, in [`NFC`], with single spaces between their words.
    pub names: Vec<String>,
    /// The label of their mentions.
    pub label: String,
}

impl Lexicon {
    /// Reads `columns` of a table or, if there are none, a plain list.
    pub fn read(path: &Path, columns: &[String], label: &str) -> Result<Self> {
        let (mut names, mut problems) = (Vec::new(), Diagnostics::default());
        let mut take = |cell: Result<String, Diagnostic>| match cell {
            Ok(cell) => names
                .extend(NFC.normalize(&cell).split(SEPARATOR).map(|name| name.split_whitespace().join(" "))),
            Err(problem) => problems.push(problem),
        };
        if columns.is_empty() {
            plain_list(path)?.for_each(&mut take);
        }
        for column in columns {
            column_cells(path, column)?.for_each(&mut take);
        }
        problems.check()?;
        names.retain(|name| name.contains(char::is_alphabetic) && name.chars().count() <= MOST_NAME_CHARS);
        ensure!(!names.is_empty(), "the lexicon {} holds no names", path.display());
        Ok(Self { names: names.into_iter().sorted_unstable().dedup().collect(), label: label.to_owned() })
    }
}

fn column_cells(
    path: &Path,
    name: &str,
) -> Result<impl Iterator<Item = Result<String, Diagnostic>>, Diagnostic> {
    let options = ReadOptions { text_column: Some(name.to_owned()), ..ReadOptions::default() };
    // The usual help names options that do not apply to a lexicon.
    let table = delimited::open(Lines::open(path)?, &options)
        .map_err(|problem| Diagnostic { help: None, ..problem })?;
    let Table { header, mut rows, .. } =
        table.ok_or_else(|| Diagnostic::new(format!("{} is empty", path.display())))?;
    let (column, mut cells) = (header.columns.text.unwrap_or_default(), Cells::default());
    Ok(std::iter::from_fn(move || {
        Some(rows.next(&mut cells).transpose()?.map(|_| cells.get(column).to_owned()))
    }))
}

/// Refuses a table, whose every row would otherwise pass for one name.
fn plain_list(path: &Path) -> Result<Lines, Diagnostic> {
    let mut lines = Lines::open(path)?;
    let has_tabs = lines.head(HEAD_LINES)?.iter().any(|line| line.trim().contains('\t'));
    if has_tabs || Format::of_path(path).is_some_and(|format| format != Format::Text) {
        let help = "name a table's column with `lexicon_column` under [data], or give a .txt file of one name a line";
        return Err(Diagnostic::new("the lexicon is not a plain list")
            .at(Location::line(path, 1))
            .help(help));
    }
    Ok(lines)
}
