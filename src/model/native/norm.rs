//! The end of a block in one pass over its rows: dropout, the residual and LayerNorm.

use anyhow::Result;
use itertools::izip;
use multiversion::multiversion;
use tch::{Kind, Tensor};

use super::{chunk_of, matrix, shape};
use crate::model::dropout::HashedMask;
use crate::torch::host;

/// A block's output added to its residual, and what the gradient needs of how that was normalised.
pub struct Normalised {
    pub sum: Tensor,
    /// Each row's mean, and the reciprocal of its deviation.
    moments: Vec<[f32; 2]>,
    mask: Option<HashedMask>,
}

/// The LayerNorm of `residual` plus `output` after dropout. `output` is overwritten.
pub fn add_and_norm(
    (mut output, mask): (Tensor, Option<HashedMask>),
    residual: &Tensor,
    (weight, bias): (&Tensor, Option<&Tensor>),
    epsilon: f64,
) -> Result<(Tensor, Normalised)> {
    let ((rows, width), zeros) = (shape(&output)?, weight.f_zeros_like()?);
    let (weight, bias, chunk) =
        (host::floats(weight)?, host::floats(bias.unwrap_or(&zeros))?, chunk_of(width));
    let (mut normed, mut moments) = (matrix(rows, width, Kind::Float)?, vec![[0.0; 2]; rows]);
    let chunks = izip!(
        (0..).step_by(chunk),
        host::floats_mut(&mut output)?.chunks_mut(chunk),
        host::floats(residual)?.chunks(chunk),
        host::floats_mut(&mut normed)?.chunks_mut(chunk),
        moments.chunks_mut(chunk / width),
    );
    host::for_each(chunks, |(): &mut (), (start, sum, residual, normed, moments)| {
        mask.inspect(|mask| mask.scale(start, sum));
        let rows = izip!(sum.chunks_mut(width), residual.chunks(width), normed.chunks_mut(width), moments);
        for (sum, residual, normed, moments) in rows {
            *moments = norm_row(sum, residual, [weight, bias], epsilon as f32, normed);
        }
    })?;
    Ok((normed, Normalised { sum: output, moments, mask }))
}

impl Normalised {
    /// The gradients of the residual, the block's output, the weight and the bias.
    ///
    /// `bypassing` is the gradient of the next residual, which is the sum if `is_pre_norm`, and otherwise its norm.
    pub fn gradients(
        &self,
        mut grad_normed: Tensor,
        (bypassing, is_pre_norm): (Option<Tensor>, bool),
        weight: &Tensor,
    ) -> Result<[Tensor; 4]> {
        let ((rows, width), weight) = (shape(&self.sum)?, host::floats(weight)?);
        let (chunk, mut grad_output) = (chunk_of(width), matrix(rows, width, Kind::Float)?);
        let bypassing = bypassing.map_or_else(|| self.sum.f_zeros_like(), Ok)?;
        // Each chunk has sums of its own, so that their order does not depend on the threads.
        let mut sums = matrix((rows * width).div_ceil(chunk), 2 * width, Kind::Float)?.f_zero_()?;
        let chunks = izip!(
            (0..).step_by(chunk),
            host::floats_mut(&mut grad_normed)?.chunks_mut(chunk),
            host::floats(&bypassing)?.chunks(chunk),
            host::floats(&self.sum)?.chunks(chunk),
            self.moments.chunks(chunk / width),
            host::floats_mut(&mut grad_output)?.chunks_mut(chunk),
            host::floats_mut(&mut sums)?.chunks_mut(2 * width),
        );
        let mask = self.mask;
        host::for_each(
            chunks,
            |(): &mut (), (start, gradient, bypassing, sum, moments, grad_output, sums)| {
                let rows =
                    izip!(gradient.chunks_mut(width), bypassing.chunks(width), sum.chunks(width), moments);
                for (gradient, bypassing, sum, moments) in rows {
                    row_gradient(gradient, (bypassing, is_pre_norm), (sum, *moments), weight, sums);
                }
                grad_output.copy_from_slice(gradient);
                mask.inspect(|mask| mask.scale(start, grad_output));
            },
        )?;
        let [grad_weight, grad_bias] =
            sums.f_sum_dim_intlist(0, false, None)?.f_chunk(2, 0)?.try_into().expect("two halves");
        Ok([grad_normed, grad_output, grad_weight, grad_bias])
    }
}

/// The mean of `term` over the pairs of `first` and `second`, summed in lanes so that the loop vectorises.
#[inline(always)]
fn mean(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 32;
    let ((firsts, first_rest), (seconds, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (first, second) in firsts.iter().zip(seconds) {
        for lane in 0..LANES {
            sums[lane] += term(first[lane], second[lane]);
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    first_rest.iter().zip(second_rest).fold(sums[0], |sum, (first, second)| sum + term(*first, *second))
        / first.len() as f32
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn norm_row(
    sum: &mut [f32],
    residual: &[f32],
    parameters: [&[f32]; 2],
    epsilon: f32,
    normed: &mut [f32],
) -> [f32; 2] {
    sum.iter_mut().zip(residual).for_each(|(sum, residual)| *sum += residual);
    let middle = mean(sum, sum, |value, _| value);
    let scale = (mean(sum, sum, |value, _| (value - middle) * (value - middle)) + epsilon).sqrt().recip();
    for (((normed, value), weight), bias) in
        normed.iter_mut().zip(&*sum).zip(parameters[0]).zip(parameters[1])
    {
        *normed = (value - middle) * scale * weight + bias;
    }
    [middle, scale]
}

/// Turns the gradient of a normed row into that of its sum, and adds to the `sums` for the weight and the bias.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn row_gradient(
    gradient: &mut [f32],
    bypassing: (&[f32], bool),
    row: (&[f32], [f32; 2]),
    weight: &[f32],
    sums: &mut [f32],
) {
    let ((bypassing, is_pre_norm), (sum, [middle, scale])) = (bypassing, row);
    let (grad_weight, grad_bias) = sums.split_at_mut(weight.len());
    if !is_pre_norm {
        gradient.iter_mut().zip(bypassing).for_each(|(gradient, bypassing)| *gradient += bypassing);
    }
    let columns = gradient.iter_mut().zip(sum).zip(weight).zip(grad_weight).zip(grad_bias);
    for ((((gradient, value), weight), grad_weight), grad_bias) in columns {
        *grad_weight += *gradient * (value - middle) * scale;
        *grad_bias += *gradient;
        *gradient *= weight;
    }
    let shift = mean(gradient, sum, |gradient, _| gradient);
    let slope = mean(gradient, sum, |gradient, value| gradient * (value - middle)) * scale * scale;
    for ((gradient, value), bypassing) in gradient.iter_mut().zip(sum).zip(bypassing) {
        *gradient = (*gradient - shift - (value - middle) * slope) * scale
            + if is_pre_norm { *bypassing } else { 0.0 };
    }
}
