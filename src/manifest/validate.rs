//! Checks TOML against the manifest's schema: keys, types, choices and ranges.
//!
//! A general validator would stop at "matches none of the alternatives" for every axis, and knows
//! no lines. This one covers the keywords that `schemars` writes for our types.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value as Json;

use super::node::{Entry, Node, Value, shown};
use super::schema::{keys, schema};
use super::setting_keys;
use crate::diagnostic::Diagnostic;

/// Every way in which `node` departs from `rule`, a part of the schema.
pub fn problems(node: &Node, rule: &Json) -> Vec<Diagnostic> {
    let all = alternatives(rule);
    let fitting = all.iter().copied().filter(|rule| has_type(node, rule)).collect_vec();
    if fitting.is_empty() {
        return vec![wrong_type(node, &all)];
    }
    if let Some(scalar) = node.scalar()
        && fitting.iter().all(|rule| !choices(rule).is_empty() && !choices(rule).contains(scalar))
    {
        let known = fitting.iter().flat_map(|rule| choices(rule)).filter_map(Json::as_str);
        let problem = node.problem(format!("cannot be {}", node.quoted()));
        return vec![problem.suggest(&node.as_str().unwrap_or_default().to_lowercase(), known)];
    }
    // Of the alternatives that fail, the one that got furthest is the one the user meant.
    let progress = |found: &Vec<Diagnostic>| match found.first() {
        Some(first) => first.location.as_ref().map(|at| (at.line, at.column)),
        None => Some((u64::MAX, None)),
    };
    fitting.iter().rev().map(|rule| check(node, rule)).max_by_key(progress).unwrap_or_default()
}

fn alternatives(rule: &Json) -> Vec<&Json> {
    if let Some(target) = rule["$ref"].as_str().and_then(|to| schema().pointer(to.trim_start_matches('#'))) {
        return alternatives(target);
    }
    match rule["anyOf"].as_array().or(rule["oneOf"].as_array()) {
        Some(rules) => rules.iter().flat_map(alternatives).collect(),
        None => vec![rule],
    }
}

/// The items of a keyword that holds a list or one value.
fn listed<'a>(rule: &'a Json, keyword: &str) -> &'a [Json] {
    match rule.get(keyword) {
        Some(Json::Array(items)) => items,
        Some(one) => std::slice::from_ref(one),
        None => &[],
    }
}

fn choices(rule: &Json) -> &[Json] {
    listed(rule, if rule.get("const").is_some() { "const" } else { "enum" })
}

fn has_type(node: &Node, rule: &Json) -> bool {
    let names: &[&str] = match &node.value {
        Value::Scalar(Json::Number(number)) if number.is_f64() => &["number"],
        Value::Scalar(Json::Number(_)) => &["number", "integer"],
        Value::Scalar(Json::Bool(_)) => &["boolean"],
        Value::Scalar(_) => &["string"],
        Value::List(_) => &["array"],
        Value::Table(_) => &["object"],
        Value::Unusable(_) => return false,
    };
    let types = listed(rule, "type");
    types.is_empty() || types.iter().filter_map(Json::as_str).any(|name| names.contains(&name))
}

fn wrong_type(node: &Node, rules: &[&Json]) -> Diagnostic {
    let types =
        rules.iter().flat_map(|rule| listed(rule, "type")).filter_map(Json::as_str).unique().collect_vec();
    // Nearly every key also takes a list, which is seldom what the user was after.
    let wanted = types.iter().filter(|&&name| name != "array" || types.len() == 1).map(|&name| match name {
        "integer" => "a whole number",
        "number" => "a number",
        "string" => "a string",
        "boolean" => "true or false",
        "array" => "a list",
        _ => "a table",
    });
    let problem = node.problem(format!("must be {}, not {}", wanted.format(" or "), node.quoted()));
    let known = rules.iter().flat_map(|rule| choices(rule)).filter_map(Json::as_str).collect_vec();
    let numeric = types.contains(&"number") || types.contains(&"integer");
    match &node.value {
        Value::Table(_) if types == ["array"] && node.label.starts_with('[') => {
            problem.help(format!("write [{}], with two pairs of brackets", node.label))
        }
        _ if !known.is_empty() => problem.suggest("", known),
        Value::Scalar(Json::String(text)) if numeric => match text.parse::<f64>() {
            Ok(number) if number.is_finite() => problem.help(format!("write {number}, without quotes")),
            _ => problem,
        },
        Value::Scalar(_) | Value::Unusable(_) if types.contains(&"string") => {
            problem.help("put it in quotes")
        }
        _ => problem,
    }
}

/// Checks a value against one alternative of its own type.
fn check(node: &Node, rule: &Json) -> Vec<Diagnostic> {
    match &node.value {
        Value::Table(entries) => check_table(node, entries, rule),
        Value::List(items) => check_list(node, items, rule),
        Value::Scalar(Json::String(text)) if text.is_empty() && rule["minLength"] == 1 => {
            vec![node.problem("is empty")]
        }
        Value::Scalar(value) => Vec::from_iter(value.as_f64().and_then(|it| check_range(node, it, rule))),
        Value::Unusable(_) => Vec::new(),
    }
}

fn check_range(node: &Node, number: f64, rule: &Json) -> Option<Diagnostic> {
    let broken = |keyword: &str, words: &str, holds: fn(&f64, &f64) -> bool| {
        let bound = rule[keyword].as_f64().filter(|bound| !holds(&number, bound))?;
        Some(node.problem(format!("must be {words} {bound}, not {}", node.quoted())))
    };
    broken("minimum", "at least", f64::ge)
        .or_else(|| broken("exclusiveMinimum", "above", f64::gt))
        .or_else(|| broken("maximum", "at most", f64::le))
        .or_else(|| broken("exclusiveMaximum", "below", f64::lt))
}

fn check_list(list: &Node, items: &[Node], rule: &Json) -> Vec<Diagnostic> {
    let length = items.len() as u64;
    match (rule["minItems"].as_u64(), rule["maxItems"].as_u64()) {
        (Some(1), _) if length == 0 => {
            return vec![list.problem("is an empty list").help("give at least one value")];
        }
        (Some(least), _) if length < least => {
            return vec![list.problem(format!("needs {least} items, not {length}"))];
        }
        (_, Some(most)) if length > most => {
            return vec![list.problem(format!("has {length} items; the limit is {most}"))];
        }
        _ => {}
    }
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for item in items {
        let own = problems(item, &rule["items"]);
        if own.is_empty() && rule["uniqueItems"] == true && !seen.insert(item.json()) {
            found.push(item.problem(format!("repeats {}", item.quoted())).help("remove the repeat"));
        }
        found.extend(own);
    }
    found
}

fn check_table(table: &Node, entries: &[Entry], rule: &Json) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for entry in entries {
        match rule["properties"].get(&entry.key).unwrap_or(&rule["additionalProperties"]) {
            Json::Bool(false) => found.push(unknown_key(table, entry, rule)),
            rule => found.extend(problems(&entry.node, rule)),
        }
    }
    let missing =
        listed(rule, "required").iter().filter_map(Json::as_str).filter(|key| table.get(key).is_none());
    found.extend(missing.map(|key| {
        let about = &rule["properties"][key];
        let help = about["description"].as_str().or(about["items"]["description"].as_str());
        Diagnostic {
            help: help.map(|help| format!("`{key}`: {help}")),
            ..table.problem(format!("needs `{key}`"))
        }
    }));
    found
}

fn unknown_key(table: &Node, entry: &Entry, rule: &Json) -> Diagnostic {
    let problem = Diagnostic::new(format!("unknown key `{}` in {}", shown(&entry.key), table.label));
    let problem = problem.at(entry.location.clone());
    if setting_keys().contains(entry.key.as_str()) {
        problem.help("a setting goes under [defaults] or a [[sweep]]")
    } else {
        problem.suggest(&entry.key.to_lowercase(), keys(rule))
    }
}
