//! Places mentions that a corpus gives by name alone, as SMM4H'18 does.

use std::cmp::Reverse;

use super::offsets::OffsetMap;
use crate::corpus::document::CharSpan;
use crate::corpus::options::OffsetUnit;
use crate::diagnostic::Diagnostic;

/// Each name costs a pass over the text.
const MOST_NAMES: usize = 100;

/// Every place where `text` has a name listed in `cell`, and how many of the names it lacks.
pub(super) fn find(text: &str, cell: &str) -> Result<(Vec<CharSpan>, usize), Diagnostic> {
    if cell.split([';', '|', ',']).count() > MOST_NAMES {
        return Err(Diagnostic::new(format!("the row lists more than the limit of {MOST_NAMES} names")));
    }
    if ["0", "1", "0.0", "1.0", "true", "false", "yes", "no"]
        .iter()
        .any(|flag| cell.eq_ignore_ascii_case(flag))
    {
        return Err(
            Diagnostic::new("a column that is named for drug names holds a yes or no").help("rename it")
        );
    }
    let text = fold(text);
    let bytes = OffsetMap::new(&text, OffsetUnit::Bytes);
    let places = |name: &str| -> Vec<CharSpan> {
        let anywhere = || text.match_indices(name).map(|(start, name)| start..start + name.len());
        let whole_words = anywhere().filter(|range| {
            !text[..range.start].ends_with(char::is_alphanumeric)
                && !text[range.end..].starts_with(char::is_alphanumeric)
        });
        let mut ranges: Vec<_> = whole_words.collect();
        if ranges.is_empty() {
            ranges.extend(anywhere());
        }
        ranges.iter().filter_map(|range| bytes.span(range)).collect()
    };
    let cell = fold(cell);
    // A comma may be part of a name, so it separates only those that are not in the text whole.
    let names = cell.split([';', '|']).flat_map(|name| match text.contains(name.trim()) {
        true => vec![name],
        false => name.split(',').collect(),
    });
    let found: Vec<_> = names.map(str::trim).filter(|name| !name.is_empty()).map(places).collect();
    let missing = found.iter().filter(|places| places.is_empty()).count();

    let mut spans = found.concat();
    spans.sort_by_key(|span| (span.start, Reverse(span.end)));
    spans.dedup_by(|later, kept| later.end <= kept.end);
    Ok((spans, missing))
}

/// Lower case, one code point for one so that offsets hold.
fn fold(text: &str) -> String {
    let folded = |c: char| if c.is_whitespace() { ' ' } else { c.to_lowercase().next().unwrap_or(c) };
    text.chars().map(folded).collect()
}
