//! Times reading, splitting and tokenising a corpus under each recipe, and prints one JSON line.
//!
//! Every recipe starts cold: it reads the files and loads the tokenizer itself. Usage: `tokenise MODEL FILE...`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use medspan::corpus::{self, ReadOptions};
use medspan::manifest::Recipe;
use medspan::pretrained::Pretrained;
use medspan::text::{EncodedText, Preprocessor, Subtokenizer};

fn main() -> Result<()> {
    let model = std::env::args().nth(1).context("usage: tokenise MODEL FILE...")?;
    let files: Vec<PathBuf> = std::env::args_os().skip(2).map(PathBuf::from).collect();
    let pretrained = Pretrained::locate(&model, None, Path::new(""))?;
    let mut line = serde_json::Map::new();
    for recipe in [Recipe::Default, Recipe::Nvidia, Recipe::Michigan] {
        let start = Instant::now();
        let corpus = corpus::read(&files, &ReadOptions::default())?;
        let texts: Vec<&str> = corpus.documents.iter().map(|document| document.text.as_str()).collect();
        let subtokenizer = Subtokenizer::load(&pretrained.tokenizer_folder)?;
        let rules = recipe.settings().word_rules();
        let encoded =
            Preprocessor::new(&rules, subtokenizer, pretrained.architecture.max_length())?.encode(&texts)?;
        let figures = serde_json::json!({
            "seconds": start.elapsed().as_secs_f64(),
            "texts": encoded.len(),
            "subtokens": encoded.iter().map(EncodedText::subtokens).sum::<usize>(),
        });
        line.insert(format!("{recipe:?}").to_lowercase(), figures);
    }
    println!("{}", serde_json::Value::Object(line));
    Ok(())
}
