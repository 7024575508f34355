//! Self-attention within each sequence of a packed batch, by one of four kernels.
//!
//! Each takes queries, keys and values side by side as [subtokens, 3 × width], and gives [subtokens, width].
//! With relative positions, the scores of `Pass::score_distances` follow the values.

mod efficient;
mod flash;
mod native;
mod padding;
mod portable;
mod tiles;

use std::ops::Range;

use anyhow::Result;
use tch::Tensor;

use super::batch::Inputs;
use super::positions::Distances;
use super::{DropoutMasks, Kernels, Tagger};
use crate::pretrained::Architecture;

/// Takes the gradient of an attention's output, and gives that of its input.
pub(super) type Backward<'a> = Box<dyn FnOnce(&Tensor) -> Result<Tensor> + 'a>;

/// A batch's sequences, prepared once for all layers.
pub(super) enum Attention<'a> {
    Native(native::Sequences<'a>),
    Flash(flash::Sequences),
    Efficient(efficient::Sequences),
    Portable(portable::Sequences<'a>),
}

/// How queries and keys make scores.
#[derive(Clone, Copy)]
pub(super) struct Scoring<'a> {
    heads: usize,
    width: usize,
    distances: Option<&'a Distances>,
}

impl Scoring<'_> {
    /// With relative positions a score is the sum of three products.
    fn scale(&self) -> f64 {
        ((self.width / self.heads * if self.distances.is_some() { 3 } else { 1 }) as f64).sqrt().recip()
    }
}

/// Cuts a sequence's queries into blocks of `size`, each with the keys that it can attend to.
///
/// Only one block's weights exist at a time, so memory grows no faster than the sequence.
fn blocks(length: usize, size: usize, window: Option<usize>) -> impl Iterator<Item = [Range<usize>; 2]> {
    let reach = window.unwrap_or(length);
    (0..length).step_by(size).map(move |start| {
        [start..length.min(start + size), start.saturating_sub(reach)..length.min(start + size + reach)]
    })
}

impl<'a> Attention<'a> {
    pub fn new(tagger: &'a Tagger, inputs: &'a Inputs, masks: &DropoutMasks) -> Result<Self> {
        let (Architecture { heads, width, .. }, kind) = (&tagger.architecture, tagger.compute.kind);
        let scoring = Scoring { heads: *heads, width: *width, distances: tagger.distances.as_ref() };
        Ok(match tagger.compute.kernels {
            Kernels::Native => Self::Native(native::Sequences { bounds: &inputs.bounds, scoring }),
            Kernels::Flash => Self::Flash(flash::Sequences::new(inputs, *heads)?),
            Kernels::Efficient => {
                Self::Efficient(efficient::Sequences::new(inputs, *heads, kind, masks.rates.attention)?)
            }
            Kernels::Portable => Self::Portable(portable::Sequences::new(inputs, scoring, kind)?),
        })
    }

    /// With a `window`, a query attends only to the keys within that distance.
    pub fn forward(
        &self,
        qkv: Tensor,
        window: Option<usize>,
        masks: &mut DropoutMasks,
    ) -> Result<(Tensor, Backward<'_>)> {
        match self {
            Self::Native(sequences) => sequences.forward(qkv, window, masks),
            Self::Flash(sequences) => sequences.forward(qkv, window, masks),
            Self::Efficient(sequences) => sequences.forward(qkv),
            Self::Portable(sequences) => sequences.forward(qkv, window, masks),
        }
    }
}
