//! A manifest with its data and models checked, and the ids that follow from their contents.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::Inputs;
use super::base_models::BaseModels;
use super::caveats::caveats;
use super::data::{Data, Subset};
use super::dictionary::DictionaryBaseline;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::digest::Digest;
use crate::manifest::{Keep, Manifest, Part, Precision, RunSpec};
use crate::store::{Caveat, Plan, PlannedRun, Store};

pub struct Experiment {
    pub manifest: Manifest,
    pub(super) data: Data,
    pub(super) models: BaseModels,
    /// Of the inputs besides the splits.
    digests: BTreeMap<String, Digest>,
    caveats: Vec<Caveat>,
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
        let inputs = Inputs::read(&manifest)?;
        let (digests, data) = (inputs.others(&manifest)?, Data::new(&manifest, inputs)?);
        let (caveats, models) = (caveats(&manifest, &data)?, BaseModels::locate(&manifest)?);
        Ok(Self { manifest, data, models, digests, caveats })
    }

    /// What a user should know before trusting the scores.
    pub fn warnings(&self) -> Vec<String> {
        self.data.notes.iter().chain(self.caveats.iter().map(|caveat| &caveat.text)).cloned().collect()
    }

    /// The plan on devices where `precision = "auto"` means `auto`.
    pub fn plan(&self, auto: Precision) -> Plan {
        let resolved = |spec: &RunSpec| {
            let mut spec = spec.clone();
            if spec.settings.precision == Precision::Auto {
                spec.settings.precision = auto;
            }
            spec.settings.fit_rate(self.models.of(&spec.settings).weights(self.data.tags.count()).1);
            spec
        };
        let specs = self.manifest.runs.iter().map(resolved).collect_vec();
        let teachers = specs.iter().filter_map(|run| run.settings.teacher.as_ref()).unique();
        let teachers: HashMap<_, _> = teachers.map(|name| (name, self.teacher_id(name, &specs))).collect();
        let plan_run = |spec: &RunSpec| {
            let revision =
                self.models.of(&spec.settings).pretrained().ok().and_then(|base| base.revision.clone());
            PlannedRun {
                id: self.id(spec, spec.settings.teacher.as_ref().map(|name| &teachers[name])),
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
            extra: self.data.extra().map(|extra| extra.split.clone()),
            dev: self.data.dev.split.clone(),
            test: self.data.test.as_ref().map(|test| test.split.clone()),
            runs: specs.iter().map(plan_run).collect(),
            ensembles: ensembles.clone(),
            tables: tables.clone(),
            dictionary: self.data.dictionary.as_ref().map(DictionaryBaseline::matches),
            inputs: self.digests.clone(),
            caveats: self.caveats.clone(),
        }
    }

    fn id(&self, run: &RunSpec, teacher: Option<&Digest>) -> Digest {
        let Data { train, dev, extra, dictionary, unlabelled, .. } = &self.data;
        let mut inputs = json!({
            "settings": run.settings.in_id(),
            "base": self.models.of(&run.settings).digest,
            "data": ([train, dev, extra].map(|part| part.split.in_id(run))),
            "validation": self.data.validation(run).split.in_id(run),
            "bootstrap": if let Part::Bootstrap(number) = run.part { Some(number) } else { None },
        });
        if let Some(dictionary) = dictionary.as_ref().filter(|_| run.settings.uses_lexicon()) {
            inputs["lexicon"] = json!(dictionary.digest);
        }
        if let left_out @ [_, ..] = &self.data.left_out(run)[..] {
            inputs["left_out"] = json!(left_out);
        }
        if let Some(teacher) = teacher {
            inputs["teacher"] = json!([teacher, unlabelled.split.key(run)]);
        }
        Digest::of(&inputs)
    }

    /// Hashes everything that decides a teacher's members and their weights. Names are left out.
    fn teacher_id(&self, name: &str, runs: &[RunSpec]) -> Digest {
        let teacher = self.manifest.systems().named(name).expect("the manifest's reader found it");
        let by_name: HashMap<_, _> = runs.iter().map(|run| (&run.name, run)).collect();
        let members = teacher.runs.iter().map(|name| by_name[name]).collect_vec();
        let halved =
            members.iter().filter(|run| run.settings.halving.is_some()).map(|run| &run.sweep).unique();
        let rivals = halved.flat_map(|sweep| runs.iter().filter(move |run| run.sweep == *sweep));
        let rival = |run: &RunSpec| match (self.id(run, None), run.settings.halving) {
            // Halving once ranked these by token F1, so a stored student may have had another teacher.
            (id, factor) if run.settings.keep == Keep::TokenF1 => json!([id, factor, "strict_f1"]),
            (id, factor) => json!([id, factor]),
        };
        let rivals = rivals.map(rival).collect_vec();
        let members = members.iter().map(|run| self.id(run, None)).collect_vec();
        let search = teacher.search.map(|search| (search, self.manifest.seed));
        Digest::of(&(members, rivals, teacher.best, teacher.method, teacher.weights, search))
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
        let (Data { train, dev, extra, unlabelled, .. }, settings) = (&self.data, &run.settings);
        let count =
            |of: fn(&Subset) -> usize| of(train) + of(dev) + of(extra) - of(self.data.validation(run));
        let (all, with) =
            (count(|part| part.texts.len() - part.name_not_found), count(|part| part.with_mention));
        let more = if settings.teacher.is_some() { unlabelled.texts.len() } else { 0 };
        with + settings.sampled(with, all + more - with)
    }

    /// In proportion to the time that `run` takes.
    pub(super) fn cost(&self, run: &RunSpec) -> f64 {
        let (_, weights) = self.models.of(&run.settings).weights(self.data.tags.count());
        weights as f64 * self.training_texts(run) as f64 * f64::from(run.settings.epochs)
    }

    /// An upper estimate for `runs`.
    pub fn disk<'a>(&self, runs: impl IntoIterator<Item = &'a RunSpec>) -> Disk {
        let tags = self.data.tags.count();
        // A word with the space after it is seldom under three bytes.
        let words: Vec<u64> =
            self.data.documents.iter().map(|document| document.text.len() as u64 / 3 + 1).collect();
        runs.into_iter().fold(Disk::default(), |disk, run| {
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
