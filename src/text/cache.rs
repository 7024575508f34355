//! Remembers the subtokens of words across threads and calls, in bounded memory.

use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use foldhash::HashMap;
use foldhash::fast::RandomState;

/// Enough that threads seldom want the same lock.
const SHARDS: usize = 128;
/// The capacity of a hash table of 1,024 slots.
const WORDS_PER_SHARD: usize = 896;
/// In bytes. Longer words seldom come twice.
const LONGEST_WORD: usize = 48;

type Shard = HashMap<Box<str>, Box<[u32]>>;

pub struct WordCache {
    shards: Vec<Mutex<Shard>>,
    hasher: RandomState,
}

impl WordCache {
    pub fn new() -> Self {
        Self { shards: (0..SHARDS).map(|_| Mutex::default()).collect(), hasher: RandomState::default() }
    }

    /// Appends the subtokens of `word` to `ids`, calling `encode` if they are not known.
    pub fn append(
        &self,
        word: &str,
        ids: &mut Vec<u32>,
        encode: impl FnOnce() -> Result<Vec<u32>>,
    ) -> Result<()> {
        let shard = &self.shards[self.hasher.hash_one(word) as usize % SHARDS];
        let lock = || shard.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().get(word) {
            ids.extend_from_slice(known);
            return Ok(());
        }
        let fresh = encode()?;
        ids.extend_from_slice(&fresh);
        if word.len() <= LONGEST_WORD {
            let mut shard = lock();
            // Common words return within a few texts, so a finer eviction policy would gain nothing.
            if shard.len() == WORDS_PER_SHARD {
                shard.clear();
            }
            shard.insert(word.into(), fresh.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_encoded_once_and_the_cache_stays_bounded() {
        let (cache, mut ids) = (WordCache::new(), Vec::new());
        cache.append("advil", &mut ids, || Ok(vec![1, 2])).unwrap();
        cache.append("advil", &mut ids, || panic!("encoded twice")).unwrap();
        assert_eq!(ids, [1, 2, 1, 2]);

        for word in 0..SHARDS * WORDS_PER_SHARD * 5 / 4 {
            cache.append(&word.to_string(), &mut ids, || Ok(Vec::new())).unwrap();
        }
        assert!(cache.shards.iter().all(|shard| shard.lock().unwrap().len() <= WORDS_PER_SHARD));
    }
}
