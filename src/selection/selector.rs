//! A plan's runs as the store has them at one moment, and their scores, which the store caches.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Answers, RunState, StoredEnsemble};
use crate::manifest::EnsembleSpec;
use crate::score::{Scores, score_with_intervals};
use crate::store::{Plan, PlannedRun, Store};

/// Part of every cache key. Raise it with any change to what scoring, combining or searching gives.
const ARITHMETIC: u32 = 2;

pub struct Selector<'a> {
    pub store: &'a Store,
    pub plan: &'a Plan,
    /// By name. Read once, so that a run that finishes meanwhile is absent from all answers alike.
    pub(super) runs: HashMap<&'a str, (&'a PlannedRun, RunState)>,
    pub(super) ensembles: HashMap<&'a str, &'a EnsembleSpec>,
    /// Whether new answers are added to the store's cache.
    pub fills_cache: bool,
}

impl<'a> Selector<'a> {
    pub fn new(store: &'a Store, plan: &'a Plan) -> Result<Self> {
        Ok(Self::given(store, plan, RunState::on_record(store, plan)?))
    }

    /// `states` has one for each run of `plan`.
    pub fn given(store: &'a Store, plan: &'a Plan, states: Vec<RunState>) -> Self {
        let runs = plan.runs.iter().zip(states).map(|(run, state)| (&*run.spec.name, (run, state))).collect();
        let ensembles = plan.ensembles.iter().map(|spec| (&*spec.name, spec)).collect();
        Self { store, plan, runs, ensembles, fills_cache: true }
    }

    pub fn state(&self, run: &PlannedRun) -> &RunState {
        &self.runs[&*run.spec.name].1
    }

    /// `None` unless the members held out the same labelled texts.
    pub fn held_out_scores(&self, ensemble: &StoredEnsemble) -> Result<Option<Scores>> {
        let splits = ensemble.held_out().filter(|splits| splits.iter().all(|split| split.gold.is_some()));
        let compute = || Ok(self.scores(&ensemble.held_out_answers(self.store)?));
        splits.map(|splits| self.cached(("held out", splits), ensemble, compute)).transpose()
    }

    pub fn scores(&self, answers: &Answers) -> Scores {
        score_with_intervals(&answers.gold, &answers.predicted, self.plan.seed)
    }

    /// The answer to `question` about `ensemble`, whose members have all finished.
    pub fn cached<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Serialize,
        ensemble: &StoredEnsemble,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = self.key(question, ensemble);
        match self.store.recall(&key) {
            Some(value) => Ok(value),
            None => compute().inspect(|value| self.remember(&key, value)),
        }
    }

    pub(super) fn key(&self, question: impl Serialize, ensemble: &StoredEnsemble) -> impl Serialize {
        (ARITHMETIC, self.plan.seed, question, ensemble.rule(), self.trainings(ensemble))
    }

    pub(super) fn remember(&self, key: &impl Serialize, value: &impl Serialize) {
        if self.fills_cache {
            self.store.remember(key, value);
        }
    }

    /// Identifies the weights behind `ensemble`. A run that is removed and trained again keeps its id,
    /// but on other hardware not its probabilities. Its record tells the two trainings apart.
    pub fn trainings(&self, ensemble: &StoredEnsemble) -> impl Serialize {
        ensemble.models().map(|run| (run.id.clone(), self.state(run).record.clone())).collect_vec()
    }
}
