//! The manifest: read, checked and expanded into runs, ensembles and tables.

mod aliases;
mod baseline;
mod data;
mod ensemble;
mod figure;
mod grid;
mod members;
mod named;
mod names;
mod node;
mod one_or_many;
mod read;
mod schema;
mod settings;
mod sources;
mod spec;
mod systems;
mod table;
mod validate;

pub use baseline::Baseline;
pub use data::{DataFiles, Dev, LexiconFile};
pub use figure::{Figure, Matching, Measure, ScoredOn};
pub use members::Rivals;
pub use named::Named;
pub use read::{KeepWeights, Manifest, Overrides};
pub use schema::schema;
pub use settings::{
    FoldBy, Keep, LearningRate, LossOver, Precision, Recipe, Schedule, Settings, Threshold, setting_keys,
};
pub use spec::{EnsembleSpec, Method, Part, RunSpec, Screen, Search};
pub use systems::Systems;
pub use table::{Column, Published, RowSpec, TableSpec};

/// The most runs that one manifest may make.
pub const MOST_RUNS: u32 = 10_000;

/// The most ensembles that one manifest may declare.
pub const MOST_ENSEMBLES: u32 = 1_000;

/// The name of the row in which the lexicon alone finds mentions.
pub const DICTIONARY: &str = "dictionary";
