//! One tagger in each precision that its device is faster in, down to fp32, and how far each can be trusted.

use anyhow::Result;
use itertools::Itertools;
use tch::Kind;

use super::words::{Readers, batch_of, unchecked_probabilities};
use super::{Head, word_probabilities};
use crate::cluster::{Group, watched};
use crate::model::{Calibration, Compute, Kernels, Tagger};
use crate::text::{EncodedText, Input, Preprocessor, WordProbabilities};
use crate::torch::host;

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
const WIDEST_MARGIN: f32 = 4.0;

pub struct Ladder {
    /// The fastest first. `None` for one that some rank lacks, or that strays too far.
    rungs: Vec<Option<Rung>>,
    exact: Tagger,
}

struct Rung {
    tagger: Tagger,
    /// The change in a word's log odds that a decision must withstand.
    margin: f32,
}

/// The precisions that a ladder can have, in order, so that the rungs of different models and ranks line up.
const KINDS: [Kind; 3] = [Kind::Int8, Kind::BFloat16, Kind::Half];

impl Ladder {
    /// The position of fp32, which every ladder has.
    pub const EXACT: usize = KINDS.len();

    /// fp32 alone, on the present master weights of `tagger`.
    pub fn exact(tagger: &Tagger) -> Result<Self> {
        let exact = tagger.for_prediction(Kind::Float, &Calibration::default())?;
        Ok(Self { rungs: KINDS.iter().map(|_| None).collect(), exact })
    }

    /// Every precision that suits the model on all of the group's devices. Collective.
    pub fn new(tagger: &Tagger, preprocessor: &Preprocessor, group: &Group) -> Result<Self> {
        let mut ladder = Self::exact(tagger)?;
        let kinds = Compute::faster_kinds(tagger.compute.device, &tagger.architecture)?;
        if !kinds.is_empty() {
            let probe = preprocessor.encode(&PROBE.map(Input::from))?;
            let batch = batch_of(probe.iter().flat_map(|text| &text.windows));
            let (logits, calibration) = watched(|| ladder.exact.calibrate(&batch))?;
            for (kind, rung) in KINDS.iter().zip(&mut ladder.rungs).filter(|(kind, _)| kinds.contains(kind)) {
                let tagger = tagger.for_prediction(*kind, &calibration)?;
                let errors = watched(|| host::download(&tagger.logits(&batch)?.f_sub(&logits)?))?;
                let error = errors.chunks(logits.size()[1] as usize).map(spread).fold(0.0, f32::max);
                tracing::debug!("{kind:?} strays by {error:.3} on the probe");
                let margin = least_margin(tagger.compute).max(PROBE_FACTOR * error);
                *rung = (margin <= WIDEST_MARGIN).then_some(Rung { tagger, margin });
            }
        }
        for rung in &mut ladder.rungs {
            let margins = group.gather(rung.as_ref().map(|rung| rung.margin))?;
            *rung = widest(margins).zip(rung.take()).map(|(margin, rung)| Rung { margin, ..rung });
        }
        Ok(ladder)
    }

    /// The margin of a rung below [`Self::EXACT`], if the ladder has it.
    pub fn margin(&self, rung: usize) -> Option<f32> {
        self.rungs[rung].as_ref().map(|rung| rung.margin)
    }

    /// The probabilities from one of its rungs. Below fp32, some may not be numbers. Collective.
    pub fn read(
        &self,
        rung: usize,
        head: &Head,
        texts: &[&EncodedText],
        readers: &Readers,
    ) -> Result<WordProbabilities> {
        match self.rungs.get(rung) {
            Some(Some(rung)) => unchecked_probabilities(&rung.tagger, head, texts, readers),
            _ => word_probabilities(&self.exact, head, texts, readers),
        }
    }
}

/// The widest of `margins`, unless one is missing.
pub(super) fn widest(margins: impl IntoIterator<Item = Option<f32>>) -> Option<f32> {
    margins.into_iter().fold_options(0.0, f32::max)
}

/// The most that these `changes` to a word's log probabilities change the log odds of any two tags.
pub(super) fn spread(changes: &[f32]) -> f32 {
    let (least, most) = changes.iter().minmax_by(|a, b| a.total_cmp(b)).into_option().unwrap_or((&0.0, &0.0));
    if (most - least).is_nan() { f32::INFINITY } else { most - least }
}

/// A model is sure of most words in the probe, and strays more on those that it is unsure of.
fn least_margin(compute: Compute) -> f32 {
    match (compute.kind, compute.kernels) {
        (Kind::Int8, _) => 1.0,
        (_, Kernels::Native) => 0.125,
        // These round the activations between products too.
        _ => 0.5,
    }
}
