//! A run or an ensemble as weighted runs, and what it predicts from their stored probabilities.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::{Results, RunState};
use crate::corpus::Mention;
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::ensemble::{self, Predictions};
use crate::manifest::{Method, Part};
use crate::store::{Matches, Plan, PlannedRun, Split, Store};

/// Whatever has a row in the tables. A run is a mean of one.
#[derive(Clone, Debug)]
pub struct System<'a> {
    pub method: Method,
    /// Without those that a weight of zero drops.
    pub members: Vec<(f64, &'a PlannedRun)>,
    /// In place of the members' own.
    pub threshold: Option<f32>,
    /// A cascade's, with its threshold.
    pub screen: Option<(f32, &'a PlannedRun)>,
}

/// The gold and the predicted mentions of the same texts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answers {
    pub gold: Vec<Vec<Mention>>,
    pub predicted: Vec<Vec<Mention>>,
}

impl Answers {
    /// What the lexicon alone finds on test, or else on dev. `None` without one, or without labels.
    pub fn of_dictionary(store: &Store, plan: &Plan, on_test: bool) -> Result<Option<Self>> {
        let Some(Matches { dev, test }) = &plan.dictionary else { return Ok(None) };
        let found = if on_test { plan.test.as_ref().zip(test.as_ref()) } else { Some((&plan.dev, dev)) };
        found
            .map(|(split, found)| Ok(Self { gold: gold(store, &[split])?, predicted: store.gold(found)? }))
            .transpose()
    }
}

impl<'a> System<'a> {
    pub fn new(method: Method, members: impl IntoIterator<Item = (f64, &'a PlannedRun)>) -> Self {
        Self {
            method,
            members: members.into_iter().filter(|(weight, _)| *weight > 0.0).collect(),
            threshold: None,
            screen: None,
        }
    }

    /// The members, and any screen.
    pub fn runs(&self) -> impl Iterator<Item = &'a PlannedRun> {
        self.members.iter().map(|&(_, run)| run).chain(self.screen.map(|(_, run)| run))
    }

    /// All besides its runs that settles what it predicts.
    pub fn rule(&self) -> (Method, Vec<f64>, [Option<f32>; 2]) {
        let weights = self.members.iter().map(|(weight, _)| *weight).collect();
        (self.method, weights, [self.threshold, self.screen.map(|(threshold, _)| threshold)])
    }

    /// The plain mean of `runs`.
    pub fn mean(runs: &[&'a PlannedRun]) -> Self {
        Self::new(Method::Mean, runs.iter().map(|&run| (1.0, run)))
    }

    /// The finished run or complete ensemble of this name.
    pub fn named(name: &str, results: &Results, plan: &'a Plan) -> Result<Self> {
        let planned = |name: &str| {
            plan.runs.iter().find(|run| run.spec.name == name).with_context(|| format!("no run \"{name}\""))
        };
        match (results.run(name), results.ensemble(name)) {
            (Some(run), _) if run.state == RunState::Finished => Ok(Self::mean(&[planned(name)?])),
            (Some(run), _) if run.state == RunState::Dropped => {
                let problem = Diagnostic::new(format!("halving dropped the run \"{name}\""));
                Err(problem.help("without `halving`, `medspan run` trains it to the end").into())
            }
            (Some(_), _) => bail!("the run \"{name}\" has not finished"),
            (_, Some(ensemble)) if ensemble.complete => {
                let runs: Vec<_> = ensemble.members.iter().map(|name| planned(name)).try_collect()?;
                let screen = ensemble
                    .screen
                    .as_ref()
                    .map(|screen| planned(&screen.run).map(|run| (screen.threshold, run)));
                Ok(Self {
                    threshold: ensemble.threshold,
                    screen: screen.transpose()?,
                    ..Self::new(ensemble.method, ensemble.weights.iter().copied().zip(runs))
                })
            }
            (_, Some(ensemble)) => {
                bail!("the ensemble \"{name}\" is incomplete: it lacks {}", ensemble.missing.join(", "))
            }
            (None, None) => {
                let problem = Diagnostic::new(format!("there is no run or ensemble \"{name}\""));
                Err(problem.suggest(name, results.names()).into())
            }
        }
    }

    /// The texts that all members held out: dev, or their folds in order. `None` if they differ.
    pub fn held_out(&self) -> Option<Vec<&'a Split>> {
        let runs = self.runs().sorted_by_key(|run| fold(run));
        let cells = runs.map(|run| (&run.spec.cell, &run.validation)).into_group_map();
        cells.into_values().map(|splits| splits.into_iter().unique().collect_vec()).all_equal_value().ok()
    }

    /// Each split of [`Self::held_out`], with the members that held it out.
    pub fn held_out_parts(&self) -> Option<Vec<(&'a Split, Self)>> {
        let members = |split: &Split| {
            let members = self.members.iter().copied().filter(|(_, run)| run.validation == *split);
            Self { members: members.collect(), ..*self }
        };
        Some(self.held_out()?.into_iter().map(|split| (split, members(split))).collect())
    }

    /// The test texts, if this system, called `name`, can be scored on them.
    pub fn labelled_test(&self, name: &str, store: &Store, plan: &'a Plan) -> Result<&'a Split> {
        let test = plan.test.as_ref().filter(|test| test.gold.is_some());
        let test = test.context("the experiment was run without test labels")?;
        ensure!(self.has_predicted(store, &test.texts), "\"{name}\" has not predicted the test texts yet");
        Ok(test)
    }

    /// Whether any member is a fold, and so trained on dev.
    pub fn has_folds(&self) -> bool {
        self.members.iter().any(|(_, run)| fold(run).is_some())
    }

    /// Whether the store has every member's probabilities for these texts.
    pub fn has_predicted(&self, store: &Store, texts: &Digest) -> bool {
        self.runs().all(|run| store.has_probabilities(&run.id, texts))
    }

    /// What all the members predict together for these texts.
    pub fn predict(&self, store: &Store, texts: &Digest) -> Result<Predictions> {
        let mut loaded: Vec<_> =
            self.members.iter().map(|(_, run)| store.probabilities(&run.id, texts)).try_collect()?;
        loaded.iter_mut().for_each(|member| member.decoder.override_threshold(self.threshold));
        let weighted = self.members.iter().map(|(weight, _)| *weight).zip(&loaded).collect_vec();
        let mut found = ensemble::combine(self.method, &weighted)?;
        self.apply_screen(store, texts, &mut found)?;
        Ok(found)
    }

    /// Empties what was `found` in the texts that a cascade's screen does not pass on.
    pub(super) fn apply_screen<T>(&self, store: &Store, texts: &Digest, found: &mut [Vec<T>]) -> Result<()> {
        if let Some((threshold, screen)) = self.screen {
            let screen = store.probabilities(&screen.id, texts)?;
            let stopped =
                found.iter_mut().zip(ensemble::passes(&screen, threshold)).filter(|(_, passes)| !passes);
            stopped.for_each(|(mentions, _)| mentions.clear());
        }
        Ok(())
    }

    /// The answers of all members together on a labelled split.
    pub fn answers(&self, store: &Store, split: &Split) -> Result<Answers> {
        let gold = gold(store, &[split])?;
        let predicted = ensemble::mentions(self.predict(store, &split.texts)?);
        ensure!(gold.len() == predicted.len(), "the store's labels and predictions are of different texts");
        Ok(Answers { gold, predicted })
    }

    /// The answers on [`Self::held_out`], each text's from only the members that held it out.
    pub fn held_out_answers(&self, store: &Store) -> Result<Answers> {
        let mut all = Answers::default();
        for (split, members) in self.held_out_parts().context("the members held out different texts")? {
            let Answers { gold, predicted } = members.answers(store, split)?;
            all.gold.extend(gold);
            all.predicted.extend(predicted);
        }
        Ok(all)
    }
}

/// The gold mentions of splits, end to end.
pub(super) fn gold(store: &Store, splits: &[&Split]) -> Result<Vec<Vec<Mention>>> {
    let of = |split: &&Split| store.gold(split.gold.as_ref().context("the texts have no labels")?);
    splits.iter().map(of).flatten_ok().collect()
}

pub(super) fn fold(run: &PlannedRun) -> Option<u32> {
    if let Part::Fold(fold) = run.spec.part { Some(fold) } else { None }
}
