//! Splits a text into words that point back at the original text.
//!
//! Every rule works inside one chunk, a stretch of text between spaces, and answers in bytes.

mod bert;
mod characters;
mod cleaning;
mod fine;
mod offsets;
mod spacy;

use std::borrow::Cow;

use anyhow::Result;
use serde::Serialize;

use self::characters::is_space;
use self::cleaning::Piece;
use self::offsets::{ByteSpan, CharCounter};
use self::spacy::Spacy;
use super::{Cleaning, Splitting, WordRules};
use crate::corpus::{CharSpan, Document, texts_of};
use crate::diagnostic::Diagnostic;

/// A text to find the words of.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Input<'a> {
    pub text: &'a str,
    /// The words that it came with, which are kept. `None` for raw text.
    pub words: Option<&'a [CharSpan]>,
}

impl<'a> From<&'a str> for Input<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, words: None }
    }
}

impl<'a> From<&'a Document> for Input<'a> {
    fn from(document: &'a Document) -> Self {
        Self { text: &document.text, words: document.words.as_deref() }
    }
}

/// What gets one tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// Where the word is in the original text.
    pub span: CharSpan,
    /// What a model sees. It is not empty. Only a word that its text came with can hold spaces.
    pub form: Cow<'a, str>,
}

/// Applies one set of [`WordRules`].
#[derive(Debug)]
pub struct Splitter {
    cleaning: Cleaning,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Fine,
    Punctuation,
    Spacy(Box<Spacy>),
    Whitespace,
}

/// Cleaned characters that wait to be split.
#[derive(Default)]
struct Cleaned {
    text: String,
    /// For each byte, the stretch of the original that its character stands for.
    origins: Vec<ByteSpan>,
}

impl Splitter {
    /// Fails on a prefix or infix that could never match.
    pub fn new(rules: &WordRules) -> Result<Self> {
        for (setting, affixes) in [("prefixes", &rules.prefixes), ("infixes", &rules.infixes)] {
            if let Some(affix) = affixes.iter().find(|affix| affix.is_empty() || affix.contains(is_space)) {
                let problem =
                    Diagnostic::new(format!("`{setting}` holds {affix:?}, which cannot be part of a word"));
                return Err(problem.help("give strings that are not empty and have no spaces").into());
            }
        }
        let method = match rules.words {
            Splitting::Fine => Method::Fine,
            Splitting::Punctuation => Method::Punctuation,
            Splitting::Spacy => Method::Spacy(Spacy::new(&rules.prefixes, &rules.infixes).into()),
            Splitting::Whitespace => Method::Whitespace,
        };
        Ok(Self { cleaning: rules.cleaning, method })
    }

    /// The words of a text, in order. Their spans are not empty and do not overlap.
    ///
    /// Words that it came with are cleaned but never split. One that cleaning leaves nothing of is left out.
    pub fn words<'a>(&self, Input { text, words }: Input<'a>) -> Vec<Word<'a>> {
        let Some(spans) = words else { return self.split(text) };
        let cleaned = |(&span, word)| {
            let parts = self.split_by(&Method::Whitespace, word).into_iter().map(|part| part.form);
            Some(Word { span, form: parts.reduce(|before, part| before + " " + part)? })
        };
        let texts = texts_of(text, spans.iter().copied()).expect("a text's words lie within it");
        spans.iter().zip(texts).filter_map(cleaned).collect()
    }

    /// Whether `input` came with other words than these rules would give its text.
    pub fn disagrees_with(&self, input: Input) -> bool {
        input.words.is_some() && self.words(input) != self.split(input.text)
    }

    /// The words of raw text.
    pub fn split<'a>(&self, text: &'a str) -> Vec<Word<'a>> {
        self.split_by(&self.method, text)
    }

    fn split_by<'a>(&self, method: &Method, text: &'a str) -> Vec<Word<'a>> {
        let mut words = Vec::with_capacity(text.len() / 4);
        let mut counter = CharCounter::new(text);
        let (mut parts, mut cleaned) = (Vec::new(), Cleaned::default());
        for chunk in offsets::chunks(text) {
            let mut emit =
                |span: ByteSpan, form| words.push(Word { span: counter.span(span.after(chunk.start)), form });
            let chunk = chunk.of(text);
            if !cleaning::touches(self.cleaning, chunk) {
                method.split(chunk, &mut parts).for_each(|part| emit(part, part.of(chunk).into()));
                continue;
            }
            for (span, piece) in cleaning::pieces(self.cleaning, chunk) {
                match piece {
                    Piece::Char(c) => cleaned.push(c, span),
                    Piece::Word(form) => {
                        cleaned.flush(method, &mut parts, &mut emit);
                        emit(span, form);
                    }
                }
            }
            cleaned.flush(method, &mut parts, &mut emit);
        }
        words
    }
}

impl Method {
    /// The words of a chunk. `parts` is empty scratch space, and is left so.
    fn split<'a>(&self, chunk: &str, parts: &'a mut Vec<ByteSpan>) -> std::vec::Drain<'a, ByteSpan> {
        match self {
            Self::Fine => fine::split(chunk, parts),
            Self::Punctuation => bert::split(chunk, parts),
            Self::Spacy(spacy) => spacy.split(chunk, parts),
            Self::Whitespace => parts.extend(ByteSpan::new(0, chunk.len()).unless_empty()),
        }
        parts.drain(..)
    }
}

impl Cleaned {
    fn push(&mut self, c: char, origin: ByteSpan) {
        self.text.push(c);
        self.origins.resize(self.text.len(), origin);
    }

    /// Emits each word with the stretch of the original from its first character to its last.
    fn flush<'a>(
        &mut self,
        method: &Method,
        parts: &mut Vec<ByteSpan>,
        emit: &mut impl FnMut(ByteSpan, Cow<'a, str>),
    ) {
        for part in method.split(&self.text, parts) {
            let origin = ByteSpan::new(self.origins[part.start].start, self.origins[part.end - 1].end);
            emit(origin, part.of(&self.text).to_owned().into());
        }
        self.text.clear();
        self.origins.clear();
    }
}
