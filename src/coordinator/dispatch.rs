//! Hands the graph's tasks to groups of ranks, until none is left.
//!
//! No rank is spent on coordinating. The store's claims are the queue: a group that comes free
//! claims the first run that nobody has, which also keeps two jobs from training the same run.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::Eta;
use super::graph::{Graph, Ready, Task};
use super::schedule::{self, Pending, Queue};
use super::worker::{Assignment, Event, Worker};
use crate::cluster::{Exchange, Group, GroupError};
use crate::digest::Digest;
use crate::ensemble::Ensemble;
use crate::store::{Claim, PlannedRun};

/// One rank's part in a job.
pub(super) struct Dispatcher<'a> {
    pub world: &'a Group,
    pub graph: Graph<'a>,
    pub worker: Worker<'a>,
    pub wanted: &'a dyn Fn(&PlannedRun) -> bool,
    /// `None` leaves it to the schedule.
    pub ranks_per_run: Option<usize>,
    /// Gets each run's name and events.
    pub listen: &'a mut dyn FnMut(&str, Event),
    /// The runs that have failed in earlier rounds.
    pub failed: BTreeSet<Digest>,
    /// The claims of those that have failed in this round. They are held, or every group would try them.
    pub failures: Vec<Claim>,
}

impl Dispatcher<'_> {
    /// Returns the runs that failed, or `None` if interrupted. Collective.
    ///
    /// Each round begins when all ranks are free, and chooses the widths of groups. If another job
    /// holds some runs, this waits, and takes over any that the other job drops.
    pub fn run(mut self) -> Result<Option<BTreeSet<Digest>>> {
        let (world, graph) = (self.world, self.graph);
        let (mut exchanges, mut offered, mut is_waiting) = (BTreeMap::new(), HashSet::new(), false);
        loop {
            let (ready, queues) = self.worker.interrupt.may_abandon(|| world.lead(|| self.next_round()))?;
            let known = offered.len();
            offered.extend(ready.tasks.iter().map(|(task, _)| *task));
            let was_waiting = std::mem::replace(&mut is_waiting, offered.len() == known);
            if queues.is_empty() {
                return Ok(Some(self.failed));
            } else if self.worker.interrupt.requested_in(world)? {
                return Ok(None);
            } else if is_waiting {
                if !was_waiting && world.leads() {
                    tracing::info!("waiting for another job that is training the remaining runs");
                }
                sleep(Duration::from_millis(500));
            } else if world.leads() {
                let work = ready.tasks.iter().map(|(task, _)| (task.run, self.cost(task), graph.share(task)));
                let eta = Eta::new(graph.store, graph.plan, work);
                (self.listen)(&graph.plan.name, Event::Queued(Box::new(eta)));
            }
            // All groups form now, so that no rank waits for the whole world between queues.
            let narrowest = ready.has_more.then(|| self.ranks_per_run.unwrap_or(1));
            for width in queues.iter().map(|queue| queue.width).chain(narrowest) {
                if let Entry::Vacant(slot) = exchanges.entry(width) {
                    slot.insert(Exchange::new(world.split(width), self.worker.device)?);
                }
            }
            for queue in queues.iter().filter(|queue| exchanges[&queue.width].group.size() == queue.width) {
                for &position in &queue.runs {
                    self.attempt(&ready.tasks[position], &exchanges[&queue.width])?;
                }
            }
            if let Some(exchange) = narrowest.map(|width| &exchanges[&width]) {
                while let Some(task) =
                    exchange.group.lead(|| self.follow_up(&offered, exchange.group.size()))?
                {
                    self.attempt(&task, exchange)?;
                }
            }
            let failed =
                world.gather(Vec::from_iter(self.failures.iter().map(|claim| claim.run().clone())))?;
            self.failed.extend(failed.into_iter().flatten());
            self.failures.clear();
        }
    }

    fn cost(&self, task: &Task) -> f64 {
        self.graph.experiment.cost(&self.graph.run(task).spec) * self.graph.share(task)
    }

    /// The work that can be done now, and queues of positions in it.
    fn next_round(&self) -> Result<(Ready, Vec<Queue>)> {
        let (ready, mut pending) = (self.graph.ready(self.wanted, &self.failed)?, Vec::new());
        for (position, (task, _)) in ready.tasks.iter().enumerate() {
            let state = self.graph.state(task)?;
            pending.push(Pending {
                run: position,
                cost: self.cost(task) * if state.record.is_some() { 0.05 } else { 1.0 },
                widest: self.graph.run(task).spec.settings.batch_size,
                started_at: state.width(),
            });
        }
        Ok((ready, schedule::queues(pending, self.world.size(), self.ranks_per_run)))
    }

    /// While other groups are busy, waits for a task that has become ready since the round began.
    ///
    /// `None` once they are all free, so that the next round can give the remaining runs wider groups.
    fn follow_up(
        &self,
        offered: &HashSet<Task>,
        width: usize,
    ) -> Result<Option<(Task, Option<Ensemble<Digest>>)>> {
        let (graph, store) = (self.graph, self.graph.store);
        let is_busy = |run: &Digest| store.is_claimed(run) && store.failure(run).is_none();
        while !self.worker.interrupt.requested() {
            let (ready, mut busy, mut next) = (graph.ready(self.wanted, &self.failed)?, Vec::new(), None);
            for (task, teacher) in ready.tasks {
                let (run, state) = (&graph.run(&task).id, graph.state(&task)?);
                let fits = self.ranks_per_run.is_some() || state.width().is_none_or(|began| began == width);
                if is_busy(run) {
                    busy.push(run);
                } else if fits && !offered.contains(&task) && !store.is_claimed(run) {
                    next.get_or_insert((task, teacher));
                }
            }
            if busy.is_empty() || next.is_some() || !ready.has_more {
                return Ok(next.filter(|_| !busy.is_empty()));
            }
            while busy.iter().all(|run| is_busy(run)) && !self.worker.interrupt.requested() {
                sleep(Duration::from_millis(10 * self.world.size() as u64));
            }
        }
        Ok(None)
    }

    /// Carries out a task, unless it is done or another group has its run.
    fn attempt(
        &mut self,
        (task, teacher): &(Task, Option<Ensemble<Digest>>),
        exchange: &Exchange,
    ) -> Result<()> {
        let (graph, group, run) = (self.graph, &exchange.group, self.graph.run(task));
        let is_done = || graph.state(task).map(|state| graph.is_done(task, &state));
        let mut claim = None;
        if !self.worker.interrupt.requested_in(group)? && group.leads() && !is_done()? {
            claim = graph.store.claim(&run.id)?;
            // Its last holder may have done it a moment ago.
            if claim.is_some() && is_done()? {
                claim = None;
            }
        }
        if !group.gather(claim.is_some())?[0] {
            return Ok(());
        }
        let mut listen = |event: Event| (self.listen)(&run.spec.name, event);
        let assignment = Assignment { run, task, teacher: teacher.as_ref(), claim: claim.as_ref(), exchange };
        let Err(error) = self.worker.work(&assignment, &mut listen) else { return Ok(()) };
        // An error that one rank has alone leaves its group waiting, and a full disk would fail every run.
        if (group.size() > 1 && !error.is::<GroupError>()) || is_full_disk(&error) {
            return Err(error.context(format!("while working on {}", run.spec.name)));
        }
        if let Some(claim) = claim {
            let cause = format!("{error:#}");
            listen(Event::Failed(&cause));
            claim.save_failure(&cause)?;
            self.failures.push(claim);
        }
        Ok(())
    }
}

fn is_full_disk(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| {
        matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    })
}
