//! The schedule on clusters that exist only as numbers. docs/scheduling.md has the table that this prints.
//!
//! A task takes the cost model's time at the assumed rates, give or take 2%. The schedule knows only the
//! rounded rates, and how far each running task is.

use std::path::Path;

use itertools::Itertools;
use rand::Rng;

use super::cost::{Link, Load, Rates};
use super::schedule::{Pending, Scheduler, Slot, time_left};
use crate::cluster::Seat;
use crate::manifest::{Manifest, Overrides};

const HOST: usize = 8;
/// Those of the NVIDIA paper's training set, about.
const TWEETS: f64 = 89_000.0;

/// Assumed, not measured: 400 TFLOP/s, 6 ms to launch 24 layers and 5 ms to update them, 300 GB/s inside a
/// host and 100 GB/s between hosts.
pub const H100: Rates = Rates {
    multiply: 6.0 / 400e12,
    layer: 6e-3 / 24.0,
    update: 5e-3 / 335e6,
    within: Some(Link { join: 1.0, latency: 20e-6, value: 4.0 / 300e9 }),
    across: Some(Link { join: 2.0, latency: 50e-6, value: 4.0 / 100e9 }),
};

pub fn large(steps: f64, texts: usize) -> Load {
    Load { steps, texts, subtokens: 30.0 * texts as f64, layers: 24.0, weights: 303e6, gradients: 335e6 }
}

fn base(steps: f64, texts: usize) -> Load {
    Load { layers: 12.0, weights: 85e6, gradients: 109e6, ..large(steps, texts) }
}

fn epochs(model: fn(f64, usize) -> Load, epochs: f64, texts: usize) -> Load {
    model(epochs * TWEETS / texts as f64, texts)
}

pub fn slots(ranks: usize) -> Vec<Slot> {
    let slot = |rank| Slot { rank, seat: Seat { host: rank / HOST * HOST, shares_gpu: false }, free_in: 0.0 };
    (0..ranks).map(slot).collect()
}

/// Three ways to count a group's ranks, by each of which the groups in one host come to eight at most. The first is
/// plain. The others say that a host holds only one group of five or more, and only two of three or more.
fn taken(width: usize, spans_hosts: bool) -> [f64; 3] {
    let ways = match width {
        _ if spans_hosts => [width, 0, 0],
        ..=2 => [width, 0, 0],
        3 => [3, 0, 4],
        4 => [4, 4, 4],
        5 => [5, 8, 4],
        _ => [width, 8, 8],
    };
    ways.map(|ranks| ranks as f64)
}

/// A task, which comes after its inputs.
#[derive(Clone)]
struct Item {
    load: Load,
    inputs: Vec<usize>,
    /// Its true time as a share of the model's.
    luck: f64,
}

#[derive(Default)]
struct Grid(Vec<Item>);

impl Grid {
    fn add(&mut self, loads: impl IntoIterator<Item = Load>, inputs: &[usize]) -> Vec<usize> {
        let first = self.0.len();
        self.0.extend(loads.into_iter().map(|load| Item { load, inputs: inputs.to_vec(), luck: 1.0 }));
        (first..self.0.len()).collect()
    }

    fn nvidia() -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("experiments/nvidia.toml");
        let (manifest, mut grid) = (Manifest::read(&path, &Overrides::default()).unwrap(), Self::default());
        let runs = manifest.runs.iter().map(|run| &run.settings);
        grid.add(runs.map(|run| epochs(large, run.epochs.into(), run.batch_size)), &[]);
        grid
    }

    /// 200 runs of 27 epochs. A third of them go on after 1, 3 and 9 epochs.
    fn halving(batches: [usize; 5]) -> Self {
        let (mut grid, mut rung) = (Self::default(), Vec::new());
        for (runs, more) in [(200, 1.0), (66, 2.0), (22, 6.0), (7, 18.0)] {
            let run = |at: usize| epochs([large, base][at % 2], more, batches[at % 5]);
            rung = grid.add((0..runs).map(run), &rung);
        }
        grid
    }

    /// 10 teachers and their 20 students, 15 runs that each start another, and 30 that stand alone.
    fn dependent() -> Self {
        let mut grid = Self::default();
        let teachers = grid.add([epochs(large, 20.0, 256); 10], &[]);
        grid.add([epochs(base, 40.0, 256); 20], &teachers);
        for first in grid.add([epochs(base, 10.0, 64); 15], &[]) {
            grid.add([epochs(base, 5.0, 32)], &[first]);
        }
        grid.add((0..30).map(|at| epochs(base, 10.0, [32, 64, 128][at % 3])), &[]);
        grid
    }

    /// When the last task ends, and the share of all ranks' time that they spent free beside a ready task.
    fn simulate(&self, ranks: usize) -> (f64, f64) {
        struct Running {
            task: usize,
            ranks: Vec<usize>,
            span: (f64, f64),
            expected: f64,
        }
        let items = &self.0;
        let (mut now, mut wasted, mut running) = (0.0, 0.0, Vec::<Running>::new());
        let (mut started, mut done) = (vec![false; items.len()], vec![false; items.len()]);
        let undone = items.iter().map(|item| (Some(item.load), &item.inputs[..])).collect_vec();
        let tails = Scheduler::new(slots(ranks), H100.rounded(), None).tails(&undone);
        while done.contains(&false) {
            let mut slots = slots(ranks);
            for Running { ranks, span: (start, end), expected, .. } in &running {
                let left = time_left(*expected, (end - now) / (end - start));
                ranks.iter().for_each(|&rank| slots[rank].free_in = left);
            }
            let is_ready = |&at: &usize| !started[at] && items[at].inputs.iter().all(|&input| done[input]);
            let ready = (0..items.len()).filter(is_ready).collect_vec();
            let pending =
                ready.iter().map(|&at| Pending { load: items[at].load, tail: tails[at], stopped_at: None });
            for start in Scheduler::new(slots, H100.rounded(), None).starts(&pending.collect_vec()) {
                let (task, spans) =
                    (ready[start.task], !start.ranks.iter().map(|rank| rank / HOST).all_equal());
                let seconds = items[task].luck * H100.seconds(&items[task].load, start.ranks.len(), spans);
                started[task] = true;
                running.push(Running {
                    task,
                    ranks: start.ranks,
                    span: (now, now + seconds),
                    expected: start.seconds,
                });
            }
            let busy = running.iter().flat_map(|task| &task.ranks).collect_vec();
            assert!(busy.iter().all_unique());
            let free = if ready.iter().all(|&at| started[at]) { 0 } else { ranks - busy.len() };
            let first = running.iter().position_min_by(|a, b| a.span.1.total_cmp(&b.span.1)).unwrap();
            let Running { task, span: (_, end), .. } = running.swap_remove(first);
            (wasted, now, done[task]) = (wasted + free as f64 * (end - now), end, true);
        }
        (now, wasted / (now * ranks as f64))
    }

    /// No schedule that gives each task one group, of any width and on any hosts, ends before this.
    ///
    /// A task starts no sooner than this bound for all that it waits for.
    fn lower_bound(&self, ranks: usize) -> f64 {
        // Each task's choices: the ranks that it takes, by each way of counting them, and its time.
        let choices = |item: &Item| {
            let widths = (1..=ranks.min(item.load.texts)).cartesian_product([false, true]);
            let possible = widths
                .filter(|&(width, spans)| if spans { width > 1 && ranks > HOST } else { width <= HOST });
            let choice =
                |(width, spans)| (taken(width, spans), item.luck * H100.seconds(&item.load, width, spans));
            possible.map(choice).collect_vec()
        };
        let choices = self.0.iter().map(choices).collect_vec();
        // The soonest that tasks with these earliest starts can all end: from each of those moments on, there
        // must be room for the tasks that start no sooner, each at the least rank-seconds that end it in time.
        let bound = |tasks: &[usize], earliest: &[f64]| {
            let has_room_by = |way: usize, end: f64| {
                let least = |&task: &usize| {
                    let in_time = choices[task].iter().filter(|(_, time)| earliest[task] + time <= end);
                    (
                        earliest[task],
                        in_time.map(|(taken, time)| taken[way] * time).fold(f64::INFINITY, f64::min),
                    )
                };
                let mut work = 0.0;
                tasks.iter().map(least).sorted_by(|a, b| b.0.total_cmp(&a.0)).all(|(from, more)| {
                    work += more;
                    work <= ranks as f64 * (end - from)
                })
            };
            let has_room = |end| (0..3).all(|way| has_room_by(way, end));
            let halve = |(low, high): (f64, f64), _| {
                let middle = low.midpoint(high);
                if has_room(middle) { (low, middle) } else { (middle, high) }
            };
            (0..32).fold((0.0, 1e6), halve).0
        };
        let mut earliest: Vec<f64> = Vec::new();
        for same in self.0.chunk_by(|a, b| a.inputs == b.inputs) {
            let start = bound(&same[0].inputs, &earliest);
            earliest.extend(same.iter().map(|_| start));
        }
        bound(&Vec::from_iter(0..self.0.len()), &earliest)
    }
}

#[test]
fn grids_end_within_a_tenth_of_the_lower_bound() {
    let mut worst = Vec::new();
    for (name, mut grid) in [
        ("NVIDIA", Grid::nvidia()),
        ("Halving, batches of 32 to 512", Grid::halving([32, 64, 128, 256, 512])),
        ("Halving, batches of 512", Grid::halving([512; 5])),
        ("Dependent", Grid::dependent()),
    ] {
        for ranks in [8, 64, 512] {
            let trial = |seed: usize| {
                let mut random = crate::digest::stream((name, seed));
                grid.0.iter_mut().for_each(|item| item.luck = random.random_range(0.98..1.02));
                let ((end, wasted), bound) = (grid.simulate(ranks), grid.lower_bound(ranks));
                assert!(end >= bound, "{name} on {ranks} ranks ends at {end}, before {bound}");
                assert!(wasted < 0.01, "{name} on {ranks} ranks leaves {wasted} of their time unused");
                (end / bound - 1.0, end, bound, wasted)
            };
            let (over, end, bound, wasted) = (0..3).map(trial).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!(
                "| {name} | {ranks} | {end:.0} | {bound:.0} | {:.1}% | {:.1}% |",
                100.0 * over,
                100.0 * wasted
            );
            worst.push((name, ranks, over));
        }
    }
    assert!(worst.iter().all(|(.., over)| *over <= 0.1), "{worst:?}");
}
