//! Bad GPUs among good ones, as `full_gpu.cpp` acts them out on CPU ranks, and how many ranks a node gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use itertools::Itertools;

use crate::common::{Scratch, TINY_BERT, assert_contains, repository, succeeded};
use crate::job::{Job, signal};
use crate::{ONE_RUN, RUN, experiment};

const PLENTY: u64 = 1 << 40;

impl Scratch {
    /// Runs e.toml on a rank for each of `rooms`.
    fn with_rooms(&self, rooms: &[u64], more: &[&str]) -> Job {
        let mut command = self.mpirun(rooms.len(), &[&RUN[..], more].concat());
        command.envs(rooms.iter().enumerate().map(|(rank, room)| (format!("ROOM_{rank}"), room.to_string())));
        Job::start(command.env("LD_PRELOAD", self.compiled("c++", "full_gpu.cpp")))
    }

    fn ranks_used(&self) -> Vec<String> {
        let runs = self.results()["runs"].as_array().unwrap().clone();
        runs.iter().map(|run| run["stints"][0]["ranks"].to_string()).unique().collect()
    }
}

#[test]
fn ranks_with_bad_gpus_retire_and_the_others_take_their_runs() {
    let sweeps = format!("{ONE_RUN}\nseed = [1, 2, 3, 4, 5]");
    let (calm, scratch) = (experiment(&sweeps), experiment(&sweeps));
    calm.start(1, &[]).exits(0);
    let log = scratch.with_rooms(&[0, 0, PLENTY, 0], &[]).exits(0);
    assert_eq!(log.matches("met a GPU's fault").count(), 3, "{log}");
    [0, 1, 3].into_iter().for_each(|rank| assert_contains(&log, &format!("check the GPU of rank {rank},")));
    assert_eq!((scratch.ranks_used(), scratch.outcome()), (vec!["[2]".to_owned()], calm.outcome()));
}

#[test]
fn a_group_of_a_given_width_forms_again_without_its_bad_rank() {
    let scratch = experiment(&format!("{ONE_RUN}\nseed = [1, 2, 3]"));
    let log = scratch.with_rooms(&[PLENTY, 0, PLENTY, PLENTY], &["--ranks-per-run", "2"]).exits(0);
    assert_eq!(log.matches("met a GPU's fault").count(), 1, "{log}");
    assert_contains(&log, "check the GPU of rank 1,");
    assert!(scratch.ranks_used().iter().all(|ranks| ranks.len() == 5 && !ranks.contains('1')));
}

#[test]
fn a_model_too_large_for_every_gpu_fails_its_runs_and_no_others() {
    let sweeps =
        format!("[[sweep]]\nname = 'large'\nmodel = '{TINY_BERT}'\nseed = [1, 2]\n{ONE_RUN}\nseed = [1, 2]");
    let room = 1_000_000;
    for (rooms, retired) in [(&[room; 2][..], 0), (&[room; 4], 0), (&[room, 0], 2)] {
        let scratch = experiment(&sweeps);
        let log = scratch.with_rooms(rooms, &[]).exits(3);
        assert_contains(&log, "these runs failed: large-seed1, large-seed2\n");
        assert_eq!(scratch.states(), ["failed", "failed", "done", "done"]);
        assert_contains(scratch.statuses()[0]["failure"].as_str().unwrap(), "CUDA out of memory");
        assert!(log.matches("check the GPU").count() <= retired, "{log}");
    }
}

#[test]
fn a_gpu_that_fails_while_rates_are_measured_gets_no_run() {
    let scratch = experiment(ONE_RUN);
    let mut job = scratch.with_rooms(&[0, PLENTY], &["--set", "epochs=10000"]);
    assert!(job.reaches("a: training on rank 1"));
    signal("USR1", &job.ranks());
    let log = job.exits(75);
    assert!(log.contains("takes no runs: ") && !log.contains("met a GPU's fault"), "{log}");
}

#[test]
fn the_node_script_starts_a_rank_for_each_visible_gpu() {
    let scratch = Scratch::new();
    let ranks = |listing: &str, variables: &[(&str, &str)]| {
        for (name, script) in [("mpirun", "echo $2"), ("nvidia-smi", listing)] {
            let program = scratch.write(name, format!("#!/bin/sh\n{script}\n"));
            fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let mut command = Command::new("bash");
        command.arg(repository("launch/node.sh")).env_clear().envs(variables.iter().copied());
        succeeded(
            command.env("PATH", format!("{}:/usr/bin:/bin", scratch.path("").display())).output().unwrap(),
        )
    };
    let four = "for n in 0 1 2 3; do echo \"GPU $n: Tesla T4 (UUID: GPU-$n)\"; done";
    assert_eq!(ranks(four, &[]), "4\n");
    assert_eq!(ranks(four, &[("CUDA_VISIBLE_DEVICES", "1,3")]), "2\n");
    assert_eq!(ranks(four, &[("CUDA_VISIBLE_DEVICES", "")]), "1\n");
    assert_eq!(ranks(four, &[("RANKS", "12")]), "12\n");
    assert_eq!(ranks("exit 127", &[]), "1\n");
}
