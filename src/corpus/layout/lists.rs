//! Lists in a post's fields, however the container had to write them.

use std::borrow::Cow;

use serde_json::Value;

use crate::corpus::columns::{self, Object, field, scalar};
use crate::corpus::input::literal;

/// The items of a list, of a cell that spells one, or of parallel lists of starts and ends.
pub fn list(value: &Value) -> Option<Cow<'_, [Value]>> {
    match value {
        Value::Array(items) => Some(items.into()),
        Value::String(cell) if literal::opens(cell) => match literal::parse(cell)? {
            Value::Array(items) => Some(items.into()),
            other => other.as_object().and_then(list_in).map(|items| items.into_owned().into()),
        },
        Value::Object(object) => list_in(object),
        _ => None,
    }
}

fn list_in(object: &Object) -> Option<Cow<'_, [Value]>> {
    match object.get("entities") {
        // As in spaCy's examples.
        Some(Value::Array(items)) => Some(items.into()),
        _ => parallel_lists(object).map(Cow::from),
    }
}

/// Hugging Face stores a `Sequence` of structures as a structure of lists.
pub fn parallel_lists(object: &Object) -> Option<Vec<Value>> {
    let count = field(object, columns::START).or(object.get("offsets"))?.as_array()?.len();
    let lists: Vec<_> = object
        .iter()
        .filter_map(|(key, list)| Some((key, list.as_array().filter(|list| list.len() == count)?)))
        .collect();
    Some(
        (0..count)
            .map(|at| lists.iter().map(|(key, list)| (key.to_string(), list[at].clone())).collect())
            .collect(),
    )
}

/// The items of a list of strings or numbers. A null is an empty string.
pub fn strings(value: &Value) -> Option<Vec<Cow<'_, str>>> {
    fn of(items: &[Value]) -> Option<Vec<Cow<'_, str>>> {
        items.iter().map(|item| if item.is_null() { Some("".into()) } else { scalar(item) }).collect()
    }
    match list(value)? {
        Cow::Borrowed(items) => of(items),
        Cow::Owned(items) => Some(of(&items)?.into_iter().map(|item| item.into_owned().into()).collect()),
    }
}
