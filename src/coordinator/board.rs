//! What the ranks of a job know in common. It lives in the job's folder, so that no rank has to be listening.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::graph::Task;
use super::offers::Offer;
use super::retirement::{Fault, Retirement};
use crate::digest::Digest;
use crate::lock::Lock;
use crate::store::{post, posted};

/// Any rank may read it. Only one that holds its lock writes it.
#[derive(Serialize, Deserialize)]
pub struct Board {
    /// The tasks that are under way.
    pub orders: Vec<Order>,
    /// The number of the last order.
    pub issued: usize,
    /// Tasks that were ready at the last look. While they are many, the store is not read again.
    pub backlog: Vec<Offer>,
    /// The tasks that the job's progress is shown for. The next are chosen when none of these is left.
    pub shown: Vec<Task>,
    /// The positions of the runs that this job has worked on.
    pub worked_on: BTreeSet<usize>,
    pub failed: BTreeSet<Digest>,
    pub retirement: Retirement,
    /// Whether other jobs hold tasks. Nothing says when they end, so an idle rank keeps looking.
    pub has_rivals: bool,
    pub is_stopping: bool,
    /// Whether some rank has left a thread at work, which the job cannot wait for.
    pub has_abandoned: bool,
    pub end: Option<End>,
}

/// A task for some ranks, of which the first leads.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub number: usize,
    pub offer: Offer,
    pub ranks: Vec<usize>,
    /// By the cost model.
    pub seconds: f64,
}

/// What a group's leader says when its ranks are free again.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub number: usize,
    pub trouble: Option<Trouble>,
    pub was_asked_to_stop: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Trouble {
    /// Its cause is in the store.
    RunFailed,
    Gpu(Fault),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Finished,
    /// Other jobs hold all that remains.
    Left,
    Interrupted,
}

impl Board {
    pub fn new(retirement: Retirement) -> Self {
        Self {
            orders: Vec::new(),
            issued: 0,
            backlog: Vec::new(),
            shown: Vec::new(),
            worked_on: BTreeSet::new(),
            failed: BTreeSet::new(),
            retirement,
            has_rivals: false,
            is_stopping: false,
            has_abandoned: false,
            end: None,
        }
    }

    pub fn order_of(&self, rank: usize) -> Option<&Order> {
        self.orders.iter().find(|order| order.ranks.contains(&rank))
    }

    pub fn order(&mut self, offer: Offer, ranks: Vec<usize>, seconds: f64) {
        self.issued += 1;
        self.orders.push(Order { number: self.issued, offer, ranks, seconds });
    }
}

/// The files of the board and the receipts.
#[derive(Clone, Copy)]
pub struct BoardFiles<'a>(pub &'a Path);

impl BoardFiles<'_> {
    /// `None` if another rank has it.
    pub fn lock(self) -> Result<Option<Lock>> {
        Lock::take(&self.0.join("board.lock"))
    }

    /// `None` while it is being written.
    pub fn read(self) -> Result<Option<Board>> {
        posted(&self.0.join("board"))
    }

    pub fn write(self, board: &Board) -> Result<()> {
        post(&self.0.join("board"), board)
    }

    /// Each rank makes its file with `None` before any is read.
    pub fn hand_in(self, rank: usize, receipt: Option<&Receipt>) -> Result<()> {
        post(&self.receipt_file(rank), &receipt)
    }

    pub fn receipt(self, order: &Order) -> Result<Option<Receipt>> {
        let last: Option<Receipt> = posted(&self.receipt_file(order.ranks[0]))?.flatten();
        Ok(last.filter(|receipt| receipt.number == order.number))
    }

    fn receipt_file(self, rank: usize) -> PathBuf {
        self.0.join(format!("receipt-{rank}"))
    }
}
