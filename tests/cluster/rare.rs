//! Sampling, halving and students give one outcome, however their work is cut up or shared out.

use itertools::Itertools;
use serde_json::Value;

use crate::common::{Scratch, assert_contains, succeeded};
use crate::job::signal;
use crate::{ONE_RUN, RUN, WIDTHS, experiment};

const SAMPLED: &str = "recipe = 'rare'\nnegatives = 0.5\naugment = 1\nmisspell = 0.5";
const GRID: &str =
    "[[sweep]]\nname = 'g'\nlearning_rate = [1e-6, 1e-4, 5e-3, 2e-2, 3.0]\nseed = [1, 2]\nepochs = 8\n";
const WINNERS: &str = "[[ensemble]]\nname = 'winners'\nof = 'g'\nmethod = 'mean'\n";

fn runs(results: &Value) -> &[Value] {
    results["runs"].as_array().unwrap()
}

fn figures(run: &Value, key: &str) -> Vec<f64> {
    run["epochs"].as_array().unwrap().iter().map(|epoch| epoch[key].as_f64().unwrap()).collect()
}

#[test]
fn a_sampled_run_resumes_exactly() {
    let [calm, stopped] = [(); 2].map(|()| experiment(&format!("{ONE_RUN}\n{SAMPLED}")));
    calm.start(1, &[]).exits(0);
    for step in [3, 9] {
        let job = stopped.hold_at(&format!("took step {step}\n"), 1, &[]);
        signal("USR1", &[job.id()]);
        stopped.release();
        job.exits(75);
    }
    assert_contains(&stopped.start(1, &[]).exits(0), "resumed from step 9\n");
    assert_eq!(stopped.outcome(), calm.outcome());
}

#[test]
fn sampled_runs_and_students_learn_the_same_at_any_width() {
    let curves = WIDTHS.iter().map(|&ranks| {
        let scratch = experiment(&format!("{SAMPLED}\n{ONE_RUN}\n[[sweep]]\nname = 's'\nteacher = 'a'"));
        scratch.start(ranks, &["--set", "dropout=0", "--set", "learning_rate=2e-3"]).exits(0);
        runs(&scratch.results()).iter().flat_map(|run| figures(run, "train_loss")).collect_vec()
    });
    let curves = curves.collect_vec();
    assert_eq!(curves[0].len(), 8);
    assert!(
        curves[0].iter().zip_eq(&curves[curves.len() - 1]).all(|(a, b)| (a - b).abs() < 1e-4),
        "{curves:?}"
    );
}

#[test]
fn halving_trains_the_best_to_the_end_as_the_full_grid_would() {
    let (full, halved) = (experiment(GRID), experiment(&format!("{GRID}halving = 2\n{WINNERS}")));
    full.start(1, &[]).exits(0);
    halved.start(1, &[]).exits(0);
    let (all, results) = (full.results(), halved.results());

    // Of five cells, two go on after two epochs, and one after four. A cell's seeds count by their mean.
    let mut cells = runs(&all).chunks(2).enumerate().collect_vec();
    let mut expected = [8; 5];
    for (epochs, kept) in [(2, 2), (4, 1)] {
        let best = |run: &Value| figures(run, "token_f1")[..epochs].iter().copied().fold(0.0, f64::max);
        let merit = |cell: &[Value]| cell.iter().map(best).sum::<f64>();
        cells.sort_by(|a, b| merit(b.1).total_cmp(&merit(a.1)).then(a.0.cmp(&b.0)));
        cells.split_off(kept).iter().for_each(|(cell, _)| expected[*cell] = epochs);
    }
    for ((whole, run), epochs) in
        runs(&all).iter().zip_eq(runs(&results)).zip(expected.iter().flat_map(|&n| [n, n]))
    {
        assert_eq!(figures(run, "train_loss"), figures(whole, "train_loss")[..epochs]);
        assert_eq!(run["state"], if epochs == 8 { "finished" } else { "dropped" });
        assert!(run["stints"][0]["seconds"].as_f64() > Some(0.0));
        assert!(epochs < 8 || (run["id"] == whole["id"] && run["test"] == whole["test"]));
    }
    let winners = Value::from_iter(cells[0].1.iter().map(|run| run["name"].clone()));
    assert_eq!(results["ensembles"][0]["members"], winners);
    assert_eq!(halved.states().iter().filter(|state| *state == "dropped").count(), 8);
    assert_contains(&halved.ok(&["plan", "e.toml"]), "10 runs: 2 done, 8 dropped, 0 to train");
    assert!(!halved.start(1, &[]).exits(0).contains("training on"));
    halved.ok(&["report", "e.toml", "--check"]);
    let dropped = runs(&results).iter().find(|run| run["state"] == "dropped").unwrap();
    assert_contains(
        &halved.fails(&["export", "e.toml", dropped["name"].as_str().unwrap(), "out"]),
        "halving dropped",
    );

    // A store that has every run finished chooses the same, and dropped runs can be taken to the end.
    let (of_full, of_halved) = (full.read("e.toml"), halved.read("e.toml"));
    full.write("e.toml", of_halved);
    halved.write("e.toml", of_full);
    let before = full.outcome();
    full.start(1, &[]).exits(0);
    assert_eq!(full.results()["ensembles"], results["ensembles"]);
    assert_contains(&halved.start(1, &[]).exits(0), "resumed from step 10\n");
    assert_eq!(halved.outcome().0, before.0);
}

#[test]
fn halving_decides_alike_on_any_number_of_ranks_and_after_a_kill() {
    let outcome = |run: &dyn Fn(&Scratch)| {
        let scratch = experiment(&format!("{GRID}halving = 2\n{WINNERS}"));
        run(&scratch);
        scratch.outcome()
    };
    let alone = outcome(&|scratch| _ = scratch.start(1, &[]).exits(0));
    let killed = outcome(&|scratch| {
        for step in [10, 20] {
            scratch.hold_at(&format!("training on from step {step}\n"), 1, &[]).kill();
            scratch.release();
        }
        scratch.start(1, &[]).exits(0);
    });
    assert_eq!(killed, alone);
    if cfg!(feature = "mpi") {
        let run = [&RUN[..], &["--ranks-per-run", "1"]].concat();
        let shared = |scratch: &Scratch| {
            _ = succeeded(scratch.mpirun(3, &run).env("OMP_NUM_THREADS", "1").output().unwrap())
        };
        assert_eq!(outcome(&shared), alone);
    }
}

#[test]
fn a_failed_run_loses_the_cut_and_leaves_its_student_untrained() {
    let grid = "[[sweep]]\nname = 'g'\nlearning_rate = [1e30, 2e-2]\nhalving = 2";
    let scratch = experiment(&format!("{grid}\n[[sweep]]\nname = 's'\nteacher = 'winners'\n{WINNERS}"));
    assert_contains(&scratch.start(1, &[]).exits(3), "\"s\" was not trained");
    assert_eq!(scratch.states(), ["failed", "done", "waiting"]);
}

#[test]
fn patience_stops_a_run_that_many_epochs_after_its_best() {
    let scratch = experiment(&format!(
        "{ONE_RUN}\nepochs = 40\nlearning_rate = 0.3\n[[sweep]]\nname = 'b'\nepochs = 40\nlearning_rate = 0.3\npatience = 2"
    ));
    scratch.start(1, &[]).exits(0);
    let results = scratch.results();
    let [whole, stopped] = [0, 1].map(|run| figures(&runs(&results)[run], "token_f1"));
    let best = |epochs: &[f64]| epochs.iter().position_max_by(|a, b| a.total_cmp(b)).unwrap();
    let end = (1..40).find(|&epochs| epochs == best(&whole[..epochs]) + 3).unwrap();
    assert_eq!(stopped, whole[..end]);
    assert_eq!(runs(&results)[1]["kept_epoch"], end - 3);
}

#[test]
#[cfg(feature = "mpi")]
fn a_student_starts_as_soon_as_its_own_teacher_is_ready() {
    let scratch = experiment(&format!(
        "{ONE_RUN}\n[[sweep]]\nname = 's'\nteacher = 'a'\n[[sweep]]\nname = 'slow'\nepochs = 100000"
    ));
    let mut command = scratch.mpirun(2, &[&RUN[..], &["--ranks-per-run", "1"]].concat());
    let mut job = command.env("OMP_NUM_THREADS", "1").stderr(std::process::Stdio::null()).spawn().unwrap();
    let began = std::time::Instant::now();
    while scratch.states()[1] != "done" && began.elapsed().as_secs() < 120 {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let states = scratch.states();
    signal("USR1", &[job.id()]);
    assert_eq!(job.wait().unwrap().code(), Some(75));
    assert_eq!(states, ["done", "done", "running"]);
}
