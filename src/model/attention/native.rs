//! Attention on a CPU, one head of one sequence at a time, with no padding and nothing saved:
//! the backward pass computes the weights again.

use anyhow::Result;
use multiversion::multiversion;
use tch::Tensor;

use super::Backward;
use super::tiles::{Tile, View};
use crate::model::DropoutMasks;
use crate::model::dropout::HashedMask;
use crate::torch::host;

pub(in crate::model) struct Sequences<'a> {
    pub bounds: &'a [usize],
    pub heads: usize,
    pub width: usize,
}

impl Sequences<'_> {
    pub fn forward(&self, qkv: Tensor, masks: &mut DropoutMasks) -> Result<(Tensor, Backward<'_>)> {
        let mask = masks.hashed(masks.rates.attention);
        let output =
            self.fill(&qkv, mask, self.width, |scratch, sequence, _, out| attend(scratch, sequence, out))?;
        let backward = move |grad_output: &Tensor| {
            let grad_output = host::floats(grad_output)?;
            self.fill(&qkv, mask, 3 * self.width, |scratch, sequence, start, out| {
                attend_backward(scratch, sequence, &grad_output[start * self.width..], out);
            })
        };
        Ok((output, Box::new(backward)))
    }

    /// A tensor of `columns` for each subtoken. `work` gets each sequence, its start and its rows.
    fn fill(
        &self,
        qkv: &Tensor,
        mask: HashedMask,
        columns: usize,
        work: impl Fn(&mut Scratch, Sequence, usize, &mut [f32]) + Sync,
    ) -> Result<Tensor> {
        let mut output = Tensor::f_empty([qkv.size()[0], columns as i64], (qkv.kind(), qkv.device()))?;
        let (qkv, mut rest) = (host::floats(qkv)?, host::floats_mut(&mut output)?);
        let Self { heads, width, .. } = *self;
        let pieces = self.bounds.windows(2).filter(|ends| ends[0] < ends[1]).map(|ends| {
            let (start, length) = (ends[0], ends[1] - ends[0]);
            let sequence =
                Sequence { qkv: &qkv[start * 3 * width..], length, heads, width, mask: mask.part(start) };
            (sequence, start, rest.split_off_mut(..length * columns).expect("bounds end within the batch"))
        });
        host::for_each(pieces, |scratch, (sequence, start, out)| work(scratch, sequence, start, out))?;
        Ok(output)
    }
}

#[derive(Clone, Copy)]
struct Sequence<'a> {
    qkv: &'a [f32],
    length: usize,
    heads: usize,
    width: usize,
    mask: HashedMask,
}

impl Sequence<'_> {
    fn head_width(&self) -> usize {
        self.width / self.heads
    }

    fn scale(&self) -> f32 {
        (self.head_width() as f32).sqrt().recip()
    }

    /// One head's columns of a matrix with rows `stride` apart.
    fn head<'v>(&self, values: &'v [f32], stride: usize, head: usize) -> View<'v> {
        View {
            values: &values[head * self.head_width()..],
            rows: self.length,
            columns: self.head_width(),
            stride,
            is_transposed: false,
        }
    }

    /// One head's queries, keys and values.
    fn inputs(&self, head: usize) -> [View<'_>; 3] {
        [0, 1, 2].map(|part| self.head(&self.qkv[part * self.width..], 3 * self.width, head))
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

impl Scratch {
    #[inline(always)]
    fn compute_weights(&mut self, query: View, key: View, scale: f32) {
        self.operand.load(query.transposed());
        self.weights.multiply(key, &self.operand);
        self.weights.softmax(scale);
    }
}

#[inline(always)]
fn drop_out(tile: &mut Tile, mask: HashedMask) {
    if mask.drops() {
        tile.scale(|position| mask.factor(position));
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn attend(scratch: &mut Scratch, sequence: Sequence<'_>, out: &mut [f32]) {
    for head in 0..sequence.heads {
        let [query, key, value] = sequence.inputs(head);
        scratch.compute_weights(query, key, sequence.scale());
        drop_out(&mut scratch.weights, sequence.mask.part(head));
        scratch.operand.load(value);
        scratch.product.multiply(scratch.weights.view().transposed(), &scratch.operand);
        scratch.product.store(&mut out[head * sequence.head_width()..], sequence.width);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
fn attend_backward(scratch: &mut Scratch, sequence: Sequence<'_>, grad_output: &[f32], out: &mut [f32]) {
    for head in 0..sequence.heads {
        let ([query, key, value], mask) = (sequence.inputs(head), sequence.mask.part(head));
        let grad_output = sequence.head(grad_output, sequence.width, head);
        scratch.compute_weights(query, key, sequence.scale());
        let Scratch { operand, weights, grad_scores, product } = scratch;
        operand.load(grad_output.transposed());
        grad_scores.multiply(value, operand);
        drop_out(grad_scores, mask);
        grad_scores.softmax_backward(weights, sequence.scale());
        drop_out(weights, mask);

        let products = [
            (grad_scores.view().transposed(), key),
            (grad_scores.view(), query),
            (weights.view(), grad_output),
        ];
        for (part, (left, right)) in products.into_iter().enumerate() {
            operand.load(right);
            product.multiply(left, operand);
            product
                .store(&mut out[part * sequence.width + head * sequence.head_width()..], 3 * sequence.width);
        }
    }
}
