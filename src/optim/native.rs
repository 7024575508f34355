//! AdamW on a CPU, in one pass over memory that also writes the bf16 copy of the weights.

use std::ops::Range;

use anyhow::Result;
use multiversion::multiversion;
use tch::Tensor;

use crate::torch::{host, ops};

/// Values that a thread takes at once. They are still cached when it rounds them.
const CHUNK: usize = 1 << 15;

#[derive(Clone, Copy)]
struct Factors {
    gradient: f32,
    betas: [f32; 2],
    one_minus_betas: [f32; 2],
    kept: f32,
    rate: f32,
    root_correction: f32,
    epsilon: f32,
}

/// As [`ops::AdamW::apply`] for one range, but never skipped. The range's part of `rounded`, if it has one, gets the new weights.
pub(super) fn apply(
    update: &ops::AdamW,
    buffers: [&Tensor; 4],
    rounded: Option<&Tensor>,
    range: &Range<usize>,
) -> Result<()> {
    let ops::AdamW { step, rate, divisor, betas, decay, epsilon, .. } = *update;
    let number = |scalar: &Tensor| anyhow::Ok(f64::from(host::floats(scalar)?[0]));
    let (step, rate) = (number(step)?, number(rate)?);
    let factors = Factors {
        gradient: divisor.map_or(Ok(1.0), number)?.recip() as f32,
        betas: betas.map(|beta| beta as f32),
        one_minus_betas: betas.map(|beta| (1.0 - beta) as f32),
        kept: (1.0 - rate * decay) as f32,
        rate: (rate / (1.0 - betas[0].powf(step))) as f32,
        root_correction: (1.0 - betas[1].powf(step)).sqrt().recip() as f32,
        epsilon: epsilon as f32,
    };
    let [mut weights, gradients, mut first, mut second] = buffers.map(Tensor::shallow_clone);
    let mut rounded = rounded.map(Tensor::shallow_clone);
    let rounded = rounded.as_mut().map(host::values_mut::<u16>).transpose()?;
    let rounded = rounded.and_then(|all| all.get_mut(range.clone())).unwrap_or_default();
    let chunks = itertools::izip!(
        host::floats_mut(&mut weights)?[range.clone()].chunks_mut(CHUNK),
        host::floats(&gradients)?[range.clone()].chunks(CHUNK),
        host::floats_mut(&mut first)?[range.clone()].chunks_mut(CHUNK),
        host::floats_mut(&mut second)?[range.clone()].chunks_mut(CHUNK),
        rounded.chunks_mut(CHUNK).chain(std::iter::repeat_with(Default::default)),
    );
    host::for_each(chunks, |(): &mut (), (weights, gradients, first, second, rounded)| {
        update_chunk(factors, weights, gradients, first, second, rounded);
    })
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2+fma"))]
fn update_chunk(
    factors: Factors,
    weights: &mut [f32],
    gradients: &[f32],
    first: &mut [f32],
    second: &mut [f32],
    rounded: &mut [u16],
) {
    let Factors { betas, one_minus_betas, kept, rate, root_correction, epsilon, .. } = factors;
    for (((weight, gradient), first), second) in weights.iter_mut().zip(gradients).zip(first).zip(second) {
        let gradient = gradient * factors.gradient;
        *first = betas[0] * *first + one_minus_betas[0] * gradient;
        // The moment of a word that is long unused would decay into slow subnormal numbers.
        *first = if first.abs() < 1e-30 { 0.0 } else { *first };
        *second = betas[1] * *second + one_minus_betas[1] * gradient * gradient;
        *weight = *weight * kept - rate * *first / (second.sqrt() * root_correction + epsilon);
    }
    for (weight, rounded) in weights.iter().zip(rounded) {
        *rounded = half::bf16::from_f32(*weight).to_bits();
    }
}
