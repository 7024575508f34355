//! medspan's own kernels for a CPU. Activations are fp32, and only the operands of products are narrower.

pub mod bf16;
pub mod int8;
pub mod math;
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
