//! ModernBERT's longest text takes memory in proportion to its length. This test has a process to itself,
//! since it reads the peak of the whole.

mod common;

use medspan::cluster::{Exchange, Group};
use medspan::manifest::{Recipe, Settings};
use medspan::model::{Batch, Compute, Kernels, Sequence, Tagger};
use medspan::pretrained::{Architecture, Pretrained};
use medspan::text::Tag;
use medspan::torch::host::download;
use medspan::train::{StepOptions, Stepper};
use tch::{Device, Kind};

const LENGTH: usize = 8192;

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
}

#[test]
fn modernbert_trains_and_predicts_on_8192_subtokens_without_a_square_of_scores() {
    let model = Pretrained::locate(&common::fixture_model("modernbert"), None, "".as_ref()).unwrap();
    let weights = model.weights().unwrap();
    let architecture = Architecture { positions: LENGTH, ..model.architecture };
    let exchange = Exchange::new(Group::alone(), Device::Cpu).unwrap();
    let ids = Vec::from_iter((0..LENGTH).map(|at| (at * 7 % architecture.vocabulary) as u32));
    let work = |kernels, dropout, length: usize| {
        let compute = Compute { device: Device::Cpu, kind: Kind::Float, kernels };
        let tagger = Tagger::new(&architecture, 3, compute, |_| true, |p, out| weights.read(p, out)).unwrap();
        let settings = Settings { dropout: Some(dropout), ..Recipe::Default.settings() };
        let mut stepper = Stepper::new(tagger, &settings, 1, &exchange, StepOptions::default()).unwrap();
        let text =
            [Sequence { ids: &ids[..length], labels: vec![Some(Tag(1)); length], targets: Vec::new() }];
        let loss = download(&stepper.step(0, &text).unwrap()).unwrap();
        let logits = download(&stepper.tagger.logits(&Batch::of(&text)).unwrap()).unwrap();
        assert!(logits.len() == 3 * length && logits.iter().chain(&loss).all(|value| value.is_finite()));
    };
    // The portable kernels keep their dropout masks, but the published model has no dropout.
    let ways = [(Kernels::Native, 0.1), (Kernels::Portable, 0.0)];
    // Short texts first, so that libtorch's code and buffers are not counted.
    ways.into_iter().for_each(|(kernels, dropout)| work(kernels, dropout, 256));
    let (before, square) = (peak_bytes(), architecture.heads * LENGTH * LENGTH * size_of::<f32>());
    for (kernels, dropout) in ways {
        work(kernels, dropout, LENGTH);
        let grown = peak_bytes() - before;
        println!("{kernels:?} took {grown} bytes; one layer's scores would take {square}");
        assert!(grown < square / 2);
    }
}
