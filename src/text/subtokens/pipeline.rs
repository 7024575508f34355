//! WordPiece, byte-level BPE and Unigram tokenizers, which the `tokenizers` crate runs.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{
    AddedToken, Encoding, ModelWrapper, NormalizerWrapper, PostProcessor, PreTokenizerWrapper, Token,
    Tokenizer,
};

use super::folder::{Folder, MERGES, SENTENCE_PIECE, TOKENIZER, VOCAB_JSON, VOCAB_TXT};
use super::{casing, sentence_piece};
use crate::atomic;
use crate::text::windows::SpecialTokens;

/// Each special token's key in Transformers' files, with BERT's and RoBERTa's name for it.
const SPECIAL: [(&str, [&str; 2]); 5] = [
    ("cls_token", ["[CLS]", "<s>"]),
    ("sep_token", ["[SEP]", "</s>"]),
    ("pad_token", ["[PAD]", "<pad>"]),
    ("mask_token", ["[MASK]", "<mask>"]),
    (UNKNOWN, ["[UNK]", "<unk>"]),
];
const UNKNOWN: &str = "unk_token";

#[derive(Clone)]
pub struct Pipeline {
    tokenizer: Tokenizer,
    /// Those of [`SPECIAL`] that the vocabulary has, with their ids.
    special: BTreeMap<&'static str, (String, u32)>,
    max_length: Option<serde_json::Number>,
}

impl Pipeline {
    /// `None` if the folder has none of the files.
    pub fn load(files: &Folder) -> Result<Option<Self>> {
        let named = files.named_tokens()?;
        let Some(source) = files.source() else { return Ok(None) };
        let tokenizer = match source {
            VOCAB_JSON => byte_level(files)?,
            VOCAB_TXT => word_piece(files, named.get(UNKNOWN).map_or("[UNK]", String::as_str))?,
            SENTENCE_PIECE => sentence_piece::read(files)?,
            _ => files.json(source)?,
        };
        let unusable = || format!("cannot use the tokenizer in {}", files.path(source).display());
        Self::configure(tokenizer, files, &named)
            .map(Some)
            .map_err(|error| anyhow!(error))
            .with_context(unusable)
    }

    fn configure(
        mut tokenizer: Tokenizer,
        files: &Folder,
        named: &BTreeMap<String, String>,
    ) -> tokenizers::Result<Self> {
        let config = &files.config;
        tokenizer.with_padding(None).with_truncation(None)?;
        if let Some(&NormalizerWrapper::BertNormalizer(mut bert)) = tokenizer.get_normalizer() {
            bert.lowercase = config.do_lower_case.unwrap_or(bert.lowercase);
            bert.strip_accents = config.strip_accents.or(bert.strip_accents);
            bert.handle_chinese_chars = config.tokenize_chinese_chars.unwrap_or(bert.handle_chinese_chars);
            tokenizer.with_normalizer(Some(bert))?;
        }
        if let Some(mut pre_tokenizer) = tokenizer.get_pre_tokenizer().cloned() {
            add_prefix_space(&mut pre_tokenizer);
            tokenizer.with_pre_tokenizer(Some(pre_tokenizer));
        }
        for (id, token) in files.added_tokens()? {
            let content = token.content.clone();
            if tokenizer.token_to_id(&content).is_some() {
                continue;
            }
            tokenizer.add_tokens([token])?;
            if tokenizer.token_to_id(&content) != Some(id) {
                return Err(format!("the added token `{content}` should have id {id}, and does not").into());
            }
        }

        let mut special = BTreeMap::new();
        for (key, usual) in SPECIAL {
            let mut names = named.get(key).map(String::as_str).into_iter().chain(usual);
            if let Some(token) = names.find_map(|name| Some((name.to_owned(), tokenizer.token_to_id(name)?)))
            {
                if !tokenizer.get_added_vocabulary().is_special_token(&token.0) {
                    tokenizer.add_special_tokens([AddedToken::from(&token.0, true)])?;
                }
                special.insert(key, token);
            }
        }
        tokenizer.set_encode_special_tokens(true);
        if tokenizer.get_post_processor().is_none_or(|processor| processor.added_tokens(false) == 0) {
            let (Some(cls), Some(sep)) = (special.get("cls_token"), special.get("sep_token")) else {
                return Err("it has neither [CLS] and [SEP] nor <s> and </s>".into());
            };
            tokenizer.with_post_processor(Some(BertProcessing::new(sep.clone(), cls.clone())));
        }
        if let ModelWrapper::WordPiece(model) = tokenizer.get_model()
            && tokenizer.token_to_id(&model.unk_token).is_none()
        {
            return Err(format!("it has no {}", model.unk_token).into());
        }
        Ok(Self { tokenizer, special, max_length: config.model_max_length.clone() })
    }

    pub fn lowercases(&self) -> bool {
        self.tokenizer.get_normalizer().is_some_and(casing::lowercases)
    }

    /// Lower-cases texts if it kept their case, and the other way round.
    pub fn switch_casing(&mut self) -> Result<()> {
        let normalizer = self.tokenizer.get_normalizer().cloned();
        let normalizer = if self.lowercases() {
            let has_capitals = self.tokenizer.get_vocab(false).keys().any(|token| casing::is_cased(token));
            ensure!(has_capitals, "the vocabulary is uncased, so every word with a capital would be unknown");
            normalizer.and_then(casing::keeping)
        } else {
            Some(casing::lowering(normalizer))
        };
        self.tokenizer.with_normalizer(normalizer).map_err(|error| anyhow!(error))?;
        Ok(())
    }

    /// What the tokenizer puts around a text, found by giving it one.
    pub fn special_tokens(&self) -> Result<SpecialTokens> {
        let text = Encoding::from_tokens(vec![Token::new(u32::MAX, "x".into(), (0, 1))], 0);
        let framed = self.tokenizer.post_process(text, None, true).map_err(|error| anyhow!(error))?;
        let mut sides = framed.get_ids().split(|&id| id == u32::MAX).map(<[u32]>::to_vec);
        let [opening, closing] = std::array::from_fn(|_| sides.next().unwrap_or_default());
        Ok(SpecialTokens { opening, closing })
    }

    pub fn vocabulary(&self) -> usize {
        self.tokenizer.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    pub fn encode(&self, word: &str) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(word, false).map_err(|error| anyhow!(error))?;
        let mut ids = Vec::with_capacity(encoding.len());
        for &id in encoding.get_ids() {
            // A Unigram vocabulary holds `<s>` as an ordinary piece, which would match in a post.
            match self.special.iter().find(|&(&key, token)| token.1 == id && key != UNKNOWN) {
                Some((_, (token, _))) => {
                    ids.extend(token.matches(|_| true).filter_map(|c| self.tokenizer.token_to_id(c)))
                }
                None => ids.push(id),
            }
        }
        Ok(ids)
    }

    /// Writes tokenizer.json, and returns the settings that go with it.
    pub fn save(&self, folder: &Path) -> Result<Value> {
        atomic::write(&folder.join(TOKENIZER), &serde_json::to_vec(&self.tokenizer)?)?;
        // This class takes tokenizer.json as it is; the models' own classes rebuild it from settings.
        let mut config = json!({ "tokenizer_class": "PreTrainedTokenizerFast", "add_prefix_space": true });
        for (&key, (token, _)) in &self.special {
            config[key] = token.as_str().into();
        }
        if let Some(limit) = &self.max_length {
            config["model_max_length"] = limit.clone().into();
        }
        Ok(config)
    }
}

/// Each word comes alone, and must read as it does after a space.
fn add_prefix_space(pre_tokenizer: &mut PreTokenizerWrapper) {
    match pre_tokenizer {
        PreTokenizerWrapper::ByteLevel(bytes) => bytes.add_prefix_space = true,
        PreTokenizerWrapper::Metaspace(meta) => meta.prepend_scheme = PrependScheme::Always,
        PreTokenizerWrapper::Sequence(steps) => steps.as_mut().iter_mut().for_each(add_prefix_space),
        _ => {}
    }
}

fn word_piece(files: &Folder, unknown: &str) -> Result<Tokenizer> {
    let vocab: Vocab =
        files.text(VOCAB_TXT)?.lines().map(|line| line.trim_end().to_owned()).zip(0..).collect();
    let model = WordPiece::builder().vocab(vocab).unk_token(unknown.to_owned()).build();
    let mut tokenizer = Tokenizer::new(model.map_err(|error| anyhow!(error))?);
    tokenizer.with_normalizer(Some(BertNormalizer::default())).map_err(|error| anyhow!(error))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_decoder(Some(tokenizers::decoders::wordpiece::WordPiece::default()));
    Ok(tokenizer)
}

fn byte_level(files: &Folder) -> Result<Tokenizer> {
    let vocab: Vocab = files.json(VOCAB_JSON)?;
    let mut merges = Vec::new();
    for (line, number) in files.text(MERGES)?.lines().zip(1..) {
        match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [] | ["#version:", ..] => {}
            [left, right]
                if [left, right, &[left, right].concat()].iter().all(|&t| vocab.contains_key(t)) =>
            {
                merges.push((left.to_owned(), right.to_owned()))
            }
            _ => {
                let problem = format!("expected a merge of two tokens of {VOCAB_JSON}");
                return Err(files.problem(MERGES, number, problem));
            }
        }
    }
    if merges.is_empty() {
        return Err(files.problem(MERGES, 1, "expected one merge a line, and found none"));
    }
    let model = BPE::builder().vocab_and_merges(vocab, merges).build();
    let mut tokenizer = Tokenizer::new(model.map_err(|error| anyhow!(error))?);
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default()));
    tokenizer.with_decoder(Some(ByteLevel::default()));
    Ok(tokenizer)
}
