//! Covers a text's subtokens with overlapping windows that are cut at word edges.

use std::iter::repeat_n;
use std::ops::Range;

use super::{Role, Window};

/// Subtokens of context on each side of the words that a window tags, when it has room.
const CONTEXT: usize = 64;

/// The special tokens around every window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecialTokens {
    pub opening: Vec<u32>,
    pub closing: Vec<u32>,
}

impl SpecialTokens {
    pub fn len(&self) -> usize {
        self.opening.len() + self.closing.len()
    }
}

/// The subtokens of one text, end to end.
#[derive(Default)]
pub struct Subtokens {
    pub ids: Vec<u32>,
    /// For each word that has subtokens: its number in the text, and where they end in `ids`.
    words: Vec<(u32, usize)>,
}

impl Subtokens {
    pub fn clear(&mut self) {
        self.ids.clear();
        self.words.clear();
    }

    /// Gives `word` the ids added since the last word. Those past a whole window are dropped: a word
    /// has one tag, which is read at its first subtoken.
    pub fn end_word(&mut self, word: u32, room: usize) {
        let start = self.start(self.words.len());
        self.ids.truncate(start.saturating_add(room));
        if self.ids.len() > start {
            self.words.push((word, self.ids.len()));
        }
    }

    fn start(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |before| self.words[before].1)
    }

    fn count(&self, positions: Range<usize>) -> usize {
        self.start(positions.end) - self.start(positions.start)
    }

    /// How far back from `end` one can go within `budget` subtokens.
    fn reach_back(&self, end: usize, budget: usize) -> usize {
        (0..end).rev().take_while(|&start| self.count(start..end) <= budget).last().unwrap_or(end)
    }

    fn window(&self, seen: Range<usize>, tagged: Range<usize>, special_tokens: &SpecialTokens) -> Window {
        let ids = &self.ids[self.start(seen.start)..self.start(seen.end)];
        let mut roles = Vec::with_capacity(ids.len() + special_tokens.len());
        roles.extend(repeat_n(Role::Special, special_tokens.opening.len()));
        roles.extend(repeat_n(Role::Context, self.count(seen.start..tagged.start)));
        for position in tagged.clone() {
            let word = self.words[position].0;
            roles.push(Role::First(word));
            roles.extend(repeat_n(Role::Continuation(word), self.count(position..position + 1) - 1));
        }
        roles.extend(repeat_n(Role::Context, self.count(tagged.end..seen.end)));
        roles.extend(repeat_n(Role::Special, special_tokens.closing.len()));
        Window { ids: [&special_tokens.opening, ids, &special_tokens.closing].concat(), roles }
    }
}

/// Windows of at most `room` subtokens between their special tokens.
pub fn cover(text: &Subtokens, room: usize, special_tokens: &SpecialTokens) -> Vec<Window> {
    let context = CONTEXT.min(room / 4);
    let words = text.words.len();
    let mut windows = Vec::with_capacity(words.min(1));
    let mut next = 0;
    while next < words {
        let start = text.reach_back(next, context.min(room - text.count(next..next + 1)));
        let limit = text.start(start).saturating_add(room);
        let end = text.words.partition_point(|&(_, end)| end <= limit);
        // The last words are left to the next window, unless the word after them is too long to be context.
        let holds_back = end < words && text.count(end..end + 1) <= context;
        let tagged = if holds_back { text.reach_back(end, context).max(next + 1) } else { end };
        windows.push(text.window(start..end, next..tagged, special_tokens));
        next = tagged;
    }
    windows
}
