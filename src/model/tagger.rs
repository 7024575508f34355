//! A tagger's weights: fp32 masters in one buffer, and beside them the copy that compute reads.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::linear::Prepared;
use super::native::{bf16, int8};
use super::positions::Distances;
use super::{Batch, Compute, Kernels, Layout};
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
    /// The matrices in the precision of `compute`, and the vectors if activations have it too. Absent in fp32.
    rounded: Option<Tensor>,
    /// What the passes read. Tables are always fp32.
    views: HashMap<Parameter, Tensor>,
    /// Matrices that prediction reads in place of `views`.
    pub(super) prepared: Arc<HashMap<Module, Prepared>>,
    pub(super) distances: Option<Distances>,
    /// The row of the word table for each subtoken id.
    pub(super) word_rows: Arc<[u32]>,
}

/// What a tagger's linear layers read in some text, which int8 needs to know.
#[derive(Default)]
pub struct Calibration(HashMap<Module, int8::Channels>);

impl Tagger {
    /// A tagger whose parameters `fill` writes. It can be trained on the subtoken ids for which
    /// `trained_on` is true.
    pub fn new(
        architecture: &Architecture,
        tags: usize,
        compute: Compute,
        trained_on: impl Fn(usize) -> bool,
        fill: impl Fn(Parameter, &mut [f32]) -> Result<()>,
    ) -> Result<Self> {
        if torch::has_gpu_libraries(compute.device) {
            ops::forbid_tf32()?;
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
        move_rows(&mut values[layout.range(WORDS)?], architecture.embedding_width, word_rows.clone());

        let master = master.f_to_device(compute.device)?;
        Self::over(architecture, layout, master, word_rows.into(), compute)?.with_rounded_copy()
    }

    /// A tagger that reads `master` alone.
    fn over(
        architecture: &Architecture,
        layout: Layout,
        master: Tensor,
        word_rows: Arc<[u32]>,
        mut compute: Compute,
    ) -> Result<Self> {
        if !compute.suits(architecture) {
            compute.kernels = Kernels::Portable;
        }
        Ok(Self {
            architecture: architecture.clone(),
            compute,
            token_budget: compute.token_budget().into(),
            views: layout.views(&master, layout.total())?,
            distances: Distances::of(architecture, compute.device)?,
            rounded: None,
            prepared: Arc::default(),
            layout,
            master,
            word_rows,
        })
    }

    fn with_rounded_copy(mut self) -> Result<Self> {
        let Self { layout, compute, .. } = &self;
        if compute.kind != Kind::Float {
            let end =
                if compute.activations() == compute.kind { layout.vectors.end } else { layout.matrices.end };
            let copy = Layout::part(&self.master, 0..end)?.f_to_kind(compute.kind)?;
            self.views.extend(layout.views(&copy, end)?);
            self.rounded = Some(copy);
        }
        Ok(self)
    }

    /// The fp32 logits of `batch`, and what the layers read on the way. This must be an fp32 tagger.
    pub fn calibrate(&self, batch: &Batch) -> Result<(Tensor, Calibration)> {
        let mut channels = HashMap::default();
        let wanted = (self.compute.kernels == Kernels::Native).then_some(&mut channels);
        Ok((self.observed_logits(batch, wanted)?, Calibration(channels)))
    }

    /// A tagger that predicts with the present master weights, which it shares, and products in `kind`.
    pub fn for_prediction(&self, kind: Kind, Calibration(channels): &Calibration) -> Result<Self> {
        let (layout, compute) = (self.layout.clone(), Compute::new(self.compute.device, kind));
        let master = self.master.shallow_clone();
        let mut tagger = Self::over(&self.architecture, layout, master, self.word_rows.clone(), compute)?;
        tagger.token_budget.set(self.token_budget.get());
        if tagger.compute.kernels != Kernels::Native {
            return tagger.with_rounded_copy();
        }
        let mut prepared = HashMap::default();
        for (&module, channels) in channels.iter().filter(|(module, _)| **module != Module::Head) {
            let (weight, bias) = (tagger.weight(module), tagger.parameter(Parameter::Bias(module)));
            let weight = match kind {
                Kind::Int8 => Prepared::Int8(int8::Quantised::new(weight, bias, channels)?),
                Kind::BFloat16 => Prepared::Bf16(bf16::Packed::new(weight)?),
                _ => break,
            };
            prepared.insert(module, weight);
        }
        tagger.prepared = prepared.into();
        Ok(tagger)
    }

    /// Whether its matrices are packed for a CPU, so that small batches are as fast as large ones.
    pub fn is_prepared(&self) -> bool {
        !self.prepared.is_empty()
    }

    /// The same tagger, for another thread to predict with.
    pub fn share(&self) -> Self {
        Self {
            architecture: self.architecture.clone(),
            compute: self.compute,
            layout: self.layout.clone(),
            token_budget: self.token_budget.clone(),
            master: self.master.shallow_clone(),
            rounded: self.rounded.as_ref().map(Tensor::shallow_clone),
            views: self.views.iter().map(|(parameter, view)| (*parameter, view.shallow_clone())).collect(),
            prepared: self.prepared.clone(),
            distances: self.distances.as_ref().map(Distances::share),
            word_rows: self.word_rows.clone(),
        }
    }

    /// All weights, flat. Call [`Self::refresh`] after changing them.
    pub fn master(&self) -> &Tensor {
        &self.master
    }

    /// The flat weights whose matrices the passes read, in the precision of `compute`.
    pub fn working(&self) -> &Tensor {
        self.rounded.as_ref().unwrap_or(&self.master)
    }

    /// The flat copy in 16 bits, if there is one.
    pub fn rounded(&self) -> Option<&Tensor> {
        self.rounded.as_ref()
    }

    /// Rounds the master weights to the precision of `compute` again.
    pub fn refresh(&self) -> Result<()> {
        self.refresh_part(0..self.layout.vectors.end)
    }

    /// As [`Self::refresh`], where only `range` has changed.
    pub fn refresh_part(&self, range: Range<usize>) -> Result<()> {
        if let Some(rounded) = &self.rounded {
            let range = range.start.min(rounded.numel())..range.end.min(rounded.numel());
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
            move_rows(&mut values, self.architecture.embedding_width, ids.collect());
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
    use crate::model::{DropoutMasks, Gradients, Inputs, Sequence};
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
