//! The store under rival jobs, damage, `status` and `prune`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::common::assert_contains;
use crate::{ONE_RUN, RUN, TWO_RUNS, WIDTHS, experiment, files, truncate};

#[test]
fn two_jobs_share_the_work_and_train_nothing_twice() {
    let sweeps = format!("{ONE_RUN}\nseed = [1, 2, 3, 4]");
    let (alone, shared) = (experiment(&sweeps), experiment(&sweeps));
    alone.start(1, &[]).exits(0);
    let logs = [shared.start(1, &[]), shared.start(1, &[])].map(|job| job.exits(0)).concat();
    assert_eq!(logs.matches("took step").count(), 4 * 20, "{logs}");
    assert_eq!(shared.outcome(), alone.outcome());
}

#[test]
fn a_long_queue_trains_each_run_once() {
    let scratch = experiment(&format!("{ONE_RUN}\nepochs = 1\nseed = {:?}", Vec::from_iter(1..=14)));
    let logs = [scratch.start(1, &[]), scratch.start(1, &["--no-wait"])].map(|job| job.exits(0)).concat();
    assert_eq!(logs.matches("training on rank").count(), 14, "{logs}");
    assert_eq!(scratch.states(), ["done"; 14]);
}

#[test]
fn a_job_waits_for_a_rival_and_takes_over_when_it_dies() {
    let scratch = experiment(TWO_RUNS);
    assert_eq!(scratch.states(), ["waiting", "waiting"]);
    let first = scratch.hold_at("took step 8\n", 1, &["--set", "save_every_seconds=0"]);
    let mut second = scratch.start(1, &[]);
    assert!(second.reaches("waiting for another job"));
    assert_eq!(scratch.states(), ["running", "done"]);
    first.kill();
    assert_contains(&second.exits(0), "a: training on rank 0, resumed from step 7\n");
}

#[test]
fn status_shows_how_far_an_interrupted_run_is() {
    let scratch = experiment(TWO_RUNS);
    let job = scratch.hold_at("took step 12\n", 1, &[]);
    crate::job::signal("USR1", &[job.id()]);
    scratch.release();
    job.exits(75);
    assert_eq!(scratch.states(), ["interrupted", "waiting"]);
    let status = &scratch.statuses()[0];
    assert!(status["epochs_done"] == 2 && status["best_dev_f1"].is_number(), "{status}");
    assert!(["train_texts_per_second", "seconds_left"].iter().all(|key| status[key].as_f64() > Some(0.0)));

    let _resumed = scratch.hold_at("took step 13\n", 1, &[]);
    let table = scratch.ok(&["status", "e.toml"]);
    ["2/4", "1 running, 1 waiting"].into_iter().for_each(|part| assert_contains(&table, part));
    assert_eq!(scratch.statuses()[0]["train_texts_per_second"], status["train_texts_per_second"]);
}

#[test]
fn a_job_that_does_not_wait_leaves_the_tables_to_the_last() {
    for &ranks in WIDTHS {
        let scratch = experiment(TWO_RUNS);
        let last = scratch.hold_at("took step 8\n", 1, &["--no-wait"]);
        assert_contains(&scratch.start(ranks, &["--no-wait"]).exits(0), "other jobs hold all that remains");
        assert_eq!(scratch.states(), ["running", "done"]);
        assert!(!scratch.path("results/e/results.json").exists());
        scratch.release();
        last.exits(0);
        assert!(scratch.results()["runs"].as_array().unwrap().iter().all(|run| run["dev"].is_object()));
    }
}

#[test]
fn claims_are_locks_on_an_open_file_description() {
    let scratch = experiment(ONE_RUN);
    let job = scratch.hold_at("took step 8\n", 1, &[]);
    let open = files(format!("/proc/{}/fdinfo", job.id()).as_ref());
    let about = String::from_iter(open.iter().flat_map(fs::read_to_string));
    assert!(about.contains("OFDLCK") && !about.contains("FLOCK"), "{about}");
}

#[test]
fn damage_is_named_with_its_remedy() {
    let scratch = experiment(ONE_RUN);
    scratch.start(1, &[]).exits(0);
    let plan = scratch.json("store/plans/e/latest.json");
    let digest = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let (report, export) = (&["report", "e.toml"][..], &["export", "e.toml", "a", "out"][..]);
    let cases = [
        ("store.json".to_owned(), report, "write {\"format\": 1}"),
        ("plans/e/latest".to_owned(), report, "writes it again"),
        (format!("gold/{}", digest(&plan["dev"]["gold"])), report, "writes it again"),
        (format!("probabilities/{}", digest(&plan["dev"]["texts"])), report, "predicts again"),
        ("run.json".to_owned(), report, "trains it again"),
        ("checksums.json".to_owned(), export, "trains it again"),
        ("model.safetensors".to_owned(), export, "trains it again"),
    ];
    for (part, command, remedy) in cases {
        let path = scratch.stored(&part);
        let sound = fs::read(&path).unwrap();
        truncate(&path);
        // Scores in the cache would spare it reading the file.
        medspan::atomic::remove(&scratch.path("store/cache")).unwrap();
        let message = scratch.fails(command);
        assert_contains(&message, &format!("{} is damaged", path.file_name().unwrap().display()));
        assert_contains(&message, remedy);
        fs::write(path, sound).unwrap();
    }

    // What can be made again without training is.
    let expected = scratch.outcome();
    let spare = ["plans", "gold", "cache"].map(|name| files(&scratch.path("store").join(name)));
    spare.iter().flatten().for_each(|path| truncate(path));
    fs::remove_file(scratch.stored(&format!("probabilities/{}", digest(&plan["dev"]["texts"])))).unwrap();
    assert!(!scratch.start(1, &[]).exits(0).contains("took step"));
    assert_eq!(scratch.outcome(), expected);

    fs::remove_file(scratch.stored("run.json")).unwrap();
    assert_contains(&scratch.fails(&RUN), "run.json is damaged");
}

#[test]
fn a_newer_store_and_a_folder_of_other_things_are_refused() {
    let scratch = experiment(ONE_RUN);
    scratch.write("store/jobs/mine.txt", "");
    assert_contains(&scratch.fails(&RUN), "is not a store");
    scratch.write("store/store.json", r#"{ "format": 2, "new": true }"#);
    for command in ["run", "plan", "status", "report", "prune"] {
        assert_contains(&scratch.fails(&[command, "e.toml"]), "has format 2, and this medspan reads up to 1");
    }
    assert_eq!(files(&scratch.path("store")).len(), 2);
}

#[test]
fn a_later_job_clears_what_killed_ones_left() {
    let scratch = experiment(ONE_RUN);
    scratch.write("store/store.json", r#"{ "format": 1 }"#);
    for name in ["jobs/job-dead/lock", "cache/.partial-old", "cache/.partial-new"] {
        scratch.write(&format!("store/{name}"), "");
    }
    for old in ["store/jobs/job-dead", "store/cache/.partial-old"] {
        File::open(scratch.path(old))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    }
    scratch.start(1, &[]).exits(0);
    assert!(
        scratch.stored(".partial-").ends_with(".partial-new")
            && files(&scratch.path("store/jobs")).is_empty()
    );
}

#[test]
fn prune_spares_every_way_that_an_experiment_was_run_until_it_is_forgotten() {
    let scratch = experiment(&format!("{ONE_RUN}\nepochs = 1\nseed = [1, 2]"));
    let runs = || fs::read_dir(scratch.path("store/runs")).unwrap().count();
    scratch.write("twin.toml", scratch.read("e.toml").replace("[1, 2]", "3"));
    scratch.write("other/train.tsv", scratch.read("dev.tsv"));
    ["dev.tsv", "test.tsv"]
        .iter()
        .for_each(|name| _ = scratch.write(&format!("other/{name}"), scratch.read(name)));
    scratch.ok(&["run", "twin.toml", "--device", "cpu"]);
    for way in [&["--set", "seed=4"][..], &["--data-dir", "other"], &[]] {
        scratch.ok(&[&RUN, way].concat());
    }
    let listed = scratch.ok(&["prune", "e.toml", "--yes"]);
    ["twin.toml", "e.toml --set seed=4", "--data-dir", "is needed"]
        .iter()
        .for_each(|part| assert_contains(&listed, part));
    assert_eq!(runs(), 6);

    scratch.write("e.toml", scratch.read("e.toml").replace("[1, 2]", "1"));
    scratch.ok(&RUN);
    let shown = scratch.ok(&["prune", "e.toml"]);
    assert!(shown.contains("e/a-seed2") && shown.contains("nothing was removed") && runs() == 6, "{shown}");
    assert_contains(&scratch.ok(&["prune", "e.toml", "--yes"]), ": removed");
    assert_eq!((runs(), scratch.states()), (5, vec!["done".into()]));

    assert_contains(&scratch.fails(&["prune", "e.toml", "--forget", "e"]), "choose from `e@");
    let label = listed.lines().find(|line| line.contains("seed=4")).unwrap().split(' ').next().unwrap();
    assert!(
        scratch.ok(&["prune", "e.toml", "--forget", label]).contains("nothing was removed") && runs() == 5
    );
    scratch.ok(&["prune", "e.toml", "--forget", label, "--yes"]);
    assert!(!scratch.ok(&["prune", "e.toml"]).contains("seed=4") && runs() == 4);
    scratch.ok(&["report", "twin.toml"]);
}

#[test]
fn prune_spares_the_runs_of_a_job_whose_plan_has_been_replaced() {
    let scratch = experiment(&format!("{ONE_RUN}\nepochs = 1"));
    let job = scratch.hold_at("scoring runs", 1, &[]);
    scratch.write("e.toml", scratch.read("e.toml") + "seed = 2");
    let mut later = scratch.start(1, &[]);
    assert!(later.reaches("kept epoch"));
    assert_contains(&scratch.ok(&["prune", "e.toml", "--yes"]), "is needed");
    scratch.release();
    job.exits(0);
    later.exits(0);
    assert_contains(&scratch.ok(&["prune", "e.toml", "--yes"]), ": removed");
}

#[test]
fn curves_can_be_removed_while_a_run_trains() {
    let scratch = experiment(ONE_RUN);
    let job = scratch.hold_at("took step 8\n", 1, &[]);
    fs::remove_dir_all(scratch.path("store/tensorboard")).unwrap();
    scratch.release();
    job.exits(0);
    assert_contains(
        &String::from_utf8_lossy(&fs::read(scratch.stored("tfevents")).unwrap()),
        "brain.Event:2",
    );
}
