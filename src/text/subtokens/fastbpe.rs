//! BERTweet base's tokenizer: merges in bpe.codes, and ids from the order of vocab.txt.
//!
//! The two files spell a piece differently. bpe.codes marks the end of a word (`vil</w>`), and
//! vocab.txt marks a piece that is not the end (`ad@@`). A piece may be in either file alone.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use tokenizers::Model;
use tokenizers::models::bpe::{BPE, Merges, Vocab};

use super::folder::{CODES, Folder, VOCAB_TXT};
use crate::atomic;
use crate::text::windows::SpecialTokens;

/// These take the first ids, ahead of vocab.txt. `<mask>` takes the last.
const SPECIAL: [&str; 4] = ["<s>", "<pad>", "</s>", "<unk>"];
const OPENING: u32 = 0;
const CLOSING: u32 = 2;
const UNKNOWN: u32 = 3;
const WORD_END: &str = "</w>";
const UNFINISHED: &str = "@@";

#[derive(Clone)]
pub struct FastBpe {
    /// Merges symbols, spelt as in bpe.codes.
    model: BPE,
    /// The id of each symbol.
    ids: Vec<u32>,
    pieces: Vec<String>,
    merges: Merges,
}

impl FastBpe {
    pub fn load(files: &Folder) -> Result<Self> {
        let pieces: Vec<String> = rows(files, VOCAB_TXT, "a piece and its count", |fields| match fields {
            [piece, _] => Some(piece.to_string()),
            _ => None,
        })?;
        let merges: Merges = rows(files, CODES, "two pieces and their count", |fields| match fields {
            [left, right] | [left, right, _] => Some((left.to_string(), right.to_string())),
            _ => None,
        })?;

        let mut symbols = Vocab::default();
        let mut ids = Vec::new();
        let listed = pieces.iter().map(|piece| match piece.strip_suffix(UNFINISHED) {
            Some(start) => start.to_owned(),
            None => format!("{piece}{WORD_END}"),
        });
        let merged =
            merges.iter().flat_map(|(left, right)| [left.clone(), right.clone(), format!("{left}{right}")]);
        let unlisted = merged.chain([SPECIAL[UNKNOWN as usize].to_owned()]).map(|symbol| (symbol, UNKNOWN));
        for (symbol, id) in listed.zip(SPECIAL.len() as u32..).chain(unlisted) {
            symbols.entry(symbol).or_insert_with(|| {
                ids.push(id);
                ids.len() as u32 - 1
            });
        }
        let model = BPE::builder()
            .vocab_and_merges(symbols, merges.clone())
            .end_of_word_suffix(WORD_END.to_owned())
            .unk_token(SPECIAL[UNKNOWN as usize].to_owned())
            .build()
            .map_err(|error| anyhow!(error))?;
        Ok(Self { model, ids, pieces, merges })
    }

    pub fn special_tokens() -> SpecialTokens {
        SpecialTokens { opening: vec![OPENING], closing: vec![CLOSING] }
    }

    pub fn vocabulary(&self) -> usize {
        SPECIAL.len() + self.pieces.len() + 1
    }

    pub fn encode(&self, word: &str) -> Result<Vec<u32>> {
        let symbols = self.model.tokenize(word).map_err(|error| anyhow!(error))?;
        Ok(symbols.iter().map(|symbol| self.ids[symbol.id as usize]).collect())
    }

    /// Writes both files, and returns the settings that go with them.
    pub fn save(&self, folder: &Path) -> Result<Value> {
        // Transformers wants a count on each line, and does not use it.
        atomic::write_with(&folder.join(VOCAB_TXT), |file| {
            Ok(self.pieces.iter().try_for_each(|piece| writeln!(file, "{piece} 1"))?)
        })?;
        atomic::write_with(&folder.join(CODES), |file| {
            Ok(self.merges.iter().try_for_each(|(left, right)| writeln!(file, "{left} {right} 1"))?)
        })?;
        Ok(json!({ "tokenizer_class": "BertweetTokenizer", "normalization": false }))
    }
}

/// Parses each line that is not blank.
fn rows<T>(files: &Folder, name: &str, expected: &str, parse: fn(&[&str]) -> Option<T>) -> Result<Vec<T>> {
    let text = files.text(name)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty());
    lines
        .map(|(line, number)| {
            parse(&line.split_ascii_whitespace().collect::<Vec<_>>())
                .ok_or_else(|| files.problem(name, number, format!("expected {expected}")))
        })
        .collect()
}
