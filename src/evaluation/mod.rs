//! The scores of a plan's runs and ensembles, and the analysis of their errors.

mod findings;
mod results;
mod seeds;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::ensemble::{self, Ensemble};
use crate::manifest::{DICTIONARY, EnsembleSpec, ScoredOn};
use crate::score::Scores;
use crate::selection::{Allowance, Fit, Selector, Stage, StoredEnsemble};
use crate::store::{PlannedBaseline, PlannedRun, Split};
pub use findings::{Finding, Post, Seen, Verdict};
pub use results::{
    BaselineResult, EnsembleResult, OnTests, Results, RunResult, ScreenResult, SeedsResult, Spread,
};
pub use seeds::{count_seeds, spread};

/// The results of a whole plan, from whatever the store has of it.
pub fn evaluate(selector: &Selector) -> Result<Results> {
    let (plan, results) = (selector.plan, evaluate_some(selector, |_| true)?);
    let models = plan.baselines.iter().filter_map(|baseline| baseline.model.as_deref()).collect();
    let baselines: Vec<_> =
        plan.baselines.iter().map(|baseline| of_baseline(selector, baseline, &models)).try_collect()?;
    let (mut dictionary, baselines): (Vec<_>, Vec<_>) =
        baselines.into_iter().partition(|baseline| baseline.name == DICTIONARY);
    let of_tables = plan.tables.iter().flat_map(|table| &table.rows).flat_map(|row| &row.best);
    let mut best_cells = BTreeMap::new();
    for sweep in of_tables.chain(plan.runs.iter().flat_map(|run| &run.spec.settings.refit)).unique() {
        let runs = plan.runs.iter().filter(|run| run.spec.sweep == *sweep).map(|run| &*run.spec.name);
        best_cells.extend(
            selector.best_cell(runs)?.map(|best| (sweep.clone(), best[0].spec.without_seed().to_owned())),
        );
    }
    let (seeds, dictionary) = (seeds::over_seeds(plan, &results.runs), dictionary.pop());
    Ok(Results { seeds, dictionary, baselines, best_cells, ..results })
}

fn of_baseline(
    selector: &Selector,
    baseline: &PlannedBaseline,
    models: &BTreeSet<&str>,
) -> Result<BaselineResult> {
    let scores =
        |on: ScoredOn| Ok(selector.baseline_answers(baseline, on)?.map(|answers| selector.scores(&answers)));
    Ok(BaselineResult {
        name: baseline.name.clone(),
        model: baseline.model.as_deref().map(|model| publishable(model, models)),
        revision: baseline.revision.clone(),
        dev: scores(ScoredOn::Dev)?,
        tests: on_tests(selector, |set, _| scores(ScoredOn::Test(set)))?,
        published: baseline.published.iter().cloned().collect(),
    })
}

fn on_tests(
    selector: &Selector,
    scores: impl Fn(&str, &Split) -> Result<Option<Scores>>,
) -> Result<OnTests<Scores>> {
    let tests = selector.plan.tests.iter().map(|(set, split)| Ok((set.clone(), scores(set, split)?)));
    tests.collect::<Result<_>>().map(OnTests)
}

/// The results of only the runs and ensembles whose names are `wanted`.
pub fn evaluate_some(selector: &Selector, wanted: impl Fn(&str) -> bool) -> Result<Results> {
    let (plan, cannot_score) = (selector.plan, |name: &str| format!("cannot score \"{name}\""));
    let models = plan.runs.iter().map(|run| run.spec.settings.model.as_str()).collect();
    let runs = plan.runs.iter().filter(|run| wanted(&run.spec.name));
    let runs = runs.map(|run| of_run(selector, run, &models).with_context(|| cannot_score(&run.spec.name)));
    let ensembles = plan.ensembles.iter().filter(|spec| wanted(&spec.name));
    let ensembles =
        ensembles.map(|spec| of_ensemble(selector, spec).with_context(|| cannot_score(&spec.name)));
    Ok(Results {
        name: plan.name.clone(),
        seed: plan.seed,
        runs: runs.try_collect()?,
        ensembles: ensembles.try_collect()?,
        seeds: Vec::new(),
        dictionary: None,
        baselines: Vec::new(),
        best_cells: BTreeMap::new(),
        tests: plan.tests.iter().map(|(set, _)| set.clone()).collect(),
        caveats: plan.caveats.clone(),
        data: plan.data_sources.clone(),
    })
}

fn of_run(selector: &Selector, run: &PlannedRun, models: &BTreeSet<&str>) -> Result<RunResult> {
    let (state, alone) = (selector.state(run), Ensemble::mean([run]));
    let record = state.record.as_ref().filter(|_| state.stage() == Stage::Finished);
    let dev = record.map(|_| selector.held_out_scores(&alone)).transpose()?.flatten();
    let tests =
        on_tests(selector, |_, test| record.map_or(Ok(None), |_| test_scores(selector, &alone, test)))?;
    let (epochs, stints) = match (state.stage(), state.allowance, state.history()) {
        (Stage::Finished, _, history) => history,
        (Stage::Dropped, Allowance::Dropped(cut), (epochs, stints)) => (&epochs[..cut], stints),
        _ => Default::default(),
    };
    // A refit's settings are known once its best cell is.
    let mut settings =
        selector.resolved(&run.spec).map_or_else(|_| run.spec.settings.clone(), |spec| spec.settings);
    let is_base = |other: &&PlannedRun| other.spec.settings.model == settings.model;
    let revision =
        [run].into_iter().chain(&selector.plan.runs).find(is_base).and_then(|base| base.revision.clone());
    settings.model = publishable(&settings.model, models);
    settings.tokenizer = settings.tokenizer.as_deref().map(|name| publishable(name, models));
    Ok(RunResult {
        name: run.spec.name.clone(),
        sweep: run.spec.sweep.clone(),
        model: settings.model.clone(),
        state: state.stage(),
        predicts_nothing: dev.as_ref().is_some_and(Scores::predicts_nothing),
        dev,
        dev_is_held_out_fold: run.spec.part.fold().is_some(),
        tests,
        train_loss: epochs.iter().map(|epoch| epoch.train_loss).collect(),
        train_texts_per_second: record.map(|record| record.train_texts_per_second),
        epochs: epochs.to_vec(),
        kept_epoch: record.map(|record| record.kept_epoch),
        id: run.id.clone(),
        cell: run.spec.cell.clone(),
        part: run.spec.part,
        axes: run.spec.axes.clone(),
        settings,
        revision,
        version: record.map(|record| record.version.clone()),
        stints: stints.to_vec(),
    })
}

fn of_ensemble<'a>(selector: &Selector<'a>, spec: &'a EnsembleSpec) -> Result<EnsembleResult> {
    let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect_vec();
    let missing = owned(selector.missing(&spec.name));
    let mut result = EnsembleResult {
        name: spec.name.clone(),
        method: spec.method,
        complete: missing.is_empty(),
        missing,
        members: owned(selector.candidates(spec)),
        tests: on_tests(selector, |_, _| Ok(None))?,
        ..EnsembleResult::default()
    };
    if !result.complete {
        return Ok(result);
    }
    let Fit { ensemble, cross_validated } = selector.fit(spec)?;
    (result.threshold, result.cross_validated) = (ensemble.threshold, cross_validated);
    (result.weights, result.members) =
        ensemble.members.iter().map(|member| (member.weight, member.model.spec.name.clone())).unzip();
    if let Some(screen) = ensemble.screen {
        let (found, threshold) = (
            selector.store.probabilities(&screen.id, selector.plan.dev.key(&screen.spec))?,
            ensemble.screen_threshold,
        );
        let passed = ensemble::passed(&found, threshold).len() as f64 / found.texts() as f64;
        result.screen = Some(ScreenResult { run: screen.spec.name.clone(), threshold, passed });
    }
    let held_out = if ensemble.trains_on_dev() { &mut result.out_of_fold } else { &mut result.dev };
    // Some of a cell's folds would be scored on part of the texts, yet look like all of them.
    let parts = ensemble.held_out().map_or(0, |splits| splits.len());
    if ensemble.weighted().all(|(_, run)| run.spec.settings.folds.unwrap_or(1) as usize == parts) {
        *held_out = selector.held_out_scores(&ensemble)?;
    }
    result.tests = on_tests(selector, |_, test| test_scores(selector, &ensemble, test))?;
    Ok(result)
}

/// `None` unless `test` has labels, and predictions from every member.
fn test_scores(selector: &Selector, ensemble: &StoredEnsemble, test: &Split) -> Result<Option<Scores>> {
    let can_score = test.gold.is_some() && ensemble.has_predicted(selector.store, test);
    let compute = || Ok(selector.scores(&ensemble.answers(selector.store, test)?));
    can_score.then(|| selector.cached(("test", test), ensemble, compute)).transpose()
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
