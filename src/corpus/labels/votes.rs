//! Tests offsets that come with no span text against the edges of words.
//!
//! Miscounted offsets cut words in two. So do some honest ones, such as a drug inside a hashtag, but no
//! other way of counting mends most of those. Each span votes on each other way, and a file is refused
//! only when one of them wins plainly.

use std::ops::Range;

use super::counting::Counting;
use super::offsets::{ACCENTS, Locator};
use crate::corpus::document::CharSpan;
use crate::corpus::options::how_to_set;
use crate::diagnostic::Diagnostic;

/// Another way to read a file's offsets.
#[derive(Clone, Copy)]
enum Rival {
    Counting(Counting),
    UnixBreaks,
    WordNumbers,
}

fn rivals() -> impl Iterator<Item = Rival> {
    Counting::all().map(Rival::Counting).chain([Rival::UnixBreaks, Rival::WordNumbers])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edges {
    /// An edge is inside a word, or outside the text.
    Cut,
    /// An edge is on white space.
    Loose,
    Whole,
}

impl Edges {
    pub fn of(locator: &Locator, span: Option<CharSpan>) -> Self {
        let Some([before, covered, after]) = span.and_then(|span| locator.parts(span)) else {
            return Self::Cut;
        };
        let is_in_word = |c: char| c.is_alphanumeric() || ACCENTS.contains(&c);
        let cuts = |a: &str, b: &str| a.ends_with(is_in_word) && b.starts_with(is_in_word);
        if cuts(before, covered) || cuts(covered, after) {
            Self::Cut
        } else if covered.trim().len() < covered.len() {
            Self::Loose
        } else {
            Self::Whole
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    /// Spans that the rival puts elsewhere.
    moved: usize,
    /// Of those, the ones that it turns from cut to whole, and the ones that it leaves whole no longer.
    mended: usize,
    spoilt: usize,
}

/// A tally for each of the [`rivals`].
#[derive(Debug, Default)]
pub struct Votes([Tally; Counting::ALL + 2]);

impl Votes {
    pub fn cast(&mut self, locator: &Locator, range: &Range<usize>) {
        let own = locator.span(locator.counting, range);
        let edges = Edges::of(locator, own);
        for (rival, tally) in rivals().zip(&mut self.0) {
            let moved_to = |span| (span != own).then(|| Edges::of(locator, span));
            let other = match rival {
                Rival::Counting(counting) => moved_to(locator.span(counting, range)),
                Rival::UnixBreaks => moved_to(locator.span_with_unix_breaks(range)),
                Rival::WordNumbers => {
                    Some(if range.end <= locator.word_count() { Edges::Whole } else { Edges::Cut })
                }
            };
            let Some(other) = other else { continue };
            tally.moved += 1;
            // Honest files have loose edges too, so those count only against an option that does not suit the file.
            let is_standard = matches!(rival, Rival::Counting(counting) if counting == Counting::default());
            let is_wrong = edges == Edges::Cut || (edges == Edges::Loose && is_standard);
            tally.mended += usize::from(is_wrong && other == Edges::Whole);
            tally.spoilt += usize::from(edges == Edges::Whole && other != Edges::Whole);
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (tally, other) in self.0.iter_mut().zip(other.0) {
            tally.moved += other.moved;
            tally.mended += other.mended;
            tally.spoilt += other.spoilt;
        }
    }

    /// Refuses `file` if a rival mends most of the spans that it moves, and spoils hardly any.
    pub fn check(&self, declared: Counting, file: impl std::fmt::Display) -> Result<(), Diagnostic> {
        let winners = rivals().zip(self.0).filter(|(rival, tally)| {
            // The less a rival has to get right, the likelier it is to mend a span by chance.
            let fewest = match *rival {
                Rival::Counting(other) if (Counting { unit: declared.unit, ..other }) != declared => 2,
                Rival::WordNumbers => 3,
                _ => 1,
            };
            tally.mended >= fewest && tally.mended * 2 > tally.moved && tally.spoilt * 10 <= tally.mended
        });
        let best = winners.min_by_key(|(rival, tally)| {
            let distance =
                if let Rival::Counting(other) = rival { other.differences(declared) } else { usize::MAX };
            (std::cmp::Reverse(tally.mended - tally.spoilt), distance)
        });
        let Some((rival, Tally { mended, .. })) = best else { return Ok(()) };
        let advice = match rival {
            Rival::Counting(other) => other.advice(declared),
            Rival::UnixBreaks => {
                "they fit if a CRLF counts as one character: save the texts with LF line breaks".into()
            }
            Rival::WordNumbers => {
                "they fit as numbers of words: give offsets in characters, or tags for the words".into()
            }
        };
        let message =
            format!("the offsets in {file} are miscounted: {mended} of its spans miss the edges of words");
        let as_written = how_to_set("offsets", "code_points");
        Err(Diagnostic::new(message)
            .help(format!("{advice}\n  or: if they are right as they stand, {as_written}")))
    }
}
