//! The loss and the backward pass: `forward.rs` in reverse.

use anyhow::Result;
use foldhash::HashMap;
use tch::{Kind, Tensor};

use super::attention::Attention;
use super::batch::{Fields, Inputs, WHOLE};
use super::forward::{SavedNorm, Stream};
use super::{Layout, Noise, Tagger};
use crate::pretrained::{Activation, Module, Parameter};
use crate::torch::ops;

/// fp32 gradients in a tagger's layout. The loss follows them, so one all-reduce sums both.
pub struct Gradients {
    flat: Tensor,
    views: HashMap<Parameter, Tensor>,
}

impl Gradients {
    pub fn new(tagger: &Tagger) -> Result<Self> {
        let length = tagger.layout.trainable();
        let flat = Tensor::f_zeros([length as i64 + 1], (Kind::Float, tagger.compute.device))?;
        Ok(Self { views: tagger.layout.views(&flat, length)?, flat })
    }

    /// The gradients and then the loss.
    pub fn with_loss(&self) -> &Tensor {
        &self.flat
    }

    pub fn values(&self) -> Result<Tensor> {
        Layout::part(&self.flat, 0..self.flat.numel() - 1)
    }

    pub fn loss(&self) -> Result<Tensor> {
        Ok(self.flat.f_select(0, -1)?)
    }
}

impl Tagger {
    /// Sets `gradients` to those of the batch's share of the loss, or adds that to them.
    ///
    /// `finished` is told, layer by layer, how many values from the start of the buffer are final.
    pub fn backward(
        &self,
        inputs: &Inputs,
        noise: &mut Noise,
        gradients: &Gradients,
        add: bool,
        finished: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let (fields, attention) = (inputs.fields()?, Attention::new(self, inputs)?);
        let mut layers = Vec::new();
        let pass = self.forward(&fields, &attention, noise, Some(&mut layers))?;
        let (loss, of_logits) = cross_entropy(&pass.logits, &fields)?;

        if !add {
            // Matrices are overwritten below. Everything after them is summed into.
            let _ =
                Layout::part(&gradients.flat, self.layout.matrices.end..gradients.flat.numel())?.f_zero_()?;
        }
        let _ = gradients.loss()?.f_add_(&loss)?;
        let back = Backward { tagger: self, gradients, add };
        let of_head =
            back.linear(Module::Head, &of_logits.f_to_kind(self.compute.kind)?, &pass.head_input)?;
        let normed = pass.head_mask.apply(&of_head)?;
        let mut stream = Stream { residual: normed.f_zeros_like()?, normed };

        for (layer, saved) in layers.into_iter().enumerate().rev() {
            let (residual, of_output) =
                back.join(Module::FeedForwardNorm(layer), stream, &saved.feed_forward_norm)?;
            let of_activated = back.linear(Module::Contract(layer), &of_output, &saved.activated)?;
            let of_expanded = match self.architecture.activation {
                Activation::Gelu => {
                    saved.expanded.f_gelu_backward_grad_input(&of_activated, &of_activated, "none")?
                }
                Activation::GeluTanh => {
                    saved.expanded.f_gelu_backward_grad_input(&of_activated, &of_activated, "tanh")?
                }
                Activation::Relu => saved.expanded.f_threshold_backward(&of_activated, 0)?,
            };
            let normed = back.linear(Module::Expand(layer), &of_expanded, &saved.attended)?;

            let (mut residual, of_output) =
                back.join(Module::AttentionNorm(layer), Stream { residual, normed }, &saved.attention_norm)?;
            let mut of_context = back.linear(Module::AttentionOutput(layer), &of_output, &saved.context)?;
            if layer + 1 == self.architecture.layers {
                let spread = |rows: &Tensor| saved.input.f_zeros_like()?.f_index_add_(0, &fields.rows, rows);
                (of_context, residual) = (spread(&of_context)?, spread(&residual)?);
            }
            let normed = back.linear(Module::Qkv(layer), &(saved.attention)(&of_context)?, &saved.input)?;
            stream = Stream { residual, normed };
            finished(self.layout.range(Parameter::Weight(Module::Qkv(layer)))?.end)?;
        }
        back.embed(&fields, stream, &pass.embedding_norm)
    }
}

/// The summed cross-entropy over the batch's divisor, and its gradient.
fn cross_entropy(logits: &Tensor, fields: &Fields) -> Result<(Tensor, Tensor)> {
    let labels = fields.labels.f_unsqueeze(1)?;
    let shares = labels.f_ge(0)?.f_to_kind(Kind::Float)?.f_div_(&fields.loss_divisor)?;
    let targets = match fields.targets.numel() {
        0 => logits.f_zeros_like()?.f_scatter_(1, &labels.f_clamp_min(0)?, &shares)?,
        _ => {
            fields.targets.f_view_as(logits)?.f_to_kind(Kind::Float)?.f_div_scalar_(WHOLE)?.f_mul_(&shares)?
        }
    };
    let logs = logits.f_log_softmax(1, None)?;
    Ok((logs.f_mul(&targets)?.f_sum(None)?.f_neg()?, logs.f_exp()?.f_mul_(&shares)?.f_sub_(&targets)?))
}

/// Each method stores its module's gradients, and returns those of its inputs.
struct Backward<'a> {
    tagger: &'a Tagger,
    gradients: &'a Gradients,
    add: bool,
}

impl Backward<'_> {
    fn of(&self, parameter: Parameter) -> Tensor {
        self.gradients.views[&parameter].shallow_clone()
    }

    fn linear(&self, module: Module, of_output: &Tensor, input: &Tensor) -> Result<Tensor> {
        let mut of_weight = self.of(Parameter::Weight(module));
        if input.kind() == Kind::Float {
            ops::matmul_into(&of_weight, &of_output.f_tr()?, input, self.add)?;
        } else if self.add {
            let _ = of_weight.f_add_(&ops::matmul(&of_output.f_tr()?, input)?)?;
        } else {
            of_weight.f_copy_(&ops::matmul(&of_output.f_tr()?, input)?)?;
        }
        let _ = self.of(Parameter::Bias(module)).f_add_(&column_sums(of_output)?)?;
        ops::matmul(of_output, self.tagger.weight(module))
    }

    /// The gradients of the residual and of the block's output.
    fn join(&self, norm: Module, stream: Stream, saved: &SavedNorm) -> Result<(Tensor, Tensor)> {
        let Stream { residual, mut normed } = stream;
        let of_sum = match self.tagger.architecture.pre_norm() {
            true => self.normalise(norm, &normed, saved)?.f_add_(&residual)?,
            false => self.normalise(norm, &normed.f_add_(&residual)?, saved)?,
        };
        let of_output = saved.mask.apply(&of_sum)?;
        Ok((of_sum, of_output))
    }

    fn normalise(&self, norm: Module, of_output: &Tensor, saved: &SavedNorm) -> Result<Tensor> {
        let parameters = [self.tagger.weight(norm), self.tagger.bias(norm)];
        let [of_input, of_weight, of_bias] =
            ops::layer_norm_backward(of_output, &saved.input, [&saved.mean, &saved.rstd], parameters)?;
        let _ = self.of(Parameter::Weight(norm)).f_add_(&of_weight)?;
        let _ = self.of(Parameter::Bias(norm)).f_add_(&of_bias)?;
        Ok(of_input)
    }

    fn embed(&self, fields: &Fields, mut stream: Stream, saved: &SavedNorm) -> Result<()> {
        let of_sum = match self.tagger.architecture.pre_norm() {
            true => self.join(Module::EmbeddingNorm, stream, saved)?.1,
            false => self.normalise(
                Module::EmbeddingNorm,
                &saved.mask.apply(&stream.normed.f_add_(&stream.residual)?)?,
                saved,
            )?,
        };
        let of_sum = of_sum.f_to_kind(Kind::Float)?;
        let _ = self.of(Parameter::Weight(Module::Words)).f_index_add_(0, &fields.words, &of_sum)?;
        let _ = self.of(Parameter::Weight(Module::Positions)).f_index_add_(0, &fields.positions, &of_sum)?;
        if self.tagger.architecture.token_types > 0 {
            let _ = self
                .of(Parameter::Weight(Module::TokenTypes))
                .f_select(0, 0)?
                .f_add_(&column_sums(&of_sum)?)?;
        }
        Ok(())
    }
}

fn column_sums(matrix: &Tensor) -> Result<Tensor> {
    Ok(matrix.f_sum_dim_intlist(0, false, Kind::Float)?)
}
