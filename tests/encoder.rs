//! The encoder, its gradients and the optimiser against Transformers, through the references that
//! `tests/reference/models.py` made.

mod common;

use std::path::Path;

use medspan::cluster::{Exchange, Group};
use medspan::manifest::{Recipe, Settings};
use medspan::model::{Batch, Compute, Kernels, Sequence, Tagger};
use medspan::pretrained::Module::{AttentionNorm, Contract, Head, Qkv, Words};
use medspan::pretrained::{Parameter, Pretrained};
use medspan::text::Tag;
use medspan::torch::host::download;
use medspan::train::{StepOptions, Stepper};
use rand::Rng;
use tch::{Device, Kind, Tensor};

const FAMILIES: [&str; 8] =
    ["bert", "distilbert", "roberta", "xlm-roberta", "megatron-bert", "electra", "modernbert", "deberta-v2"];
const TOLERANCE: f32 = 1e-4;

struct Reference {
    family: &'static str,
    tensors: std::collections::HashMap<String, Tensor>,
    ids: Vec<u32>,
}

impl Reference {
    fn of(family: &'static str) -> Self {
        let path = common::repository(&format!("tests/fixtures/models/{family}/reference.safetensors"));
        let mut reference = Self {
            family,
            tensors: Tensor::read_safetensors(path).unwrap().into_iter().collect(),
            ids: Vec::new(),
        };
        reference.ids = reference.values("ids").into_iter().map(|id| id as u32).collect();
        reference
    }

    fn values(&self, name: &str) -> Vec<f32> {
        download(&self.tensors[name]).unwrap()
    }

    fn model(&self, folder: &str) -> Pretrained {
        let base = common::repository("tests/fixtures/models");
        Pretrained::locate(
            &format!("./{}/{folder}", self.family),
            Some(&format!("./{}", self.family)),
            Path::new(&base),
        )
        .unwrap()
    }

    fn tagger(&self, kernels: Kernels) -> Tagger {
        self.tagger_in(Compute { device: Device::Cpu, kind: Kind::Float, kernels }, None)
    }

    /// A model with no position table can take another number of `positions`.
    fn tagger_in(&self, compute: Compute, positions: Option<usize>) -> Tagger {
        let mut model = self.model("");
        let weights = model.weights().unwrap();
        model.architecture.positions = positions.unwrap_or(model.architecture.positions);
        Tagger::new(
            &model.architecture,
            3,
            compute,
            |id| self.ids.contains(&(id as u32)),
            |parameter, out| weights.read(parameter, out),
        )
        .unwrap()
    }

    fn sequences(&self) -> Vec<Sequence<'_>> {
        let mut labels =
            self.values("labels").into_iter().map(|label| (label >= 0.0).then_some(Tag(label as u16)));
        let mut ids = &self.ids[..];
        let sequence = |length: f32| Sequence {
            targets: Vec::new(),
            ids: ids.split_off(..length as usize).unwrap(),
            labels: labels.by_ref().take(length as usize).collect(),
        };
        self.values("lengths").into_iter().map(sequence).collect()
    }

    fn assert_parameters(&self, folder: &str, found: impl Fn(Parameter) -> Vec<f32>) {
        let model = self.model(folder);
        for (parameter, shape) in model.architecture.parameters(3) {
            let mut expected = vec![0.0; shape.iter().product()];
            model.weights().unwrap().read(parameter, &mut expected).unwrap();
            assert_close(&found(parameter), &expected, &format!("{} {folder} {parameter:?}", self.family));
        }
    }
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= TOLERANCE, "{what}: {found} against {expected}");
    }
}

fn all_logits<'a>(tagger: &Tagger, texts: impl IntoIterator<Item = &'a [u32]>) -> Vec<f32> {
    let sequences = texts.into_iter().map(|ids| Sequence {
        ids,
        labels: vec![Some(Tag::OUTSIDE); ids.len()],
        targets: Vec::new(),
    });
    download(&tagger.logits(&Batch::of(sequences)).unwrap()).unwrap()
}

#[test]
fn the_gradient_of_soft_targets_is_the_mean_of_their_tags_gradients() {
    let (exchange, reference) = (Exchange::new(Group::alone(), Device::Cpu).unwrap(), Reference::of("bert"));
    let (settings, shares) = (Settings { dropout: Some(0.0), ..Recipe::Default.settings() }, [0.2, 0.7, 0.1]);
    for graphs in [false, true] {
        let tagger = reference.tagger(Kernels::Native);
        let mut stepper = Stepper::new(tagger, &settings, 1, &exchange, StepOptions { graphs }).unwrap();
        let mut gradients = |tag: u16, targets: &[f32]| {
            let mut sequences = reference.sequences();
            for sequence in &mut sequences {
                sequence.labels.iter_mut().flatten().for_each(|label| *label = Tag(tag));
                sequence.targets = targets.repeat(sequence.labels.iter().flatten().count());
            }
            stepper.find_gradients(0, &sequences).unwrap();
            stepper.gradients.with_loss().copy()
        };
        let expected: Tensor = (0..3).map(|tag| gradients(tag, &[]) * f64::from(shares[tag as usize])).sum();
        assert_close(&download(&gradients(0, &shares)).unwrap(), &download(&expected).unwrap(), "soft");
    }
}

#[test]
fn each_layer_down_moves_less_under_layer_decay() {
    let (exchange, reference) = (Exchange::new(Group::alone(), Device::Cpu).unwrap(), Reference::of("bert"));
    let settings =
        Settings { learning_rate: 0.01.into(), warmup: 0.0, layer_decay: 0.5, ..Recipe::Default.settings() };
    let before = reference.tagger(Kernels::Native);
    let mut stepper =
        Stepper::new(reference.tagger(Kernels::Native), &settings, 1, &exchange, StepOptions::default())
            .unwrap();
    let _ = stepper.step(0, &reference.sequences()).unwrap();
    assert_eq!(before.architecture.layers, 2);
    let shares = [
        (Head, 1.0),
        (Contract(1), 1.0),
        (Qkv(1), 1.0),
        (AttentionNorm(0), 1.0),
        (Contract(0), 0.5),
        (Qkv(0), 0.5),
        (Words, 0.25),
    ];
    for (module, share) in shares {
        // Adam's first step moves a weight by the rate, unless its gradient is next to nothing.
        let [old, new] =
            [&before, &stepper.tagger].map(|of| of.extract(of.master(), Parameter::Weight(module)).unwrap());
        let most = old.iter().zip(new).map(|(old, new)| (old - new).abs()).fold(0.0, f32::max);
        assert_close(&[most], &[0.01 * share], &format!("{module:?}"));
    }
}

#[test]
fn logits_gradients_and_ten_steps_match_transformers() {
    let exchange = Exchange::new(Group::alone(), Device::Cpu).unwrap();
    // The second accumulates gradients, and the third fills batches as CUDA graphs need.
    let ways =
        [(Kernels::Native, None, false), (Kernels::Native, Some(20), false), (Kernels::Portable, None, true)];
    for (family, (kernels, token_budget, graphs)) in itertools::iproduct!(FAMILIES, ways) {
        let reference = Reference::of(family);
        let sequences = reference.sequences();
        let logits = |tagger: &Tagger| all_logits(tagger, sequences.iter().map(|sequence| sequence.ids));
        let settings = Settings {
            learning_rate: 1e-3.into(),
            warmup: 2.0,
            weight_decay: 0.1,
            adam_epsilon: 1e-6,
            dropout: Some(0.0),
            token_budget,
            ..Recipe::Default.settings()
        };
        let mut stepper =
            Stepper::new(reference.tagger(kernels), &settings, 10, &exchange, StepOptions { graphs })
                .unwrap();
        assert_close(&logits(&stepper.tagger), &reference.values("logits"), family);

        stepper.find_gradients(0, &sequences).unwrap();
        let gradients = stepper.gradients.values().unwrap();
        reference.assert_parameters("gradients", |parameter| {
            stepper.tagger.extract(&gradients, parameter).unwrap()
        });

        let losses: Vec<f32> =
            (0..10).flat_map(|step| download(&stepper.step(step, &sequences).unwrap()).unwrap()).collect();
        assert_close(&losses, &reference.values("losses"), family);
        reference.assert_parameters("trained", |parameter| {
            stepper.tagger.extract(stepper.tagger.master(), parameter).unwrap()
        });
        assert_close(&logits(&stepper.tagger), &reference.values("final_logits"), family);
    }
}

/// The gradients of `sequences`, with no dropout.
fn gradients_of(tagger: Tagger, sequences: &[Sequence]) -> Tensor {
    let exchange = Exchange::new(Group::alone(), Device::Cpu).unwrap();
    let settings = Settings { dropout: Some(0.0), token_budget: Some(4096), ..Recipe::Default.settings() };
    let mut stepper = Stepper::new(tagger, &settings, 1, &exchange, StepOptions::default()).unwrap();
    stepper.find_gradients(0, sequences).unwrap();
    stepper.gradients.values().unwrap().copy()
}

#[test]
fn gradients_in_16_bits_point_the_same_way() {
    for (family, kind) in itertools::iproduct!(FAMILIES, [Kind::BFloat16, Kind::Half]) {
        let reference = Reference::of(family);
        let [exact, rounded] = [Kind::Float, kind].map(|kind| {
            gradients_of(reference.tagger_in(Compute::new(Device::Cpu, kind), None), &reference.sequences())
        });
        let cosine = Tensor::cosine_similarity(&exact, &rounded, 0, 1e-12).double_value(&[]);
        assert!(cosine > 0.99, "{family} in {kind:?}: {cosine}");
    }
}

#[test]
fn both_kernels_agree_on_texts_that_they_take_in_blocks() {
    for family in ["modernbert", "deberta-v2"] {
        let reference = Reference::of(family);
        let ids = Vec::from_iter(reference.ids.iter().copied().cycle().take(600));
        let sequences = [600, 9].map(|length| Sequence {
            ids: &ids[..length],
            labels: (0..length).map(|at| Some(Tag(at as u16 % 3))).collect(),
            targets: Vec::new(),
        });
        let [native, portable] = [Kernels::Native, Kernels::Portable].map(|kernels| {
            let compute = Compute { device: Device::Cpu, kind: Kind::Float, kernels };
            download(&gradients_of(reference.tagger_in(compute, Some(ids.len())), &sequences)).unwrap()
        });
        assert_close(&native, &portable, family);
    }
}

#[test]
fn packed_equals_one_text_at_a_time() {
    let mut random = medspan::digest::stream("packing");
    for (family, kernels) in itertools::iproduct!(FAMILIES, [Kernels::Native, Kernels::Portable]) {
        let tagger = Reference::of(family).tagger(kernels);
        let (vocabulary, longest) = (tagger.architecture.vocabulary as u32, tagger.architecture.max_length());
        for _ in 0..5 {
            let lengths: Vec<usize> =
                (0..6).map(|_| random.random_range(1..=longest)).chain([1, longest]).collect();
            let texts: Vec<Vec<u32>> = lengths
                .iter()
                .map(|&length| (0..length).map(|_| random.random_range(0..vocabulary)).collect())
                .collect();
            let alone: Vec<f32> = texts.iter().flat_map(|ids| all_logits(&tagger, [&ids[..]])).collect();
            assert_close(&all_logits(&tagger, texts.iter().map(Vec::as_slice)), &alone, family);
        }
    }
}

#[test]
fn in_bf16_the_masters_keep_updates_too_small_for_bf16() {
    let exchange = Exchange::new(Group::alone(), Device::Cpu).unwrap();
    let reference = Reference::of("bert");
    let (model, compute) = (reference.model(""), Compute::new(Device::Cpu, Kind::BFloat16));
    let weights = model.weights().unwrap();
    let tagger =
        Tagger::new(&model.architecture, 3, compute, |_| true, |parameter, out| weights.read(parameter, out))
            .unwrap();
    let gain = Parameter::Weight(medspan::pretrained::Module::EmbeddingNorm);
    let before = tagger.extract(tagger.master(), gain).unwrap();

    let settings = Settings { learning_rate: 1e-5.into(), warmup: 0.0, ..Recipe::Default.settings() };
    let mut stepper = Stepper::new(tagger, &settings, 1, &exchange, StepOptions::default()).unwrap();
    let _ = stepper.step(0, &reference.sequences()).unwrap();
    // Adam's first step moves each weight by the rate. Near 1, bf16 counts in steps of 0.004.
    for (after, before) in stepper.tagger.extract(stepper.tagger.master(), gain).unwrap().iter().zip(before) {
        assert!(((after - before).abs() - 1e-5).abs() < 1e-6, "{before} became {after}");
    }
}

#[test]
fn logits_in_int8_and_bf16_stay_near_fp32() {
    for family in FAMILIES {
        let reference = Reference::of(family);
        let (exact, batch) = (reference.tagger(Kernels::Native), Batch::of(reference.sequences()));
        let (logits, calibration) = exact.calibrate(&batch).unwrap();
        for kind in Compute::faster_kinds(Device::Cpu, &exact.architecture).unwrap() {
            let found = exact.for_prediction(kind, &calibration).unwrap().logits(&batch).unwrap();
            let error = ((found - &logits).norm() / logits.norm()).double_value(&[]);
            assert!(0.0 < error && error < 0.03, "{family} in {kind:?} is off by {error}");
        }
    }
}
