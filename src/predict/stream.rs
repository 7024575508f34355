//! Prediction over any number of posts, in order and in constant memory, spread over a group.

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::Model;
use crate::cluster::Group;
use crate::corpus::Document;
use crate::text::Input;

/// What one rank takes at a time, in bytes of text with an allowance for each post.
const CPU_CHUNK_BYTES: usize = 1 << 17;
const GPU_CHUNK_BYTES: usize = 1 << 19;
const BYTES_PER_POST: usize = 128;

/// A chunk also ends once the other columns of its posts take this much memory.
const MOST_OTHER_BYTES: usize = 32 << 20;

/// A cascade takes this many times more, so that the few texts that pass its screen fill batches.
const CASCADE_CHUNKS: usize = 8;

impl Model {
    /// Gives `take` each post with its mentions, and their confidences. Collective.
    ///
    /// Only the group's leader reads `posts` and calls `take`. Chunks do not depend on the number of
    /// ranks, so neither do batches, nor the rounding in them.
    pub(crate) fn predict_stream(
        &self,
        group: &Group,
        posts: impl Iterator<Item = Result<Document>>,
        mut take: impl FnMut(&Document, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let budget = if self.device.is_cuda() { GPU_CHUNK_BYTES } else { CPU_CHUNK_BYTES };
        let budget = budget * if self.is_cascade() { CASCADE_CHUNKS } else { 1 };
        let mut posts = posts.fuse();
        loop {
            let mut chunks: Vec<Vec<Document>> = Vec::new();
            let is_over = group.lead(|| {
                chunks = (0..group.size()).map(|_| next_chunk(&mut posts, budget)).try_collect()?;
                Ok(chunks[0].is_empty())
            })?;
            if is_over {
                return Ok(());
            }
            let texts_of = |chunk: &Vec<Document>| {
                chunk.iter().map(|post| (post.text.clone(), post.words.clone())).collect_vec()
            };
            let texts = group.scatter(chunks.iter().map(texts_of).collect())?;
            let inputs = texts.iter().map(|(text, words)| Input { text, words: words.as_deref() });
            let found = group.gather(self.predict_inputs(&inputs.collect_vec())?)?;
            group.lead(|| {
                for (mut post, found) in chunks.into_iter().flatten().zip(found.into_iter().flatten()) {
                    let confidences: Vec<f32>;
                    (post.mentions, confidences) = found.into_iter().unzip();
                    take(&post, &confidences)?;
                }
                Ok(())
            })?;
        }
    }
}

fn next_chunk(posts: &mut impl Iterator<Item = Result<Document>>, budget: usize) -> Result<Vec<Document>> {
    let (mut chunk, mut bytes, mut other_bytes) = (Vec::new(), 0, 0);
    while bytes < budget
        && other_bytes < MOST_OTHER_BYTES
        && let Some(post) = posts.next().transpose()?
    {
        let carried = [&post.user, &post.created_at].into_iter().flatten().chain([&post.id, &post.text]);
        bytes += carried.map(String::len).sum::<usize>() + BYTES_PER_POST;
        other_bytes += post.other_columns.iter().map(|(name, value)| name.len() + size(value)).sum::<usize>();
        chunk.push(post);
    }
    Ok(chunk)
}

fn size(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + size(value)).sum(),
        _ => 0,
    };
    size_of::<Value>() + inside
}
