//! A finished run's probabilities on each split. They come from the stored model in fp32, so that tables
//! score just what an export holds, and any later ensemble can use them.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use itertools::Itertools;
use tch::Device;

use super::data::{Data, Subset};
use super::worker::{Assignment, Event, PROGRESS_EVERY};
use crate::cluster::Interrupt;
use crate::digest::Digest;
use crate::predict::{Readers, Stopped, load_tagger, word_probabilities};
use crate::pretrained::Pretrained;
use crate::store::{Activity, Progress, Store};
use crate::text::EncodedText;
use crate::train::REPORT_EVERY;

pub(super) struct Predictions<'a> {
    pub data: &'a Data,
    pub store: &'a Store,
    /// Every document, as the run reads it.
    pub texts: &'a [EncodedText],
    pub assigned: &'a Assignment<'a>,
}

pub(super) fn stored_model(store: &Store, run: &Digest) -> Result<Pretrained> {
    Pretrained::locate(&store.model(run)?.to_string_lossy(), None, Path::new(""))
}

impl Predictions<'_> {
    fn parts(&self) -> impl Iterator<Item = &Subset> {
        let Assignment { run, task, .. } = self.assigned;
        let parts = self.data.predicted(&run.spec).chain(task.teaches.then_some(&self.data.distilled));
        parts.unique_by(|part| part.split.key(&run.spec))
    }

    fn subtokens<'p>(&self, parts: impl Iterator<Item = &'p Subset>) -> usize {
        parts.flat_map(|part| &part.texts).map(|&text| self.texts[text].subtokens()).sum()
    }

    pub fn subtokens_besides_validation(&self) -> usize {
        self.subtokens(self.parts().filter(|part| part.split != self.assigned.run.validation))
    }

    /// Stops early if interrupted. `head_start` is the share of the run's work that came before. Collective.
    pub fn store_missing(
        &self,
        (device, interrupt): (Device, &Interrupt),
        head_start: f64,
        listen: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let (store, Assignment { run, claim, exchange, .. }) = (self.store, self.assigned);
        let (group, lacks) =
            (&exchange.group, |part: &Subset| !store.has_probabilities(&run.id, part.split.key(&run.spec)));
        let is_missing = group.lead(|| Ok(self.parts().map(lacks).collect_vec()))?;
        let missing = self
            .parts()
            .zip(is_missing)
            .filter_map(|(part, is_missing)| is_missing.then_some(part))
            .collect_vec();
        if missing.is_empty() || interrupt.requested_in(group)? {
            return Ok(());
        }
        let load = || {
            let record = store.run(&run.id)?.context("the run has been removed")?;
            Ok((load_tagger(&stored_model(store, &run.id)?, record.decoder(), device)?, record))
        };
        let ((tagger, head), record) = group.agree(load())?;
        if let Some(budget) = run.spec.settings.token_budget {
            tagger.token_budget.update(|fitting| fitting.min(budget));
        }

        let (total, began) = (self.subtokens(missing.iter().copied()) as f64, Instant::now());
        let comes_first = Cell::new(head_start == 0.0);
        let seen = RefCell::new((listen, 0.0, began, None::<Instant>));
        let watch = |more: usize| {
            let (listen, done, shown, stored) = &mut *seen.borrow_mut();
            *done += more as f64;
            if let Some(claim) = claim.filter(|_| shown.elapsed() >= REPORT_EVERY) {
                let progress = Progress {
                    epochs: record.epochs.clone(),
                    texts_per_second: record.train_texts_per_second,
                    seconds_left: began.elapsed().as_secs_f64() * (total - *done) / *done,
                    share_done: head_start + (1.0 - head_start) * *done / total,
                    activity: Activity::Predicting,
                    ..Progress::default()
                };
                listen(Event::Progress(&progress));
                *shown = Instant::now();
                if stored.is_none_or(|when| when.elapsed() >= PROGRESS_EVERY) {
                    claim.save_progress(&progress)?;
                    *stored = Some(*shown);
                }
            }
            if interrupt.cuts_short(group, comes_first.get())? { Err(Stopped.into()) } else { Ok(()) }
        };
        if group.leads() {
            tracing::debug!("predicting {}", run.spec.name);
        }
        for part in missing {
            let texts = Vec::from_iter(part.texts.iter().map(|&text| &self.texts[text]));
            match word_probabilities(&tagger, &head, &texts, &Readers { group, watch: &watch }) {
                Err(error) if error.is::<Stopped>() => break,
                found if group.leads() => {
                    store.save_probabilities(&run.id, part.split.key(&run.spec), &found?)?
                }
                found => drop(found?),
            }
            comes_first.set(false);
        }
        claim.map_or(Ok(()), |claim| claim.clear())
    }
}
