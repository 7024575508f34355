//! The two shapes of labelled data, a text with offsets and words with tags, as mentions.

pub mod annotators;
pub mod counting;
mod names;
pub mod offsets;
pub mod sentences;
pub mod spans;
pub mod tags;
pub mod votes;
pub mod word_columns;
