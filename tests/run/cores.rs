//! Ranks share out their host's cores under a real launcher, with no variable to tell them how.

use std::process::Command;

use crate::common::{MEDSPAN, Scratch, assert_contains, fixture_model};

const RUN: [&str; 4] = ["run", "e.toml", "--device", "cpu"];
const NOTICE: &str = "launch with `mpirun -np 1 --bind-to none medspan";

fn project() -> Scratch {
    let scratch = Scratch::with_sample(8);
    scratch.manifest(&fixture_model("bert"), "[[sweep]]\nname = 'a'\nepochs = 1");
    scratch
}

/// Each rank's threads, and the whole log.
fn threads(mut command: Command, cap: Option<&str>) -> (Vec<usize>, String) {
    command.env_remove("OMP_NUM_THREADS").env_remove("MKL_NUM_THREADS").env("MEDSPAN_LOG", "debug");
    let output = command.envs(cap.map(|cap| ("OMP_NUM_THREADS", cap))).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    let counts = log.split("computing on CPU, ").skip(1);
    (counts.map(|rest| rest.split(' ').next().unwrap().parse().unwrap()).collect(), log)
}

#[test]
fn ranks_share_the_cores_that_one_process_would_take() {
    let scratch = project();
    let all = threads(scratch.command(&RUN), None).0[0];
    // Hyperthreads aside, that is every CPU.
    if std::fs::read_to_string("/sys/devices/system/cpu/smt/active").is_ok_and(|active| active.trim() == "0")
    {
        assert_eq!(all, std::thread::available_parallelism().unwrap().get());
    }
    // OpenMP then binds the main thread to one core before medspan starts.
    let mut bound = scratch.command(&RUN);
    bound.env("OMP_PROC_BIND", "true");
    assert_eq!(threads(bound, None).0, [all]);
    let predict = ["predict", &fixture_model("bert"), "dev.tsv", "-o", "found.jsonl", "--device", "cpu"];
    for arguments in [&RUN[..], &predict] {
        for ranks in [1, 2] {
            let (counts, log) = threads(scratch.mpirun(ranks, arguments), None);
            assert_eq!(counts, vec![(all / ranks).max(1); ranks], "{log}");
            assert!(!log.contains("launch with"), "{log}");
        }
    }
    assert_eq!(threads(scratch.mpirun(1, &RUN), Some("1")).0, [1]);
}

#[test]
fn a_launch_that_leaves_cores_idle_says_how_to_use_them() {
    let scratch = project();
    let (all, log) = threads(scratch.command(&RUN), None);
    assert!(!log.contains("launch with"), "{log}");
    let bound = || {
        let unbound = scratch.mpirun(1, &RUN);
        let mut command = Command::new("mpirun");
        command.args(["-np", "1", "--bind-to", "core", MEDSPAN]).args(RUN).current_dir(scratch.path(""));
        command.envs(unbound.get_envs().map(|(name, value)| (name, value.unwrap())));
        command
    };
    let (counts, log) = threads(bound(), None);
    assert_eq!((counts, log.matches(NOTICE).count()), (vec![1], usize::from(all[0] > 1)), "{log}");
    if all[0] > 1 {
        assert_contains(&log, &format!("1 of {} cores", all[0]));
    }
    assert!(!threads(bound(), Some("1")).1.contains(NOTICE));
}
