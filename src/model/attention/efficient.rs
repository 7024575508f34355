//! Memory-efficient attention, which runs on the GPUs that flash attention does not.
//!
//! It reads the packed batch as it is, unless there is dropout. Given sequence bounds, libtorch's forward
//! pass draws every head's mask from the start of one random stream, and its backward pass draws each from
//! its own place, so the gradient would be wrong. With dropout the batch is therefore padded.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Backward;
use super::padding::Padding;
use crate::model::Inputs;
use crate::torch::ops::EfficientAttention;

/// The kernel needs each row of a bias to start at a multiple of this many values.
const BIAS_ALIGNMENT: i64 = 8;

pub(in crate::model) struct Sequences {
    kernel: EfficientAttention,
    padding: Option<Padding>,
    heads: i64,
}

impl Sequences {
    pub fn new(inputs: &Inputs, heads: usize, kind: Kind, dropout: f64) -> Result<Self> {
        let (heads, longest) = (heads as i64, inputs.shape.longest as i64);
        let padding = (dropout > 0.0).then(|| Padding::new(inputs, kind)).transpose()?;
        let mut kernel = EfficientAttention { bias: None, bounds: None, longest, dropout };
        if let Some(Padding { exclusions, sequences, .. }) = &padding {
            let aligned = exclusions.f_constant_pad_nd([0, (-longest).rem_euclid(BIAS_ALIGNMENT)])?;
            let size = [*sequences, heads, longest, longest];
            kernel.bias = Some(aligned.f_narrow(3, 0, longest)?.f_expand(size, false)?);
        } else {
            kernel.bounds = Some(inputs.tensors()?.bounds.f_to_kind(Kind::Int)?);
            kernel.longest = longest.min(inputs.shape.subtokens as i64);
        }
        Ok(Self { kernel, padding, heads })
    }

    pub fn forward(&self, qkv: Tensor) -> Result<(Tensor, Backward<'_>)> {
        let Self { kernel, padding, heads } = self;
        let qkv = match padding {
            Some(padding) => padding.pad(&qkv)?,
            None => qkv.f_unsqueeze(0)?,
        };
        let (batch, rows, _) = qkv.size3()?;
        let inputs: [Tensor; 3] =
            qkv.f_view([batch, rows, 3, *heads, -1])?.f_unbind(2)?.try_into().expect("three parts");
        let outputs = kernel.forward(&inputs)?;
        let packed = self.pack(&outputs[0])?;
        let backward = move |grad_output: &Tensor| {
            let padded = padding.as_ref().map(|padding| padding.pad_gradient(grad_output)).transpose()?;
            let grad_output = padded.as_ref().unwrap_or(grad_output).f_view([batch, rows, *heads, -1])?;
            self.pack(&kernel.backward(&grad_output, &inputs, &outputs)?)
        };
        Ok((packed, Box::new(backward)))
    }

    fn pack(&self, batch: &Tensor) -> Result<Tensor> {
        match &self.padding {
            Some(padding) => padding.pack(batch),
            None => Ok(batch.f_view([batch.size()[1], -1])?),
        }
    }
}
