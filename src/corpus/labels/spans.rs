//! A text with offsets: the one path from a file's spans to mentions.

use std::ops::Range;

use itertools::Itertools;

use super::names;
use super::offsets::{Locator, parse_offset};
use super::tags;
use crate::corpus::document::{CharSpan, DRUG, Mention};
use crate::corpus::options::ReadOptions;
use crate::corpus::record::{Labels, Note, Record};
use crate::diagnostic::Diagnostic;

/// A mention as its file gives it.
pub struct Span<'a> {
    /// One for each fragment, and at least one.
    pub ranges: &'a [Range<usize>],
    pub text: Option<&'a str>,
    pub label: &'a str,
}

impl Span<'_> {
    /// Adds one mention, or one for each fragment that other text parts from the rest.
    pub fn add_to(&self, labels: &mut Labels, locator: &Locator) -> Result<(), Diagnostic> {
        if self.text.is_none() && !locator.is_trusted {
            self.ranges.iter().for_each(|range| labels.votes.get_or_insert_default().cast(locator, range));
        }
        let Some(fragments) = locator.locate(self.ranges, self.text) else {
            return if labels.has_many_problems() {
                Ok(())
            } else {
                Err(locator.explain(self.ranges, self.text))
            };
        };
        // brat cuts a mention into fragments at line breaks.
        let joined =
            fragments.into_iter().filter_map(|span| trimmed(span, locator)).sorted().coalesce(|a, b| {
                let gap = locator.covered(CharSpan { start: a.end, end: b.start });
                match gap.is_some_and(|gap| gap.trim_start().is_empty()) {
                    true => Ok(CharSpan { start: a.start, end: b.end }),
                    false => Err((a, b)),
                }
            });
        let before = labels.mentions.len();
        labels.mentions.extend(joined.map(|span| Mention { span, label: self.label.to_owned() }));
        match labels.mentions.len() - before {
            0 => labels.notes.push(Note::EmptySpans),
            1 => {}
            _ => labels.notes.push(Note::DiscontinuousMentions),
        }
        Ok(())
    }
}

/// Without the white space at its edges, unless that is all of it.
fn trimmed(span: CharSpan, locator: &Locator) -> Option<CharSpan> {
    let covered = locator.covered(span).filter(|covered| !covered.trim_start().is_empty())?;
    let leading = covered.chars().take_while(|c| c.is_whitespace()).count() as u32;
    let trailing = covered.chars().rev().take_while(|c| c.is_whitespace()).count() as u32;
    Some(CharSpan { start: span.start + leading, end: span.end - trailing })
}

/// The label that a value under `key` gives to a mention that reads `covered`.
///
/// `entity` holds a label in some files, the mention's text in others, and a subtoken's tag in the output of
/// a Transformers pipeline.
pub fn label_under<'a>(
    key: &str,
    value: &'a str,
    covered: impl FnOnce() -> Option<&'a str>,
) -> Result<&'a str, Diagnostic> {
    if !key.eq_ignore_ascii_case("entity") {
        Ok(value)
    } else if covered().is_some_and(|covered| covered.trim().to_lowercase() == value.to_lowercase()) {
        Ok(DRUG)
    } else if tags::is_surely_a_tag(value) {
        let problem = Diagnostic::new("the span is one subtoken with its tag, not a mention");
        Err(problem.help("run the Transformers pipeline with an `aggregation_strategy`"))
    } else {
        Ok(value)
    }
}

/// The cells of a row that gives one mention, or none, or lists names. Missing cells are empty.
pub struct MentionRow<'a> {
    pub start: &'a str,
    pub end: &'a str,
    pub span: &'a str,
    pub drug: &'a str,
    pub label: &'a str,
    /// The name and cell of a column such as `type`, if there is no `label`.
    pub type_: (&'a str, &'a str),
    /// How many characters the offsets count before the text.
    pub lead: usize,
}

impl MentionRow<'_> {
    pub fn add_to(&self, record: &mut Record, options: &ReadOptions) {
        let cells = [self.start, self.end, self.span, self.drug].map(str::trim);
        let values = cells.map(|cell| Some(cell).filter(|cell| !is_missing(cell)));
        if values.iter().any(Option::is_some) {
            record.group.get_or_insert_default();
            record.labels.given = true;
        }
        record.labels.given |= cells.contains(&"-");
        let added = self.add(values, record, options);
        record.labels.check(added);
    }

    fn add(
        &self,
        [start, end, span, drug]: [Option<&str>; 4],
        record: &mut Record,
        options: &ReadOptions,
    ) -> Result<(), Diagnostic> {
        let Record { document, labels, .. } = record;
        let label = Some(self.label.trim()).filter(|label| !matches!(*label, "" | "-"));
        let type_ = Some(self.type_.1.trim()).filter(|cell| !is_missing(cell));
        labels.type_cell = type_.map(str::to_owned);
        let label_of = |covered| match (label, type_) {
            (None, Some(type_)) => label_under(self.type_.0, type_, || covered),
            _ => Ok(label.unwrap_or(DRUG)),
        };
        match (start, end, span.or(drug)) {
            (None, None, None) => Ok(()),
            (None, None, Some(names)) => {
                let (spans, missing) = names::find(&document.text, names)?;
                labels.notes.extend(std::iter::repeat_n(Note::NamesNotFound, missing));
                document.name_not_found = missing > 0;
                // Beside drug names, a label says whether the post has one.
                let label = if span.is_some() { label_of(span)? } else { DRUG };
                labels.type_cell.take_if(|_| span.is_none() || spans.is_empty());
                labels
                    .mentions
                    .extend(spans.into_iter().map(|span| Mention { span, label: label.to_owned() }));
                Ok(())
            }
            (Some(start), Some(end), _) => {
                let offset =
                    |cell, name| parse_offset(cell, name).map(|offset| offset.saturating_sub(self.lead));
                let (range, locator) =
                    (offset(start, "start")?..offset(end, "end")?, Locator::new(&document.text, options));
                let label =
                    label_of(locator.span(locator.counting, &range).and_then(|span| locator.covered(span)))?;
                Span { ranges: &[range], text: span, label }.add_to(labels, &locator)
            }
            (Some(_), None, _) => Err(Diagnostic::new("the row has a `start` but no `end`")),
            (None, Some(_), _) => Err(Diagnostic::new("the row has an `end` but no `start`")),
        }
    }
}

/// The ways in which the BioCreative layout, R, pandas and databases write a missing value.
pub fn is_missing(cell: &str) -> bool {
    matches!(
        cell,
        "" | "-" | "NA" | "N/A" | "n/a" | "#N/A" | "NaN" | "nan" | "None" | "null" | "NULL" | "\\N"
    )
}
