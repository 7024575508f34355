//! Writes documents one at a time, in any format.

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::other_columns::OtherColumns;
use super::parquet::Parquet;
use super::table::Table;
use super::{brat, jsonl};
use crate::corpus::document::{DRUG, Document, Mention};
use crate::corpus::format::{EXTENSIONS, Format};
use crate::corpus::input::lines::one_word;
use crate::corpus::schema::Schema;
use crate::diagnostic::Diagnostic;

/// Writes documents in order. Call [`Writer::finish`] after the last.
pub struct Writer<'a> {
    sink: Sink<'a>,
    labelled: bool,
    /// Only predictions have them.
    others: Option<OtherColumns>,
}

enum Sink<'a> {
    Table(Table<'a>),
    Jsonl(&'a mut dyn Write),
    Parquet(Box<Parquet<'a>>),
    Conll { out: &'a mut dyn Write, started: bool },
    Text(&'a mut dyn Write),
    Brat(&'a Path),
}

impl<'a> Writer<'a> {
    /// `out` should be buffered. For brat, which is a folder, see [`super::write_to`].
    pub fn new(out: &'a mut dyn Write, format: Format) -> Result<Self> {
        let sink = match format {
            Format::Tsv | Format::Csv => Sink::Table(Table::new(out, format == Format::Csv)),
            Format::Jsonl => Sink::Jsonl(out),
            Format::Parquet => Sink::Parquet(Box::new(Parquet::new(out))),
            Format::Conll => Sink::Conll { out, started: false },
            Format::Text => Sink::Text(out),
            Format::Brat => bail!("brat is a folder of files, so it cannot be written to a stream"),
            Format::Xlsx | Format::Pubtator | Format::Bioc => {
                bail!(
                    Diagnostic::new("that format is read, but not written")
                        .help(format!("write {EXTENSIONS}"))
                )
            }
        };
        Ok(Self { sink, labelled: true, others: None })
    }

    pub(super) fn brat(folder: &'a Path) -> Self {
        Self { sink: Sink::Brat(folder), labelled: true, others: None }
    }

    /// Says which labels may come, before the first document. The BioCreative layout gains a `label`
    /// column if any is not `DRUG`, and refuses such a mention without it.
    pub fn declare_labels(&mut self, labels: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Sink::Table(table) = &mut self.sink {
            table.label_column |= labels.into_iter().any(|label| label.as_ref() != DRUG);
        }
    }

    /// Gives CSV and Parquet a confidence for each mention, and the input's other columns. Without a
    /// `schema`, those are the first document's, as text.
    pub fn declare_predictions(&mut self, schema: Option<Schema>) {
        self.others = Some(OtherColumns::new(schema));
    }

    /// Writes documents as not annotated, which differs from annotated with no mention.
    pub fn declare_unlabelled(&mut self) {
        self.labelled = false;
    }

    /// `confidences` has one for each mention.
    pub fn write(&mut self, document: &Document, confidences: Option<&[f32]>) -> Result<()> {
        let matched = confidences.is_none_or(|confidences| confidences.len() == document.mentions.len());
        ensure!(matched, "each mention needs one confidence");
        match &mut self.sink {
            Sink::Table(table) => table.write(document, self.labelled, confidences, self.others.as_mut()),
            Sink::Parquet(file) => file.write(document, self.labelled, confidences, self.others.as_mut()),
            Sink::Jsonl(out) => Ok(jsonl::write(out, document, self.labelled, confidences)?),
            Sink::Conll { .. } => self.write_words(plain_words(document)),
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
                true => writeln!(
                    out,
                    "{}\t{}",
                    word.as_ref().replace(['\t', '\n', '\r'], "_"),
                    one_word(tag.as_ref())
                )?,
                false => writeln!(out, "{}", one_word(word.as_ref()))?,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Table(table) => table.finish(self.others.as_ref())?,
            Sink::Parquet(file) => file.finish(self.others.as_ref())?,
            Sink::Jsonl(out) | Sink::Conll { out, .. } | Sink::Text(out) => out.flush()?,
            Sink::Brat(_) => {}
        }
        Ok(())
    }
}

/// Words and tags for a caller that has none of its own: split at spaces and at the mentions' edges.
fn plain_words(document: &Document) -> Vec<(String, String)> {
    let text: Vec<char> = document.text.chars().collect();
    let mut words = Vec::new();
    let mut add = |part: &[char], label: Option<&str>| {
        for (index, word) in part.split(|c| c.is_whitespace()).filter(|word| !word.is_empty()).enumerate() {
            let position = if index == 0 { 'B' } else { 'I' };
            let tag = label.map_or_else(|| "O".to_owned(), |label| format!("{position}-{label}"));
            words.push((word.iter().collect(), tag));
        }
    };
    let mut free = 0;
    for Mention { span, label } in
        document.mentions.iter().sorted_by_key(|m| (m.span.start, Reverse(m.span.end)))
    {
        let (start, end) = (span.start as usize, span.end as usize);
        if let (Some(before), Some(mention)) = (text.get(free..start), text.get(start..end)) {
            add(before, None);
            add(mention, Some(label));
            free = end;
        }
    }
    add(&text[free..], None);
    words
}
