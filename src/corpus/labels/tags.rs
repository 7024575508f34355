//! Reads tags in any scheme.
//!
//! One rule reads IO, IOB1, IOB2, BIOES and BILOU: a word continues the mention before it only if its
//! tag says that it may and their labels agree.

use crate::corpus::document::DRUG;
use crate::corpus::options::how_to_set;
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy)]
pub enum Tag<'a> {
    Outside,
    In { label: &'a str, begins: bool, ends: bool },
}

/// What a cell looks like, taken alone.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    Outside,
    /// Nothing, `_`, `-` or `*`.
    Placeholder,
    /// As in `B-DRUG` and `DRUG-B`.
    Labelled(Tag<'a>),
    /// As in `B`.
    Position(Tag<'a>),
    Number(usize),
    /// A label with no position, or no tag at all.
    Other,
}

impl<'a> Form<'a> {
    pub fn of(cell: &'a str) -> Self {
        let tag = |position, label| {
            let (begins, ends) = match position {
                b'B' | b'b' => (true, false),
                b'I' | b'i' | b'M' => (false, false),
                b'E' | b'e' | b'L' => (false, true),
                b'S' | b's' | b'U' => (true, true),
                _ => return None,
            };
            Some(Tag::In { label, begins, ends })
        };
        let form = match *cell.as_bytes() {
            [b'O' | b'o'] => Some(Self::Outside),
            [] | [b'_' | b'-' | b'*'] => Some(Self::Placeholder),
            [b'0'..=b'9', ..] => cell.trim_end_matches(".0").parse().ok().map(Self::Number),
            [position] => tag(position, DRUG).map(Self::Position),
            [position, b'-' | b'_', _, ..] => tag(position, &cell[2..]).map(Self::Labelled),
            [_, .., b'-' | b'_', position @ (b'B' | b'I')] => {
                tag(position, &cell[..cell.len() - 2]).map(Self::Labelled)
            }
            _ => None,
        };
        form.unwrap_or(Self::Other)
    }

    pub fn is_tag(self) -> bool {
        matches!(self, Self::Outside | Self::Labelled(_) | Self::Position(_))
    }
}

/// Whether it is `O`, or `B-` or `I-` and a name, and so is unlikely to be anything but a tag.
pub fn is_surely_a_tag(cell: &str) -> bool {
    let label = cell.strip_prefix("B-").or(cell.strip_prefix("I-"));
    cell == "O" || label.is_some_and(|label| label.starts_with(char::is_alphabetic))
}

/// The tag in a CoNLL-U cell such as `SpaceAfter=No|name=B-PER`.
pub fn in_features(cell: &str) -> Option<&str> {
    let mut features = cell.split('|').filter_map(|feature| feature.split_once('='));
    let is_known =
        |key: &str| ["name", "ne", "ner", "entity"].iter().any(|known| key.eq_ignore_ascii_case(known));
    features.find(|(key, tag)| is_known(key) && Form::of(tag).is_tag()).map(|(_, tag)| tag)
}

/// Reads the tags of one file, which either all have positions or all lack them.
#[derive(Default)]
pub struct Scheme {
    /// Unknown until the first mention.
    pub has_positions: Option<bool>,
}

impl Scheme {
    /// `names` are those of numbered tags.
    pub fn tag<'a>(&mut self, cell: &'a str, names: &'a [String]) -> Result<Tag<'a>, Diagnostic> {
        let (cell, form) = match Form::of(cell) {
            Form::Number(_) if names.is_empty() && self.has_positions == Some(true) => {
                return Err(not_a_tag());
            }
            Form::Number(_) if names.is_empty() => return Err(unnamed_numbers()),
            Form::Number(number) => {
                let missing =
                    || Diagnostic::new(format!("tag {number} has no name: only {} are given", names.len()));
                let name = names.get(number).ok_or_else(|| missing().help(name_them()))?.trim();
                (name, Form::of(name))
            }
            form => (cell, form),
        };
        let has_position = match form {
            Form::Outside | Form::Placeholder => return Ok(Tag::Outside),
            Form::Number(_) => return Err(unnamed_numbers()),
            Form::Other if cell.parse::<i64>().is_ok() => return Err(not_a_tag()),
            _ => form.is_tag(),
        };
        match (form, *self.has_positions.get_or_insert(has_position)) {
            _ if cell.contains("|B-") || cell.contains("|I-") => {
                Err(Diagnostic::new("the word has several tags")
                    .help("give each layer of tags its own column"))
            }
            (Form::Labelled(tag) | Form::Position(tag), true) => Ok(tag),
            (_, true) => Err(not_a_tag()),
            _ if is_surely_a_tag(cell) => {
                Err(Diagnostic::new("the tag has a `B-` or `I-`, but others have none"))
            }
            _ => Ok(Tag::In { label: cell, begins: false, ends: false }),
        }
    }
}

fn not_a_tag() -> Diagnostic {
    Diagnostic::new("the word's tag is not a tag like the others")
        .help("a tag is `O`, or `B-`, `I-`, `E-` or `S-` followed by a label")
}

pub fn unnamed_numbers() -> Diagnostic {
    Diagnostic::new("the tags are numbers, and the file does not name them").help(name_them())
}

fn name_them() -> String {
    format!("to name the tags from 0 up, {}", how_to_set("tag_names", "O,B-DRUG,I-DRUG"))
}
