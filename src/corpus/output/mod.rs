//! Writing documents and predictions.

mod brat;
mod destination;
mod jsonl;
mod other_columns;
mod parquet;
mod table;
mod writer;

pub use destination::{check_not_input, write_to};
pub use writer::Writer;
