//! Turns a file's offsets into code points, checks them against the span's text, and works out why
//! they are wrong.

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};

use itertools::Itertools;

use super::counting::Counting;
use crate::corpus::document::CharSpan;
use crate::corpus::options::{OffsetUnit, ReadOptions};
use crate::diagnostic::Diagnostic;

/// Those that Twitter's and Reddit's interfaces apply.
const ESCAPES: [(&str, &str); 3] = [("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];

/// Those that combine with the letter before them.
pub const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';

/// Accepts `12.0` and `12,0`, which a column with empty cells becomes in pandas and spreadsheets.
pub fn parse_offset(written: &str, name: &str) -> Result<usize, Diagnostic> {
    let (whole, fraction) = written.trim().split_once(['.', ',']).unwrap_or((written.trim(), ""));
    // Three zeros could as well be thousands.
    let is_whole = fraction.len() != 3 && fraction.bytes().all(|digit| digit == b'0');
    let offset = whole.parse::<u32>().ok().filter(|_| is_whole);
    offset
        .map(|offset| offset as usize)
        .ok_or_else(|| Diagnostic::new(format!("`{name}` is not a whole number from 0 up, in plain digits")))
}

/// The offset of each boundary between a text's code points, by one way of counting.
pub enum OffsetMap {
    /// Each code point counts as one, up to this length.
    Identity(usize),
    Offsets(Vec<usize>),
}

impl OffsetMap {
    pub fn new(text: &str, unit: OffsetUnit) -> Self {
        match unit {
            _ if text.is_ascii() => Self::Identity(text.len()),
            OffsetUnit::CodePoints => Self::Identity(text.chars().count()),
            _ => Self::with(text, |_, character| width(character, unit)),
        }
    }

    /// `width` takes the text from a character on, and that character.
    fn with(text: &str, mut width: impl FnMut(&str, char) -> usize) -> Self {
        let mut offsets = Vec::with_capacity(text.len() + 1);
        offsets.push(0);
        for (byte, character) in text.char_indices() {
            offsets.push(offsets[offsets.len() - 1] + width(&text[byte..], character));
        }
        Self::Offsets(offsets)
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
            let index = match self {
                Self::Identity(_) => offset,
                Self::Offsets(offsets) => offsets.partition_point(|&other| other < offset),
            };
            (self.offset(index) == Some(offset)).then_some(index as u32)
        };
        Some(CharSpan { start: boundary(range.start)?, end: boundary(range.end)? })
    }

    fn range(&self, span: CharSpan) -> Option<Range<usize>> {
        Some(self.offset(span.start as usize)?..self.offset(span.end as usize)?)
    }

    fn offset(&self, index: usize) -> Option<usize> {
        match self {
            Self::Identity(length) => (index <= *length).then_some(index),
            Self::Offsets(offsets) => offsets.get(index).copied(),
        }
    }
}

pub fn length(text: &str, unit: OffsetUnit) -> usize {
    text.chars().map(|character| width(character, unit)).sum()
}

fn width(character: char, unit: OffsetUnit) -> usize {
    match unit {
        OffsetUnit::CodePoints => 1,
        OffsetUnit::Utf16 => character.len_utf16(),
        OffsetUnit::Bytes => character.len_utf8(),
    }
}

/// Places the mentions of one text.
pub struct Locator<'a> {
    text: &'a str,
    pub counting: Counting,
    /// Whether the user declared `code_points`, so that offsets are not tested against the words.
    pub is_trusted: bool,
    /// By unit.
    maps: [OnceCell<OffsetMap>; 3],
    unix_breaks: OnceCell<Option<OffsetMap>>,
    word_count: OnceCell<usize>,
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str, options: &ReadOptions) -> Self {
        let (maps, unix_breaks, word_count) = Default::default();
        let is_trusted = options.offsets == Some(OffsetUnit::CodePoints);
        Self { text, counting: Counting::of(options), is_trusted, maps, unix_breaks, word_count }
    }

    fn map(&self, unit: OffsetUnit) -> &OffsetMap {
        self.maps[unit as usize].get_or_init(|| OffsetMap::new(self.text, unit))
    }

    /// Counts a CRLF as one character. Git and Windows editors add the CR after a text was labelled.
    fn unix_breaks(&self) -> Option<&OffsetMap> {
        let map = || {
            self.text
                .contains("\r\n")
                .then(|| OffsetMap::shortening(self.text, self.counting.unit, &["\r\n"]))
        };
        self.unix_breaks.get_or_init(map).as_ref()
    }

    pub fn word_count(&self) -> usize {
        *self.word_count.get_or_init(|| self.text.split_whitespace().count())
    }

    /// The text before a span, in it, and after it.
    pub fn parts(&self, span: CharSpan) -> Option<[&'a str; 3]> {
        let Range { start, end } = self.map(OffsetUnit::Bytes).range(span)?;
        Some([self.text.get(..start)?, self.text.get(start..end)?, self.text.get(end..)?])
    }

    pub fn covered(&self, span: CharSpan) -> Option<&'a str> {
        self.parts(span).map(|[_, covered, _]| covered)
    }

    /// The span that `range` means by `counting`, unless it is empty or not in the text.
    pub fn span(&self, counting: Counting, range: &Range<usize>) -> Option<CharSpan> {
        span_by(self.map(counting.unit), counting, range)
    }

    pub fn span_with_unix_breaks(&self, range: &Range<usize>) -> Option<CharSpan> {
        span_by(self.unix_breaks().unwrap_or(self.map(self.counting.unit)), self.counting, range)
    }

    /// The fragments of one mention. Together they must read `expected`, if the file gives that.
    pub fn locate(&self, ranges: &[Range<usize>], expected: Option<&str>) -> Option<Vec<CharSpan>> {
        let with_unix_breaks = || self.fit(self.unix_breaks()?, self.counting, ranges, Some(expected?));
        // Options apply to every file of a command, which may include medspan's own output.
        let standard =
            || self.fit(self.map(OffsetUnit::CodePoints), Counting::default(), ranges, Some(expected?));
        let declared = self.fit(self.map(self.counting.unit), self.counting, ranges, expected);
        declared.or_else(with_unix_breaks).or_else(standard)
    }

    /// Why [`Self::locate`] failed.
    pub fn explain(&self, ranges: &[Range<usize>], expected: Option<&str>) -> Diagnostic {
        Diagnostic::new(self.fault(ranges)).help(self.cause(ranges, expected))
    }

    fn fit(
        &self,
        map: &OffsetMap,
        counting: Counting,
        ranges: &[Range<usize>],
        expected: Option<&str>,
    ) -> Option<Vec<CharSpan>> {
        let spans: Vec<CharSpan> =
            ranges.iter().map(|range| span_by(map, counting, range)).collect::<Option<_>>()?;
        let covered = spans.iter().filter_map(|span| self.covered(*span));
        expected.is_none_or(|expected| same_text(covered, expected)).then_some(spans)
    }

    fn fault(&self, ranges: &[Range<usize>]) -> String {
        let length = length(self.text, self.counting.unit);
        let range = ranges.iter().find(|range| self.span(self.counting, range).is_none());
        let fault = match range.map(|range| self.counting.standard(range)) {
            Some(None) => "start before 1".to_owned(),
            Some(Some(range)) if range.is_empty() => "do not end after they start".to_owned(),
            Some(Some(range)) if range.end > length => format!("run past the end of the text, at {length}"),
            Some(_) => "fall inside a character".to_owned(),
            None => "do not cover the span's text".to_owned(),
        };
        let Range { start, end } = range.unwrap_or(&ranges[0]);
        format!("offsets {start} to {end} {fault}")
    }

    /// Names the nearest other ways of counting that fit, since one row may not tell them apart.
    fn cause(&self, ranges: &[Range<usize>], expected: Option<&str>) -> String {
        let (declared, unit) = (self.counting, self.counting.unit);
        let fits = |map: &OffsetMap| self.fit(map, declared, ranges, expected).is_some();
        // With no span text, nearly any offsets would fit if they were moved by one.
        let others =
            Counting::all().filter(|&other| expected.is_some() || Counting { unit, ..other } == declared);
        let fitting =
            others.filter(|&other| self.fit(self.map(other.unit), other, ranges, expected).is_some());
        let nearest = fitting.min_set_by_key(|other| other.differences(declared));
        let mut causes = nearest.into_iter().map(|other| other.advice(declared)).collect_vec();
        let escaped = OffsetMap::with(self.text, |rest, character| {
            let escape = ESCAPES.iter().find(|(_, plain)| rest.starts_with(plain));
            escape.map_or(width(character, unit), |(escape, _)| escape.len())
        });
        let unescaped = OffsetMap::shortening(self.text, unit, &ESCAPES.map(|(escape, _)| escape));
        let fits_in_any_form = |map: &OffsetMap| {
            let forms = |expected: &str| {
                let pairs = ESCAPES.iter();
                let long =
                    pairs.clone().fold(expected.to_owned(), |text, (long, short)| text.replace(short, long));
                [long, pairs.fold(expected.to_owned(), |text, (long, short)| text.replace(long, short))]
            };
            let mut forms = expected.into_iter().flat_map(forms);
            fits(map) || forms.any(|form| self.fit(map, declared, ranges, Some(&form)).is_some())
        };
        let composed = OffsetMap::with(self.text, |_, character| match character {
            _ if ACCENTS.contains(&character) => 0,
            _ => width(character, unit),
        });
        let others = [
            (fits(&composed), "they were counted before the text's accents became separate characters (NFD)"),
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

fn span_by(map: &OffsetMap, counting: Counting, range: &Range<usize>) -> Option<CharSpan> {
    map.span(&counting.standard(range)?).filter(|span| span.start < span.end)
}

/// Ignores white space and case. Some letters match only in upper case (ß and SS), and others only in lower.
fn same_text<'a>(fragments: impl Iterator<Item = &'a str> + Clone, expected: &str) -> bool {
    fragments.clone().eq([expected]) || {
        let found: String = fragments.flat_map(str::split_whitespace).collect();
        let expected: String = expected.split_whitespace().collect();
        found.to_lowercase() == expected.to_lowercase() || found.to_uppercase() == expected.to_uppercase()
    }
}
