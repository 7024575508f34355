//! `precision = "auto"` takes what the store has, and otherwise the device's fastest.

use medspan::torch::microkernel::Format;
use serde_json::Value;

use crate::common::{Scratch, fixture_model, succeeded};
use crate::of_runs;

const DEPENDENT: &str = "epochs = 1
[[sweep]]\nname = 'first'\nseed = [1, 2]
[[sweep]]\nname = 'student'\nteacher = 'first-seed1'
[[sweep]]\nname = 'transfer'\ninit = 'student'
[[sweep]]\nname = 'final'\nrefit = 'first'";

fn precisions(results: &Value) -> Vec<&str> {
    of_runs(results, "settings").into_iter().map(|settings| settings["precision"].as_str().unwrap()).collect()
}

fn run(scratch: &Scratch, more: &[&str], variables: &[(&str, &str)]) -> Value {
    let mut command = scratch.command(&[&["run", "e.toml", "--device", "cpu"], more].concat());
    succeeded(command.envs(variables.iter().copied()).output().unwrap());
    scratch.json("results/e/results.json")
}

#[test]
fn stored_runs_of_any_precision_are_kept_and_only_new_ones_take_the_fastest() {
    let fastest = if Format::Bf16.is_available() { "bf16" } else { "fp32" };
    for stored in ["fp32", "fp16", "bf16"] {
        let scratch = Scratch::with_sample(20);
        scratch.manifest(&fixture_model("bert"), DEPENDENT);
        let before = run(&scratch, &["--set", &format!("precision={stored}")], &[]);
        let plan: Value = serde_json::from_str(&scratch.ok(&["plan", "e.toml", "--json"])).unwrap();
        assert_eq!(of_runs(&plan, "done"), [true; 6], "{stored}");
        assert!(scratch.ok(&["status", "e.toml"]).ends_with("6 done\n"));

        scratch.manifest(&fixture_model("bert"), &format!("{DEPENDENT}\n[[sweep]]\nname = 'new'\nseed = 3"));
        let after = run(&scratch, &[], &[]);
        assert_eq!(of_runs(&after, "stints")[..6], of_runs(&before, "stints"));
        assert_eq!(precisions(&after), [&[stored; 6][..], &[fastest]].concat());
        assert!(scratch.ok(&["prune", "e.toml", "--yes"]).contains("every run in"));
    }
}

#[test]
fn a_processor_without_bf16_trains_in_fp32() {
    let scratch = Scratch::with_sample(20);
    scratch.manifest(&fixture_model("bert"), "epochs = 1\n[[sweep]]\nname = 'a'");
    assert_eq!(precisions(&run(&scratch, &[], &[("ONEDNN_MAX_CPU_ISA", "AVX2")])), ["fp32"]);
}
