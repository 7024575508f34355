//! Writes a table with one row a mention, or one row of `-` for a post with none.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use csv::QuoteStyle;

use super::other_columns::{OtherColumns, as_text};
use crate::corpus::document::{DRUG, Document};
use crate::corpus::spreadsheet::{self, CONFIDENCE, HEADER};

const BIOCREATIVE: [&str; 9] =
    ["tweet_id", "user_id", "created_at", "text", "start", "end", "span", "drug", "label"];

/// CSV for spreadsheets, or else the BioCreative layout, which has no room for other columns.
pub struct Table<'a> {
    out: &'a mut dyn Write,
    for_spreadsheet: bool,
    /// Whether the BioCreative layout gains a ninth column.
    pub label_column: bool,
    /// How many columns the header has, once it is written.
    width: Option<usize>,
}

impl<'a> Table<'a> {
    pub fn new(out: &'a mut dyn Write, for_spreadsheet: bool) -> Self {
        Self { out, for_spreadsheet, label_column: false, width: None }
    }

    fn start(&mut self, others: Option<&OtherColumns>) -> io::Result<usize> {
        if let Some(width) = self.width {
            return Ok(width);
        }
        let own = match (self.for_spreadsheet, others) {
            (false, _) => BIOCREATIVE[..8 + usize::from(self.label_column)].to_vec(),
            (true, None) => HEADER.to_vec(),
            (true, Some(_)) => [&HEADER[..], &[CONFIDENCE]].concat(),
        };
        let others =
            others.filter(|_| self.for_spreadsheet).into_iter().flat_map(|others| others.columns(&own));
        let others = others.map(|(name, _)| spreadsheet::guard(&name).into_owned().into());
        let names: Vec<Cow<str>> = own.iter().map(|&name| name.into()).chain(others).collect();
        self.row(&names)?;
        Ok(*self.width.insert(names.len()))
    }

    pub fn write(
        &mut self,
        document: &Document,
        labelled: bool,
        confidences: Option<&[f32]>,
        mut others: Option<&mut OtherColumns>,
    ) -> Result<()> {
        let for_spreadsheet = self.for_spreadsheet;
        let values =
            others.as_mut().filter(|_| for_spreadsheet).map(|others| others.values(document)).transpose()?;
        let width = self.start(others.as_deref())?;
        let guard = |cell| if for_spreadsheet { spreadsheet::guard(cell) } else { Cow::from(cell) };
        let Document { id, text, mentions, user, created_at, .. } = document;
        let [user, created_at] = [user, created_at].map(|cell| cell.as_deref().unwrap_or("-"));
        let mut cells = Vec::from([id, user, created_at, text].map(guard));
        cells.resize(BIOCREATIVE.len(), if labelled { "-" } else { "" }.into());
        if for_spreadsheet {
            cells[HEADER.len()] = "".into();
        }
        // A negative number is no formula, and should stay a number.
        let guard_text = |cell: Cow<str>| match cell.parse::<f64>() {
            Ok(number) if number.is_finite() && !cell.starts_with('+') => cell.into_owned().into(),
            _ => spreadsheet::guard(&cell).into_owned().into(),
        };
        cells.extend(values.into_iter().flatten().map(as_text).map(guard_text));
        if mentions.is_empty() {
            return Ok(self.row(&cells[..width])?);
        }
        let lead = cells[3].len() - text.len();
        for (index, (mention, span)) in mentions.iter().zip(document.mention_texts()?).enumerate() {
            let label = mention.label.as_str();
            ensure!(
                for_spreadsheet || width > 8 || label == DRUG,
                "the table has no column for the label `{label}`"
            );
            let [start, end] =
                [mention.span.start, mention.span.end].map(|at| (at as usize + lead).to_string().into());
            let [eighth, ninth] = match for_spreadsheet {
                true => [guard(label), confidences.map_or("".into(), |all| all[index].to_string().into())],
                false => [span.to_lowercase().into(), label.into()],
            };
            cells.splice(4..9, [start, end, guard(span), eighth, ninth]);
            self.row(&cells[..width])?;
        }
        Ok(())
    }

    fn row(&mut self, cells: &[Cow<str>]) -> io::Result<()> {
        let mut dialect = csv::WriterBuilder::new();
        match self.for_spreadsheet {
            false => dialect.delimiter(b'\t'),
            // A spreadsheet may split a bare cell at a tab or `;`. The crate quotes a comment character.
            true if cells.iter().any(|cell| cell.contains('\t')) => dialect.quote_style(QuoteStyle::Always),
            true => dialect.comment(Some(b';')),
        };
        let mut row = dialect.buffer_capacity(512).from_writer(Vec::new());
        row.write_record(cells.iter().map(|cell| cell.as_bytes()))?;
        self.out.write_all(&row.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }

    pub fn finish(mut self, others: Option<&OtherColumns>) -> io::Result<()> {
        self.start(others)?;
        self.out.flush()
    }
}
