//! The flags that map labels, as `labels` and `keep_labels` do in a manifest.

use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::corpus::{self, Corpus, LabelMap, ReadOptions};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Labels")]
pub struct Labels {
    /// New names for labels, such as Medication=DRUG,Chemical=DRUG
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = renaming)]
    labels: Vec<(String, String)>,
    /// The labels to keep, after renaming
    #[arg(long, value_name = "LABELS", value_delimiter = ',')]
    keep_labels: Option<Vec<String>>,
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
    pair.map(|(old, new)| (old.to_owned(), new.to_owned())).ok_or("expected OLD=NEW")
}

impl Labels {
    pub fn map(&self) -> LabelMap {
        LabelMap { labels: self.labels.iter().cloned().collect(), keep_labels: self.keep_labels.clone() }
    }

    /// Reads a file that must have each of the labels to keep.
    pub fn read(&self, path: &Path, options: &ReadOptions) -> Result<Corpus> {
        let corpus = self.map().applied_to(corpus::read(&[path.to_owned()], options)?);
        if let Some(label) =
            self.keep_labels.iter().flatten().find(|kept| !corpus.labels().contains(kept.as_str()))
        {
            let problem =
                Diagnostic::new(format!("--keep-labels names {label:?}, which {} lacks", path.display()));
            bail!(problem.help("`medspan inspect` lists a file's labels"));
        }
        Ok(corpus)
    }
}
