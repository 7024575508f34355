//! An `[[ensemble]]` section: its runs found by name, and the checks that it can be built.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::node::{Node, shown};
use super::one_or_many::OneOrMany;
use super::{EnsembleSpec, Method, Part, Rivals, RunSpec, Search, setting_keys};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};

/// Runs whose predictions are combined. A member is a run, or the folds of one cell together.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnsembleSection {
    /// Names the ensemble in tables and commands.
    name: String,
    /// The names of sweeps, cells or runs.
    of: OneOrMany,
    /// How members' predictions are combined: "weighted", "mean" or "vote".
    method: Method,
    /// Fixed weights, one for each member. A zero drops the member.
    #[schemars(inner(range(min = 0, max = 1_000_000)))]
    weights: Option<Vec<f64>>,
    /// A seeded random search for the weights, on dev or out of fold.
    search: Option<Search>,
    /// A setting or a list of them. Of cells that differ only in these, the best alone is a member.
    #[serde(default)]
    best: OneOrMany,
}

/// The runs that each name of a sweep, a cell or a run stands for.
pub struct RunIndex<'a> {
    runs: &'a [RunSpec],
    by_name: HashMap<&'a str, Vec<&'a RunSpec>>,
}

impl<'a> RunIndex<'a> {
    pub fn new(runs: &'a [RunSpec]) -> Self {
        let named = runs.iter().flat_map(|run| names_of(run).map(move |name| (name, run)));
        Self { runs, by_name: named.into_group_map() }
    }

    /// Reads a section that fits the schema. Without a spec, it gives at least one problem.
    pub fn ensemble(&self, node: &Node) -> Result<EnsembleSpec, Vec<Diagnostic>> {
        let EnsembleSection { name, of, method, weights, search, best } =
            node.deserialize().map_err(|p| vec![p])?;
        let mut problems = Vec::new();
        let runs = self.find(&of, node.nearest("of"), &mut problems);
        for (key, item) in
            best.iter().zip(node.items_of("best")).filter(|(key, _)| !setting_keys().contains(key.as_str()))
        {
            problems.push(
                item.problem(format!("names no setting: {}", item.quoted())).suggest(key, setting_keys()),
            );
        }
        let names = runs.iter().map(|run| run.name.clone()).collect();
        let spec =
            EnsembleSpec { name, runs: names, best: best.to_vec(), method, weights, search, screen: None };
        if problems.is_empty() {
            let members = spec.members(&runs);
            problems.extend(check_weights(&spec, &runs, &members, node));
            problems.extend(check_words(&spec, &runs, &members, node));
            problems.extend(check_held_out(&spec, &runs, node));
        }
        problems.extend(check_method(&spec, node));
        if problems.is_empty() { Ok(spec) } else { Err(problems) }
    }

    fn find(&self, names: &[String], of: &Node, problems: &mut Vec<Diagnostic>) -> Vec<&'a RunSpec> {
        if names.is_empty() {
            problems.push(of.problem("is an empty list").help("name a sweep, a cell or a run"));
        }
        let mut runs = Vec::new();
        let mut seen = HashSet::new();
        for (name, item) in names.iter().zip(of.items()) {
            match self.by_name.get(name.as_str()) {
                Some(named) => {
                    if let Some(again) = named.iter().find(|run| !seen.insert(&run.name)) {
                        let problem = item.problem(format!("takes in the run \"{}\" twice", again.name));
                        problems.push(problem.help("name it once; `weights` can make it count for more"));
                    }
                    runs.extend(named);
                }
                None if problems.len() > MOST_SHOWN => break,
                None => problems.push(self.unknown(name, item)),
            }
        }
        runs
    }

    fn unknown(&self, name: &str, item: &Node) -> Diagnostic {
        let within = |run: &&RunSpec| name.strip_prefix(&run.sweep).is_some_and(|rest| rest.starts_with('-'));
        let near = self.runs.iter().filter(within).flat_map(names_of);
        let known = self.runs.iter().map(|run| run.sweep.as_str()).chain(near).unique();
        item.problem(format!("names no sweep, cell or run: \"{}\"", shown(name))).suggest(name, known)
    }
}

fn names_of(run: &RunSpec) -> impl Iterator<Item = &str> {
    [&run.sweep, &run.cell, &run.name].into_iter().map(String::as_str).dedup()
}

fn check_method(spec: &EnsembleSpec, node: &Node) -> Option<Diagnostic> {
    let needs_weighted =
        |key| node.nearest(key).problem("does not go with this `method`").help("use `method = \"weighted\"`");
    match (spec.method, &spec.weights, spec.search) {
        (Method::Weighted, None, None) => {
            Some(node.problem("needs `weights` or `search`").help("`search = {}` searches with the defaults"))
        }
        (Method::Weighted, Some(_), Some(_)) => {
            Some(node.problem("has both `weights` and `search`").help("remove one"))
        }
        (Method::Weighted, None, Some(Search { min, max, step, .. })) => {
            // The margin allows for decimal fractions: 0.3 - 0.2 is just under 0.1.
            (max - min < step * (1.0 - 1e-9)).then(|| {
                let problem = format!("has no two weights to choose from: min {min}, max {max}, step {step}");
                node.nearest("search").problem(problem).help("`max` must be at least `min` plus `step`")
            })
        }
        (Method::Mean | Method::Vote, _, Some(_)) => Some(needs_weighted("search")),
        (Method::Mean, Some(_), None) => Some(needs_weighted("weights")),
        _ => None,
    }
}

fn check_weights(
    spec: &EnsembleSpec,
    runs: &[&RunSpec],
    members: &[Rivals],
    node: &Node,
) -> Option<Diagnostic> {
    let (weights, node) = (spec.weights.as_ref()?, node.nearest("weights"));
    if let Some(run) = runs.iter().find(|run| run.settings.halving.is_some()) {
        let problem =
            node.problem(format!("cannot be fixed, as halving chooses the members from \"{}\"", run.sweep));
        return Some(problem.help("use `search`, or leave the weights equal"));
    }
    if weights.len() != members.len() {
        let member = |rivals: &Rivals| match rivals.as_slice() {
            [only] => only[0].member_name().to_owned(),
            rivals => format!("the best of {} and {} more", rivals[0][0].member_name(), rivals.len() - 1),
        };
        let rest = (members.len() > MOST_SHOWN).then(|| "…".to_owned());
        let names = members.iter().take(MOST_SHOWN).map(member).chain(rest).join(", ");
        let (needed, given) = (members.len(), weights.len());
        let problem = node.problem(format!("must have one weight for each member: {needed}, not {given}"));
        return Some(problem.help(format!("the members are {names}")));
    }
    let are_zeros = weights.iter().all(|&weight| weight == 0.0);
    are_zeros.then(|| node.problem("is all zeros, which drops every member"))
}

/// Probabilities are averaged word by word, so those averaged must have the same words.
fn check_words(
    spec: &EnsembleSpec,
    runs: &[&RunSpec],
    members: &[Rivals],
    node: &Node,
) -> Option<Diagnostic> {
    if !spec.method.averages() || members.len() < 2 {
        return None;
    }
    let rules = runs[0].settings.word_rules();
    let other = runs.iter().find(|run| run.settings.word_rules() != rules)?;
    let problem =
        format!("cannot average \"{}\" and \"{}\", which split words differently", runs[0].name, other.name);
    let help = "give them the same `cleaning`, `words`, `prefixes` and `infixes`, or use `method = \"vote\"`";
    Some(node.problem(problem).at(node.nearest("of").location.clone()).help(help))
}

/// Choosing needs texts that no member trained on: dev, or the same folds in full.
fn check_held_out(spec: &EnsembleSpec, runs: &[&RunSpec], node: &Node) -> Option<Diagnostic> {
    let chooser = if spec.search.is_some() { "search" } else { spec.best.first().map(|_| "best")? };
    let refuse =
        |why: String| node.nearest(chooser).problem(format!("has no held-out data to choose on: {why}"));
    if let Some(refit) = runs.iter().find(|run| run.part == Part::TrainAndDev) {
        return Some(refuse(format!("\"{}\" trains on dev", refit.cell)));
    }
    let folding = |run: &RunSpec| {
        run.settings.folds.map(|folds| (folds, run.settings.fold_by, run.settings.train.clone()))
    };
    if let Some(other) = runs.iter().find(|run| folding(run) != folding(runs[0])) {
        let problem = refuse(format!("\"{}\" and \"{}\" hold out different texts", runs[0].cell, other.cell));
        return Some(
            problem
                .help("give all members the same `folds`, `fold_by` and `train`, or give none of them folds"),
        );
    }
    let folds = runs[0].settings.folds? as usize;
    let counts = runs.iter().counts_by(|run| &run.cell);
    let cell = runs.iter().map(|run| &run.cell).find(|cell| counts[cell] < folds)?;
    let problem = refuse(format!("`of` has {} of the {folds} folds of \"{cell}\"", counts[cell]));
    Some(problem.help(format!("name the whole cell, \"{cell}\"")))
}
