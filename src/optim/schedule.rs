//! The learning rate at each step: a warm-up, then a line down to zero.

use crate::manifest::{Schedule, Settings};

#[derive(Clone, Copy, Debug)]
pub struct LearningRates {
    peak: f64,
    schedule: Schedule,
    warmup: f64,
    steps: f64,
}

impl LearningRates {
    pub fn new(settings: &Settings, steps: usize) -> Self {
        let steps = steps as f64;
        let warmup = match settings.schedule {
            _ if settings.warmup >= 1.0 => settings.warmup,
            Schedule::Linear => (settings.warmup * steps).ceil(),
            Schedule::Annealing => (settings.warmup * steps).floor(),
        };
        Self { peak: settings.learning_rate.planned(), schedule: settings.schedule, warmup, steps }
    }

    /// Steps count from 0.
    pub fn at(&self, step: usize) -> f64 {
        let Self { peak, schedule, warmup, steps } = *self;
        let step = step as f64;
        peak * match schedule {
            _ if step >= warmup => (steps - step) / (steps - warmup),
            Schedule::Linear => step / warmup,
            Schedule::Annealing => (step + 1.0) / (warmup + 1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Recipe;

    fn shares(recipe: Recipe, steps: usize, at: [usize; 4]) -> [f64; 4] {
        let rates = LearningRates::new(&Settings { learning_rate: 1.0.into(), ..recipe.settings() }, steps);
        at.map(|step| rates.at(step))
    }

    #[test]
    fn each_recipe_follows_its_toolkit() {
        assert_eq!(shares(Recipe::Default, 25, [0, 1, 3, 24]), [0.0, 1.0 / 3.0, 1.0, 1.0 / 22.0]);
        assert_eq!(shares(Recipe::Nvidia, 25, [0, 1, 2, 24]), [1.0 / 3.0, 2.0 / 3.0, 1.0, 1.0 / 23.0]);
        assert_eq!(shares(Recipe::Michigan, 1000, [0, 250, 500, 750]), [0.0, 0.5, 1.0, 0.5]);
        assert_eq!(shares(Recipe::Michigan, 101, [0, 25, 50, 100]), [0.0, 0.05, 0.1, 0.2]);
    }
}
