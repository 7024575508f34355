//! A list of spans in a post, as medspan, Prodigy, doccano, Label Studio and Transformers write it.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use super::lists::{list, parallel_lists};
use crate::corpus::columns::{self, Object, entry, field, is_among, rank, scalar};
use crate::corpus::document::DRUG;
use crate::corpus::labels::counting::Counting;
use crate::corpus::labels::offsets::{Locator, parse_offset};
use crate::corpus::labels::spans::{Span, is_missing, label_under};
use crate::corpus::labels::votes::Edges;
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::corpus::record::Labels;
use crate::diagnostic::Diagnostic;

/// doccano's keys for spans, by version and kind of project. Other tools use them for other things.
const USUAL_KEYS: [&str; 4] = ["entities", "label", "labels", "annotations"];

/// Lists of things that have offsets but are not labels.
const NOT_MENTIONS: [&str; 8] =
    ["tokens", "words", "sents", "sentences", "segments", "predictions", "relations", "chunks"];

pub type Spans<'a> = (&'a str, Cow<'a, [Value]>);

/// The key and items of the post's list of spans, if it has one. `text_key` holds its text.
pub fn find<'a>(
    object: &'a Object,
    text_key: &str,
    options: &ReadOptions,
) -> Result<Option<Spans<'a>>, Diagnostic> {
    let is_spans = |items: &Cow<[Value]>| items.iter().all(|item| item.is_array() || item.is_object());
    let spans_under = |(key, value): (&'a str, &'a Value)| Some((key, list(value).filter(is_spans)?));
    if let Some(declared) = entry(object, options.label_column.as_deref().as_slice()).and_then(spans_under) {
        return Ok(Some(declared));
    }
    let own = entry(object, &["spans"]).filter(|(_, value)| !value.as_str().is_some_and(is_missing));
    let own = own.map(|(key, value)| {
        list(value).map(|items| (key, items)).ok_or_else(|| Diagnostic::new("`spans` is not a list"))
    });
    let others = object.iter().filter(|(key, _)| {
        // Twitter's own `entities.annotations` are a model's guesses.
        *key != text_key && !NOT_MENTIONS.contains(&key.as_str()) && !key.starts_with("entities.")
    });
    let own = own.transpose()?;
    if own.as_ref().is_some_and(|(_, items)| !is_label_studios(items)) {
        return Ok(own);
    }
    let mut lists = others.filter_map(|(key, value)| spans_under((key, value))).collect_vec();
    // Label Studio has a list for each control of the project.
    if let Some(&(key, _)) = lists.iter().find(|(_, items)| is_label_studios(items)) {
        let all = lists
            .into_iter()
            .filter(|(_, items)| is_label_studios(items))
            .flat_map(|(_, items)| items.into_owned());
        return Ok(Some((key, all.collect())));
    }
    let usual = lists
        .iter()
        .enumerate()
        .filter_map(|(at, (key, items))| Some((items.is_empty(), rank(key, &USUAL_KEYS)?, at)));
    if let Some((.., at)) = usual.min() {
        return Ok(Some(lists.swap_remove(at)));
    }
    lists.retain(|(_, items)| items.first().is_some_and(is_labelled_span));
    if let [(a, _), (b, _), ..] = lists[..] {
        let problem = Diagnostic::new(format!("both `{a}` and `{b}` hold spans"));
        return Err(problem.help(format!("to choose one, {}", how_to_set("label_column", a))));
    }
    Ok(lists.pop().or_else(|| {
        Some(("", parallel_lists(object).filter(|_| field(object, columns::END).is_some())?.into()))
    }))
}

fn is_label_studios(items: &[Value]) -> bool {
    items
        .first()
        .is_some_and(|item| item.get("start").is_some() && item.get("labels").is_some_and(Value::is_array))
}

fn is_labelled_span(item: &Value) -> bool {
    match item {
        Value::Array(parts) => {
            matches!(&parts[..], [Value::Number(_), Value::Number(_), Value::String(_), ..])
        }
        Value::Object(span) => {
            let has_label =
                span.keys().any(|key| is_among(key, columns::LABEL) || is_among(key, columns::TYPE));
            has_label && (ranges(span).is_ok() || span.contains_key("startOffset"))
        }
        _ => false,
    }
}

/// One span, taken apart.
struct Parts<'a> {
    ranges: Vec<Range<usize>>,
    text: Option<Cow<'a, str>>,
    label: Option<(&'a str, &'a Value)>,
}

impl<'a> Parts<'a> {
    fn of(span: &'a Value, options: &ReadOptions) -> Result<Self, Diagnostic> {
        let span = match span {
            Value::Array(parts) => {
                let range = offset(parts.first(), "start")?..offset(parts.get(1), "end")?;
                return Ok(Self {
                    ranges: Vec::from([range]),
                    text: None,
                    label: parts.get(2).map(|label| ("", label)),
                });
            }
            Value::Object(span) => span,
            _ => return Err(Diagnostic::new("a span is neither an object nor `[start, end, label]`")),
        };
        if span.contains_key("hypertextlabels")
            || span.contains_key("paragraphlabels")
            || span.contains_key("globalOffsets")
        {
            let problem = Diagnostic::new("Label Studio's spans in HTML and in paragraphs are not read");
            return Err(problem.help("label plain text, with the `Text` tag"));
        }
        let declared = options.label_column.as_deref();
        let label = [declared.as_slice(), columns::LABEL, columns::TYPE]
            .into_iter()
            .find_map(|names| entry(span, names));
        if let (Some(name), None) = (declared, label) {
            return Err(Diagnostic::new(format!("a span has no `{name}`")));
        }
        let text = field(span, &["text", "span"]).and_then(|text| match text {
            Value::Array(fragments) => {
                Some(fragments.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(" ").into())
            }
            _ => text.as_str().map(Cow::from),
        });
        Ok(Self { ranges: ranges(span)?, text, label })
    }
}

pub fn offset(value: Option<&Value>, name: &str) -> Result<usize, Diagnostic> {
    match value.and_then(scalar) {
        Some(written) => parse_offset(&written, name),
        None => Err(Diagnostic::new(format!("a span has no `{name}`"))),
    }
}

/// From a start and an end, an offset and a length, or one or more pairs of offsets.
pub fn ranges(span: &Object) -> Result<Vec<Range<usize>>, Diagnostic> {
    let pair = |pair: &Value| Ok(offset(pair.get(0), "start")?..offset(pair.get(1), "end")?);
    let range = match (field(span, columns::START), field(span, &["offsets", "offset", "span"])) {
        (None, Some(Value::Array(pairs))) if pairs.first().is_some_and(Value::is_array) => {
            return pairs.iter().map(pair).collect();
        }
        (None, Some(one @ Value::Array(_))) => pair(one)?,
        (start, at) => match (field(span, columns::END), field(span, &["length"])) {
            (None, Some(length)) => {
                let start = offset(start.or(at), "offset")?;
                start..start + offset(Some(length), "length")?
            }
            (end, _) => offset(start, "start")?..offset(end, "end")?,
        },
    };
    Ok(Vec::from([range]))
}

/// Reads spans into one post's labels.
pub struct SpanReader<'a> {
    pub locator: Locator<'a>,
    pub options: &'a ReadOptions,
    /// The names of numbered labels, if the file has any.
    pub class_names: &'a [String],
}

impl SpanReader<'_> {
    /// Counts as the tool that wrote the post does, unless the options' way fits its words better.
    pub fn prefer(&mut self, tools: Counting, spans: &[Value]) {
        if tools == self.locator.counting {
            return;
        }
        let ranges = spans
            .iter()
            .filter_map(|span| Parts::of(span, self.options).ok())
            .flat_map(|parts| parts.ranges)
            .collect_vec();
        let fit = |counting| -> usize {
            ranges
                .iter()
                .map(|range| Edges::of(&self.locator, self.locator.span(counting, range)) as usize)
                .sum()
        };
        if fit(tools) >= fit(self.locator.counting) {
            self.locator.counting = tools;
        }
    }

    pub fn add_all<'v>(&self, spans: impl IntoIterator<Item = &'v Value>, labels: &mut Labels) {
        labels.given = true;
        let is_rejected =
            |span: &Value| span.get("answer").is_some_and(|answer| answer == "reject" || answer == "ignore");
        for span in spans.into_iter().filter(|span| !is_rejected(span)) {
            let added = self.add(span, labels);
            labels.check(added);
        }
    }

    fn add(&self, span: &Value, labels: &mut Labels) -> Result<(), Diagnostic> {
        let Parts { ranges, mut text, label } = Parts::of(span, self.options)?;
        // Label Studio writes a line break in a span's text as a backslash and an n.
        if let Some(escaped) = text
            .as_ref()
            .filter(|text| text.contains("\\n") && self.locator.locate(&ranges, Some(text)).is_none())
        {
            text = Some(escaped.replace("\\n", " ").into());
        }
        let Some((key, value)) = label else {
            return Span { ranges: &ranges, text: text.as_deref(), label: DRUG }
                .add_to(labels, &self.locator);
        };
        let no_label = || Diagnostic::new("a span's label is empty or not a string");
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values.first().map(|_| values).ok_or_else(no_label)? {
            let named = value.as_u64().and_then(|number| self.class_names.get(number as usize));
            let label = named
                .map(Cow::from)
                .or_else(|| scalar(value))
                .filter(|label| !label.trim().is_empty())
                .ok_or_else(no_label)?;
            let covered = || self.locator.covered(self.locator.span(self.locator.counting, &ranges[0])?);
            let label = label_under(key, label.trim(), covered)?;
            Span { ranges: &ranges, text: text.as_deref(), label }.add_to(labels, &self.locator)?;
        }
        Ok(())
    }
}
