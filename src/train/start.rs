//! The weights that a run starts from.

use anyhow::Result;
use rand::Rng;

use super::Training;
use crate::digest::stream;
use crate::model::{Compute, Tagger};
use crate::pretrained::{Module, Parameter};

/// The base model with a new head, or with its own if it already has these tags.
/// Training may move the rows of the subtokens that are `read`.
pub(super) fn initial_tagger(setup: &Training, read: &[bool]) -> Result<Tagger> {
    let architecture = &setup.base.architecture;
    let (weights, has_head) =
        (setup.base.weights()?, setup.base.tag_names.as_ref() == Some(&setup.tags.names()));
    let fill = |parameter, out: &mut [f32]| {
        match parameter {
            Parameter::Weight(Module::Head) if !has_head => {
                let mut random = stream(("head", setup.settings.seed));
                out.fill_with(|| {
                    // N(0, 0.02), by the Box-Muller transform.
                    let (radius, turn): (f64, f64) = random.random();
                    (0.02 * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * turn).cos()) as f32
                });
            }
            Parameter::Bias(Module::Head) if !has_head => out.fill(0.0),
            _ => weights.read(parameter, out)?,
        }
        Ok(())
    };
    let compute = Compute::in_precision(setup.device, setup.settings.precision);
    Tagger::new(architecture, setup.tags.count(), compute, |id| read[id], fill)
}
