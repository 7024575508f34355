//! Turns texts into what a model reads: words, then subtokens, then windows.

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use super::cache::WordCache;
use super::windows::{self, Subtokens};
use super::{EncodedText, Input, Splitter, Subtokenizer, Word, WordRules};
use crate::diagnostic::Diagnostic;

/// One set of word rules and one tokenizer. Keep it between calls: it remembers words.
pub struct Preprocessor {
    splitter: Splitter,
    subtokenizer: Subtokenizer,
    /// Subtokens that fit in a window beside its special tokens.
    room: usize,
    cache: WordCache,
}

impl Preprocessor {
    /// No window will be longer than `max_length`, special tokens included.
    pub fn new(rules: &WordRules, subtokenizer: Subtokenizer, max_length: usize) -> Result<Self> {
        let special = subtokenizer.special_tokens().len();
        if max_length <= special {
            let message =
                format!("a `max_length` of {max_length} leaves no room beside {special} special tokens");
            return Err(Diagnostic::new(message).help("leave it out to use the model's own limit").into());
        }
        Ok(Self {
            splitter: Splitter::new(rules)?,
            subtokenizer,
            room: max_length - special,
            cache: WordCache::new(),
        })
    }

    pub fn subtokenizer(&self) -> &Subtokenizer {
        &self.subtokenizer
    }

    pub fn splitter(&self) -> &Splitter {
        &self.splitter
    }

    /// Encodes `texts` in parallel, and keeps their order.
    pub fn encode<'a>(&self, texts: &[impl Into<Input<'a>> + Copy + Sync]) -> Result<Vec<EncodedText>> {
        let encode = |scratch: &mut Subtokens, &text| self.encode_one(Into::into(text), scratch);
        texts.par_iter().map_init(Subtokens::default, encode).collect()
    }

    fn encode_one(&self, text: Input, subtokens: &mut Subtokens) -> Result<EncodedText> {
        let words = self.splitter.words(text);
        subtokens.clear();
        for (index, Word { form, .. }) in words.iter().enumerate() {
            self.cache.append(form, &mut subtokens.ids, || {
                form.split(' ').map(|part| self.subtokenizer.encode(part)).flatten_ok().collect()
            })?;
            subtokens.end_word(index as u32, self.room);
        }
        let windows = windows::cover(subtokens, self.room, self.subtokenizer.special_tokens());
        Ok(EncodedText { words: words.iter().map(|word| word.span).collect(), windows })
    }
}
