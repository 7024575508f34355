//! Trouble among several ranks.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use medspan::cluster::host;

use crate::common::{MEDSPAN, assert_contains, succeeded};
use crate::job::{Job, signal};
use crate::{ONE_RUN, RUN, experiment};

const ENDLESS: [&str; 2] = ["--set", "epochs=10000"];

#[test]
fn mpirun_passes_sigusr1_to_all_ranks() {
    let scratch = experiment(&format!("{ONE_RUN}\nseed = [1, 2]"));
    let mut job = Job::start(&mut scratch.mpirun(2, &[&RUN[..], &ENDLESS].concat()));
    assert!(job.reaches("training on rank") && job.reaches("training on rank"));
    signal("USR1", &[job.id()]);
    assert_eq!(job.exits(75).matches("saving step").count(), 2);
}

#[test]
fn a_run_resumes_on_another_number_of_ranks() {
    let set = ["--set", "dropout=0", "--set", "learning_rate=1e-3", "--set", "save_every_seconds=0"];
    let (calm, moved) = (experiment(ONE_RUN), experiment(ONE_RUN));
    calm.start(1, &set).exits(0);
    moved.hold_at("took step 7\n", 1, &set).kill();
    moved.release();
    let job = moved.hold_at("took step 13\n", 3, &set);
    // One rank's signal stops its whole group.
    signal("USR1", &job.ranks()[..1]);
    moved.release();
    job.exits(75);
    moved.start(2, &set).exits(0);

    let [expected, found] = [calm, moved].map(|scratch| scratch.results()["runs"][0].clone());
    let widths =
        found["stints"].as_array().unwrap().iter().map(|stint| stint["ranks"].as_array().unwrap().len());
    assert_eq!(widths.collect_vec(), [1, 3, 2]);
    for epoch in 0..4 {
        let [expected, found] = [&expected, &found].map(|run| run["train_loss"][epoch].as_f64().unwrap());
        assert!((expected - found).abs() < 1e-4, "{found} against {expected}");
    }
}

#[test]
fn a_killed_rank_ends_the_job_and_is_named() {
    let scratch = experiment(ONE_RUN);
    let mut job = scratch.start(2, &ENDLESS);
    assert!(job.reaches("took step 3"));
    signal("KILL", &job.ranks()[1..]);
    let log = job.exits(128 + 9);
    ["rank 1", &host(), "signal 9"].into_iter().for_each(|part| assert_contains(&log, part));
}

#[test]
fn a_stopped_rank_ends_the_job_and_is_named() {
    let scratch = experiment(ONE_RUN);
    let limit = [&ENDLESS[..], &["--stall-limit", "3s"]].concat();
    let named = |rank| format!("error: rank {rank} on {} has shown no sign of life for 3s", host());
    let mut job = scratch.start(2, &limit);
    assert!(job.reaches("took step 3"));
    signal("STOP", &job.ranks()[1..]);
    assert_contains(&job.exits(1), &named(1));

    // And while the job is still reading its data, here from a pipe.
    fs::remove_file(scratch.path("train.tsv")).unwrap();
    succeeded(Command::new("mkfifo").arg(scratch.path("train.tsv")).output().unwrap());
    let job = scratch.start(2, &limit);
    let _writer = fs::File::options().write(true).open(scratch.path("train.tsv")).unwrap();
    signal("STOP", &job.ranks()[..1]);
    assert_contains(&job.exits(1), &named(0));
}

#[test]
fn a_rank_that_fails_alone_ends_the_job_and_is_named() {
    let scratch = experiment(ONE_RUN);
    let job = scratch.hold_at("took step 3\n", 2, &["--set", "save_every_seconds=0"]);
    let resume = scratch.stored("resume.bin");
    fs::remove_file(&resume).and_then(|()| fs::create_dir(&resume)).unwrap();
    scratch.release();
    assert_contains(
        &job.exits(1),
        &format!("error: rank 0 on {}: while working on a: cannot save resume state", host()),
    );
}

#[test]
fn a_rank_with_nothing_to_do_sleeps() {
    let scratch = experiment(ONE_RUN);
    let job = scratch.hold_at("took step 3\n", 2, &[]);
    let ticks = |process: u32| -> u64 {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let idle = job.ranks()[1];
    let before = ticks(idle);
    sleep(Duration::from_secs(2));
    // Spinning would take 200 hundredths of a second. Load can only lower the count.
    assert!(ticks(idle) - before < 30, "{} hundredths", ticks(idle) - before);
    scratch.release();
    job.exits(0);
}

#[test]
fn a_stop_with_nothing_to_save_ends_mpi_on_every_rank() {
    let scratch = experiment(ONE_RUN);
    fs::remove_file(scratch.path("train.tsv")).unwrap();
    succeeded(Command::new("mkfifo").arg(scratch.path("train.tsv")).output().unwrap());
    let job = Job::start(scratch.mpirun(2, &RUN).env("LD_PRELOAD", scratch.compiled("cc", "finalize.c")));
    // Rank 0 is reading, and only rank 1 is told.
    let _writer = fs::File::options().write(true).open(scratch.path("train.tsv")).unwrap();
    signal("USR1", &job.ranks()[1..]);
    assert_eq!(job.exits(75).matches("nothing to save").count(), 1);
    assert_eq!(scratch.read("finalized"), "..");
}

#[test]
fn groups_form_and_part_while_another_rank_is_busy() {
    let scratch = experiment(&format!(
        "{ONE_RUN}\n[[sweep]]\nname = 's'\nteacher = 'a'\nseed = [1, 2]\n[[sweep]]\nname = 'slow'\nepochs = 100000"
    ));
    // Each is stopped at a width, which it then keeps.
    for (sweep, width) in [("a", 2), ("slow", 1)] {
        let job = scratch.hold_at("took step 3\n", width, &["--only", sweep]);
        signal("USR1", &[job.ranks(), vec![job.id()]].concat()[..1]);
        scratch.release();
        job.exits(75);
    }
    let mut job = Job::start(&mut scratch.mpirun(3, &RUN));
    assert!((0..3).all(|_| job.reaches(": kept epoch")));
    signal("USR1", &job.ranks());
    let log = job.exits(75);
    for line in ["slow: training on rank 0,", "a: training on ranks 1 to 2,", "on rank 1\n", "on rank 2\n"] {
        assert_contains(&log, line);
    }
}

#[test]
fn rates_are_measured_only_when_a_wider_group_is_in_question() {
    let scratch = experiment(ONE_RUN);
    let mut job = Job::start(&mut scratch.mpirun(2, &[&RUN[..], &ENDLESS].concat()));
    assert!(job.reaches("training on rank"));
    signal("USR1", &job.ranks());
    let log = job.exits(75);
    assert!(log.matches("GB/s inside a host").count() == 1 && !log.contains("between hosts"), "{log}");

    let log = Job::start(&mut scratch.mpirun(2, &RUN)).exits(0);
    assert!(log.contains("a: training on rank 0\n") && !log.contains("measured"), "{log}");
}

#[test]
fn what_one_rank_cannot_see_is_an_error_at_the_start() {
    let (here, there) = (experiment(ONE_RUN), experiment(ONE_RUN));
    let refused = |store: &str, cause: &str| {
        let args = [&RUN[..], &["--store", store]].concat();
        let mut apart = here.mpirun(1, &args);
        apart.args([":", "-np", "1", "-wdir"]).arg(there.path("")).arg(MEDSPAN).args(&args);
        let log = Job::start(&mut apart).exits(1);
        assert_contains(&log, &format!("error: rank 1 on {}: ", host()));
        assert_contains(&log, cause);
        assert!(!log.contains("training on"), "{log}");
    };
    refused("store", "does not see rank 0's store");
    let shared = here.path("store").display().to_string();
    there.write("dev.tsv", there.read("dev.tsv") + "1\t1\t-\tanother post\t-\t-\t-\t-\n");
    refused(&shared, "differ from rank 0's");
    fs::remove_file(there.path("dev.tsv")).unwrap();
    refused(&shared, "dev.tsv");
}

#[test]
fn another_launcher_is_refused_but_an_interactive_shell_is_not() {
    let scratch = experiment(ONE_RUN);
    // What MPICH's launcher tells each process, to which Open MPI answers with a world of one.
    let mut foreign = scratch.command(&RUN);
    foreign.envs([("PMI_SIZE", "2"), ("PMI_RANK", "0"), ("OMPI_MCA_ess_singleton_isolated", "1")]);
    assert_contains(&Job::start(&mut foreign).exits(1), "started 2 ranks (PMI_SIZE), but MPI connects 1");
    assert!(!scratch.path("store").exists());

    Job::start(scratch.command(&RUN).envs([("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_PTY_PORT", "1")])).exits(0);
}
