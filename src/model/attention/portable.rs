//! Attention from plain libtorch operators, for fp32 on a GPU and bf16 on a CPU. Sequences are
//! padded to the batch's longest for this step alone.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Backward;
use crate::model::{DropoutMasks, Inputs, Kernels};

/// Added to the scores of padding. It is finite, so a sequence of padding alone gives no NaN.
const EXCLUDED: f64 = -1e30;

pub(in crate::model) struct Sequences {
    /// The subtoken for each place in the padded batch. Padding repeats some real one.
    subtokens: Tensor,
    /// The place in the padded batch of each subtoken.
    places: Tensor,
    /// [sequences, 1, 1, longest]: 0, or `EXCLUDED` for padding.
    exclusions: Tensor,
    /// [sequences, longest, heads].
    sizes: [i64; 3],
}

impl Sequences {
    pub fn new(inputs: &Inputs, heads: usize, kind: Kind) -> Result<Self> {
        let bounds = inputs.tensors()?.bounds;
        let [count, sequences, longest] =
            [inputs.shape.subtokens, inputs.shape.sequences, inputs.shape.longest].map(|size| size as i64);
        let range = |end: i64| Tensor::f_arange(end, (Kind::Int64, bounds.device()));
        let (starts, ends) = (bounds.f_narrow(0, 0, sequences)?, bounds.f_narrow(0, 1, sequences)?);
        let subtokens = starts.f_unsqueeze(1)?.f_add(&range(longest)?)?;
        let exclusions =
            subtokens.f_ge_tensor(&ends.f_unsqueeze(1)?)?.f_to_kind(kind)?.f_mul_scalar(EXCLUDED)?;
        let owners = range(count)?.f_bucketize(&ends, false, true)?;
        let offsets = range(count)?.f_sub(&starts.f_index_select(0, &owners)?)?;
        Ok(Self {
            subtokens: subtokens.f_clamp_max(count - 1)?.f_view([-1])?,
            places: owners.f_mul_scalar(longest)?.f_add(&offsets)?,
            exclusions: exclusions.f_view([sequences, 1, 1, longest])?,
            sizes: [sequences, longest, heads as i64],
        })
    }

    pub fn forward(&self, qkv: Tensor, masks: &mut DropoutMasks) -> Result<(Tensor, Backward<'_>)> {
        let [sequences, longest, heads] = self.sizes;
        let padded = qkv.f_index_select(0, &self.subtokens)?.f_view([sequences, longest, 3, heads, -1])?;
        let parts = padded.f_permute([2, 0, 3, 1, 4])?.f_contiguous()?.f_unbind(0)?;
        let [mut query, key, value] = parts.try_into().expect("three parts");
        let scale = (query.size()[3] as f64).sqrt().recip();
        let query = query.f_mul_scalar_(scale)?;
        let weights = query.f_matmul(&transposed(&key)?)?.f_add_(&self.exclusions)?.f_softmax(-1, None)?;
        let (dropped, mask) =
            masks.drop(weights.shallow_clone(), masks.rates.attention, Kernels::Portable)?;
        let output = self.pack(&dropped.f_matmul(&value)?.f_transpose(1, 2)?)?;

        let backward = move |gradient: &Tensor| {
            let mut padded = Tensor::f_zeros(
                [sequences * longest, gradient.size()[1]],
                (gradient.kind(), gradient.device()),
            )?;
            let padded = padded.f_index_copy_(0, &self.places, gradient)?;
            let grad_output = padded.f_view([sequences, longest, heads, -1])?.f_transpose(1, 2)?;
            let grad_weights = mask.apply(&grad_output.f_matmul(&transposed(&value)?)?)?;
            let grad_scores =
                Tensor::f_internal_softmax_backward_data(&grad_weights, &weights, -1, weights.kind())?;
            let gradients = [
                grad_scores.f_matmul(&key)?.f_mul_scalar_(scale)?,
                transposed(&grad_scores)?.f_matmul(&query)?,
                transposed(&mask.apply(&weights)?)?.f_matmul(&grad_output)?,
            ];
            self.pack(&Tensor::f_stack(&gradients, 0)?.f_permute([1, 3, 0, 2, 4])?)
        };
        Ok((output, Box::new(backward)))
    }

    /// From [sequences, longest, ...] to [subtokens, the rest].
    fn pack(&self, padded: &Tensor) -> Result<Tensor> {
        Ok(padded.f_reshape([self.sizes[0] * self.sizes[1], -1])?.f_index_select(0, &self.places)?)
    }
}

fn transposed(matrices: &Tensor) -> Result<Tensor> {
    Ok(matrices.f_transpose(-1, -2)?)
}
