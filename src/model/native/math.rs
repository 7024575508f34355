//! Functions of one number, written without calls or branches so that loops over them vectorise.

use crate::pretrained::Activation;

/// Adding this to a small number leaves the nearest integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// e to the power of `x` ≤ 0, within an ulp or two.
///
/// Gives zero below e⁻⁶⁰, which keeps slow subnormal numbers out of later products.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2, split so that multiples of the first part are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let twos = shifted - ROUNDER;
    let rest = twos.mul_add(-LN_2[1], twos.mul_add(-LN_2[0], x));
    let mut series = 1.0 / 5040.0_f32;
    for term in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, term);
    }
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { series * power }
}

/// The bits of the nearest bf16.
#[inline(always)]
pub fn bf16(x: f32) -> u16 {
    half::bf16::from_f32(x).to_bits()
}

/// Calls `each` with the next of `items`, and the value and slope of `function` at the next of `inputs`.
#[inline(always)]
pub fn activate<Item>(
    function: Option<Activation>,
    inputs: &[f32],
    items: impl IntoIterator<Item = Item>,
    mut each: impl FnMut(Item, (f32, f32)),
) {
    let pairs = items.into_iter().zip(inputs);
    // A closure here would not be compiled for the caller's instruction set.
    macro_rules! apply {
        ($function:ident) => {
            for (item, &x) in pairs {
                each(item, $function(x));
            }
        };
    }
    match function {
        None => apply!(identity),
        Some(Activation::Gelu) => apply!(gelu),
        Some(Activation::GeluTanh) => apply!(gelu_tanh),
        Some(Activation::Relu) => apply!(relu),
    }
}

#[inline(always)]
fn identity(x: f32) -> (f32, f32) {
    (x, 1.0)
}

#[inline(always)]
fn relu(x: f32) -> (f32, f32) {
    if x <= 0.0 { (0.0, 0.0) } else { (x, 1.0) }
}

/// Minimax polynomials for the value to 5e-5 and the slope to 2e-4, which is less than bf16's rounding.
#[inline(always)]
fn gelu(x: f32) -> (f32, f32) {
    /// Beyond this GELU is taken to be ReLU.
    const REACH: f32 = 4.25;
    const GATE: [f32; 9] = [
        0.260_290_92,
        -1.698_068_5,
        4.805_31,
        -7.829_944_6,
        8.240_25,
        -5.969_556,
        3.100_151_3,
        -1.189_425_5,
        0.398_639_35,
    ];
    const SLOPE: [f32; 9] = [
        5.121_623_5,
        -28.566_29,
        68.855_81,
        -94.560_58,
        82.219_925,
        -47.534_096,
        18.534_246,
        -4.750_003,
        0.797_013_1,
    ];
    let square = x * x * (1.0 / (REACH * REACH));
    let (mut gate, mut slope) = (GATE[0], SLOPE[0]);
    for term in 1..GATE.len() {
        (gate, slope) = (gate.mul_add(square, GATE[term]), slope.mul_add(square, SLOPE[term]));
    }
    if square < 1.0 { (x * x.mul_add(gate, 0.5), x.mul_add(slope, 0.5)) } else { relu(x) }
}

/// (1 + tanh u) / 2 is the logistic function of 2u.
#[inline(always)]
fn gelu_tanh(x: f32) -> (f32, f32) {
    const LINEAR: f32 = 1.595_769_2;
    const CUBIC: f32 = LINEAR * 0.044_715;
    let small = exp(-(x * (x * x).mul_add(CUBIC, LINEAR)).abs());
    let larger = (1.0 + small).recip();
    let gate = if x < 0.0 { small * larger } else { larger };
    (x * gate, (x * small * larger * larger).mul_add((x * x).mul_add(3.0 * CUBIC, LINEAR), gate))
}

#[cfg(test)]
mod tests {
    use tch::Tensor;

    use super::*;

    #[test]
    fn exp_agrees_with_the_standard_library() {
        for x in (0..60_000).map(|step| step as f32 * -0.001) {
            assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "at {x}");
        }
        assert_eq!(exp(f32::NEG_INFINITY), 0.0);
        assert!(exp(f32::NAN).is_nan());
    }

    #[test]
    fn activations_and_their_slopes_agree_with_libtorch() {
        let inputs = Vec::from_iter((-2000..2000).map(|step| step as f32 * 0.01).chain([-1e9, 1e9]));
        let (x, ones) = (Tensor::from_slice(&inputs), Tensor::from_slice(&inputs).ones_like());
        for (function, values, slopes, tolerance) in [
            (Activation::Gelu, x.gelu("none"), x.gelu_backward(&ones, "none"), 2.5e-4),
            (Activation::GeluTanh, x.gelu("tanh"), x.gelu_backward(&ones, "tanh"), 5e-6),
            (Activation::Relu, x.relu(), x.threshold_backward(&ones, 0), 1e-9),
        ] {
            activate(Some(function), &inputs, 0.., |at, (value, slope)| {
                let expected = [&values, &slopes].map(|of| of.double_value(&[at]) as f32);
                let error = (value - expected[0]).abs().max((slope - expected[1]).abs());
                assert!(error < tolerance, "{function:?} is off by {error} at {}", inputs[at as usize]);
            });
        }
    }
}
