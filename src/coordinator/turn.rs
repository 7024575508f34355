//! One rank's turn at the board: it reads the receipts, looks at the store, and gives the free ranks their tasks.

use std::collections::HashSet;
use std::thread::Scope;

use anyhow::Result;
use itertools::Itertools;

use super::board::{Board, End, Trouble};
use super::dispatch::Dispatcher;
use super::graph::Ready;
use super::offers::Offer;
use super::schedule::{PLENTY, Scheduler, Slot, time_left};
use super::worker::Event;
use crate::cluster::Group;

impl<'a> Dispatcher<'a> {
    /// The caller holds the board's lock.
    pub(super) fn take_turn<'scope>(
        &mut self,
        board: &mut Board,
        scope: &'scope Scope<'scope, 'a>,
    ) -> Result<()> {
        board.is_stopping |= self.worker.interrupt.requested();
        let was_waiting = board.has_rivals && board.orders.is_empty();
        self.read_receipts(board)?;
        if board.is_stopping && !board.orders.is_empty() {
            return Ok(());
        }
        let mut offers = std::mem::take(&mut board.backlog);
        if offers.is_empty() {
            let Some(ready) = self.look(board, scope)? else {
                (board.is_stopping, board.has_abandoned) = (true, true);
                board.end = board.orders.is_empty().then_some(End::Interrupted);
                return Ok(());
            };
            offers = self.unclaimed(board, ready)?;
        }
        let remains = !offers.is_empty() || board.has_rivals;
        if !board.is_stopping {
            self.retry(board, &mut offers);
            self.start(board, offers);
        }
        if !board.orders.is_empty() {
            return Ok(());
        } else if !remains {
            board.end = Some(End::Finished);
        } else if board.is_stopping {
            board.end = Some(End::Interrupted);
        } else if !self.options.waits {
            board.end = Some(End::Left);
        } else if !was_waiting {
            tracing::info!("waiting for another job that is training the remaining runs");
        }
        Ok(())
    }

    fn read_receipts(&self, board: &mut Board) -> Result<()> {
        for order in std::mem::take(&mut board.orders) {
            let Some(receipt) = self.files.receipt(&order)? else {
                board.orders.push(order);
                continue;
            };
            board.is_stopping |= receipt.was_asked_to_stop;
            board.worked_on.insert(order.offer.task.run);
            match receipt.trouble {
                None => {}
                Some(Trouble::RunFailed) => {
                    _ = board.failed.insert(self.graph.run(&order.offer.task).id.clone())
                }
                Some(Trouble::Gpu(fault)) => {
                    board.retirement.faults.push(fault);
                    board.backlog.clear();
                }
            }
        }
        Ok(())
    }

    /// The ready tasks, once the runs that no GPU can take have failed. `None` if a request to stop cut that short.
    fn look<'scope>(&mut self, board: &mut Board, scope: &'scope Scope<'scope, 'a>) -> Result<Option<Ready>> {
        while !board.has_abandoned {
            let (graph, wanted, failed) = (self.graph, self.wanted, board.failed.clone());
            // Fitting a teacher can take minutes.
            let ready = self
                .worker
                .interrupt
                .wait_for(&Group::alone(), scope, move || graph.ready(wanted, &failed))?;
            let Some(ready) = ready.transpose()? else { break };
            let failures = board.failed.len();
            for task in &ready.tasks {
                if board.orders.iter().all(|order| order.offer.task != *task)
                    && let Some(cause) = board.retirement.give_up(task)
                {
                    let run = graph.run(task);
                    (self.listen)(&run.spec.name, Event::Failed(&cause));
                    graph.store.claim(&run.id)?.map(|claim| claim.save_failure(&cause)).transpose()?;
                    board.failed.insert(run.id.clone());
                }
            }
            if board.failed.len() == failures {
                return Ok(Some(ready));
            }
        }
        Ok(None)
    }

    /// Those of the ready tasks whose runs no group or job has.
    fn unclaimed(&self, board: &mut Board, mut ready: Ready) -> Result<Vec<Offer>> {
        let (graph, shown) = (self.graph, HashSet::<_>::from_iter(&board.shown));
        if ready.tasks.iter().all(|task| !shown.contains(task)) && !ready.tasks.is_empty() {
            board.shown = ready.tasks.clone();
        }
        let running =
            HashSet::<_>::from_iter(board.orders.iter().map(|order| &graph.run(&order.offer.task).id));
        ready.tasks.retain(|task| !running.contains(&graph.run(task).id));
        let count = ready.tasks.len();
        ready.tasks.retain(|task| !graph.store.is_claimed(&graph.run(task).id));
        board.has_rivals = ready.tasks.len() < count;
        self.sizer.offers(ready, &self.scheduler(board, |_| 0.0), &board.worked_on)
    }

    /// Takes out the tasks that met a GPU's fault, and gives each to the fewest free ranks that have not tried it.
    fn retry(&self, board: &mut Board, offers: &mut Vec<Offer>) {
        let width = self.options.ranks_per_run.unwrap_or(1);
        for offer in
            offers.extract_if(.., |offer| !board.retirement.tried(&offer.task).is_empty()).collect_vec()
        {
            let tried = board.retirement.tried(&offer.task);
            let mut free = board.retirement.working();
            free.retain(|&rank| !tried.contains(&rank) && board.order_of(rank).is_none());
            // A whole host may be at fault.
            free.sort_by_key(|&rank| {
                tried.iter().any(|&other| self.seats[other].host == self.seats[rank].host)
            });
            if let Some(ranks) = free.get(..width) {
                let seconds = self.rates.seconds(&offer.pending.load, width, false);
                board.order(offer, ranks.iter().copied().sorted().collect(), seconds);
            }
        }
    }

    fn start(&self, board: &mut Board, offers: Vec<Offer>) {
        if offers.is_empty() {
            return;
        }
        let mut free_in = vec![0.0; self.world.size()];
        for order in &board.orders {
            let left = time_left(order.seconds, self.sizer.share_left(&order.offer));
            order.ranks.iter().for_each(|&rank| free_in[rank] = left);
        }
        let pending = offers.iter().map(|offer| offer.pending).collect_vec();
        let mut offers = offers.into_iter().map(Some).collect_vec();
        for start in self.scheduler(board, |rank| free_in[rank]).starts(&pending) {
            board.order(offers[start.task].take().expect("a task starts once"), start.ranks, start.seconds);
        }
        if offers.iter().flatten().count() > PLENTY * self.world.size() {
            board.backlog = offers.into_iter().flatten().collect();
        }
    }

    pub(super) fn scheduler(&self, board: &Board, free_in: impl Fn(usize) -> f64) -> Scheduler {
        let slot = |rank| Slot { rank, seat: self.seats[rank], free_in: free_in(rank) };
        Scheduler::new(
            board.retirement.working().into_iter().map(slot),
            self.rates,
            self.options.ranks_per_run,
        )
    }
}
