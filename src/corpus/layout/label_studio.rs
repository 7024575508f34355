//! Label Studio's exports. JSON has a task with all its annotations; JSON-MIN and CSV have a row for each.

use serde_json::Value;

use super::span_list::SpanReader;
use crate::corpus::columns::{self, Declared, Object, declared_or, entry, scalar};
use crate::corpus::labels::annotators::Annotation;
use crate::corpus::labels::offsets::Locator;
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::corpus::record::{Labels, Note, Record};
use crate::diagnostic::Diagnostic;

/// The columns by which a table is known to be an export.
pub const COLUMNS: [&str; 2] = ["annotation_id", "annotator"];

/// The key and value of a task's text in its `data`: one with a usual name, or else the only string.
pub fn text<'a>(data: &'a Object, options: &ReadOptions) -> Result<(&'a str, &'a str), Diagnostic> {
    let declared = Declared::of(options).text;
    let mut strings =
        data.iter().filter(|(_, value)| value.is_string()).map(|(key, value)| (key.as_str(), value));
    let only = || strings.next().filter(|_| strings.next().is_none() && declared.is_none());
    let found = entry(data, declared_or(&declared, columns::TEXT)).or_else(only);
    found.and_then(|(key, text)| Some((key, text.as_str()?))).ok_or_else(|| {
        Diagnostic::new(format!("the task's `data` has no `{}`", declared.unwrap_or("text")))
            .help(format!("if the text has another key, {}", how_to_set("text_column", "KEY")))
    })
}

fn is_set(object: &Object, key: &str) -> bool {
    object.get(key).is_some_and(|value| {
        value == true || value.as_str().is_some_and(|cell| cell.eq_ignore_ascii_case("true"))
    })
}

fn is_cancelled(annotation: &Object) -> bool {
    is_set(annotation, "was_cancelled") || is_set(annotation, "skipped")
}

/// A person's number or address. A table with gaps in it may have made `1` into `1.0`.
fn annotator(value: Option<&Value>) -> String {
    let name = value.and_then(|value| scalar(value.get("id").unwrap_or(value))).unwrap_or_default();
    name.trim().trim_end_matches(".0").to_owned()
}

/// Reads a whole task. Its `predictions` are a model's, and are ignored.
pub fn read_task(task: &Object, record: &mut Record, options: &ReadOptions) {
    let Some(annotations) = task.get("annotations").or(task.get("completions")).and_then(Value::as_array)
    else {
        return;
    };
    let Record { document, labels, .. } = record;
    let reader = SpanReader { locator: Locator::new(&document.text, options), options, class_names: &[] };
    for (number, annotation) in annotations.iter().enumerate() {
        let Some((annotation, results)) = annotation.as_object().zip(annotation.get("result")) else {
            return labels.fault(Diagnostic::new("an annotation of the task has no `result`"));
        };
        if is_cancelled(annotation) {
            continue;
        }
        let values = results.as_array().into_iter().flatten().filter_map(|result| result.get("value"));
        // A region also has a result for each choice or comment that was made on it.
        let (spans, others): (Vec<_>, Vec<_>) =
            values.filter(|value| value.get("start").is_some()).partition(|value| {
                ["labels", "hypertextlabels", "paragraphlabels"].iter().any(|key| value.get(key).is_some())
            });
        let place = |value: &Value| (value["start"].to_string(), value["end"].to_string());
        let labelled: std::collections::BTreeSet<_> = spans.iter().map(|span| place(span)).collect();
        if others.iter().any(|other| !labelled.contains(&place(other))) {
            labels
                .fault(Diagnostic::new("a region has no `labels`").help("label spans with the `Labels` tag"));
        }
        reader.add_all(spans, labels);
        labels.annotations.push(Annotation {
            annotator: annotator(annotation.get("completed_by")),
            id: number.to_string(),
            is_ground_truth: is_set(annotation, "ground_truth"),
            mentions: std::mem::take(&mut labels.mentions),
        });
    }
    if labels.annotations.is_empty() {
        labels.notes.push(Note::TasksNotAnnotated);
    }
}

/// Keeps a row's mentions apart as its annotator's, or leaves out a task that nobody finished.
/// A row that gives only one of its post's mentions, or a Prodigy task, is not Label Studio's.
pub fn read_annotator(row: &Object, record: &mut Record) {
    let Some(name) = row.get("annotator").filter(|_| record.group.is_none()) else { return };
    let (labels, id) = (&mut record.labels, row.get("annotation_id").map(|id| annotator(Some(id))));
    if is_cancelled(row) || (id.as_ref().is_some_and(String::is_empty) && labels.mentions.is_empty()) {
        *labels = Labels { notes: vec![Note::TasksNotAnnotated], ..Labels::default() };
    } else if !record.document.id.is_empty() {
        labels.given |= id.is_some();
        let (annotator, mentions) = (annotator(Some(name)), std::mem::take(&mut labels.mentions));
        labels.annotations.push(Annotation {
            annotator,
            id: id.unwrap_or_default(),
            is_ground_truth: false,
            mentions,
        });
    }
}
