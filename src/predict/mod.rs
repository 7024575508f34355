//! The one path from texts to mentions, for dev scores, tables and users' own posts alike.

mod card;
mod head;
mod model;
mod stream;
mod words;

pub use card::{Card, SCREEN};
pub use head::Head;
pub use model::{Device, Model, load_tagger};
pub use words::word_probabilities;
