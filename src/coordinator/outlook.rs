//! How far a whole job is and when it should end, from what its groups leave in the store.

use std::time::Instant;

use crate::digest::Digest;
use crate::store::Store;

/// Before this many seconds, the pace of a job is mostly that of loading models.
const SETTLING: f64 = 10.0;

/// The runs that a job set out to train. Another thread may watch them.
#[derive(Clone)]
pub struct Outlook {
    store: Store,
    began: Instant,
    /// Those that have not ended yet.
    open: Vec<Watched>,
    runs: usize,
    failed: usize,
    /// The cost of what the runs that have finished did in this job.
    spent: f64,
    /// The work done, and how many seconds into the job it was first seen at that.
    seen: (f64, f64),
}

#[derive(Clone)]
struct Watched {
    id: Digest,
    cost: f64,
    /// The share of its steps after which it pauses, or 1.
    goal: f64,
    /// The share of those that earlier jobs did.
    head_start: f64,
    /// An earlier job's failure is on record until a group takes the run up.
    failed_before: bool,
}

/// A job at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub runs: usize,
    pub trained: usize,
    pub failed: usize,
    /// Of the job's work, from 0 to 1.
    pub share_done: f64,
    /// Unknown until enough work is done.
    pub seconds_left: Option<f64>,
}

impl Outlook {
    /// Watches the unfinished among `runs`, each of which comes with its cost and its goal.
    pub fn new<'a>(store: &Store, runs: impl IntoIterator<Item = (&'a Digest, f64, f64)>) -> Self {
        let watched = |(id, cost, goal): (&Digest, f64, f64)| Watched {
            id: id.clone(),
            cost,
            goal,
            head_start: if store.resume_file(id).exists() { share_done(store, id) / goal } else { 0.0 },
            failed_before: has_failed(store, id),
        };
        let open = Vec::from_iter(runs.into_iter().filter(|(id, ..)| !store.is_finished(id)).map(watched));
        Self {
            store: store.clone(),
            began: Instant::now(),
            runs: open.len(),
            open,
            failed: 0,
            spent: 0.0,
            seen: (0.0, 0.0),
        }
    }

    /// Takes the rest of the work to go as fast as the work so far.
    pub fn look(&mut self) -> Standing {
        let (store, mut under_way, mut left) = (&self.store, 0.0, 0.0);
        self.open.retain_mut(|run| {
            let has_failed = has_failed(store, &run.id);
            run.failed_before &= has_failed;
            // Read first, because finishing removes it.
            let share = (share_done(store, &run.id) / run.goal).max(run.head_start);
            if store.is_finished(&run.id) || (run.goal < 1.0 && share >= 1.0) {
                self.spent += run.cost * (1.0 - run.head_start);
            } else if has_failed && !run.failed_before {
                self.failed += 1;
            } else {
                under_way += run.cost * (share - run.head_start);
                left += run.cost * (1.0 - share);
                return true;
            }
            false
        });
        let (done, now) = (self.spent + under_way, self.began.elapsed().as_secs_f64());
        // Groups report only now and then, so the pace is as of the latest news.
        if done != self.seen.0 {
            self.seen = (done, now);
        }
        let has_pace = self.spent > 0.0 || (done > 0.0 && self.seen.1 >= SETTLING);
        Standing {
            runs: self.runs,
            trained: self.runs - self.open.len() - self.failed,
            failed: self.failed,
            share_done: if left > 0.0 { done / (done + left) } else { 1.0 },
            seconds_left: has_pace.then(|| (self.seen.1 * (done + left) / done - now).max(0.0)),
        }
    }
}

fn share_done(store: &Store, run: &Digest) -> f64 {
    store.progress(run).map_or(0.0, |progress| progress.step as f64 / progress.steps.max(1) as f64)
}

fn has_failed(store: &Store, run: &Digest) -> bool {
    store.failure(run).is_ok_and(|failure| failure.is_some())
}
