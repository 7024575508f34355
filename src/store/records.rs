//! What the store keeps as JSON. Every later release must read these, so fields are only added,
//! each with a default.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::corpus::{Document, Mention};
use crate::digest::Digest;
use crate::manifest::{EnsembleSpec, Keep, KeepWeights, RunSpec, ScoredOn, Settings, TableSpec};
use crate::text::Decoder;

/// An experiment with everything resolved: all that its tables need besides the runs' own files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// Seeds folds, weight searches and intervals.
    pub seed: u64,
    /// The fingerprint of the manifest that this plan came from.
    pub manifest: Digest,
    pub train: Split,
    pub extra: Option<Split>,
    pub dev: Split,
    /// Each test set by its name, which is empty if the manifest gives none.
    #[serde(default)]
    pub tests: Vec<(String, Split)>,
    pub runs: Vec<PlannedRun>,
    pub ensembles: Vec<EnsembleSpec>,
    /// The dictionary too.
    #[serde(default)]
    pub baselines: Vec<PlannedBaseline>,
    pub tables: Vec<TableSpec>,
    #[serde(default)]
    pub keep_weights: KeepWeights,
    /// The digests of other inputs, such as the lexicon, each under a name for messages.
    #[serde(default)]
    pub inputs: BTreeMap<String, Digest>,
    #[serde(default)]
    pub caveats: Vec<Caveat>,
    /// Release 0.1.0 recorded none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub data_sources: Vec<DataSource>,
}

/// The files and the size of a split, or of a named part of train.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataSource {
    /// Its key in the manifest, or the name of a test set.
    pub split: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub part: String,
    /// Without their folders, which may name their owner.
    pub files: Vec<String>,
    /// For a dev split that was taken out of the training files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share_of_train: Option<f64>,
    pub texts: usize,
    /// `None` if it has no labels.
    pub mentions: Option<usize>,
}

/// Something about the data that flatters or limits scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caveat {
    pub concerns: Concerns,
    /// If it concerns one of several test sets, that set's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub test_set: String,
    /// Whether it says that scored texts were trained on.
    pub is_leak: bool,
    /// A sentence with counts, which quotes no post.
    pub text: String,
}

/// The scores that a caveat is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concerns {
    /// All of them.
    Training,
    /// Those on dev and on folds.
    Validation,
    Test,
}

impl Plan {
    /// The data that has any texts, each under its key in the manifest.
    pub fn splits(&self) -> Vec<(&str, &Split)> {
        let dev = Some(&self.dev).filter(|dev| dev.gold.is_some());
        let own = [("train", Some(&self.train)), ("extra", self.extra.as_ref()), ("dev", dev)];
        let own = own.into_iter().filter_map(|(role, split)| Some((role, split?)));
        own.chain(self.tests.iter().map(|(name, test)| (ScoredOn::Test(name).key(), test))).collect()
    }

    /// Identifies the texts and mentions of all its splits.
    pub fn contents(&self) -> Digest {
        Digest::of(&Vec::from_iter(self.splits().into_iter().map(|(_, split)| (&split.texts, &split.gold))))
    }

    /// The names of the runs, then of the ensembles.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.runs.iter().map(|run| &*run.spec.name).chain(self.ensembles.iter().map(|spec| &*spec.name))
    }
}

/// A row that is not trained. Its lists are by the key of a split.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlannedBaseline {
    pub name: String,
    pub model: Option<String>,
    /// The hub commit of that model.
    pub revision: Option<String>,
    /// What [`super::Store::found`] gives its mentions for.
    pub found: Vec<(String, Digest)>,
    /// Strict F1.
    pub published: Vec<(String, f64)>,
}

/// A run of a plan. Runs with different names can share an id, and then train once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedRun {
    pub id: Digest,
    /// With `precision` and `learning_rate` resolved.
    pub spec: RunSpec,
    /// The hub commit of the base model.
    pub revision: Option<String>,
    /// Where its checkpoint is chosen: dev, or for a fold its held-out part.
    pub validation: Split,
}

/// Texts that runs predict on. Labels are not in the key of predictions, so they can come later.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Split {
    pub texts: Digest,
    pub gold: Option<Digest>,
    /// If the texts came with their own words: their key under each set of word rules that would give them others.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub own_words: BTreeMap<Digest, Digest>,
}

impl Split {
    /// Whether it has the texts and mentions of `other`, however they are split into words.
    pub fn has_contents_of(&self, other: &Self) -> bool {
        (&self.texts, &self.gold) == (&other.texts, &other.gold)
    }

    /// Names the texts, with their words, as `run` reads them. Its probabilities are stored under this.
    pub fn key(&self, run: &RunSpec) -> &Digest {
        let rules = (!self.own_words.is_empty()).then(|| Digest::of(&run.settings.word_rules()));
        rules.and_then(|rules| self.own_words.get(&rules)).unwrap_or(&self.texts)
    }

    /// What the id of `run` hashes of this split. Other runs' word rules stay out of it.
    pub fn in_id(&self, run: &RunSpec) -> Self {
        Self { texts: self.key(run).clone(), gold: self.gold.clone(), own_words: BTreeMap::new() }
    }

    pub fn of(documents: &[&Document], labelled: bool) -> Self {
        Self {
            texts: Digest::of(&Vec::from_iter(documents.iter().map(|document| &document.text))),
            gold: labelled.then(|| Digest::of(&Gold::of(documents))),
            own_words: BTreeMap::new(),
        }
    }
}

/// The gold mentions of a split, without its texts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gold {
    texts: usize,
    mentions: Vec<(usize, Mention)>,
}

impl Gold {
    pub fn of(documents: &[&Document]) -> Self {
        Self::new(documents.iter().map(|document| &document.mentions))
    }

    pub fn new<'a>(texts: impl ExactSizeIterator<Item = &'a Vec<Mention>>) -> Self {
        let count = texts.len();
        let mentions =
            texts.enumerate().flat_map(|(text, all)| all.iter().map(move |one| (text, one.clone())));
        Self { texts: count, mentions: mentions.collect() }
    }

    pub(super) fn by_text(self) -> Option<Vec<Vec<Mention>>> {
        let mut texts = vec![Vec::new(); self.texts];
        for (text, mention) in self.mentions {
            texts.get_mut(text)?.push(mention);
        }
        Some(texts)
    }
}

/// How a finished run went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    /// The medspan release that trained it.
    pub version: String,
    pub settings: Settings,
    pub epochs: Vec<EpochRecord>,
    /// The position in `epochs` of the weights that were kept.
    pub kept_epoch: usize,
    /// Over the optimiser steps and the saving of resume state; evaluation is left out.
    pub train_texts_per_second: f64,
    /// One for each time the run was started or resumed.
    pub stints: Vec<Stint>,
}

impl RunRecord {
    /// That of the weights that were kept.
    pub fn decoder(&self) -> Decoder {
        Decoder { decoding: self.settings.decoding, threshold: self.epochs[self.kept_epoch].threshold }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochRecord {
    /// The mean of the steps' losses.
    pub train_loss: f64,
    /// Strict span F1 on the run's validation texts. A refit has none.
    pub strict_f1: Option<f64>,
    /// Mean F1 over tags on the same texts.
    pub token_f1: Option<f64>,
    /// The least probability of a mention behind those scores.
    #[serde(default)]
    pub threshold: f32,
}

impl EpochRecord {
    /// What epochs and cells are ranked by.
    pub fn score(&self, keep: Keep) -> f64 {
        if keep == Keep::TokenF1 { self.token_f1 } else { self.strict_f1 }.unwrap_or_default()
    }
}

/// An unbroken stretch of work on a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stint {
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// The group's ranks in its job.
    pub ranks: Vec<usize>,
    /// `cpu` or `cuda`.
    pub device: String,
}

/// Where an unfinished run has got to: the first line of its checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrainingState {
    /// Steps taken.
    pub step: usize,
    /// The summed losses of this epoch's steps.
    pub epoch_loss: f64,
    /// The mean over the last few steps.
    #[serde(default)]
    pub recent_loss: f64,
    pub epochs: Vec<EpochRecord>,
    pub kept_epoch: usize,
    /// Whether a copy of the kept epoch's weights follows the other buffers.
    pub has_kept_weights: bool,
    pub train_seconds: f64,
    pub stints: Vec<Stint>,
    /// This epoch's negatives. They were mined with earlier weights, so they cannot be derived again.
    #[serde(default)]
    pub sample: Vec<usize>,
}

impl TrainingState {
    pub fn read(checkpoint: &mut impl BufRead) -> Result<Self> {
        let mut line = Vec::new();
        checkpoint.take(1 << 26).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}

/// How far a run has got, for display. It may be ahead of the checkpoint, so no choice depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub step: usize,
    pub steps: usize,
    /// The mean over the last few steps.
    pub loss: f64,
    /// Those that have ended.
    pub epochs: Vec<EpochRecord>,
    pub texts_per_second: f64,
    /// These two count scoring, mining and the final predictions too.
    pub seconds_left: f64,
    #[serde(default)]
    pub share_done: f64,
    #[serde(default)]
    pub activity: Activity,
}

/// What a run is busy with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Training,
    Mining,
    Scoring,
    Predicting,
}
