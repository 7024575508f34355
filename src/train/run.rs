//! A run from its base model to the weights that it keeps.

use std::cell::RefCell;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::epochs::{Epoch, Epochs};
use super::resume::{Checkpoint, CheckpointWriter};
use super::setup::Training;
use super::start::initial_tagger;
use super::step::Stepper;
use super::validation::{best_epoch, read_validation, score_epoch};
use super::workload::Workload;
use crate::cluster::{Group, GroupError, watched};
use crate::manifest::{Keep, Settings};
use crate::model::Tagger;
use crate::predict::{Readers, Stopped};
use crate::store::{Activity, Progress, RunRecord, Stint, TrainingState};
use crate::text::WordProbabilities;
use crate::torch::host;

/// How often losses are read from the device and progress is reported.
pub const REPORT_EVERY: Duration = Duration::from_secs(1);

type Report<'a> = &'a mut dyn FnMut(&Progress) -> Result<()>;

/// A finished run. Only the group's leader has the kept epoch's weights in its tagger.
pub struct Trained {
    pub tagger: Tagger,
    pub record: RunRecord,
    /// The kept weights' fp32 probabilities on the validation texts, if an evaluation has computed them.
    pub validation: Option<WordProbabilities>,
    /// Of the run's work. Its final predictions are the rest.
    pub share_done: f64,
}

/// Trains, from resume state if there is any. `None` if paused or interrupted, with that state saved. Collective.
///
/// `report` is first called before any work, with the step that training starts from.
pub fn train(setup: &Training, report: Report) -> Result<Option<Trained>> {
    let group = &setup.exchange.group;
    let mut run = group.agree(Run::start(setup))?;
    run.resume()?;
    report(&run.progress())?;
    while run.state.epochs.len() < setup.pause_after {
        // An evaluation takes an iteration of its own, so that a save or a stop can come before it.
        let evaluates = run.evaluation_is_due();
        let is_stopped = match if evaluates { run.evaluate(report) } else { run.step(report) } {
            Err(error) if error.is::<Stopped>() => true,
            result => result.map(|()| false)?,
        };
        if !is_stopped && run.is_over() {
            report(&run.progress())?;
            return run.finish().map(Some);
        } else if is_stopped || run.state.epochs.len() == setup.pause_after {
            run.read_losses()?;
            run.save()?;
            run.writer.wait()?;
            report(&run.progress())?;
            break;
        }
        let pause = group.gather(run.wanted_pause())?.into_iter().max().flatten();
        if !evaluates && (pause.is_some() || run.evaluation_is_due()) {
            run.read_losses()?;
        }
        if pause >= Some(Pause::Save) {
            run.save()?;
        }
        if evaluates || pause == Some(Pause::Stop) || (pause.is_some() && !run.evaluation_is_due()) {
            report(&run.progress())?;
        }
        if pause == Some(Pause::Stop) {
            break;
        }
    }
    run.writer.wait().map(|()| None)
}

/// What a group does between two steps. Each includes those before it, and the ranks take the
/// most that any of them wants, so that all act at the same step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Pause {
    Report,
    Save,
    Stop,
}

struct Run<'a> {
    setup: &'a Training<'a>,
    group: &'a Group,
    stepper: Stepper<'a>,
    steps_per_epoch: usize,
    steps: usize,
    state: TrainingState,
    epochs: Epochs<'a>,
    epoch: Option<Epoch<'a>>,
    /// On the leader's host: the best epoch's weights, while later epochs may be worse.
    kept_weights: Option<Tensor>,
    kept_probabilities: Option<WordProbabilities>,
    unread_losses: Vec<Tensor>,
    writer: CheckpointWriter,
    began: Instant,
    workload: Workload,
    /// The work that earlier stints did.
    head_start: f64,
    /// `train_seconds` counts the time up to this moment.
    counted: Instant,
    saved: Instant,
}

impl<'a> Run<'a> {
    fn start(setup: &'a Training<'a>) -> Result<Self> {
        let epochs = Epochs::new(setup);
        let steps_per_epoch = epochs.size().div_ceil(setup.settings.batch_size);
        let steps = setup.settings.steps.unwrap_or(steps_per_epoch * setup.settings.epochs as usize);
        let tagger = initial_tagger(setup, &epochs.subtokens_read(steps.div_ceil(steps_per_epoch))?)?;
        let workload = Workload::new(setup, &epochs, tagger.compute, [steps_per_epoch, steps]);
        let stepper = Stepper::new(tagger, setup.settings, steps, setup.exchange, setup.options)?;
        let now = Instant::now();
        Ok(Self {
            setup,
            group: &setup.exchange.group,
            stepper,
            steps_per_epoch,
            steps,
            state: TrainingState::default(),
            epochs,
            epoch: None,
            kept_weights: None,
            kept_probabilities: None,
            unread_losses: Vec::new(),
            writer: CheckpointWriter::new(setup.resume_file),
            began: now,
            workload,
            head_start: 0.0,
            counted: now,
            saved: now,
        })
    }

    fn resume(&mut self) -> Result<()> {
        let path = self.setup.resume_file;
        let cannot_resume = || format!("cannot resume from {}", path.display());
        let saved = self.group.agree(Checkpoint::open(path).with_context(cannot_resume))?;
        if saved.is_none() && self.group.leads() && path.exists() {
            tracing::warn!("{} is damaged; training that run from the start", path.display());
        }
        // Ranks that saw different states would train different models.
        let steps = self.group.gather(saved.as_ref().map(|saved| saved.state.step))?;
        if steps.iter().any(|step| *step != steps[0]) {
            return Err(GroupError(format!("the ranks see different versions of {}", path.display())).into());
        }
        if let Some(saved) = saved {
            if saved.state.has_kept_weights {
                self.kept_weights = Some(self.weights_on_host()?);
            }
            self.state = self.group.agree(saved.restore(&self.buffers()?).with_context(cannot_resume))?;
            self.stepper.tagger.refresh()?;
        }
        let started = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        let device = if self.setup.device.is_cuda() { "cuda" } else { "cpu" }.to_owned();
        self.state.stints.push(Stint { started, seconds: 0.0, ranks: self.group.members().to_vec(), device });
        let now = Instant::now();
        (self.began, self.counted, self.saved) = (now, now, now);
        self.head_start = self.workload.done(&self.state, Activity::Training, 0);
        Ok(())
    }

    fn step(&mut self, report: Report) -> Result<()> {
        let (Training { tags, settings, .. }, step) = (self.setup, self.state.step);
        let (number, position) = (step / self.steps_per_epoch, step % self.steps_per_epoch);
        if position == 0 {
            if number > 0 && settings.mining > 1.0 {
                self.stepper.gather_weights()?;
            }
            let sample = |readers: &Readers| self.epochs.sample(number, &self.stepper.tagger, readers);
            (self.state.sample, self.epoch) = (self.reading(Activity::Mining, report, sample)?, None);
        }
        let epoch = match &mut self.epoch {
            Some(epoch) => epoch,
            none => none.insert(self.epochs.shuffled(number, &self.state.sample)?),
        };
        let texts = epoch.batch(position, settings.batch_size);
        let sequences: Vec<_> = texts.flat_map(|text| text.sequences(tags, settings)).collect();
        self.unread_losses.push(self.stepper.step(step, &sequences)?);
        self.state.step += 1;
        self.trace("took");
        Ok(())
    }

    /// Runs `read`, which reports its progress and ends with [`Stopped`] if a stop is requested. Collective.
    fn reading<T>(
        &self,
        activity: Activity,
        report: Report,
        read: impl FnOnce(&Readers) -> Result<T>,
    ) -> Result<T> {
        let comes_first = self.workload.done(&self.state, activity, 0) == self.head_start;
        let seen = RefCell::new((report, 0, Instant::now()));
        let watch = |more: usize| {
            let (report, subtokens, reported) = &mut *seen.borrow_mut();
            *subtokens += more;
            if reported.elapsed() >= REPORT_EVERY {
                *reported = Instant::now();
                report(&self.progress_in(activity, *subtokens))?;
            }
            if self.setup.interrupt.cuts_short(self.group, comes_first)? {
                Err(Stopped.into())
            } else {
                Ok(())
            }
        };
        read(&Readers { group: self.group, watch: &watch })
    }

    fn trace(&self, action: &str) {
        if self.group.leads() {
            tracing::debug!("{action} step {}", self.state.step);
        }
    }

    /// Under `steps`, the epochs that are scored and recorded are even intervals, and not passes over the texts.
    fn steps_in(&self, epochs: usize) -> usize {
        self.setup.settings.steps_in(epochs, self.steps)
    }

    fn evaluation_is_due(&self) -> bool {
        self.state.step >= self.steps_in(self.state.epochs.len() + 1)
    }

    fn is_over(&self) -> bool {
        let (epochs, Settings { keep, patience, .. }) = (&self.state.epochs, self.setup.settings);
        let is_stale = |patience: u32| epochs.len() > best_epoch(epochs, *keep) + patience as usize;
        epochs.len() == self.setup.settings.epochs as usize || patience.is_some_and(is_stale)
    }

    fn wanted_pause(&self) -> Option<Pause> {
        if self.setup.interrupt.requested() {
            Some(Pause::Stop)
        } else if self.saved.elapsed().as_secs_f64() >= self.setup.settings.save_every_seconds {
            Some(Pause::Save)
        } else {
            (self.counted.elapsed() >= REPORT_EVERY).then_some(Pause::Report)
        }
    }

    /// Waits for the device, so that the time counted is the time that the steps took.
    fn read_losses(&mut self) -> Result<()> {
        if self.unread_losses.is_empty() {
            return Ok(());
        }
        let losses =
            watched(|| host::download(&Tensor::f_stack(&std::mem::take(&mut self.unread_losses), 0)?))?;
        if let Some(at) = losses.iter().position(|loss| !loss.is_finite()) {
            let step = self.state.step - losses.len() + at + 1;
            let or_fp32 =
                if self.stepper.tagger.compute.kind == Kind::Half { ", or precision = \"fp32\"" } else { "" };
            let problem =
                format!("the loss is {} at step {step}; try a lower learning rate{or_fp32}", losses[at]);
            return Err(GroupError(problem).into());
        }
        self.stepper.optimiser.check_scale()?;
        // One at a time, so that the sum does not depend on when losses were read.
        self.state.epoch_loss = losses.iter().fold(self.state.epoch_loss, |sum, &loss| sum + f64::from(loss));
        self.state.recent_loss = f64::from(losses.iter().sum::<f32>()) / losses.len() as f64;
        self.state.train_seconds +=
            std::mem::replace(&mut self.counted, Instant::now()).elapsed().as_secs_f64();
        Ok(())
    }

    /// Scores the epoch that has just ended, and keeps its weights if it is the best so far.
    fn evaluate(&mut self, report: Report) -> Result<()> {
        self.trace("evaluating");
        self.stepper.gather_weights()?;
        let read = |readers: &Readers| read_validation(self.setup, &self.stepper.tagger, readers);
        let (settings, mut found) = (self.setup.settings, self.reading(Activity::Scoring, report, read)?);
        let number = self.state.epochs.len();
        let loss =
            std::mem::take(&mut self.state.epoch_loss) / (self.state.step - self.steps_in(number)) as f64;
        self.state.epochs.push(score_epoch(self.setup, &mut found, loss));
        if settings.keep == Keep::Last || best_epoch(&self.state.epochs, settings.keep) == number {
            self.state.kept_epoch = number;
            self.kept_probabilities = (self.stepper.tagger.compute.kind == Kind::Float).then_some(found);
            self.kept_weights = None;
            if self.group.leads() && settings.keep != Keep::Last && self.state.step < self.steps {
                self.kept_weights = Some(self.weights_on_host()?);
            }
            self.state.has_kept_weights = self.kept_weights.is_some();
        }
        self.counted = Instant::now();
        Ok(())
    }

    fn weights_on_host(&self) -> Result<Tensor> {
        let weights = self.stepper.optimiser.updated_weights(&self.stepper.tagger)?;
        Ok(weights.f_to_device_(Device::Cpu, Kind::Float, false, true)?)
    }

    /// The tensors that a checkpoint holds.
    fn buffers(&self) -> Result<Vec<Tensor>> {
        let Stepper { optimiser, tagger, .. } = &self.stepper;
        let others = optimiser.state().chain(&self.kept_weights).map(Tensor::shallow_clone);
        Ok([optimiser.updated_weights(tagger)?].into_iter().chain(others).collect())
    }

    fn end_stint(&mut self) {
        self.state.stints.last_mut().expect("`resume` began one").seconds =
            self.began.elapsed().as_secs_f64();
    }

    fn save(&mut self) -> Result<()> {
        self.end_stint();
        self.trace("saving");
        self.stepper.gather_state()?;
        if self.group.leads() {
            self.writer.save(&self.state, &self.buffers()?)?;
        }
        self.trace("training on from");
        // The other ranks wait here, unwatched, so that a slow disk is not reported as a stall.
        self.group.gather(())?;
        self.saved = Instant::now();
        Ok(())
    }

    fn texts_per_second(&self) -> f64 {
        let (epochs, position) =
            (self.state.step / self.steps_per_epoch, self.state.step % self.steps_per_epoch);
        (epochs * self.epochs.size() + position * self.setup.settings.batch_size) as f64
            / self.state.train_seconds.max(f64::MIN_POSITIVE)
    }

    fn progress(&self) -> Progress {
        self.progress_in(Activity::Training, 0)
    }

    /// The progress once `subtokens` have been read for `activity`.
    fn progress_in(&self, activity: Activity, subtokens: usize) -> Progress {
        let (done, total) = (self.workload.done(&self.state, activity, subtokens), self.workload.total);
        // Until this stint has done some work, the earlier ones give the pace.
        let (seconds, work) = match done > self.head_start {
            true => (self.began.elapsed().as_secs_f64(), done - self.head_start),
            false => (self.state.stints.iter().map(|stint| stint.seconds).sum(), done.max(1.0)),
        };
        Progress {
            step: self.state.step,
            steps: self.steps,
            loss: self.state.recent_loss,
            epochs: self.state.epochs.clone(),
            texts_per_second: self.texts_per_second(),
            seconds_left: seconds * (total - done) / work,
            share_done: done / total.max(1.0),
            activity,
        }
    }

    fn finish(mut self) -> Result<Trained> {
        self.trace("committing");
        self.stepper.gather_weights()?;
        self.writer.wait()?;
        self.end_stint();
        if let Some(kept) = &self.kept_weights {
            self.stepper.optimiser.updated_weights(&self.stepper.tagger)?.f_copy_(kept)?;
        }
        let share_done = self.progress().share_done;
        let record = RunRecord {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: self.setup.settings.clone(),
            train_texts_per_second: self.texts_per_second(),
            epochs: self.state.epochs,
            kept_epoch: self.state.kept_epoch,
            stints: self.state.stints,
        };
        Ok(Trained { tagger: self.stepper.tagger, record, validation: self.kept_probabilities, share_done })
    }
}
