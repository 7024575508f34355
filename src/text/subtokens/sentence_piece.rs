//! DeBERTa-v3's spm.model, a SentencePiece vocabulary, as the Unigram tokenizer that Transformers 5 makes of it.

use anyhow::{Context, Result, anyhow};
use prost::Message;
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::replace::ReplacePattern;
use tokenizers::normalizers::{Lowercase, NFC, Replace, Sequence, Strip};
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::pre_tokenizers::punctuation::Punctuation;
use tokenizers::pre_tokenizers::sequence::Sequence as Steps;
use tokenizers::{AddedToken, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::folder::{Config, Folder, SENTENCE_PIECE};

/// The fields of SentencePiece's `ModelProto` that matter here.
#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = 2)]
    trainer: Option<Trainer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(float, tag = 2)]
    score: f32,
    #[prost(int32, optional, tag = 3)]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = 3)]
    algorithm: Option<i32>,
}

/// The kind of piece that stands for unknown text.
const UNKNOWN: i32 = 2;
/// The kind of piece that is cut out of a text before the rest is split.
const USER_DEFINED: i32 = 4;
const UNIGRAM: i32 = 1;

pub fn read(files: &Folder) -> Result<Tokenizer> {
    let path = files.path(SENTENCE_PIECE);
    let tokenizer = || convert(Model::decode(&*std::fs::read(&path)?)?, &files.config);
    tokenizer().map_err(|error| anyhow!(error)).with_context(|| format!("cannot read {}", path.display()))
}

fn convert(model: Model, config: &Config) -> tokenizers::Result<Tokenizer> {
    // The trainer's settings follow the pieces, so a file that ends among those lacks them.
    if model.trainer.ok_or("it is cut short")?.algorithm.is_some_and(|algorithm| algorithm != UNIGRAM) {
        return Err("it is not a Unigram model".into());
    }
    if model.pieces.iter().any(|piece| piece.text.is_empty() || !piece.score.is_finite()) {
        return Err("a piece is damaged".into());
    }
    let unknown = model.pieces.iter().position(|piece| piece.kind == Some(UNKNOWN));
    let unknown = unknown.ok_or("it has no piece for unknown text")?;
    let pieces = model.pieces.iter().map(|piece| (piece.text.clone(), piece.score.into()));
    let mut tokenizer = Tokenizer::new(Unigram::from(pieces.collect(), Some(unknown), false)?);

    let spaces = Replace::new(ReplacePattern::Regex(r"\s{2,}|[\n\r\t]".into()), " ")?;
    let lowercase = (config.do_lower_case == Some(true)).then(|| NormalizerWrapper::from(Lowercase));
    let steps = lowercase.into_iter().chain([spaces.into(), NFC.into(), Strip::new(false, true).into()]);
    tokenizer.with_normalizer(Some(Sequence::new(steps.collect())))?;
    let punctuation =
        (config.split_by_punct == Some(true)).then(|| PreTokenizerWrapper::from(Punctuation::default()));
    let steps = punctuation.into_iter().chain([Metaspace::default().into()]);
    tokenizer.with_pre_tokenizer(Some(Steps::new(steps.collect())));
    tokenizer.with_decoder(Some(Metaspace::default()));
    let whole = model.pieces.into_iter().filter(|piece| piece.kind == Some(USER_DEFINED));
    tokenizer.add_tokens(whole.map(|piece| AddedToken::from(piece.text, false).normalized(false)))?;
    Ok(tokenizer)
}
