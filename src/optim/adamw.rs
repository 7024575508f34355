//! The optimiser step. Its scalars live on the device, so it never waits for one.
//!
//! Each rank updates only the weights and moments that it holds. The others' go stale in its buffers.

use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::native;
use super::scale::LossScale;
use crate::cluster::Shards;
use crate::manifest::Settings;
use crate::model::{Gradients, Kernels, Layout, Tagger};
use crate::pretrained::{Module, Parameter};
use crate::torch::ops;

pub struct Optimiser {
    /// Adam's first and second moments, in the tagger's layout.
    moments: [Tensor; 2],
    /// The gradients' squared norm, if clipping or loss scaling needs it.
    pub squared_norm: Option<Tensor>,
    scale: Option<LossScale>,
    /// What this rank updates, and what it adds to the norm.
    held: Vec<Range<usize>>,
    counted: Vec<Range<usize>>,
    step: Tensor,
    rate: Tensor,
    decay: f64,
    epsilon: f64,
    clip_norm: f64,
    sections: Vec<Section>,
}

/// Weights that one fused call updates.
struct Section {
    range: Range<usize>,
    decay: f64,
    /// Multiplies the learning rate.
    rate_scale: f64,
}

/// Layer-wise decay spares the head, the top layer, biases and LayerNorms. The tables' section comes last.
fn sections(Tagger { layout, architecture, .. }: &Tagger, settings: &Settings) -> Result<Vec<Section>> {
    let mut sections = vec![Section { range: layout.vectors.clone(), decay: 0.0, rate_scale: 1.0 }];
    let (decay, mut start, mut rate_scale) = (settings.weight_decay, layout.matrices.start, 1.0);
    for layer in (1..architecture.layers).rev().filter(|_| settings.layer_decay < 1.0) {
        let end = layout.range(Parameter::Weight(Module::Qkv(layer)))?.end;
        sections.push(Section { range: start..end, decay, rate_scale });
        (start, rate_scale) = (end, rate_scale * settings.layer_decay);
    }
    sections.push(Section { range: start..layout.matrices.end, decay, rate_scale });
    sections.push(Section {
        range: layout.tables.clone(),
        decay,
        rate_scale: rate_scale * settings.layer_decay,
    });
    Ok(sections)
}

impl Optimiser {
    pub fn new(tagger: &Tagger, gradients: &Gradients, settings: &Settings, shards: &Shards) -> Result<Self> {
        let zeros = |shape: &[i64]| Tensor::f_zeros(shape, (Kind::Float, tagger.compute.device));
        let length = tagger.layout.trainable();
        let needs_norm = settings.clip_norm > 0.0 || gradients.scale.is_some();
        Ok(Self {
            moments: [zeros(&[length as i64])?, zeros(&[length as i64])?],
            squared_norm: needs_norm.then(|| zeros(&[1])).transpose()?,
            scale: gradients.scale.as_ref().map(LossScale::new).transpose()?,
            held: shards.held(length),
            counted: shards.counted(length),
            step: zeros(&[])?,
            rate: zeros(&[])?,
            decay: settings.weight_decay,
            epsilon: settings.adam_epsilon,
            clip_norm: settings.clip_norm,
            sections: sections(tagger, settings)?,
        })
    }

    /// The master weights that updates change. Rows that training never reads change only by decay.
    pub fn updated_weights(&self, tagger: &Tagger) -> Result<Tensor> {
        let layout = &tagger.layout;
        Layout::part(tagger.master(), 0..if self.decay > 0.0 { layout.total() } else { layout.trainable() })
    }

    /// Sets the step, from 0, and the rate of the next update.
    pub fn prepare(&mut self, step: usize, rate: f64) -> Result<()> {
        let _ = self.step.f_fill_(step as f64 + 1.0)?;
        let _ = self.rate.f_fill_(rate)?;
        Ok(())
    }

    pub fn moments(&self) -> &[Tensor; 2] {
        &self.moments
    }

    /// The moments, and then any state of loss scaling.
    pub fn state(&self) -> impl Iterator<Item = &Tensor> {
        self.moments.iter().chain(self.scale.iter().flat_map(LossScale::state))
    }

    /// An error if no loss scale avoids overflow. Waits for the device.
    pub fn check_scale(&self) -> Result<()> {
        self.scale.as_ref().map_or(Ok(()), LossScale::check)
    }

    /// Sets the squared norm to this rank's part of it. Sum it over the group before [`Self::update`].
    pub fn measure(&self, gradients: &Gradients) -> Result<()> {
        let Some(total) = &self.squared_norm else { return Ok(()) };
        let mut parts = vec![self.rate.f_zeros_like()?];
        for range in &self.counted {
            let part = Layout::part(gradients.with_loss(), range.clone())?;
            parts.push(part.f_dot(&part)?);
        }
        Ok(total.shallow_clone().f_copy_(&Tensor::f_stack(&parts, 0)?.f_sum(None)?)?)
    }

    /// What unscales the gradients and clips them as PyTorch's `clip_grad_norm_` does.
    fn divisor(&self) -> Result<Option<Tensor>> {
        let factor = self.scale.as_ref().map(|scale| &scale.factor);
        let Some(squared_norm) = self.squared_norm.as_ref().filter(|_| self.clip_norm > 0.0) else {
            return Ok(factor.map(Tensor::shallow_clone));
        };
        let mut norm = squared_norm.f_sqrt()?;
        let _ = factor.map(|factor| norm.f_div_(factor)).transpose()?;
        let mut divisor = norm.f_add_scalar_(1e-6)?.f_div_scalar_(self.clip_norm)?.f_clamp_min_(1.0)?;
        let _ = factor.map(|factor| divisor.f_mul_(factor)).transpose()?;
        Ok(Some(divisor))
    }

    /// Updates the weights that this rank holds, unless scaled gradients have overflowed.
    pub fn update(&self, tagger: &Tagger, gradients: &Gradients) -> Result<()> {
        let (divisor, mut step, mut rate) =
            (self.divisor()?, self.step.shallow_clone(), self.rate.shallow_clone());
        let mut overflow = None;
        if let Some((scale, squared_norm)) = self.scale.as_ref().zip(self.squared_norm.as_ref()) {
            let is_finite = squared_norm.f_isfinite()?;
            overflow = Some(is_finite.f_logical_not()?.f_to_kind(Kind::Float)?);
            (step, rate) = (step.f_sub(&scale.skipped)?, rate.f_mul(&is_finite)?);
        }
        let is_native = tagger.compute.kernels == Kernels::Native;
        let buffers = [tagger.master(), gradients.with_loss(), &self.moments[0], &self.moments[1]];
        for &Section { ref range, decay, rate_scale } in &self.sections {
            let held = self.held.iter().map(|held| held.start.max(range.start)..held.end.min(range.end));
            let held = Vec::from_iter(held.filter(|held| !held.is_empty()));
            if !held.is_empty() {
                let update = ops::AdamW {
                    step: &step,
                    rate: &rate.f_mul_scalar(rate_scale)?,
                    divisor: divisor.as_ref(),
                    skip: overflow.as_ref(),
                    betas: [0.9, 0.999],
                    decay,
                    epsilon: self.epsilon,
                };
                match is_native {
                    true => held
                        .iter()
                        .try_for_each(|held| native::apply(&update, buffers, tagger.rounded(), held))?,
                    false => update.apply(buffers, &held)?,
                }
            }
        }
        if let Some(tables) = self.sections.last().filter(|_| self.decay > 0.0) {
            let kept = rate.f_mul_scalar(-self.decay * tables.rate_scale)?.f_add_scalar_(1.0)?;
            let _ = Layout::part(tagger.master(), tagger.layout.unread.clone())?.f_mul_(&kept)?;
        }
        if let Some((scale, overflow)) = self.scale.as_ref().zip(overflow) {
            scale.adapt(&overflow)?;
        }
        self.held.iter().filter(|_| !is_native).try_for_each(|range| tagger.refresh_part(range.clone()))
    }
}
