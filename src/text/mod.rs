//! From a text to words, subtokens and tags, and from tags back to spans of the original text.

mod cache;
mod decoder;
mod dictionary;
mod doubt;
mod encoded;
mod preprocessor;
mod probabilities;
mod rules;
mod subtokens;
mod tags;
mod windows;
mod words;

pub use decoder::{Decoder, Decoding};
pub use dictionary::Dictionary;
pub use encoded::{EncodedText, Role, Window};
pub use preprocessor::Preprocessor;
pub use probabilities::WordProbabilities;
pub use rules::{Cleaning, Splitting, WordRules};
pub use subtokens::Subtokenizer;
pub use tags::{Tag, TagSet};
pub use words::{Input, Splitter, Word};
