//! The tokenizer's files in a model folder, and the settings that Transformers keeps in them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::AddedToken;

use crate::diagnostic::{Diagnostic, Location};

pub const TOKENIZER: &str = "tokenizer.json";
pub const CONFIG: &str = "tokenizer_config.json";
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub const ADDED_TOKENS: &str = "added_tokens.json";
pub const VOCAB_TXT: &str = "vocab.txt";
pub const VOCAB_JSON: &str = "vocab.json";
pub const MERGES: &str = "merges.txt";
pub const CODES: &str = "bpe.codes";
pub const SENTENCE_PIECE: &str = "spm.model";
/// The files that decide what kind of tokenizer a folder has, of which the first counts. Transformers ignores a
/// tokenizer.json beside BERTweet's bpe.codes, too.
pub const SOURCES: [&str; 5] = [CODES, TOKENIZER, VOCAB_JSON, VOCAB_TXT, SENTENCE_PIECE];

/// What tokenizer_config.json says, where it matters to a word's ids.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub do_lower_case: Option<bool>,
    pub strip_accents: Option<bool>,
    pub tokenize_chinese_chars: Option<bool>,
    pub split_by_punct: Option<bool>,
    pub model_max_length: Option<serde_json::Number>,
    added_tokens_decoder: BTreeMap<u32, Added>,
}

/// An added token. Unlike in tokenizer.json, its flags may be left out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Added {
    content: String,
    special: bool,
    single_word: bool,
    normalized: Option<bool>,
}

pub struct Folder {
    path: PathBuf,
    pub config: Config,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let mut folder = Self { path: path.to_owned(), config: Config::default() };
        folder.config = folder.json_or_default(CONFIG)?;
        Ok(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn source(&self) -> Option<&'static str> {
        SOURCES.into_iter().find(|name| self.has(name))
    }

    /// A file's text, less blank lines at its end.
    pub fn text(&self, name: &str) -> Result<String> {
        let path = self.path(name);
        let mut text = File::open(&path)
            .and_then(|file| read_to_string(DecodeReaderBytes::new(file)))
            .with_context(|| format!("cannot read {}", path.display()))?;
        text.truncate(text.trim_ascii_end().len());
        if text.is_empty() { Err(self.problem(name, 1, "the file is empty")) } else { Ok(text) }
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(&self.text(name)?)
            .map_err(|error| self.problem(name, error.line().max(1), error))
    }

    fn json_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        if self.has(name) { self.json(name) } else { Ok(T::default()) }
    }

    /// An error on a line of one file, counted from 1.
    pub fn problem(&self, name: &str, line: usize, what: impl Display) -> anyhow::Error {
        let location = Location::line(&self.path(name), line as u64);
        Diagnostic::new(format!("cannot read the tokenizer: {what}")).at(location).into()
    }

    /// The tokens that the files name for parts such as `cls_token`.
    pub fn named_tokens(&self) -> Result<BTreeMap<String, String>> {
        let mut named = BTreeMap::new();
        for name in [CONFIG, SPECIAL_TOKENS] {
            for (key, value) in self.json_or_default::<BTreeMap<String, serde_json::Value>>(name)? {
                if let Some(token) = value.get("content").unwrap_or(&value).as_str() {
                    named.insert(key, token.to_owned());
                }
            }
        }
        Ok(named)
    }

    /// Tokens added to a plain vocabulary file, by id.
    pub fn added_tokens(&self) -> Result<BTreeMap<u32, AddedToken>> {
        let listed: BTreeMap<String, u32> = self.json_or_default(ADDED_TOKENS)?;
        let listed = listed.into_iter().map(|(token, id)| (id, AddedToken::from(token, false)));
        let described = self.config.added_tokens_decoder.iter().map(|(&id, added)| {
            let token = AddedToken::from(&added.content, added.special).single_word(added.single_word);
            (id, token.normalized(added.normalized.unwrap_or(!added.special)))
        });
        Ok(listed.chain(described).collect())
    }
}
