//! PubTator: a line each for a document's title and abstract, and then one for each mention.

use std::ops::Range;

use itertools::Itertools;

use crate::corpus::input::lines::Lines;
use crate::corpus::labels::offsets::{Locator, length, parse_offset};
use crate::corpus::labels::spans::Span;
use crate::corpus::options::ReadOptions;
use crate::corpus::record::{Labels, MOST_TEXT_CHARS, Record, Records};
use crate::diagnostic::{Diagnostic, Location};

/// The id, kind and text of a line such as `123|t|A title`.
fn passage(line: &str) -> Option<(&str, &str, &str)> {
    let is_passage = |&(id, kind, _): &(&str, &str, &str)| {
        !id.is_empty() && !id.contains(char::is_whitespace) && matches!(kind, "t" | "a")
    };
    line.trim_start_matches('\u{feff}').splitn(3, '|').collect_tuple().filter(is_passage)
}

pub fn is_pubtator(start: &str) -> bool {
    passage(start.trim_start()).is_some_and(|(_, kind, _)| kind == "t")
}

pub fn parse(lines: Lines, options: &ReadOptions) -> Records {
    let (path, options) = (lines.path().to_owned(), options.clone());
    let filled = lines.zip(1..).filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let mut lines = filled.peekable();
    Box::new(std::iter::from_fn(move || {
        let (first, number) = lines.next()?;
        let at = |number| Location::line(&path, number);
        Some(first.and_then(|first| {
            let (id, _, title) = passage(&first)
                .ok_or_else(|| Diagnostic::new("expected a line such as `123|t|A title`").at(at(number)))?;
            let mut record = Record::new(number, title.to_owned());
            let Record { document, labels, .. } = &mut record;
            document.id = id.to_owned();
            let is_abstract =
                |line: &String| passage(line).is_some_and(|(own, kind, _)| (own, kind) == (id, "a"));
            while let Some((Ok(line), _)) = lines.next_if(|(line, _)| line.as_ref().is_ok_and(is_abstract)) {
                if let Some((.., text)) = passage(&line)
                    .filter(|(.., text)| !text.is_empty() && document.text.len() <= 4 * MOST_TEXT_CHARS)
                {
                    document.text.extend([" ", text]);
                }
            }
            let locator = Locator::new(&document.text, &options);
            while let Some((Ok(line), number)) =
                lines.next_if(|(line, _)| line.as_ref().is_ok_and(|line| passage(line).is_none()))
            {
                let added = add_mention(&line, id, title, &locator, labels);
                labels.check(added.map_err(|problem| problem.at(at(number))));
            }
            Ok(record)
        }))
    }))
}

/// Reads `ID<tab>START<tab>END<tab>TEXT<tab>TYPE`, and skips a relation such as `ID<tab>CID<tab>D1<tab>D2`.
fn add_mention(
    line: &str,
    id: &str,
    title: &str,
    locator: &Locator,
    labels: &mut Labels,
) -> Result<(), Diagnostic> {
    let cells = line.split('\t').map(str::trim).collect_vec();
    let (range, text, label) = match cells[..] {
        [own, ..] if own != id && cells.len() > 1 => {
            return Err(Diagnostic::new("the line's id is not that of the title above it"));
        }
        [_, relation, _, ..] if relation.starts_with(char::is_alphabetic) => return Ok(()),
        [_, start, end, text, label, ..] if !label.is_empty() => {
            (parse_offset(start, "start")?..parse_offset(end, "end")?, text, label)
        }
        _ => {
            return Err(Diagnostic::new(
                "expected an id, a start, an end, the mention's text and its type, with tabs between",
            ));
        }
    };
    labels.given = true;
    // An editor may have added spaces after the title, which the offsets do not count.
    let (unit, trimmed) = (locator.counting.unit, title.trim_end());
    let padding = length(&title[trimmed.len()..], unit);
    let fits = |range: &Range<usize>| locator.locate(std::slice::from_ref(range), Some(text)).is_some();
    let moved = range.start + padding..range.end + padding;
    let range = if padding > 0 && range.start > length(trimmed, unit) && !fits(&range) && fits(&moved) {
        moved
    } else {
        range
    };
    // The NCBI disease corpus has spaces in a mention's text where its abstract has quotes.
    let covered = locator.span(locator.counting, &range).and_then(|span| locator.covered(span));
    let written = line.split('\t').nth(3).unwrap_or_default();
    let text =
        covered.filter(|covered| covered.replace('"', " ") == written.replace('"', " ")).unwrap_or(text);
    Span { ranges: &[range], text: Some(text).filter(|text| !text.is_empty()), label }.add_to(labels, locator)
}
