//! Dynamic loss scaling, which keeps fp16 gradients between underflow and overflow.
//!
//! The state lives on the device and follows from the group's gradient norm, so all ranks agree on it.

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::cluster::GroupError;

/// Fine-tuning is short, so the scale starts where few steps overflow, and grows soon.
const FIRST_SCALE: f64 = 16384.0;
const STEPS_BEFORE_DOUBLING: i64 = 500;

pub(super) struct LossScale {
    /// The backward pass multiplies gradients by this.
    pub factor: Tensor,
    /// Steps since the factor last changed.
    steady: Tensor,
    /// Steps that overflowed, and so changed no weight.
    pub skipped: Tensor,
}

impl LossScale {
    pub fn new(factor: &Tensor) -> Result<Self> {
        let zero = |kind| Tensor::f_zeros([1], (kind, factor.device()));
        let factor = factor.shallow_clone().f_fill_(FIRST_SCALE)?;
        Ok(Self { factor, steady: zero(Kind::Int)?, skipped: zero(Kind::Float)? })
    }

    pub fn state(&self) -> [&Tensor; 3] {
        [&self.factor, &self.steady, &self.skipped]
    }

    /// Ends a step. `overflow` is 1 or 0.
    pub fn adapt(&self, overflow: &Tensor) -> Result<()> {
        let (mut factor, mut skipped) = (self.factor.shallow_clone(), self.skipped.shallow_clone());
        let _ =
            factor.f_internal_amp_update_scale_(&self.steady, overflow, 2.0, 0.5, STEPS_BEFORE_DOUBLING)?;
        let _ = skipped.f_add_(overflow)?;
        Ok(())
    }

    /// A run whose gradients overflow even unscaled would skip every step, with a finite loss.
    pub fn check(&self) -> Result<()> {
        if self.factor.f_double_value(&[0])? < 1.0 {
            return Err(GroupError("the gradients overflow fp16; set precision = \"fp32\"".into()).into());
        }
        Ok(())
    }
}
