//! Attention from plain libtorch operators, for whatever the other kernels cannot take.

use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::padding::Padding;
use super::{Backward, Scoring, blocks};
use crate::model::{DropoutMasks, Inputs, Kernels};

/// Queries that are taken together. In a longer batch the backward pass computes each block's weights again.
const BLOCK: usize = 512;

pub(in crate::model) struct Sequences<'a> {
    padding: Padding,
    scoring: Scoring<'a>,
}

/// A padded batch by head, as [sequences, heads, longest, columns]: queries, keys and values, and then any
/// scores by distance of the queries and of the keys.
struct Parts(Vec<Tensor>);

impl Parts {
    /// The block's rows of each part, as views.
    fn of(&self, block: &[Range<usize>; 2]) -> Result<Vec<Tensor>> {
        self.0.iter().zip([0, 1, 1, 0, 1]).map(|(part, side)| narrow(part, 2, &block[side])).collect()
    }
}

impl<'a> Sequences<'a> {
    pub fn new(inputs: &Inputs, scoring: Scoring<'a>, kind: Kind) -> Result<Self> {
        Ok(Self { padding: Padding::new(inputs, kind)?, scoring })
    }

    pub fn forward(
        &self,
        qkv: Tensor,
        window: Option<usize>,
        masks: &mut DropoutMasks,
    ) -> Result<(Tensor, Backward<'_>)> {
        let (padding, longest) = (&self.padding, self.padding.longest as usize);
        let parts = self.split(&padding.pad(&qkv)?)?.0.into_iter().map(|part| part.f_contiguous());
        let parts = Parts(parts.collect::<Result<_, _>>()?);
        // Scaling the factors, not the product, keeps it within the range of fp16.
        self.scale(&parts)?;
        let (mut outputs, mut saved) = (Vec::new(), Vec::new());
        for block in blocks(longest, BLOCK, window) {
            let weights = self.weights(&parts, &block, window)?;
            let (dropped, mask) =
                masks.drop(weights.shallow_clone(), masks.rates.attention, Kernels::Portable)?;
            outputs.push(dropped.f_matmul(&parts.of(&block)?[2])?.f_transpose(1, 2)?);
            saved.push((block, mask, (longest <= BLOCK).then_some(weights)));
        }
        let output = padding.pack(&Tensor::f_cat(&outputs, 1)?)?;

        let columns = qkv.size()[1];
        let backward = move |gradient: &Tensor| {
            let padded = padding.pad_gradient(gradient)?;
            let grad_output = padded.f_unflatten(2, [self.scoring.heads as i64, -1])?.f_transpose(1, 2)?;
            let grad_qkv = padded.f_new_zeros(
                [padding.sequences, padding.longest, columns],
                (padded.kind(), padded.device()),
            )?;
            let grad_parts = self.split(&grad_qkv)?;
            for (block, mask, weights) in saved {
                let weights = weights.map_or_else(|| self.weights(&parts, &block, window), Ok)?;
                let (inputs, grad_output) = (parts.of(&block)?, narrow(&grad_output, 2, &block[0])?);
                let grad_weights = mask.apply(&grad_output.f_matmul(&transposed(&inputs[2])?)?)?;
                let grad_scores =
                    Tensor::f_internal_softmax_backward_data(&grad_weights, &weights, -1, weights.kind())?;
                let mut sums = grad_parts.of(&block)?;
                let _ = sums[0].f_add_(&grad_scores.f_matmul(&inputs[1])?)?;
                let _ = sums[1].f_add_(&transposed(&grad_scores)?.f_matmul(&inputs[0])?)?;
                let _ = sums[2].f_add_(&transposed(&mask.apply(&weights)?)?.f_matmul(&grad_output)?)?;
                if let Some(places) = self.places(&parts, &block)? {
                    let _ = sums[3].f_scatter_add_(-1, &places, &grad_scores)?;
                    let _ = sums[4].f_scatter_add_(-1, &transposed(&places)?, &transposed(&grad_scores)?)?;
                }
            }
            self.scale(&grad_parts)?;
            padding.pack(&grad_qkv)
        };
        Ok((output, Box::new(backward)))
    }

    /// Views of a padded batch.
    fn split(&self, padded: &Tensor) -> Result<Parts> {
        let (heads, width) = (self.scoring.heads as i64, self.scoring.width as i64);
        let by_distance = (padded.size()[2] - 3 * width) / 2;
        let widths = [width, width, width, by_distance, by_distance];
        let parts = padded.f_split_with_sizes(&widths[..if by_distance > 0 { 5 } else { 3 }], 2)?;
        let by_head = parts.iter().map(|part| part.f_unflatten(2, [heads, -1])?.f_transpose(1, 2));
        Ok(Parts(by_head.collect::<Result<_, _>>()?))
    }

    /// Scales the queries and the scores by distance, in place.
    fn scale(&self, Parts(parts): &Parts) -> Result<()> {
        for part in parts[..1].iter().chain(&parts[3..]) {
            let _ = part.shallow_clone().f_mul_scalar_(self.scoring.scale())?;
        }
        Ok(())
    }

    fn weights(&self, parts: &Parts, block: &[Range<usize>; 2], window: Option<usize>) -> Result<Tensor> {
        let (inputs, exclusions) = (parts.of(block)?, narrow(&self.padding.exclusions, 3, &block[1])?);
        let mut scores = inputs[0].f_matmul(&transposed(&inputs[1])?)?.f_add_(&exclusions)?;
        if let Some(places) = self.places(parts, block)? {
            scores = scores.f_add_(&inputs[3].f_gather(-1, &places, false)?)?;
            scores = scores.f_add_(&transposed(&inputs[4].f_gather(-1, &transposed(&places)?, false)?)?)?;
        }
        if let Some(window) = window {
            let is_far = self.distances(block)?.f_abs()?.f_gt(window as i64)?;
            scores = scores.f_masked_fill_(&is_far, f64::NEG_INFINITY)?;
        }
        Ok(scores.f_softmax(-1, None)?)
    }

    /// Each query's position minus each key's.
    fn distances(&self, [queries, keys]: &[Range<usize>; 2]) -> Result<Tensor> {
        let options = (Kind::Int64, self.padding.exclusions.device());
        let range = |of: &Range<usize>| Tensor::f_arange_start(of.start as i64, of.end as i64, options);
        Ok(range(queries)?.f_unsqueeze(1)?.f_sub(&range(keys)?)?)
    }

    /// For each query and key, which of their scores by distance they share.
    fn places(&self, Parts(parts): &Parts, block: &[Range<usize>; 2]) -> Result<Option<Tensor>> {
        let Some(distances) = self.scoring.distances else { return Ok(None) };
        let (sequences, heads, _, count) = parts[3].size4()?;
        let places = distances.offsets(&self.distances(block)?)?.f_add_scalar_(count / 2)?;
        Ok(Some(places.f_expand([sequences, heads, -1, -1], false)?))
    }
}

fn narrow(tensor: &Tensor, axis: i64, range: &Range<usize>) -> Result<Tensor> {
    Ok(tensor.f_narrow(axis, range.start as i64, range.len() as i64)?)
}

fn transposed(matrices: &Tensor) -> Result<Tensor> {
    Ok(matrices.f_transpose(-1, -2)?)
}
