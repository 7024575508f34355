//! Renames, merges and drops labels, so that corpora and models with different names for a type can meet.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{Corpus, Mention};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LabelMap {
    /// New names for labels, such as { Medication = "DRUG", Chemical = "DRUG" }. Labels with one new name are merged.
    pub labels: BTreeMap<String, String>,
    /// The labels to keep, after renaming. Other mentions are dropped.
    pub keep_labels: Option<Vec<String>>,
}

impl LabelMap {
    /// What `label` becomes, or `None` if it is dropped.
    pub fn of<'a>(&'a self, label: &'a str) -> Option<&'a str> {
        let renamed = self.labels.get(label).map_or(label, String::as_str);
        self.keep_labels
            .as_ref()
            .is_none_or(|kept| kept.iter().any(|label| label == renamed))
            .then_some(renamed)
    }

    /// Leaves the mentions of one text sorted and without repeats.
    pub fn apply(&self, mentions: &mut Vec<Mention>) {
        mentions.retain_mut(|mention| {
            self.of(&mention.label).map(str::to_owned).map(|to| mention.label = to).is_some()
        });
        mentions.sort();
        mentions.dedup();
    }

    pub fn applied_to(&self, mut corpus: Corpus) -> Corpus {
        if *self != Self::default() {
            corpus.documents.iter_mut().for_each(|document| self.apply(&mut document.mentions));
        }
        corpus
    }
}
