//! Requests to stop, and resuming exactly.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::common::{assert_contains, succeeded};
use crate::job::signal;
use crate::{ONE_RUN, TWO_RUNS, WIDTHS, experiment, files, truncate};

#[test]
fn a_run_stopped_by_each_signal_ends_bit_for_bit_as_an_undisturbed_one() {
    for &ranks in WIDTHS {
        // A run whose best epoch is not its last, so that the best weights so far must survive too.
        let mut candidates =
            (2..20).map(|seed| [(); 2].map(|()| experiment(&format!("{ONE_RUN}\nseed = {seed}"))));
        let [calm, stopped] = candidates
            .find(|[calm, _]| {
                calm.start(ranks, &[]).exits(0);
                calm.results()["runs"][0]["kept_epoch"] != 3
            })
            .unwrap();

        // Inside an epoch, before an epoch's evaluation, and before the last evaluation.
        let mut resumed = "training on rank".to_owned();
        for (name, step) in [("USR1", 7), ("TERM", 10), ("INT", 20)] {
            let job = stopped.hold_at(&format!("took step {step}\n"), ranks, &[]);
            signal(name, &if ranks == 1 { vec![job.id()] } else { job.ranks() });
            stopped.release();
            assert_contains(&job.exits(75), &resumed);
            resumed = format!("resumed from step {step}\n");
        }
        assert_contains(&stopped.start(ranks, &[]).exits(0), &resumed);
        assert_eq!(stopped.outcome(), calm.outcome());
        assert_eq!(stopped.results()["runs"][0]["stints"].as_array().unwrap().len(), 4);
        assert_eq!(files(&stopped.path("store/work")).len(), 0, "resume state is removed");
    }
}

#[test]
fn a_stop_does_not_wait_for_scoring_or_the_final_predictions() {
    for &ranks in WIDTHS {
        let [calm, stopped] = [(); 2].map(|()| experiment(&format!("{ONE_RUN}\nepochs = 2")));
        for scratch in [&calm, &stopped] {
            scratch.repeat_held_out(300);
        }
        calm.start(ranks, &[]).exits(0);
        let stop_at = |mark| {
            let job = stopped.hold_at(mark, ranks, &[]);
            signal("USR1", &if ranks == 1 { vec![job.id()] } else { job.ranks() });
            stopped.release();
            job.exits(75)
        };
        stop_at("evaluating step 5\n");
        assert_contains(&stopped.ok(&["status", "e.toml"]), " 0/2 ");
        assert_contains(&stop_at("predicting a"), "resumed from step 5\n");
        let stored = files(&stopped.path("store/runs"));
        assert!(stored.iter().filter(|file| file.to_string_lossy().contains("probabilities")).count() < 2);
        stopped.start(ranks, &[]).exits(0);
        assert_eq!(stopped.outcome(), calm.outcome());
    }
}

#[test]
fn a_finished_run_satisfies_auto_before_a_checkpoint_does() {
    let scratch = experiment(ONE_RUN);
    scratch.hold_at("took step 8\n", 1, &["--set", "save_every_seconds=0"]).kill();
    scratch.start(1, &["--set", "precision=fp16"]).exits(0);
    assert_contains(&scratch.start(1, &[]).exits(0), "1 of 1 runs already trained");
}

#[test]
fn a_time_limit_saves_and_stops() {
    let scratch = experiment(ONE_RUN);
    let endless = ["--set", "epochs=10000", "--time-limit"];
    // On a busy machine, a short limit passes before training starts.
    let mut logs = ["1s", "4s", "30s"]
        .into_iter()
        .map(|limit| scratch.start(1, &[&endless[..], &[limit]].concat()).exits(75));
    assert!(logs.any(|log| log.contains("saving step")));
    assert!(scratch.stored("resume.bin").exists());
}

#[test]
fn a_stop_does_not_wait_for_planning_or_tables() {
    let scratch = experiment(ONE_RUN);
    let job = scratch.hold_at("\"predicts_nothing\"", 1, &[]);
    signal("USR1", &[job.id()]);
    assert_contains(&job.exits(75), "nothing to save");

    // Reading a pipe that nobody writes to is as slow as any download.
    fs::remove_file(scratch.path("train.tsv")).unwrap();
    succeeded(Command::new("mkfifo").arg(scratch.path("train.tsv")).output().unwrap());
    assert_contains(&scratch.start(1, &["--time-limit", "0.1"]).exits(75), "nothing to save");
}

#[test]
fn a_stop_does_not_wait_for_the_choice_of_the_next_run() {
    for &ranks in WIDTHS {
        let scratch = experiment(TWO_RUNS);
        let job = scratch.hold_at("took step 3\n", ranks, &[]);
        // Reading the next run's checkpoint from a pipe is as slow as fitting any teacher.
        let next = scratch.json("store/plans/e/latest.json")["runs"][1]["id"].take();
        let pipe = scratch.write(&format!("store/work/{}/resume.bin", next.as_str().unwrap()), "");
        fs::remove_file(&pipe).unwrap();
        succeeded(Command::new("mkfifo").arg(&pipe).output().unwrap());
        scratch.release();
        let _writer = fs::File::options().write(true).open(&pipe).unwrap();
        signal("USR1", &if ranks == 1 { vec![job.id()] } else { job.ranks() });
        assert_contains(&job.exits(75), "nothing to save");
    }
}

#[test]
fn a_slow_save_is_no_stall_and_one_cut_short_leaves_the_state_before_it() {
    for &ranks in WIDTHS {
        let scratch = experiment(ONE_RUN);
        let job =
            scratch.hold_at("{\"step\":8,", ranks, &["--set", "save_every_seconds=0", "--stall-limit", "2s"]);
        assert!(fs::metadata(scratch.stored(".partial-")).unwrap().len() > 0);
        if ranks == 1 {
            job.kill();
        } else {
            sleep(Duration::from_secs(3));
            // mpirun passes this on, and kills the ranks a second later.
            signal("TERM", &[job.id()]);
            let (_, log) = job.end();
            assert!(!log.contains("error: "), "{log}");
        }
        assert_contains(&scratch.start(ranks, &[]).exits(0), "resumed from step 7\n");
        assert_eq!(files(&scratch.path("store/work")).len(), 0);
    }
}

#[test]
fn a_truncated_checkpoint_is_named_and_its_run_starts_again() {
    let (calm, scratch) = (experiment(ONE_RUN), experiment(ONE_RUN));
    calm.start(1, &[]).exits(0);
    scratch.hold_at("took step 8\n", 1, &["--set", "save_every_seconds=0"]).kill();
    truncate(&scratch.stored("resume.bin"));
    assert_contains(&scratch.start(1, &[]).exits(0), "resume.bin is damaged");
    assert_eq!(scratch.outcome(), calm.outcome());
}
