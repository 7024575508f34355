//! The code that GPUs run, with the C++ of `stand_ins/` in place of NCCL and the GPU-only operators.
//!
//! This tests medspan's side of each call. It proves nothing about CUDA, its streams or its kernels.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use itertools::Itertools;
use medspan::cluster::host;
use medspan::digest::Digest;

use crate::common::{Scratch, assert_contains, repository, succeeded};
use crate::job::{Job, with_variables};
use crate::{ONE_RUN, experiment, files, steady_experiment};

const BF16: [&str; 2] = ["--set", "precision=bf16"];
const FP16: [&str; 2] = ["--set", "precision=fp16"];

/// Compiled once for each version of the sources.
static STAND_INS: LazyLock<PathBuf> = LazyLock::new(|| {
    let (torch, sources) = (env!("MEDSPAN_LIBTORCH"), files(&repository("tests/cluster/stand_ins")));
    let texts = sources.iter().sorted().map(|source| fs::read_to_string(source).unwrap()).collect_vec();
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.so", Digest::of(&(torch, texts))));
    if !library.exists() {
        let (mut compiler, partial) = (Command::new("mpicc"), library.with_extension("partial"));
        compiler.args(["-std=c++17", "-shared", "-fPIC", "-isystem", &format!("{torch}/include")]);
        compiler.args(sources.iter().filter(|source| source.extension().unwrap() == "cpp"));
        compiler.args([format!("-L{torch}/lib"), format!("-Wl,-rpath,{torch}/lib")]);
        succeeded(compiler.args(["-ltorch_cpu", "-lc10", "-lstdc++", "-o"]).arg(&partial).output().unwrap());
        fs::rename(partial, &library).unwrap();
    }
    library
});

/// Every test has the variable by which containers turn TF32 on, and the stand-ins refuse TF32.
fn with_stand_ins(command: &Command, variable: &str) -> Command {
    let preload = format!("LD_PRELOAD={}", STAND_INS.display());
    with_variables(command, &[&preload, "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1", variable])
}

impl Scratch {
    /// As [`Self::start`], with the stand-ins and these of their faults.
    fn start_with(&self, faults: &str, ranks: usize, more: &[&str]) -> Job {
        Job::start(&mut with_stand_ins(&self.launch(ranks, more), &format!("FAULTS={faults}")))
    }
}

#[test]
fn the_doctor_passes_with_the_gpus_attention_and_exchange() {
    let scratch = Scratch::new();
    let mut doctor = with_stand_ins(&scratch.mpirun(2, &["doctor", "--device", "cpu"]), "OMP_NUM_THREADS=1");
    let output = doctor.output().unwrap();
    let (report, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{report}{log}");
    for check in ["bf16, flash kernels", "fp16, efficient kernels", "fp16, sharded steps by NCCL"] {
        assert_contains(&report, check);
    }
}

#[test]
fn groups_in_16_bits_follow_one_rank_in_fp32() {
    let [exact, over_mpi, bf16, fp16] = [(); 4].map(|()| steady_experiment());
    exact.start(1, &[]).exits(0);
    over_mpi.start(2, &FP16).exits(0);
    bf16.start_with("late-allocation", 3, &BF16).exits(0);
    let log = fp16.start_with("late-allocation", 2, &FP16).exits(0);
    let [joined, closed] =
        ["joined", "closed"].map(|event| log.matches(&format!("stand-in: {event}")).count());
    assert!(joined > 0 && closed == joined, "{log}");
    assert!(exact.losses()[3] < 0.7 * exact.losses()[0]);
    for (found, tolerance) in [(over_mpi, 1e-3), (fp16, 1e-3), (bf16, 1e-2)] {
        found.assert_losses_near(&exact, tolerance);
    }
}

#[test]
fn a_rank_whose_gpu_breaks_ends_the_job_which_resumes_exactly() {
    let (calm, broken) = (experiment(ONE_RUN), experiment(ONE_RUN));
    // One rank's overflow lowers the loss scale of both, and the resumed run must have that scale.
    calm.start_with("one-overflow", 2, &FP16).exits(0);
    let saving = [&FP16[..], &["--set", "save_every_seconds=0"]].concat();
    let log = broken.start_with("one-overflow ecc", 2, &saving).exits(1);
    assert_contains(&log, &format!("error: rank 1 on {}: ", host()));
    assert_contains(&log, "uncorrectable ECC error");
    assert_contains(&broken.start_with("", 2, &FP16).exits(0), "resumed from step 5\n");
    assert_eq!(broken.outcome(), calm.outcome());
}

#[test]
fn nccl_gives_its_own_reasons() {
    for (fault, report) in [
        ("join", "could not join the group: unhandled error: socketStartConnect: No route to host"),
        ("network", "could not finish an exchange: remote error: NET/IB: Got completion with error 12"),
    ] {
        let log = experiment(ONE_RUN).start_with(fault, 2, &BF16).exits(1);
        assert_contains(&log, &format!("error: rank 1 on {}: ", host()));
        assert_contains(&log, &format!("NCCL {report}"));
    }
}

#[test]
fn training_and_evaluation_fit_themselves_to_a_small_memory() {
    let [roomy, tight, told] = [(); 3].map(|()| experiment(&format!("{ONE_RUN}\ndropout = 0.0\nepochs = 2")));
    // Enough to be scored in 16 bits.
    [&roomy, &tight, &told].iter().for_each(|scratch| scratch.repeat_held_out(20));
    roomy.start_with("", 1, &FP16).exits(0);
    let log = tight.start_with("small-memory", 1, &FP16).exits(0);
    assert_contains(&log, "out of memory; taking");
    assert_contains(&log, "out of memory; predicting");
    let log =
        told.start_with("small-memory", 1, &[&FP16[..], &["--set", "token_budget=64"]].concat()).exits(0);
    assert!(!log.contains("out of memory"), "{log}");
    for found in [tight, told] {
        assert_eq!(found.results()["runs"][0]["dev"], roomy.results()["runs"][0]["dev"]);
    }
}

#[test]
fn a_run_that_overflows_at_every_scale_fails() {
    let log = experiment(ONE_RUN).start_with("endless-overflow", 1, &FP16).exits(3);
    assert_contains(&log, "the gradients overflow fp16");
}

#[test]
fn a_layer_takes_few_operators() {
    let scratch = experiment(&format!("{ONE_RUN}\nepochs = 1"));
    let log = Job::start(&mut with_stand_ins(&scratch.launch(1, &BF16), "TRACE_OPERATORS=1")).exits(0);
    let no_launch = ["empty", "view", "reshape", "unbind", "t", "transpose", "numpy_T", "select", "narrow"];
    let operators = log.lines().filter_map(|line| line.strip_prefix("aten::"));
    let operators = operators.filter(|name| !no_launch.contains(name)).collect_vec();
    // From one layer's attention to the next one's. The last layer also selects the labelled rows.
    let layer = ["_flash_attention_forward", "_flash_attention_backward"].map(|attention| {
        let (first, second) = operators.iter().positions(|name| *name == attention).next_tuple().unwrap();
        &operators[first..second]
    });
    assert_eq!(layer.map(<[_]>::len), [12, 19], "{layer:?}");
}
