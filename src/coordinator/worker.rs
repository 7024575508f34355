//! A group's work on one run: train it unless it is finished, then predict what the store lacks.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tch::Device;

use super::graph::{Graph, Task};
use super::predictions::{Predictions, stored_model};
use super::{Eta, Experiment, retention};
use crate::cluster::{Exchange, Interrupt};
use crate::corpus::Mention;
use crate::digest::Digest;
use crate::ensemble::Ensemble;
use crate::manifest::{Part, Precision, RunSpec};
use crate::optim::LearningRates;
use crate::predict::Card;
use crate::selection::{RunState, Selector};
use crate::store::{Activity, Claim, EventFile, Plan, PlannedRun, Progress, RunRecord, Store};
use crate::text::{EncodedText, Preprocessor, WordProbabilities, WordRules};
use crate::train::{self, Example, StepOptions, Trained};

/// How often progress goes to the store, where `status` reads it.
pub(super) const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// What happens to a run, as told by its group's leader.
pub enum Event<'a> {
    /// From rank 0 alone, under the experiment's name, before each round of runs.
    Queued(Box<Eta>),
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

/// A tokenizer's folder, `lowercase`, the word rules and `max_length`.
type EncodingKey = (PathBuf, Option<bool>, WordRules, usize);

/// What a run starts from, now that the runs before it have finished.
#[derive(Serialize, Deserialize)]
struct Start {
    /// A refit's has the settings of its best cell.
    spec: RunSpec,
    is_finished: bool,
    teacher: Option<Ensemble<Digest>>,
    init: Option<Digest>,
}

/// One rank's state from run to run.
pub(super) struct Worker<'a> {
    experiment: &'a Experiment,
    plan: &'a Plan,
    store: &'a Store,
    pub device: Device,
    options: StepOptions,
    pub interrupt: &'a Interrupt,
    encodings: HashMap<EncodingKey, Encoding>,
}

/// A task that a group has taken. Only the leader has the claim.
pub(super) struct Assignment<'a> {
    pub run: &'a PlannedRun,
    pub task: &'a Task,
    pub claim: Option<&'a Claim>,
    pub exchange: &'a Exchange,
}

impl<'a> Worker<'a> {
    pub fn new(
        Graph { experiment, plan, store }: Graph<'a>,
        device: Device,
        options: StepOptions,
        interrupt: &'a Interrupt,
    ) -> Self {
        Self { experiment, plan, store, device, options, interrupt, encodings: HashMap::default() }
    }

    /// Returns early, with the run's state saved, if it pauses or is interrupted. Collective.
    pub fn work(&mut self, assigned: &Assignment, listen: &mut dyn FnMut(Event)) -> Result<()> {
        let (group, store, run) = (&assigned.exchange.group, self.store, assigned.run);
        let start = group.lead(|| self.start_of(run))?;
        let key = group.agree(self.encode(&start.spec))?;
        let encoding = &self.encodings[&key];
        let mut share_done = 0.0;
        if !start.is_finished {
            let Some(trained) = self.train(assigned, &start, encoding, listen)? else { return Ok(()) };
            share_done = trained.share_done;
            if let Some(claim) = assigned.claim {
                claim.finish(&trained.record, |folder| {
                    self.save_model(&start.spec, &trained, encoding, folder)
                })?;
                if let Some(probabilities) = &trained.validation {
                    store.save_probabilities(&run.id, run.validation.key(&run.spec), probabilities)?;
                }
                listen(Event::Trained(&trained.record));
            }
        }
        let predictions =
            Predictions { data: &self.experiment.data, store, texts: &encoding.texts, assigned };
        predictions.store_missing((self.device, self.interrupt), share_done, listen)?;
        // This does not wait for the job's end, when the disk would already hold every run's weights.
        group.lead(|| retention::drop_unneeded(store, self.plan, &store.origin(&self.experiment.manifest)?))
    }

    fn start_of(&self, run: &PlannedRun) -> Result<Start> {
        let (store, plan) = (self.store, self.plan);
        let mut start = Start { spec: run.spec.clone(), is_finished: false, teacher: None, init: None };
        if let Some(record) = store.run(&run.id)? {
            start.is_finished = true;
            if run.spec.part == Part::TrainAndDev {
                // Its run may be shared with a manifest that has other names for the same model and parts.
                let resolved = Selector::new(store, plan)?.resolved(&run.spec).map(|spec| spec.settings);
                start.spec.settings = resolved.unwrap_or(record.settings);
            }
        } else if run.spec.settings.teacher.is_some() || !run.spec.sources.is_empty() {
            let selector = Selector::given(store, plan, RunState::all(store, plan, |_, _| false)?);
            let spec = selector.resolved(&run.spec)?;
            if let Some(teacher) = &spec.settings.teacher {
                start.teacher = Some(selector.named(teacher)?.try_map(|run| Ok(run.id.clone()))?);
            }
            if spec.settings.init.is_some() {
                start.init = Some(selector.sources(&spec)?[0].id.clone());
            }
            start.spec = spec;
            // A refit's best cell may have been trained on another kind of device.
            let is_auto = |written: &RunSpec| {
                written.name == run.spec.name && written.settings.precision == Precision::Auto
            };
            if self.experiment.manifest.runs.iter().any(is_auto) {
                start.spec.settings.precision = run.spec.settings.precision;
            }
        }
        Ok(start)
    }

    fn encode(&mut self, run: &RunSpec) -> Result<EncodingKey> {
        let settings = &run.settings;
        let base = self.experiment.models.of(settings);
        let folder = base.pretrained()?.tokenizer_folder.clone();
        let key = (folder, settings.lowercase, settings.word_rules(), base.max_length(settings)?);
        if let Entry::Vacant(slot) = self.encodings.entry(key.clone()) {
            let preprocessor = base.preprocessor(settings)?;
            let texts = preprocessor.encode(&Vec::from_iter(&self.experiment.data.documents))?;
            slot.insert(Encoding { preprocessor, texts });
        }
        let architecture = &base.pretrained()?.architecture;
        architecture.check_vocabulary(self.encodings[&key].preprocessor.subtokenizer().vocabulary())?;
        Ok(key)
    }

    fn train(
        &self,
        assigned: &Assignment,
        start: &Start,
        encoding: &Encoding,
        listen: &mut dyn FnMut(Event),
    ) -> Result<Option<Trained>> {
        let (data, spec, group) = (&self.experiment.data, &start.spec, &assigned.exchange.group);
        let example = |text: usize| Example::labelled(&data.documents[text], &encoding.texts[text]);
        let soft =
            group.agree(start.teacher.as_ref().map(|teacher| self.soft_labels(teacher, spec)).transpose())?;
        let init = group.agree(start.init.as_ref().map(|run| stored_model(self.store, run)).transpose())?;
        let mut examples = Vec::from_iter(data.training(spec).into_iter().map(|text| (text, example(text))));
        if let Some((soft, mentions)) = &soft {
            let position = |text: &usize| data.distilled.texts.binary_search(text).ok();
            let unlabelled = data.unlabelled.texts.iter().filter_map(|&text| {
                Some((
                    text,
                    Example { mentions: &mentions[position(&text)?], is_labelled: false, ..example(text) },
                ))
            });
            examples.extend(unlabelled);
            // A refit also trains on dev, which no teacher reads.
            examples.iter_mut().for_each(|(text, example)| {
                example.soft_labels = position(text).map(|at| soft.values_of(at))
            });
        }
        let pauses = assigned.task.epochs < assigned.run.spec.settings.epochs as usize;
        let job = train::Training {
            settings: &spec.settings,
            base: self.experiment.models.of(&spec.settings).pretrained()?,
            init: init.as_ref(),
            tags: data.tags(spec),
            examples: examples.into_iter().map(|(_, example)| example).collect(),
            validation: data.validation(spec).texts.iter().map(|&text| example(text)).collect(),
            predicted_subtokens: Predictions { data, store: self.store, texts: &encoding.texts, assigned }
                .subtokens_besides_validation(),
            preprocessor: &encoding.preprocessor,
            lexicon: self.experiment.lexicon.as_ref(),
            pause_after: if pauses { assigned.task.epochs } else { spec.settings.epochs as usize },
            resume_file: &self.store.resume_file(&assigned.run.id),
            device: self.device,
            options: self.options,
            exchange: assigned.exchange,
            interrupt: self.interrupt,
        };
        let folder = self.store.tensorboard(&self.experiment.manifest.name, &spec.name);
        let events =
            assigned.claim.map(|_| EventFile::new(&folder, spec.settings.epochs, job.resume_file.exists()));
        let events = group.agree(events.transpose())?;
        let (mut has_begun, mut stored) = (false, None::<Instant>);
        train::train(&job, &mut |progress| {
            let (Some(claim), Some(events)) = (assigned.claim, &events) else { return Ok(()) };
            if !std::mem::replace(&mut has_begun, true) {
                listen(Event::Training { ranks: group.members(), step: progress.step });
                return if progress.step > 0 { claim.save_progress(progress) } else { Ok(()) };
            }
            listen(Event::Progress(progress));
            if progress.activity == Activity::Training {
                events.add(
                    progress,
                    LearningRates::new(&spec.settings, progress.steps).at(progress.step - 1),
                )?;
            }
            let stops = progress.epochs.len() >= job.pause_after || self.interrupt.requested();
            if stops || stored.is_none_or(|when| when.elapsed() >= PROGRESS_EVERY) {
                claim.save_progress(progress)?;
                stored = Some(Instant::now());
            }
            Ok(())
        })
    }

    /// The teacher's probabilities and mentions for the texts that students learn from.
    fn soft_labels(
        &self,
        teacher: &Ensemble<Digest>,
        student: &RunSpec,
    ) -> Result<(WordProbabilities, Vec<Vec<Mention>>)> {
        // A student has its teacher's word rules.
        let texts = self.experiment.data.distilled.split.key(student);
        let probabilities = teacher.blend(|run| self.store.probabilities(run, texts))?;
        let probabilities = probabilities.for_tags(self.experiment.data.tags(student));
        let mentions = probabilities.mentions();
        Ok((probabilities, mentions))
    }

    fn save_model(&self, run: &RunSpec, trained: &Trained, encoding: &Encoding, folder: &Path) -> Result<()> {
        let (settings, tagger) = (&run.settings, &trained.tagger);
        let base = self.experiment.models.of(settings);
        base.pretrained()?.save_tagger(folder, &self.experiment.data.tags(run).names(), &|parameter| {
            tagger.extract(tagger.master(), parameter)
        })?;
        encoding.preprocessor.subtokenizer().save(folder)?;
        let (max_length, decoder) = (base.max_length(settings)?, trained.record.decoder());
        Card::Tagger { rules: settings.word_rules(), max_length, decoder }.write(folder)
    }
}
