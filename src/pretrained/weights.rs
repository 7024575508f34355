//! A model's tensors, checked against its architecture and read by parameter.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::names::{self, Naming};
use super::tensor::{Dtype, Tensor, Tensors};
use super::{Architecture, Module, Parameter};
use crate::diagnostic::{Diagnostic, Diagnostics};

/// Open files that hold every parameter of an encoder.
#[derive(Debug)]
pub struct Weights {
    model: String,
    /// The named tensors that make up each parameter. Only the head can be an error.
    parameters: HashMap<Parameter, Result<Vec<(String, Tensor)>, Diagnostic>>,
    /// The width of a dense head that the checkpoint lacks, as a bare ModernBERT encoder does.
    new_dense_head: Option<usize>,
}

impl Weights {
    /// `tags` counts the outputs of a token classifier's head.
    pub(super) fn check(
        model: &str,
        tensors: &Tensors,
        naming: &Naming,
        architecture: &Architecture,
        tags: Option<usize>,
    ) -> Result<Self> {
        let mut problems = Diagnostics::default();
        let mut parameters = HashMap::new();
        let mut wanted = architecture.parameters(tags.unwrap_or(0));
        let lacks_dense_head = tags.is_none()
            && (wanted.iter().filter(|(parameter, _)| is_in_dense_head(*parameter)))
                .flat_map(|(parameter, shape)| naming.parts(architecture, *parameter, shape))
                .all(|(name, _)| !tensors.contains_key(&name));
        wanted.retain(|(parameter, _)| !(lacks_dense_head && is_in_dense_head(*parameter)));
        for (parameter, shape) in wanted {
            let (Parameter::Weight(module) | Parameter::Bias(module)) = parameter;
            let is_head = module == Module::Head;
            let parts = naming.parts(architecture, parameter, &shape).into_iter().map(|(name, shape)| {
                if is_head && tags.is_none() {
                    let problem =
                        format!("`{model}` is not a token classifier, so it has no `{name}` for tags");
                    return Err(Diagnostic::new(problem));
                }
                find(model, tensors, &name, &shape)
                    .map(|tensor| (name, naming.arrange(architecture, module, tensor)))
            });
            match parts.collect() {
                Err(problem) if !is_head => problems.push(problem),
                parts => drop(parameters.insert(parameter, parts)),
            }
        }
        problems.check()?;
        Ok(Self {
            model: model.to_owned(),
            parameters,
            new_dense_head: lacks_dense_head.then_some(architecture.width),
        })
    }

    /// Fills `out`, which has the parameter's size, with its numbers in row-major order.
    pub fn read(&self, parameter: Parameter, out: &mut [f32]) -> Result<()> {
        if let Some(width) = self.new_dense_head.filter(|_| is_in_dense_head(parameter)) {
            // The identity passes the encoder's output on, and needs no seed.
            out.fill(f32::from(parameter == Parameter::Weight(Module::HeadNorm)));
            if parameter == Parameter::Weight(Module::HeadDense) {
                out.iter_mut().step_by(width + 1).for_each(|diagonal| *diagonal = 1.0);
            }
            return Ok(());
        }
        let model = &self.model;
        let parts =
            self.parameters.get(&parameter).with_context(|| format!("`{model}` has no {parameter:?}"))?;
        let parts = parts.as_ref().map_err(Diagnostic::clone)?;
        let each: usize = parts[0].1.shape.iter().product();
        let (found, wanted) = (each * parts.len(), out.len());
        ensure!(found == wanted, "{parameter:?} of `{model}` has {found} numbers, not {wanted}");
        for ((name, tensor), out) in parts.iter().zip(out.chunks_mut(each)) {
            tensor.read(out).with_context(|| format!("cannot read `{name}` of `{model}`"))?;
        }
        Ok(())
    }
}

fn is_in_dense_head(parameter: Parameter) -> bool {
    let (Parameter::Weight(module) | Parameter::Bias(module)) = parameter;
    matches!(module, Module::HeadDense | Module::HeadNorm)
}

fn find(model: &str, tensors: &Tensors, name: &str, shape: &[usize]) -> Result<Tensor, Diagnostic> {
    let problem = match tensors.get(name).or_else(|| tensors.get(&names::tensorflow_name(name)?)) {
        None => "is missing".to_owned(),
        Some(Tensor { dtype: Dtype::Other(dtype), .. }) => {
            format!("has type {dtype}; expected fp32, fp16 or bf16")
        }
        Some(tensor) if tensor.shape != shape => format!("has shape {:?}; expected {shape:?}", tensor.shape),
        Some(tensor) if tensor.repeats_numbers() => "has fewer numbers than its shape needs".to_owned(),
        Some(tensor) => return Ok(tensor.clone()),
    };
    Err(Diagnostic::new(format!("tensor `{name}` of `{model}` {problem}")))
}
