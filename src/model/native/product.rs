//! Matrix products in bf16 or int8 with fp32 results, shared out among threads a panel of columns at a time.
//!
//! libtorch's own products round their results to bf16, and pack a weight again at every call.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;
use multiversion::multiversion;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::torch::host;
use crate::torch::microkernel::{Format, Line, PANEL, prefetch, transpose};

/// Rows of a tile, whose sums then fit in a core's first cache.
const TILE_ROWS: usize = 48;

/// The right operand of a product.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// Panels end to end, as [`pack`] makes them.
    Packed(&'a [Line]),
    /// A row of groups for each column.
    Transposed(&'a [u32]),
    /// bf16 values in rows.
    Plain(&'a [u16]),
}

impl<'a> Right<'a> {
    /// The lines for `columns`, of `width` in all, which may be packed into `scratch`.
    fn panel<'s>(
        self,
        columns: Range<usize>,
        [width, groups]: [usize; 2],
        scratch: &'s mut Vec<Line>,
    ) -> &'s [Line]
    where
        'a: 's,
    {
        scratch.resize(if let Self::Packed(_) = self { 0 } else { groups }, Line([0; PANEL]));
        match self {
            Self::Packed(lines) => return &lines[columns.start / PANEL * groups..][..groups],
            Self::Transposed(rows) => pack(&rows[columns.start * groups..columns.end * groups], scratch),
            Self::Plain(rows) => pair_rows(rows, width, columns, scratch),
        }
        scratch
    }

    /// Starts to fetch `part` of the groups of the panel at `column`, which has `groups` for each column.
    fn prefetch(self, column: usize, [width, groups]: [usize; 2], part: Range<usize>) {
        let values = match self {
            Self::Packed(lines) => bytemuck::cast_slice(lines),
            Self::Transposed(rows) => rows,
            Self::Plain(rows) => {
                let rows = rows[2 * part.start * width..2 * part.end * width].chunks(width);
                return rows.for_each(|row| prefetch(&row[column..width.min(column + PANEL)]));
            }
        };
        let [start, end] =
            [part.start, part.end].map(|group| values.len().min(column * groups + group * PANEL));
        prefetch(&values[start..end]);
    }
}

/// Makes a panel from a row of groups for each of its columns.
pub fn pack(rows: &[u32], panel: &mut [Line]) {
    let groups = panel.len();
    transpose((rows, groups), (bytemuck::cast_slice_mut(panel), PANEL), (rows.len() / groups, groups));
}

/// Makes a panel from `columns` of bf16 rows of `width`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw"))]
pub fn pair_rows(rows: &[u16], width: usize, columns: Range<usize>, panel: &mut [Line]) {
    for (pair, Line(line)) in rows.chunks_exact(2 * width).zip(panel) {
        let (first, second) = (&pair[columns.clone()], &pair[width..][columns.clone()]);
        match (first.first_chunk::<PANEL>(), second.first_chunk::<PANEL>()) {
            // A loop of a known length is a few whole vectors.
            (Some(first), Some(second)) => pair_values(first, second, line),
            _ => pair_values(first, second, line),
        }
    }
}

#[inline(always)]
fn pair_values(first: &[u16], second: &[u16], groups: &mut [u32]) {
    for ((first, second), group) in first.iter().zip(second).zip(groups) {
        *group = u32::from(*first) | u32::from(*second) << 16;
    }
}

/// Sets `out` to `left × right`, or adds that to it. `finish` gets each tile's rows, columns and sums while they are cached.
///
/// No sum is split, so the result does not depend on the number of threads.
pub fn multiply(
    format: Format,
    (left, right): (ArrayView2<u32>, Right),
    (mut out, add): (ArrayViewMut2<f32>, bool),
    finish: impl Fn(Range<usize>, Range<usize>, ArrayViewMut2<f32>) + Sync,
) -> Result<()> {
    let (rows, width) = out.dim();
    if left.is_empty() {
        out.iter_mut().filter(|_| !add).for_each(|sum| *sum = 0.0);
        return Ok(());
    }
    // Each band packs the panels again, so there are no more bands than keep the threads busy.
    let bands = (2 * host::threads()).div_ceil(width.div_ceil(PANEL));
    let band_rows = rows.div_ceil(bands).next_multiple_of(TILE_ROWS);
    let mut panels = Vec::from_iter(out.axis_chunks_iter_mut(Axis(1), PANEL));
    let pieces = panels.iter_mut().enumerate().flat_map(|(panel, out)| {
        let bands = out.axis_chunks_iter_mut(Axis(0), band_rows).enumerate();
        bands.map(move |(band, out)| (band * band_rows, panel * PANEL, out))
    });
    let (pieces, groups) = (Mutex::new(pieces), left.ncols());
    let take = || pieces.lock().expect("a panic here ends the process").next();
    host::try_for_each(0..host::threads(), |scratch: &mut Vec<Line>, _| {
        // Weights come from main memory, so a thread takes its next piece early and fetches it between tiles.
        let mut next = take();
        while let Some((first_row, first_column, mut out)) = next.take() {
            next = take();
            let (columns, tiles) =
                (first_column..first_column + out.ncols(), out.nrows().div_ceil(TILE_ROWS));
            let panel = right.panel(columns.clone(), [width, groups], scratch);
            for (at, mut tile) in out.axis_chunks_iter_mut(Axis(0), TILE_ROWS).enumerate() {
                if let Some((_, column, _)) = next {
                    right.prefetch(column, [width, groups], groups * at / tiles..groups * (at + 1) / tiles);
                }
                let rows = first_row + at * TILE_ROWS..first_row + at * TILE_ROWS + tile.nrows();
                format.multiply(left.slice(s![rows.clone(), ..]), panel, tile.view_mut(), add)?;
                finish(rows, columns.clone(), tile);
            }
        }
        Ok(())
    })
}
