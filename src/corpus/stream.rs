//! Posts one at a time and in constant memory, for prediction.
//!
//! Adjacent rows with the same id and text are one post. Mentions, and faults in them, are ignored.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::detect::{self, Opened};
use super::input::lines::{input_name, is_standard_stream};
use super::record::{Note, Record, Records};
use super::schema::Schema;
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
    let records = detect::open(path, options, true)?.records;
    let (path, mut warned) = (input_name(path).to_owned(), false);
    let documents = joined(records).map(move |(record, number)| {
        let Record { document, labels, line, .. } = record?;
        if labels.notes.contains(&Note::CellsLikeRows) && !std::mem::replace(&mut warned, true) {
            let first = Location::line(&path, line);
            tracing::warn!("{} (the first at {first})", Note::CellsLikeRows.describe());
        }
        let id = if document.id.is_empty() { number.to_string() } else { document.id };
        Ok(Document { id, name_not_found: false, no_ann_file: false, ..document })
    });
    Ok(Posts { documents: Box::new(documents) })
}

/// What [`stream`] will give.
pub struct Survey {
    pub posts: u64,
    /// Of their `other_columns`.
    pub schema: Schema,
}

/// Reads a file through, to list every row that would stop [`stream`] before any costs a prediction.
///
/// `None` for what can be read only once, such as a pipe.
pub fn survey(path: &Path, options: &ReadOptions) -> Result<Option<Survey>> {
    if is_standard_stream(path) || !(path.is_file() || path.is_dir()) {
        return Ok(None);
    }
    let Opened { records, schema: declared } = detect::open(path, options, true)?;
    let (mut survey, mut problems) = (Survey { posts: 0, schema: Schema::default() }, Diagnostics::default());
    for (record, _) in joined(records) {
        match record {
            Ok(record) => survey.schema.add(&record.document.other_columns, &declared),
            Err(problem) => problems.push(problem),
        }
        survey.posts += 1;
    }
    problems.check()?;
    Ok(Some(survey))
}

/// The first record of each post, with its number among all the records.
fn joined(records: Records) -> impl Iterator<Item = (Result<Record, Diagnostic>, u64)> {
    records.zip(1..).dedup_by(|a, b| matches!((&a.0, &b.0), (Ok(a), Ok(b)) if is_same_post(a, b)))
}

fn is_same_post(a: &Record, b: &Record) -> bool {
    let identified = !a.document.id.is_empty() || (a.group.is_some() && a.group == b.group);
    identified && a.document.id == b.document.id && a.document.text == b.document.text
}
