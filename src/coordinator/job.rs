//! One `medspan run`, as each rank sees it.
//!
//! No rank is spent on coordinating. The store's claims are the queue: a group that comes free
//! claims the first run that nobody has, which also keeps two jobs from training the same run.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::agenda::{Agenda, Order};
use super::schedule::{self, Pending, Queue};
use super::task::{Event, Task, Worker};
use super::{Experiment, Outlook, publish};
use crate::cluster::{DeviceChoice, Exchange, Group, GroupError, Interrupt, Place, Watchdog};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::{Manifest, Precision};
use crate::report::{Results, RunState};
use crate::store::{JobFolder, Plan, PlannedRun, Store};
use crate::train::{self, StepOptions};

pub struct Options {
    pub store: PathBuf,
    pub results: PathBuf,
    pub device: DeviceChoice,
    /// `None` leaves it to the schedule.
    pub ranks_per_run: Option<usize>,
    /// The sweeps to train; all if empty.
    pub only: Vec<String>,
    pub stall_limit: Duration,
    pub tuning: StepOptions,
}

pub enum Outcome {
    /// Only rank 0 has the results.
    Finished { results: Option<Box<Results>>, failed: Vec<String> },
    /// Running the same command again goes on from here.
    Interrupted,
}

/// Trains what is missing and writes the tables. `listen` gets each run's name and news. Collective.
pub fn run(
    world: &Group,
    manifest: Manifest,
    options: &Options,
    interrupt: &Interrupt,
    listen: &mut dyn FnMut(&str, Event),
) -> Result<Outcome> {
    world.agree(check_options(&manifest, options, world.size()))?;
    let place = Place::take(world, options.device)?;
    // Several ranks watch one another from the start. One alone makes no store for a faulty experiment.
    let joined = (world.size() > 1).then(|| Joined::new(world, options)).transpose()?;
    let experiment =
        interrupt.may_abandon(|| world.leader_first(|| Experiment::prepare(manifest.clone())))?;
    let plan = agree_on_plan(world, &experiment, &place)?;
    let Joined { store, folder, .. } = &joined.map_or_else(|| Joined::new(world, options), Ok)?;
    world.lead(|| {
        folder.as_ref().expect("the leader made it").declare(&plan)?;
        experiment.data.save_gold(store)?;
        store.save_plan(&plan, &experiment.manifest)
    })?;

    let agenda = Agenda { experiment: &experiment, plan: &plan, store };
    let job = Job { world, agenda, options, interrupt, place: &place };
    if world.leads() {
        job.announce();
    }
    let Some(failed) = job.train(listen)? else { return Ok(Outcome::Interrupted) };
    let mut results = None;
    let publish = || publish::publish(&experiment, &plan, store, &options.results);
    interrupt.may_abandon(|| world.lead(|| publish().map(|found| results = Some(Box::new(found)))))?;
    results.iter().for_each(|results| job.warn_of_students(results));
    let failed =
        plan.runs.iter().filter(|run| failed.contains(&run.id)).map(|run| run.spec.name.clone()).collect();
    Ok(Outcome::Finished { results, failed })
}

/// A rank's place in a store that all ranks share.
struct Joined {
    store: Store,
    _watchdog: Watchdog,
    /// The leader's.
    folder: Option<JobFolder>,
}

impl Joined {
    /// Collective.
    fn new(world: &Group, options: &Options) -> Result<Self> {
        let mut folder = None;
        let name = world.lead(|| {
            Ok(folder.insert(JobFolder::create(&Store::create(&options.store)?)?).name().to_owned())
        })?;
        let store = world.agree(Store::open(&options.store))?;
        let shared = world.agree(JobFolder::find(&store, &name))?;
        Ok(Self { store, _watchdog: Watchdog::start(world, &shared, options.stall_limit)?, folder })
    }
}

fn check_options(manifest: &Manifest, options: &Options, ranks: usize) -> Result<()> {
    let sweeps = || manifest.runs.iter().map(|run| run.sweep.as_str()).unique();
    if let Some(unknown) = options.only.iter().find(|name| !sweeps().contains(name.as_str())) {
        return Err(Diagnostic::new(format!("the manifest has no sweep `{unknown}`"))
            .suggest(unknown, sweeps())
            .into());
    }
    match options.ranks_per_run {
        Some(width) if !ranks.is_multiple_of(width) => {
            let problem = Diagnostic::new(format!(
                "--ranks-per-run {width} does not divide the number of ranks, {ranks}"
            ));
            Err(problem
                .help(format!(
                    "launch with `mpirun -np {}`, or use `--ranks-per-run auto`",
                    ranks.next_multiple_of(width)
                ))
                .into())
        }
        _ => Ok(()),
    }
}

/// The plan, once every rank has arrived at the same one from the files that it sees.
fn agree_on_plan(world: &Group, experiment: &Experiment, place: &Place) -> Result<Plan> {
    let has_bf16 = world.gather(place.gpu.as_ref().map(|gpu| gpu.has_bf16()))?;
    let plan = experiment.plan(if has_bf16.iter().all(|has| *has == Some(true)) {
        Precision::Bf16
    } else {
        Precision::Fp32
    });
    let digest = Digest::of(&plan);
    let leaders = world.lead(|| Ok(digest.clone()))?;
    world.agree((|| {
        ensure!(digest == leaders, "the manifest, data or models that it sees differ from rank 0's");
        let needs_bf16 = plan.runs.iter().any(|run| run.spec.settings.precision == Precision::Bf16);
        ensure!(
            !needs_bf16 || has_bf16[world.rank()] != Some(false),
            "the manifest asks for bf16, which {} lacks",
            place.describe()
        );
        Ok(())
    })())?;
    Ok(plan)
}

struct Job<'a> {
    world: &'a Group,
    agenda: Agenda<'a>,
    options: &'a Options,
    interrupt: &'a Interrupt,
    place: &'a Place,
}

impl Job<'_> {
    fn announce(&self) {
        let Agenda { experiment, plan, store } = self.agenda;
        for warning in experiment.warnings() {
            tracing::warn!("{warning}");
        }
        if let Err(problems) = experiment.check_models(plan, store) {
            tracing::warn!("some runs will fail: {problems}");
        }
        let finished = plan.runs.iter().filter(|run| store.is_finished(&run.id)).count();
        let (name, runs, ranks) = (&plan.name, plan.runs.len(), self.world.size());
        tracing::info!(
            "{name}: {finished} of {runs} runs already trained; {ranks} × {}",
            self.place.describe()
        );
    }

    fn wants(&self, run: &PlannedRun) -> bool {
        self.options.only.is_empty() || self.options.only.contains(&run.spec.sweep)
    }

    /// Names the students that are left waiting for a teacher which this job could not complete.
    fn warn_of_students(&self, results: &Results) {
        let runs = self.agenda.plan.runs.iter().zip(&results.runs);
        let untrained = runs.filter(|(run, result)| self.wants(run) && result.state == RunState::NotRun);
        let waiting =
            untrained.filter_map(|(run, _)| Some((&run.spec.sweep, run.spec.settings.teacher.as_ref()?)));
        for (sweep, teacher) in waiting.unique() {
            tracing::warn!("\"{sweep}\" was not trained, because its teacher \"{teacher}\" is not ready");
        }
    }

    fn cost(&self, order: &Order) -> f64 {
        self.agenda.experiment.cost(&self.agenda.run(order).spec) * self.agenda.goal(order)
    }

    /// The work that can be done now, and queues of positions in it.
    fn next_round(&self, failed: &BTreeSet<Digest>) -> Result<(Vec<Order>, Vec<Queue>)> {
        let (orders, store) = (self.agenda.orders(|run| self.wants(run), failed)?, self.agenda.store);
        let pending = orders.iter().enumerate().map(|(position, order)| {
            let run = self.agenda.run(order);
            Pending {
                run: position,
                cost: self.cost(order) * if store.is_finished(&run.id) { 0.05 } else { 1.0 },
                widest: run.spec.settings.batch_size,
                started_at: train::saved_width(&store.resume_file(&run.id)),
            }
        });
        let queues = schedule::queues(pending.collect(), self.world.size(), self.options.ranks_per_run);
        Ok((orders, queues))
    }

    /// Goes round until no more can be done, and returns the runs that failed. `None` if interrupted.
    ///
    /// Each cut of halving, and each teacher, makes new work for another round. If another job holds
    /// some runs, this waits, and takes over any that the other job drops.
    fn train(&self, listen: &mut dyn FnMut(&str, Event)) -> Result<Option<BTreeSet<Digest>>> {
        let mut worker = Worker::new(self.agenda, self.place.device(), self.options.tuning, self.interrupt);
        let (mut exchanges, mut failed) = (BTreeMap::new(), BTreeSet::new());
        let (mut asked, mut is_waiting) = (BTreeSet::new(), false);
        loop {
            let (orders, queues) = self.world.lead(|| self.next_round(&failed))?;
            let known = asked.len();
            asked.extend(orders.iter().map(|order| (order.run, order.epochs, order.teaches)));
            let was_waiting = std::mem::replace(&mut is_waiting, asked.len() == known);
            if queues.is_empty() {
                break;
            } else if self.interrupt.requested_in(self.world)? {
                return Ok(None);
            } else if is_waiting {
                if !was_waiting && self.world.leads() {
                    tracing::info!("waiting for another job that is training the remaining runs");
                }
                std::thread::sleep(Duration::from_millis(500));
            } else if self.world.leads() {
                let Agenda { plan, store, .. } = self.agenda;
                let work = orders
                    .iter()
                    .map(|order| (&self.agenda.run(order).id, self.cost(order), self.agenda.goal(order)));
                listen(&plan.name, Event::Queued(Outlook::new(store, work)));
            }
            // All groups form now, so that no rank waits for the whole world between queues.
            for queue in &queues {
                if let Entry::Vacant(slot) = exchanges.entry(queue.width) {
                    slot.insert(Exchange::new(self.world.split(queue.width), self.place.device())?);
                }
            }
            // The claims of failed runs are held to the end of the round, or every group would try them.
            let mut failures = Vec::new();
            for queue in queues.iter().filter(|queue| exchanges[&queue.width].group.size() == queue.width) {
                for &run in &queue.runs {
                    failures.extend(self.attempt(
                        &orders[run],
                        &exchanges[&queue.width],
                        &mut worker,
                        listen,
                    )?);
                }
            }
            failed.extend(
                self.world
                    .gather(Vec::from_iter(failures.iter().map(|claim| claim.run().clone())))?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(Some(failed))
    }

    /// Carries out `order` if nobody else has its run. The leader gets the claim back if the run failed.
    fn attempt(
        &self,
        order: &Order,
        exchange: &Exchange,
        worker: &mut Worker,
        listen: &mut dyn FnMut(&str, Event),
    ) -> Result<Option<crate::store::Claim>> {
        let (group, run) = (&exchange.group, self.agenda.run(order));
        let mut claim = None;
        if !self.interrupt.requested_in(group)? && group.leads() && !self.agenda.is_met(order) {
            claim = self.agenda.store.claim(&run.id)?.filter(|_| !self.agenda.is_met(order));
        }
        if !group.gather(claim.is_some())?[0] {
            return Ok(None);
        }
        let mut listen = |event: Event| listen(&run.spec.name, event);
        let Err(error) = worker.work(&Task { run, order, claim: claim.as_ref(), exchange }, &mut listen)
        else {
            return Ok(None);
        };
        // An error that one rank has alone leaves its group waiting, and a full disk would fail every run.
        if (group.size() > 1 && !error.is::<GroupError>()) || is_full_disk(&error) {
            return Err(error.context(format!("while working on {}", run.spec.name)));
        }
        if let Some(claim) = &claim {
            let cause = format!("{error:#}");
            listen(Event::Failed(&cause));
            claim.save_failure(&cause)?;
        }
        Ok(claim)
    }
}

fn is_full_disk(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| {
        matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    })
}
