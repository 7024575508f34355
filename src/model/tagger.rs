//! A tagger's weights: fp32 masters in one buffer, and beside them the copy that compute reads.

use std::cell::Cell;
use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::{Compute, Kernels, Layout};
use crate::pretrained::{Architecture, Module, Parameter};
use crate::torch::{self, host, ops};

/// An encoder and its head.
pub struct Tagger {
    pub architecture: Architecture,
    pub compute: Compute,
    pub layout: Layout,
    /// The most subtokens that prediction takes at once. It falls if memory runs out.
    pub token_budget: Cell<usize>,
    master: Tensor,
    /// Matrices and vectors in the precision of `compute`, unless that is fp32.
    rounded: Option<Tensor>,
    /// What the passes read. Tables are always fp32.
    views: HashMap<Parameter, Tensor>,
    /// The row of the word table for each subtoken id.
    pub(super) word_rows: Vec<u32>,
}

impl Tagger {
    /// A tagger whose parameters `fill` writes. It can be trained on the subtoken ids for which
    /// `trained_on` is true.
    pub fn new(
        architecture: &Architecture,
        tags: usize,
        mut compute: Compute,
        trained_on: impl Fn(usize) -> bool,
        fill: impl Fn(Parameter, &mut [f32]) -> Result<()>,
    ) -> Result<Self> {
        let width = architecture.width;
        let head_width = width / architecture.heads;
        if torch::has_gpu_libraries(compute.device) {
            ops::forbid_tf32()?;
        }
        let is_fused = matches!(compute.kernels, Kernels::Flash | Kernels::Efficient);
        if is_fused && (!head_width.is_multiple_of(8) || head_width > 128) {
            compute.kernels = Kernels::Portable;
        }
        let (read, unread): (Vec<usize>, Vec<usize>) =
            (0..architecture.vocabulary).partition(|&id| trained_on(id));
        let mut word_rows = vec![0; architecture.vocabulary];
        for (row, &id) in read.iter().chain(&unread).enumerate() {
            word_rows[id] = row as u32;
        }

        let layout = Layout::new(architecture, tags, read.len());
        let mut master = Tensor::f_zeros([layout.total() as i64], (Kind::Float, Device::Cpu))?;
        let values = host::floats_mut(&mut master)?;
        for slot in &layout.slots {
            fill(slot.parameter, &mut values[slot.range.clone()])?;
        }
        move_rows(&mut values[layout.range(WORDS)?], width, word_rows.clone());

        let master = master.f_to_device(compute.device)?;
        let mut views = layout.views(&master, layout.total())?;
        let mut rounded = None;
        if compute.kind != Kind::Float {
            let copy = Layout::part(&master, 0..layout.vectors.end)?.f_to_kind(compute.kind)?;
            views.extend(layout.views(&copy, layout.vectors.end)?);
            rounded = Some(copy);
        }
        let (architecture, token_budget) = (architecture.clone(), compute.token_budget().into());
        Ok(Self { architecture, compute, layout, token_budget, master, rounded, views, word_rows })
    }

    /// All weights, flat. Call [`Self::refresh`] after changing them.
    pub fn master(&self) -> &Tensor {
        &self.master
    }

    /// The flat weights whose matrices the passes read, in the precision of `compute`.
    pub fn working(&self) -> &Tensor {
        self.rounded.as_ref().unwrap_or(&self.master)
    }

    /// Rounds the master weights to the precision of `compute` again.
    pub fn refresh(&self) -> Result<()> {
        self.refresh_part(0..self.layout.vectors.end)
    }

    /// As [`Self::refresh`], where only `range` has changed.
    pub fn refresh_part(&self, range: Range<usize>) -> Result<()> {
        let range = range.start..range.end.min(self.layout.vectors.end);
        if let Some(rounded) = &self.rounded {
            Layout::part(rounded, range.clone())?.f_copy_(&Layout::part(&self.master, range)?)?;
        }
        Ok(())
    }

    /// One parameter of a buffer in this tagger's layout, with words in the tokenizer's order and
    /// zeros where the buffer ends early.
    pub fn extract(&self, flat: &Tensor, parameter: Parameter) -> Result<Vec<f32>> {
        let range = self.layout.range(parameter)?;
        let mut values = host::download(&Layout::part(flat, range.start..range.end.min(flat.numel()))?)?;
        values.resize(range.len(), 0.0);
        if parameter == WORDS {
            let ids = (0..self.word_rows.len() as u32).sorted_by_key(|&id| self.word_rows[id as usize]);
            move_rows(&mut values, self.architecture.width, ids.collect());
        }
        Ok(values)
    }

    pub(super) fn weight(&self, module: Module) -> &Tensor {
        &self.views[&Parameter::Weight(module)]
    }

    /// `None` if the architecture has no such parameter.
    pub(super) fn parameter(&self, parameter: Parameter) -> Option<&Tensor> {
        self.views.get(&parameter)
    }
}

const WORDS: Parameter = Parameter::Weight(Module::Words);

/// Moves each row of `table` to its destination, in place.
fn move_rows(table: &mut [f32], width: usize, mut destinations: Vec<u32>) {
    for row in 0..destinations.len() {
        while destinations[row] as usize != row {
            let other = destinations[row] as usize;
            let (before, after) = table.split_at_mut(other * width);
            before[row * width..][..width].swap_with_slice(&mut after[..width]);
            destinations.swap(row, other);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Batch, DropoutMasks, Gradients, Inputs, Sequence};
    use crate::{pretrained::Pretrained, text::Tag};

    #[test]
    fn a_model_without_biases_or_positions_equals_one_in_which_they_are_zero() -> Result<()> {
        let model =
            Pretrained::locate("tests/fixtures/models/bert", None, env!("CARGO_MANIFEST_DIR").as_ref())?;
        let is_optional = |p: &_| matches!(p, Parameter::Bias(_) | Parameter::Weight(Module::Positions));
        let (weights, compute) = (model.weights()?, Compute::new(Device::Cpu, Kind::Float));
        let fill = |p, out: &mut [f32]| if is_optional(&p) { Ok(()) } else { weights.read(p, out) };
        let mut tagger = Tagger::new(&model.architecture, 3, compute, |_| true, fill)?;
        let batch = Batch::of([Sequence { ids: &[5, 9, 7], labels: vec![Some(Tag(1)); 3], targets: vec![] }]);
        let [with, mut without] = [Gradients::new(&tagger)?, Gradients::new(&tagger)?];
        let (inputs, masks) = (Inputs::of(&tagger, &batch, 3)?, &mut DropoutMasks::off());
        tagger.backward(&inputs, masks, &with, false, &mut |_| Ok(()))?;
        tagger.views.retain(|p, _| !is_optional(p));
        without.views.retain(|p, _| !is_optional(p));
        tagger.backward(&inputs, masks, &without, false, &mut |_| Ok(()))?;
        assert!(without.views.iter().all(|(p, gradient)| gradient.allclose(
            &with.views[p],
            1e-4,
            1e-6,
            false
        )));
        Ok(())
    }
}
