//! Attention on a CPU, a block of one head's queries at a time, with no padding and nothing saved:
//! the backward pass computes the weights again.

use std::ops::Range;

use anyhow::Result;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use ndarray::{ArrayViewMut2, Axis};
use tch::Tensor;

use super::tiles::{LANES, Tile, View};
use super::{Backward, Scoring, blocks};
use crate::model::DropoutMasks;
use crate::model::dropout::HashedMask;
use crate::model::positions::Distances;
use crate::torch::host;

/// Queries that are taken together. Their weights on 512 keys then fit in a core's second cache.
const BLOCK: usize = 64;

pub(in crate::model) struct Sequences<'a> {
    pub bounds: &'a [usize],
    pub scoring: Scoring<'a>,
}

impl Sequences<'_> {
    pub fn forward(
        &self,
        qkv: Tensor,
        window: Option<usize>,
        masks: &mut DropoutMasks,
    ) -> Result<(Tensor, Backward<'_>)> {
        let (mask, width) = (masks.hashed(masks.rates.attention), self.scoring.width);
        let output =
            self.fill(&qkv, (mask, window), &[width], |scratch, head, _, out| attend(scratch, head, out))?;
        let backward = move |grad_output: &Tensor| {
            let grad_output = host::floats(grad_output)?;
            let by_distance = (qkv.size()[1] as usize - 3 * width) / 2;
            let parts = [width, width, width, by_distance, by_distance];
            self.fill(
                &qkv,
                (mask, window),
                &parts[..if by_distance > 0 { 5 } else { 3 }],
                |scratch, head, start, out| {
                    attend_backward(scratch, head, &grad_output[start * width..], out);
                },
            )
        };
        Ok((output, Box::new(backward)))
    }

    /// A tensor with `parts` of these widths side by side. `work` gets each head of each sequence, the
    /// sequence's start, and that head's columns of each part.
    fn fill(
        &self,
        qkv: &Tensor,
        (mask, window): (HashedMask, Option<usize>),
        parts: &[usize],
        work: impl Fn(&mut Scratch, Head, usize, &mut [ArrayViewMut2<f32>]) + Sync,
    ) -> Result<Tensor> {
        let (Scoring { heads, width, distances }, scale) = (self.scoring, self.scoring.scale() as f32);
        let (rows, stride) = qkv.size2().map(|(rows, columns)| (rows, columns as usize))?;
        let mut output =
            Tensor::f_empty([rows, parts.iter().sum::<usize>() as i64], (qkv.kind(), qkv.device()))?;
        let (qkv, mut rest) = (host::floats(qkv)?, Some(host::matrix_mut(&mut output)?));
        // A thread reads faster along whole rows, so heads are shared out only if sequences are few.
        let together = if self.bounds.len() > 4 * host::threads() { heads } else { 1 };
        let mut pieces = Vec::new();
        for ends in self.bounds.windows(2).filter(|ends| ends[0] < ends[1]) {
            let mut sequence = Some(cut(&mut rest, Axis(0), ends[1] - ends[0]));
            let mut parts = Vec::from_iter(
                parts.iter().map(|&part| (part / heads, Some(cut(&mut sequence, Axis(1), part)))),
            );
            for first in (0..heads).step_by(together) {
                let own = parts.iter_mut().map(|(each, part)| cut(part, Axis(1), *each * together));
                pieces.push((ends[0]..ends[1], first, Vec::from_iter(own)));
            }
        }
        pieces.sort_by_key(|(rows, ..)| std::cmp::Reverse(rows.len()));
        let offsets = distances.map(Distances::on_host);
        host::for_each(pieces.into_iter(), |scratch, (rows, first, mut parts)| {
            let (qkv, length, mask) = (&qkv[rows.start * stride..], rows.len(), mask.part(rows.start));
            let mut parts = Vec::from_iter(parts.iter_mut().map(|part| {
                let each = part.ncols() / together;
                part.axis_chunks_iter_mut(Axis(1), each)
            }));
            let mut out = Vec::new();
            for number in first..first + together {
                let mask = mask.part(number);
                let head = Head { qkv, stride, length, number, heads, width, scale, window, offsets, mask };
                out.splice(.., parts.iter_mut().flat_map(Iterator::next));
                work(scratch, head, rows.start, &mut out);
            }
        })?;
        Ok(output)
    }
}

/// Takes the first `size` rows or columns off a matrix.
fn cut<'a>(matrix: &mut Option<ArrayViewMut2<'a, f32>>, axis: Axis, size: usize) -> ArrayViewMut2<'a, f32> {
    let (first, rest) = matrix.take().expect("the rest is always put back").split_at(axis, size);
    *matrix = Some(rest);
    first
}

/// One head of one sequence.
#[derive(Clone, Copy)]
struct Head<'a> {
    qkv: &'a [f32],
    stride: usize,
    length: usize,
    number: usize,
    heads: usize,
    width: usize,
    scale: f32,
    window: Option<usize>,
    offsets: Option<&'a [i64]>,
    mask: HashedMask,
}

impl Head<'_> {
    /// Its columns of `rows` of a matrix with rows `stride` apart.
    #[inline(always)]
    fn view<'v>(&self, values: &'v [f32], stride: usize, rows: &Range<usize>) -> View<'v> {
        let columns = self.width / self.heads;
        let values = &values[rows.start * stride + self.number * columns..];
        View { values, rows: rows.len(), columns, stride, is_transposed: false }
    }

    /// A block's queries, keys and values.
    #[inline(always)]
    fn inputs(&self, [queries, keys]: &[Range<usize>; 2]) -> [View<'_>; 3] {
        let part = |part: usize, rows| self.view(&self.qkv[part * self.width..], self.stride, rows);
        [part(0, queries), part(1, keys), part(2, keys)]
    }

    /// How many scores by distance each query and each key has.
    #[inline(always)]
    fn distances(&self) -> usize {
        (self.stride - 3 * self.width) / (2 * self.heads)
    }

    /// Calls `each` with every query and key of a block, which of their scores by distance they share, and their value in `tile`.
    #[inline(always)]
    fn for_each_pair(
        &self,
        block: &[Range<usize>; 2],
        tile: &mut Tile,
        mut each: impl FnMut([usize; 3], &mut f32),
    ) {
        let (Some(offsets), [queries, keys], middle) = (self.offsets, block, self.distances() as i64 / 2)
        else {
            return;
        };
        for (key, row) in keys.clone().zip(tile.rows_mut()) {
            let offsets = &offsets[offsets.len() / 2 + queries.start - key..];
            for ((query, value), offset) in queries.clone().zip(row).zip(offsets) {
                each([query, key, (middle + offset) as usize], value);
            }
        }
    }

    #[inline(always)]
    fn compute_weights<const WIDE: bool>(
        &self,
        block: &[Range<usize>; 2],
        Scratch { operand, weights, .. }: &mut Scratch,
    ) {
        let ([query, key, _], [queries, keys]) = (self.inputs(block), block);
        operand.load(query.transposed());
        weights.multiply::<WIDE>(key, operand);
        let [of_queries, of_keys] =
            [0, self.heads].map(|part| &self.qkv[3 * self.width + (part + self.number) * self.distances()..]);
        self.for_each_pair(block, weights, |[query, key, at], score| {
            *score += of_queries[query * self.stride + at] + of_keys[key * self.stride + at];
        });
        if let Some(window) = self.window.filter(|window| window + 1 < self.length) {
            for (key, row) in keys.clone().zip(weights.rows_mut()) {
                for (query, score) in queries.clone().zip(row) {
                    *score = if query.abs_diff(key) > window { f32::NEG_INFINITY } else { *score };
                }
            }
        }
        weights.softmax(self.scale);
    }

    #[inline(always)]
    fn drop_out(&self, [queries, keys]: &[Range<usize>; 2], tile: &mut Tile) {
        if self.mask.drops() {
            let per_key = self.length.next_multiple_of(LANES);
            tile.scale(|row, column| self.mask.factor((keys.start + row) * per_key + queries.start + column));
        }
    }
}

#[derive(Default)]
struct Scratch {
    operand: Tile,
    /// This and `grad_scores` have a row for each key and a column for each query.
    weights: Tile,
    grad_scores: Tile,
    product: Tile,
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn attend(scratch: &mut Scratch, head: Head<'_>, out: &mut [ArrayViewMut2<'_, f32>]) {
    const WIDE: bool = target_cfg_f!(target_feature = "avx512f");
    for block in blocks(head.length, BLOCK, head.window) {
        head.compute_weights::<WIDE>(&block, scratch);
        head.drop_out(&block, &mut scratch.weights);
        scratch.operand.load(head.inputs(&block)[2]);
        scratch.product.multiply::<WIDE>(scratch.weights.view().transposed(), &scratch.operand);
        scratch.product.store(&mut out[0], block[0].start, 0);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn attend_backward(
    scratch: &mut Scratch,
    head: Head<'_>,
    grad_output: &[f32],
    out: &mut [ArrayViewMut2<'_, f32>],
) {
    const WIDE: bool = target_cfg_f!(target_feature = "avx512f");
    out[3..].iter_mut().for_each(|by_distance| by_distance.fill(0.0));
    // The keys before this already have a gradient from earlier blocks.
    let mut reached = 0;
    for block in blocks(head.length, BLOCK, head.window) {
        let ([query, key, value], [queries, keys]) = (head.inputs(&block), &block);
        let grad_output = head.view(grad_output, head.width, queries);
        head.compute_weights::<WIDE>(&block, scratch);
        let Scratch { operand, weights, grad_scores, product } = scratch;
        operand.load(grad_output.transposed());
        grad_scores.multiply::<WIDE>(value, operand);
        head.drop_out(&block, grad_scores);
        grad_scores.softmax_backward(weights, head.scale);
        head.drop_out(&block, weights);
        if let [.., of_queries, of_keys] = out {
            head.for_each_pair(&block, grad_scores, |[query, key, at], gradient| {
                of_queries[[query, at]] += *gradient;
                of_keys[[key, at]] += *gradient;
            });
        }

        let products = [
            (grad_scores.view().transposed(), key, queries.start, 0),
            (grad_scores.view(), query, keys.start, reached),
            (weights.view(), grad_output, keys.start, reached),
        ];
        for (out, (left, right, start, reached)) in out.iter_mut().zip(products) {
            operand.load(right);
            product.multiply::<WIDE>(left, operand);
            product.store(out, start, reached);
        }
        reached = keys.end;
    }
}
