//! One tagger in each precision that its device is faster in, down to fp32, and how far each can be trusted.

use std::cell::OnceCell;

use anyhow::Result;
use itertools::Itertools;
use tch::{Kind, Tensor};

use super::words::{Readers, batch_of, unchecked_probabilities, within_memory};
use super::{Head, word_probabilities};
use crate::cluster::{Group, watched};
use crate::model::{Calibration, Compute, Kernels, Tagger};
use crate::text::{EncodedText, Input, Preprocessor, Window, WordProbabilities};
use crate::torch::{host, is_out_of_memory};

/// What a model reads to set its int8 scales, and to show how far each precision strays from fp32. Being
/// fixed, it keeps a text's result independent of the texts that earlier calls read.
const PROBE: [&str; 6] = [
    "took two advil and some Tylenol PM at 3am, still can't sleep lol @sam #migraine",
    "The patient was given 500 mg of metformin twice daily for type 2 diabetes mellitus.",
    "Mutations in the BRCA1 gene (n = 42) increase the risk of breast and ovarian cancer.",
    "On Monday, Maria Lopez of the World Health Organization flew from Geneva to New York.",
    "Has anyone else had side effects after stopping it? My doctor says that they will pass!",
    "Nous avons acheté de l'ibuprofène à Paris; danach ging es mir besser.",
];

/// A precision's margin is at least this many times its greatest error on the probe.
const PROBE_FACTOR: f32 = 4.0;

/// With a wider margin nearly every text with a mention would be read again, so the precision is not used.
const WIDEST_MARGIN: f32 = 6.0;

/// The precisions that a ladder can have, in order, so that the rungs of different models and ranks line up.
const KINDS: [Kind; 3] = [Kind::Int8, Kind::BFloat16, Kind::Half];

pub struct Ladder {
    /// Each is made when it is first needed. `None` if some rank lacks it, or it strays too far.
    rungs: [OnceCell<Option<Rung>>; KINDS.len()],
    exact: Tagger,
    /// Absent if this rank has only fp32.
    probe: Option<Probe>,
    is_exact: bool,
}

struct Rung {
    tagger: Tagger,
    /// The change in a word's log odds that a decision must withstand, until texts have shown how far it strays.
    margin: f32,
}

/// The probe, as fp32 read it.
struct Probe {
    windows: Vec<Window>,
    logs: Tensor,
    calibration: Calibration,
    kinds: Vec<Kind>,
}

impl Ladder {
    /// The position of fp32, which every ladder has.
    pub const EXACT: usize = KINDS.len();

    /// fp32 alone, on the present master weights of `tagger`.
    pub fn exact(tagger: &Tagger) -> Result<Self> {
        let exact = tagger.for_prediction(Kind::Float, &Calibration::default())?;
        Ok(Self { rungs: Default::default(), exact, probe: None, is_exact: true })
    }

    /// With every precision that suits the model and its device.
    pub fn new(tagger: &Tagger, preprocessor: &Preprocessor) -> Result<Self> {
        let mut ladder = Self { is_exact: false, ..Self::exact(tagger)? };
        let kinds = Compute::faster_kinds(tagger.compute.device, &tagger.architecture)?;
        if !kinds.is_empty() {
            let texts = preprocessor.encode(&PROBE.map(Input::from))?;
            let windows = texts.into_iter().flat_map(|text| text.windows).collect_vec();
            let (logits, calibration) = watched(|| ladder.exact.calibrate(&batch_of(windows.iter())))?;
            ladder.probe =
                Some(Probe { windows, logs: logs(&logits.f_softmax(1, None)?)?, calibration, kinds });
        }
        Ok(ladder)
    }

    /// The margin of a rung below [`Self::EXACT`], if every rank of `group` has that rung. Collective.
    pub fn margin(&self, rung: usize, group: &Group) -> Result<Option<f32>> {
        if self.rungs[rung].get().is_none() && !self.is_exact {
            let own = self.try_out(KINDS[rung])?;
            let margin = widest(group.gather(own.as_ref().map(|rung| rung.margin))?);
            self.rungs[rung].get_or_init(|| margin.zip(own).map(|(margin, own)| Rung { margin, ..own }));
        }
        Ok(self.rung(rung).map(|rung| rung.margin))
    }

    fn rung(&self, rung: usize) -> Option<&Rung> {
        self.rungs.get(rung)?.get()?.as_ref()
    }

    fn try_out(&self, kind: Kind) -> Result<Option<Rung>> {
        let Some(probe) = self.probe.as_ref().filter(|probe| probe.kinds.contains(&kind)) else {
            return Ok(None);
        };
        let tagger = match self.exact.for_prediction(kind, &probe.calibration) {
            Err(error) if is_out_of_memory(&error) => return Ok(None),
            tagger => tagger?,
        };
        let found = within_memory(&tagger, &probe.windows.iter().map(|window| (0, window)).collect_vec())?;
        let (least, most) = logs(&found)?.f_sub(&probe.logs)?.f_aminmax(1, false)?;
        let error = watched(|| host::download(&most.f_sub(&least)?.f_max()?))?[0];
        tracing::debug!("{kind:?} strays by {error:.3} on the probe");
        let margin = least_margin(tagger.compute).max(PROBE_FACTOR * error);
        Ok((error.is_finite() && margin <= WIDEST_MARGIN).then_some(Rung { tagger, margin }))
    }

    /// The probabilities from a rung that has a margin, or else from fp32. Below fp32, some may not be numbers. Collective.
    pub fn read(
        &self,
        rung: usize,
        head: &Head,
        texts: &[&EncodedText],
        readers: &Readers,
    ) -> Result<WordProbabilities> {
        match self.rung(rung) {
            Some(rung) => unchecked_probabilities(&rung.tagger, head, texts, readers),
            None => word_probabilities(&self.exact, head, texts, readers),
        }
    }
}

fn logs(probabilities: &Tensor) -> Result<Tensor> {
    Ok(probabilities.f_clamp_min(1e-30)?.f_log()?)
}

/// The widest of `margins`, unless one is missing.
pub(super) fn widest(margins: Vec<Option<f32>>) -> Option<f32> {
    margins.into_iter().fold_options(0.0, f32::max)
}

/// A model is sure of most words in the probe, and strays more on those that it is unsure of.
fn least_margin(compute: Compute) -> f32 {
    match (compute.kind, compute.kernels) {
        (Kind::Int8, _) => 2.5,
        (_, Kernels::Native) => 0.3,
        // These round the activations between products too.
        _ => 1.0,
    }
}
