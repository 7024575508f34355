//! A list of strings that may be written as its only item.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};

#[derive(Default, Deserialize)]
pub struct OneOrMany(#[serde(deserialize_with = "one_or_many")] Vec<String>);

impl std::ops::Deref for OneOrMany {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

pub fn one_or_many<'de, D: Deserializer<'de>>(written: D) -> Result<Vec<String>, D::Error> {
    let written = Json::deserialize(written)?;
    Vec::deserialize(if written.is_array() { written } else { json!([written]) }).map_err(Error::custom)
}

impl JsonSchema for OneOrMany {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMany".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let item = json!({ "type": "string", "minLength": 1 });
        json_schema!({ "anyOf": [item, { "type": "array", "items": item, "uniqueItems": true }] })
    }
}
