//! A linear layer in int8, for prediction. Each subtoken and each output has a scale of its own.
//!
//! A few input channels of a trained encoder are far larger than the rest, and would take all 8 bits. Each
//! channel's mean therefore moves to the bias, and part of a large one's range to the weight, as in SmoothQuant.

use std::ops::Range;

use anyhow::Result;
use multiversion::multiversion;
use ndarray::ArrayViewMut2;
use tch::{Kind, Tensor};

use super::math::{ROUNDER, activate};
use super::product::{self, Right};
use super::{chunk_of, groups, matrix, shape};
use crate::pretrained::Activation;
use crate::torch::host;
use crate::torch::microkernel::{Format, Line, PANEL};

/// How each input channel of a layer was distributed on some text.
pub struct Channels {
    means: Tensor,
    /// What a channel is divided by. It is 1 unless the channel strays further than most.
    divisors: Tensor,
}

impl Channels {
    pub fn of(input: &Tensor) -> Result<Self> {
        let means = input.f_mean_dim(0, false, None)?;
        let reach = input.f_sub(&means)?.f_abs_()?.f_amax(0, false)?;
        let usual = reach.f_mean(None)?.f_clamp_min(f64::from(f32::EPSILON))?;
        Ok(Self { means, divisors: reach.f_div(&usual)?.f_clamp_min(1.0)?.f_sqrt()? })
    }
}

pub struct Quantised {
    panels: Vec<Line>,
    /// For each input channel, what is subtracted and then what multiplies.
    means: Vec<f32>,
    factors: Vec<f32>,
    /// For each output, the size of a step, the sum of its rounded weights, and its bias.
    steps: Vec<f32>,
    sums: Vec<f32>,
    biases: Vec<f32>,
}

/// A subtoken's byte `n` stands for `least + n × step`.
#[derive(Clone, Copy, Default)]
struct Scale {
    least: f32,
    step: f32,
}

impl Quantised {
    pub fn new(weight: &Tensor, bias: Option<&Tensor>, channels: &Channels) -> Result<Self> {
        let ((outputs, inputs), divisors) = (shape(weight)?, host::floats(&channels.divisors)?);
        let mut panels = bytemuck::zeroed_vec(outputs.div_ceil(PANEL) * inputs / 4);
        let (mut steps, mut sums) = (vec![0.0; outputs], vec![0.0; outputs]);
        let parts = itertools::izip!(
            host::floats(weight)?.chunks(PANEL * inputs),
            panels.chunks_mut(inputs / 4),
            steps.chunks_mut(PANEL),
            sums.chunks_mut(PANEL),
        );
        host::for_each(parts, |bytes: &mut Vec<u32>, (rows, panel, steps, sums)| {
            bytes.resize(rows.len() / 4, 0);
            let rounded = bytemuck::cast_slice_mut(bytes).chunks_mut(inputs);
            for (row, rounded, step, sum) in itertools::izip!(rows.chunks(inputs), rounded, steps, sums) {
                (*step, *sum) = round_weights(row, divisors, rounded);
            }
            product::pack(bytes, panel);
        })?;
        let moved = weight.f_mv(&channels.means)?;
        let biases = host::download(&bias.map_or(Ok(moved.shallow_clone()), |bias| bias.f_add(&moved))?)?;
        let factors = divisors.iter().map(|divisor| divisor.recip()).collect();
        Ok(Self { panels, means: host::download(&channels.means)?, factors, steps, sums, biases })
    }

    /// The layer's output for `input`, after any `activation`.
    pub fn linear(&self, input: &Tensor, activation: Option<Activation>) -> Result<Tensor> {
        let (rows, width) = shape(input)?;
        let (mut bytes, mut scales) = (matrix(rows, width, Kind::Uint8)?, vec![Scale::default(); rows]);
        let chunks = itertools::izip!(
            host::floats(input)?.chunks(chunk_of(width)),
            host::values_mut(&mut bytes)?.chunks_mut(chunk_of(width)),
            scales.chunks_mut(chunk_of(width) / width),
        );
        host::for_each(chunks, |shifted: &mut Vec<f32>, (input, bytes, scales)| {
            shifted.resize(width, 0.0);
            for (input, bytes, scale) in
                itertools::izip!(input.chunks(width), bytes.chunks_mut(width), scales)
            {
                *scale = round_inputs(self, activation, input, shifted, bytes);
            }
        })?;
        let mut output = matrix(rows, self.steps.len(), Kind::Float)?;
        let (operands, out) =
            ((groups(&bytes)?, Right::Packed(&self.panels)), host::matrix_mut(&mut output)?);
        product::multiply(Format::Int8, operands, (out, false), |rows, columns, tile| {
            rescale(self, columns, &scales[rows], tile);
        })?;
        Ok(output)
    }
}

/// Maps the bits of floats to integers in the same order, and back. Only integers' extremes vectorise.
#[inline(always)]
fn ordered(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// Returns the size of a step, and the sum of the rounded weights.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn round_weights(weights: &[f32], divisors: &[f32], rounded: &mut [i8]) -> (f32, f32) {
    let scaled = weights.iter().zip(divisors).map(|(weight, divisor)| weight * divisor);
    let largest = scaled.clone().fold(0, |largest, weight| weight.abs().to_bits().max(largest));
    let step = (f32::from_bits(largest) + 1e-30) / 127.0;
    let (per_step, mut sum) = (step.recip(), 0);
    for (weight, rounded) in scaled.zip(rounded) {
        *rounded = weight.mul_add(per_step, ROUNDER).to_bits() as i8;
        sum += i32::from(*rounded);
    }
    (step, sum as f32 * step)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn round_inputs(
    layer: &Quantised,
    activation: Option<Activation>,
    input: &[f32],
    shifted: &mut [f32],
    bytes: &mut [u8],
) -> Scale {
    let (mut least, mut most) = (i32::MAX, i32::MIN);
    let channels = shifted.iter_mut().zip(&layer.means).zip(&layer.factors);
    activate(activation, input, channels, |((shifted, mean), factor), (value, _)| {
        *shifted = (value - mean) * factor;
        let key = ordered(shifted.to_bits().cast_signed());
        (least, most) = (least.min(key), most.max(key));
    });
    let [least, most] = [least, most].map(|key| f32::from_bits(ordered(key).cast_unsigned()));
    let step = (most - least + 1e-30) / 255.0;
    let per_step = step.recip();
    for (value, byte) in shifted.iter().zip(bytes) {
        *byte = (value - least).mul_add(per_step, ROUNDER).to_bits() as u8;
    }
    Scale { least, step }
}

/// Turns a tile of integer sums into outputs.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn rescale(layer: &Quantised, columns: Range<usize>, scales: &[Scale], mut tile: ArrayViewMut2<'_, f32>) {
    let [steps, sums, biases] = [&layer.steps, &layer.sums, &layer.biases].map(|all| &all[columns.clone()]);
    for (row, scale) in tile.outer_iter_mut().zip(scales) {
        for (((value, step), sum), bias) in host::row_mut(row).iter_mut().zip(steps).zip(sums).zip(biases) {
            let count = value.to_bits().cast_signed() as f32;
            *value = count.mul_add(step * scale.step, scale.least.mul_add(*sum, *bias));
        }
    }
}
