//! Runs that come from another sweep's: a transfer starts from its weights, and a refit from its best settings.

use std::collections::HashMap;

use itertools::Itertools;

use super::grid::{Cell, NamePart};
use super::node::{Node, shown};
use super::{Keep, Part, RunSpec, Settings, Threshold};
use crate::diagnostic::Diagnostic;

/// The runs of the sweep, cell or run `name`.
fn named<'a>(name: &str, runs: &[&'a RunSpec]) -> Result<Vec<&'a RunSpec>, Diagnostic> {
    let has_name =
        |run: &&RunSpec| [&run.sweep, &run.cell].into_iter().chain(&run.over_seeds).any(|own| own == name);
    let found = runs.iter().copied().filter(has_name).collect_vec();
    if found.is_empty() {
        let problem = Diagnostic::new(format!("there is no sweep or cell \"{}\"", shown(name)));
        return Err(problem.suggest(name, runs.iter().map(|run| &*run.sweep).unique()));
    }
    Ok(found)
}

/// The `candidates` whose results decide what a run of this `seed` gets. With no rival cells, those are its own seed's.
fn deciding(candidates: &[&RunSpec], seed: u64) -> Vec<String> {
    let is_one_cell = candidates.iter().map(|run| run.without_seed()).all_equal();
    let has_seed = candidates.iter().any(|run| run.settings.seed == seed);
    let deciding = candidates.iter().filter(|run| !(is_one_cell && has_seed) || run.settings.seed == seed);
    deciding.map(|run| run.name.clone()).collect()
}

/// One cell for each seed of the sweep that `sweep` refits. Its settings stand in until the best cell is known.
pub fn refit_cells(name: &str, sweep: &Node, runs: &[&RunSpec]) -> Result<Vec<Cell>, Diagnostic> {
    if let Some(other) = sweep.entries().iter().find(|entry| !matches!(&*entry.key, "name" | "refit")) {
        return Err(other
            .node
            .problem("does not go with `refit`")
            .help("a refit takes every setting from the best cell"));
    }
    let written = sweep.nearest("refit");
    let source = written.as_str().ok_or_else(|| written.problem("must be one name"))?;
    let candidates = named(source, runs).map_err(|problem| problem.at(written.location.clone()))?;
    let seeds = candidates.iter().map(|run| run.settings.seed).unique().collect_vec();
    let cell = |&seed: &u64| {
        let part = NamePart::of_seed(seed, seeds.len() > 1);
        let cell = if seeds.len() > 1 { format!("{name}-seed{seed}") } else { name.to_owned() };
        let run = RunSpec {
            name: cell.clone(),
            sweep: name.to_owned(),
            cell: cell.clone(),
            over_seeds: (seeds.len() > 1).then(|| name.to_owned()),
            axes: Vec::from_iter((seeds.len() > 1).then(|| "seed".to_owned())),
            settings: Settings {
                seed,
                init: None,
                teacher: None,
                ..candidates[0].settings.for_refit(source)
            },
            part: Part::TrainAndDev,
            sources: deciding(&candidates, seed),
        };
        Cell { name: cell, runs: vec![run], written: Vec::new(), parts: vec![part] }
    };
    Ok(seeds.iter().map(cell).collect())
}

impl Settings {
    /// These settings with nothing left to choose, for training on train and dev.
    pub fn for_refit(&self, of: &str) -> Self {
        let (refit, threshold) = (Some(of.to_owned()), Threshold::Fixed(0.0));
        let whole = Self { folds: None, bootstraps: None, patience: None, halving: None, ..self.clone() };
        Self { refit, threshold, keep: Keep::Last, ..whole }
    }
}

/// The names of the runs among which `run` finds the weights of its `init`.
pub fn init_sources(run: &RunSpec, init: &str, runs: &[&RunSpec]) -> Result<Vec<String>, Diagnostic> {
    let refuse = |why: String, help: &str| {
        Err(Diagnostic::new(format!("\"{}\" cannot start from \"{init}\": {why}", run.cell)).help(help))
    };
    let (mut candidates, Settings { model, tokenizer, seed, .. }) = (named(init, runs)?, &run.settings);
    candidates.retain(|source| (&source.settings.model, &source.settings.tokenizer) == (model, tokenizer));
    let seeds = candidates.iter().map(|source| source.settings.seed).unique().collect_vec();
    if candidates.is_empty() {
        refuse(format!("that has no run of {model}"), "give both the same `model` and `tokenizer`")
    } else if candidates.iter().any(|source| source.part == Part::TrainAndDev) {
        refuse("a refit has trained on dev, where this run is scored".into(), "name the sweep that it refits")
    } else if candidates.iter().any(|source| source.part != Part::Whole) {
        refuse("that has several runs for each seed".into(), "name a sweep without `folds` or `bootstraps`")
    } else if seeds.len() > 1 && !seeds.contains(seed) {
        refuse(
            format!("that has no run with seed {seed}"),
            "give both the same seeds, or that sweep only one",
        )
    } else {
        Ok(deciding(&candidates, *seed))
    }
}

/// A run that needs its own result, through `sources` and the `teachers`' runs.
pub fn in_a_circle<'a>(runs: &'a [RunSpec], teachers: &HashMap<&str, Vec<String>>) -> Option<&'a RunSpec> {
    let needs = |run: &'a RunSpec| {
        let teacher = run.settings.teacher.as_deref().and_then(|name| teachers.get(name));
        run.sources.iter().chain(teacher.into_iter().flatten())
    };
    let mut waiting: HashMap<&String, &RunSpec> = runs.iter().map(|run| (&run.name, run)).collect();
    loop {
        let free = waiting.values().filter(|run| needs(run).all(|name| !waiting.contains_key(name)));
        match free.map(|run| &run.name).collect_vec() {
            free if free.is_empty() => {
                return runs
                    .iter()
                    .find(|run| waiting.contains_key(&run.name) && run.settings.init.is_some());
            }
            free => free.into_iter().for_each(|name| _ = waiting.remove(name)),
        }
    }
}
