//! A sweep's grid: its settings gathered from every layer, counted, and expanded into runs.

use itertools::Itertools;
use serde_json::Value as Json;

use super::node::{Entry, Node, Value};
use super::schema::holds_list;
use super::{Part, Recipe, RunSpec, Settings, names};
use crate::diagnostic::{Diagnostic, Location};

/// The settings that every sweep shares. All of them fit the schema.
pub struct Layers<'a> {
    pub seed: Option<&'a Entry>,
    pub defaults: &'a [Entry],
    pub overrides: &'a [Entry],
}

/// One combination of a grid's values, and its folds or bootstraps.
pub struct Cell {
    pub name: String,
    pub runs: Vec<RunSpec>,
    /// The settings that the manifest gives, and where.
    pub written: Vec<(String, Location)>,
    /// One for each of those settings, in the order of names.
    pub parts: Vec<NamePart>,
}

/// What a setting adds to a cell's name if it is an axis.
pub struct NamePart {
    pub prefix: String,
    pub spellings: Vec<String>,
    pub is_axis: bool,
    /// It has one value, but is written as a list or given by `--set`.
    pub is_narrowed: bool,
}

impl NamePart {
    pub fn of_seed(seed: u64, is_axis: bool) -> Self {
        Self {
            prefix: "seed".to_owned(),
            spellings: vec![format!("seed{seed}")],
            is_axis,
            is_narrowed: !is_axis,
        }
    }
}

pub struct Grid<'a> {
    name: &'a str,
    sweep: &'a Node,
    /// In the manifest's order. Those with several values are the axes.
    settings: Vec<(&'a str, &'a [Node])>,
    /// The settings that are written as lists, or given by `--set`.
    listed: Vec<&'a str>,
}

impl<'a> Grid<'a> {
    pub fn new(name: &'a str, sweep: &'a Node, layers: &Layers<'a>) -> Self {
        let mut settings: Vec<(&str, &[Node])> = Vec::new();
        let own = sweep.entries().iter().filter(|entry| entry.key != "name");
        for entry in layers.seed.into_iter().chain(layers.defaults).chain(own) {
            settings.retain(|(key, _)| *key != entry.key);
            settings.push((&entry.key, values(entry)));
        }
        // The manifest's tokenizer belongs to the manifest's model.
        if layers.overrides.iter().any(|entry| entry.key == "model") {
            settings.retain(|(key, _)| *key != "tokenizer");
        }
        // An override takes its setting's place, so that names keep their order.
        for entry in layers.overrides {
            match settings.iter_mut().find(|(key, _)| *key == entry.key) {
                Some(setting) => setting.1 = values(entry),
                None => settings.push((&entry.key, values(entry))),
            }
        }
        let lists = layers.defaults.iter().chain(sweep.entries());
        let lists =
            lists.filter(|entry| matches!(entry.node.value, Value::List(_)) && !holds_list(&entry.key));
        Self {
            name,
            sweep,
            settings,
            listed: lists.chain(layers.overrides).map(|entry| &*entry.key).collect(),
        }
    }

    /// The number of runs, without making them.
    pub fn size(&self) -> u64 {
        let runs = |&(key, values): &(&str, &[Node])| match key {
            "folds" | "bootstraps" => values.iter().filter_map(|count| count.scalar()?.as_u64()).sum(),
            _ => values.len() as u64,
        };
        self.settings.iter().map(runs).fold(1, u64::saturating_mul)
    }

    /// What is wrong with the settings that no single value's range can show.
    pub fn problems(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        if self.values_of("model").is_empty() {
            let help = "name a hub model or a folder, here or in [defaults]";
            problems.push(self.sweep.problem("needs `model`").help(help));
        }
        if let (Some(_), Some(bootstraps)) =
            (self.values_of("folds").first(), self.values_of("bootstraps").first())
        {
            let problem = self.sweep.problem("has both `folds` and `bootstraps`");
            let location = bootstraps.location.clone().or(problem.location.clone());
            problems.push(problem.at(location).help("give each a sweep of its own"));
        }
        let empty = self.settings.iter().filter(|(_, values)| values.is_empty());
        problems.extend(empty.map(|(key, _)| self.sweep.problem(format!("has an empty list for `{key}`"))));
        if let Some(refit) = self.values_of("refit").first() {
            problems.push(refit.problem("must stand in a [[sweep]] of its own, beside only its `name`"));
        }
        for warmup in self.values_of("warmup") {
            if warmup.scalar().and_then(Json::as_f64).is_some_and(|steps| steps > 1.0 && steps.fract() != 0.0)
            {
                let problem = warmup.problem(format!("cannot be {}", warmup.quoted()));
                problems.push(problem.help("give a share of all steps below 1, or a whole number of steps"));
            }
        }
        problems
    }

    /// Expands the grid. The last axis varies fastest.
    pub fn cells(&self) -> Result<Vec<Cell>, Diagnostic> {
        let axes = self.settings.iter().filter(|(_, values)| values.len() > 1);
        let axes = axes.map(|(key, _)| key.to_string()).collect_vec();
        let choices = self.settings.iter().map(|&(key, values)| {
            let parts = names::axis_parts(key, &values.iter().map(Node::json).collect_vec());
            let choice = |(value, part)| Choice { key, value, part: (values.len() > 1).then_some(part) };
            values.iter().zip(parts).map(choice).collect_vec()
        });
        choices.multi_cartesian_product().map(|choices| self.cell(&choices, &axes)).collect()
    }

    fn cell(&self, choices: &[Choice], axes: &[String]) -> Result<Cell, Diagnostic> {
        let recipe = choices.iter().find(|choice| choice.key == "recipe");
        let recipe: Recipe = recipe.map(|choice| choice.value.deserialize()).transpose()?.unwrap_or_default();
        let mut settings = recipe.settings().by_key();
        if choices.iter().any(|choice| choice.key == "dropout") {
            // It overrides the recipe's rate for the head too.
            settings.remove("head_dropout");
        }
        settings.extend(choices.iter().map(|choice| (choice.key.to_owned(), choice.value.json())));
        let mut settings: Settings = serde_json::from_value(settings.into())
            .map_err(|error| self.sweep.problem(format!("is not valid: {error}")))?;

        // Each validation needs a step before it.
        settings.epochs = settings.steps.map_or(settings.epochs, |steps| settings.epochs.min(steps as u32));

        let name_without = |key: &str| {
            let parts =
                choices.iter().filter(|choice| choice.key != key).filter_map(|choice| choice.part.as_deref());
            [self.name].into_iter().chain(parts).join("-")
        };
        let name = name_without("");
        let over_seeds = Some(name_without("seed")).filter(|shorter| *shorter != name);
        let parts = match (settings.folds, settings.bootstraps) {
            (Some(folds), _) => (0..folds).map(Part::Fold).collect(),
            (_, Some(samples)) => (0..samples).map(Part::Bootstrap).collect(),
            _ => vec![Part::Whole],
        };
        let alone = axes.is_empty() && parts.len() == 1;
        let run = |part| RunSpec {
            name: if alone { name.clone() } else { names::of_run(&name, part) },
            sweep: self.name.to_owned(),
            cell: name.clone(),
            over_seeds: over_seeds.clone(),
            axes: axes.to_vec(),
            settings: settings.clone(),
            part,
            sources: Vec::new(),
        };
        let written =
            choices.iter().filter_map(|choice| Some((choice.key.to_owned(), choice.value.location.clone()?)));
        let name_part = |Choice { key, value, part }: &Choice| NamePart {
            prefix: names::prefix(key).to_owned(),
            spellings: part.clone().map_or_else(|| names::spellings(key, &value.json()), |part| vec![part]),
            is_axis: part.is_some(),
            is_narrowed: part.is_none() && self.listed.contains(key),
        };
        let (runs, written) = (parts.into_iter().map(run).collect(), written.collect());
        Ok(Cell { runs, written, parts: choices.iter().map(name_part).collect(), name })
    }

    fn values_of(&self, setting: &str) -> &'a [Node] {
        self.settings.iter().find(|(key, _)| *key == setting).map_or(&[], |(_, values)| values)
    }
}

/// A setting's value in one cell, and what that adds to the cell's name.
#[derive(Clone)]
struct Choice<'a> {
    key: &'a str,
    value: &'a Node,
    part: Option<String>,
}

fn values(Entry { key, node, .. }: &Entry) -> &[Node] {
    let nested = node.items().first().is_some_and(|first| matches!(first.value, Value::List(_)));
    if holds_list(key) && !nested { std::slice::from_ref(node) } else { node.items() }
}
