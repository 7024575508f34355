//! Documents, and the file formats they come in.
//!
//! A file is read in three steps. `input` turns its bytes into lines, rows or objects. `layout` finds
//! the posts in those, and `labels` turns their offsets or tags into mentions. [`read`] then merges the
//! records into a checked corpus, and [`stream`] hands them on one at a time. `docs/formats.md` has the rules.

mod columns;
mod copies;
mod detect;
mod document;
mod format;
mod input;
mod label_map;
mod labels;
mod layout;
mod lexicon;
mod merge;
mod options;
mod output;
mod read;
mod record;
mod schema;
mod spreadsheet;
mod stats;
mod stream;

pub use copies::copy_key;
pub use document::{CharSpan, Corpus, DRUG, Document, Mention, texts_of};
pub use format::Format;
pub use input::lines::{MOST_LINE_BYTES, is_standard_stream};
pub use label_map::LabelMap;
pub use lexicon::{Lexicon, NFC};
pub use merge::NoteCount;
pub use options::{NameOrNumber, OffsetUnit, ReadOptions};
pub use output::{Writer, check_not_input, write_to};
pub use read::{read, read_noting};
pub use record::{MOST_TEXT_CHARS, Note, check_length};
pub use schema::Schema;
pub use stats::{repeated_texts, shared_texts};
pub use stream::{Posts, Survey, stream, survey};
