//! A pass over one batch. In training it keeps a tape, which the backward pass runs in reverse.

use anyhow::Result;
use foldhash::HashMap;
use tch::Tensor;

use super::attention::Attention;
use super::batch::InputTensors;
use super::gradients::cross_entropy;
use super::native::int8::Channels;
use super::positions::Rotation;
use super::{Batch, DropoutMasks, Gradients, Inputs, Tagger};
use crate::pretrained::{Activation, Module, Parameter};

pub(super) struct Pass<'a> {
    pub tagger: &'a Tagger,
    pub inputs: &'a InputTensors,
    pub attention: &'a Attention<'a>,
    pub masks: &'a mut DropoutMasks,
    /// What the current block's output will be added to.
    pub residual: Option<Tensor>,
    pub rotations: Vec<Rotation>,
    /// If wanted, how the input of each linear layer is distributed.
    pub channels: Option<&'a mut HashMap<Module, Channels>>,
    tape: Option<Vec<TapeEntry<'a>>>,
}

/// Takes the gradient of an operation's output, stores those of its parameters, and gives that of its input.
type TapeEntry<'a> = Box<dyn FnOnce(&mut Backward, Tensor) -> Result<Tensor> + 'a>;

pub(super) struct Backward<'a> {
    gradients: &'a Gradients,
    /// Whether linear layers' gradients are added to, not overwritten. All others are always added to.
    pub accumulate: bool,
    /// The gradients of what joins the main path from the side, until the tape is back where it left.
    pub grad_residual: Option<Tensor>,
    pub grad_gate: Option<Tensor>,
    pub grad_relative: Option<Tensor>,
    /// An activation and its input, if the gradient in hand has yet to go through it.
    pub activated: Option<(Activation, Tensor)>,
    /// These are stored together when the pass ends, as each is too small to be worth a launch.
    pub norm_gradients: Vec<(Parameter, Tensor)>,
    finished: &'a mut dyn FnMut(usize) -> Result<()>,
}

impl Backward<'_> {
    /// Where the gradient of `parameter` goes, if the model has it.
    pub fn gradient(&self, parameter: Parameter) -> Option<Tensor> {
        self.gradients.views.get(&parameter).map(Tensor::shallow_clone)
    }
}

impl<'a> Pass<'a> {
    fn new(
        tagger: &'a Tagger,
        inputs: &'a InputTensors,
        attention: &'a Attention<'a>,
        masks: &'a mut DropoutMasks,
    ) -> Self {
        Self {
            tagger,
            inputs,
            attention,
            masks,
            residual: None,
            rotations: Vec::new(),
            channels: None,
            tape: None,
        }
    }

    pub fn is_training(&self) -> bool {
        self.tape.is_some()
    }

    /// Outside training this drops `gradient`, and with it the tensors that it holds.
    pub fn record(&mut self, gradient: impl FnOnce(&mut Backward, Tensor) -> Result<Tensor> + 'a) {
        if let Some(tape) = &mut self.tape {
            tape.push(Box::new(gradient));
        }
    }

    /// Once the backward pass is back at this point, the matrices from the head's to `module`'s are final.
    pub fn report_gradients_down_to(&mut self, module: Module) {
        let layout = &self.tagger.layout;
        self.record(move |backward, grad| {
            (backward.finished)(layout.range(Parameter::Weight(module))?.end).map(|()| grad)
        });
    }
}

impl Tagger {
    /// fp32 logits for each subtoken that has a label, with dropout off.
    pub fn logits(&self, batch: &Batch) -> Result<Tensor> {
        self.observed_logits(batch, None)
    }

    pub(super) fn observed_logits(
        &self,
        batch: &Batch,
        channels: Option<&mut HashMap<Module, Channels>>,
    ) -> Result<Tensor> {
        let (inputs, masks) = (Inputs::of(self, batch, 1)?, &mut DropoutMasks::off());
        let (attention, tensors) = (&Attention::new(self, &inputs, masks)?, &inputs.tensors()?);
        let mut pass = Pass { channels, ..Pass::new(self, tensors, attention, masks) };
        Ok(pass.forward(inputs.shape.longest)?.f_narrow(0, 0, batch.rows() as i64)?)
    }

    /// Sets `gradients` to those of the batch's share of the loss, or with `accumulate` adds to them.
    ///
    /// `finished` is told, layer by layer, how many values from the start of the buffer are final.
    pub fn backward(
        &self,
        inputs: &Inputs,
        masks: &mut DropoutMasks,
        gradients: &Gradients,
        accumulate: bool,
        finished: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let (attention, tensors) = (&Attention::new(self, inputs, masks)?, &inputs.tensors()?);
        let mut pass = Pass { tape: Some(Vec::new()), ..Pass::new(self, tensors, attention, masks) };
        let (loss, mut grad_logits) = cross_entropy(&pass.forward(inputs.shape.longest)?, tensors)?;
        if let Some(scale) = &gradients.scale {
            grad_logits = grad_logits.f_mul_(scale)?;
        }
        if !accumulate {
            let _ = gradients.with_loss().f_slice(0, self.layout.matrices.end as i64, None, 1)?.f_zero_()?;
        }
        let _ = gradients.loss()?.f_add_(&loss)?;
        let mut backward = Backward {
            gradients,
            accumulate,
            grad_residual: None,
            grad_gate: None,
            grad_relative: None,
            activated: None,
            norm_gradients: Vec::new(),
            finished,
        };
        let mut tape = pass.tape.into_iter().flatten().rev();
        let _ = tape.try_fold(grad_logits, |grad, entry| entry(&mut backward, grad))?;
        gradients.add_norms(&self.layout, &backward.norm_gradients)
    }
}
