//! How far a whole job is and when it should end, from what its groups leave in the store.

use std::time::Instant;

use crate::digest::Digest;
use crate::selection::RunState;
use crate::store::{Plan, Store};

/// Before this many seconds, the pace of a job is mostly that of loading models.
const SETTLING: f64 = 10.0;

/// The runs that a job set out to train. Another thread may watch them.
pub struct Eta {
    store: Store,
    plan: Plan,
    began: Instant,
    /// Those that have not ended yet.
    open: Vec<Watched>,
    runs: usize,
    failed: usize,
    /// The cost of the work that this job did on the runs that have ended.
    spent: f64,
    /// The work done at the latest report, and the seconds into the job at which that was seen.
    seen: (f64, f64),
}

struct Watched {
    run: usize,
    cost: f64,
    /// The share of its steps after which it pauses, or 1.
    goal: f64,
    /// The share of those that earlier jobs did.
    head_start: f64,
    /// The most that it has reported. It has no report between its last step and its first predictions.
    share: f64,
    /// An earlier job's failure is on record until a group takes the run up.
    failed_before: bool,
}

/// A job at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub runs: usize,
    pub trained: usize,
    pub failed: usize,
    /// Of the job's work, from 0 to 1.
    pub share_done: f64,
    /// Unknown until enough work is done.
    pub seconds_left: Option<f64>,
}

impl Eta {
    /// Watches the unfinished among `runs`. Each is a position in `plan`, a cost, and the share of it to train.
    pub fn new(store: &Store, plan: &Plan, runs: impl IntoIterator<Item = (usize, f64, f64)>) -> Self {
        let watched = |(run, cost, goal): (usize, f64, f64)| {
            let state =
                RunState::of(store, plan, &plan.runs[run]).ok().filter(|state| state.record.is_none())?;
            let head_start = state.checkpoint.map_or(0.0, |_| share_done(store, &plan.runs[run].id, goal));
            Some(Watched {
                run,
                cost,
                goal,
                head_start,
                share: head_start,
                failed_before: state.failure.is_some(),
            })
        };
        let open = Vec::from_iter(runs.into_iter().filter_map(watched));
        let (store, plan, runs) = (store.clone(), plan.clone(), open.len());
        Self { store, plan, began: Instant::now(), runs, open, failed: 0, spent: 0.0, seen: (0.0, 0.0) }
    }

    /// Takes the rest of the work to go as fast as the work so far.
    pub fn estimate(&mut self) -> Estimate {
        let (store, mut under_way, mut left) = (&self.store, 0.0, 0.0);
        self.open.retain_mut(|run| {
            let planned = &self.plan.runs[run.run];
            // Read before the state, because finishing removes it.
            run.share = share_done(store, &planned.id, run.goal).max(run.share);
            let share = run.share;
            let Ok(state) = RunState::of(store, &self.plan, planned) else { return true };
            run.failed_before &= state.failure.is_some();
            if state.is_complete() || (run.goal < 1.0 && share >= 1.0) {
                self.spent += run.cost * (1.0 - run.head_start);
            } else if state.failure.is_some() && !run.failed_before {
                self.failed += 1;
            } else {
                under_way += run.cost * (share - run.head_start);
                left += run.cost * (1.0 - share);
                return true;
            }
            false
        });
        let (done, now) = (self.spent + under_way, self.began.elapsed().as_secs_f64());
        // Groups report only now and then, so the pace is as of the latest report.
        if done != self.seen.0 {
            self.seen = (done, now);
        }
        let has_pace = self.spent > 0.0 || (done > 0.0 && self.seen.1 >= SETTLING);
        Estimate {
            runs: self.runs,
            trained: self.runs - self.open.len() - self.failed,
            failed: self.failed,
            share_done: if left > 0.0 { done / (done + left) } else { 1.0 },
            seconds_left: has_pace.then(|| (self.seen.1 * (done + left) / done - now).max(0.0)),
        }
    }
}

/// The share of its work that a run has done, or if it pauses, of its steps up to that `goal`.
fn share_done(store: &Store, run: &Digest, goal: f64) -> f64 {
    store.progress(run).map_or(0.0, |progress| match goal < 1.0 {
        true => progress.step as f64 / progress.steps.max(1) as f64 / goal,
        false => progress.share_done,
    })
}
