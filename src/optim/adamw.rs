//! The optimiser step. Its scalars live on the device, so it never waits for one.

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::manifest::Settings;
use crate::model::{Gradients, Layout, Tagger};
use crate::torch::ops;

pub struct Optimiser {
    /// Adam's first and second moments, in the tagger's layout.
    pub moments: [Tensor; 2],
    step: Tensor,
    rate: Tensor,
    decay: f64,
    epsilon: f64,
    clip_norm: f64,
    layer_decay: f64,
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
            layer_decay: settings.layer_decay,
        })
    }

    /// The master weights that updates change. Rows that training never reads change only by decay.
    pub fn moving(&self, tagger: &Tagger) -> Result<Tensor> {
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
        let mut sections = vec![(layout.vectors.clone(), 0.0, 1.0)];
        let (mut start, mut scale) = (0, 1.0);
        if (0.0..1.0).contains(&self.layer_decay) {
            for layer in (0..tagger.architecture.layers).rev() {
                let end = layout
                    .range(crate::pretrained::Parameter::Weight(crate::pretrained::Module::Qkv(layer)))?
                    .end;
                sections.push((start..end, self.decay, scale));
                (start, scale) = (end, scale * self.layer_decay);
            }
        } else {
            sections.push((layout.matrices.clone(), self.decay, 1.0));
        }
        sections.push((layout.tables.clone(), self.decay, scale));
        for (range, decay, scale) in sections {
            let part = |flat: &Tensor| Layout::part(flat, range.clone());
            let rate = self.rate.f_mul_scalar(scale)?;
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
        if self.decay > 0.0 {
            let kept = self.rate.f_mul_scalar(-self.decay)?.f_add_scalar_(1.0)?;
            let _ = Layout::part(tagger.master(), layout.unread.clone())?.f_mul_(&kept)?;
        }
        tagger.refresh()
    }
}
