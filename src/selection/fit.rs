//! Fits an ensemble: chooses its members, weights and thresholds on held-out texts.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::stored::gold;
use super::{Allowance, Answers, Selector, Stage, StoredEnsemble};
use crate::diagnostic::Diagnostic;
use crate::ensemble::{self, Ensemble};
use crate::manifest::{EnsembleSpec, Method, Rivals, RunSpec, Screen, Search, Threshold};
use crate::score::{Counts, Scores};
use crate::store::{PlannedRun, Store};
use crate::text::WordProbabilities;

/// What has one weight in the manifest: one run, or the folds of a cell.
type Runs<'a> = Vec<&'a PlannedRun>;

pub struct Fit<'a> {
    pub ensemble: StoredEnsemble<'a>,
    /// If its weights were searched: the scores of each text under weights searched without it.
    pub cross_validated: Option<Scores>,
}

impl<'a> Selector<'a> {
    /// The finished run or complete ensemble of this name.
    pub fn named(&self, name: &str) -> Result<StoredEnsemble<'a>> {
        match (self.runs.get(name).map(|(run, state)| (*run, state.stage())), self.ensembles.get(name)) {
            (Some((run, Stage::Finished)), _) => Ok(Ensemble::mean([run])),
            (Some((_, Stage::Dropped)), _) => {
                let problem = Diagnostic::new(format!("halving dropped the run \"{name}\""));
                Err(problem.help("without `halving`, `medspan run` trains it to the end").into())
            }
            (Some(_), _) => bail!("the run \"{name}\" has not finished"),
            (_, Some(spec)) => Ok(self.fit(spec)?.ensemble),
            (None, None) => {
                let problem = Diagnostic::new(format!("there is no run or ensemble \"{name}\""));
                Err(problem.suggest(name, self.plan.names()).into())
            }
        }
    }

    /// The runs that must finish before the run or ensemble `name` can be used.
    pub fn missing(&self, name: &'a str) -> Vec<&'a str> {
        let is_finished = |name: &str| self.runs[name].1.stage() == Stage::Finished;
        let Some(spec) = self.ensembles.get(name) else {
            return Vec::from_iter((!is_finished(name)).then_some(name));
        };
        let needed = self.candidates(spec).into_iter().chain(spec.screen.as_ref().map(|screen| &*screen.run));
        needed.filter(|name| !self.is_ready(self.runs[name].0)).unique().collect()
    }

    /// The runs of `spec` that halving has not dropped, even if the store has those finished.
    /// If it has dropped them all, they are all returned, and the ensemble stays incomplete.
    pub fn candidates(&self, spec: &'a EnsembleSpec) -> Vec<&'a str> {
        let all = spec.runs.iter().map(String::as_str);
        let kept = all.clone().filter(|name| !matches!(self.runs[name].1.allowance, Allowance::Dropped(_)));
        if kept.clone().next().is_some() { kept.collect() } else { all.collect() }
    }

    pub fn fit(&self, spec: &'a EnsembleSpec) -> Result<Fit<'a>> {
        let (name, missing) = (&spec.name, self.missing(&spec.name));
        ensure!(missing.is_empty(), "the ensemble \"{name}\" is incomplete: it lacks {}", missing.join(", "));
        let rivals =
            spec.members(&self.candidates(spec).iter().map(|name| &self.runs[name].0.spec).collect_vec());
        let members: Vec<Runs> = rivals.iter().map(|rivals| self.best(rivals)).try_collect()?;
        let given = spec.weights.clone().unwrap_or_else(|| vec![1.0; members.len()]);
        ensure!(given.len() == members.len(), "`best` leaves {} members for its weights", members.len());

        let mut all = Ensemble::new(spec.method, given.iter().copied().zip(members.clone()));
        all.threshold = self.own_threshold(&all)?;
        let searched = spec.search.map(|search| self.search(&all, &search));
        let (weights, mut cross_validated) = searched.transpose()?.unzip();
        let mut ensemble = each_run(&all.with(weights.unwrap_or(given).into_iter().zip(members), None));
        if let Some(Screen { run, recall }) = &spec.screen {
            let screen = self.runs[&**run].0;
            let threshold = self.screen_threshold(&ensemble, screen, *recall)?;
            (ensemble.screen, ensemble.screen_threshold) = (Some(screen), threshold);
            (all.screen, all.screen_threshold) = (Some(vec![screen]), threshold);
            let search = spec.search.filter(|_| !ensemble.trains_on_dev());
            cross_validated = search.map(|search| self.search(&all, &search)).transpose()?.unzip().1;
        }
        Ok(Fit { ensemble, cross_validated })
    }

    /// The runs that `spec` uses or, until it can be fitted, those that no finished rival has beaten.
    pub(super) fn contenders(&self, spec: &'a EnsembleSpec) -> Result<Runs<'a>> {
        if self.missing(&spec.name).is_empty() {
            return Ok(self.fit(spec)?.ensemble.models().copied().collect());
        }
        let mut runs = Vec::from_iter(spec.screen.iter().map(|screen| self.runs[&*screen.run].0));
        for rivals in
            spec.members(&self.candidates(spec).iter().map(|name| &self.runs[name].0.spec).collect_vec())
        {
            let is_ready = |spec: &&RunSpec| self.is_ready(self.runs[&*spec.name].0);
            let (finished, open): (Rivals, Rivals) =
                rivals.into_iter().partition(|rival| rival.iter().all(is_ready));
            runs.extend(open.iter().flatten().map(|spec| self.runs[&*spec.name].0));
            runs.extend(if finished.is_empty() { Vec::new() } else { self.best(&finished)? });
        }
        Ok(runs)
    }

    /// The rival with the best strict F1 on held-out texts, and of equals the earliest.
    fn best(&self, rivals: &Rivals) -> Result<Runs<'a>> {
        let runs = |specs: &Vec<&RunSpec>| specs.iter().map(|spec| self.runs[&*spec.name].0).collect_vec();
        let mut rivals = rivals.iter().map(runs).collect_vec();
        if rivals.len() == 1 {
            return Ok(rivals.remove(0));
        }
        ensure!(Ensemble::mean(rivals.concat()).held_out().is_some(), "rivals held out different texts");
        let scores = rivals.iter().map(|rival| self.held_out_scores(&Ensemble::mean(rival.clone())));
        let scores: Vec<_> = scores.flatten_ok().try_collect()?;
        let winner = scores.iter().position_min_by(|a, b| b.strict.f1.total_cmp(&a.strict.f1));
        Ok(rivals.swap_remove(winner.context("`best` needs labelled held-out texts")?))
    }

    /// A mean is less sure of itself than its members, so where they chose thresholds it needs a lower one.
    ///
    /// `None` leaves it the mean of theirs: if there is only one, or they have no held-out texts in common.
    fn own_threshold(&self, ensemble: &Ensemble<Runs>) -> Result<Option<f32>> {
        let runs = Ensemble { method: Method::Weighted, ..each_run(ensemble) };
        let chooses = ensemble.method.averages()
            && ensemble.weighted().count() > 1
            && runs.models().any(|run| matches!(run.spec.settings.threshold, Threshold::Chosen(_)));
        let Some(splits) = runs.held_out().filter(|_| chooses) else { return Ok(None) };
        self.cached(("threshold", &splits), &runs, || {
            let mut mean = ensemble.blend(|member| held_out_probabilities(self.store, member))?;
            ensemble::choose_threshold(&mut mean, &gold(self.store, &splits)?);
            Ok(Some(mean.decoder.threshold))
        })
    }

    /// The best weights on held-out texts, and the cross-validated scores of searching for them.
    /// A screen changes those scores, but no weight.
    fn search(&self, ensemble: &Ensemble<Runs>, search: &Search) -> Result<(Vec<f64>, Scores)> {
        let (store, seed, runs) = (self.store, self.plan.seed, each_run(ensemble));
        let splits = runs.held_out().context("no texts to search on: the members held out different ones")?;
        self.cached(("search", search, &splits), &runs, || {
            let (gold, loaded) =
                (gold(store, &splits)?, ensemble.try_map(|runs| held_out_probabilities(store, runs))?);
            let parts = ensemble::cross_validation_parts(&gold, seed);
            let (_, members) = loaded.read(|member| Ok(member.clone()))?;
            let trials = ensemble::trials(search, members.len(), seed);
            // A search may outlast its job, so it saves how far it has got.
            let unscreened = runs.with(runs.weighted().map(|(weight, &run)| (weight, run)), None);
            let key = self.key(("trials", search, &splits), &unscreened);
            let (from, save) =
                (store.recall(&key).unwrap_or_default(), |state: &_| self.remember(&key, state));
            let found = ensemble::search_from(from, &Vec::from_iter(&members), &gold, &parts, trials, save)?;
            let predicted = found.cross_validated(&loaded, &parts)?;
            Ok((found.weights, self.scores(&Answers { gold, predicted })))
        })
    }

    /// Sets a screen for the mentions that `full` gets right on dev or, if it trained on dev, for all there.
    fn screen_threshold(&self, full: &StoredEnsemble, screen: &PlannedRun, recall: f64) -> Result<f32> {
        let (store, dev) = (self.store, &self.plan.dev);
        let mentions = if full.trains_on_dev() {
            gold(store, &[dev])?.iter().map(Vec::len).collect_vec()
        } else {
            let Answers { gold, predicted } = full.answers(store, dev)?;
            let counts = gold.iter().zip(&predicted).map(|(gold, found)| Counts::strict(gold, found));
            counts.map(|counts| counts.true_positives as usize).collect()
        };
        Ok(ensemble::screen_threshold(
            &store.probabilities(&screen.id, dev.key(&screen.spec))?,
            &mentions,
            recall,
        ))
    }
}

/// A run's probabilities for dev, or each fold's for its held-out part, end to end.
fn held_out_probabilities(store: &Store, member: &Runs) -> Result<WordProbabilities> {
    let runs = member.iter().sorted_by_key(|run| run.spec.part.fold());
    let mut parts = runs.map(|run| store.probabilities(&run.id, run.validation.key(&run.spec)));
    let mut all = parts.next().context("a member has no runs")??;
    for part in parts {
        let part = part?;
        ensure!(part.tags == all.tags, "the folds of \"{}\" have different labels", member[0].spec.cell);
        (0..part.texts()).for_each(|text| all.push(part.words_of(text), part.values_of(text)));
    }
    Ok(all)
}

/// Shares each member's weight among its runs. Where members are of one size, the figures stay as given.
fn each_run<'a>(ensemble: &Ensemble<Runs<'a>>) -> StoredEnsemble<'a> {
    let fewest = ensemble.members.iter().map(|member| member.model.len()).min().unwrap_or(1) as f64;
    let runs = ensemble.members.iter().flat_map(|member| {
        let share = member.weight * (fewest / member.model.len() as f64);
        member.model.iter().map(move |&run| (share, run))
    });
    ensemble.with(runs, ensemble.screen.as_ref().map(|runs| runs[0]))
}
