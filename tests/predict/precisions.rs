//! The default precision finds fp32's mentions, with whatever instructions the processor has.

use std::fs;

use medspan::torch::microkernel::Format;
use serde_json::{Value, json};
use tch::Tensor;

use crate::common::{Scratch, TINY_BERT, succeeded};
use crate::{json_lines, texts};

const DESIGN: &str = "epochs = 2\nlearning_rate = 1e-3
[[sweep]]\nname = 'plain'
[[sweep]]\nname = 'strict'\ndecoding = 'viterbi'\nthreshold = 0.4\nseed = [1, 2]
[[ensemble]]\nname = 'mean'\nof = ['plain', 'strict']\nmethod = 'mean'
[[ensemble]]\nname = 'vote'\nof = ['plain', 'strict']\nmethod = 'vote'
[[cascade]]\nname = 'cascade'\nscreen = 'plain'\nof = 'mean'\nrecall = 0.5";

/// What `predict` wrote and what it logged.
fn predict(scratch: &Scratch, arguments: &[&str], variables: &[(&str, &str)]) -> (String, String) {
    let mut command = scratch.command(&[&["predict"], arguments, &["posts.txt", "--device", "cpu"]].concat());
    command.env("MEDSPAN_LOG", "debug").env("OMP_NUM_THREADS", "2").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    (succeeded(output), log)
}

fn mentions(output: &str) -> Vec<Value> {
    let of_post = |post: Value| {
        let spans = post["spans"].as_array().unwrap().iter();
        Vec::from_iter(spans.map(|span| json!([post["id"], span["start"], span["end"], span["label"]])))
    };
    json_lines(output).into_iter().flat_map(of_post).collect()
}

/// Returns the default's log.
#[track_caller]
fn assert_agrees(scratch: &Scratch, model: &str) -> String {
    let (found, log) = predict(scratch, &[model], &[]);
    let (exact, exact_log) = predict(scratch, &[model, "--precision", "fp32"], &[]);
    assert!(mentions(&exact).len() > 20 && !exact_log.contains("rung"), "{model}: {exact_log}");
    assert!(mentions(&found) == mentions(&exact), "{model}: {log}");
    log
}

/// One training serves all these checks.
#[test]
fn every_kind_of_model_finds_the_mentions_of_fp32() {
    let scratch = Scratch::with_sample(usize::MAX);
    scratch.manifest(TINY_BERT, DESIGN);
    scratch.ok(&["run", "e.toml"]);
    // Pieces of posts, some of which leave the model unsure.
    let pieces = itertools::iproduct!(0..12, texts())
        .map(|(cut, text)| text.chars().skip(5 * cut).collect::<String>() + "\n");
    scratch.write("posts.txt", pieces.collect::<String>());
    for model in ["plain", "strict-seed1", "mean", "vote", "cascade"] {
        scratch.ok(&["export", "e.toml", model, model]);
        let log = assert_agrees(&scratch, model);
        assert_eq!(
            log.contains("Int8 strays") && log.contains("read again"),
            Format::Int8.is_available(),
            "{log}"
        );
    }

    let masked = [("ONEDNN_MAX_CPU_ISA", "AVX2")];
    let (found, log) = predict(&scratch, &["plain"], &masked);
    assert!(
        found == predict(&scratch, &["plain", "--precision", "fp32"], &masked).0 && !log.contains("strays")
    );

    // Two channels that are a hundred times too large, as large models have.
    let file = scratch.path("plain/model.safetensors");
    let mut tensors = Tensor::read_safetensors(&file).unwrap();
    for (name, tensor) in &mut tensors {
        if name.contains("layer.0.output.LayerNorm") {
            let _ = tensor.narrow(0, 7, 2).g_mul_scalar_(100.0);
        } else if name.contains("layer.1.attention.self") && name.ends_with("weight") {
            let _ = tensor.narrow(1, 7, 2).g_mul_scalar_(0.01);
        }
    }
    fs::remove_file(&file).unwrap();
    Tensor::write_safetensors(&tensors, &file).unwrap();
    let (found, exact) =
        (predict(&scratch, &["plain"], &[]), predict(&scratch, &["plain", "--precision", "fp32"], &[]));
    assert!(mentions(&found.0) == mentions(&exact.0) && found.0.contains("DRUG"), "{}", found.1);
}
