//! What a job says while it runs, where there is no terminal.

use itertools::Itertools;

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
