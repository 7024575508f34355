//! CoNLL: one word a line with its tag last, and a blank line between texts.
//!
//! One rule reads IOB1, IOB2, BIOES and BILOU: a word continues the mention before it only if its
//! tag says it may and their labels agree.

use std::cmp::Reverse;

use itertools::Itertools;

use super::lines::Lines;
use super::record::{MOST_TEXT_CHARS, Record, Records};
use super::{CharSpan, DRUG, Document, Mention};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};

const DOCUMENT_MARK: &str = "-DOCSTART-";

enum Tag<'a> {
    Outside,
    In { label: &'a str, begins: bool, ends: bool },
}

impl<'a> Tag<'a> {
    fn parse(tag: &'a str) -> Option<Self> {
        let (position, label) = tag.split_once(['-', '_']).unwrap_or((tag, DRUG));
        let (begins, ends) = match position.as_bytes() {
            _ if tag.eq_ignore_ascii_case("O") => return Some(Self::Outside),
            [b'B' | b'b'] => (true, false),
            [b'I' | b'i' | b'M'] => (false, false),
            [b'E' | b'e' | b'L'] => (false, true),
            [b'S' | b's' | b'U'] => (true, true),
            _ => return None,
        };
        (!label.is_empty()).then_some(Self::In { label, begins, ends })
    }
}

/// A line's first column and, if it has more, its last. Tabs, where there are any, separate them.
fn word_and_tag(line: &str) -> (&str, Option<&str>) {
    let line = line.trim_ascii_end();
    let separator = if line.contains('\t') { '\t' } else { ' ' };
    let line = line.trim_start_matches(' ');
    match (line.split_once(separator), line.rsplit_once(separator)) {
        (Some((word, _)), Some((_, tag))) => (word.trim_ascii(), Some(tag.trim_ascii())),
        _ => (line, None),
    }
}

/// `#` can also be a word, but then a tag follows it.
fn is_comment(line: &str) -> bool {
    line.starts_with("# ") && word_and_tag(line).1.is_some_and(|tag| Tag::parse(tag).is_none())
}

/// Whether these lines, none of them blank, are words with tags, and not posts.
pub(super) fn is_tagged<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let tags: Vec<_> = lines.filter(|line| !is_comment(line)).map(|line| word_and_tag(line).1).collect();
    tags.contains(&Some("O")) && tags.iter().all(|tag| tag.and_then(Tag::parse).is_some())
}

pub(super) fn parse(lines: Lines) -> Records {
    let mut parser = Parser { lines, tagged: None };
    Box::new(std::iter::from_fn(move || parser.next_record().transpose()))
}

struct Parser {
    lines: Lines,
    /// Whether the file's first word had a tag.
    tagged: Option<bool>,
}

impl Parser {
    /// The text is the words joined by single spaces.
    fn next_record(&mut self) -> Result<Option<Record>, Diagnostic> {
        let mut record = Record::default();
        let (mut end, mut open) = (0, false);
        while let Some(line) = self.lines.next().transpose()? {
            let (word, tag) = word_and_tag(&line);
            if line.trim_ascii().is_empty() || word == DOCUMENT_MARK {
                match record.line {
                    0 => continue,
                    _ => break,
                }
            }
            if word.is_empty() || is_comment(&line) {
                continue;
            }
            if record.line == 0 {
                record.line = self.lines.number();
            } else {
                record.document.text.push(' ');
                end += 1;
            }
            let span = CharSpan { start: end, end: end + word.chars().count() as u32 };
            record.document.text.push_str(word);
            record.document.words.get_or_insert_default().push(span);
            end = span.end;
            if end as usize > MOST_TEXT_CHARS {
                self.lines.close();
                break;
            }
            record.labelled = *self.tagged.get_or_insert(tag.is_some());
            let tag = check_tag(tag, record.labelled).unwrap_or_else(|problem| {
                if record.problems.len() < MOST_SHOWN {
                    record.problems.push(problem.at(self.lines.location()));
                }
                Tag::Outside
            });
            open = extend(&mut record.document.mentions, open, span, tag);
        }
        Ok((record.line > 0).then_some(record))
    }
}

fn check_tag(tag: Option<&str>, tagged: bool) -> Result<Tag<'_>, Diagnostic> {
    match (tag, tagged) {
        (None, false) => Ok(Tag::Outside),
        (None, true) => Err(Diagnostic::new("the word has no tag")),
        (Some(_), false) => {
            Err(Diagnostic::new("the line has several columns, but the file's first has one"))
        }
        (Some(tag), true) => Tag::parse(tag).ok_or_else(|| {
            Diagnostic::new("the last column is not a tag")
                .help("a tag is `O`, or `B-`, `I-`, `E-` or `S-` followed by a label")
        }),
    }
}

/// Adds a word to `mentions`, and says whether the next word can continue the last of them.
fn extend(mentions: &mut Vec<Mention>, open: bool, span: CharSpan, tag: Tag) -> bool {
    let Tag::In { label, begins, ends } = tag else { return false };
    match mentions.last_mut() {
        Some(last) if open && !begins && last.label == label => last.span.end = span.end,
        _ => mentions.push(Mention { span, label: label.to_owned() }),
    }
    !ends
}

/// Words and tags for a caller that has none of its own: split at spaces and at the mentions' edges.
pub(super) fn plain_words(document: &Document) -> Vec<(String, String)> {
    let text: Vec<char> = document.text.chars().collect();
    let mut words = Vec::new();
    let mut add = |part: &[char], label: Option<&str>| {
        for (index, word) in part.split(|c| c.is_whitespace()).filter(|word| !word.is_empty()).enumerate() {
            let position = if index == 0 { 'B' } else { 'I' };
            let tag = label.map_or_else(|| "O".to_owned(), |label| format!("{position}-{label}"));
            words.push((word.iter().collect(), tag));
        }
    };
    let mut free = 0;
    for Mention { span, label } in
        document.mentions.iter().sorted_by_key(|m| (m.span.start, Reverse(m.span.end)))
    {
        let (start, end) = (span.start as usize, span.end as usize);
        if let (Some(before), Some(mention)) = (text.get(free..start), text.get(start..end)) {
            add(before, None);
            add(mention, Some(label));
            free = end;
        }
    }
    add(&text[free..], None);
    words
}
