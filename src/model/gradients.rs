//! The loss, and the buffer that its gradients go to.

use anyhow::Result;
use foldhash::HashMap;
use tch::{Kind, Tensor};

use super::batch::{FIXED_POINT_ONE, InputTensors};
use super::{Layout, Tagger};
use crate::pretrained::Parameter;

/// fp32 gradients in a tagger's layout. The loss follows them, so one all-reduce sums both.
pub struct Gradients {
    flat: Tensor,
    pub(super) views: HashMap<Parameter, Tensor>,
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

/// The summed cross-entropy over the batch's divisor, and its gradient.
pub(super) fn cross_entropy(logits: &Tensor, inputs: &InputTensors) -> Result<(Tensor, Tensor)> {
    let labels = inputs.labels.f_unsqueeze(1)?;
    let shares = labels.f_ge(0)?.f_to_kind(Kind::Float)?.f_div_(&inputs.loss_divisor)?;
    let targets = match inputs.targets.numel() {
        0 => logits.f_zeros_like()?.f_scatter_(1, &labels.f_clamp_min(0)?, &shares)?,
        _ => inputs
            .targets
            .f_view_as(logits)?
            .f_to_kind(Kind::Float)?
            .f_div_scalar_(FIXED_POINT_ONE)?
            .f_mul_(&shares)?,
    };
    let logs = logits.f_log_softmax(1, None)?;
    Ok((logs.f_mul(&targets)?.f_sum(None)?.f_neg()?, logs.f_exp()?.f_mul_(&shares)?.f_sub_(&targets)?))
}
