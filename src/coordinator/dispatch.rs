//! Hands the graph's tasks to groups of ranks, until none is left.
//!
//! No rank is spent on coordinating, and none waits for the whole job. A rank that comes free takes a turn at
//! the job's board, where it gives tasks to itself and to the other free ranks. Those form a group for that one
//! task. The store's claims keep two jobs from training the same run.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::thread::{self, Scope, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::board::{Board, BoardFiles, End, Order, Receipt, Trouble};
use super::cost::Rates;
use super::graph::{Graph, Task};
use super::offers::{Offer, Sizer};
use super::retirement::{Fault, Retirement};
use super::worker::{Assignment, Event, Worker};
use super::{Eta, Options, measure};
use crate::cluster::{Exchange, Group, GroupError, Interrupt, Seat, host};
use crate::digest::Digest;
use crate::store::PlannedRun;
use crate::torch::{cuda, is_device_fault};

/// The least time between two looks at the tasks that other jobs hold.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// One rank's part in a job.
pub(super) struct Dispatcher<'a> {
    pub world: &'a Group,
    pub seats: &'a [Seat],
    pub graph: Graph<'a>,
    pub sizer: Sizer<'a>,
    pub worker: Worker<'a>,
    pub wanted: &'a (dyn Fn(&PlannedRun) -> bool + Sync),
    pub options: &'a Options,
    pub files: BoardFiles<'a>,
    pub rates: Rates,
    /// Gets each run's name and events.
    pub listen: &'a mut dyn FnMut(&str, Event),
}

impl<'a> Dispatcher<'a> {
    /// Returns how the job ended, and the runs that failed. `sound` are the ranks whose devices work. Collective.
    pub fn run(mut self, sound: Vec<usize>) -> Result<(End, BTreeSet<Digest>)> {
        let (world, graph, wanted) = (self.world, self.graph, self.wanted);
        let ready = self.worker.interrupt.on_leader(world, || graph.ready(wanted, &BTreeSet::new()))?;
        let width = self.options.ranks_per_run.unwrap_or(1);
        let mut board = Board::new(Retirement::new(sound.clone(), width));
        let (has_work, to_measure) = world.lead(|| {
            let ready = ready.expect("the leader looked");
            let (scheduler, waiting) = (self.scheduler(&board, |_| 0.0), self.sizer.waiting(&ready));
            let offers = self.sizer.offers(ready, &scheduler, &BTreeSet::new())?;
            let pending = offers.iter().map(|offer| offer.pending).collect_vec();
            let largest =
                offers.iter().max_by(|a, b| a.pending.load.weights.total_cmp(&b.pending.load.weights));
            let to_measure = largest.filter(|_| scheduler.needs_rates(&pending, &waiting));
            Ok((largest.is_some(), to_measure.map(|offer| offer.task)))
        })?;
        if !has_work {
            return Ok((End::Finished, board.failed));
        } else if let Some(task) = to_measure
            && !self.worker.interrupt.requested_in(world)?
        {
            board.retirement = Retirement::new(self.measure(&task, sound)?, width);
        }
        world.agree(self.files.hand_in(world.rank(), None))?;
        world.lead(|| self.files.write(&board))?;
        thread::scope(|scope| {
            let board = self.serve(scope)?;
            if board.has_abandoned {
                Interrupt::abandon(world);
            }
            // Rank 0 removes the board when it leaves.
            world.gather(())?;
            if world.leads() {
                self.name_retired(&board);
            }
            Ok((board.end.expect("it has ended"), board.failed))
        })
    }

    /// Measures the rates with this task's model, and returns those of the `sound` ranks that still are. Collective.
    fn measure(&mut self, task: &Task, sound: Vec<usize>) -> Result<Vec<usize>> {
        let (world, device) = (self.world, self.worker.device);
        let settings = &self.graph.run(task).spec.settings;
        let own = sound.contains(&world.rank()).then(|| {
            let base = self.graph.experiment.models.of(settings).pretrained()?;
            measure::device_rates(&base.architecture, settings, device)
        });
        let (own, error) = match own.transpose() {
            Ok(own) => (own, None),
            Err(error) => (None, Some(error)),
        };
        self.rates = measure::job_rates(world, self.seats, own, device)?;
        let passed = world.gather(own.is_some())?.into_iter().positions(|passed| passed).collect_vec();
        // What fails on every rank is the model's fault, and its runs will say so.
        if passed.is_empty() {
            return Ok(sound);
        } else if let Some(error) = error {
            tracing::warn!("rank {} on {} takes no runs: {error:#}", world.rank(), host());
        } else if world.rank() == passed[0] {
            tracing::info!("{}", measure::describe(&self.rates));
        }
        Ok(passed)
    }

    /// Carries out this rank's orders and takes its turns, and returns the board once the job has ended.
    fn serve<'scope>(&mut self, scope: &'scope Scope<'scope, 'a>) -> Result<Board> {
        let (rank, ranks) = (self.world.rank(), self.world.size() as u32);
        let (mut last, mut shown, mut is_first) = (0, Vec::new(), self.world.leads());
        let (mut idle_since, mut next_look) = (Instant::now(), Instant::now());
        loop {
            let mut is_due = false;
            if let Some(board) = self.files.read()? {
                if board.end.is_some() {
                    return Ok(board);
                } else if self.world.leads() && board.shown != shown {
                    shown.clone_from(&board.shown);
                    self.show(&shown);
                }
                is_due = match board.order_of(rank) {
                    Some(order) if order.number > last => {
                        self.carry_out(order)?;
                        (last, idle_since) = (order.number, Instant::now());
                        continue;
                    }
                    // Its receipt has not been read yet.
                    Some(order) => order.ranks[0] == rank,
                    None => {
                        let keeps_watch = || (0..rank).all(|lower| board.order_of(lower).is_some());
                        is_first
                            || (self.worker.interrupt.requested() && !board.is_stopping)
                            || (board.has_rivals && Instant::now() >= next_look && keeps_watch())
                    }
                };
            }
            if is_due
                && let Some(_lock) = self.files.lock()?
                && let Some(mut board) = self.files.read()?
            {
                let began = Instant::now();
                if board.end.is_none() {
                    self.take_turn(&mut board, scope)?;
                    self.files.write(&board)?;
                }
                (is_first, next_look) = (false, Instant::now() + LOOK_EVERY.max(10 * began.elapsed()));
                continue;
            }
            // The more ranks there are, the less often each asks the file system.
            let least = Duration::from_millis(ranks.into());
            sleep((idle_since.elapsed() / 50).clamp(least, 10 * least).min(Duration::from_secs(1)));
        }
    }

    fn show(&mut self, tasks: &[Task]) {
        let graph = self.graph;
        let cost = |task: &Task| graph.experiment.cost(&graph.run(task).spec) * graph.share(task);
        let eta = Eta::new(
            graph.store,
            graph.plan,
            tasks.iter().map(|task| (task.run, cost(task), graph.share(task))),
        );
        (self.listen)(&graph.plan.name, Event::Queued(Box::new(eta)));
    }

    fn name_retired(&self, board: &Board) {
        for Fault { task, ranks, cause } in &board.retirement.faults {
            let (name, ranks) = (&self.graph.run(task).spec.name, ranks.iter().join(", "));
            tracing::warn!(
                "check the GPU of rank {ranks}, which was retired while working on {name}: {cause}"
            );
        }
    }

    /// Collective among the order's ranks.
    fn carry_out(&mut self, order: &Order) -> Result<()> {
        let exchange = Exchange::new(self.world.subgroup(&order.ranks), self.worker.device)?;
        let trouble = self.attempt(&order.offer, &exchange)?;
        let was_asked_to_stop = self.worker.interrupt.requested_in(&exchange.group)?;
        let leads = exchange.group.leads();
        exchange.close()?;
        if self.seats[self.world.rank()].shares_gpu {
            // Its neighbours may need the room. A GPU that cannot do this fails its next task, and retires then.
            let _ = cuda::release_memory(self.worker.device);
        }
        if leads {
            let receipt = Receipt { number: order.number, trouble, was_asked_to_stop };
            self.files.hand_in(self.world.rank(), Some(&receipt))?;
        }
        Ok(())
    }

    /// Carries out a task, unless it is done or another job has its run. Only the leader learns of trouble.
    fn attempt(&mut self, Offer { task, .. }: &Offer, exchange: &Exchange) -> Result<Option<Trouble>> {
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
            return Ok(None);
        }
        let mut listen = |event: Event| (self.listen)(&run.spec.name, event);
        let assignment = Assignment { run, task, claim: claim.as_ref(), exchange };
        let Err(error) = self.worker.work(&assignment, &mut listen) else { return Ok(None) };
        // An error that one rank has alone leaves its group waiting, and a full disk would fail every run.
        if (group.size() > 1 && !error.is::<GroupError>()) || is_full_disk(&error) {
            return Err(error.context(format!("while working on {}", run.spec.name)));
        }
        let (Some(claim), mut cause) = (claim, format!("{error:#}")) else { return Ok(None) };
        if is_device_fault(&error) {
            let named = error.downcast_ref().and_then(GroupError::rank);
            if group.size() == 1 {
                cause = format!("rank {} on {}: {cause}", self.world.rank(), host());
            }
            tracing::warn!("{} met a GPU's fault: {cause}", run.spec.name);
            let ranks = named.map_or_else(|| group.members().to_vec(), |rank| vec![rank]);
            return Ok(Some(Trouble::Gpu(Fault { task: *task, ranks, cause })));
        }
        listen(Event::Failed(&cause));
        claim.save_failure(&cause).map(|()| Some(Trouble::RunFailed))
    }
}

fn is_full_disk(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| {
        matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    })
}
