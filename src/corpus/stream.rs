//! Posts one at a time and in constant memory, for prediction.
//!
//! Adjacent rows with the same id and text are one post. Mentions, and faults in them, are ignored.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::lines::{input_name, is_standard_stream};
use super::read::records;
use super::record::{Note, Record, Records};
use super::{Document, ReadOptions};
use crate::diagnostic::{Diagnostic, Diagnostics, Location};

/// The posts of a file in order.
pub struct Posts {
    documents: Box<dyn Iterator<Item = Result<Document>> + Send>,
}

impl Iterator for Posts {
    type Item = Result<Document>;

    fn next(&mut self) -> Option<Self::Item> {
        self.documents.next()
    }
}

pub fn stream(path: &Path, options: &ReadOptions) -> Result<Posts> {
    let records = records(path, options)?;
    let (path, mut warned) = (input_name(path).to_owned(), false);
    let documents = joined(records).map(move |(record, number)| {
        let Record { document, notes, line, .. } = record?;
        if notes.contains(&Note::CellsLikeRows) && !std::mem::replace(&mut warned, true) {
            let first = Location::line(&path, line);
            tracing::warn!("{} (the first at {first})", Note::CellsLikeRows.describe());
        }
        let id = if document.id.is_empty() { number.to_string() } else { document.id };
        Ok(Document { id, mentions: Vec::new(), ..document })
    });
    Ok(Posts { documents: Box::new(documents) })
}

/// How many posts [`stream`] will give, or every row that would stop it, before any costs a prediction.
///
/// `None` for what can be read only once, such as a pipe.
pub fn count_posts(path: &Path, options: &ReadOptions) -> Result<Option<u64>> {
    if is_standard_stream(path) || !(path.is_file() || path.is_dir()) {
        return Ok(None);
    }
    let (mut count, mut problems) = (0, Diagnostics::default());
    for (record, _) in joined(records(path, options)?) {
        record.map_or_else(|problem| problems.push(problem), |_| count += 1);
    }
    problems.check()?;
    Ok(Some(count))
}

/// The first record of each post, with its number among all the records.
fn joined(records: Records) -> impl Iterator<Item = (Result<Record, Diagnostic>, u64)> {
    records.zip(1..).dedup_by(|a, b| matches!((&a.0, &b.0), (Ok(a), Ok(b)) if is_same_post(a, b)))
}

fn is_same_post(a: &Record, b: &Record) -> bool {
    let identified = !a.document.id.is_empty() || (a.is_mention_row && b.is_mention_row);
    identified && a.document.id == b.document.id && a.document.text == b.document.text
}
