//! What a job says while it runs, where there is no terminal.

use itertools::Itertools;
use medspan::coordinator::Outlook;
use medspan::digest::Digest;
use medspan::store::{Progress, Store};

use crate::common::{Scratch, fixture_model};

#[test]
fn a_log_has_plain_timed_lines_and_says_each_thing_once() {
    let scratch = Scratch::with_sample(40);
    scratch.manifest(&fixture_model("bert"), "epochs = 2\n[[sweep]]\nname = '{bar}<b>'\nseed = [1, 2]");
    let run = ["run", "e.toml", "--device", "cpu", "--store", "\x1b[2J\r", "--results", "\x1b[2J\r"];
    let wide = [&run[..], &["--ranks-per-run", "2", "--set", "epochs=1"]].concat();
    let launches = [Some(scratch.command(&run)), cfg!(feature = "mpi").then(|| scratch.mpirun(2, &wide))];
    for mut command in launches.into_iter().flatten() {
        let output = command.env("TERM", "xterm").env("CLICOLOR_FORCE", "1").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && !log.replace('\n', "").contains(char::is_control), "{log:?}");
        // The launcher may add lines of its own.
        let timed = log.lines().filter_map(|line| line.split_once(' '));
        let lines = timed
            .filter(|(time, _)| humantime::parse_rfc3339(time).is_ok())
            .map(|(_, rest)| rest)
            .collect_vec();
        for once in [
            "e: 0 of 2 runs already",
            "{bar}<b>-seed1: training on",
            "{bar}<b>-seed2: kept epoch",
            "the tables",
        ] {
            assert_eq!(lines.iter().filter(|line| line.starts_with(once)).count(), 1, "{once} in {log}");
        }
    }
}

#[test]
fn a_jobs_standing_weighs_runs_by_cost_and_counts_only_its_own_work() {
    let scratch = Scratch::new();
    let store = Store::create(&scratch.path("store")).unwrap();
    let [old, resumed, long, retried] = ["old", "resumed", "long", "retried"].map(Digest::of);
    let claim = |run| store.claim(run).unwrap().unwrap();
    let finish = |run| std::fs::create_dir_all(store.run_folder(run)).unwrap();
    let reach = |run, step| {
        let progress = Progress {
            stints: Vec::new(),
            step,
            steps: 10,
            loss: 0.0,
            epochs: Vec::new(),
            texts_per_second: 1.0,
            seconds_left: 1.0,
        };
        claim(run).save_progress(&progress).unwrap();
    };
    finish(&old);
    reach(&resumed, 5);
    std::fs::write(store.resume_file(&resumed), "").unwrap();
    claim(&retried).save_failure("earlier").unwrap();

    let mut outlook = Outlook::new(
        &store,
        [(&old, 9.0), (&resumed, 2.0), (&long, 6.0), (&retried, 1.0)].map(|(run, cost)| (run, cost, 1.0)),
    );
    let mut look = || {
        let standing = outlook.look();
        (
            standing.runs,
            standing.trained,
            standing.failed,
            standing.share_done,
            standing.seconds_left.is_some(),
        )
    };
    assert_eq!(look(), (3, 0, 0, 0.0, false));
    finish(&resumed);
    reach(&long, 5);
    let retry = claim(&retried);
    assert_eq!(look(), (3, 1, 0, 0.5, true));
    retry.save_failure("again").unwrap();
    finish(&long);
    assert_eq!(look(), (3, 2, 1, 1.0, true));
}
