//! Where each parameter lies in the flat buffers of weights, gradients and optimiser state.
//!
//! The order is: matrices from the head down to the first layer, as the backward pass finishes
//! them; biases and LayerNorms, which take no decay; then embedding tables, words last. The rows of
//! the word table that training reads come first in it, so the rest needs no gradient, no
//! optimiser state and no traffic between ranks.

use std::ops::Range;

use anyhow::{Context, Result};
use foldhash::HashMap;
use itertools::Itertools;
use tch::Tensor;

use crate::pretrained::{Architecture, Parameter};

/// Parameters start at multiples of this many values, which every kernel counts as aligned.
const ALIGNMENT: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub parameter: Parameter,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) slots: Vec<Slot>,
    pub matrices: Range<usize>,
    pub vectors: Range<usize>,
    /// The tables, up to the last row of words that training reads.
    pub tables: Range<usize>,
    /// The rows of words that training never reads.
    pub unread: Range<usize>,
}

impl Layout {
    pub fn new(architecture: &Architecture, tags: usize, words_read: usize) -> Self {
        let section = |(parameter, shape): &(Parameter, Vec<usize>)| match parameter {
            Parameter::Weight(module) if module.is_table() => 2,
            _ => usize::from(shape.len() == 1),
        };
        let (mut slots, mut ends, mut end) = (Vec::new(), [0; 3], 0);
        for entry in architecture.parameters(tags).into_iter().rev().sorted_by_key(section) {
            let range = end..end + entry.1.iter().product::<usize>();
            end = range.end.next_multiple_of(ALIGNMENT);
            ends[section(&entry)] = end;
            slots.push(Slot { parameter: entry.0, shape: entry.1, range });
        }
        let words = slots.last().expect("there is a word table").range.clone();
        let read_end = words.start + words_read * architecture.embedding_width;
        Self {
            slots,
            matrices: 0..ends[0],
            vectors: ends[0]..ends[1],
            tables: ends[1]..read_end,
            unread: read_end..words.end,
        }
    }

    /// How many values have a gradient.
    pub fn trainable(&self) -> usize {
        self.tables.end
    }

    pub fn total(&self) -> usize {
        self.unread.end
    }

    pub fn range(&self, parameter: Parameter) -> Result<Range<usize>> {
        let slot = self.slots.iter().find(|slot| slot.parameter == parameter);
        Ok(slot.with_context(|| format!("the model has no {parameter:?}"))?.range.clone())
    }

    /// Each parameter that starts within the first `length` values of `flat`, as a view. The word
    /// table may be cut short.
    pub(super) fn views(&self, flat: &Tensor, length: usize) -> Result<HashMap<Parameter, Tensor>> {
        let view = |slot: &Slot| {
            let shape: Vec<i64> =
                [-1].into_iter().chain(slot.shape[1..].iter().map(|&size| size as i64)).collect();
            Ok((
                slot.parameter,
                Self::part(flat, slot.range.start..slot.range.end.min(length))?.f_view(&shape[..])?,
            ))
        };
        self.slots.iter().filter(|slot| slot.range.start < length).map(view).collect()
    }

    /// A view of `range` of a flat buffer.
    pub fn part(flat: &Tensor, range: Range<usize>) -> Result<Tensor> {
        Ok(flat.f_narrow(0, range.start as i64, range.len() as i64)?)
    }
}
