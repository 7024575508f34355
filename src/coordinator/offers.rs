//! The graph's ready tasks, with the sizes that the schedule needs.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cost::Load;
use super::graph::{Graph, Ready, Task};
use super::schedule::{Pending, Scheduler};

/// A finished run that has only to predict counts as this share of its training.
const PREDICTING: f64 = 0.05;
/// Only the rows of the word table that the texts use have gradients. Few corpora use more.
const ROWS_USED: usize = 30_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    pub task: Task,
    pub pending: Pending,
    /// The share of its run that was trained before.
    pub head_start: f64,
}

#[derive(Clone, Copy)]
pub struct Sizer<'a> {
    graph: Graph<'a>,
    subtokens_per_text: f64,
}

impl<'a> Sizer<'a> {
    pub fn new(graph: Graph<'a>) -> Self {
        let documents = &graph.experiment.data.documents;
        let bytes: usize = documents.iter().map(|document| document.text.len()).sum();
        // A subtoken is about four bytes, and two more frame each text.
        Self { graph, subtokens_per_text: bytes as f64 / documents.len().max(1) as f64 / 4.0 + 2.0 }
    }

    /// The size of `share` of the task's run.
    pub fn load(self, task: &Task, share: f64) -> Load {
        let (experiment, spec) = (self.graph.experiment, &self.graph.run(task).spec);
        let (base, texts) = (experiment.models.of(&spec.settings), spec.settings.batch_size);
        let (tables, weights) = base.weights(experiment.data.tags(spec).count());
        let (layers, width) =
            base.pretrained().map_or((0, 0), |base| (base.architecture.layers, base.architecture.width));
        Load {
            steps: share * experiment.cost(spec) / weights.max(1) as f64 / texts as f64,
            texts,
            subtokens: self.subtokens_per_text * texts as f64,
            layers: layers as f64,
            weights: weights as f64,
            gradients: (weights + tables.min((ROWS_USED * width) as u64)) as f64,
        }
    }

    /// The sizes of the tasks that wait for others.
    pub fn waiting(self, ready: &Ready) -> Vec<Load> {
        let tasks = ready.undone.iter().filter(|(_, inputs)| !inputs.is_empty()).flat_map(|(task, _)| task);
        tasks.map(|task| self.load(task, self.graph.share(task))).collect()
    }

    /// A run that this job has `worked_on` has paused by plan, and may go on at any width.
    pub fn offers(
        self,
        ready: Ready,
        scheduler: &Scheduler,
        worked_on: &BTreeSet<usize>,
    ) -> Result<Vec<Offer>> {
        let graph = self.graph;
        let undone = ready.undone.iter().map(|(task, inputs)| {
            (
                task.filter(|_| !inputs.is_empty()).map(|task| self.load(&task, graph.share(&task))),
                &inputs[..],
            )
        });
        let tails = scheduler.tails(&undone.collect_vec());
        let tails: HashMap<_, _> = ready.undone.iter().map(|(task, _)| *task).zip(tails).collect();
        let offer = |task: Task| {
            let state = graph.state(&task)?;
            let head_start = graph.share(&Task { epochs: state.epochs().len(), ..task });
            let share =
                if state.record.is_some() { PREDICTING } else { (graph.share(&task) - head_start).max(0.0) };
            let pending = Pending {
                load: self.load(&task, share),
                tail: tails[&Some(task)],
                stopped_at: state.width().filter(|_| !worked_on.contains(&task.run)),
            };
            Ok(Offer { task, pending, head_start })
        };
        ready.tasks.into_iter().map(offer).collect()
    }

    /// How much of a task that is under way is still to do, by its last report.
    pub fn share_left(self, Offer { task, head_start, .. }: &Offer) -> f64 {
        let (store, run, goal) = (self.graph.store, &self.graph.run(task).id, self.graph.share(task));
        let share = match store.progress(run) {
            _ if store.is_finished(run) => goal,
            Some(progress) => progress.step as f64 / progress.steps.max(1) as f64,
            None => *head_start,
        };
        if goal > *head_start { ((goal - share) / (goal - head_start)).clamp(0.0, 1.0) } else { 1.0 }
    }
}
