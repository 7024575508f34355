//! Scores every run and ensemble of a plan, keeping the costly answers in the store's cache.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Allowance, Answers, DictionaryResult, Results, RunResult, RunState, SeedsResult, System, allowances,
    allowances_given, ensembles,
};
use crate::digest::Digest;
use crate::score::{Scores, score_with_intervals};
use crate::store::{Plan, PlannedRun, RunRecord, Store};

/// Part of every cache key. Raise it with any change to what scoring, combining or searching gives.
const ARITHMETIC: u32 = 1;

/// The results of `plan`, from whatever the store has of it.
pub fn evaluate(store: &Store, plan: &Plan) -> Result<Results> {
    Evaluator::new(store, plan, allowances(store, plan)?, true)?.results()
}

/// The same, but with no cut of halving made while a run has failed short of it.
pub fn evaluate_without_forfeits(store: &Store, plan: &Plan) -> Result<Results> {
    Evaluator::new(store, plan, allowances_given(store, plan, &|_| false)?, true)?.results()
}

/// The same results as [`evaluate`], with nothing added to the cache.
pub fn evaluate_read_only(store: &Store, plan: &Plan) -> Result<Results> {
    Evaluator::new(store, plan, allowances(store, plan)?, false)?.results()
}

pub(super) struct Evaluator<'a> {
    pub store: &'a Store,
    pub plan: &'a Plan,
    /// Read once, so that a run that finishes meanwhile is absent from all the results alike.
    finished: HashMap<&'a Digest, RunRecord>,
    /// By the run's name.
    pub allowances: HashMap<&'a str, Allowance>,
    models: BTreeSet<&'a str>,
    fills_cache: bool,
}

impl<'a> Evaluator<'a> {
    fn new(store: &'a Store, plan: &'a Plan, allowances: Vec<Allowance>, fills_cache: bool) -> Result<Self> {
        let mut finished = HashMap::new();
        // A run whose model is stored may still be predicting.
        for run in plan.runs.iter().filter(|run| store.has_probabilities(&run.id, &run.validation.texts)) {
            finished.extend(store.run(&run.id)?.map(|record| (&run.id, record)));
        }
        let models = plan.runs.iter().map(|run| run.spec.settings.model.as_str()).collect();
        let allowances = plan.runs.iter().map(|run| &*run.spec.name).zip(allowances).collect();
        Ok(Self { store, plan, finished, allowances, models, fills_cache })
    }

    fn results(&self) -> Result<Results> {
        let Plan { name, seed, runs, ensembles, .. } = self.plan;
        let cannot_score = |name: &str| format!("cannot score \"{name}\"");
        let runs = runs.iter().map(|run| self.run(run).with_context(|| cannot_score(&run.spec.name)));
        let ensembles = ensembles
            .iter()
            .map(|spec| ensembles::result(self, spec).with_context(|| cannot_score(&spec.name)));
        let runs: Vec<_> = runs.try_collect()?;
        let listed = |on_test| {
            Answers::of_dictionary(self.store, self.plan, on_test).map(|found| Some(self.scores(&found?)))
        };
        let dictionary = DictionaryResult { dev: listed(false)?, test: listed(true)? };
        Ok(Results {
            name: name.clone(),
            seed: *seed,
            ensembles: ensembles.try_collect()?,
            seeds: SeedsResult::all(self.plan, &runs),
            dictionary: dictionary.dev.is_some().then_some(dictionary),
            runs,
        })
    }

    fn run(&self, run: &PlannedRun) -> Result<RunResult> {
        let (record, system) = (self.finished.get(&run.id), System::mean(&[run]));
        let allowance = self.allowances[&*run.spec.name];
        let dropped = self.store.progress(&run.id).and_then(|progress| allowance.at_drop(progress));
        let (state, dev, test) = match record {
            Some(_) => (RunState::Finished, self.held_out_scores(&system)?, self.test_scores(&system)?),
            None if dropped.is_some() => (RunState::Dropped, None, None),
            None if self.store.failure(&run.id)?.is_some() => (RunState::Failed, None, None),
            None => (RunState::NotRun, None, None),
        };
        let mut settings = run.spec.settings.clone();
        settings.model = publishable(&settings.model, &self.models);
        settings.tokenizer = settings.tokenizer.as_deref().map(|name| publishable(name, &self.models));
        let finished = record.map(|record| (record.epochs.clone(), record.stints.clone()));
        let (epochs, stints) =
            finished.or(dropped.map(|dropped| (dropped.epochs, dropped.stints))).unwrap_or_default();
        Ok(RunResult {
            name: run.spec.name.clone(),
            sweep: run.spec.sweep.clone(),
            model: settings.model.clone(),
            state,
            predicts_nothing: dev.as_ref().is_some_and(Scores::predicts_nothing),
            dev,
            dev_is_held_out_fold: system.has_folds(),
            test,
            train_loss: epochs.iter().map(|epoch| epoch.train_loss).collect(),
            train_texts_per_second: record.map(|record| record.train_texts_per_second),
            epochs,
            kept_epoch: record.map(|record| record.kept_epoch),
            id: run.id.clone(),
            cell: run.spec.cell.clone(),
            part: run.spec.part,
            axes: run.spec.axes.clone(),
            settings,
            revision: run.revision.clone(),
            version: record.map(|record| record.version.clone()),
            stints,
        })
    }

    pub fn is_finished(&self, run: &PlannedRun) -> bool {
        self.finished.contains_key(&run.id)
    }

    /// `None` unless the members held out the same labelled texts.
    pub fn held_out_scores(&self, system: &System) -> Result<Option<Scores>> {
        let splits = system.held_out().filter(|splits| splits.iter().all(|split| split.gold.is_some()));
        let compute = || Ok(self.scores(&system.held_out_answers(self.store)?));
        splits.map(|splits| self.cached(("held out", splits), system, compute)).transpose()
    }

    /// `None` unless there are test labels, and predictions from every member.
    pub fn test_scores(&self, system: &System) -> Result<Option<Scores>> {
        let test = self
            .plan
            .test
            .iter()
            .find(|test| test.gold.is_some() && system.has_predicted(self.store, &test.texts));
        let compute = |test| Ok(self.scores(&system.answers(self.store, test)?));
        test.map(|test| self.cached(("test", test), system, || compute(test))).transpose()
    }

    pub fn scores(&self, answers: &Answers) -> Scores {
        score_with_intervals(&answers.gold, &answers.predicted, self.plan.seed)
    }

    /// The answer to `question` about `system`, whose members have all finished.
    pub fn cached<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Serialize,
        system: &System,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // A run that is removed and trained again keeps its id, but on other hardware not its
        // probabilities. Its record tells the two trainings apart.
        let runs = system.runs().map(|run| (&run.id, &self.finished[&run.id]));
        let key = (ARITHMETIC, self.plan.seed, question, system.rule(), runs.collect_vec());
        match self.fills_cache {
            true => self.store.cached(&key, compute),
            false => self.store.cached(&key, || bail!("not in the cache")).or_else(|_| compute()),
        }
    }
}

/// A model's name. A path outside the manifest's folder may name its owner, so it is cut to as few
/// last parts as tell it from the `others`.
fn publishable(model: &str, others: &BTreeSet<&str>) -> String {
    let path = Path::new(model);
    if path.is_relative() && !path.starts_with("..") {
        return model.to_owned();
    }
    let parts = path.iter().collect_vec();
    let mut tails = (0..parts.len()).rev().map(|start| PathBuf::from_iter(&parts[start..]));
    let tail =
        tails.find(|tail| others.iter().map(Path::new).all(|other| other == path || !other.ends_with(tail)));
    tail.map_or_else(|| model.to_owned(), |tail| tail.display().to_string())
}
