//! A group's work on one run: train it unless it is finished, then predict what the store lacks.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use itertools::Itertools;
use tch::Device;

use super::agenda::{Agenda, Order, Teacher};
use super::{Experiment, Outlook};
use crate::cluster::{Exchange, Group, Interrupt};
use crate::corpus::Mention;
use crate::ensemble;
use crate::optim::LearningRates;
use crate::predict::{Card, load_tagger, word_probabilities};
use crate::pretrained::Pretrained;
use crate::report::EventFile;
use crate::store::{Claim, PlannedRun, Progress, RunRecord, Store};
use crate::text::{EncodedText, Preprocessor, WordProbabilities, WordRules};
use crate::train::{self, Example, StepOptions, Trained};

/// How often progress goes to the store, where `status` reads it.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// News of a run, from its group's leader.
pub enum Event<'a> {
    /// From rank 0 alone, under the experiment's name, before each round of runs.
    Queued(Outlook),
    /// From `step`, which is 0 unless the run has resumed.
    Training {
        ranks: &'a [usize],
        step: usize,
    },
    Progress(&'a Progress),
    Trained(&'a RunRecord),
    Failed(&'a str),
}

/// Every document, as one tokenizer and set of word rules see it.
struct Encoding {
    preprocessor: Preprocessor,
    texts: Vec<EncodedText>,
}

/// One rank's state from run to run.
pub(super) struct Worker<'a> {
    agenda: Agenda<'a>,
    experiment: &'a Experiment,
    store: &'a Store,
    device: Device,
    tuning: StepOptions,
    interrupt: &'a Interrupt,
    encodings: HashMap<(PathBuf, WordRules, usize), Encoding>,
}

/// A run that a group has taken. Only the leader has the claim.
pub(super) struct Task<'a> {
    pub run: &'a PlannedRun,
    pub order: &'a Order,
    pub claim: Option<&'a Claim>,
    pub exchange: &'a Exchange,
}

impl<'a> Worker<'a> {
    pub fn new(agenda: Agenda<'a>, device: Device, tuning: StepOptions, interrupt: &'a Interrupt) -> Self {
        let Agenda { experiment, store, .. } = agenda;
        Self { agenda, experiment, store, device, tuning, interrupt, encodings: HashMap::default() }
    }

    /// Returns early, with the run's state saved, if it pauses or is interrupted. Collective.
    pub fn work(&mut self, task: &Task, listen: &mut dyn FnMut(Event)) -> Result<()> {
        let (group, store, id) = (&task.exchange.group, self.store, &task.run.id);
        let key = group.agree(self.encode(task.run))?;
        let encoding = &self.encodings[&key];
        if !group.lead(|| Ok(store.is_finished(id)))? {
            let Some(trained) = self.train(task, encoding, listen)? else { return Ok(()) };
            if let Some(claim) = task.claim {
                claim.finish(&trained.record, |folder| {
                    self.save_model(task.run, &trained, encoding, folder)
                })?;
                if let Some(probabilities) = &trained.validation {
                    store.save_probabilities(id, &task.run.validation.texts, probabilities)?;
                }
                listen(Event::Trained(&trained.record));
            }
        }
        self.predict(task, encoding, group)
    }

    fn encode(&mut self, run: &PlannedRun) -> Result<(PathBuf, WordRules, usize)> {
        let settings = &run.spec.settings;
        let base = self.experiment.bases.of(settings);
        let key =
            (base.pretrained()?.tokenizer_folder.clone(), settings.word_rules(), base.max_length(settings)?);
        if let Entry::Vacant(slot) = self.encodings.entry(key.clone()) {
            let preprocessor = base.preprocessor(settings)?;
            let texts = preprocessor.encode(&Vec::from_iter(
                self.experiment.data.documents.iter().map(|document| document.text.as_str()),
            ))?;
            slot.insert(Encoding { preprocessor, texts });
        }
        let architecture = &base.pretrained()?.architecture;
        architecture.check_vocabulary(self.encodings[&key].preprocessor.subtokenizer().vocabulary())?;
        Ok(key)
    }

    fn train(
        &self,
        task: &Task,
        encoding: &Encoding,
        listen: &mut dyn FnMut(Event),
    ) -> Result<Option<Trained>> {
        let (data, spec) = (&self.experiment.data, &task.run.spec);
        let example = |text: usize| Example::labelled(&data.documents[text], &encoding.texts[text]);
        let lessons = task.exchange.group.agree(self.lessons(task.order))?;
        let training = match &lessons {
            None => data.training(spec).into_iter().map(example).collect(),
            Some((lessons, mentions)) => {
                let taught = |text: usize| {
                    let at = data.taught.texts.binary_search(&text).expect("a student has no folds");
                    (Example { soft_labels: Some(lessons.values_of(at)), ..example(text) }, &mentions[at])
                };
                let unlabelled = data.unlabelled.texts.iter().map(|&text| taught(text));
                let unlabelled =
                    unlabelled.map(|(example, mentions)| Example { mentions, is_labelled: false, ..example });
                data.training(spec).into_iter().map(|text| taught(text).0).chain(unlabelled).collect()
            }
        };
        let job = train::Training {
            settings: &spec.settings,
            base: self.experiment.bases.of(&spec.settings).pretrained()?,
            tags: &data.tags,
            examples: training,
            validation: data.validation(spec).texts.iter().map(|&text| example(text)).collect(),
            preprocessor: &encoding.preprocessor,
            lexicon: data.listed.as_ref().map(|listed| &listed.lexicon),
            pause_after: task.order.epochs,
            resume_file: &self.store.resume_file(&task.run.id),
            device: self.device,
            options: self.tuning,
            exchange: task.exchange,
            interrupt: self.interrupt,
        };
        let folder = self.store.tensorboard(&self.experiment.manifest.name, &spec.name);
        let events =
            task.claim.map(|_| EventFile::new(&folder, spec.settings.epochs, job.resume_file.exists()));
        let mut events = task.exchange.group.agree(events.transpose())?;
        let mut has_begun = false;
        let mut stored: Option<Instant> = None;
        train::train(&job, &mut |progress| {
            let (Some(claim), Some(events)) = (task.claim, &mut events) else { return Ok(()) };
            if !std::mem::replace(&mut has_begun, true) {
                listen(Event::Training { ranks: task.exchange.group.members(), step: progress.step });
                return if progress.step > 0 { claim.save_progress(progress) } else { Ok(()) };
            }
            listen(Event::Progress(progress));
            events.add(progress, LearningRates::new(&spec.settings, progress.steps).at(progress.step - 1))?;
            let stops = progress.epochs.len() >= job.pause_after || self.interrupt.requested();
            if stops || stored.is_none_or(|when| when.elapsed() >= PROGRESS_EVERY) {
                claim.save_progress(progress)?;
                stored = Some(Instant::now());
            }
            Ok(())
        })
    }

    /// If the run is a student, what its teacher makes of the texts that it is taught.
    fn lessons(&self, order: &Order) -> Result<Option<(WordProbabilities, Vec<Vec<Mention>>)>> {
        let Some(Teacher { members, threshold }) = &order.teacher else { return Ok(None) };
        let texts = &self.experiment.data.taught.split.texts;
        let loaded: Vec<_> =
            members.iter().map(|(_, id)| self.store.probabilities(id, texts)).try_collect()?;
        let mut lessons =
            ensemble::blend(&members.iter().map(|(weight, _)| *weight).zip(&loaded).collect_vec())?;
        lessons.decoder.override_threshold(*threshold);
        let mentions = lessons.mentions();
        Ok(Some((lessons, mentions)))
    }

    fn save_model(
        &self,
        run: &PlannedRun,
        trained: &Trained,
        encoding: &Encoding,
        folder: &Path,
    ) -> Result<()> {
        let (settings, tagger) = (&run.spec.settings, &trained.tagger);
        let base = self.experiment.bases.of(settings);
        base.pretrained()?.save_tagger(folder, &self.experiment.data.tags.names(), &|parameter| {
            tagger.extract(tagger.master(), parameter)
        })?;
        encoding.preprocessor.subtokenizer().save(folder)?;
        Card::Tagger {
            rules: settings.word_rules(),
            max_length: base.max_length(settings)?,
            decoder: trained.record.decoder(),
        }
        .write(folder)
    }

    /// Predicts with the stored model, so that tables score just what an export holds.
    fn predict(&self, Task { run, order, .. }: &Task, encoding: &Encoding, group: &Group) -> Result<()> {
        let mut loaded = None;
        for part in self.agenda.predicted(order) {
            if group.lead(|| Ok(self.store.has_probabilities(&run.id, &part.split.texts)))? {
                continue;
            } else if self.interrupt.requested_in(group)? {
                break;
            }
            let load = || {
                let folder = self.store.model(&run.id)?;
                let pretrained = Pretrained::locate(&folder.to_string_lossy(), None, Path::new(""))?;
                let record = self.store.run(&run.id)?.context("the run has been removed")?;
                load_tagger(&pretrained, record.decoder(), self.device)
            };
            let (tagger, head) = match &mut loaded {
                Some(loaded) => loaded,
                none => none.insert(group.agree(load())?),
            };
            let texts = Vec::from_iter(part.texts.iter().map(|&text| &encoding.texts[text]));
            let probabilities = word_probabilities(tagger, head, &texts, group)?;
            if group.leads() {
                self.store.save_probabilities(&run.id, &part.split.texts, &probabilities)?;
            }
        }
        Ok(())
    }
}
