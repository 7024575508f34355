//! A small random model, and a tagging task that it can learn in a second.

use anyhow::Result;
use rand::Rng;

use crate::cluster::Exchange;
use crate::digest::stream;
use crate::manifest::{Recipe, Settings};
use crate::model::{Batch, Compute, Sequence, Tagger};
use crate::optim::LearningRates;
use crate::pretrained::{Activation, Architecture, Dropout, Family, Module, Parameter, PositionEncoding};
use crate::text::Tag;
use crate::torch::host;
use crate::train::{StepOptions, Stepper};

const VOCABULARY: u32 = 40;
/// Ids below this are "drugs".
const DRUGS: u32 = 6;
pub const TAGS: usize = 3;

pub struct Toy {
    pub family: Family,
    pub compute: Compute,
    pub dropout: Dropout,
    pub options: StepOptions,
}

impl Toy {
    pub fn new(compute: Compute) -> Self {
        Self { family: Family::Bert, compute, dropout: Dropout::default(), options: StepOptions::default() }
    }

    /// The same weights every time.
    pub fn stepper<'a>(&self, steps: usize, exchange: &'a Exchange) -> Result<Stepper<'a>> {
        let architecture = Architecture {
            family: self.family,
            layers: 2,
            width: 64,
            embedding_width: 64,
            heads: 2,
            feed_forward: 128,
            gated: false,
            biases: true,
            vocabulary: VOCABULARY as usize,
            position_encoding: PositionEncoding::Table,
            positions: 128,
            position_offset: 0,
            token_types: 2,
            norm_epsilon: 1e-5,
            activation: Activation::Gelu,
            head_activation: None,
            dropout: self.dropout,
        };
        let fill = |parameter, out: &mut [f32]| {
            let mut random = stream(("toy", format!("{parameter:?}")));
            let is_gain = matches!(
                parameter,
                Parameter::Weight(
                    Module::EmbeddingNorm | Module::AttentionNorm(_) | Module::FeedForwardNorm(_)
                )
            );
            out.fill_with(|| f32::from(is_gain) + random.random_range(-0.2..0.2));
            Ok(())
        };
        let tagger = Tagger::new(&architecture, TAGS, self.compute, |_| true, fill)?;
        Stepper::new(tagger, &settings(), steps, exchange, self.options)
    }
}

fn settings() -> Settings {
    Settings { learning_rate: 5e-3.into(), token_budget: Some(256), ..Recipe::Default.settings() }
}

pub fn learning_rates(steps: usize) -> LearningRates {
    LearningRates::new(&settings(), steps)
}

/// Random texts of 1 to 70 subtokens.
pub fn texts(batch: usize) -> Vec<Vec<u32>> {
    let mut random = stream(("toy texts", batch));
    (0..9)
        .map(|_| (0..random.random_range(1..=70)).map(|_| random.random_range(0..VOCABULARY)).collect())
        .collect()
}

/// Even drugs are B and odd ones I. Every fifth subtoken has no label.
pub fn labelled(texts: &[Vec<u32>]) -> Vec<Sequence<'_>> {
    let label = |(at, &id): (usize, &u32)| {
        (at % 5 != 4).then_some(if id < DRUGS { Tag(1 + id as u16 % 2) } else { Tag::OUTSIDE })
    };
    texts
        .iter()
        .map(|ids| Sequence { ids, labels: ids.iter().enumerate().map(label).collect(), targets: Vec::new() })
        .collect()
}

/// The logits of the labelled subtokens.
pub fn logits(tagger: &Tagger, sequences: &[Sequence]) -> Result<Vec<f32>> {
    host::download(&tagger.logits(&Batch::of(sequences))?)
}
