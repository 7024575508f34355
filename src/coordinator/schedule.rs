//! Which tasks start now, and on which ranks.
//!
//! A rank that trains alone sends no gradients, so it does the most work. Wider groups pay only where
//! ranks would otherwise be idle at the end. To find them, this tries ever later deadlines: each task,
//! longest first, gets the narrowest group that meets the deadline, and the layout that ends first wins.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cost::{Link, Load, Rates};
use crate::cluster::Seat;

/// With more tasks than this for each rank, the end is too far off to matter.
pub const PLENTY: usize = 8;
/// Wider groups must save this share of the time, or they are not formed.
const CLEAR_WIN: f64 = 0.03;
/// From one deadline to the next.
const STRIDE: f64 = 0.015;

/// A task that can start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub load: Load,
    /// The least time that the work which waits for it will take.
    pub tail: f64,
    /// The width at which it was stopped. Keeping that makes resuming exact.
    pub stopped_at: Option<usize>,
}

/// A rank that may be given work.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub rank: usize,
    pub seat: Seat,
    /// Seconds until it is free.
    pub free_in: f64,
}

/// The [`Slot::free_in`] of a busy rank. It is coarse, so that runs of the same length count as ending together.
pub fn time_left(seconds: f64, share_left: f64) -> f64 {
    (seconds * (share_left * 32.0).floor() / 32.0).max(1e-6)
}

/// A task that starts now.
#[derive(Debug)]
pub struct Start {
    /// Its position among the pending.
    pub task: usize,
    pub ranks: Vec<usize>,
    pub seconds: f64,
}

/// A job's ranks, as the schedule sees them.
pub struct Scheduler {
    /// The ranks that can form groups, host by host, and then each other rank on its own.
    hosts: Vec<Host>,
    rates: Rates,
    /// `None` leaves it to the schedule.
    width: Option<usize>,
}

#[derive(Clone)]
struct Host {
    /// When each rank is free, earliest first. Among equals the lowest rank is last, and is taken first.
    ranks: Vec<(f64, usize)>,
    can_group: bool,
}

impl Host {
    fn sort(&mut self) {
        self.ranks.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
    }

    fn free_by(&self, time: f64) -> usize {
        self.ranks.partition_point(|(free, _)| *free <= time)
    }

    fn all_free(&self) -> f64 {
        self.ranks[self.ranks.len() - 1].0
    }
}

/// Where and when a task could run.
struct Placement {
    /// Hosts, and how many ranks of each.
    parts: Vec<(usize, usize)>,
    start: f64,
    end: f64,
}

/// All pending tasks, each on some ranks.
struct Layout {
    starts: Vec<Start>,
    /// With the tails.
    end: f64,
}

impl Scheduler {
    pub fn new(slots: impl IntoIterator<Item = Slot>, rates: Rates, width: Option<usize>) -> Self {
        let by_host = slots.into_iter().into_group_map_by(|slot| match slot.seat {
            Seat { shares_gpu: true, .. } => (true, slot.rank),
            Seat { host, .. } => (false, host),
        });
        let hosts = by_host.into_iter().sorted_by_key(|(key, _)| *key).map(|((shares_gpu, _), slots)| Host {
            ranks: slots.iter().map(|slot| (slot.free_in, slot.rank)).collect(),
            can_group: !shares_gpu,
        });
        Self { hosts: hosts.update(Host::sort).collect(), rates, width }
    }

    /// The tail of each of `undone`, which are tasks and decisions with the positions of their inputs.
    pub fn tails(&self, undone: &[(Option<Load>, &[usize])]) -> Vec<f64> {
        let mut tails = vec![0.0; undone.len()];
        for (at, (load, inputs)) in
            undone.iter().enumerate().rev().filter(|(_, (_, inputs))| !inputs.is_empty())
        {
            let behind = tails[at] + load.map_or(0.0, |load| self.shortest(&load));
            inputs.iter().for_each(|&input| tails[input] = f64::max(tails[input], behind));
        }
        tails
    }

    /// A rank is left free beside a pending task only to join a wider group.
    pub fn starts(&self, pending: &[Pending]) -> Vec<Start> {
        let may_widen = pending.len() <= PLENTY * self.slots().count();
        let narrow = self.lay_out(pending, f64::INFINITY);
        may_widen.then(|| self.widened(pending, narrow.end)).flatten().unwrap_or(narrow).starts
    }

    /// Whether wider groups could pay for the `pending` tasks or those `waiting`, if links cost nothing.
    pub fn needs_rates(mut self, pending: &[Pending], waiting: &[Load]) -> bool {
        (self.rates.within, self.rates.across) = (Some(Link::FREE), Some(Link::FREE));
        let gains =
            |load: &Load| self.shortest(load) < (1.0 - CLEAR_WIN) * self.rates.seconds(load, 1, false);
        self.width.is_none()
            && (waiting.iter().any(gains)
                || self.widened(pending, self.lay_out(pending, f64::INFINITY).end).is_some())
    }

    fn slots(&self) -> impl Iterator<Item = f64> {
        self.hosts.iter().flat_map(|host| &host.ranks).map(|(free, _)| *free)
    }

    /// The time of `load` at its best width.
    fn shortest(&self, load: &Load) -> f64 {
        let times = self.choices(&self.hosts, load).map(|placement| placement.end - placement.start);
        times.fold(f64::INFINITY, f64::min)
    }

    /// The best layout, if it ends clearly before `narrow_end`.
    fn widened(&self, pending: &[Pending], narrow_end: f64) -> Option<Layout> {
        if self.width.is_some() || self.rates.within.or(self.rates.across).is_none() {
            return None;
        }
        // No layout changes the tail that all tasks have, so shares are of the time before it.
        let common = pending.iter().map(|task| task.tail).reduce(f64::min)?;
        let less = |end: f64, share: f64| end - share * (end - common);
        let work = pending.iter().map(|task| self.rates.seconds(&task.load, 1, false));
        let even = work.chain(self.slots()).sum::<f64>() / self.slots().count() as f64;
        let chains = pending.iter().map(|task| self.shortest(&task.load) + task.tail);
        let mut deadline = chains.chain(self.slots()).fold(even, f64::max);
        let (mut best, mut to_beat) = (None, less(narrow_end, CLEAR_WIN));
        while deadline < to_beat {
            let layout = self.lay_out(pending, deadline);
            if layout.end < to_beat {
                (to_beat, best) = (layout.end, Some(layout));
            }
            deadline = less(deadline, -STRIDE);
        }
        best
    }

    fn lay_out(&self, pending: &[Pending], deadline: f64) -> Layout {
        let (mut hosts, mut starts) = (self.hosts.clone(), Vec::new());
        let mut end = self.slots().fold(0.0, f64::max);
        let lengths = pending.iter().map(|task| self.rates.seconds(&task.load, 1, false) + task.tail);
        // Stopped runs go first, since their checkpoints fill the disk until they end.
        let is_new = |at: usize| pending[at].stopped_at.is_none();
        for (at, _) in
            lengths.enumerate().sorted_by(|a, b| is_new(a.0).cmp(&is_new(b.0)).then(b.1.total_cmp(&a.1)))
        {
            let (task, Pending { load, tail, stopped_at }) = (at, &pending[at]);
            let given = self.width.or(*stopped_at).and_then(|width| self.at_width(&hosts, load, width));
            let chosen = given.or_else(|| self.by_deadline(&hosts, load, deadline - tail));
            let Some(Placement { parts, start, end: done }) = chosen else { continue };
            let mut ranks = Vec::new();
            for (host, count) in parts {
                // Those that come free last, which leaves the others to later tasks.
                let (free, host) = (hosts[host].free_by(start), &mut hosts[host]);
                for (free, rank) in &mut host.ranks[free - count..free] {
                    *free = done;
                    ranks.push(*rank);
                }
                host.sort();
            }
            if start == 0.0 {
                ranks.sort();
                starts.push(Start { task, ranks, seconds: done });
            }
            end = end.max(done + tail);
        }
        Layout { starts, end }
    }

    /// The narrowest choice that meets `deadline`, or else the one that ends first.
    fn by_deadline(&self, hosts: &[Host], load: &Load, deadline: f64) -> Option<Placement> {
        let mut choices = self.choices(hosts, load);
        let mut best = choices.next().filter(|_| self.width.is_none())?;
        while best.end > deadline
            && let Some(wider) = choices.next()
        {
            if wider.end < best.end - CLEAR_WIN * (wider.end - wider.start) {
                best = wider;
            }
        }
        Some(best)
    }

    /// From the narrowest: each width inside a host, and then each number of whole hosts.
    fn choices(&self, hosts: &[Host], load: &Load) -> impl Iterator<Item = Placement> {
        let widest = if self.rates.within.is_some() { load.texts } else { 1 };
        let whole = self.rates.across.iter().flat_map(move |_| {
            let usable = hosts.iter().enumerate().filter(|(_, host)| host.can_group);
            let by_time = usable.sorted_by(|a, b| a.1.all_free().total_cmp(&b.1.all_free())).collect_vec();
            (2..=by_time.len()).map_while(move |count| {
                let parts = by_time[..count].iter().map(|(at, host)| (*at, host.ranks.len())).collect_vec();
                let fits = parts.iter().map(|(_, count)| count).sum::<usize>() <= load.texts;
                fits.then(|| self.placed(load, parts, by_time[count - 1].1.all_free()))
            })
        });
        (1..=widest).map_while(move |width| self.in_one_host(hosts, load, width)).chain(whole)
    }

    /// On the host where it starts first, and among those the fullest, which keeps others whole.
    fn in_one_host(&self, hosts: &[Host], load: &Load, width: usize) -> Option<Placement> {
        let starts = hosts.iter().enumerate().filter_map(|(at, host)| {
            let (start, _) = *host.ranks.get(width - 1)?;
            Some((start, host.free_by(start), at))
        });
        let (start, _, host) = starts.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?;
        Some(self.placed(load, vec![(host, width)], start))
    }

    /// In one host, unless the ranks that come free first end it sooner. `None` if there are too few.
    fn at_width(&self, hosts: &[Host], load: &Load, width: usize) -> Option<Placement> {
        let anywhere = || {
            let usable = hosts.iter().enumerate().filter(|(_, host)| host.can_group);
            let ranks = usable.flat_map(|(at, host)| host.ranks.iter().map(move |(free, _)| (*free, at)));
            let first =
                ranks.k_smallest_by(width, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).collect_vec();
            let parts = first.iter().map(|(_, host)| *host).counts().into_iter().collect();
            Some(self.placed(load, parts, first.get(width - 1)?.0))
        };
        let both = [self.in_one_host(hosts, load, width), (width > 1).then(anywhere).flatten()];
        both.into_iter().flatten().min_by(|a, b| a.end.total_cmp(&b.end))
    }

    fn placed(&self, load: &Load, parts: Vec<(usize, usize)>, start: f64) -> Placement {
        let seconds = self.rates.seconds(load, parts.iter().map(|(_, count)| count).sum(), parts.len() > 1);
        Placement { parts, start, end: start + seconds }
    }
}

#[cfg(test)]
mod tests {
    use super::super::simulation::{H100, large, slots};
    use super::*;

    fn runs(count: usize, texts: usize) -> Vec<Pending> {
        vec![Pending { load: large(5000.0, texts), tail: 0.0, stopped_at: None }; count]
    }

    fn groups(slots: Vec<Slot>, rates: Rates, width: Option<usize>, pending: &[Pending]) -> Vec<Vec<usize>> {
        Scheduler::new(slots, rates, width).starts(pending).into_iter().map(|start| start.ranks).collect()
    }

    fn widths(ranks: usize, rates: Rates, pending: &[Pending]) -> Vec<usize> {
        groups(slots(ranks), rates, None, pending).iter().map(Vec::len).collect()
    }

    #[test]
    fn groups_widen_only_when_that_wins() {
        assert_eq!(widths(16, H100, &runs(1, 16)), [1]);
        assert_eq!(widths(8, H100, &runs(1, 512)), [8]);
        assert_eq!(widths(8, H100, &runs(2, 512)), [4, 4]);
        assert_eq!(widths(8, H100, &runs(8, 512)), [1; 8]);
        assert_eq!(widths(8, Rates::UNMEASURED, &runs(1, 512)), [1]);

        let ethernet = Rates { across: H100.across.map(|link| Link { value: 4e-9, ..link }), ..H100 };
        assert_eq!(widths(16, H100, &runs(1, 4096)), [16]);
        assert_eq!(widths(16, ethernet, &runs(1, 4096)), [8]);
    }

    #[test]
    fn rates_are_measured_only_if_ranks_would_be_idle() {
        let asks = |ranks, width, pending: &[Pending], waiting: &[Load]| {
            Scheduler::new(slots(ranks), Rates::UNMEASURED, width).needs_rates(pending, waiting)
        };
        let one = runs(1, 16);
        assert!(asks(8, None, &runs(9, 16), &[]) && asks(8, None, &runs(8, 16), &[one[0].load]));
        assert!(!asks(8, None, &runs(16, 16), &[]) && !asks(8, None, &runs(401, 16), &[]));
        assert!(!asks(1, None, &one, &[one[0].load]) && !asks(8, Some(2), &one, &[]));
    }

    #[test]
    fn a_stopped_run_keeps_its_width_unless_it_cannot() {
        let stopped = |width| [Pending { stopped_at: Some(width), ..runs(1, 512)[0] }];
        assert_eq!(widths(4, H100, &stopped(1)), [1]);
        assert_eq!(widths(4, Rates::UNMEASURED, &stopped(3)), [3]);
        assert_eq!(widths(4, H100, &stopped(8)), [4]);
        assert_eq!(groups(slots(4), H100, Some(2), &stopped(1)), [[0, 1]]);

        let behind_a_longer = [runs(1, 4096)[0], stopped(1)[0]];
        assert_eq!(Scheduler::new(slots(1), H100, None).starts(&behind_a_longer)[0].task, 1);
    }

    #[test]
    fn a_given_width_uses_every_rank_and_spans_hosts_last() {
        let found = groups(slots(24), Rates::UNMEASURED, Some(3), &runs(9, 16));
        let spans = found.iter().map(|ranks| ranks[0] / 8 != ranks[2] / 8).collect_vec();
        assert_eq!(spans, [false, false, false, false, false, false, true, true]);
        assert_eq!(found.concat().into_iter().sorted().collect_vec(), Vec::from_iter(0..24));
    }

    #[test]
    fn ranks_that_share_a_gpu_each_take_a_run_and_join_no_group() {
        let sharing = |count| {
            slots(4).into_iter().update(move |slot| slot.seat.shares_gpu = slot.rank < count).collect_vec()
        };
        let stopped = [Pending { stopped_at: Some(4), ..runs(1, 512)[0] }];
        assert_eq!(groups(sharing(4), H100, None, &runs(3, 512)), [[0], [1], [2]]);
        assert_eq!(groups(sharing(4), H100, None, &stopped), [[0]]);
        assert_eq!(groups(sharing(2), H100, None, &stopped), [[2, 3]]);
    }

    #[test]
    fn a_free_rank_waits_only_for_one_that_is_about_to_end() {
        let run = runs(1, 512);
        let beside = |share_left| {
            let mut slots = slots(2);
            slots[0].free_in = time_left(H100.seconds(&run[0].load, 1, false), share_left);
            groups(slots, H100, None, &run)
        };
        assert_eq!(beside(0.9), [[1]]);
        assert!(beside(0.02).is_empty());
    }
}
