//! Parses plain text, one post a line.

use crate::corpus::input::lines::Lines;
use crate::corpus::record::{Record, Records};

/// Blank lines are empty posts, so that ids are line numbers. Those that end the file are dropped.
pub fn parse(lines: Lines) -> Records {
    let filled = lines.zip(1..).filter(|(text, _)| !text.as_ref().is_ok_and(|text| text.trim().is_empty()));
    let mut next = 1;
    Box::new(filled.flat_map(move |(text, line)| {
        let blanks = std::mem::replace(&mut next, line + 1)..line;
        let blanks = blanks.map(|blank| Ok(Record::new(blank, String::new())));
        blanks.chain([text.map(|text| Record::new(line, text))])
    }))
}
