//! A model's tokenizer, applied to one word at a time.

mod casing;
mod fastbpe;
mod folder;
mod pipeline;
mod sentence_piece;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;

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
    /// Every text file that [`Self::load`] may read.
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

    /// The files that [`Self::load`] will read, among those that `find` has.
    pub fn files(mut find: impl FnMut(&str) -> Result<Option<PathBuf>>) -> Result<Vec<PathBuf>> {
        let mut files: Vec<PathBuf> = Self::FILES.iter().map(|name| find(name)).flatten_ok().try_collect()?;
        // Asking for this only as a last resort keeps other models' digests, and their offline caches complete.
        if !files.iter().any(|file| folder::SOURCES.iter().any(|source| file.ends_with(source))) {
            files.extend(find(folder::SENTENCE_PIECE)?);
        }
        Ok(files)
    }

    /// Reads the tokenizer in a model's folder.
    pub fn load(folder: &Path) -> Result<Self> {
        let files = Folder::open(folder)?;
        if files.source() == Some(folder::CODES) {
            let bpe = FastBpe::load(&files)?;
            let (special_tokens, vocabulary) = (FastBpe::special_tokens(), bpe.vocabulary());
            return Ok(Self { engine: Engine::FastBpe(bpe.into()), special_tokens, vocabulary });
        }
        let Some(pipeline) = Pipeline::load(&files)? else {
            let help = "it needs tokenizer.json, or vocab.txt, or vocab.json and merges.txt, or vocab.txt and \
                        bpe.codes, or spm.model; a tokenizer's `save_pretrained` in Transformers writes them";
            return Err(Diagnostic::new(format!("no tokenizer in {}", folder.display())).help(help).into());
        };
        let (special_tokens, vocabulary) = (pipeline.special_tokens()?, pipeline.vocabulary());
        Ok(Self { engine: Engine::Pipeline(pipeline.into()), special_tokens, vocabulary })
    }

    /// Refuses a cased vocab.txt that comes with no word on casing. [`Self::load`] lower-cases there, as
    /// Transformers does, though the model was most likely trained on cased text. Other faults are left to it.
    pub fn require_casing(folder: &Path) -> Result<(), Diagnostic> {
        let is_open = Folder::open(folder).is_ok_and(|files| {
            files.source() == Some(folder::VOCAB_TXT)
                && files.config.do_lower_case.is_none()
                && files.text(folder::VOCAB_TXT).is_ok_and(|text| text.lines().any(casing::is_cased))
        });
        if !is_open {
            return Ok(());
        }
        let problem = format!(
            "{} has capital letters, but nothing says whether to lowercase texts",
            folder.join(folder::VOCAB_TXT).display()
        );
        Err(Diagnostic::new(problem).help(format!(
            "in a copy of that folder, put {{\"do_lower_case\": false}} in {CONFIG}, or `true` if the model was \
             fine-tuned on lower-cased texts"
        )))
    }

    pub fn lowercases(&self) -> bool {
        matches!(&self.engine, Engine::Pipeline(pipeline) if pipeline.lowercases())
    }

    /// Overrides what the files say on casing. [`Self::save`] keeps the change.
    pub fn with_lowercase(mut self, lowercase: bool) -> Result<Self> {
        if lowercase != self.lowercases() {
            match &mut self.engine {
                Engine::Pipeline(pipeline) => pipeline.switch_casing()?,
                Engine::FastBpe(_) => bail!("BERTweet's tokenizer cannot lower-case"),
            }
        }
        Ok(self)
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
