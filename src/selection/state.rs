//! How far a run has got, from what the store holds of it. Every command asks here.

use anyhow::Result;
use serde::Serialize;

use super::halving::{self, Allowance, Entrant};
use crate::store::{EpochRecord, Plan, PlannedRun, RunRecord, Stint, Store, TrainingState};

pub struct RunState {
    /// Once its model is stored.
    pub record: Option<RunRecord>,
    /// Until then, its last save.
    pub checkpoint: Option<TrainingState>,
    /// Why its last attempt failed.
    pub failure: Option<String>,
    pub allowance: Allowance,
    has_work: bool,
    has_predicted_validation: bool,
    has_predicted_test: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[serde(rename = "not_run")]
    Waiting,
    /// It has started, and may be training now.
    #[serde(rename = "not_run")]
    Started,
    /// It waits at a cut of halving.
    #[serde(rename = "not_run")]
    Paused,
    /// Halving stopped it for good. It has the epochs that it trained, and no model.
    Dropped,
    Failed,
    /// It has a model, and can be scored on its validation texts.
    Finished,
}

impl RunState {
    /// The state of one run of `plan`, leaving halving out of account.
    pub fn of(store: &Store, plan: &Plan, run: &PlannedRun) -> Result<Self> {
        let PlannedRun { id, validation, .. } = run;
        // Read before the record, because finishing removes it.
        let checkpoint = store.checkpoint(id);
        Ok(Self {
            record: store.run(id)?,
            checkpoint,
            failure: store.failure(id),
            allowance: Allowance::Whole,
            has_work: store.has_work(id),
            has_predicted_validation: store.has_probabilities(id, validation.key(&run.spec)),
            has_predicted_test: plan
                .tests
                .iter()
                .all(|(_, test)| store.has_probabilities(id, test.key(&run.spec))),
        })
    }

    /// The state of each run of `plan`. A run that `has_failed` short of a cut of halving loses that cut.
    pub fn all(
        store: &Store,
        plan: &Plan,
        has_failed: impl Fn(&PlannedRun, &Self) -> bool,
    ) -> Result<Vec<Self>> {
        let mut states =
            plan.runs.iter().map(|run| Self::of(store, plan, run)).collect::<Result<Vec<_>>>()?;
        let entrants = plan.runs.iter().zip(&states).enumerate().map(|(position, (run, state))| Entrant {
            position,
            spec: &run.spec,
            epochs: state.epochs(),
            is_finished: state.record.is_some(),
            has_failed: has_failed(run, state),
        });
        let allowances = halving::allowances(&Vec::from_iter(entrants));
        states.iter_mut().zip(allowances).for_each(|(state, allowance)| state.allowance = allowance);
        Ok(states)
    }

    /// The state of each run of `plan`, taking the failures on record as final.
    pub fn on_record(store: &Store, plan: &Plan) -> Result<Vec<Self>> {
        Self::all(store, plan, |_, state| state.failure.is_some())
    }

    pub fn stage(&self) -> Stage {
        match (&self.record, self.allowance) {
            (Some(_), _) if self.has_predicted_validation => Stage::Finished,
            (None, Allowance::Dropped(cut)) if self.epochs().len() >= cut => Stage::Dropped,
            _ if self.failure.is_some() => Stage::Failed,
            (None, Allowance::Until(cut)) if self.epochs().len() == cut => Stage::Paused,
            (None, _) if !self.has_work => Stage::Waiting,
            _ => Stage::Started,
        }
    }

    /// Whether it has finished, predicted the test texts, and left nothing to clear up.
    pub fn is_complete(&self) -> bool {
        self.stage() == Stage::Finished && self.has_predicted_test && !self.has_work
    }

    /// The number of ranks that last trained it, if it has not finished.
    pub fn width(&self) -> Option<usize> {
        Some(self.checkpoint.as_ref()?.stints.last()?.ranks.len())
    }

    /// The epochs that are safely stored.
    pub fn epochs(&self) -> &[EpochRecord] {
        self.history().0
    }

    pub fn history(&self) -> (&[EpochRecord], &[Stint]) {
        match (&self.record, &self.checkpoint) {
            (Some(RunRecord { epochs, stints, .. }), _) | (_, Some(TrainingState { epochs, stints, .. })) => {
                (epochs, stints)
            }
            (None, None) => (&[], &[]),
        }
    }
}
