//! `medspan convert`: a corpus from one format to another.

use std::path::PathBuf;

use anyhow::Result;

use super::labels::Labels;
use super::reading::Reading;
use super::tagging::Tagger;
use crate::corpus::{self, Corpus, Format, Writer};
use crate::manifest::Recipe;

#[derive(clap::Args)]
pub struct Convert {
    /// A corpus file, a brat folder, or - for standard input
    input: PathBuf,
    /// A .tsv, .csv, .jsonl, .parquet, .conll or .txt file (with .gz if you like), a folder for brat, or - for
    /// standard output
    output: PathBuf,
    /// How CoNLL output splits texts that have no words of their own
    #[arg(long, value_name = "NAME", value_enum, default_value_t)]
    recipe: Recipe,
    /// The output's format, if its extension does not tell it
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    labels: Labels,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        corpus::check_not_input(&self.output, [&self.input])?;
        let format = self.to.map_or_else(|| Format::of_output(&self.output), Ok)?;
        let corpus = self.labels.read(&self.input, &self.reading.options())?;
        corpus::write_to(&self.output, Some(format), |writer| {
            writer.declare_labels(corpus.labels());
            if !corpus.labelled {
                writer.declare_unlabelled();
            }
            match format {
                Format::Conll => write_words(writer, &corpus, self.recipe),
                _ => corpus.documents.iter().try_for_each(|document| writer.write(document, None)),
            }
        })?;
        if format == Format::Text {
            warn_of(corpus.labels().count(), "mentions left out, since plain text has none");
        }
        if !matches!(format, Format::Jsonl | Format::Text) {
            let loss = "posts that lack a listed name, and which only .jsonl keeps out of training";
            warn_of(corpus.posts_with_name_not_found(), loss);
        }
        Ok(())
    }
}

fn write_words(writer: &mut Writer, corpus: &Corpus, recipe: Recipe) -> Result<()> {
    let tagger = Tagger::new(recipe, corpus)?;
    let names = tagger.tags.names();
    let (mut wordless, mut changed) = (0, 0);
    for document in &corpus.documents {
        let tagged = tagger.tag(document);
        tagged.write(writer, &names)?;
        wordless += usize::from(tagged.words.is_empty());
        changed += document.mentions.len() - tagged.expressed;
    }
    warn_of(wordless, "texts left out because they have no words");
    warn_of(changed, "mentions changed or left out because the recipe's words cannot express them");
    Ok(())
}

fn warn_of(count: usize, loss: &str) {
    if count > 0 {
        tracing::warn!("{loss}: {count}");
    }
}
