//! Model selection: which runs halving keeps, and which members, weights and thresholds ensembles get.
//!
//! Every choice is a function of the store, and goes by held-out texts alone.

mod best;
mod fit;
mod halving;
mod rows;
mod selector;
mod state;
mod stored;

pub use fit::Fit;
pub use halving::Allowance;
pub use rows::Row;
pub use selector::Selector;
pub use state::{RunState, Stage};
pub use stored::{Answers, StoredEnsemble};
