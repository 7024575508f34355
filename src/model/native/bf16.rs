//! A linear layer and its gradients, with operands rounded to bf16 and sums in fp32.

use anyhow::Result;
use multiversion::multiversion;
use ndarray::ArrayViewMut2;
use tch::{Kind, Tensor};

use super::math::{activate, bf16};
use super::product::{self, Right};
use super::{chunk_of, groups, matrix, shape};
use crate::pretrained::Activation;
use crate::torch::host;
use crate::torch::microkernel::{Format, Line, PANEL, transpose};

/// An fp32 matrix in bf16, after any `activation`.
pub fn round(input: &Tensor, activation: Option<Activation>) -> Result<Tensor> {
    let (rows, width) = shape(input)?;
    let (mut rounded, chunk) = (matrix(rows, width, Kind::BFloat16)?, chunk_of(width));
    let chunks = host::floats(input)?.chunks(chunk).zip(host::values_mut(&mut rounded)?.chunks_mut(chunk));
    host::for_each(chunks, |(): &mut (), (from, to)| round_into(activation, from, to))?;
    Ok(rounded)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn round_into(activation: Option<Activation>, from: &[f32], to: &mut [u16]) {
    activate(activation, from, to, |to, (value, _)| *to = bf16(value));
}

/// A weight that no longer changes, rounded and packed once.
pub struct Packed {
    panels: Vec<Line>,
    outputs: usize,
}

impl Packed {
    pub fn new(weight: &Tensor) -> Result<Self> {
        let (outputs, inputs) = shape(weight)?;
        let mut panels = bytemuck::zeroed_vec(outputs.div_ceil(PANEL) * inputs / 2);
        let parts = host::floats(weight)?.chunks(PANEL * inputs).zip(panels.chunks_mut(inputs / 2));
        host::for_each(parts, |rounded: &mut Vec<u32>, (rows, panel)| {
            rounded.resize(rows.len() / 2, 0);
            round_into(None, rows, bytemuck::cast_slice_mut(rounded));
            product::pack(rounded, panel);
        })?;
        Ok(Self { panels, outputs })
    }

    pub fn linear(&self, rounded: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        multiply(rounded, (Right::Packed(&self.panels), self.outputs), bias)
    }
}

/// `rounded × weightᵀ + bias`, for a bf16 weight.
pub fn linear(rounded: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    multiply(rounded, (Right::Transposed(host::values(weight)?), shape(weight)?.0), bias)
}

fn multiply(left: &Tensor, (right, width): (Right, usize), bias: Option<&Tensor>) -> Result<Tensor> {
    let (left, bias) = (groups(left)?, bias.map(host::floats).transpose()?);
    let mut output = matrix(left.nrows(), width, Kind::Float)?;
    product::multiply(
        Format::Bf16,
        (left, right),
        (host::matrix_mut(&mut output)?, false),
        |_, columns, tile| {
            if let Some(bias) = bias {
                add_to_rows(&bias[columns], tile);
            }
        },
    )?;
    Ok(output)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn add_to_rows(bias: &[f32], mut tile: ArrayViewMut2<'_, f32>) {
    for row in tile.outer_iter_mut() {
        host::row_mut(row).iter_mut().zip(bias).for_each(|(sum, bias)| *sum += bias);
    }
}

/// The gradient of a linear layer's output, in the forms that its parameters' and input's gradients take.
pub struct GradOutput {
    rounded: Tensor,
    transposed: Tensor,
    /// The sum of each column, which is the bias's gradient.
    pub sums: Tensor,
}

impl GradOutput {
    /// `gradient` must have an even number of rows. If it is that of an activation's output, the activation
    /// and its input come with it.
    pub fn new(gradient: &Tensor, activated: Option<(Activation, &Tensor)>) -> Result<Self> {
        let (rows, width) = shape(gradient)?;
        anyhow::ensure!(rows.is_multiple_of(2), "cannot pair {rows} rows");
        let (mut rounded, chunk) = (matrix(rows, width, Kind::BFloat16)?, chunk_of(width));
        let (activation, inputs) = activated.unzip();
        let chunks = itertools::izip!(
            host::floats(inputs.unwrap_or(gradient))?.chunks(chunk),
            host::floats(gradient)?.chunks(chunk),
            host::values_mut(&mut rounded)?.chunks_mut(chunk),
        );
        host::for_each(chunks, |(): &mut (), (inputs, from, to)| {
            round_gradient(activation, inputs, from, to)
        })?;

        let mut transposed = matrix(width, rows, Kind::BFloat16)?;
        let (values, mut sums) =
            (host::values(&rounded)?, Tensor::f_zeros([width as i64], (Kind::Float, gradient.device()))?);
        let panels = itertools::izip!(
            (0..width).step_by(PANEL),
            host::values_mut(&mut transposed)?.chunks_mut((PANEL * rows / 2).max(1)),
            host::floats_mut(&mut sums)?.chunks_mut(PANEL),
        );
        host::for_each(panels, |pairs: &mut Vec<Line>, (column, transposed, sums)| {
            pairs.resize(rows / 2, Line([0; PANEL]));
            product::pair_rows(values, width, column..column + sums.len(), pairs);
            sums.copy_from_slice(&column_sums(pairs)[..sums.len()]);
            transpose((bytemuck::cast_slice(pairs), PANEL), (transposed, rows / 2), (rows / 2, sums.len()));
        })?;
        Ok(Self { rounded, transposed, sums })
    }

    /// Sets `grad_weight`, or adds to it, given the layer's `rounded` input.
    pub fn of_weight(&self, rounded: &Tensor, grad_weight: &mut Tensor, add: bool) -> Result<()> {
        let operands = (groups(&self.transposed)?, Right::Plain(host::values(rounded)?));
        product::multiply(Format::Bf16, operands, (host::matrix_mut(grad_weight)?, add), |_, _, _| ())
    }

    pub fn of_input(&self, weight: &Tensor) -> Result<Tensor> {
        multiply(&self.rounded, (Right::Plain(host::values(weight)?), shape(weight)?.1), None)
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn round_gradient(activation: Option<Activation>, inputs: &[f32], from: &[f32], to: &mut [u16]) {
    activate(activation, inputs, from.iter().zip(to), |(from, to), (_, slope)| *to = bf16(from * slope));
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
fn column_sums(pairs: &[Line]) -> [f32; PANEL] {
    let mut sums = [0.0; PANEL];
    for Line(line) in pairs {
        for (sum, pair) in sums.iter_mut().zip(line) {
            *sum += f32::from_bits(pair << 16) + f32::from_bits(pair & 0xFFFF_0000);
        }
    }
    sums
}
