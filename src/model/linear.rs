//! Linear layers and their activations, each beside its gradient, by the kernel that suits the weight's precision.

use std::ffi::CStr;

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

use super::Kernels;
use super::native::bf16::{self, GradOutput};
use super::native::int8::{Channels, Quantised};
use super::pass::Pass;
use crate::pretrained::Parameter::{Bias, Weight};
use crate::pretrained::{Activation, Module};
use crate::torch::ops;

/// A weight that has been prepared for prediction on a CPU.
pub(super) enum Prepared {
    Bf16(bf16::Packed),
    Int8(Quantised),
}

/// An activation's name and algorithm in libtorch.
fn names(function: Activation) -> [&'static CStr; 2] {
    match function {
        Activation::Gelu => [c"gelu", c"none"],
        Activation::GeluTanh => [c"gelu", c"tanh"],
        Activation::Relu => [c"relu", c""],
    }
}

impl Pass<'_> {
    pub fn linear(&mut self, module: Module, input: Tensor) -> Result<Tensor> {
        self.activate_and_linear(None, module, input)
    }

    /// Two linear layers, with `function` between them.
    pub fn feed_forward(
        &mut self,
        [first, second]: [Module; 2],
        function: Activation,
        input: Tensor,
    ) -> Result<Tensor> {
        // Only the gradient needs the activation's input, so outside training oneDNN fuses it with the first.
        if !self.is_training() && self.tagger.compute.kind == Kind::Float && ops::uses_onednn(&input) {
            self.observe(first, &input)?;
            let (weight, bias) = (self.tagger.weight(first), self.tagger.parameter(Bias(first)));
            return self.linear(second, ops::onednn_linear(&input, weight, bias, names(function))?);
        }
        let expanded = self.linear(first, input)?;
        self.activate_and_linear(Some(function), second, expanded)
    }

    pub fn activate(&mut self, function: Activation, input: Tensor) -> Result<Tensor> {
        let approximation = names(function)[1].to_str()?;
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

    /// The native kernels apply `function` as they round the input. They leave the small head to libtorch, in fp32.
    fn activate_and_linear(
        &mut self,
        function: Option<Activation>,
        module: Module,
        input: Tensor,
    ) -> Result<Tensor> {
        let (tagger, bias) = (self.tagger, self.tagger.parameter(Bias(module)));
        let is_rounded =
            tagger.compute.kernels == Kernels::Native && tagger.weight(module).kind() == Kind::BFloat16;
        match (tagger.prepared.get(&module), function) {
            (Some(Prepared::Int8(weight)), _) => weight.linear(&input, function),
            (Some(Prepared::Bf16(weight)), _) => weight.linear(&bf16::round(&input, function)?, bias),
            _ if is_rounded && module != Module::Head => self.rounded_linear(function, module, input),
            (None, Some(function)) => {
                self.activate(function, input).and_then(|input| self.plain_linear(module, input))
            }
            (None, None) => self.plain_linear(module, input),
        }
    }

    /// The gradient goes through `function` only in the layer before, as that rounds it.
    fn rounded_linear(
        &mut self,
        function: Option<Activation>,
        module: Module,
        input: Tensor,
    ) -> Result<Tensor> {
        let (weight, rounded) = (self.tagger.weight(module), bf16::round(&input, function)?);
        let output = bf16::linear(&rounded, weight, self.tagger.parameter(Bias(module)))?;
        let activated = function.map(|function| (function, input));
        self.record(move |backward, grad_output| {
            let after = std::mem::replace(&mut backward.activated, activated);
            let grad_output =
                GradOutput::new(&grad_output, after.as_ref().map(|(function, input)| (*function, input)))?;
            let mut grad_weight = backward.gradient(Weight(module)).context("a weight has no gradient")?;
            grad_output.of_weight(&rounded, &mut grad_weight, backward.accumulate)?;
            let _ =
                backward.gradient(Bias(module)).map(|mut sum| sum.f_add_(&grad_output.sums)).transpose()?;
            grad_output.of_input(weight)
        });
        Ok(output)
    }

    fn plain_linear(&mut self, module: Module, input: Tensor) -> Result<Tensor> {
        self.observe(module, &input)?;
        let weight = match self.tagger.weight(module) {
            rounded if rounded.kind() != input.kind() => rounded.f_to_kind(input.kind())?,
            weight => weight.shallow_clone(),
        };
        let output = ops::linear(&input, &weight, self.tagger.parameter(Bias(module)))?;
        // If the input is the residual too, the product adds to the residual's gradient, which saves a launch.
        let is_residual =
            self.residual.as_ref().is_some_and(|residual| residual.data_ptr() == input.data_ptr());
        let joins_residual = is_residual && input.numel() > 0;
        self.record(move |backward, grad_output| {
            let grad_weight = backward.gradient(Weight(module)).context("a weight has no gradient")?;
            ops::matmul_into(&grad_weight, &grad_output.f_tr()?, &input, backward.accumulate)?;
            if let Some(mut grad_bias) = backward.gradient(Bias(module)) {
                let _ = match backward.accumulate {
                    true => grad_bias.f_add_(&grad_output.f_sum_dim_intlist(0, false, Kind::Float)?)?,
                    false => grad_output.f_sum_intlist_out(&grad_bias, 0, false, Kind::Float)?,
                };
            }
            match backward.grad_residual.take_if(|_| joins_residual) {
                Some(sum) => ops::matmul_into(&sum, &grad_output, &weight, true).map(|()| sum),
                None => ops::matmul(&grad_output, &weight),
            }
        });
        Ok(output)
    }

    fn observe(&mut self, module: Module, input: &Tensor) -> Result<()> {
        if let Some(channels) = &mut self.channels {
            channels.insert(module, Channels::of(input)?);
        }
        Ok(())
    }
}
