//! Merges records into documents, all at once and checked.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::lines::input_name;
use super::record::{Note, Record, Records, check_length};
use super::{Corpus, Document, ReadOptions, detect};
use crate::diagnostic::{Diagnostic, Diagnostics, Location};

/// How often a [`Note`] applied in one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteCount {
    pub note: Note,
    pub count: usize,
    /// The line is 0 in a brat folder.
    pub first: Location,
}

impl std::fmt::Display for NoteCount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { note, count, first } = self;
        let place = if first.line == 0 { first.path.display().to_string() } else { first.to_string() };
        write!(f, "{}: {count} (the first at {place})", note.describe())
    }
}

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
    let mut merger = Merger { paths, ..Merger::default() };
    let (mut labelled, mut empty) = ([None, None], Vec::new());
    for (file, path) in paths.iter().enumerate() {
        let mut has_labels = None;
        let only = |problem| Box::new(std::iter::once(Err(problem))) as Records;
        for record in records(path, options).unwrap_or_else(only) {
            match record {
                Ok(record) => {
                    has_labels = has_labels.max(Some(record.labelled));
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
        merger.by_text.clear();
    }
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

/// A file's records, with their lengths checked.
pub(super) fn records(path: &Path, options: &ReadOptions) -> Result<Records, Diagnostic> {
    let (name, records) = (input_name(path).to_owned(), detect::parse(path, options)?);
    let checked = records.map(move |record| {
        let record = record?;
        check_length(&record.document.text)
            .map_err(|problem| problem.at(Location::line(&name, record.line)))?;
        Ok(record)
    });
    Ok(Box::new(checked))
}

/// The document that has an id, and the id's first line in the latest file to use it.
#[derive(Clone, Copy)]
struct IdUse {
    document: usize,
    file: usize,
    line: u64,
}

#[derive(Default)]
struct Merger<'a> {
    paths: &'a [PathBuf],
    documents: Vec<Document>,
    records: u64,
    by_id: HashMap<String, IdUse>,
    /// The current file's posts that have mention rows but no id.
    by_text: HashMap<String, usize>,
    /// Documents whose ids were made up or already taken, and may yet need a suffix.
    provisional_ids: Vec<usize>,
    notes: BTreeMap<(usize, Note), NoteCount>,
    problems: Diagnostics,
}

impl Merger<'_> {
    fn add(&mut self, file: usize, record: Record) {
        let Record { line, mut document, is_mention_row, problems, notes, .. } = record;
        self.records += 1;
        problems.into_iter().for_each(|problem| self.problems.push(problem));
        notes.iter().for_each(|note| self.note(file, line, *note));
        if notes.contains(&Note::TasksNotAccepted) {
            return;
        }
        let next = self.documents.len();
        let index = if document.id.is_empty() {
            document.id = self.records.to_string();
            let index = if is_mention_row {
                *self.by_text.entry(document.text.clone()).or_insert(next)
            } else {
                next
            };
            self.provisional_ids.extend((index == next).then_some(next));
            index
        } else {
            self.place(&document, IdUse { document: next, file, line })
        };
        match self.documents.get_mut(index) {
            Some(earlier) => earlier.mentions.append(&mut document.mentions),
            None => self.documents.push(document),
        }
    }

    /// The position of the document that a record with an id belongs to.
    fn place(&mut self, document: &Document, new: IdUse) -> usize {
        let seen = match self.by_id.entry(document.id.clone()) {
            Entry::Vacant(entry) => return entry.insert(new).document,
            Entry::Occupied(entry) => entry.into_mut(),
        };
        let same_text = self.documents[seen.document].text == document.text;
        if seen.file == new.file {
            if !same_text {
                let location = Location::line(input_name(&self.paths[new.file]), new.line);
                self.problems.push(two_texts(&document.id, seen.line).at(location));
            }
            seen.document
        } else if same_text {
            *seen = IdUse { document: seen.document, ..new };
            seen.document
        } else {
            *seen = new;
            self.provisional_ids.push(new.document);
            self.note(new.file, new.line, Note::IdsRenamed);
            new.document
        }
    }

    fn note(&mut self, file: usize, line: u64, note: Note) {
        let first =
            || NoteCount { note, count: 0, first: Location::line(input_name(&self.paths[file]), line) };
        self.notes.entry((file, note)).or_insert_with(first).count += 1;
    }

    fn finish(mut self) -> (Vec<Document>, Vec<NoteCount>) {
        let mut taken = HashSet::default();
        for index in self.provisional_ids {
            let wanted = std::mem::take(&mut self.documents[index].id);
            let (mut id, mut suffix) = (wanted.clone(), 1);
            while self.by_id.contains_key(&id) || !taken.insert(id.clone()) {
                suffix += 1;
                id = format!("{wanted}-{suffix}");
            }
            self.documents[index].id = id;
        }
        for document in &mut self.documents {
            document.mentions.sort();
            document.mentions.dedup();
        }
        (self.documents, self.notes.into_values().collect())
    }
}

/// Leaves the id out, since a misplaced column could make it a post.
fn two_texts(id: &str, first_line: u64) -> Diagnostic {
    let help = if id.contains(['E', 'e']) && id.replace(',', ".").parse::<f64>().is_ok() {
        "a spreadsheet has rounded the ids, as in 9.1E+17; import that column as text and save again"
    } else {
        "the rows of one post must have the same text, and different posts different ids"
    };
    Diagnostic::new(format!("line {first_line} has the same id but a different text")).help(help)
}
