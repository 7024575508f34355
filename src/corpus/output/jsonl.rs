//! Writes a post as a line of JSON.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::other_columns::free_name;
use crate::corpus::document::{Document, Mention};

pub const KEYS: [&str; 5] = ["id", "text", "spans", "user_id", "created_at"];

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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    name_not_found: bool,
    #[serde(flatten, serialize_with = "other_columns")]
    others: &'a [(String, Value)],
}

#[derive(Serialize)]
pub struct Span<'a> {
    #[serde(flatten)]
    mention: &'a Mention,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f32>,
}

fn other_columns<S: Serializer>(columns: &[(String, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    let names = columns.iter().map(|(name, _)| name.as_str());
    serializer.collect_map(columns.iter().map(|(name, value)| (free_name(name, &KEYS, names.clone()), value)))
}

pub fn spans<'a>(document: &'a Document, confidences: Option<&[f32]>) -> Vec<Span<'a>> {
    let span = |(index, mention)| Span { mention, confidence: confidences.map(|all| all[index]) };
    document.mentions.iter().enumerate().map(span).collect()
}

pub fn write(
    out: &mut dyn Write,
    document: &Document,
    labelled: bool,
    confidences: Option<&[f32]>,
) -> io::Result<()> {
    let line = Line {
        id: &document.id,
        text: &document.text,
        spans: labelled.then(|| spans(document, confidences)),
        user_id: document.user.as_deref(),
        created_at: document.created_at.as_deref(),
        name_not_found: document.name_not_found,
        others: &document.other_columns,
    };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}
