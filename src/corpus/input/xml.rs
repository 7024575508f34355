//! The documents of a BioC XML file, as the objects that BioC JSON has for them.

use std::io::BufRead;
use std::path::Path;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::Value;

use super::background::{self, Sender};
use super::counted::{Counted, Position};
use super::json::{Entries, Entry};
use super::lines::{Lines, unreadable};
use crate::corpus::columns::Object;
use crate::diagnostic::Diagnostic;

/// BioC nests six deep.
const MOST_DEPTH: usize = 16;

pub fn is_xml(start: &str) -> bool {
    ["<?xml", "<!DOCTYPE collection", "<collection>", "<document id="]
        .iter()
        .any(|opening| start.starts_with(opening))
}

pub fn entries(lines: Lines) -> Result<Entries, Diagnostic> {
    let path = lines.path().to_owned();
    background::items(&path, |path, sender| {
        let position = Position::default();
        parse(path, lines.into_text(), &position, sender)
            .map_err(|problem| position.check_limit().err().unwrap_or(problem).at(position.location(path)))
    })
}

/// An element that has been opened and not yet closed.
struct Open {
    name: String,
    start: (u64, u64),
    /// Its attributes and children.
    object: Object,
    text: String,
}

fn parse(
    path: &Path,
    text: Box<dyn BufRead + Send>,
    position: &Position,
    sender: &mut Sender<Entry>,
) -> Result<(), Diagnostic> {
    // The library's messages quote what they could not parse.
    let malformed =
        || Diagnostic::new("the XML is not well formed").help("`&` must be `&amp;`, and `<` must be `&lt;`");
    let mut reader = Reader::from_reader(Counted::new(text, position));
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut buffer, mut has_root) = (Vec::<Open>::new(), Vec::new(), false);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer).map_err(|error| match error {
            quick_xml::Error::Io(error) => unreadable(path, std::io::Error::other(error)),
            quick_xml::Error::Encoding(_) => {
                Diagnostic::new("the file is not UTF-8 text").help("save it as UTF-8")
            }
            _ => malformed(),
        })?;
        let text = match event {
            Event::Start(element) if open.is_empty() && element.name().as_ref() != "collection" => {
                return Err(not_bioc(element.name().as_ref()));
            }
            Event::Start(element) if open.len() < MOST_DEPTH => {
                let (name, object) =
                    (element.name().as_ref().to_owned(), attributes(&element).ok_or_else(malformed)?);
                open.push(Open { name, start: position.line_and_column(), object, text: String::new() });
                has_root = true;
                continue;
            }
            Event::Start(_) => return Err(malformed()),
            Event::End(_) => {
                let element = open.pop().ok_or_else(malformed)?;
                match &mut open[..] {
                    [] => {}
                    [_collection] => close_top(element, position, sender)?,
                    [.., parent] => close(element, &mut parent.object),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(entity) => match entity.resolve_char_ref().map_err(|_| malformed())? {
                Some(character) => character.to_string().into(),
                None => resolve_xml_entity(&entity).ok_or_else(malformed)?.into(),
            },
            Event::Eof if !open.is_empty() => return Err(Diagnostic::new("the XML ends inside an element")),
            Event::Eof => return if has_root { Ok(()) } else { Err(not_bioc("")) },
            _ => continue,
        };
        if let [_, .., element] = &mut open[..] {
            element.text.push_str(&text);
        }
    }
}

fn attributes(element: &BytesStart) -> Option<Object> {
    let pairs = element.attributes().map(|attribute| {
        let attribute = attribute.ok()?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
        Some((attribute.key.as_ref().to_owned(), Value::from(value)))
    });
    pairs.collect()
}

/// Sends a child of the collection, if it is a document.
fn close_top(element: Open, position: &Position, sender: &mut Sender<Entry>) -> Result<(), Diagnostic> {
    position.begin_item();
    let Open { name, start: (line, column), mut object, .. } = element;
    match name.as_str() {
        "source" | "date" | "key" | "infon" | "version" => Ok(()),
        "document" if !object.contains_key("sentences") => {
            object.entry("passages").or_insert(Value::Array(Vec::new()));
            sender.send(Ok(Entry { line, column: Some(column), object }))
        }
        _ => Err(not_bioc("")),
    }
}

fn close(element: Open, parent: &mut Object) {
    let Open { name, object, text, .. } = element;
    match name.as_str() {
        "passage" | "sentence" | "annotation" | "location" => {
            if let Value::Array(list) = parent.entry(name + "s").or_insert(Value::Array(Vec::new())) {
                list.push(object.into());
            }
        }
        "infon" => {
            let infons = parent.entry("infons").or_insert(Object::new().into()).as_object_mut();
            if let (Some(infons), Some(Value::String(key))) = (infons, object.get("key")) {
                infons.insert(key.clone(), text.into());
            }
        }
        "id" | "offset" | "text" => _ = parent.insert(name, text.into()),
        _ => {}
    }
}

/// Names the format that has this root element.
fn not_bioc(root: &str) -> Diagnostic {
    let (format, help) = match root {
        "document" => ("the DDI corpus's XML", "use its brat release, a folder of .txt and .ann files"),
        "xmi:XMI" => ("UIMA XMI, from WebAnno or INCEpTION", "export the project as CoNLL 2002 or BioC"),
        "GateDocument" => ("GATE XML", "export the corpus as CoNLL or JSON Lines"),
        _ => {
            let problem =
                Diagnostic::new("cannot tell the format of this XML, which is not a BioC collection");
            return problem.help("convert it to BioC, brat or JSON Lines");
        }
    };
    Diagnostic::new(format!("this is {format}, which is not read")).help(help)
}
