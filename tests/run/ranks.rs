//! Real MPI ranks give the results of one.

use itertools::Itertools;

use crate::common::{Scratch, assert_contains, fixture_model, succeeded};
use crate::of_runs;

#[test]
fn one_two_three_and_eight_ranks_give_one_loss_curve() {
    let scratch = Scratch::with_sample(100);
    // 35 short texts: the last batch of each epoch has three, which leaves five of eight ranks with nothing.
    let post = |number: usize| {
        format!("{number}\t1\t-\ttook advil {}\t5\t10\tadvil\tadvil\n", "so ".repeat(number % 7))
    };
    scratch.write(
        "train.tsv",
        "tweet_id\tuser_id\tcreated_at\ttext\tstart\tend\tspan\tdrug\n".to_owned()
            + &(0..35).map(post).join(""),
    );
    scratch.manifest(
        &fixture_model("bert"),
        "epochs = 4\ndropout = 0.0\nkeep = 'last'\n[[sweep]]\nname = 'a'\nlearning_rate = 3e-3",
    );

    let curves = [1, 2, 3, 8].map(|ranks| {
        let (width, folder) = (ranks.to_string(), format!("on-{ranks}"));
        let run = [
            "run",
            "e.toml",
            "--device",
            "cpu",
            "--ranks-per-run",
            &width,
            "--store",
            &folder,
            "--results",
            &folder,
        ];
        succeeded(scratch.mpirun(ranks, &run).output().unwrap());
        let results = scratch.json(&format!("{folder}/results.json"));
        assert_eq!(of_runs(&results, "stints")[0][0]["ranks"].as_array().unwrap().len(), ranks);
        let losses: Vec<f64> = serde_json::from_value(of_runs(&results, "train_loss")[0].clone()).unwrap();
        (losses, scratch.read(&format!("{folder}/submissions/e/a.tsv")), of_runs(&results, "dev")[0].clone())
    });
    let (expected, submission, dev) = &curves[0];
    assert!(expected[3] < 0.7 * expected[0], "{expected:?}");
    for (losses, found, scores) in &curves[1..] {
        assert!(
            losses.iter().zip_eq(expected).all(|(a, b)| (a - b).abs() < 1e-4),
            "{losses:?} against {expected:?}"
        );
        assert!(
            found == submission && scores == dev,
            "sharded evaluation drops no text and counts none twice"
        );
    }
}

#[test]
fn ranks_share_a_grid_and_only_the_first_prints() {
    let scratch = Scratch::with_sample(100);
    scratch.manifest(&fixture_model("bert"), "epochs = 2\n[[sweep]]\nname = 'a'\nseed = [1, 2, 3, 4, 5, 6]");
    let table = succeeded(scratch.mpirun(2, &["run", "e.toml", "--device", "cpu"]).output().unwrap());
    let shared = scratch.json("results/e/results.json");
    assert_eq!(
        of_runs(&shared, "stints")
            .iter()
            .map(|stints| stints[0]["ranks"].to_string())
            .unique()
            .sorted()
            .collect_vec(),
        ["[0]", "[1]"]
    );

    let mut alone =
        scratch.command(&["run", "e.toml", "--device", "cpu", "--store", "alone", "--results", "alone"]);
    assert_eq!(table, succeeded(alone.output().unwrap()));

    scratch.write("e.toml", "nonsense");
    let failed = scratch.mpirun(2, &["run", "e.toml"]).output().unwrap();
    assert_eq!(
        (failed.status.code(), String::from_utf8_lossy(&failed.stderr).matches("e.toml:1").count()),
        (Some(1), 1)
    );
}

#[test]
fn the_doctor_passes_on_two_ranks() {
    let report = succeeded(Scratch::new().mpirun(2, &["doctor", "--device", "cpu"]).output().unwrap());
    assert_contains(&report, "sharded steps by MPI over 2 ranks");
    if medspan::torch::cuda::is_linked() {
        assert_contains(&report, "CUDA     linked");
        assert_contains(&report, "NCCL     2.");
    }
}
