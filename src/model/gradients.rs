//! The loss, and the buffer that its gradients go to.

use std::cell::OnceCell;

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
    /// In fp16, one value that multiplies the gradients so that they do not underflow. It spares the loss.
    pub scale: Option<Tensor>,
    /// Where in `flat` each value given to `add_norms` goes.
    norm_places: OnceCell<Tensor>,
}

impl Gradients {
    pub fn new(tagger: &Tagger) -> Result<Self> {
        let length = tagger.layout.trainable();
        let options = (Kind::Float, tagger.compute.device);
        let flat = Tensor::f_zeros([length as i64 + 1], options)?;
        let scale = (tagger.compute.kind == Kind::Half).then(|| Tensor::f_ones([1], options)).transpose()?;
        Ok(Self { views: tagger.layout.views(&flat, length)?, flat, scale, norm_places: OnceCell::new() })
    }

    /// Adds the gradients of all LayerNorms, which every pass must give in one order.
    pub(super) fn add_norms(&self, layout: &Layout, norms: &[(Parameter, Tensor)]) -> Result<()> {
        let places = match self.norm_places.get() {
            Some(places) => places,
            None => {
                let ranges: Vec<_> =
                    norms.iter().map(|(norm, _)| layout.range(*norm)).collect::<Result<_>>()?;
                let places = Vec::from_iter(ranges.into_iter().flatten().map(|place| place as i64));
                let places = Tensor::f_from_slice(&places)?.f_to_device(self.flat.device())?;
                self.norm_places.get_or_init(|| places)
            }
        };
        let values = Tensor::f_cat(&Vec::from_iter(norms.iter().map(|(_, gradient)| gradient)), 0)?;
        let _ = self.flat.shallow_clone().f_index_add_(0, places, &values.f_to_kind(Kind::Float)?)?;
        Ok(())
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
