//! How an ensemble's runs form its members.

use std::hash::Hash;

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::{EnsembleSpec, Part, Recipe, RunSpec};

/// The rivals for one member's place in an ensemble: one, unless it has `best`. Each is a run, or a cell's folds.
pub type Rivals<'a> = Vec<Vec<&'a RunSpec>>;

impl EnsembleSpec {
    /// Groups this ensemble's `runs` into members, in order of first appearance.
    ///
    /// Under `best`, a bootstrap's rivals are the runs on the same sample.
    pub fn members<'a>(&self, runs: &[&'a RunSpec]) -> Vec<Rivals<'a>> {
        let has_rare = runs.iter().any(|run| run.settings.recipe == Recipe::Rare);
        let candidates = grouped(runs.iter().copied(), |run| run.member_name());
        match self.best.is_empty() {
            true => candidates.into_iter().map(|candidate| vec![candidate]).collect(),
            false => grouped(candidates, |runs| self.shared_by_rivals(runs[0], has_rare)),
        }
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

impl RunSpec {
    /// Its own name or, for a fold, its cell's.
    pub fn member_name(&self) -> &str {
        if self.part.fold().is_some() { &self.cell } else { &self.name }
    }
}

/// Groups items by key, in order of first appearance.
fn grouped<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let groups = items.into_iter().enumerate().into_group_map_by(|(_, item)| key(item));
    let groups = groups.into_values().sorted_by_key(|group| group[0].0);
    groups.map(|group| group.into_iter().map(|(_, item)| item).collect()).collect()
}
