//! The encoder's operations. Each computes its output, and then records its gradient on the pass's tape.
//!
//! A module has a bias, and the model a table of positions or token types, only if the architecture lists it.

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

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
                let _ = grad_types.f_select(0, 0)?.f_add_(&column_sums(&grad_sum)?)?;
            }
            Ok(grad_sum)
        });
        Ok(sum)
    }

    pub fn linear(&mut self, module: Module, input: Tensor) -> Result<Tensor> {
        let weight = self.tagger.weight(module);
        let output = ops::linear(&input, weight, self.tagger.parameter(Bias(module)))?;
        // If the input is the residual too, the product adds to the residual's gradient, which saves a launch.
        // In fp32 the two stay apart, so that runs on a CPU keep their rounding.
        let is_residual =
            self.residual.as_ref().is_some_and(|residual| residual.data_ptr() == input.data_ptr());
        let joins_residual = is_residual && input.numel() > 0 && input.kind() != Kind::Float;
        self.record(move |backward, grad_output| {
            let grad_weight = backward.gradient(Weight(module)).context("a weight has no gradient")?;
            ops::matmul_into(&grad_weight, &grad_output.f_tr()?, &input, backward.accumulate)?;
            if let Some(mut grad_bias) = backward.gradient(Bias(module)) {
                let _ = match backward.accumulate {
                    true => grad_bias.f_add_(&column_sums(&grad_output)?)?,
                    false => grad_output.f_sum_intlist_out(&grad_bias, 0, false, Kind::Float)?,
                };
            }
            match backward.grad_residual.take_if(|_| joins_residual) {
                Some(sum) => ops::matmul_into(&sum, &grad_output, weight, true).map(|()| sum),
                None => ops::matmul(&grad_output, weight),
            }
        });
        Ok(output)
    }

    /// Only the gradient needs the activation's input, so outside training oneDNN fuses the two.
    pub fn linear_and_activate(
        &mut self,
        module: Module,
        function: Activation,
        input: Tensor,
    ) -> Result<Tensor> {
        let (name, approximation) = match function {
            Activation::Gelu => (c"gelu", c"none"),
            Activation::GeluTanh => (c"gelu", c"tanh"),
            Activation::Relu => (c"relu", c""),
        };
        if !self.is_training() && ops::uses_onednn(&input) {
            let (weight, bias) = (self.tagger.weight(module), self.tagger.parameter(Bias(module)));
            return ops::onednn_linear(&input, weight, bias, [name, approximation]);
        }
        let (input, approximation) = (self.linear(module, input)?, approximation.to_str()?);
        let output = match function {
            Activation::Gelu | Activation::GeluTanh => input.f_gelu(approximation)?,
            Activation::Relu => input.f_relu()?,
        };
        self.record(move |_, grad| match function {
            Activation::Gelu | Activation::GeluTanh => {
                Ok(input.f_gelu_backward_grad_input(&grad, &grad, approximation)?)
            }
            Activation::Relu => Ok(input.f_threshold_backward(&grad, 0)?),
        });
        Ok(output)
    }

    pub fn layer_norm(&mut self, module: Module, input: Tensor) -> Result<Tensor> {
        let (weight, bias) = (self.tagger.weight(module), self.tagger.parameter(Bias(module)));
        let (width, epsilon) = (self.tagger.architecture.width as i64, self.tagger.architecture.norm_epsilon);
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

    pub fn attend(&mut self, qkv: Tensor) -> Result<Tensor> {
        let (output, gradient) = self.attention.forward(qkv, self.masks)?;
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

fn column_sums(matrix: &Tensor) -> Result<Tensor> {
    Ok(matrix.f_sum_dim_intlist(0, false, Kind::Float)?)
}
