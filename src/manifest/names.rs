//! Names: those that the grid makes up for its cells and runs, and the rules for all of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use itertools::Itertools;
use serde_json::Value as Json;

use super::Part;
use super::node::{Node, shown};
use crate::diagnostic::Diagnostic;

/// File systems allow 255 bytes, and files add an extension to a name.
pub const MOST_NAME_BYTES: usize = 200;

/// What each value of an axis adds to the name of a cell. No two are alike, even in letter case.
pub fn axis_parts(key: &str, values: &[Json]) -> Vec<String> {
    let spell =
        |depth| values.iter().enumerate().map(|(index, value)| part(key, value, index, depth)).collect_vec();
    let distinct = |parts: &Vec<String>| parts.iter().map(|part| part.to_lowercase()).all_unique();
    let numbered = || spell(1).iter().zip(1..).map(|(part, number)| format!("{part}-{number}")).collect();
    (1..=3).map(spell).find(distinct).unwrap_or_else(numbered)
}

/// What the parts for a setting's values start with.
pub fn prefix(key: &str) -> &str {
    match key {
        "learning_rate" => "lr",
        "batch_size" => "batch",
        "model" | "recipe" => "",
        _ => key,
    }
}

/// What `value` could add to a name, depending on the other values of its axis.
pub fn spellings(key: &str, value: &Json) -> Vec<String> {
    (1..=3).map(|depth| part(key, value, 0, depth)).dedup().collect()
}

fn part(key: &str, value: &Json, index: usize, depth: usize) -> String {
    let prefix = prefix(key);
    match value {
        Json::String(text) if prefix.is_empty() => path_tail(text, depth),
        Json::Array(parts) if key == "train" => {
            format!("{prefix}-{}", path_tail(&parts.iter().filter_map(Json::as_str).join("+"), depth))
        }
        Json::String(text) => format!("{prefix}-{}", path_tail(text, depth)),
        Json::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) => format!(
                "{prefix}{}",
                std::cmp::min_by_key(format!("{float}"), format!("{float:e}"), String::len)
            ),
            None => format!("{prefix}{number}"),
        },
        _ => format!("{prefix}{}", index + 1),
    }
}

/// The last `depth` parts of a path, cut to a length that leaves room for the other axes.
fn path_tail(path: &str, depth: usize) -> String {
    const MOST_BYTES: usize = 64;
    let parts =
        path.split(|c: char| c == '/' || c.is_control()).filter(|part| !matches!(*part, "" | "." | ".."));
    let tail = parts.tail(depth).join("-");
    let fitting = tail.char_indices().take_while(|(offset, c)| offset + c.len_utf8() <= MOST_BYTES);
    if tail.is_empty() { "here".into() } else { fitting.map(|(_, c)| c).collect() }
}

pub fn of_run(cell: &str, part: Part) -> String {
    match part {
        Part::Whole | Part::TrainAndDev => cell.to_owned(),
        Part::Fold(fold) => format!("{cell}-fold{}", fold + 1),
        Part::Bootstrap(sample) => format!("{cell}-bootstrap{}", sample + 1),
    }
}

/// Refuses a name that cannot be a file's. `owner` is the table that gives or makes it.
pub fn check(name: &str, owner: &Node) -> Result<(), Diagnostic> {
    let fault = if name.trim().is_empty() {
        "is blank".into()
    } else if name.starts_with('.') {
        "starts with `.`".into()
    } else if name.contains('/') {
        "holds `/`".into()
    } else if name.contains(char::is_control) {
        "holds a control character".into()
    } else if name.len() > MOST_NAME_BYTES {
        format!("is over {MOST_NAME_BYTES} bytes long")
    } else {
        return Ok(());
    };
    Err(at_name(owner, format!("the name \"{}\" {fault}", shown(name))).help("names become file names"))
}

fn at_name(owner: &Node, message: String) -> Diagnostic {
    Diagnostic::new(message).at(owner.nearest("name").location.clone())
}

/// The names taken so far, each with the table that took it.
#[derive(Default)]
pub struct Names<'a>(HashMap<String, &'a Node>);

impl<'a> Names<'a> {
    /// Takes `name` for `owner`, unless it is unfit or another table has it.
    pub fn claim(&mut self, name: &str, owner: &'a Node) -> Result<(), Diagnostic> {
        check(name, owner)?;
        match self.0.entry(name.to_lowercase()) {
            Entry::Vacant(free) => {
                free.insert(owner);
                Ok(())
            }
            Entry::Occupied(taken) => {
                let first = taken.get();
                let line = first.location.as_ref().map_or(1, |at| at.line);
                let message =
                    format!("the name \"{}\" is taken by {} on line {line}", shown(name), first.label);
                Err(at_name(owner, message)
                    .help("names become file names, so they must differ in more than letter case"))
            }
        }
    }
}
