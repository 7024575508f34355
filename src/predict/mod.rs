//! The one path from texts to mentions, for dev scores, tables and users' own posts alike.

mod card;
mod head;
mod ladder;
mod model;
mod second_look;
mod stream;
mod words;

pub use card::{Card, SCREEN};
pub use head::Head;
pub use ladder::Ladder;
pub use model::{Device, Model, load_tagger};
pub use second_look::{Doubt, SecondLook};
pub use words::{Readers, Stopped, word_probabilities};
