//! The objects of a JSON file: one a line, indented, in an array, or in an array inside one object.

use std::cell::RefCell;
use std::io::BufRead;
use std::path::Path;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::background::{self, Items, Sender};
use super::counted::{Counted, Position};
use super::lines::{Lines, unreadable};
use crate::corpus::columns::{self, Declared, Object, declared_or, field};
use crate::corpus::options::ReadOptions;
use crate::diagnostic::{Diagnostic, Location};

/// The keys under which one object may hold all of a file's posts. The first two are BioC's.
const WRAPPERS: [&str; 5] = ["documents", "PubTator3", "data", "examples", "records"];

/// An object, and where it starts.
pub struct Entry {
    pub line: u64,
    /// Given where a line may hold several objects.
    pub column: Option<u64>,
    pub object: Object,
}

pub type Entries = Items<Entry>;

/// Whether a file that starts like this holds JSON objects, or spaCy's pairs of text and annotations.
pub fn is_json(start: &str) -> bool {
    let shown: String = start.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    ["{\"", "[{\"", "[[\""].iter().any(|opening| shown.starts_with(opening))
}

pub fn entries(lines: Lines, options: &ReadOptions) -> Result<Entries, Diagnostic> {
    if is_json_lines(lines.start(), options) {
        return Ok(by_line(lines));
    }
    let (path, options) = (lines.path().to_owned(), options.clone());
    background::items(&path, move |path, sender| by_value(path, lines.into_text(), &options, sender))
}

/// Going by lines is faster, and can go on after a bad one.
fn is_json_lines(start: &str, options: &ReadOptions) -> bool {
    let mut lines = start.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let first = lines.next().unwrap_or_default();
    match serde_json::from_str::<Object>(first) {
        Ok(object) => {
            has_text(&object, options)
                || !WRAPPERS.iter().any(|key| object.get(*key).is_some_and(Value::is_array))
        }
        Err(_) if first.starts_with('{') => lines.next().is_some_and(|second| second.starts_with('{')),
        Err(_) => !first.starts_with('['),
    }
}

fn has_text(object: &Object, options: &ReadOptions) -> bool {
    let text = Declared::of(options).text;
    field(object, declared_or(&text, columns::TEXT)).or_else(|| field(object, columns::WORDS)).is_some()
}

/// Goes through [`Value`], whose errors never quote the input.
fn by_line(mut lines: Lines) -> Entries {
    Box::new(std::iter::from_fn(move || {
        let line = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()))?;
        Some(line.and_then(|line| match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
            Ok(Value::Object(object)) => Ok(Entry { line: lines.number(), column: None, object }),
            Ok(other) => Err(not_an_object(&other).at(lines.location())),
            Err(error) => {
                let problem =
                    invalid(&error).at(Location { column: Some(error.column() as u64), ..lines.location() });
                Err(if line.contains(": NaN") || line.contains("Infinity") {
                    problem.help(NAN)
                } else {
                    problem
                })
            }
        }))
    }))
}

const NAN: &str = "Python writes NaN and Infinity, but JSON has neither; write null";

fn invalid(error: &serde_json::Error) -> Diagnostic {
    let reason = error.to_string();
    let reason = reason.split(" at line ").next().unwrap_or_default();
    let problem = Diagnostic::new(format!("invalid JSON: {reason}"));
    if reason.contains("unicode") { problem.help("save the file as UTF-8") } else { problem }
}

fn not_an_object(value: &Value) -> Diagnostic {
    match value.get(1).and_then(|annotations| annotations.get("entities")) {
        Some(_) => Diagnostic::new("spaCy's pairs of a text and its annotations are not read")
            .help("write each as `{\"text\": ..., \"entities\": [[start, end, label]]}`"),
        None if value.is_array() => Diagnostic::new("expected a JSON object, but found an array")
            .help("`jq -c '.[]'` turns arrays of objects into JSON Lines"),
        None => Diagnostic::new("expected a JSON object"),
    }
}

fn by_value(
    path: &Path,
    text: Box<dyn BufRead + Send>,
    options: &ReadOptions,
    sender: &mut Sender<Entry>,
) -> Result<(), Diagnostic> {
    let position = Position::default();
    let file = File { path, options, position: &position, sender: RefCell::new(sender) };
    let mut json = serde_json::Deserializer::from_reader(Counted::new(text, &position));
    loop {
        let result = match json.end() {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io() => Err(error),
            Err(_) => Node { file: &file, place: Place::Top }.deserialize(&mut json),
        };
        let Err(error) = result else { continue };
        position.check_limit().map_err(|problem| problem.at(position.location(path)))?;
        return Err(match error.is_io() {
            true => unreadable(path, error.into()),
            false if error.to_string().starts_with("expected value") => {
                invalid(&error).at(position.location(path)).help(format!("is it a NaN? {NAN}"))
            }
            false => invalid(&error).at(position.location(path)),
        });
    }
}

struct File<'a> {
    path: &'a Path,
    options: &'a ReadOptions,
    position: &'a Position,
    sender: RefCell<&'a mut Sender<Entry>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    /// In an array of posts.
    Element,
    /// Under one of the [`WRAPPERS`].
    Wrapped,
}

/// Sends the posts in a value as they are parsed. It yields a wrapped value that is not an array of posts.
#[derive(Clone, Copy)]
struct Node<'a, 'f> {
    file: &'a File<'f>,
    place: Place,
}

impl Node<'_, '_> {
    fn found<E: de::Error>(self, value: Value, (line, column): (u64, u64)) -> Result<Option<Value>, E> {
        let entry = match value {
            _ if self.place == Place::Wrapped => return Ok(Some(value)),
            Value::Object(object) => Ok(Entry { line, column: Some(column), object }),
            other => Err(not_an_object(&other).at(self.file.position.location(self.file.path))),
        };
        self.file.position.begin_item();
        self.file.sender.borrow_mut().send(entry).map(|()| None).map_err(E::custom)
    }

    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Option<Value>, E> {
        self.found(value.into(), self.file.position.line_and_column())
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_, '_> {
    type Value = Option<Value>;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_, '_> {
    type Value = Option<Value>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        if self.place == Place::Element {
            return self.scalar(Value::deserialize(SeqAccessDeserializer::new(items))?);
        }
        while items.next_element_seed(Node { place: Place::Element, ..self })?.is_some() {}
        Ok(None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        if self.place == Place::Wrapped {
            return Value::deserialize(MapAccessDeserializer::new(entries)).map(Some);
        }
        let (start, mut object, mut is_wrapper) =
            (self.file.position.line_and_column(), Object::new(), false);
        while let Some(key) = entries.next_key::<String>()? {
            let value = match WRAPPERS.contains(&&*key) && !has_text(&object, self.file.options) {
                true => entries.next_value_seed(Node { place: Place::Wrapped, ..self })?,
                false => Some(entries.next_value()?),
            };
            is_wrapper |= value.is_none();
            object.extend(value.map(|value| (key, value)));
        }
        // If it has a text after all, it is a post.
        if is_wrapper && !has_text(&object, self.file.options) {
            Ok(None)
        } else {
            self.found(object.into(), start)
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
        self.scalar(value)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        self.scalar(value)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        self.scalar(Value::Null)
    }
}
