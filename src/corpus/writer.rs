//! Writes documents one at a time, in any format.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use csv::QuoteStyle;

use super::lines::one_word;
use super::{DRUG, Document, Format, brat, conll, jsonl, spreadsheet};

const BIOCREATIVE: [&str; 8] = ["tweet_id", "user_id", "created_at", "text", "start", "end", "span", "drug"];

/// Writes documents in order. Call [`Writer::finish`] after the last.
pub struct Writer<'a> {
    sink: Sink<'a>,
    labelled: bool,
}

enum Sink<'a> {
    Table(Table<'a>),
    Jsonl(&'a mut dyn Write),
    Conll { out: &'a mut dyn Write, started: bool },
    Text(&'a mut dyn Write),
    Brat(&'a Path),
}

impl<'a> Writer<'a> {
    /// `out` should be buffered. For brat, which is a folder, see [`super::write_to`].
    pub fn new(out: &'a mut dyn Write, format: Format) -> Result<Self> {
        let sink = match format {
            Format::Tsv | Format::Csv => {
                let for_spreadsheet = format == Format::Csv;
                Sink::Table(Table { out, for_spreadsheet, label_column: for_spreadsheet, started: false })
            }
            Format::Jsonl => Sink::Jsonl(out),
            Format::Conll => Sink::Conll { out, started: false },
            Format::Text => Sink::Text(out),
            Format::Brat => bail!("brat is a folder of files, so it cannot be written to a stream"),
        };
        Ok(Self { sink, labelled: true })
    }

    pub(super) fn brat(folder: &'a Path) -> Self {
        Self { sink: Sink::Brat(folder), labelled: true }
    }

    /// Says which labels may come, before the first document. The BioCreative layout gains a `label`
    /// column if any is not `DRUG`, and refuses such a mention without it.
    pub fn declare_labels(&mut self, labels: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Sink::Table(table @ Table { started: false, .. }) = &mut self.sink {
            table.label_column |= labels.into_iter().any(|label| label.as_ref() != DRUG);
        }
    }

    /// Writes documents as not annotated, which differs from annotated with no mention.
    pub fn declare_unlabelled(&mut self) {
        self.labelled = false;
    }

    /// `confidences` has one for each mention. Only JSON Lines shows them.
    pub fn write(&mut self, document: &Document, confidences: Option<&[f32]>) -> Result<()> {
        let matched = confidences.is_none_or(|confidences| confidences.len() == document.mentions.len());
        ensure!(matched, "each mention needs one confidence");
        match &mut self.sink {
            Sink::Table(table) => table.write(document, self.labelled),
            Sink::Jsonl(out) => Ok(jsonl::write(out, document, self.labelled, confidences)?),
            Sink::Conll { .. } => self.write_words(conll::plain_words(document)),
            Sink::Text(out) => Ok(writeln!(out, "{}", document.text.replace(['\n', '\r'], " "))?),
            Sink::Brat(folder) => brat::write(folder, document, self.labelled),
        }
    }

    /// Writes one text's words and tags as CoNLL, which has no way to show a text without words.
    pub fn write_words(
        &mut self,
        words: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<()> {
        let Sink::Conll { out, started } = &mut self.sink else {
            bail!("only CoNLL is written word by word")
        };
        for (index, (word, tag)) in words.into_iter().enumerate() {
            if index == 0 && std::mem::replace(started, true) {
                writeln!(out)?;
            }
            match self.labelled {
                true => writeln!(out, "{}\t{}", one_word(word.as_ref()), one_word(tag.as_ref()))?,
                false => writeln!(out, "{}", one_word(word.as_ref()))?,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Table(mut table) => table.start().and_then(|()| table.out.flush())?,
            Sink::Jsonl(out) | Sink::Conll { out, .. } | Sink::Text(out) => out.flush()?,
            Sink::Brat(_) => {}
        }
        Ok(())
    }
}

/// One row a mention, or one row of `-` for a post with none.
struct Table<'a> {
    out: &'a mut dyn Write,
    for_spreadsheet: bool,
    label_column: bool,
    started: bool,
}

impl Table<'_> {
    fn start(&mut self) -> io::Result<()> {
        match (std::mem::replace(&mut self.started, true), self.for_spreadsheet) {
            (true, _) => Ok(()),
            (false, true) => writeln!(self.out, "{}", spreadsheet::HEADER.join(",")),
            (false, false) => self.row(&BIOCREATIVE[..7], BIOCREATIVE[7], "label"),
        }
    }

    fn write(&mut self, document: &Document, labelled: bool) -> Result<()> {
        self.start()?;
        let Document { id, text, mentions, user, created_at, .. } = document;
        let [user, created_at] = [user, created_at].map(|cell| cell.as_deref().unwrap_or("-"));
        if mentions.is_empty() {
            let none = if labelled { "-" } else { "" };
            return Ok(self.row(&[id, user, created_at, text, none, none, none], none, none)?);
        }
        let guard = if self.for_spreadsheet { spreadsheet::guard(text).len() - text.len() } else { 0 };
        for (mention, span) in mentions.iter().zip(document.mention_texts()?) {
            let label = &mention.label;
            ensure!(self.label_column || label == DRUG, "the table has no column for the label `{label}`");
            let [start, end] =
                [mention.span.start, mention.span.end].map(|at| (at as usize + guard).to_string());
            self.row(&[id, user, created_at, text, &start, &end, span], &span.to_lowercase(), label)?;
        }
        Ok(())
    }

    /// `drug` and `label` go in the layouts that have those columns.
    fn row(&mut self, cells: &[&str], drug: &str, label: &str) -> io::Result<()> {
        let last =
            (!self.for_spreadsheet).then_some(drug).into_iter().chain(self.label_column.then_some(label));
        let cells = cells.iter().copied().chain(last);
        let mut dialect = csv::WriterBuilder::new();
        match self.for_spreadsheet {
            false => dialect.delimiter(b'\t'),
            // A spreadsheet may split a bare cell at a tab or `;`. The crate quotes a comment character.
            true if cells.clone().any(|cell| cell.contains('\t')) => dialect.quote_style(QuoteStyle::Always),
            true => dialect.comment(Some(b';')),
        };
        let guard = |cell| if self.for_spreadsheet { spreadsheet::guard(cell) } else { cell.into() };
        let mut row = dialect.buffer_capacity(512).from_writer(Vec::new());
        cells.map(guard).try_for_each(|cell| row.write_field(&*cell))?;
        row.write_record(None::<&str>)?;
        self.out.write_all(&row.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}
