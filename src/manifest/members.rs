//! How an ensemble's runs form its members.

use std::collections::HashMap;
use std::hash::Hash;

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::{EnsembleSpec, Part, Recipe, RunSpec};

/// The place of one member in an ensemble, and so of one weight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The rivals for the place: one, unless the ensemble has `best`.
    pub candidates: Vec<Candidate>,
}

/// A run, or the folds of one cell together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The run's name, or for folds the cell's.
    pub name: String,
    pub runs: Vec<String>,
}

impl EnsembleSpec {
    /// Groups this ensemble's runs into members, in order of first appearance.
    ///
    /// `runs` may hold others too, in any order. Under `best`, a bootstrap's rivals are the runs on
    /// the same sample.
    pub fn slots(&self, runs: &[&RunSpec]) -> Vec<Slot> {
        let by_name: HashMap<&str, &RunSpec> = runs.iter().map(|run| (run.name.as_str(), *run)).collect();
        let own = self.runs.iter().filter_map(|name| by_name.get(name.as_str()).copied());
        let has_rare = own.clone().any(|run| run.settings.recipe == Recipe::Rare);
        let candidates = grouped(own, |run| candidate_name(run));
        let slots = match self.best.is_empty() {
            true => candidates.into_iter().map(|candidate| vec![candidate]).collect(),
            false => grouped(candidates, |runs| self.shared_by_rivals(runs[0], has_rare)),
        };
        let candidate = |runs: Vec<&RunSpec>| Candidate {
            name: candidate_name(runs[0]).to_owned(),
            runs: runs.iter().map(|run| run.name.clone()).collect(),
        };
        slots
            .into_iter()
            .map(|rivals| Slot { candidates: rivals.into_iter().map(candidate).collect() })
            .collect()
    }

    fn shared_by_rivals(&self, run: &RunSpec, has_rare: bool) -> (Map<String, Json>, Option<u32>) {
        let mut settings = run.settings.by_key();
        settings.retain(|key, _| !self.best.contains(key));
        if has_rare && self.best.iter().any(|key| key == "model") {
            // `rare` gives each model a rate of its own.
            settings.retain(|key, _| key != "learning_rate" || run.axes.contains(key));
        }
        if self.best.iter().any(|key| key == "recipe") {
            // Cells that differ in their recipe also differ in what it sets.
            // `rare` sets the rate, which parts the rivals of the other recipes.
            let counts = |recipe: &&Recipe| **recipe != Recipe::Rare || has_rare;
            let recipes = Recipe::value_variants()
                .iter()
                .filter(counts)
                .map(|recipe| recipe.settings().by_key())
                .collect_vec();
            settings.retain(|key, _| {
                run.axes.contains(key) || recipes.iter().map(|set| set.get(key)).all_equal()
            });
        }
        (settings, if let Part::Bootstrap(sample) = run.part { Some(sample) } else { None })
    }
}

fn candidate_name(run: &RunSpec) -> &str {
    if matches!(run.part, Part::Fold(_)) { &run.cell } else { &run.name }
}

/// Groups items by key, in order of first appearance.
fn grouped<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(item);
    }
    groups
}
