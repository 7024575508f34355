//! Turns a file's offsets into code points, checks them against the span's text, and works out why
//! they are wrong.

use std::cell::OnceCell;
use std::ops::Range;

use super::CharSpan;
use super::options::{OffsetUnit, how_to_set};
use crate::diagnostic::Diagnostic;

/// Those that Twitter's and Reddit's interfaces apply.
const ESCAPES: [(&str, &str); 3] = [("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];

/// Accepts `12.0` and `12,0`, which a column with empty cells becomes in pandas and spreadsheets.
pub(super) fn parse_offset(written: &str, name: &str) -> Result<usize, Diagnostic> {
    let (whole, fraction) = written.trim().split_once(['.', ',']).unwrap_or((written.trim(), ""));
    // Three zeros could as well be thousands.
    let is_whole = fraction.len() != 3 && fraction.bytes().all(|digit| digit == b'0');
    let offset = whole.parse::<u32>().ok().filter(|_| is_whole);
    offset
        .map(|offset| offset as usize)
        .ok_or_else(|| Diagnostic::new(format!("`{name}` is not a whole number from 0 up, in plain digits")))
}

/// The offset of each boundary between a text's code points, by one way of counting.
pub(super) struct OffsetMap(Vec<usize>);

impl OffsetMap {
    pub fn new(text: &str, unit: OffsetUnit) -> Self {
        Self::with(text, |_, character| width(character, unit))
    }

    /// `width` takes the text from a character on, and that character.
    fn with(text: &str, mut width: impl FnMut(&str, char) -> usize) -> Self {
        let mut offsets = Vec::with_capacity(text.len() + 1);
        offsets.push(0);
        for (byte, character) in text.char_indices() {
            offsets.push(offsets[offsets.len() - 1] + width(&text[byte..], character));
        }
        Self(offsets)
    }

    /// Counts each `long` in the text as one character.
    fn shortening(text: &str, unit: OffsetUnit, long: &[&str]) -> Self {
        let mut skipped = 0;
        Self::with(text, |rest, character| {
            if skipped > 0 {
                skipped -= 1;
                return usize::from(skipped == 0);
            }
            skipped = long.iter().find(|long| rest.starts_with(**long)).map_or(0, |long| long.len() - 1);
            if skipped > 0 { 0 } else { width(character, unit) }
        })
    }

    pub fn span(&self, range: &Range<usize>) -> Option<CharSpan> {
        let boundary = |offset: usize| {
            let index = self.0.partition_point(|&other| other < offset);
            (self.0.get(index) == Some(&offset)).then_some(index as u32)
        };
        Some(CharSpan { start: boundary(range.start)?, end: boundary(range.end)? })
    }

    pub fn range(&self, span: CharSpan) -> Option<Range<usize>> {
        Some(*self.0.get(span.start as usize)?..*self.0.get(span.end as usize)?)
    }

    fn length(&self) -> usize {
        self.0[self.0.len() - 1]
    }
}

fn width(character: char, unit: OffsetUnit) -> usize {
    match unit {
        OffsetUnit::CodePoints => 1,
        OffsetUnit::Utf16 => character.len_utf16(),
        OffsetUnit::Bytes => character.len_utf8(),
    }
}

/// Places the mentions of one text.
pub(super) struct Locator<'a> {
    text: &'a str,
    unit: OffsetUnit,
    declared: OffsetMap,
    bytes: OffsetMap,
    unix_breaks: OnceCell<OffsetMap>,
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str, unit: OffsetUnit) -> Self {
        let (declared, bytes) = (OffsetMap::new(text, unit), OffsetMap::new(text, OffsetUnit::Bytes));
        Self { text, unit, declared, bytes, unix_breaks: OnceCell::new() }
    }

    pub fn covered(&self, span: CharSpan) -> Option<&'a str> {
        self.text.get(self.bytes.range(span)?)
    }

    /// The span that `range` means, which must read `expected` if the file gives that.
    pub fn locate(&self, range: Range<usize>, expected: Option<&str>) -> Result<CharSpan, Diagnostic> {
        Ok(self.locate_all(std::slice::from_ref(&range), expected)?[0])
    }

    /// The same for the fragments of one mention, which `expected` joins with spaces.
    pub fn locate_all(
        &self,
        ranges: &[Range<usize>],
        expected: Option<&str>,
    ) -> Result<Vec<CharSpan>, Diagnostic> {
        // Git and Windows editors turn a text's line breaks into CRLF after it was labelled.
        let with_unix_breaks = || {
            let map = self.unix_breaks.get_or_init(|| OffsetMap::shortening(self.text, self.unit, &["\r\n"]));
            self.fit(map, ranges, Some(expected?))
        };
        let spans = self.fit(&self.declared, ranges, expected).or_else(with_unix_breaks);
        spans.ok_or_else(|| Diagnostic::new(self.fault(ranges)).help(self.cause(ranges, expected)))
    }

    fn fit(&self, map: &OffsetMap, ranges: &[Range<usize>], expected: Option<&str>) -> Option<Vec<CharSpan>> {
        let filled = |range| map.span(range).filter(|span| span.start < span.end);
        let spans: Vec<CharSpan> = ranges.iter().map(filled).collect::<Option<_>>()?;
        let covered = spans.iter().filter_map(|span| self.covered(*span)).flat_map(str::split_whitespace);
        let agrees = |expected: &str| {
            let mut words = expected.split_whitespace();
            covered.into_iter().all(|word| words.next().is_some_and(|other| same_word(word, other)))
                && words.next().is_none()
        };
        expected.is_none_or(agrees).then_some(spans)
    }

    fn fault(&self, ranges: &[Range<usize>]) -> String {
        let length = self.declared.length();
        let range = ranges.iter().find(|range| range.is_empty() || self.declared.span(range).is_none());
        let fault = match range {
            Some(range) if range.is_empty() => "do not end after they start".to_owned(),
            Some(range) if range.end > length => format!("run past the end of the text, at {length}"),
            Some(_) => "fall inside a character".to_owned(),
            None => "do not cover the span's text".to_owned(),
        };
        let Range { start, end } = range.unwrap_or(&ranges[0]);
        format!("offsets {start} to {end} {fault}")
    }

    /// Names every other way of counting that fits, since one row may not tell them apart.
    fn cause(&self, ranges: &[Range<usize>], expected: Option<&str>) -> String {
        let fits = |map: &OffsetMap| self.fit(map, ranges, expected).is_some();
        let fits_moved = |start: usize, end: isize| {
            let moved = |range: &Range<usize>| {
                Some(range.start.checked_sub(start)?..range.end.checked_add_signed(end)?)
            };
            let moved: Option<Vec<_>> = ranges.iter().map(moved).collect();
            expected.is_some()
                && moved.is_some_and(|moved| self.fit(&self.declared, &moved, expected).is_some())
        };
        let mut causes = Vec::new();
        for (unit, name, value) in [
            (OffsetUnit::CodePoints, "code points", "code_points"),
            (OffsetUnit::Utf16, "UTF-16 units", "utf16"),
            (OffsetUnit::Bytes, "bytes", "bytes"),
        ] {
            if fits(&OffsetMap::new(self.text, unit)) {
                causes.push(format!("they fit as {name}: {}", how_to_set("offsets", value)));
            }
        }
        let escaped = OffsetMap::with(self.text, |rest, character| {
            let escape = ESCAPES.iter().find(|(_, plain)| rest.starts_with(plain));
            escape.map_or(width(character, self.unit), |(escape, _)| escape.len())
        });
        let unescaped = OffsetMap::shortening(self.text, self.unit, &ESCAPES.map(|(escape, _)| escape));
        let fits_in_any_form = |map: &OffsetMap| {
            let forms = |expected: &str| {
                let pairs = ESCAPES.iter();
                let long =
                    pairs.clone().fold(expected.to_owned(), |text, (long, short)| text.replace(short, long));
                [long, pairs.fold(expected.to_owned(), |text, (long, short)| text.replace(long, short))]
            };
            let mut forms = expected.into_iter().flat_map(forms);
            fits(map) || forms.any(|form| self.fit(map, ranges, Some(&form)).is_some())
        };
        let composed = OffsetMap::with(self.text, |_, character| match character {
            '\u{300}'..='\u{36f}' => 0,
            _ => width(character, self.unit),
        });
        let others = [
            (fits(&composed), "they were counted before the text's accents became separate characters (NFD)"),
            (fits_moved(0, 1), "they fit with an inclusive end: add 1 to each end"),
            (fits_moved(1, -1), "they fit counting from 1: take 1 from each start and end"),
            (fits_moved(1, 0), "they fit counting from 1 with the end included: take 1 from each start"),
            (
                fits_in_any_form(&escaped),
                "they were counted before `&amp;` and the like became `&` in the text",
            ),
            (
                fits_in_any_form(&unescaped),
                "they were counted with `&` where the text has `&amp;`, or the like",
            ),
        ];
        causes.extend(others.into_iter().filter(|(fits, _)| *fits).map(|(_, cause)| cause.to_owned()));
        if causes.is_empty() {
            return "offsets count from 0 and stop before `end`; was the text edited after it was labelled?"
                .into();
        }
        causes.join("\n  or: ")
    }
}

/// Ignores case. Some letters match only in upper case (ß and SS), and others only in lower.
fn same_word(a: &str, b: &str) -> bool {
    a == b || a.to_lowercase() == b.to_lowercase() || a.to_uppercase() == b.to_uppercase()
}
