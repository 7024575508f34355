//! Words with tags: the one path from a file's words to a text and its mentions.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;

use super::tags::{Scheme, Tag};
use crate::corpus::document::{CharSpan, Mention};
use crate::corpus::record::{MOST_TEXT_CHARS, Record, Records};
use crate::diagnostic::{Diagnostic, Location};

#[derive(Default)]
pub struct Sentence {
    /// The words, joined by single spaces.
    text: String,
    words: Vec<CharSpan>,
    /// Each as a range of words.
    mentions: Vec<(Range<usize>, String)>,
    /// Whether the next word can continue the last mention.
    open: bool,
}

impl Sentence {
    /// A blank word is left out.
    pub fn push(&mut self, word: &str, tag: Tag) {
        let word = word.trim_ascii();
        if word.is_empty() {
            self.open &= matches!(tag, Tag::In { begins: false, ends: false, .. });
            return;
        }
        let (number, start) = (self.words.len(), self.words.last().map_or(0, |last| last.end + 1));
        if number > 0 {
            self.text.push(' ');
        }
        self.text.push_str(word);
        self.words.push(CharSpan { start, end: start + word.chars().count() as u32 });
        if let Tag::In { label, begins, .. } = tag {
            match self.mentions.last_mut() {
                Some((words, last)) if self.open && !begins && last == label => words.end = number + 1,
                _ => self.mentions.push((number..number + 1, label.to_owned())),
            }
        }
        self.open = matches!(tag, Tag::In { ends: false, .. });
    }

    pub fn has_mentions(&self) -> bool {
        !self.mentions.is_empty()
    }

    /// Takes `text` for its own, if that is its words with any white space between them.
    pub fn align(&mut self, text: &str) -> bool {
        let (mut rest, mut joined, mut end) = (text, self.text.chars(), 0);
        let place = |span: &CharSpan| {
            let word: String = joined.by_ref().take((span.end - span.start) as usize).collect();
            joined.next();
            let at =
                [rest.trim_ascii_start(), rest.trim_start()].into_iter().find(|at| at.starts_with(&word))?;
            let start = end + rest[..rest.len() - at.len()].chars().count() as u32;
            (rest, end) = (&at[word.len()..], start + span.end - span.start);
            Some(CharSpan { start, end })
        };
        let words = self.words.iter().map(place).collect::<Option<_>>();
        let Some(words) = words.filter(|_| rest.trim().is_empty()) else { return false };
        (self.text, self.words) = (text.to_owned(), words);
        true
    }

    /// Gives `record` its text, words and mentions.
    pub fn fill(self, record: &mut Record) {
        let mention = |(range, label): (Range<usize>, String)| {
            let span = CharSpan { start: self.words[range.start].start, end: self.words[range.end - 1].end };
            Mention { span, label }
        };
        record.labels.mentions.extend(self.mentions.into_iter().map(mention));
        (record.document.text, record.document.words) = (self.text, Some(self.words));
    }
}

/// Gathers the words of a file that gives each a line or a row.
#[derive(Default)]
pub struct Sentences {
    pub path: PathBuf,
    pub scheme: Scheme,
    pub tag_names: Vec<String>,
    /// The record of the sentence that is being gathered.
    pub record: Record,
    sentence: Sentence,
    ready: VecDeque<Record>,
}

impl Sentences {
    pub fn new(path: &std::path::Path, tag_names: &[String]) -> Self {
        Self { path: path.to_owned(), tag_names: tag_names.to_vec(), ..Self::default() }
    }

    /// `tag` is `None` in a file without tags.
    pub fn push(&mut self, line: u64, word: &str, tag: Option<Result<&str, Diagnostic>>) {
        if self.sentence.words.is_empty() {
            self.record.line = line;
        }
        self.record.labels.given |= tag.is_some();
        let tag = tag.map_or(Ok(Tag::Outside), |tag| self.scheme.tag(tag?, &self.tag_names));
        let tag =
            self.record.labels.check(tag.map_err(|problem| problem.at(Location::line(&self.path, line))));
        self.sentence.push(word, tag.unwrap_or(Tag::Outside));
    }

    pub fn end_sentence(&mut self) {
        if !self.sentence.words.is_empty() {
            std::mem::take(&mut self.sentence).fill(&mut self.record);
            self.ready.push_back(std::mem::take(&mut self.record));
        }
    }

    /// For a file that also has whole posts.
    pub fn push_record(&mut self, record: Record) {
        self.end_sentence();
        self.ready.push_back(record);
    }

    /// Calls `feed` for each line or row, until it says that there are no more.
    pub fn records(
        mut self,
        mut feed: impl FnMut(&mut Self) -> Result<bool, Diagnostic> + Send + 'static,
    ) -> Records {
        let mut has_more = true;
        Box::new(std::iter::from_fn(move || {
            while has_more && self.ready.is_empty() {
                has_more = match feed(&mut self) {
                    // A text past the limit is refused later, and the rest of its file is not read.
                    Ok(more) => {
                        more && self
                            .sentence
                            .words
                            .last()
                            .is_none_or(|last| last.end as usize <= MOST_TEXT_CHARS)
                    }
                    Err(problem) => return Some(Err(problem)),
                };
                if !has_more {
                    self.end_sentence();
                }
            }
            self.ready.pop_front().map(Ok)
        }))
    }
}
