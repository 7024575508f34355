//! Containers: a file's bytes as lines, rows of cells or objects, one at a time and in bounded memory.

mod background;
pub mod cells;
mod counted;
pub mod delimited;
pub mod header;
pub mod json;
pub mod lines;
pub mod literal;
pub mod parquet;
pub mod rows;
pub mod xlsx;
pub mod xml;
