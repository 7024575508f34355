//! The manifest: read, checked and expanded into runs, ensembles and tables.

mod built_on;
mod data;
mod ensemble;
mod grid;
mod members;
mod names;
mod node;
mod read;
mod schema;
mod settings;
mod spec;
mod table;
mod validate;

pub use built_on::Systems;
pub use data::{Data, LexiconFile};
pub use members::{Candidate, Slot};
pub use read::{Manifest, Overrides};
pub use schema::{schema, setting_keys};
pub use settings::{FoldBy, Keep, LossOver, Precision, Recipe, Schedule, Settings, Threshold};
pub use spec::{EnsembleSpec, Method, Part, RunSpec, Screen, Search};
pub use table::{Column, Matching, Measure, Published, RowSpec, ScoredOn, TableSpec};

/// The most runs that one manifest may make.
pub const MOST_RUNS: u32 = 10_000;

/// The most ensembles that one manifest may declare.
pub const MOST_ENSEMBLES: u32 = 1_000;

/// The name of the row in which the lexicon alone finds mentions.
pub const DICTIONARY: &str = "dictionary";
