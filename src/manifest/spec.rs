//! Runs and ensembles as the manifest's grid expands to them. Stored plans hold these.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Settings;

/// One training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    /// Unique in the manifest, and safe as a file name.
    pub name: String,
    pub sweep: String,
    /// The name of the run's cell of the grid, which its fellow folds or bootstraps share.
    pub cell: String,
    /// If the seed is an axis, the name of the cell without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_seeds: Option<String>,
    /// The settings that the sweep varies, in the manifest's order.
    pub axes: Vec<String>,
    pub settings: Settings,
    pub part: Part,
    /// With `init` or `refit`: the names of the runs among which it finds what it starts from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
}

impl RunSpec {
    /// The name that its cell shares with those that differ only in their seed.
    pub fn without_seed(&self) -> &str {
        self.over_seeds.as_ref().unwrap_or(&self.cell)
    }
}

/// The texts that a run trains on, besides the extra corpus. Folds and bootstraps count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The training files.
    Whole,
    /// Train and dev pooled, less this fold.
    Fold(u32),
    /// This resample of the training files.
    Bootstrap(u32),
    /// All of train and dev, as a refit does. It has no validation texts.
    TrainAndDev,
}

impl Part {
    pub fn trains_on_dev(self) -> bool {
        matches!(self, Self::Fold(_) | Self::TrainAndDev)
    }

    pub fn fold(self) -> Option<u32> {
        if let Self::Fold(fold) = self { Some(fold) } else { None }
    }
}

/// An ensemble as the manifest declares it, before its members and weights are chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EnsembleSpec {
    pub name: String,
    /// Run names, in the order of `of` and then of the grid.
    pub runs: Vec<String>,
    /// Of cells that differ only in these settings, the best alone is a member.
    pub best: Vec<String>,
    pub method: Method,
    /// One for each member, where the folds of a cell are one member.
    pub weights: Option<Vec<f64>>,
    pub search: Option<Search>,
    /// With one, this is a cascade.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<Screen>,
}

/// The run that chooses which texts a cascade's members read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    pub run: String,
    /// The least share of mentions on dev that it passes on.
    pub recall: f64,
}

/// How members' predictions are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A weighted mean of word probabilities.
    Weighted,
    /// Their plain mean.
    #[default]
    Mean,
    /// For each text, the set of mentions that most members predict.
    Vote,
}

impl Method {
    /// Whether it averages word probabilities, so that its members need the same words and share a threshold.
    pub fn averages(self) -> bool {
        match self {
            Self::Weighted | Self::Mean => true,
            Self::Vote => false,
        }
    }
}

/// A seeded random search for weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Sets of weights to try.
    #[schemars(range(min = 1, max = 10_000_000))]
    pub trials: u32,
    /// The least weight.
    #[schemars(range(min = 0))]
    pub min: f64,
    /// The greatest weight.
    #[schemars(range(max = 1_000_000), extend("exclusiveMinimum" = 0))]
    pub max: f64,
    /// The gap between weights.
    #[schemars(range(min = 1e-6))]
    pub step: f64,
}

impl Default for Search {
    fn default() -> Self {
        Self { trials: 20_000, min: 0.0, max: 2.0, step: 0.1 }
    }
}
