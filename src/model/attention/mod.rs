//! Self-attention within each sequence of a packed batch, by one of four kernels.
//!
//! Each takes queries, keys and values side by side as [subtokens, 3 × width], and gives
//! [subtokens, width].

mod efficient;
mod flash;
mod native;
mod padding;
mod portable;
mod tiles;

use anyhow::Result;
use tch::Tensor;

use super::batch::Inputs;
use super::{DropoutMasks, Kernels, Tagger};

/// Takes the gradient of an attention's output, and gives that of its input.
pub(super) type Backward<'a> = Box<dyn FnOnce(&Tensor) -> Result<Tensor> + 'a>;

/// A batch's sequences, prepared once for all layers.
pub(super) enum Attention<'a> {
    Native(native::Sequences<'a>),
    Flash(flash::Sequences),
    Efficient(efficient::Sequences),
    Portable(portable::Sequences),
}

impl<'a> Attention<'a> {
    pub fn new(tagger: &Tagger, inputs: &'a Inputs, masks: &DropoutMasks) -> Result<Self> {
        let (heads, kind) = (tagger.architecture.heads, tagger.compute.kind);
        Ok(match tagger.compute.kernels {
            Kernels::Native => Self::Native(native::Sequences {
                bounds: &inputs.bounds,
                heads,
                width: tagger.architecture.width,
            }),
            Kernels::Flash => Self::Flash(flash::Sequences::new(inputs, heads)?),
            Kernels::Efficient => {
                Self::Efficient(efficient::Sequences::new(inputs, heads, kind, masks.rates.attention)?)
            }
            Kernels::Portable => Self::Portable(portable::Sequences::new(inputs, heads, kind)?),
        })
    }

    pub fn forward(&self, qkv: Tensor, masks: &mut DropoutMasks) -> Result<(Tensor, Backward<'_>)> {
        match self {
            Self::Native(sequences) => sequences.forward(qkv, masks),
            Self::Flash(sequences) => sequences.forward(qkv, masks),
            Self::Efficient(sequences) => sequences.forward(qkv),
            Self::Portable(sequences) => sequences.forward(qkv, masks),
        }
    }
}
