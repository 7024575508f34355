//! A manifest with its data and models checked, and the ids that follow from their contents.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use itertools::Itertools;

use super::Inputs;
use super::base_models::BaseModels;
use super::baselines::Baselines;
use super::caveats::caveats;
use super::data::Data;
use super::ids::Ids;
use crate::corpus::Lexicon;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::digest::Digest;
use crate::manifest::{FoldBy, LexiconFile, Manifest, Part, Precision, RunSpec, Settings};
use crate::store::{Caveat, Plan, PlannedRun, Store};

pub struct Experiment {
    pub manifest: Manifest,
    pub(super) data: Data,
    pub(super) models: BaseModels,
    /// Of the inputs besides the splits.
    digests: BTreeMap<String, Digest>,
    caveats: Vec<Caveat>,
    pub(super) lexicon: Option<Lexicon>,
    pub(super) baselines: Baselines,
    /// How many texts runs train on, and how many of those have a mention.
    sizes: HashMap<SizeKey, (usize, usize)>,
}

/// What decides how many texts a run trains on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SizeKey(Vec<String>, u64, Option<(u32, FoldBy)>, Part);

impl SizeKey {
    fn of(run: &RunSpec) -> Self {
        let Settings { train, train_share, folds, fold_by, .. } = &run.settings;
        Self(train.clone(), train_share.to_bits(), folds.map(|count| (count, *fold_by)), Self::part(run))
    }

    /// A bootstrap is about as large as what it resamples.
    fn part(run: &RunSpec) -> Part {
        if let Part::Bootstrap(_) = run.part { Part::Whole } else { run.part }
    }
}

/// Bytes that runs will take.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Disk {
    /// Their models and probabilities.
    pub kept: u64,
    /// The most that the resume state of one run takes while it trains.
    pub while_training: u64,
}

impl Experiment {
    /// Reads the data and finds the models, downloading those that are not cached.
    pub fn prepare(manifest: Manifest) -> Result<Self> {
        manifest.check_files()?;
        let mut inputs = Inputs::read(&manifest)?;
        let (digests, predictions) = (inputs.others(&manifest)?, std::mem::take(&mut inputs.predictions));
        let data = Data::new(&manifest, inputs)?;
        let read = |file: &LexiconFile| {
            Lexicon::read(&file.path, &file.columns, file.label_among(data.labels().labels())?)
        };
        let lexicon = manifest.data.lexicon.as_ref().map(read).transpose()?;
        let baselines = Baselines::new(&manifest, &data, lexicon.as_ref(), &predictions)?;
        let (caveats, models) = (caveats(&manifest, &data)?, BaseModels::locate(&manifest)?);
        let size = |run: &RunSpec| {
            let texts = data.get(data.training(&RunSpec { part: SizeKey::part(run), ..run.clone() }));
            (SizeKey::of(run), (texts.len(), texts.iter().filter(|post| !post.mentions.is_empty()).count()))
        };
        let sizes = manifest.runs.iter().unique_by(|run| SizeKey::of(run)).map(size).collect();
        Ok(Self { manifest, data, models, lexicon, baselines, digests, caveats, sizes })
    }

    /// What a user should know before trusting the scores.
    pub fn warnings(&self) -> Vec<String> {
        self.data.notes.iter().chain(self.caveats.iter().map(|caveat| &caveat.text)).cloned().collect()
    }

    /// The plan in which `precision = "auto"` means, for each run, its entry in `auto`.
    pub fn plan(&self, auto: &[Precision]) -> Plan {
        let resolved = |(spec, &auto): (&RunSpec, _)| {
            let mut spec = spec.clone();
            if spec.settings.precision == Precision::Auto {
                spec.settings.precision = auto;
            }
            spec.settings.fit_rate(self.models.of(&spec.settings).weights(self.data.tags(&spec).count()).1);
            spec
        };
        let specs = self.manifest.runs.iter().zip(auto).map(resolved).collect_vec();
        let mut ids = Ids::new(&self.manifest, (&self.data, self.lexicon.as_ref()), &self.models, &specs);
        let mut plan_run = |at: usize| {
            let spec = &specs[at];
            let revision =
                self.models.of(&spec.settings).pretrained().ok().and_then(|base| base.revision.clone());
            PlannedRun {
                id: ids.of(spec),
                revision,
                validation: self.data.validation(spec).split.clone(),
                spec: spec.clone(),
            }
        };
        let Manifest { name, seed, ensembles, tables, .. } = &self.manifest;
        Plan {
            name: name.clone(),
            seed: *seed,
            manifest: self.manifest.fingerprint(),
            train: self.data.train.split.clone(),
            extra: Some(self.data.extra.split.clone()).filter(|_| !self.data.extra.texts.is_empty()),
            dev: self.data.dev.split.clone(),
            tests: self.data.tests.iter().map(|(name, test)| (name.clone(), test.split.clone())).collect(),
            runs: (0..specs.len()).map(&mut plan_run).collect(),
            ensembles: ensembles.clone(),
            baselines: self.baselines.planned.clone(),
            tables: tables.clone(),
            keep_weights: self.manifest.keep_weights,
            inputs: self.digests.clone(),
            caveats: self.caveats.clone(),
            data_sources: self.data.sources.clone(),
        }
    }

    /// Opens the weights and tokenizer of each unfinished run, as training would.
    pub fn check_models(&self, plan: &Plan, store: &Store) -> Result<(), Diagnostics> {
        let mut problems = Diagnostics::default();
        let unfinished = plan.runs.iter().filter(|run| !store.is_finished(&run.id)).map(|run| &run.spec);
        for run in unfinished
            .unique_by(|run| (&run.settings.model, &run.settings.tokenizer, run.settings.max_length))
        {
            let base = self.models.of(&run.settings);
            if let Err(error) = base
                .pretrained()
                .and_then(|pretrained| pretrained.weights())
                .and_then(|_| base.preprocessor(&run.settings))
            {
                let problem =
                    Diagnostic::of(&error.context(format!("cannot use the model {}", run.settings.model)));
                problems.push(problem.at(self.manifest.location(run, "model")));
            }
        }
        problems.check()
    }

    /// How many texts `run` trains on in an epoch. A bootstrap's or a student's may sample a few more or fewer.
    pub fn training_texts(&self, run: &RunSpec) -> usize {
        let (all, with) = self.sizes[&SizeKey::of(run)];
        let more = if run.settings.teacher.is_some() { self.data.unlabelled.texts.len() } else { 0 };
        with + run.settings.sampled(with, all + more - with)
    }

    /// How many texts `run` trains on in all, counting repeats.
    pub fn texts_seen(&self, run: &RunSpec) -> usize {
        let Settings { steps, batch_size, epochs, .. } = run.settings;
        let texts = self.training_texts(run);
        steps.map_or(texts * epochs as usize, |steps| steps * batch_size.min(texts))
    }

    /// In proportion to the time that `run` takes.
    pub(super) fn cost(&self, run: &RunSpec) -> f64 {
        let (_, weights) = self.models.of(&run.settings).weights(self.data.tags(run).count());
        weights as f64 * self.texts_seen(run) as f64
    }

    /// An upper estimate for `runs`.
    pub fn disk<'a>(&self, runs: impl IntoIterator<Item = &'a RunSpec>) -> Disk {
        // A word with the space after it is seldom under three bytes.
        let words: Vec<u64> =
            self.data.documents.iter().map(|document| document.text.len() as u64 / 3 + 1).collect();
        runs.into_iter().fold(Disk::default(), |disk, run| {
            let tags = self.data.tags(run).count();
            let (tables, rest) = self.models.of(&run.settings).weights(tags);
            let predicted: u64 =
                self.data.predicted(run).flat_map(|part| &part.texts).map(|&text| words[text]).sum();
            let model = 4 * (tables + rest);
            // Weights, two moments and the best epoch; and the old file stays until the new one is whole.
            Disk {
                // A run that halving drops keeps that state.
                kept: disk.kept
                    + model * if run.settings.halving.is_some() { 4 } else { 1 }
                    + predicted * 4 * (tags as u64 + 2),
                while_training: disk.while_training.max(8 * model),
            }
        })
    }
}
