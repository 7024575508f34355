//! Settles an ensemble's members and weights on held-out texts, and then scores it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::evaluate::Evaluator;
use super::system::{self, fold};
use super::{Allowance, Answers, EnsembleResult, ScreenResult, System};
use crate::ensemble;
use crate::manifest::{EnsembleSpec, Method, Screen, Search, Slot, Threshold};
use crate::score::{Counts, Scores};
use crate::store::{PlannedRun, Store};
use crate::text::WordProbabilities;

/// One run, or the folds of a cell: what has one weight in the manifest.
type Member<'a> = Vec<&'a PlannedRun>;

pub(super) fn result(evaluator: &Evaluator, spec: &EnsembleSpec) -> Result<EnsembleResult> {
    let runs: HashMap<&str, &PlannedRun> =
        evaluator.plan.runs.iter().map(|run| (&*run.spec.name, run)).collect();
    let allowance = |name: &str| evaluator.allowances.get(name).copied();
    let mut spec = spec.clone();
    // What halving drops is no member, even if the store has it finished, unless nothing else is left.
    let is_dropped = |name: &String| allowance(name).is_some_and(Allowance::is_dropped);
    if !spec.runs.iter().all(is_dropped) {
        spec.runs.retain(|name| !is_dropped(name));
    }
    let is_ready = |name: &str| {
        runs.get(name).is_some_and(|run| evaluator.is_finished(run))
            && allowance(name) == Some(Allowance::Whole)
    };
    let needed = spec.runs.iter().chain(spec.screen.as_ref().map(|screen| &screen.run));
    let missing = needed.filter(|name| !is_ready(name)).unique().cloned().collect_vec();
    let mut result = EnsembleResult {
        name: spec.name.clone(),
        method: spec.method,
        complete: missing.is_empty(),
        missing,
        members: spec.runs.clone(),
        weights: Vec::new(),
        dev: None,
        test: None,
        out_of_fold: None,
        cross_validated: None,
        threshold: None,
        screen: None,
    };
    if !result.complete {
        return Ok(result);
    }

    let slots = spec.slots(&runs.values().map(|run| &run.spec).collect_vec());
    let members: Vec<Member> = slots.iter().map(|slot| best(evaluator, slot, &runs)).try_collect()?;
    let given = spec.weights.clone().unwrap_or_else(|| vec![1.0; members.len()]);
    ensure!(
        given.len() == members.len(),
        "with the models' own rates, `best` leaves {} members for its weights",
        members.len()
    );
    let threshold =
        if spec.method == Method::Vote { None } else { own_threshold(evaluator, &members, &given)? };
    result.threshold = threshold;
    let weights = match &spec.search {
        Some(search) => {
            let (weights, cross_validated) = searched(evaluator, &members, search, threshold, None)?;
            result.cross_validated = Some(cross_validated);
            weights
        }
        None => given,
    };
    let weighted = spread(&weights, &members);
    (result.weights, result.members) =
        weighted.iter().map(|&(weight, run)| (weight, run.spec.name.clone())).unzip();

    let mut system = System { threshold, ..System::new(spec.method, weighted) };
    if let Some(Screen { run, recall }) = &spec.screen {
        let screen = set_screen(evaluator, &system, runs[&**run], *recall)?;
        (system.screen, result.screen) = (Some((screen.threshold, runs[&**run])), Some(screen));
        let search = spec.search.filter(|_| !system.has_folds());
        let screened = search
            .map(|search| searched(evaluator, &members, &search, threshold, system.screen))
            .transpose()?;
        result.cross_validated = screened.map(|(_, scores)| scores);
    }
    let held_out = if system.has_folds() { &mut result.out_of_fold } else { &mut result.dev };
    // Some of the folds would be scored on part of the texts, yet look like all of them.
    let parts = system.held_out().map_or(0, |splits| splits.len());
    if system.members.iter().all(|(_, run)| run.spec.settings.folds.unwrap_or(1) as usize == parts) {
        *held_out = evaluator.held_out_scores(&system)?;
    }
    result.test = evaluator.test_scores(&system)?;
    Ok(result)
}

/// A mean is less sure of itself than its members, so where they chose thresholds it needs a lower one.
///
/// `None` leaves it the mean of theirs: if there is only one, or they have no held-out texts in common.
fn own_threshold(evaluator: &Evaluator, members: &[Member], weights: &[f64]) -> Result<Option<f32>> {
    let (store, all) = (evaluator.store, System::new(Method::Weighted, spread(weights, members)));
    let weighted = weights.iter().copied().zip(members).filter(|(weight, _)| *weight > 0.0).collect_vec();
    let chooses = all.runs().any(|run| matches!(run.spec.settings.threshold, Threshold::Chosen(_)));
    let Some(splits) = all.held_out().filter(|_| chooses && weighted.len() > 1) else { return Ok(None) };
    evaluator.cached(("threshold", &splits), &all, || {
        let loaded: Vec<_> =
            weighted.iter().map(|(_, member)| held_out_probabilities(store, member)).try_collect()?;
        let mut mean =
            ensemble::blend(&weighted.iter().map(|(weight, _)| *weight).zip(&loaded).collect_vec())?;
        ensemble::choose_threshold(&mut mean, &system::gold(store, &splits)?);
        Ok(Some(mean.decoder.threshold))
    })
}

/// Sets a screen for the mentions that `full` gets right on dev or, if it trained on dev, for all there.
fn set_screen(
    evaluator: &Evaluator,
    full: &System,
    screen: &PlannedRun,
    recall: f64,
) -> Result<ScreenResult> {
    let (store, dev) = (evaluator.store, &evaluator.plan.dev);
    let mentions = if full.has_folds() {
        system::gold(store, &[dev])?.iter().map(Vec::len).collect_vec()
    } else {
        let Answers { gold, predicted } = full.answers(store, dev)?;
        gold.iter()
            .zip(&predicted)
            .map(|(gold, found)| Counts::strict(gold, found).true_positives as usize)
            .collect()
    };
    let found = store.probabilities(&screen.id, &dev.texts)?;
    let threshold = ensemble::screen_threshold(&found, &mentions, recall);
    let passed =
        ensemble::passes(&found, threshold).filter(|&passes| passes).count() as f64 / found.texts() as f64;
    Ok(ScreenResult { run: screen.spec.name.clone(), threshold, passed })
}

/// The rival with the best strict F1 on held-out texts, and of equals the earliest.
fn best<'a>(evaluator: &Evaluator, slot: &Slot, runs: &HashMap<&str, &'a PlannedRun>) -> Result<Member<'a>> {
    let rivals =
        slot.candidates.iter().map(|rival| rival.runs.iter().map(|name| runs[&**name]).collect_vec());
    let mut rivals = rivals.collect_vec();
    let (mut winner, mut most) = (0, -1.0);
    if rivals.len() > 1 {
        System::mean(&rivals.concat())
            .held_out()
            .context("the rivals for `best` held out different texts")?;
        for (position, rival) in rivals.iter().enumerate() {
            let scores = evaluator.held_out_scores(&System::mean(rival))?;
            let f1 = scores.context("`best` needs labelled held-out texts")?.strict.f1;
            if f1 > most {
                (winner, most) = (position, f1);
            }
        }
    }
    Ok(rivals.swap_remove(winner))
}

/// The best weights on held-out texts, and the cross-validated scores of searching for them.
/// The scores are behind any screen, which changes no weight.
fn searched(
    evaluator: &Evaluator,
    members: &[Member],
    search: &Search,
    threshold: Option<f32>,
    screen: Option<(f32, &PlannedRun)>,
) -> Result<(Vec<f64>, Scores)> {
    let (store, seed) = (evaluator.store, evaluator.plan.seed);
    let all = System { threshold, screen, ..System::mean(&members.concat()) };
    let splits = all.held_out().context("no texts to search on: the members held out different ones")?;
    evaluator.cached(("search", search, &splits), &all, || {
        let gold = system::gold(store, &splits)?;
        let mut loaded: Vec<_> =
            members.iter().map(|member| held_out_probabilities(store, member)).try_collect()?;
        loaded.iter_mut().for_each(|member| member.decoder.override_threshold(threshold));
        let (loaded, parts) = (loaded.iter().collect_vec(), ensemble::cross_validation_parts(&gold, seed));
        let found = ensemble::search(&loaded, &gold, &parts, ensemble::trials(search, members.len(), seed))?;
        let mut predicted = found.cross_validated(&loaded, &parts)?;
        all.apply_screen(store, &evaluator.plan.dev.texts, &mut predicted)?;
        Ok((found.weights, evaluator.scores(&Answers { gold, predicted })))
    })
}

/// A run's probabilities for dev, or each fold's for its held-out part, end to end.
fn held_out_probabilities(store: &Store, member: &Member) -> Result<WordProbabilities> {
    let runs = member.iter().sorted_by_key(|run| fold(run));
    let mut parts = runs.map(|run| store.probabilities(&run.id, &run.validation.texts));
    let mut all = parts.next().context("a member has no runs")??;
    for part in parts {
        let part = part?;
        ensure!(part.tags == all.tags, "the folds of \"{}\" have different labels", member[0].spec.cell);
        (0..part.texts()).for_each(|text| all.push(part.words_of(text), part.values_of(text)));
    }
    Ok(all)
}

/// Shares each member's weight among its runs. Where members are of one size, the figures stay as given.
fn spread<'a>(weights: &[f64], members: &[Member<'a>]) -> Vec<(f64, &'a PlannedRun)> {
    let fewest = members.iter().map(Vec::len).min().unwrap_or(1) as f64;
    let shared =
        weights.iter().zip(members).map(|(weight, runs)| (weight * (fewest / runs.len() as f64), runs));
    shared.flat_map(|(weight, runs)| runs.iter().map(move |&run| (weight, run))).collect()
}
