//! A model's tokenizer, applied to one word at a time.

mod fastbpe;
mod folder;
mod pipeline;

use std::path::Path;

use anyhow::Result;

use self::fastbpe::FastBpe;
use self::folder::{CONFIG, Folder};
use self::pipeline::Pipeline;
use super::windows::SpecialTokens;
use crate::atomic;
use crate::diagnostic::Diagnostic;

/// The bytes of a word that are read. No window holds more, and a megabyte without a space stays cheap.
const LONGEST_WORD: usize = 1 << 14;

/// Gives a word the ids that Transformers gives it with `is_split_into_words` and `add_prefix_space`.
#[derive(Clone)]
pub struct Subtokenizer {
    engine: Engine,
    special_tokens: SpecialTokens,
    vocabulary: usize,
}

#[derive(Clone)]
enum Engine {
    Pipeline(Box<Pipeline>),
    FastBpe(Box<FastBpe>),
}

impl Subtokenizer {
    /// Every file that [`Self::load`] may read.
    pub const FILES: &[&str] = &[
        folder::TOKENIZER,
        folder::CONFIG,
        folder::SPECIAL_TOKENS,
        folder::ADDED_TOKENS,
        folder::VOCAB_TXT,
        folder::VOCAB_JSON,
        folder::MERGES,
        folder::CODES,
    ];

    /// Reads the tokenizer in a model's folder.
    pub fn load(folder: &Path) -> Result<Self> {
        let files = Folder::open(folder)?;
        // Transformers ignores a tokenizer.json beside BERTweet's bpe.codes, too.
        if files.has(folder::CODES) {
            let bpe = FastBpe::load(&files)?;
            let (special_tokens, vocabulary) = (FastBpe::special_tokens(), bpe.vocabulary());
            return Ok(Self { engine: Engine::FastBpe(bpe.into()), special_tokens, vocabulary });
        }
        let Some(pipeline) = Pipeline::load(&files)? else {
            let help = "it needs tokenizer.json, or vocab.txt, or vocab.json and merges.txt, or vocab.txt and \
                        bpe.codes; a tokenizer's `save_pretrained` in Transformers writes them";
            return Err(Diagnostic::new(format!("no tokenizer in {}", folder.display())).help(help).into());
        };
        let (special_tokens, vocabulary) = (pipeline.special_tokens()?, pipeline.vocabulary());
        Ok(Self { engine: Engine::Pipeline(pipeline.into()), special_tokens, vocabulary })
    }

    /// The highest id plus one.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// The ids of one word, which may be none. A word such as `[SEP]` is plain text.
    pub fn encode(&self, word: &str) -> Result<Vec<u32>> {
        let end = (0..=LONGEST_WORD.min(word.len())).rfind(|&end| word.is_char_boundary(end)).unwrap_or(0);
        match &self.engine {
            Engine::Pipeline(pipeline) => pipeline.encode(&word[..end]),
            Engine::FastBpe(bpe) => bpe.encode(&word[..end]),
        }
    }

    /// Writes files that [`Self::load`] and Transformers' `AutoTokenizer` read with no further arguments.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut config = match &self.engine {
            Engine::Pipeline(pipeline) => pipeline.save(folder)?,
            Engine::FastBpe(bpe) => bpe.save(folder)?,
        };
        config["split_special_tokens"] = true.into();
        config["model_input_names"] = serde_json::json!(["input_ids", "attention_mask"]);
        atomic::write(&folder.join(CONFIG), format!("{config:#}\n").as_bytes())
    }

    pub(super) fn special_tokens(&self) -> &SpecialTokens {
        &self.special_tokens
    }
}
