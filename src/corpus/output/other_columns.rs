//! The input's other columns, which predictions keep after their own.

use std::borrow::Cow;

use anyhow::Result;
use serde_json::Value;

use crate::corpus::columns::is_among;
use crate::corpus::document::Document;
use crate::corpus::schema::{Kind, Schema};
use crate::diagnostic::Diagnostic;

/// `name`, with `input_` before it if it would be read back as one of `own`. `all` are the input's names.
pub fn free_name<'a, 'b>(
    name: &'a str,
    own: &[&str],
    all: impl Iterator<Item = &'b str> + Clone,
) -> Cow<'a, str> {
    if !is_among(name, own) && !is_among(name, &["tweet_id", "id_str"]) {
        return name.into();
    }
    let mut free = format!("input_{name}");
    while all.clone().any(|other| other == free) {
        free.insert_str(0, "input_");
    }
    free.into()
}

/// A value as a cell of text.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// For formats that name all their columns before their first row.
pub struct OtherColumns {
    /// `None` until the first post, if the input could not be read through beforehand.
    schema: Option<Schema>,
}

impl OtherColumns {
    pub fn new(schema: Option<Schema>) -> Self {
        Self { schema }
    }

    /// Their names beside `own`, and their kinds.
    pub fn columns<'a>(&'a self, own: &'a [&str]) -> impl Iterator<Item = (Cow<'a, str>, &'a Kind)> {
        let columns = self.schema.iter().flat_map(|schema| &schema.0);
        let names = columns.clone().map(|(name, _)| name.as_str());
        columns.map(move |(name, kind)| (free_name(name, own, names.clone()), kind))
    }

    /// The document's value in each column.
    pub fn values<'a>(&mut self, document: &'a Document) -> Result<Vec<&'a Value>> {
        let own = &document.other_columns;
        let schema = self
            .schema
            .get_or_insert_with(|| Schema(own.iter().map(|(name, _)| (name.clone(), Kind::Text)).collect()));
        let mut values = vec![&Value::Null; schema.0.len()];
        for (guess, (name, value)) in own.iter().enumerate().filter(|(_, (_, value))| !value.is_null()) {
            let late = || {
                Diagnostic::new(format!("a post has the key `{name}`, for which the output has no column"))
                    .help("a pipe's first post decides the columns; read from a file, or write JSON Lines")
            };
            values[schema.position(name, guess).ok_or_else(late)?] = value;
        }
        Ok(values)
    }
}
