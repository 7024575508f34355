//! The encoder's operations. Each computes its output, and then records its gradient on the pass's tape.
//!
//! A module has a bias, and the model a table of positions or token types, only if the architecture lists it.

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

use super::native::norm::add_and_norm;
use super::pass::Pass;
use crate::pretrained::Parameter::{Bias, Weight};
use crate::pretrained::{Activation, Module};
use crate::torch::ops;

impl Pass<'_> {
    /// The fp32 sum of each subtoken's rows in the embedding tables.
    pub fn embed(&mut self) -> Result<Tensor> {
        let Self { tagger, inputs, .. } = *self;
        let mut sum = tagger.weight(Module::Words).f_index_select(0, &inputs.words)?;
        if let Some(types) = tagger.parameter(Weight(Module::TokenTypes)) {
            sum = sum.f_add_(&types.f_select(0, 0)?)?;
        }
        if let Some(positions) = tagger.parameter(Weight(Module::Positions)) {
            sum = sum.f_add_(&positions.f_index_select(0, &inputs.positions)?)?;
        }
        self.record(move |backward, grad_sum| {
            for (table, rows) in [(Module::Words, &inputs.words), (Module::Positions, &inputs.positions)] {
                if let Some(mut grad_table) = backward.gradient(Weight(table)) {
                    let _ = grad_table.f_index_add_(0, rows, &grad_sum)?;
                }
            }
            if let Some(grad_types) = backward.gradient(Weight(Module::TokenTypes)) {
                let _ = grad_types.f_select(0, 0)?.f_add_(&grad_sum.f_sum_dim_intlist(
                    0,
                    false,
                    Kind::Float,
                )?)?;
            }
            Ok(grad_sum)
        });
        Ok(sum)
    }

    /// The first half of each row, activated, times the second.
    pub fn gate(&mut self, function: Activation, halves: Tensor) -> Result<Tensor> {
        let [input, gate] = halves.f_chunk(2, 1)?.try_into().expect("two halves");
        self.record(|backward, grad_input| {
            let grad_gate = backward.grad_gate.take().context("the gate has no gradient")?;
            Ok(Tensor::f_cat(&[grad_input, grad_gate], 1)?)
        });
        let activated = self.activate(function, input.f_contiguous()?)?;
        let output = activated.f_mul(&gate)?;
        self.record(move |backward, mut grad_output| {
            backward.grad_gate = Some(grad_output.f_mul(&activated)?);
            Ok(grad_output.f_mul_(&gate)?)
        });
        Ok(output)
    }

    pub fn layer_norm(&mut self, module: Module, input: Tensor) -> Result<Tensor> {
        let (weight, bias) = (self.tagger.weight(module), self.tagger.parameter(Bias(module)));
        let (width, epsilon) = (weight.size()[0], self.tagger.architecture.norm_epsilon);
        let (output, mean, rstd) = input.f_native_layer_norm([width], Some(weight), bias, epsilon)?;
        self.record(move |backward, grad_output| {
            let [grad_input, grad_weight, grad_bias] =
                ops::layer_norm_backward(&grad_output, &input, [&mean, &rstd], weight, bias)?;
            backward.norm_gradients.push((Weight(module), grad_weight));
            backward.norm_gradients.extend(bias.map(|_| (Bias(module), grad_bias)));
            Ok(grad_input)
        });
        Ok(output)
    }

    /// Dropout, the residual and the next block's start, as one native operation.
    pub fn end_block_natively(&mut self, norm: Module, output: Tensor, rate: f64) -> Result<Tensor> {
        let (weight, bias) = (self.tagger.weight(norm), self.tagger.parameter(Bias(norm)));
        let (mask, architecture) = ((rate > 0.0).then(|| self.masks.hashed(rate)), &self.tagger.architecture);
        let residual = self.residual.take().context("no residual was kept")?;
        let (normed, kept) =
            add_and_norm((output, mask), &residual, (weight, bias), architecture.norm_epsilon)?;
        self.residual = Some(if architecture.pre_norm() { &kept.sum } else { &normed }.shallow_clone());
        self.record(move |backward, grad_normed| {
            let bypassing = (backward.grad_residual.take(), architecture.pre_norm());
            let [grad_residual, grad_output, grad_weight, grad_bias] =
                kept.gradients(grad_normed, bypassing, weight)?;
            backward.grad_residual = Some(grad_residual);
            backward.norm_gradients.push((Weight(norm), grad_weight));
            backward.norm_gradients.extend(bias.map(|_| (Bias(norm), grad_bias)));
            Ok(grad_output)
        });
        Ok(normed)
    }

    pub fn attend(&mut self, qkv: Tensor, window: Option<usize>) -> Result<Tensor> {
        let (output, gradient) = self.attention.forward(qkv, window, self.masks)?;
        self.record(move |_, grad_output| gradient(&grad_output));
        Ok(output)
    }

    pub fn dropout(&mut self, input: Tensor, rate: f64) -> Result<Tensor> {
        let (output, mask) = self.masks.drop(input, rate, self.tagger.compute.kernels)?;
        self.record(move |_, grad_output| mask.apply(&grad_output));
        Ok(output)
    }

    pub fn cast(&mut self, input: Tensor, kind: Kind) -> Result<Tensor> {
        let input_kind = input.kind();
        self.record(move |_, grad_output| Ok(grad_output.f_to_kind(input_kind)?));
        Ok(input.f_to_kind(kind)?)
    }

    /// Returns `hidden`, and keeps it for the next [`Self::add_residual`]. No block follows the last.
    pub fn keep_residual(&mut self, hidden: Tensor) -> Tensor {
        self.residual = Some(hidden.shallow_clone());
        self.record(|backward, mut grad| match backward.grad_residual.take() {
            Some(grad_residual) => Ok(grad.f_add_(&grad_residual)?),
            None => Ok(grad),
        });
        hidden
    }

    /// The gradient shares its memory with the residual's, so the operation before must not overwrite it.
    pub fn add_residual(&mut self, mut output: Tensor) -> Result<Tensor> {
        self.record(|backward, grad_sum| Ok(backward.grad_residual.insert(grad_sum).shallow_clone()));
        Ok(output.f_add_(&self.residual.take().context("no residual was kept")?)?)
    }

    /// Cuts `hidden` and the residual down to the subtokens that have a label.
    pub fn select_labelled(&mut self, hidden: Tensor) -> Result<Tensor> {
        let (rows, size) = (&self.inputs.rows, hidden.size());
        self.residual = self.residual.take().map(|residual| residual.f_index_select(0, rows)).transpose()?;
        self.record(move |backward, grad_output| {
            let scatter = |grad: Tensor| {
                Tensor::f_zeros(&size, (grad.kind(), grad.device()))?.f_index_add_(0, rows, &grad)
            };
            backward.grad_residual = backward.grad_residual.take().map(scatter).transpose()?;
            Ok(scatter(grad_output)?)
        });
        Ok(hidden.f_index_select(0, rows)?)
    }
}
