//! Where each tool and corpus keeps its texts and labels.

mod annotations;
pub mod brat;
pub mod conll;
mod label_studio;
mod lists;
pub mod object;
mod passages;
pub mod plain;
pub mod pubtator;
mod span_list;
pub mod table;
mod tag_list;
mod word_rows;
