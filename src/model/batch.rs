//! Packed batches: subtokens end to end, where only attention knows where a sequence stops.

use std::borrow::Borrow;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{Kernels, Tagger};
use crate::text::Tag;
use crate::torch::ops;

/// The label of a row that is only padding.
const PADDING: i64 = -1;

/// Soft targets go in the batch's one buffer of integers, as fixed-point numbers in which this is 1.
pub(super) const FIXED_POINT_ONE: f64 = (1 << 24) as f64;

/// Subtokens, each with a tag if its logits are wanted. Only training reads which tag.
#[derive(Clone, Debug, Default)]
pub struct Sequence<'a> {
    pub ids: &'a [u32],
    pub labels: Vec<Option<Tag>>,
    /// For each subtoken with a tag, the probabilities to learn in its place. Either every sequence
    /// of a batch has them, or none does.
    pub targets: Vec<f32>,
}

/// Sequences as plain vectors, and the subtokens at which logits are wanted.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    ids: Vec<u32>,
    lengths: Vec<usize>,
    rows: Vec<(usize, Tag)>,
    targets: Vec<f32>,
}

/// The sizes of a batch's tensors. Padding makes up what the batch lacks, and changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub subtokens: usize,
    pub sequences: usize,
    pub longest: usize,
    pub rows: usize,
    /// Soft targets for each row; 0 if there are none.
    pub targets: usize,
}

impl Batch {
    pub fn of<'a>(sequences: impl IntoIterator<Item = impl Borrow<Sequence<'a>>>) -> Self {
        let mut batch = Self::default();
        for sequence in sequences {
            let Sequence { ids, labels, targets } = sequence.borrow();
            batch.rows.extend((batch.ids.len()..).zip(labels).filter_map(|(row, tag)| Some((row, (*tag)?))));
            batch.ids.extend(*ids);
            batch.targets.extend(targets);
            batch.lengths.push(ids.len());
        }
        batch
    }

    /// How many logits are wanted.
    pub(super) fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The shape with the least padding.
    ///
    /// oneDNN compiles a kernel for each size of product that it meets, so on a CPU the sizes are
    /// rounded up a little.
    pub fn tight_shape(&self, kernels: Kernels) -> Shape {
        let multiple = if kernels == Kernels::Native { 8 } else { 1 };
        let subtokens = self.ids.len().next_multiple_of(multiple);
        self.shape(subtokens, self.longest(), 1, self.rows.len().next_multiple_of(multiple))
    }

    /// One of a few shapes, so that graphs can be replayed: four sizes for each doubling.
    pub fn bucket_shape(&self, kernels: Kernels) -> Shape {
        let step = |size: usize, least: usize| (size.next_power_of_two() / 8).max(least);
        let subtokens = self.ids.len().next_multiple_of(step(self.ids.len(), 64));
        let (sequences, longest) = (self.lengths.len(), self.longest());
        match kernels {
            // Only these kernels compute on padding, so their sizes are rounded more finely.
            Kernels::Portable | Kernels::Efficient => self.shape(
                subtokens,
                longest.next_multiple_of(step(longest, 32)),
                step(sequences, 2),
                subtokens,
            ),
            _ => {
                self.shape(subtokens, longest.next_power_of_two().max(64), 4 * step(sequences, 2), subtokens)
            }
        }
    }

    fn longest(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(1)
    }

    fn shape(&self, subtokens: usize, longest: usize, sequence_multiple: usize, rows: usize) -> Shape {
        let sequences = self.lengths.len() + (subtokens - self.ids.len()).div_ceil(longest);
        let targets = self.targets.len() / self.rows.len().max(1);
        Shape { subtokens, sequences: sequences.next_multiple_of(sequence_multiple), longest, rows, targets }
    }
}

/// A batch on a device, in one buffer so that one copy fills it.
pub struct Inputs {
    buffer: Tensor,
    pub(super) shape: Shape,
    /// Where each sequence starts, and then the number of subtokens.
    pub(super) bounds: Vec<usize>,
}

/// The parts of [`Inputs`], as int64 views.
pub(super) struct InputTensors {
    pub words: Tensor,
    pub positions: Tensor,
    pub bounds: Tensor,
    /// The subtokens that have a label.
    pub rows: Tensor,
    /// Negative for padding.
    pub labels: Tensor,
    pub loss_divisor: Tensor,
    /// Soft targets, in fixed point. Empty if there are none.
    pub targets: Tensor,
}

impl Inputs {
    pub fn new(tagger: &Tagger, shape: Shape) -> Result<Self> {
        let length = Self::lengths(shape).iter().sum::<i64>();
        Ok(Self {
            buffer: Tensor::f_empty([length], (Kind::Int64, tagger.compute.device))?,
            shape,
            bounds: Vec::new(),
        })
    }

    /// `batch` in its tight shape.
    pub fn of(tagger: &Tagger, batch: &Batch, loss_divisor: usize) -> Result<Self> {
        let mut inputs = Self::new(tagger, batch.tight_shape(tagger.compute.kernels))?;
        inputs.load(tagger, batch, loss_divisor)?;
        Ok(inputs)
    }

    /// Replaces the contents with `batch`, whose shape this must be. Does not wait for the device.
    pub fn load(&mut self, tagger: &Tagger, batch: &Batch, loss_divisor: usize) -> Result<()> {
        let Shape { subtokens, sequences, longest, rows, targets } = self.shape;
        self.bounds = vec![0];
        for sequence in 0..sequences {
            let length = batch.lengths.get(sequence).copied().unwrap_or(longest);
            self.bounds.push(subtokens.min(self.bounds[sequence] + length));
        }
        let first_position = tagger.architecture.position_offset;
        let real = batch.lengths.iter().flat_map(|&length| first_position..first_position + length);

        let mut values = Vec::with_capacity(self.buffer.numel());
        values.extend(padded(batch.ids.iter().map(|&id| tagger.word_rows[id as usize].into()), 0, subtokens));
        values.extend(padded(real.map(|position| position as i64), 0, subtokens));
        values.extend(self.bounds.iter().map(|&bound| bound as i64));
        values.extend(padded(batch.rows.iter().map(|&(row, _)| row as i64), 0, rows));
        values.extend(padded(batch.rows.iter().map(|&(_, tag)| tag.0.into()), PADDING, rows));
        values.push(loss_divisor as i64);
        let parts = batch.targets.iter().map(|&target| (f64::from(target) * FIXED_POINT_ONE).round() as i64);
        values.extend(padded(parts, 0, rows * targets));
        ops::upload(&self.buffer, &values)
    }

    pub(super) fn tensors(&self) -> Result<InputTensors> {
        let parts = self.buffer.f_split_with_sizes(Self::lengths(self.shape), 0)?;
        let [words, positions, bounds, rows, labels, loss_divisor, targets] =
            parts.try_into().expect("one for each length");
        Ok(InputTensors { words, positions, bounds, rows, labels, loss_divisor, targets })
    }

    fn lengths(Shape { subtokens, sequences, rows, targets, .. }: Shape) -> [i64; 7] {
        [subtokens, subtokens, sequences + 1, rows, rows, 1, rows * targets].map(|length| length as i64)
    }
}

fn padded(values: impl Iterator<Item = i64>, padding: i64, length: usize) -> impl Iterator<Item = i64> {
    values.chain(std::iter::repeat(padding)).take(length)
}

/// Cuts `sequences` into consecutive batches of at most `budget` subtokens, or of one sequence.
///
/// Portable attention pads a batch to its longest sequence, so that square is bounded too.
pub fn cut_to_budget<T>(sequences: &[T], length: impl Fn(&T) -> usize, budget: usize) -> Vec<&[T]> {
    let mut batches = Vec::new();
    let (mut start, mut subtokens, mut longest) = (0, 0, 0);
    for (at, length) in sequences.iter().map(length).enumerate() {
        (subtokens, longest) = (subtokens + length, longest.max(length));
        let square = (at + 1 - start) * longest * longest;
        if at > start && (subtokens > budget || square > budget.saturating_mul(1024)) {
            batches.push(&sequences[start..at]);
            (start, subtokens, longest) = (at, length, length);
        }
    }
    batches.extend((start < sequences.len()).then(|| &sequences[start..]));
    batches
}

/// Half of the most that `budget` takes at once, unless it already takes one sequence at a time.
pub fn smaller_budget<T>(sequences: &[T], length: impl Fn(&T) -> usize, budget: usize) -> Option<usize> {
    let parts = cut_to_budget(sequences, &length, budget).into_iter().filter(|part| part.len() > 1);
    parts.map(|part| part.iter().map(&length).sum::<usize>() / 2).max()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::Rng;

    use super::*;

    #[test]
    fn the_budget_halves_until_sequences_go_one_at_a_time() {
        let smaller = |&budget: &usize| smaller_budget(&[100, 60, 20, 20], |&length| length, budget);
        assert_eq!(std::iter::successors(Some(8192), smaller).collect_vec(), [8192, 100, 50, 20]);
    }

    #[test]
    fn batches_of_tweets_fill_a_few_buckets_well() {
        let (mut random, ids) = (crate::digest::stream("shapes"), [0; 90]);
        let mut tweet = |_| Sequence {
            targets: Vec::new(),
            ids: &ids[..random.random_range(4..30) * random.random_range(1..=3)],
            labels: vec![Some(Tag::OUTSIDE)],
        };
        let batches = (0..2000).map(|_| Batch::of((0..16).map(&mut tweet))).collect_vec();
        for (kernels, most) in [(Kernels::Flash, 20), (Kernels::Portable, 30)] {
            for (batch, shape) in batches.iter().map(|batch| (batch, batch.bucket_shape(kernels))) {
                let padding = shape.subtokens - batch.ids.len();
                assert!(
                    padding <= batch.ids.len() / 4
                        && shape.longest >= batch.longest()
                        && shape.rows >= batch.rows()
                );
                assert!(padding <= (shape.sequences - batch.lengths.len()) * shape.longest);
            }
            assert!(batches.iter().map(|batch| batch.bucket_shape(kernels)).unique().count() <= most);
        }
    }
}
