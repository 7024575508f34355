//! Documents made of passages, each at its own offset: BioC's and BigBio's.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::lists::strings;
use super::span_list::{offset, ranges};
use crate::corpus::columns::{self, Object, field, scalar};
use crate::corpus::labels::offsets::{Locator, length};
use crate::corpus::labels::spans::Span;
use crate::corpus::options::{OffsetUnit, ReadOptions};
use crate::corpus::record::{Labels, Note, Record};
use crate::diagnostic::Diagnostic;

/// A wider gap between passages becomes one space.
const MOST_PADDING: usize = 16;

fn children<'a>(parent: &'a Object, key: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
    parent.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object)
}

/// A document's text: its passages in order, with spaces in the gaps that their offsets leave.
#[derive(Default)]
struct Text {
    text: String,
    /// In the file's unit, like all else here.
    length: usize,
    /// Where each passage starts by the file's offsets, and where in `text`.
    starts: Vec<(usize, usize)>,
}

impl Text {
    fn push(&mut self, passage: &str, offset: Option<usize>, unit: OffsetUnit) {
        let reached = self.starts.last().map_or(0, |(in_file, in_text)| in_file + self.length - in_text);
        let needs_space = !self.text.is_empty() && !self.text.ends_with(char::is_whitespace);
        let gap = offset.and_then(|offset| offset.checked_sub(reached)).filter(|&gap| gap <= MOST_PADDING);
        let gap = gap.unwrap_or(0).max(usize::from(needs_space));
        self.text.extend(std::iter::repeat_n(" ", gap).chain([passage]));
        self.starts.push((offset.unwrap_or(reached + gap), self.length + gap));
        self.length += gap + length(passage, unit);
    }

    /// A range of the file's as a range of `text`. `own` is the passage that lists it, if one does.
    fn moved(&self, range: Range<usize>, own: Option<usize>) -> Range<usize> {
        let by_offset = self.starts.partition_point(|(in_file, _)| *in_file <= range.start).saturating_sub(1);
        // Some files start every passage at 0.
        let is_tied = |&own: &usize| {
            self.starts.get(own).map(|start| start.0) == self.starts.get(by_offset).map(|start| start.0)
        };
        let (in_file, in_text) =
            self.starts.get(own.filter(is_tied).unwrap_or(by_offset)).copied().unwrap_or_default();
        (range.start + in_text).saturating_sub(in_file)..(range.end + in_text).saturating_sub(in_file)
    }
}

pub fn record(line: u64, document: &Object, options: &ReadOptions) -> Result<Record, Diagnostic> {
    fn listed(parent: &Object, own: Option<usize>) -> impl Iterator<Item = (&Object, Option<usize>)> {
        children(parent, "annotations").chain(children(parent, "entities")).map(move |mention| (mention, own))
    }
    let (mut text, mut mentions) = (Text::default(), listed(document, None).collect_vec());
    let passages = document["passages"].as_array().filter(|passages| passages.iter().all(Value::is_object));
    for passage in passages
        .ok_or_else(|| Diagnostic::new("`passages` is not a list of objects"))?
        .iter()
        .filter_map(Value::as_object)
    {
        let has_text = passage.get("text").is_some_and(|text| !text.is_null() && text != "");
        for (number, part) in [passage].into_iter().chain(children(passage, "sentences")).enumerate() {
            mentions.extend(listed(part, Some(text.starts.len()).filter(|_| number == 0 || !has_text)));
            if number > 0 && has_text {
                continue;
            }
            let pieces =
                part.get("text").and_then(|text| strings(text).or_else(|| Some(vec![scalar(text)?])));
            for (at, piece) in pieces.iter().flatten().enumerate().filter(|(_, piece)| !piece.is_empty()) {
                let start = part.get("offsets").and_then(|pairs| pairs[at].get(0)).or(part.get("offset"));
                let start = start.map(|start| offset(Some(start), "offset")).transpose()?;
                text.push(piece, start, options.offsets.unwrap_or_default());
            }
        }
    }
    let (mut labels, locator) = (Labels::default(), Locator::new(&text.text, options));
    labels.given = document.contains_key("entities");
    for (mention, own) in mentions {
        let added = add_mention(mention, |range| text.moved(range, own), &locator, &mut labels);
        labels.check(added);
    }
    Ok(Record { labels, ..Record::new(line, text.text) })
}

fn add_mention(
    mention: &Object,
    moved: impl Fn(Range<usize>) -> Range<usize>,
    locator: &Locator,
    labels: &mut Labels,
) -> Result<(), Diagnostic> {
    labels.given = true;
    let infons = mention.get("infons").and_then(Value::as_object);
    let mut places = match infons.is_some() || mention.contains_key("locations") {
        true => children(mention, "locations").map(ranges).flatten_ok().try_collect()?,
        false if mention.get("offsets").and_then(Value::as_array).is_some_and(Vec::is_empty) => Vec::new(),
        false => ranges(mention)?,
    };
    // Such an annotation indexes the whole document, as MeSH terms do.
    places.retain(|range| range.start != range.end);
    if places.is_empty() {
        labels.notes.push(Note::EmptySpans);
        return Ok(());
    }
    let label = [&["type"], columns::LABEL, columns::TYPE]
        .into_iter()
        .find_map(|names| field(infons.unwrap_or(mention), names));
    let label = label.and_then(scalar).filter(|label| !label.trim().is_empty());
    let label = label.ok_or_else(|| Diagnostic::new("an annotation has no `type`"))?;
    let text = mention
        .get("text")
        .and_then(|text| text.as_str().map(String::from).or_else(|| Some(strings(text)?.join(" "))));
    let ranges = places.into_iter().map(moved).collect_vec();
    Span { ranges: &ranges, text: text.as_deref().filter(|text| !text.is_empty()), label: label.trim() }
        .add_to(labels, locator)
}
