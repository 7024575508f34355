//! Attention from plain libtorch operators, for fp32 on a GPU and 16-bit floats on a CPU.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Backward;
use super::padding::Padding;
use crate::model::{DropoutMasks, Inputs, Kernels};

pub(in crate::model) struct Sequences {
    padding: Padding,
    heads: i64,
}

impl Sequences {
    pub fn new(inputs: &Inputs, heads: usize, kind: Kind) -> Result<Self> {
        Ok(Self { padding: Padding::new(inputs, kind)?, heads: heads as i64 })
    }

    pub fn forward(&self, qkv: Tensor, masks: &mut DropoutMasks) -> Result<(Tensor, Backward<'_>)> {
        let (padding, heads) = (&self.padding, self.heads);
        let Padding { sequences, longest, .. } = *padding;
        let padded = padding.pad(&qkv)?.f_view([sequences, longest, 3, heads, -1])?;
        let parts = padded.f_permute([2, 0, 3, 1, 4])?.f_contiguous()?.f_unbind(0)?;
        let [mut query, key, value] = parts.try_into().expect("three parts");
        let scale = (query.size()[3] as f64).sqrt().recip();
        let query = query.f_mul_scalar_(scale)?;
        let weights = query.f_matmul(&transposed(&key)?)?.f_add_(&padding.exclusions)?.f_softmax(-1, None)?;
        let (dropped, mask) =
            masks.drop(weights.shallow_clone(), masks.rates.attention, Kernels::Portable)?;
        let output = padding.pack(&dropped.f_matmul(&value)?.f_transpose(1, 2)?)?;

        let backward = move |gradient: &Tensor| {
            let padded = padding.pad_gradient(gradient)?;
            let grad_output = padded.f_view([sequences, longest, heads, -1])?.f_transpose(1, 2)?;
            let grad_weights = mask.apply(&grad_output.f_matmul(&transposed(&value)?)?)?;
            let grad_scores =
                Tensor::f_internal_softmax_backward_data(&grad_weights, &weights, -1, weights.kind())?;
            let gradients = [
                grad_scores.f_matmul(&key)?.f_mul_scalar_(scale)?,
                transposed(&grad_scores)?.f_matmul(&query)?,
                transposed(&mask.apply(&weights)?)?.f_matmul(&grad_output)?,
            ];
            padding.pack(&Tensor::f_stack(&gradients, 0)?.f_permute([1, 3, 0, 2, 4])?)
        };
        Ok((output, Box::new(backward)))
    }
}

fn transposed(matrices: &Tensor) -> Result<Tensor> {
    Ok(matrices.f_transpose(-1, -2)?)
}
