//! A packed batch padded to its longest sequence, for attention alone.

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::model::Inputs;

pub(super) struct Padding {
    /// The subtoken for each place in the padded batch. Padding repeats some real one.
    subtokens: Tensor,
    /// The place in the padded batch of each subtoken.
    places: Tensor,
    /// [sequences, 1, 1, longest], to add to the scores: 0, or very low for padding.
    pub exclusions: Tensor,
    pub sequences: i64,
    pub longest: i64,
}

impl Padding {
    pub fn new(inputs: &Inputs, kind: Kind) -> Result<Self> {
        // It is finite, so a sequence of padding alone gives no NaN.
        let excluded = if kind == Kind::Half { -3e4 } else { -1e30 };
        let bounds = inputs.tensors()?.bounds;
        let [count, sequences, longest] =
            [inputs.shape.subtokens, inputs.shape.sequences, inputs.shape.longest].map(|size| size as i64);
        let range = |end: i64| Tensor::f_arange(end, (Kind::Int64, bounds.device()));
        let (starts, ends) = (bounds.f_narrow(0, 0, sequences)?, bounds.f_narrow(0, 1, sequences)?);
        let subtokens = starts.f_unsqueeze(1)?.f_add(&range(longest)?)?;
        let exclusions =
            subtokens.f_ge_tensor(&ends.f_unsqueeze(1)?)?.f_to_kind(kind)?.f_mul_scalar(excluded)?;
        let owners = range(count)?.f_bucketize(&ends, false, true)?;
        let offsets = range(count)?.f_sub(&starts.f_index_select(0, &owners)?)?;
        Ok(Self {
            subtokens: subtokens.f_clamp_max(count - 1)?.f_view([-1])?,
            places: owners.f_mul_scalar(longest)?.f_add(&offsets)?,
            exclusions: exclusions.f_view([sequences, 1, 1, longest])?,
            sequences,
            longest,
        })
    }

    /// From [subtokens, columns] to [sequences, longest, columns].
    pub fn pad(&self, packed: &Tensor) -> Result<Tensor> {
        Ok(packed.f_index_select(0, &self.subtokens)?.f_view([self.sequences, self.longest, -1])?)
    }

    /// As [`Self::pad`], with zeros for padding.
    pub fn pad_gradient(&self, packed: &Tensor) -> Result<Tensor> {
        let size = [self.sequences * self.longest, packed.size()[1]];
        let mut padded = Tensor::f_zeros(size, (packed.kind(), packed.device()))?;
        Ok(padded.f_index_copy_(0, &self.places, packed)?.f_view([self.sequences, self.longest, -1])?)
    }

    /// From [sequences, longest, ...] to [subtokens, the rest].
    pub fn pack(&self, padded: &Tensor) -> Result<Tensor> {
        Ok(padded.f_reshape([self.sequences * self.longest, -1])?.f_index_select(0, &self.places)?)
    }
}
