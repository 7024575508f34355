//! Tells a bad GPU from a run that no GPU can take.
//!
//! A rank whose GPU fails gets no more work, and another rank tries its task. If that task keeps failing,
//! the run was the cause: it is recorded as failed, and its ranks come back.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::graph::Task;

/// A task that has failed on this many GPUs is tried on no more.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub task: Task,
    pub ranks: Vec<usize>,
    pub cause: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Retirement {
    /// The ranks whose GPUs worked when the job began.
    sound: Vec<usize>,
    /// The fewest ranks that a task can run on.
    width: usize,
    pub faults: Vec<Fault>,
}

impl Retirement {
    pub fn new(sound: Vec<usize>, width: usize) -> Self {
        Self { sound, width, faults: Vec::new() }
    }

    /// The ranks that get work. If too few are left, all do, so that the job never ends with runs untried.
    pub fn working(&self) -> Vec<usize> {
        let is_trusted = |rank: &usize| self.faults.iter().all(|fault| !fault.ranks.contains(rank));
        let trusted = self.sound.iter().copied().filter(is_trusted).collect_vec();
        if trusted.len() >= self.width { trusted } else { self.sound.clone() }
    }

    /// The ranks on which `task` has failed.
    pub fn tried(&self, task: &Task) -> Vec<usize> {
        self.faults.iter().filter(|fault| fault.task == *task).flat_map(|fault| fault.ranks.clone()).collect()
    }

    /// If the unfinished `task` is to be tried no more, this clears its ranks and gives the last cause.
    pub fn give_up(&mut self, task: &Task) -> Option<String> {
        let faults = self.faults.iter().filter(|fault| fault.task == *task).collect_vec();
        let (cause, tried) = (faults.last()?.cause.clone(), self.tried(task));
        let untried = self.working().iter().filter(|rank| !tried.contains(rank)).count();
        (faults.len() >= ATTEMPTS || untried < self.width).then(|| {
            self.faults.retain(|fault| fault.task != *task);
            cause
        })
    }
}
