//! Keeps text from running as a formula in the CSV files that medspan writes.
//!
//! Such a cell gets a leading apostrophe, which offsets count, so the file is consistent for any
//! reader. medspan knows its own files by their header and takes the apostrophe off again.

use std::borrow::Cow;

pub(super) const HEADER: [&str; 8] = ["id", "user_id", "created_at", "text", "start", "end", "span", "label"];

/// Predictions have this column next, and then the other columns of their input.
pub(super) const CONFIDENCE: &str = "confidence";

pub(super) fn is_own_header<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.by_ref().take(HEADER.len()).eq(HEADER) && names.next().is_none_or(|name| name == CONFIDENCE)
}

/// Apostrophes are skipped so that a cell which already looks guarded is guarded again.
fn needs_guard(cell: &str) -> bool {
    cell != "-" && cell.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

pub(super) fn guard(cell: &str) -> Cow<'_, str> {
    if needs_guard(cell) { format!("'{cell}").into() } else { cell.into() }
}

pub(super) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}
