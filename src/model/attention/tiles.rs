//! Arithmetic on matrices the size of one attention head of one text, which fit in a core's cache.
//!
//! Rows are padded to whole vectors so that every loop has a fixed width. Everything here is
//! inlined into callers that are compiled once for each instruction set.

use ndarray::ArrayViewMut2;

use crate::model::native::math::exp;
use crate::torch::{host, microkernel};

/// Floats in the widest vector.
pub(super) const LANES: usize = 16;
/// Rows of a product that are held in registers together.
const BLOCK: usize = 4;

type Lanes = [f32; LANES];

/// A matrix inside a slice.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    /// The distance between its lines, which are its rows or, if it is transposed, its columns.
    pub stride: usize,
    pub is_transposed: bool,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, is_transposed: !self.is_transposed, ..self }
    }

    #[inline(always)]
    fn line(self, line: usize) -> &'a [f32] {
        &self.values[line * self.stride..][..if self.is_transposed { self.rows } else { self.columns }]
    }
}

/// A matrix that owns its values, reused from head to head.
#[derive(Default)]
pub(super) struct Tile {
    vectors: Vec<Lanes>,
    rows: usize,
    columns: usize,
}

impl Tile {
    #[inline(always)]
    fn per_row(&self) -> usize {
        self.columns.div_ceil(LANES)
    }

    #[inline(always)]
    fn reshape(&mut self, rows: usize, columns: usize) {
        (self.rows, self.columns) = (rows, columns);
        self.vectors.resize(rows * self.per_row(), [0.0; LANES]);
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        View {
            values: self.vectors.as_flattened(),
            rows: self.rows,
            columns: self.columns,
            stride: self.per_row() * LANES,
            is_transposed: false,
        }
    }

    /// Becomes `from`, padded with zeros.
    #[inline(always)]
    pub fn load(&mut self, from: View) {
        self.reshape(from.rows, from.columns);
        let per_row = self.per_row();
        if from.columns < per_row * LANES {
            self.vectors.fill([0.0; LANES]);
        }
        let to = self.vectors.as_flattened_mut();
        if from.is_transposed {
            let values = (bytemuck::cast_slice(from.values), from.stride);
            let to = (bytemuck::cast_slice_mut(to), per_row * LANES);
            return microkernel::transpose(values, to, (from.columns, from.rows));
        }
        for (row, to) in self.vectors.chunks_exact_mut(per_row).enumerate() {
            copy(from.line(row), to.as_flattened_mut());
        }
    }

    /// Each row's values, without its padding.
    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let (per_row, columns) = (self.per_row(), self.columns);
        self.vectors.chunks_exact_mut(per_row).map(move |row| &mut row.as_flattened_mut()[..columns])
    }

    /// Copies the rows to those of `to` from `start` on, but adds to the rows before `filled`.
    #[inline(always)]
    pub fn store(&mut self, to: &mut ArrayViewMut2<f32>, start: usize, filled: usize) {
        for (row, values) in (start..).zip(self.rows_mut()) {
            let to = host::row_mut(to.row_mut(row));
            match row < filled {
                true => to.iter_mut().zip(values).for_each(|(to, value)| *to += *value),
                false => copy(values, to),
            }
        }
    }

    /// Becomes `left × right`. A transposed `left` must be a tile's, as its padding is read.
    #[inline(always)]
    pub fn multiply<const WIDE: bool>(&mut self, left: View, right: &Self) {
        self.reshape(left.rows, right.columns);
        for row in (0..left.rows).step_by(BLOCK) {
            if left.is_transposed {
                let factors =
                    left.values.chunks_exact(left.stride).map(|line| line.as_chunks().0[row / BLOCK]);
                self.multiply_rows::<WIDE>(row, factors, right);
            } else {
                // A block that hangs over the end repeats the last row.
                let [a, b, c, d] = [0, 1, 2, 3].map(|offset| left.line((row + offset).min(left.rows - 1)));
                self.multiply_rows::<WIDE>(
                    row,
                    (0..left.columns).map(|inner| [a[inner], b[inner], c[inner], d[inner]]),
                    right,
                );
            }
        }
    }

    /// Computes a block of rows, given the columns of the left matrix's block.
    #[inline(always)]
    fn multiply_rows<const WIDE: bool>(
        &mut self,
        row: usize,
        factors: impl Iterator<Item = [f32; BLOCK]> + Clone,
        right: &Self,
    ) {
        // Only AVX-512 has the registers for blocks of more than two vectors.
        let widest = if WIDE { 4 } else { 2 };
        for column in (0..right.per_row()).step_by(widest) {
            match widest.min(right.per_row() - column) {
                4 => self.multiply_block::<4>(row, column, factors.clone(), right),
                3 => self.multiply_block::<3>(row, column, factors.clone(), right),
                2 => self.multiply_block::<2>(row, column, factors.clone(), right),
                _ => self.multiply_block::<1>(row, column, factors.clone(), right),
            }
        }
    }

    #[inline(always)]
    fn multiply_block<const WIDTH: usize>(
        &mut self,
        row: usize,
        column: usize,
        factors: impl Iterator<Item = [f32; BLOCK]>,
        right: &Self,
    ) {
        let per_row = right.per_row();
        let mut sums = [[[0.0; LANES]; WIDTH]; BLOCK];
        assert!(column + WIDTH <= per_row);
        for (factors, vectors) in factors.zip(right.vectors.chunks_exact(per_row)) {
            let vectors = &vectors[column..column + WIDTH];
            for offset in 0..BLOCK {
                for vector in 0..WIDTH {
                    sums[offset][vector] = each(|lane| {
                        factors[offset].mul_add(vectors[vector][lane], sums[offset][vector][lane])
                    });
                }
            }
        }
        for (offset, sums) in sums.iter().enumerate() {
            if row + offset < self.rows {
                self.vectors[(row + offset) * per_row + column..][..WIDTH].copy_from_slice(sums);
            }
        }
    }

    /// Replaces each column with the softmax of `scale` times it. Columns, so that no sum crosses lanes.
    #[inline(always)]
    pub fn softmax(&mut self, scale: f32) {
        let per_row = self.per_row();
        for column in 0..per_row {
            let (mut most, mut total) = (self.vectors[column], [0.0; LANES]);
            for vector in self.vectors[column..].iter().step_by(per_row) {
                most = each(|lane| if vector[lane] > most[lane] { vector[lane] } else { most[lane] });
            }
            for vector in self.vectors[column..].iter_mut().step_by(per_row) {
                *vector = each(|lane| exp((vector[lane] - most[lane]) * scale));
                total = each(|lane| total[lane] + vector[lane]);
            }
            let share = each(|lane| total[lane].recip());
            for vector in self.vectors[column..].iter_mut().step_by(per_row) {
                *vector = each(|lane| vector[lane] * share[lane]);
            }
        }
    }

    /// Turns the gradient of a softmax's output, `weights`, into that of its input.
    #[inline(always)]
    pub fn softmax_backward(&mut self, weights: &Self, scale: f32) {
        let per_row = self.per_row();
        for column in 0..per_row {
            let mut mean = [0.0; LANES];
            for at in (column..self.vectors.len()).step_by(per_row) {
                let (vector, weight) = (self.vectors[at], weights.vectors[at]);
                mean = each(|lane| vector[lane].mul_add(weight[lane], mean[lane]));
            }
            for at in (column..self.vectors.len()).step_by(per_row) {
                let (vector, weight) = (self.vectors[at], weights.vectors[at]);
                self.vectors[at] = each(|lane| (vector[lane] - mean[lane]) * weight[lane] * scale);
            }
        }
    }

    /// Multiplies each value by the factor for its row and column.
    #[inline(always)]
    pub fn scale(&mut self, factor: impl Fn(usize, usize) -> f32) {
        let per_row = self.per_row();
        for (row, vectors) in self.vectors.chunks_exact_mut(per_row).enumerate() {
            for (at, vector) in vectors.iter_mut().enumerate() {
                *vector = each(|lane| vector[lane] * factor(row, at * LANES + lane));
            }
        }
    }
}

/// Copies to the start of `to`. A call to `memcpy` would take longer than a head's few vectors do.
#[inline(always)]
fn copy(from: &[f32], to: &mut [f32]) {
    let ((from, rest), (to, to_rest)) =
        (from.as_chunks::<LANES>(), to[..from.len()].as_chunks_mut::<LANES>());
    from.iter().zip(to).for_each(|(from, to)| *to = each(|lane| from[lane] + 0.0));
    if !rest.is_empty() {
        to_rest.copy_from_slice(rest);
    }
}

#[inline(always)]
fn each(value: impl Fn(usize) -> f32) -> Lanes {
    let mut lanes = [0.0; LANES];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}
