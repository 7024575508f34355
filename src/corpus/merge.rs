//! Merges the records of one or more files into documents.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use super::document::{DRUG, Document};
use super::input::lines::input_name;
use super::labels::annotators::{self, Annotation};
use super::labels::counting::Counting;
use super::labels::votes::Votes;
use super::options::ReadOptions;
use super::record::{Labels, Note, Record};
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

/// The document that has an id, and the id's first line in the latest file to use it.
#[derive(Clone, Copy)]
struct IdUse {
    document: usize,
    file: usize,
    line: u64,
}

#[derive(Default)]
pub(super) struct Merger<'a> {
    paths: &'a [PathBuf],
    documents: Vec<Document>,
    records: u64,
    by_id: HashMap<String, IdUse>,
    /// Documents whose ids were made up or already taken, and may yet need a suffix.
    provisional_ids: Vec<usize>,
    notes: BTreeMap<(usize, Note), NoteCount>,
    pending: Pending,
    pub problems: Diagnostics,
    /// Files whose offsets are miscounted. That explains their other problems, so it is shown in their place.
    pub miscounted: Diagnostics,
}

/// What cannot be settled until the end of the current file.
#[derive(Default)]
struct Pending {
    /// The posts that have no id, by group and text.
    by_group: HashMap<(String, String), usize>,
    votes: Votes,
    /// By document, with its first line.
    annotations: BTreeMap<usize, (u64, Vec<Annotation>)>,
    /// The line, document and position of each mention that took its label from a column such as `type`.
    typed: Vec<(u64, usize, usize)>,
    /// That column's values in rows that have no mention.
    types_of_posts: HashSet<String>,
}

impl<'a> Merger<'a> {
    pub fn new(paths: &'a [PathBuf]) -> Self {
        Self { paths, ..Self::default() }
    }

    pub fn add(&mut self, file: usize, record: Record) {
        let Record { line, mut document, group, labels } = record;
        let Labels { mentions, annotations, type_cell, votes, problems, notes, .. } = labels;
        self.records += 1;
        for problem in problems {
            let location = problem.location.clone().unwrap_or_else(|| self.location(file, line));
            self.problems.push(problem.at(location));
        }
        notes.iter().for_each(|note| self.note(file, line, *note));
        if notes.iter().any(|note| note.leaves_post_out()) {
            return;
        }
        let next = self.documents.len();
        let index = if document.id.is_empty() {
            document.id = self.records.to_string();
            let grouped = group
                .map(|group| *self.pending.by_group.entry((group, document.text.clone())).or_insert(next));
            self.provisional_ids.extend(grouped.is_none_or(|index| index == next).then_some(next));
            grouped.unwrap_or(next)
        } else {
            self.place(&document, IdUse { document: next, file, line })
        };
        match self.documents.get_mut(index) {
            Some(earlier) => earlier.name_not_found |= document.name_not_found,
            None => self.documents.push(document),
        }
        let (pending, all) = (&mut self.pending, &mut self.documents[index].mentions);
        match type_cell {
            Some(cell) if mentions.is_empty() => _ = pending.types_of_posts.insert(cell),
            Some(_) => pending.typed.extend((all.len()..).take(mentions.len()).map(|at| (line, index, at))),
            None => {}
        }
        if all.is_empty() {
            *all = mentions
        } else {
            all.extend(mentions)
        }
        if !annotations.is_empty() {
            pending.annotations.entry(index).or_insert((line, Vec::new())).1.extend(annotations);
        }
        if let Some(votes) = votes {
            pending.votes.add(&votes);
        }
    }

    pub fn end_file(&mut self, file: usize, options: &ReadOptions) {
        let Pending { votes, annotations, typed, types_of_posts, .. } = std::mem::take(&mut self.pending);
        if let Err(problem) = votes.check(Counting::of(options), input_name(&self.paths[file]).display()) {
            self.miscounted.push(problem);
        }
        // A type that a post can have with no mention, such as `retweet`, is not a mention's label.
        if typed
            .iter()
            .any(|&(_, index, at)| types_of_posts.contains(&self.documents[index].mentions[at].label))
        {
            for (line, index, at) in typed {
                DRUG.clone_into(&mut self.documents[index].mentions[at].label);
                self.note(file, line, Note::TypesOfPosts);
            }
        }
        for (index, (line, annotations)) in annotations {
            match annotators::choose(annotations, options) {
                Ok(mentions) => self.documents[index].mentions.extend(mentions),
                Err(problem) => self.problems.push(problem.at(self.location(file, line))),
            }
        }
    }

    fn location(&self, file: usize, line: u64) -> Location {
        Location::line(input_name(&self.paths[file]), line)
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

    pub fn finish(mut self) -> (Vec<Document>, Vec<NoteCount>) {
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
