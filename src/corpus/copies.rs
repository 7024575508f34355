//! Which posts are copies of one another.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::Document;

/// The same for texts that differ only in case, spacing, a retweet mark, handles or links.
///
/// `None` if nothing else is left of the text. At 64 bits, a chance match among millions is negligible.
pub fn copy_key(document: &Document) -> Option<u64> {
    let (text, mut kept) = (document.text.to_lowercase(), String::new());
    for word in text.split_whitespace() {
        let word = without_handle(without_link(word));
        if !(kept.is_empty() && word.trim_matches(|c: char| !c.is_alphanumeric()) == "rt") {
            // A retweet has a colon after its handle.
            kept.extend(word.split(':'));
        }
    }
    (!kept.is_empty()).then(|| FixedState::default().hash_one(kept))
}

fn without_link(word: &str) -> &str {
    if !word.contains(['/', '.']) {
        return if word == "httpurl" { "" } else { word };
    }
    let starts = ["http://", "https://", "www.", "pic.twitter.com/", "t.co/", "bit.ly/"];
    &word[..starts.iter().filter_map(|start| word.find(start)).min().unwrap_or(word.len())]
}

fn without_handle(word: &str) -> &str {
    match word.trim_start_matches(['.', '"', '“', '(']).strip_prefix('@') {
        Some(rest) => rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_'),
        None => word,
    }
}
