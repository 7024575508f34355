//! Corpus files as users have them: read, streamed, written, converted and inspected.

mod commands;
#[path = "../common/mod.rs"]
mod common;
mod containers;
mod formats;
mod lexicon;
mod merging;
mod objects;
mod offsets;
mod predictions;
mod properties;
mod standoff;
mod tables;
mod words;

use common::Scratch;
use medspan::corpus::{self, CharSpan, Corpus, Document, Mention, Note, ReadOptions};

const HEADER: &str = "tweet_id\tuser_id\tcreated_at\ttext\tstart\tend\tspan\tdrug\n";

/// The corpus and its notes, or the error as the user sees it.
fn try_read(files: &[(&str, &[u8])], options: &ReadOptions) -> Result<(Corpus, Vec<(Note, usize)>), String> {
    let scratch = Scratch::new();
    let paths: Vec<_> = files.iter().map(|(name, contents)| scratch.write(name, contents)).collect();
    match corpus::read_noting(&paths, options) {
        Ok((corpus, notes)) => Ok((corpus, notes.iter().map(|noted| (noted.note, noted.count)).collect())),
        Err(error) => Err(format!("{error:#}")),
    }
}

#[track_caller]
fn read_with(name: &str, contents: impl AsRef<[u8]>, options: &ReadOptions) -> Corpus {
    try_read(&[(name, contents.as_ref())], options).unwrap().0
}

#[track_caller]
fn read(name: &str, contents: impl AsRef<[u8]>) -> Corpus {
    read_with(name, contents, &ReadOptions::default())
}

#[track_caller]
fn notes(name: &str, contents: &str) -> Vec<(Note, usize)> {
    try_read(&[(name, contents.as_bytes())], &ReadOptions::default()).unwrap().1
}

#[track_caller]
fn error(name: &str, contents: impl AsRef<[u8]>) -> String {
    error_with(name, contents, &ReadOptions::default())
}

/// The options that a manifest's `[data]` table would set.
fn options(toml: &str) -> ReadOptions {
    toml::from_str(toml).unwrap()
}

#[track_caller]
fn error_with(name: &str, contents: impl AsRef<[u8]>, options: &ReadOptions) -> String {
    try_read(&[(name, contents.as_ref())], options).unwrap_err()
}

/// Each text with its mentions marked, as in `took [zinc/DRUG]`. They must not overlap.
fn marked(corpus: &Corpus) -> Vec<String> {
    let mark = |document: &Document| {
        let mut text: Vec<String> = document.text.chars().map(String::from).collect();
        for Mention { span, label } in &document.mentions {
            text[span.start as usize].insert(0, '[');
            text[span.end as usize - 1] += &format!("/{label}]");
        }
        text.concat()
    };
    assert!(corpus.labelled);
    corpus.documents.iter().map(mark).collect()
}

/// A file that `tests/reference/corpus_files.py` wrote.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(common::repository("tests/fixtures/corpus").join(name)).unwrap()
}

fn mention(start: u32, end: u32, label: &str) -> Mention {
    Mention { span: CharSpan { start, end }, label: label.to_owned() }
}

fn document(id: &str, text: &str, drugs: &[(u32, u32)]) -> Document {
    let mentions = drugs.iter().map(|&(start, end)| mention(start, end, "DRUG")).collect();
    Document { id: id.to_owned(), text: text.to_owned(), mentions, ..Document::default() }
}

/// The document with the words between its single spaces as its own.
fn in_words(document: Document) -> Document {
    let words = document.text.split(' ').scan(0, |start, word| {
        let span = CharSpan { start: *start, end: *start + word.chars().count() as u32 };
        *start = span.end + 1;
        Some(span)
    });
    Document { words: Some(words.collect()), ..document }
}

/// Each mention of the corpus as `text/LABEL`.
fn mentions(corpus: &Corpus) -> Vec<String> {
    let all =
        corpus.documents.iter().flat_map(|document| document.mentions.iter().map(move |m| (document, m)));
    all.map(|(document, mention)| format!("{}/{}", mention.span.of(&document.text).unwrap(), mention.label))
        .collect()
}

fn ids(documents: &[Document]) -> Vec<&str> {
    documents.iter().map(|document| document.id.as_str()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
