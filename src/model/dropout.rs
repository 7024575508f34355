//! Dropout. On a CPU a mask is a hash of its key and the position, so it costs next to nothing to
//! draw and nothing to keep; libtorch's masks are drawn one number at a time.

use anyhow::Result;
use multiversion::multiversion;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use super::Kernels;
use crate::pretrained::Dropout;
use crate::torch::host;

/// A tensor has a mask of its own for each run of this many values.
const PART: usize = 1 << 14;

/// The dropout rates of a pass, and the stream that its masks come from.
pub struct DropoutMasks {
    pub(super) rates: Dropout,
    stream: ChaCha8Rng,
}

impl DropoutMasks {
    /// Also seeds libtorch's generators from `stream`, for the kernels that draw from those.
    pub fn new(rates: Dropout, mut stream: ChaCha8Rng) -> Self {
        tch::manual_seed(stream.random());
        Self { rates, stream }
    }

    pub fn off() -> Self {
        Self { rates: Dropout::default(), stream: rand::SeedableRng::seed_from_u64(0) }
    }

    pub(super) fn hashed(&mut self, rate: f64) -> HashedMask {
        HashedMask {
            key: self.stream.random(),
            threshold: (rate * 2f64.powi(32)) as u32,
            scale: (1.0 / (1.0 - rate)) as f32,
        }
    }

    /// `input` after dropout, which at a rate of zero is `input` itself.
    pub(super) fn drop(&mut self, input: Tensor, rate: f64, kernels: Kernels) -> Result<(Tensor, Mask)> {
        if rate == 0.0 {
            Ok((input, Mask::None))
        } else if kernels == Kernels::Native {
            let mask = Mask::Hashed(self.hashed(rate));
            Ok((mask.apply(&input)?, mask))
        } else {
            let (output, kept) = input.f_native_dropout(rate, true)?;
            Ok((output, Mask::Drawn { kept, scale: 1.0 / (1.0 - rate) }))
        }
    }
}

pub(super) enum Mask {
    None,
    Hashed(HashedMask),
    Drawn { kept: Tensor, scale: f64 },
}

impl Mask {
    /// Drops the same values again, which is also the backward pass.
    pub fn apply(&self, input: &Tensor) -> Result<Tensor> {
        match self {
            Self::None => Ok(input.shallow_clone()),
            Self::Drawn { kept, scale } => Ok(Tensor::f_native_dropout_backward(input, kept, *scale)?),
            Self::Hashed(mask) => {
                let mut output = input.f_empty_like()?;
                let chunks =
                    host::floats(input)?.chunks(PART).zip(host::floats_mut(&mut output)?.chunks_mut(PART));
                host::for_each(chunks.enumerate(), |(): &mut (), (chunk, (from, to))| {
                    to.copy_from_slice(from);
                    mask.scale(chunk * PART, to);
                })?;
                Ok(output)
            }
        }
    }
}

/// A mask that is computed where it is needed.
#[derive(Clone, Copy)]
pub(super) struct HashedMask {
    key: u64,
    threshold: u32,
    scale: f32,
}

impl HashedMask {
    /// An unrelated mask for each `index`, by SplitMix64.
    pub fn part(self, index: usize) -> Self {
        let mut key = self.key.wrapping_add((index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        key = (key ^ (key >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        key = (key ^ (key >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        Self { key: key ^ (key >> 31), ..self }
    }

    /// Drops among `values`, which are those of a tensor from position `start` on.
    pub fn scale(self, mut start: usize, mut values: &mut [f32]) {
        while !values.is_empty() {
            let part = values.split_off_mut(..values.len().min(PART - start % PART)).expect("it has so many");
            scale_from(self.part(start / PART), start % PART, part);
            start += part.len();
        }
    }

    pub fn drops(&self) -> bool {
        self.threshold > 0
    }

    /// 0 for a dropped value, and otherwise the scale that keeps the mean.
    ///
    /// MurmurHash3's finaliser, with half of the key mixed in before each multiplication.
    #[inline(always)]
    pub fn factor(&self, position: usize) -> f32 {
        let mut bits = (position as u32).wrapping_mul(0x9E37_79B9) ^ self.key as u32;
        bits = (bits ^ (bits >> 16)).wrapping_mul(0x85EB_CA6B) ^ (self.key >> 32) as u32;
        bits = (bits ^ (bits >> 13)).wrapping_mul(0xC2B2_AE35);
        if bits ^ (bits >> 16) < self.threshold { 0.0 } else { self.scale }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn scale_from(mask: HashedMask, start: usize, values: &mut [f32]) {
    for (position, value) in values.iter_mut().enumerate() {
        *value *= mask.factor(start + position);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::stream;

    #[test]
    fn hashed_masks_drop_at_the_rate_and_independently() {
        const COUNT: usize = 200_000;
        let mut masks = DropoutMasks::new(Dropout::default(), stream("masks"));
        for rate in [0.1, 0.5] {
            let (mask, next) = (masks.hashed(rate), masks.hashed(rate));
            let share = |dropped: &dyn Fn(usize) -> bool| {
                (0..COUNT).filter(|&at| dropped(at)).count() as f64 / COUNT as f64
            };
            assert!((share(&|at| mask.factor(at) == 0.0) - rate).abs() < 0.004);
            assert!((f64::from(mask.scale) * (1.0 - rate) - 1.0).abs() < 1e-6);
            for (other, shift) in [(mask, 1), (mask, 768), (next, 0), (mask.part(0), 0)] {
                let both = share(&|at| mask.factor(at) == 0.0 && other.factor(at + shift) == 0.0);
                assert!((both - rate * rate).abs() < 0.004, "{both} at shift {shift}");
            }
        }
    }
}
