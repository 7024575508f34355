//! Finds a list's names in texts, with no model: the baseline that a tagger should beat.

use anyhow::Result;
use itertools::Itertools;

use super::{Input, Splitter, Word, WordRules};
use crate::corpus::{CharSpan, Lexicon, Mention, NFC};

/// Matches whole words, whatever their letter case and the width of the spaces between them.
pub struct Dictionary<'a> {
    /// Sorted, and in lower case.
    names: Vec<String>,
    label: &'a str,
    splitter: Splitter,
}

impl<'a> Dictionary<'a> {
    pub fn new(lexicon: &'a Lexicon) -> Result<Self> {
        let names = lexicon.names.iter().map(|name| lower(name).collect()).sorted_unstable().collect();
        Ok(Self { names, label: &lexicon.label, splitter: Splitter::new(&WordRules::default())? })
    }

    /// From left to right, the longest name that starts at each word not yet taken.
    pub fn find<'t>(&self, text: impl Into<Input<'t>>) -> Vec<Mention> {
        let (words, mut mentions) = (self.splitter.words(text.into()), Vec::new());
        let mut rest = &words[..];
        while let [first, ..] = rest {
            let length = self.longest(rest);
            mentions.extend(length.map(|length| Mention {
                span: CharSpan { start: first.span.start, end: rest[length - 1].span.end },
                label: self.label.to_owned(),
            }));
            rest = &rest[length.unwrap_or(1)..];
        }
        mentions
    }

    /// The most of the first `words` that spell a name.
    fn longest(&self, words: &[Word]) -> Option<usize> {
        let (mut spelled, mut end, mut longest) = (String::new(), words[0].span.start, None);
        for (word, count) in words.iter().zip(1..) {
            spelled.extend(
                (word.span.start > end).then_some(' ').into_iter().chain(lower(&NFC.normalize(&word.form))),
            );
            end = word.span.end;
            match self.names.get(self.names.partition_point(|name| *name < spelled)) {
                Some(name) if *name == spelled => longest = Some(count),
                Some(name) if name.starts_with(&spelled) => {}
                _ => break,
            }
        }
        longest
    }
}

/// Letter by letter, so that a name and its words agree on a final sigma.
fn lower(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase)
}
