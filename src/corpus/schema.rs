//! The names and types of an input's other columns, which a table of predictions must know before its first row.

use parquet::basic::TimeUnit;
use serde_json::Value;

/// An object with more keys than this is a dictionary, not a structure, and is written as JSON text.
const MOST_NESTED_FIELDS: usize = 256;
const MOST_COLUMNS: usize = 20_000;

/// Columns in order of first appearance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema(pub(super) Vec<(String, Kind)>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// Only nulls so far.
    Unknown,
    Bool,
    Integer,
    Float,
    /// Also any mixture of kinds. A value that is not a string is written as JSON.
    Text,
    /// Dates and timestamps come from Parquet, and are carried as ISO 8601 strings.
    Date,
    Timestamp {
        utc: bool,
        unit: TimeUnit,
    },
    List(Box<Kind>),
    Struct(Schema),
}

impl Schema {
    /// Makes room for one post's columns. A new one starts from its kind in `declared`.
    pub(super) fn add(&mut self, columns: &[(String, Value)], declared: &Self) {
        for (position, (name, value)) in columns.iter().enumerate() {
            if self.0.len() < MOST_COLUMNS {
                self.widen(position, name, value, declared);
            }
        }
    }

    fn widen(&mut self, guess: usize, name: &str, value: &Value, declared: &Self) {
        let position = self.position(name, guess).unwrap_or_else(|| {
            let kind = declared.position(name, 0).map_or(Kind::Unknown, |at| declared.0[at].1.clone());
            self.0.push((name.to_owned(), kind));
            self.0.len() - 1
        });
        self.0[position].1.widen(value);
    }

    /// Most rows have the same columns in the same order, so `guess` is tried first.
    pub(super) fn position(&self, name: &str, guess: usize) -> Option<usize> {
        match self.0.get(guess) {
            Some((known, _)) if known == name => Some(guess),
            _ => self.0.iter().position(|(known, _)| known == name),
        }
    }
}

impl Kind {
    fn widen(&mut self, value: &Value) {
        if *self == Self::Unknown {
            *self = match value {
                Value::Null => return,
                Value::Bool(_) => Self::Bool,
                Value::Number(_) => Self::Integer,
                Value::String(_) => Self::Text,
                Value::Array(_) => Self::List(Box::new(Self::Unknown)),
                Value::Object(_) => Self::Struct(Schema::default()),
            };
        }
        match (&mut *self, value) {
            (_, Value::Null) | (Self::Bool, Value::Bool(_)) => {}
            (Self::Date | Self::Timestamp { .. }, Value::String(_)) => {}
            (Self::Integer | Self::Float, _) if value.is_i64() => {}
            (Self::Integer | Self::Float, _) if value.is_f64() => *self = Self::Float,
            (Self::List(item), Value::Array(items)) => items.iter().for_each(|value| item.widen(value)),
            (Self::Struct(fields), Value::Object(object))
                if fields.0.len().max(object.len()) <= MOST_NESTED_FIELDS =>
            {
                for (position, (name, value)) in object.iter().enumerate() {
                    fields.widen(position, name, value, &Schema::default());
                }
            }
            _ => *self = Self::Text,
        }
    }
}
