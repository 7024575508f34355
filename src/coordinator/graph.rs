//! The plan as a graph of work. An item is ready as soon as its own inputs are done.
//!
//! The graph is a function of the store and keeps no state, so every job and group sees the same one.
//! It unfolds as results arrive: a cut of halving, for one, decides which runs train on.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Experiment;
use crate::digest::Digest;
use crate::selection::{Allowance, RunState, Selector};
use crate::store::{Plan, PlannedRun, Store};

/// What a group of ranks does with one run: train it, and once it has finished, store its predictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Task {
    /// The run's position in the plan.
    pub run: usize,
    /// How far to train it.
    pub epochs: usize,
    /// Whether it also predicts the texts that students learn from.
    pub teaches: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item<'a> {
    Task(Task),
    /// The next cut of this sweep's halving.
    Cut(&'a str),
    /// This run or ensemble has been fitted, and has predicted the texts that students learn from.
    Teacher(&'a str),
    /// What the run at this position gets from its `init` or `refit` is known.
    Source(usize),
}

/// The tasks that can start now.
#[derive(Default, Serialize, Deserialize)]
pub struct Ready {
    /// At most one for each id, in the order of the plan.
    pub tasks: Vec<Task>,
    /// Whether other work waits for its inputs.
    pub has_more: bool,
    /// Every task and decision that is not done, after its inputs and with their positions here.
    pub undone: Vec<(Option<Task>, Vec<usize>)>,
}

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub experiment: &'a Experiment,
    pub plan: &'a Plan,
    pub store: &'a Store,
}

impl<'a> Graph<'a> {
    /// What can be done now towards the `wanted` runs. No other run is trained, and none that has `failed` is tried.
    pub fn ready(self, wanted: impl Fn(&PlannedRun) -> bool, failed: &BTreeSet<Digest>) -> Result<Ready> {
        let Self { plan, store, .. } = self;
        let depends = |run: &PlannedRun| run.spec.settings.teacher.is_some() || !run.spec.sources.is_empty();
        // A run that failed may yet be trained and win a cut, so what depends on its sweep waits for it.
        let selector =
            plan.runs.iter().any(depends).then(|| RunState::all(store, plan, |_, _| false)).transpose()?;
        let mut walk = Walk {
            graph: self,
            states: RunState::all(store, plan, |run, _| failed.contains(&run.id))?,
            selector: Selector::given(store, plan, selector.unwrap_or_default()),
            positions: plan.runs.iter().enumerate().map(|(at, run)| (&*run.spec.name, at)).collect(),
            done: HashMap::new(),
            ready: Vec::new(),
            has_more: false,
            undone: Vec::new(),
            undone_at: HashMap::new(),
        };
        for run in plan.runs.iter().positions(&wanted) {
            walk.visit(Item::Task(walk.whole(run, false)))?;
        }
        let is_allowed = |task: &Task| {
            let run = self.run(task);
            !failed.contains(&run.id) && (wanted(run) || walk.states[task.run].record.is_some())
        };
        let tasks = walk.ready.iter().copied().filter(is_allowed);
        let tasks = tasks.sorted_by_key(|task| (Reverse((task.teaches, task.epochs)), task.run));
        let tasks = tasks.unique_by(|task| &self.run(task).id).sorted_by_key(|task| task.run);
        Ok(Ready { tasks: tasks.collect(), has_more: walk.has_more, undone: walk.undone })
    }

    pub fn run(self, task: &Task) -> &'a PlannedRun {
        &self.plan.runs[task.run]
    }

    /// The share of its run's epochs that `task` asks for.
    pub fn share(self, task: &Task) -> f64 {
        task.epochs as f64 / f64::from(self.run(task).spec.settings.epochs)
    }

    pub fn state(self, task: &Task) -> Result<RunState> {
        RunState::of(self.store, self.plan, self.run(task))
    }

    pub fn is_done(self, task: &Task, state: &RunState) -> bool {
        let distilled = &self.experiment.data.distilled.split;
        match state.record {
            Some(_) => {
                state.is_complete()
                    && (!task.teaches
                        || self
                            .store
                            .has_probabilities(&self.run(task).id, distilled.key(&self.run(task).spec)))
            }
            None => self.share(task) < 1.0 && state.epochs().len() >= task.epochs,
        }
    }
}

/// One search of the graph, from the wanted runs back through their inputs.
struct Walk<'a> {
    graph: Graph<'a>,
    states: Vec<RunState>,
    selector: Selector<'a>,
    positions: HashMap<&'a str, usize>,
    done: HashMap<Item<'a>, bool>,
    ready: Vec<Task>,
    has_more: bool,
    undone: Vec<(Option<Task>, Vec<usize>)>,
    undone_at: HashMap<Item<'a>, usize>,
}

impl<'a> Walk<'a> {
    /// Says whether `item` is done. If it is not, this collects the ready tasks that it needs.
    fn visit(&mut self, item: Item<'a>) -> Result<bool> {
        if let Some(&done) = self.done.get(&item) {
            return Ok(done);
        }
        let is_done = matches!(item, Item::Task(task) if self.graph.is_done(&task, &self.states[task.run]));
        self.done.insert(item, is_done);
        if is_done {
            return Ok(true);
        }
        let (inputs, are_all_known) = self.inputs(item)?;
        let mut has_inputs = are_all_known;
        for &input in &inputs {
            has_inputs &= self.visit(input)?;
        }
        match item {
            _ if !has_inputs => self.has_more = true,
            Item::Task(task) => self.ready.push(task),
            // These need no ranks.
            Item::Cut(_) | Item::Teacher(_) | Item::Source(_) => _ = self.done.insert(item, true),
        }
        if !self.done[&item] {
            let inputs = inputs.iter().filter_map(|input| self.undone_at.get(input).copied()).collect();
            self.undone_at.insert(item, self.undone.len());
            self.undone.push((if let Item::Task(task) = item { Some(task) } else { None }, inputs));
        }
        Ok(self.done[&item])
    }

    /// What `item` needs, and whether that is all: some inputs are known only once others are done.
    fn inputs(&self, item: Item<'a>) -> Result<(Vec<Item<'a>>, bool)> {
        let runs = &self.graph.plan.runs;
        Ok(match item {
            Item::Task(Task { run, .. }) if self.states[run].record.is_some() => (Vec::new(), true),
            Item::Task(Task { run, epochs, .. }) => {
                let spec = &runs[run].spec;
                let is_cut = matches!(self.states[run].allowance, Allowance::Until(cut) if cut < epochs);
                let cut = is_cut.then_some(Item::Cut(&spec.sweep));
                let (teacher, source) =
                    (spec.settings.teacher.as_deref().map(Item::Teacher), Item::Source(run));
                (
                    cut.into_iter()
                        .chain(teacher)
                        .chain((!spec.sources.is_empty()).then_some(source))
                        .collect(),
                    true,
                )
            }
            Item::Cut(sweep) => {
                let contender = |run: usize| match self.states[run].allowance {
                    Allowance::Until(epochs) => Some(Item::Task(Task { run, epochs, teaches: false })),
                    _ => None,
                };
                (runs.iter().positions(|run| run.spec.sweep == sweep).filter_map(contender).collect(), false)
            }
            Item::Source(run) => {
                let missing = self.selector.missing_sources(&runs[run].spec);
                let tasks = missing.iter().map(|name| Item::Task(self.whole(self.positions[name], false)));
                (tasks.collect(), missing.is_empty())
            }
            Item::Teacher(name) => {
                let mut members = self.selector.missing(name);
                let is_fitted = members.is_empty();
                if is_fitted {
                    members = self.selector.named(name)?.models().map(|run| &*run.spec.name).collect();
                }
                let task = |name: &str| Item::Task(self.whole(self.positions[name], is_fitted));
                (members.into_iter().map(task).collect(), is_fitted)
            }
        })
    }

    /// The task of training a run as far as it will ever go.
    fn whole(&self, run: usize, teaches: bool) -> Task {
        let epochs = match self.states[run].allowance {
            Allowance::Dropped(cut) => cut,
            _ => self.graph.plan.runs[run].spec.settings.epochs as usize,
        };
        Task { run, epochs, teaches }
    }
}
