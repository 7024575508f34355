//! What the report ranks: settings, by their mean over seeds, folds and bootstraps, so that no lucky run is crowned.

use crate::evaluation::{Results, RunResult, Spread, count_seeds, spread};
use crate::manifest::{Figure, Matching, Measure, ScoredOn};
use crate::report::table::{Cell, Scale};

/// The runs of a cell, with all its seeds.
pub struct Rival<'a> {
    pub name: &'a str,
    pub runs: Vec<&'a RunResult>,
    /// Strict F1 on validation texts, once every run has one.
    f1: Option<Spread>,
}

const F1: Figure = Figure { matching: Matching::Strict, measure: Measure::F1, label: None };

impl<'a> Rival<'a> {
    /// In the order of the sweeps and their grids.
    pub fn all(results: &'a Results) -> Vec<Self> {
        let cells = results.cells_over_seeds().into_iter();
        cells.map(|(name, runs)| Self { name, f1: spread(&runs, ScoredOn::Dev, F1), runs }).collect()
    }

    pub fn mean(&self) -> Option<f64> {
        self.f1.map(|f1| f1.mean)
    }

    /// The mean, with the deviation if there are several seeds.
    pub fn shown(&self) -> String {
        Cell::spread(self.f1, count_seeds(&self.runs) > 1, F1, Scale::USUAL).shown(str::to_owned)
    }
}
