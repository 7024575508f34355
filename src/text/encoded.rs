//! A text as a model reads it: windows of subtokens, each tied to its word.

use crate::corpus::CharSpan;

/// A text's words and the windows that cover them.
///
/// Each word that has subtokens is `First` in exactly one window, and the windows' `First` roles
/// come in word order. A word with no subtokens is in no window, and is predicted as outside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EncodedText {
    pub words: Vec<CharSpan>,
    /// Empty when the text has no subtokens.
    pub windows: Vec<Window>,
}

impl EncodedText {
    pub fn subtokens(&self) -> usize {
        self.windows.iter().map(|window| window.ids.len()).sum()
    }

    /// Each word that has subtokens, with their ids.
    pub fn subtokens_by_word(&self) -> impl Iterator<Item = (CharSpan, &[u32])> {
        self.windows.iter().flat_map(move |Window { ids, roles }| {
            roles.iter().enumerate().filter_map(move |(at, &role)| {
                let Role::First(word) = role else { return None };
                let more =
                    roles[at + 1..].iter().take_while(|&&role| role == Role::Continuation(word)).count();
                Some((self.words[word as usize], &ids[at..=at + more]))
            })
        })
    }

    /// The id of each subtoken of each window.
    pub fn ids(&self) -> impl Iterator<Item = usize> {
        self.windows.iter().flat_map(|window| &window.ids).map(|&id| id as usize)
    }
}

/// One sequence for the model, special tokens included, no longer than its limit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub ids: Vec<u32>,
    /// One for each id.
    pub roles: Vec<Role>,
}

/// What a subtoken is to the words of its text, which are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Special,
    /// Part of a word that a neighbouring window tags.
    Context,
    First(u32),
    Continuation(u32),
}
