//! How much of a run is done, counting its steps, its reading of dev and of candidates, and its final predictions.

use tch::Kind;

use super::Training;
use super::epochs::Epochs;
use crate::model::Compute;
use crate::store::{Activity, TrainingState};

/// In units of one subtoken's forward pass in the precision of training.
pub(super) struct Workload {
    step: f64,
    scoring: f64,
    mining: f64,
    /// What scoring or mining costs for each subtoken.
    reading: f64,
    steps_per_epoch: usize,
    pub total: f64,
}

impl Workload {
    pub fn new(
        setup: &Training,
        epochs: &Epochs,
        compute: Compute,
        [steps_per_epoch, steps]: [usize; 2],
    ) -> Self {
        // A run in 16 bits reads in a faster precision still, but stores probabilities in fp32.
        let (reading, predicting) = match (compute.kind, compute.device.is_cuda()) {
            (Kind::Float, _) => (1.0, 1.0),
            (_, false) => (0.7, 1.8),
            (_, true) => (1.5, 8.0),
        };
        let [trained, mined] = epochs.subtokens().map(|subtokens| subtokens as f64);
        let validation =
            setup.validation.iter().map(|example| example.text.subtokens()).sum::<usize>() as f64;
        // The backward pass takes twice the forward, and the optimiser about half.
        let step = 3.5 * trained / steps_per_epoch as f64;
        let mut all = Self {
            step,
            scoring: reading * validation,
            mining: reading * mined,
            reading,
            steps_per_epoch,
            total: 0.0,
        };
        let predicted =
            setup.predicted_subtokens as f64 + if compute.kind == Kind::Float { 0.0 } else { validation };
        all.total = all.after(steps, setup.settings.epochs as usize) + predicting * predicted;
        all
    }

    fn after(&self, steps: usize, evaluations: usize) -> f64 {
        let mined = steps.div_ceil(self.steps_per_epoch).saturating_sub(1);
        steps as f64 * self.step + evaluations as f64 * self.scoring + mined as f64 * self.mining
    }

    /// The work up to `state`, and then of reading `subtokens` for `activity`.
    pub fn done(&self, state: &TrainingState, activity: Activity, subtokens: usize) -> f64 {
        let most = if activity == Activity::Mining { self.mining } else { self.scoring };
        self.after(state.step, state.epochs.len()) + most.min(self.reading * subtokens as f64)
    }
}
