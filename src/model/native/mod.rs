//! medspan's own kernels for a CPU. Activations are fp32, and only the operands of products are narrower.

pub mod bf16;
pub mod int8;
pub mod math;
pub mod norm;
mod product;

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use crate::torch::host;

/// About how many values a thread takes at once in a pass over rows.
const CHUNK: usize = 1 << 14;

/// How many values that is in whole rows of `width`.
fn chunk_of(width: usize) -> usize {
    CHUNK.next_multiple_of(width)
}

fn matrix(rows: usize, columns: usize, kind: Kind) -> Result<Tensor> {
    Ok(Tensor::f_empty([rows as i64, columns as i64], (kind, Device::Cpu))?)
}

fn shape(matrix: &Tensor) -> Result<(usize, usize)> {
    Ok(matrix.size2().map(|(rows, columns)| (rows as usize, columns as usize))?)
}

/// A matrix of narrow values, as the 32-bit groups that products take.
fn groups(matrix: &Tensor) -> Result<ndarray::ArrayView2<'_, u32>> {
    let (rows, columns) = shape(matrix)?;
    let columns = columns * matrix.kind().elt_size_in_bytes() / size_of::<u32>();
    Ok(ndarray::ArrayView2::from_shape((rows, columns), host::values(matrix)?)?)
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::torch::microkernel::Format;

    /// The rows, inputs and outputs of layers that end inside a tile and inside a panel.
    const SHAPES: [[i64; 3]; 4] = [[0, 8, 8], [2, 4, 4], [104, 132, 200], [250, 312, 64]];

    fn random(shape: &[i64]) -> Tensor {
        let mut stream = crate::digest::stream(shape);
        let values =
            Vec::from_iter((0..shape.iter().product()).map(|_: i64| stream.random_range(-1.0f32..1.0)));
        Tensor::from_slice(&values).view(shape)
    }

    #[track_caller]
    fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
        let [error, size] = [&(found - expected), expected].map(|of| of.norm().double_value(&[]));
        assert!(error <= tolerance * size, "off by {error} of {size} in {:?}", expected.size());
    }

    #[test]
    fn bf16_products_equal_fp32_ones_of_the_rounded_operands() -> Result<()> {
        for [rows, inputs, outputs] in SHAPES.into_iter().filter(|_| Format::Bf16.is_available()) {
            let rounded = |shape: &[i64]| random(shape).to_kind(Kind::BFloat16).to_kind(Kind::Float);
            let (input, weight, bias) =
                (rounded(&[rows, inputs]), rounded(&[outputs, inputs]), random(&[outputs]));
            let (narrow_input, narrow_weight) = (bf16::round(&input, None)?, weight.to_kind(Kind::BFloat16));
            let expected = input.linear(&weight, Some(&bias));
            assert_near(&bf16::linear(&narrow_input, &narrow_weight, Some(&bias))?, &expected, 1e-6);
            assert_near(&bf16::Packed::new(&weight)?.linear(&narrow_input, Some(&bias))?, &expected, 1e-6);

            let (gradient, mut grad_weight) = (rounded(&[rows, outputs]), weight.copy());
            let grad_output = bf16::GradOutput::new(&gradient, None)?;
            assert_near(&grad_output.of_input(&narrow_weight)?, &gradient.mm(&weight), 1e-6);
            assert_near(&grad_output.sums, &gradient.sum_dim_intlist(0, false, None), 1e-6);
            for (add, times) in [(false, 1), (true, 2)] {
                grad_output.of_weight(&narrow_input, &mut grad_weight, add)?;
                assert_near(&grad_weight, &(gradient.tr().mm(&input) * times), 1e-6);
            }
        }
        Ok(())
    }

    #[test]
    fn an_int8_layer_withstands_channels_that_are_far_larger_or_far_from_zero() -> Result<()> {
        for [rows, inputs, outputs] in SHAPES.into_iter().skip(2).filter(|_| Format::Int8.is_available()) {
            let (input, weight, bias) =
                (random(&[rows, inputs]), random(&[outputs, inputs]), random(&[outputs]));
            let _ = (input.select(1, 3).g_mul_scalar_(50), input.select(1, 9).g_add_scalar_(200));
            let _ = (weight.select(1, 3).g_div_scalar_(50), weight.select(1, 9).g_div_scalar_(200));
            let layer = int8::Quantised::new(&weight, Some(&bias), &int8::Channels::of(&input)?)?;
            assert_near(&layer.linear(&input, None)?, &input.linear(&weight, Some(&bias)), 0.025);
        }
        Ok(())
    }
}
