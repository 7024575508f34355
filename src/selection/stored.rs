//! What an ensemble of stored runs predicts, from their stored probabilities.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::corpus::Mention;
use crate::ensemble::Ensemble;
use crate::manifest::Method;
use crate::store::{PlannedRun, Split, Store};

pub type StoredEnsemble<'a> = Ensemble<&'a PlannedRun>;

/// The gold and the predicted mentions of the same texts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answers {
    pub gold: Vec<Vec<Mention>>,
    pub predicted: Vec<Vec<Mention>>,
}

impl<'a> StoredEnsemble<'a> {
    /// Everything but its runs that decides what it predicts.
    pub fn rule(&self) -> (Method, Vec<f64>, [Option<f32>; 2]) {
        let weights = self.weighted().map(|(weight, _)| weight).collect();
        (self.method, weights, [self.threshold, self.screen.map(|_| self.screen_threshold)])
    }

    /// The texts that all members held out: dev, or their folds in order. `None` if they differ.
    pub fn held_out(&self) -> Option<Vec<&'a Split>> {
        let runs = self.models().copied().sorted_by_key(|run| run.spec.part.fold());
        let cells = runs.map(|run| (&run.spec.cell, &run.validation)).into_group_map();
        cells.into_values().map(|splits| splits.into_iter().unique().collect_vec()).all_equal_value().ok()
    }

    /// Each split of [`Self::held_out`], with the members that held it out.
    pub fn held_out_parts(&self) -> Option<Vec<(&'a Split, Self)>> {
        let members = |split: &Split| {
            let members = self.weighted().filter(|(_, run)| run.validation == *split);
            self.with(members.map(|(weight, &run)| (weight, run)), self.screen)
        };
        Some(self.held_out()?.into_iter().map(|split| (split, members(split))).collect())
    }

    /// Whether any member is a fold or a refit.
    pub fn trains_on_dev(&self) -> bool {
        self.weighted().any(|(_, run)| run.spec.part.trains_on_dev())
    }

    /// Whether the store has every member's probabilities for these texts.
    pub fn has_predicted(&self, store: &Store, split: &Split) -> bool {
        self.models().all(|run| store.has_probabilities(&run.id, split.key(&run.spec)))
    }

    /// The mentions that it finds in these texts.
    pub fn mentions(&self, store: &Store, split: &Split) -> Result<Vec<Vec<Mention>>> {
        let loaded = self.try_map(|run| store.probabilities(&run.id, split.key(&run.spec)))?;
        loaded.with(loaded.weighted(), loaded.screen.as_ref()).decode()
    }

    /// The answers of all members together on a labelled split.
    pub fn answers(&self, store: &Store, split: &Split) -> Result<Answers> {
        let gold = gold(store, &[split])?;
        let predicted = self.mentions(store, split)?;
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
