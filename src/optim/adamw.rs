//! The optimiser step. Its scalars live on the device, so it never waits for one.

use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::manifest::Settings;
use crate::model::{Gradients, Layout, Tagger};
use crate::pretrained::{Module, Parameter};
use crate::torch::ops;

pub struct Optimiser {
    /// Adam's first and second moments, in the tagger's layout.
    pub moments: [Tensor; 2],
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
    pub fn new(tagger: &Tagger, settings: &Settings) -> Result<Self> {
        let zeros = |shape: &[i64]| Tensor::f_zeros(shape, (Kind::Float, tagger.compute.device));
        let length = [tagger.layout.trainable() as i64];
        Ok(Self {
            moments: [zeros(&length)?, zeros(&length)?],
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

    /// Clips the gradients and updates the tagger's weights.
    pub fn update(&self, tagger: &Tagger, gradients: &Gradients) -> Result<()> {
        let (layout, gradients) = (&tagger.layout, gradients.values()?);
        let mut divisor = None;
        if self.clip_norm > 0.0 {
            // As PyTorch's clip_grad_norm_, but applied while the update reads the gradients.
            let mut norm = gradients.f_dot(&gradients)?.f_sqrt_()?.f_add_scalar_(1e-6)?;
            divisor = Some(norm.f_div_scalar_(self.clip_norm)?.f_clamp_min_(1.0)?);
        }
        for &Section { ref range, decay, rate_scale } in &self.sections {
            let part = |flat: &Tensor| Layout::part(flat, range.clone());
            let rate = self.rate.f_mul_scalar(rate_scale)?;
            let update = ops::AdamW {
                step: &self.step,
                rate: &rate,
                divisor: divisor.as_ref(),
                betas: [0.9, 0.999],
                decay,
                epsilon: self.epsilon,
            };
            update.apply(
                &part(tagger.master())?,
                &part(&gradients)?,
                [&part(&self.moments[0])?, &part(&self.moments[1])?],
            )?;
        }
        if let Some(tables) = self.sections.last().filter(|_| self.decay > 0.0) {
            let kept = self.rate.f_mul_scalar(-self.decay * tables.rate_scale)?.f_add_scalar_(1.0)?;
            let _ = Layout::part(tagger.master(), layout.unread.clone())?.f_mul_(&kept)?;
        }
        tagger.refresh()
    }
}
