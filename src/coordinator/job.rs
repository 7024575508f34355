//! One `medspan run`, as each rank sees it: agree on a plan, train what is missing, and publish.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::board::{BoardFiles, End};
use super::cost::Rates;
use super::dispatch::Dispatcher;
use super::graph::Graph;
use super::offers::Sizer;
use super::worker::{Event, Worker};
use super::{Experiment, Options, Present, publish, retention};
use crate::cluster::{Group, Interrupt, Place, Seat, Watchdog, host};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::evaluation::Results;
use crate::manifest::{Manifest, Precision};
use crate::model::Compute;
use crate::report::ResultsFolder;
use crate::selection::{RunState, Stage};
use crate::store::{JobFolder, Plan, PlannedRun, Store};
use crate::torch::is_device_fault;

pub enum Outcome {
    /// Only rank 0 has the results.
    Finished { results: Option<Box<Results>>, failed: Vec<String> },
    /// Other jobs hold all that remains, and the last of them will write the tables.
    Left,
    /// Running the same command again goes on from here.
    Interrupted,
}

/// Trains what is missing and writes the tables. `listen` gets each run's name and events. Collective.
pub fn run(
    world: &Group,
    manifest: Manifest,
    options: &Options,
    interrupt: &Interrupt,
    listen: &mut dyn FnMut(&str, Event),
) -> Result<Outcome> {
    world.agree(check_options(&manifest, options, world.size()))?;
    let (place, trial) = Place::try_out(world, options.device)?;
    world.agree(check_sharing(&place.seats, options.ranks_per_run))?;
    let sound = sound_ranks(world, trial, options.ranks_per_run.unwrap_or(1))?;
    // Several ranks watch one another from the start. One alone makes no store for a faulty experiment.
    let joined = (world.size() > 1).then(|| Joined::new(world, options)).transpose()?;
    // Rank 0 goes first, so that a download or an error happens once.
    let prepare = || Experiment::prepare(manifest.clone());
    let first = interrupt.on_leader(world, prepare)?;
    let experiment = world.agree(interrupt.may_abandon(world, || first.map_or_else(prepare, Ok))?)?;
    let plan = agree_on_plan(world, &experiment, &place, &options.store)?;
    world.lead(|| {
        experiment.check(&plan)?;
        ResultsFolder::open(&options.results, &manifest).check()
    })?;
    let wanted = |run: &PlannedRun| options.only.is_empty() || options.only.contains(&run.spec.sweep);
    let Joined { store, shared, folder, .. } = &joined.map_or_else(|| Joined::new(world, options), Ok)?;
    world.lead(|| {
        folder.as_ref().expect("the leader made it").declare(&plan)?;
        experiment.data.save_gold(store)?;
        experiment.baselines.save(store)?;
        store.save_plan(&plan, &experiment.manifest)?;
        retention::reopen(store, &plan, wanted)
    })?;

    let graph = Graph { experiment: &experiment, plan: &plan, store };
    if world.leads() {
        announce(graph, world.size(), &place);
    }
    let dispatcher = Dispatcher {
        world,
        seats: &place.seats,
        graph,
        sizer: Sizer::new(graph),
        worker: Worker::new(graph, place.device(), options.step, interrupt),
        wanted: &wanted,
        options,
        files: BoardFiles(shared),
        rates: Rates::UNMEASURED,
        listen,
    };
    let failed = match dispatcher.run(sound)? {
        (End::Finished, failed) => failed,
        (End::Left, _) => return Ok(Outcome::Left),
        (End::Interrupted, _) => return Ok(Outcome::Interrupted),
    };
    let (data, stops) = (&experiment.data, || interrupt.requested_in(world));
    experiment.baselines.predict((&manifest, data), store, (world, place.device()), stops)?;
    if !plan.baselines.iter().all(|baseline| baseline.model.is_none()) && stops()? {
        return Ok(Outcome::Interrupted);
    }
    let tests = data.tests.iter().map(|(name, test)| (name.as_str(), data.of(test))).collect();
    let here = Present { tests, digests: &plan.inputs };
    let publish = || {
        retention::drop_unneeded(store, &plan, &store.origin(&manifest)?)?;
        publish(&manifest, (store, &plan), &here, &options.results).map(Box::new)
    };
    let results = interrupt.on_leader(world, publish)?;
    results.iter().for_each(|results| warn_of_waiting(&plan, results, wanted));
    let failed =
        plan.runs.iter().filter(|run| failed.contains(&run.id)).map(|run| run.spec.name.clone()).collect();
    Ok(Outcome::Finished { results, failed })
}

/// A rank's place in a store that all ranks share.
struct Joined {
    store: Store,
    /// The job's folder, as this rank sees it.
    shared: PathBuf,
    _watchdog: Watchdog,
    /// Only rank 0 has one.
    folder: Option<JobFolder>,
}

impl Joined {
    /// Collective.
    fn new(world: &Group, options: &Options) -> Result<Self> {
        let folder = world.on_leader(|| JobFolder::create(&Store::create(&options.store)?))?;
        let name = world.lead(|| Ok(folder.iter().map(JobFolder::name).join("")))?;
        let store = world.agree(Store::open(&options.store))?;
        let shared = world.agree(match &folder {
            Some(own) => Ok(own.path().to_owned()),
            None => JobFolder::find(&store, &name),
        })?;
        Ok(Self { store, _watchdog: Watchdog::start(world, &shared, options.stall_limit)?, shared, folder })
    }
}

fn check_options(manifest: &Manifest, options: &Options, ranks: usize) -> Result<()> {
    let sweeps = || manifest.runs.iter().map(|run| run.sweep.as_str()).unique();
    if let Some(unknown) = options.only.iter().find(|name| !sweeps().contains(name.as_str())) {
        bail!(Diagnostic::new(format!("the manifest has no sweep `{unknown}`")).suggest(unknown, sweeps()));
    }
    if let Some(width) = options.ranks_per_run.filter(|&width| !ranks.is_multiple_of(width)) {
        let problem = format!("--ranks-per-run {width} does not divide the number of ranks, {ranks}");
        let enough = ranks.next_multiple_of(width);
        let help = format!("launch with `mpirun -np {enough}`, or use `--ranks-per-run auto`");
        bail!(Diagnostic::new(problem).help(help));
    }
    Ok(())
}

fn check_sharing(seats: &[Seat], ranks_per_run: Option<usize>) -> Result<()> {
    if let (Some(width @ 2..), Some(rank)) = (ranks_per_run, seats.iter().position(|seat| seat.shares_gpu)) {
        let problem =
            format!("rank {rank} shares its GPU, so it cannot join a group of --ranks-per-run {width}");
        bail!(Diagnostic::new(problem).help("start one rank for each GPU, or use `--ranks-per-run auto`"));
    }
    Ok(())
}

/// The ranks whose GPUs passed their `trial`, if they are enough for a group. Collective.
fn sound_ranks(world: &Group, trial: Result<()>, width: usize) -> Result<Vec<usize>> {
    let trials = world.gather(trial.as_ref().copied().map_err(is_device_fault))?;
    let sound = trials.iter().positions(Result::is_ok).collect_vec();
    if sound.len() < width || trials.contains(&Err(false)) {
        world.agree(trial)?;
    } else if let Err(error) = trial {
        tracing::warn!("rank {} on {} takes no runs: {error:#}", world.rank(), host());
    }
    Ok(sound)
}

/// The plan, once every rank has arrived at the same one from the files that it sees.
fn agree_on_plan(world: &Group, experiment: &Experiment, place: &Place, store: &Path) -> Result<Plan> {
    let fastest = world.gather(Compute::fastest_precision(place.gpu.as_ref()))?;
    let fastest = fastest.into_iter().min().expect("there is a rank");
    let (precisions, needs_bf16) = world.lead(|| {
        let store = Store::open(store)?;
        let precisions = experiment.precisions(&store, fastest);
        let may_lack_bf16 = place.gpu.is_some() && fastest != Precision::Bf16;
        let needs_bf16 = may_lack_bf16 && trains_in_bf16(&store, &experiment.plan(&precisions))?;
        Ok((precisions, needs_bf16))
    })?;
    // A rank whose manifest has more runs must still reach the comparison.
    let runs = experiment.manifest.runs.len();
    let plan = experiment.plan(&precisions.into_iter().pad_using(runs, |_| fastest).collect_vec());
    let digest = Digest::of(&plan);
    let leaders = world.lead(|| Ok(digest.clone()))?;
    world.agree((|| {
        ensure!(digest == leaders, "the manifest, data or models that it sees differ from rank 0's");
        let lacks_bf16 = needs_bf16 && place.gpu.as_ref().is_some_and(|gpu| !gpu.has_bf16());
        ensure!(!lacks_bf16, "some runs are to train in bf16, which {} lacks", place.describe());
        Ok(())
    })())?;
    Ok(plan)
}

fn trains_in_bf16(store: &Store, plan: &Plan) -> Result<bool> {
    let mut runs = plan.runs.iter().zip(RunState::all(store, plan, |_, _| false)?);
    Ok(runs.any(|(run, state)| {
        run.spec.settings.precision == Precision::Bf16
            && state.record.is_none()
            && state.stage() != Stage::Dropped
    }))
}

fn announce(Graph { experiment, plan, store }: Graph, ranks: usize, place: &Place) {
    for warning in experiment.warnings() {
        tracing::warn!("{warning}");
    }
    if let Err(problems) = experiment.check_models(plan, store) {
        tracing::warn!("some runs will fail: {problems}");
    }
    let (name, finished, runs) = (&plan.name, store.count_finished(plan), plan.runs.len());
    tracing::info!("{name}: {finished} of {runs} runs already trained; {ranks} × {}", place.describe());
}

/// Names the sweeps that are left waiting for runs which this job could not complete.
fn warn_of_waiting(plan: &Plan, results: &Results, wanted: impl Fn(&PlannedRun) -> bool) {
    let runs = plan.runs.iter().zip(&results.runs);
    let untrained = runs.filter(|(run, result)| wanted(run) && result.state == Stage::Waiting);
    let waiting = untrained.filter_map(|(PlannedRun { spec, .. }, _)| {
        let needs = [
            ("refit", &spec.settings.refit),
            ("init", &spec.settings.init),
            ("teacher", &spec.settings.teacher),
        ];
        needs.into_iter().find_map(|(key, name)| Some((&spec.sweep, key, name.as_ref()?)))
    });
    for (sweep, key, name) in waiting.unique() {
        tracing::warn!("\"{sweep}\" was not trained, because its {key} \"{name}\" is not ready");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_width_that_would_group_ranks_on_one_gpu_is_refused() {
        let seats = [false, true, true, false].map(|shares_gpu| Seat { host: 0, shares_gpu });
        assert!(check_sharing(&seats, None).is_ok() && check_sharing(&seats, Some(1)).is_ok());
        assert!(check_sharing(&seats, Some(2)).unwrap_err().to_string().contains("rank 1 shares its GPU"));
    }
}
