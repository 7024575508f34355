//! `medspan score`: a file of predictions against a file of gold mentions.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::labels::Labels;
use super::reading::Reading;
use crate::corpus::{self, Document, LabelMap, Mention, ReadOptions};
use crate::diagnostic::Diagnostic;
use crate::manifest::Recipe;
use crate::{report, score};

#[derive(clap::Args)]
pub struct Score {
    /// The labelled texts
    gold: PathBuf,
    /// The same texts with predicted mentions, in any order
    predicted: PathBuf,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    labels: Labels,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let gold = GoldFile::read(&self.gold, self.reading.options(), &self.labels)?;
        let scores =
            score::score_with_intervals(&gold.mentions(), &gold.predictions(&self.predicted)?, seed());
        print(self.json, &scores, report::scores_table)
    }
}

/// A manifest's default, so that a submission file gets the intervals of its row in the tables.
pub(crate) fn seed() -> u64 {
    Recipe::Default.settings().seed
}

pub(super) fn print<T: Serialize>(json: bool, value: &T, table: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(value)? + "\n" } else { table(value) };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Labelled texts, against which prediction files are read.
pub(crate) struct GoldFile<'a> {
    path: &'a Path,
    options: ReadOptions,
    labels: LabelMap,
    pub documents: Vec<Document>,
}

impl<'a> GoldFile<'a> {
    pub fn read(path: &'a Path, options: ReadOptions, labels: &Labels) -> Result<Self> {
        let corpus = labels.read(path, &options)?;
        if !corpus.labelled {
            let problem = Diagnostic::new(format!("{} has no labels to score against", path.display()));
            return Err(problem.help("the gold file comes first, then the predictions").into());
        }
        Ok(Self { path, options, labels: labels.map(), documents: corpus.documents })
    }

    pub fn mentions(&self) -> Vec<Vec<Mention>> {
        self.documents.iter().map(|document| document.mentions.clone()).collect()
    }

    /// The mentions that the file at `path` gives each of these texts.
    pub fn predictions(&self, path: &Path) -> Result<Vec<Vec<Mention>>> {
        let predicted = self.labels.applied_to(corpus::read(&[path.to_owned()], &self.options)?).documents;
        let (gold, found) = (mentions(&self.documents), mentions(&predicted));
        warn_if_nothing_can_match(gold, found, path.display());
        Ok(score::align(&self.documents, predicted, [self.path, path])?)
    }
}

fn mentions(documents: &[Document]) -> impl Iterator<Item = &Mention> {
    documents.iter().flat_map(|document| &document.mentions)
}

/// `source` names where the `predicted` mentions came from.
pub(crate) fn warn_if_nothing_can_match<'a>(
    gold: impl Iterator<Item = &'a Mention>,
    predicted: impl Iterator<Item = &'a Mention>,
    source: impl Display,
) {
    let wanted: BTreeSet<&str> = gold.map(|mention| &*mention.label).collect();
    let found: BTreeSet<&str> = predicted.map(|mention| &*mention.label).collect();
    if found.is_empty() {
        tracing::warn!("{source} has no mentions");
    } else if !wanted.is_empty() && wanted.is_disjoint(&found) {
        let [wanted, found] = [wanted, found].map(|labels| labels.iter().take(5).join(", "));
        tracing::warn!("nothing can match: the gold labels are {wanted}, and {source} has {found}");
    }
}
