//! oneDNN's kernel for one tile of a matrix product, in bf16 or int8, and the transposition that packs its operands.
//!
//! The processor multiplies 32-bit groups: two bf16 values or four bytes, consecutive along the inner dimension.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use ndarray::{ArrayView2, ArrayViewMut2};

use super::check;

unsafe extern "C" {
    fn medspan_brgemm(
        is_int8: bool,
        sizes: &[i64; 3],
        strides: &[i64; 3],
        add: bool,
        left: *const u32,
        right: *const Line,
        out: *mut c_void,
    ) -> *mut c_char;
}

/// Columns of a tile: four vectors of sums.
pub const PANEL: usize = 64;

/// One group for each column of a panel of the right operand.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u32; PANEL]);

// SAFETY: a line is an array of integers, whose size is a multiple of its alignment.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Line {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bf16,
    /// Unsigned bytes on the left and signed ones on the right.
    Int8,
}

impl Format {
    /// Whether this processor has the instructions, and `ONEDNN_MAX_CPU_ISA` allows them.
    pub fn is_available(self) -> bool {
        static AVAILABLE: LazyLock<[bool; 2]> = LazyLock::new(|| {
            #[cfg(target_arch = "x86_64")]
            let has = [is_x86_feature_detected!("avx512bf16"), is_x86_feature_detected!("avx512vnni")];
            #[cfg(not(target_arch = "x86_64"))]
            let has = [false; 2];
            [has[0] && Format::Bf16.is_accepted(), has[1] && Format::Int8.is_accepted()]
        });
        AVAILABLE[self as usize]
    }

    /// libtorch has no call that says so, but refuses a product that oneDNN has no kernel for.
    fn is_accepted(self) -> bool {
        let mut out = ndarray::Array2::zeros((1, PANEL));
        self.multiply(ndarray::aview2(&[[0]]), &[Line([0; PANEL])], out.view_mut(), false).is_ok()
    }

    /// Sets `out` to `left × right`, or adds that to it. In int8 the sums are `i32`, left in `out` as bits.
    pub fn multiply(
        self,
        left: ArrayView2<u32>,
        right: &[Line],
        mut out: ArrayViewMut2<f32>,
        add: bool,
    ) -> Result<()> {
        let ((rows, groups), (_, columns)) = (left.dim(), out.dim());
        let has_rows = |columns: usize, strides: &[isize]| {
            (columns == 1 || strides[1] == 1) && (rows == 1 || strides[0] >= columns as isize)
        };
        ensure!(
            (out.nrows(), right.len()) == (rows, groups)
                && columns <= PANEL
                && rows * groups * columns > 0
                && has_rows(groups, left.strides())
                && has_rows(columns, out.strides()),
            "cannot multiply {:?} by {} lines into {:?}",
            left.dim(),
            right.len(),
            out.dim()
        );
        let per_group = if self == Self::Int8 { 4 } else { 2 };
        let sizes = [rows, columns, groups * per_group].map(|size| size as i64);
        let strides = [
            (left.strides()[0].max(groups as isize) * per_group as isize) as i64,
            PANEL as i64,
            out.strides()[0].max(columns as isize) as i64,
        ];
        let (left, right, out) = (left.as_ptr(), right.as_ptr(), out.as_mut_ptr().cast());
        // SAFETY: the sizes and strides are those of the three operands.
        unsafe { check(medspan_brgemm(self == Self::Int8, &sizes, &strides, add, left, right, out)) }
    }
}

/// Asks the processor to bring `values` into this core's second cache, and does not wait for them.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, which changes no value.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) }
    }
}

/// Copies the transpose of a matrix of `rows` and `columns`. Each slice comes with the distance between its rows.
pub fn transpose(
    (from, from_stride): (&[u32], usize),
    (to, to_stride): (&mut [u32], usize),
    (rows, columns): (usize, usize),
) {
    if rows == 0 || columns == 0 {
        return;
    }
    let from = &from[..(rows - 1) * from_stride + columns];
    let to = &mut to[..(columns - 1) * to_stride + rows];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has the instructions, and the slices hold the two matrices.
        return unsafe {
            transpose_blocks((from.as_ptr(), from_stride), (to.as_mut_ptr(), to_stride), (rows, columns))
        };
    }
    for row in 0..rows {
        let values = &from[row * from_stride..][..columns];
        to[row..].iter_mut().step_by(to_stride).zip(values).for_each(|(to, value)| *to = *value);
    }
}

/// # Safety
///
/// The pointers must be to matrices of these sizes.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
unsafe fn transpose_blocks(
    (from, from_stride): (*const u32, usize),
    (to, to_stride): (*mut u32, usize),
    (rows, columns): (usize, usize),
) {
    use std::arch::x86_64::*;
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    let first = |count: usize| ((1u32 << count.min(16)) - 1) as u16;
    for row in (0..rows).step_by(16) {
        for column in (0..columns).step_by(16) {
            let mut block = [_mm512_setzero_si512(); 16];
            for (at, vector) in block.iter_mut().enumerate() {
                let start = (row + at).min(rows - 1) * from_stride + column;
                // SAFETY: the mask stops at the end of the row.
                *vector =
                    unsafe { _mm512_maskz_loadu_epi32(first(columns - column), from.add(start).cast()) };
            }
            // Four perfect shuffles exchange the bits of each value's row with those of its column.
            for _ in 0..4 {
                let before = block;
                for at in 0..8 {
                    block[2 * at] = _mm512_permutex2var_epi32(before[at], low, before[at + 8]);
                    block[2 * at + 1] = _mm512_permutex2var_epi32(before[at], high, before[at + 8]);
                }
            }
            for (at, vector) in block.into_iter().enumerate() {
                if column + at < columns {
                    let start = (column + at) * to_stride + row;
                    // SAFETY: as above.
                    unsafe { _mm512_mask_storeu_epi32(to.add(start).cast(), first(rows - row), vector) };
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_transposition_of_any_size_writes_only_its_own_values() {
        for (rows, columns) in itertools::iproduct!([1, 5, 16, 33], [1, 15, 32, 49]) {
            let (from, mut to) = (Vec::from_iter(1..=50 * 33), vec![0; 40 * 50]);
            super::transpose((&from, 50), (&mut to, 40), (rows, columns));
            for (at, value) in to.into_iter().enumerate() {
                let (column, row) = (at / 40, at % 40);
                assert_eq!(value, if row < rows && column < columns { from[row * 50 + column] } else { 0 });
            }
        }
    }
}
