//! The manifest's JSON Schema, generated from its types. Editors and the reader both check against it.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value as Json, json};

use super::baseline::BaselineSection;
use super::data::DataSection;
use super::ensemble::EnsembleSection;
use super::systems::CascadeSection;
use super::{MOST_ENSEMBLES, MOST_RUNS, Settings, TableSpec};

/// The JSON Schema (draft 7, which editors know best) of a manifest.
pub fn schema() -> &'static Json {
    static SCHEMA: LazyLock<Json> = LazyLock::new(generate);
    &SCHEMA
}

/// Whether one value of this setting is itself a list, so that its axis is a list of lists.
pub fn holds_list(setting: &str) -> bool {
    schema()["definitions"][setting]["anyOf"][0]["type"] == "array"
}

/// The keys of the table that `schema` describes.
pub fn keys(schema: &Json) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

fn generate() -> Json {
    let mut definitions = Map::new();
    let mut settings = Map::new();
    for (key, one) in of_type::<Settings>()["properties"].as_object().into_iter().flatten() {
        definitions.insert(key.clone(), value_or_axis(one.clone()));
        settings.insert(key.clone(), json!({ "$ref": format!("#/definitions/{key}") }));
    }
    let name = json!({ "description": "Starts the names of the sweep's runs.", "type": "string" });
    let mut sweep = Map::from_iter([("name".to_owned(), name)]);
    sweep.extend(settings.clone());
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "medspan manifest",
        "type": "object",
        "properties": {
            "name": {
                "description": "Names the results folder. The default is the manifest's file name, less its extension.",
                "type": "string",
            },
            "seed": {
                "description": "Seeds folds, weight searches and intervals, and every run that has no seed of its own.",
                "type": "integer",
                "minimum": 0,
            },
            "keep_weights": {
                "description": "With \"needed\", only the runs that an ensemble, a best cell or another run needs keep their weights.",
                "type": "string",
                "enum": ["all", "needed"],
            },
            "data": of_type::<DataSection>(),
            "defaults": {
                "description": "Settings for every sweep that does not give its own.",
                "type": "object",
                "properties": settings,
                "additionalProperties": false,
            },
            "sweep": {
                "type": "array",
                "minItems": 1,
                "maxItems": MOST_RUNS,
                "items": {
                    "description": "A grid of runs. A list where one value is expected is an axis.",
                    "type": "object",
                    "properties": sweep,
                    "required": ["name"],
                    "additionalProperties": false,
                },
            },
            "ensemble": { "type": "array", "maxItems": MOST_ENSEMBLES, "items": of_type::<EnsembleSection>() },
            "cascade": { "type": "array", "maxItems": MOST_ENSEMBLES, "items": of_type::<CascadeSection>() },
            "baseline": { "type": "array", "maxItems": MOST_ENSEMBLES, "items": of_type::<BaselineSection>() },
            "table": { "type": "array", "items": of_type::<TableSpec>() },
        },
        "required": ["data", "sweep"],
        "additionalProperties": false,
        "definitions": definitions,
    })
}

fn value_or_axis(mut one: Json) -> Json {
    let description = one.as_object_mut().and_then(|one| one.shift_remove("description"));
    let axis = json!({ "type": "array", "items": one, "minItems": 1, "uniqueItems": true });
    json!({ "description": description, "anyOf": [one, axis] })
}

fn of_type<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(fit_to_toml)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// TOML has no null, and Rust's names for types and number formats mean nothing to its writer.
fn fit_to_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema
        .retain(|key, value| !matches!(key.as_str(), "title" | "format") && !value.is_null() && *value != "");
    for key in ["type", "enum", "anyOf"] {
        let Some(Json::Array(choices)) = schema.get_mut(key) else { continue };
        choices.retain(|choice| !choice.is_null() && choice["type"] != "null");
        if key == "type" {
            choices.retain(|name| name != "null");
            if let [only] = choices.as_slice() {
                schema[key] = only.clone();
            }
        }
    }
}
