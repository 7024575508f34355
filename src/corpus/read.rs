//! Reads files into a corpus, all at once and checked.

use std::path::PathBuf;

use anyhow::Result;

use super::detect;
use super::document::Corpus;
use super::input::lines::input_name;
use super::merge::{Merger, NoteCount};
use super::options::ReadOptions;
use super::record::Records;
use crate::diagnostic::Diagnostic;

/// Reads files as one corpus, and logs what was noted. An error lists the bad rows of all of them.
///
/// Ids are unique in the result, but not between calls: posts without ids are numbered from 1.
/// A file with only empty span cells is not `labelled`, so do not require that of predictions.
pub fn read(paths: &[PathBuf], options: &ReadOptions) -> Result<Corpus> {
    let (corpus, notes) = read_noting(paths, options)?;
    notes.iter().for_each(|noted| tracing::warn!("{noted}"));
    Ok(corpus)
}

/// As [`read`], but returns the notes.
pub fn read_noting(paths: &[PathBuf], options: &ReadOptions) -> Result<(Corpus, Vec<NoteCount>)> {
    let mut merger = Merger::new(paths);
    let (mut labelled, mut empty) = ([None, None], Vec::new());
    for (file, path) in paths.iter().enumerate() {
        let mut has_labels = None;
        let only = |problem| Box::new(std::iter::once(Err(problem))) as Records;
        for record in detect::open(path, options, false).map_or_else(only, |opened| opened.records) {
            match record {
                Ok(record) => {
                    has_labels = has_labels.max(Some(record.labels.given));
                    merger.add(file, record);
                }
                Err(problem) => merger.problems.push(problem),
            }
        }
        match has_labels {
            Some(has_labels) => {
                _ = labelled[usize::from(has_labels)].get_or_insert(input_name(path).display())
            }
            None => empty.push(input_name(path).display()),
        }
        merger.end_file(file, options);
    }
    std::mem::take(&mut merger.miscounted).check()?;
    std::mem::take(&mut merger.problems).check()?;
    if let [Some(without), Some(with)] = &labelled {
        let help = "its posts would pass for posts with no mention; if that is what they are, give it \
                    `start` and `end` columns of `-`, or `\"spans\": []`";
        return Err(Diagnostic::new(format!("{without} has no labels, but {with} has")).help(help).into());
    }
    empty.iter().for_each(|path| tracing::warn!("{path} holds no texts"));
    let (documents, notes) = merger.finish();
    Ok((Corpus { documents, labelled: labelled[1].is_some() }, notes))
}
