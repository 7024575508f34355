//! The weights that a run starts from.

use anyhow::Result;
use rand::Rng;

use super::Training;
use crate::digest::stream;
use crate::model::{Compute, Tagger};
use crate::pretrained::{Module, Parameter};

/// The base model with a new head, or with its own if it already has these tags. An `init` keeps the rows of any shared tags.
/// Training may move the rows of the subtokens that are `read`.
pub(super) fn initial_tagger(setup: &Training, read: &[bool]) -> Result<Tagger> {
    let architecture = &setup.base.architecture;
    let (start, tags) = (setup.init.unwrap_or(setup.base), setup.tags.names());
    let weights = start.weights()?;
    let known = start.tag_names.as_ref().filter(|known| setup.init.is_some() || **known == tags);
    let fill = |parameter, out: &mut [f32]| {
        match parameter {
            Parameter::Weight(Module::Head) => {
                let mut random = stream(("head", setup.settings.seed));
                out.fill_with(|| {
                    // N(0, 0.02), by the Box-Muller transform.
                    let (radius, turn): (f64, f64) = random.random();
                    (0.02 * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * turn).cos()) as f32
                });
            }
            Parameter::Bias(Module::Head) => out.fill(0.0),
            _ => return weights.read(parameter, out),
        }
        let Some(known) = known else { return Ok(()) };
        let width = out.len() / tags.len();
        let mut trained = vec![0.0; known.len() * width];
        weights.read(parameter, &mut trained)?;
        for (row, tag) in out.chunks_exact_mut(width).zip(&tags) {
            let shared = known.iter().position(|name| name == tag);
            shared.into_iter().for_each(|at| row.copy_from_slice(&trained[at * width..][..width]));
        }
        Ok(())
    };
    let compute = Compute::in_precision(setup.device, setup.settings.precision);
    Tagger::new(architecture, setup.tags.count(), compute, |id| read[id], fill)
}
