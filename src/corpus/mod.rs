//! Documents, and the file formats they come in.
//!
//! Each format's parser turns a file into records. [`read`] merges them into a checked corpus, and
//! [`stream`] hands them on one at a time. `docs/formats.md` has the rules.

mod brat;
mod cells;
mod columns;
mod conll;
mod copies;
mod detect;
mod document;
mod format;
mod jsonl;
mod lexicon;
mod lines;
mod names;
mod offsets;
mod options;
mod output;
mod plain;
mod read;
mod record;
mod spreadsheet;
mod stats;
mod stream;
mod table;
mod writer;

pub use copies::copy_key;
pub use document::{CharSpan, Corpus, DRUG, Document, Mention, texts_of};
pub use format::Format;
pub use lexicon::{Lexicon, NFC};
pub use lines::{MOST_LINE_BYTES, is_standard_stream};
pub use options::{OffsetUnit, ReadOptions};
pub use output::{check_not_input, write_to};
pub use read::{NoteCount, read, read_noting};
pub use record::{MOST_TEXT_CHARS, Note, check_length};
pub use stats::{repeated_texts, shared_texts};
pub use stream::{Posts, count_posts, stream};
pub use writer::Writer;
