//! The one way of naming data: a value alone, or a table of values by name.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

/// In the order written. A value that stands alone has the empty name.
#[derive(Clone, Debug, PartialEq)]
pub struct Named<T>(pub Vec<(String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Named<T> {
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Named<U> {
        Named(self.0.iter().map(|(name, value)| (name.clone(), convert(value))).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn has_names(&self) -> bool {
        self.names().any(|name| !name.is_empty())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(written: D) -> Result<Self, D::Error> {
        let entries = match Json::deserialize(written)? {
            Json::Object(table) => table.into_iter().collect(),
            alone => vec![(String::new(), alone)],
        };
        let entries = entries
            .into_iter()
            .map(|(name, value)| Ok((name, T::deserialize(value).map_err(Error::custom)?)));
        entries.collect::<Result<_, _>>().map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for Named<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Named{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let value = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [value, { "type": "object", "additionalProperties": value }] })
    }
}
