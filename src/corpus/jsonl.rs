//! JSON Lines: parses medspan's, Prodigy's and doccano's, and writes medspan's.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value};

use super::columns::{self, same_name};
use super::lines::Lines;
use super::offsets::{Locator, parse_offset};
use super::options::{ReadOptions, how_to_set};
use super::record::{Note, Record, Records};
use super::{DRUG, Document, Mention};
use crate::diagnostic::{Diagnostic, Location, MOST_SHOWN};

type Object = Map<String, Value>;

/// doccano's keys for spans, by version and kind of project. Other tools use them for other things.
const DOCCANO_SPANS: [&str; 4] = ["entities", "label", "labels", "annotations"];

pub(super) fn opens_object(line: &str) -> bool {
    line.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}

pub(super) fn parse(mut lines: Lines, options: &ReadOptions) -> Records {
    let options = options.clone();
    Box::new(std::iter::from_fn(move || {
        let line = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))?;
        Some(line.and_then(|line| {
            let object = object(&line, &mut lines)?;
            record(&object, &lines, &options).map_err(|problem| problem.at(lines.location()))
        }))
    }))
}

/// Goes through [`Value`], whose errors never quote the input.
fn object(line: &str, lines: &mut Lines) -> Result<Object, Diagnostic> {
    let line = line.trim_start_matches('\u{feff}');
    let problem = if line.trim_start().starts_with('[') || line.trim() == "{" {
        lines.close();
        Diagnostic::new("expected one whole JSON object on each line")
            .help("`jq -c '.[]'` turns an array into JSON Lines, and `jq -c .` indented objects")
    } else {
        match serde_json::from_str(line) {
            Ok(Value::Object(object)) => return Ok(object),
            Ok(_) => Diagnostic::new("expected a JSON object"),
            Err(error) => {
                let reason = error.to_string();
                let reason = reason.split(" at line ").next().unwrap_or_default();
                let location = Location { column: Some(error.column() as u64), ..lines.location() };
                let problem = Diagnostic::new(format!("invalid JSON: {reason}")).at(location);
                return Err(match line.contains(": NaN") || line.contains("Infinity") {
                    true => problem.help("Python writes NaN and Infinity, but JSON has neither; write null"),
                    false => problem,
                });
            }
        }
    };
    Err(problem.at(lines.location()))
}

/// The value of the first of `names` that `object` has, if it is not null.
fn field<'a>(object: &'a Object, names: &[&str]) -> Option<&'a Value> {
    let exact = || names.iter().find_map(|name| object.get(*name).filter(|value| !value.is_null()));
    let loose = || {
        let mut others =
            object.iter().filter(|(key, _)| key.contains(|c: char| !c.is_ascii_lowercase() && c != '_'));
        others.find(|(key, value)| !value.is_null() && names.iter().any(|name| same_name(key, name)))
    };
    exact().or_else(|| Some(loose()?.1))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn record(object: &Object, lines: &Lines, options: &ReadOptions) -> Result<Record, Diagnostic> {
    let mut record = Record::new(lines.number(), text(object, options)?);
    record.document.id = id(object, options)?;
    record.document.user = field(object, columns::USER).and_then(scalar);
    record.document.created_at = field(object, columns::CREATED_AT).and_then(scalar);

    let answer = object.get("answer").and_then(Value::as_str);
    if matches!(answer, Some("reject" | "ignore")) {
        record.notes.push(Note::TasksNotAccepted);
        return Ok(record);
    }
    let spans = spans(object).unwrap_or_else(|problem| {
        record.problems.push(problem.at(lines.location()));
        None
    });
    // Prodigy leaves `spans` out of an accepted task that has none.
    record.labelled = spans.is_some() || answer == Some("accept");
    let Some(spans) = spans.filter(|spans| !spans.is_empty()) else { return Ok(record) };
    let locator = Locator::new(&record.document.text, options.offsets);
    for span in spans {
        match mention(span, &locator) {
            Ok(mention) => record.document.mentions.push(mention),
            Err(_) if record.problems.len() == MOST_SHOWN => break,
            Err(problem) => record.problems.push(problem.at(lines.location())),
        }
    }
    Ok(record)
}

fn text(object: &Object, options: &ReadOptions) -> Result<String, Diagnostic> {
    let names = columns::text_names(options);
    // Some versions of doccano export the text as `data`.
    let data = || object.get("data").filter(|data| data.is_string() && options.text_column.is_none());
    match field(object, &names).or_else(data) {
        Some(text) => scalar(text).ok_or_else(|| Diagnostic::new("the text is not a string")),
        None if object.contains_key(names[0]) => Ok(String::new()),
        None => Err(Diagnostic::new(format!("the object has no `{}`", names[0]))
            .help(format!("if the text has another key, {}", how_to_set("text_column", "KEY")))),
    }
}

fn id(object: &Object, options: &ReadOptions) -> Result<String, Diagnostic> {
    /// Past this, a float no longer holds every whole number.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match (field(object, &columns::id_names(options)), &options.id_column) {
        (None, None) => Ok(String::new()),
        (None, Some(name)) => Err(Diagnostic::new(format!("the object has no `{name}`"))),
        (Some(id), _) if id.is_f64() && id.as_f64().is_some_and(|id| id.abs() >= EXACT) => {
            Err(Diagnostic::new("the id is a number too large to keep all its digits")
                .help("write ids as strings"))
        }
        (Some(id), _) => scalar(id).ok_or_else(|| Diagnostic::new("the id is neither a string nor a number")),
    }
}

fn spans(object: &Object) -> Result<Option<&Vec<Value>>, Diagnostic> {
    if let Some(spans) = field(object, &["spans"]) {
        return spans.as_array().map(Some).ok_or_else(|| Diagnostic::new("`spans` is not a list"));
    }
    let lists = DOCCANO_SPANS.iter().filter_map(|key| object.get(*key)?.as_array());
    let of_spans = lists.filter(|list| list.iter().all(|item| item.is_array() || item.is_object()));
    Ok(of_spans.min_by_key(|list| list.is_empty()))
}

fn mention(span: &Value, locator: &Locator) -> Result<Mention, Diagnostic> {
    let (start, end, label, expected) = match span {
        Value::Array(parts) => (parts.first(), parts.get(1), parts.get(2), None),
        Value::Object(span) => {
            let label = field(span, columns::LABEL).or_else(|| field(span, &["type", "labels"]));
            let expected = field(span, &["text", "span"]).and_then(Value::as_str);
            (field(span, columns::START), field(span, columns::END), label, expected)
        }
        _ => return Err(Diagnostic::new("a span is neither an object nor `[start, end, label]`")),
    };
    let offset = |value: Option<&Value>, name| match value.and_then(scalar) {
        Some(written) => parse_offset(&written, name),
        None => Err(Diagnostic::new(format!("a span has no `{name}`"))),
    };
    let label = match label.map(scalar) {
        None => DRUG.to_owned(),
        Some(Some(label)) if !label.trim().is_empty() => label.trim().to_owned(),
        Some(_) => return Err(Diagnostic::new("a span's label is empty or not a string")),
    };
    Ok(Mention { span: locator.locate(offset(start, "start")?..offset(end, "end")?, expected)?, label })
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a str,
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    spans: Option<Vec<Span<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created_at: Option<&'a str>,
}

#[derive(Serialize)]
struct Span<'a> {
    #[serde(flatten)]
    mention: &'a Mention,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
}

pub(super) fn write(
    out: &mut dyn Write,
    document: &Document,
    labelled: bool,
    confidences: Option<&[f32]>,
) -> io::Result<()> {
    let Document { id, text, mentions, user, created_at, .. } = document;
    let span = |(index, mention)| Span { mention, confidence: confidences.map(|all| all[index]) };
    let spans = labelled.then(|| mentions.iter().enumerate().map(span).collect());
    let line = Line { id, text, spans, user_id: user.as_deref(), created_at: created_at.as_deref() };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}
