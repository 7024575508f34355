//! Word probabilities from a tagger, with the work spread over a group.

use anyhow::Result;
use tch::Tensor;

use super::Head;
use crate::cluster::{Group, GroupError, watched};
use crate::model::{Batch, Sequence, Tagger, cut_to_budget, smaller_budget};
use crate::text::{EncodedText, Role, Tag, Window, WordProbabilities};
use crate::torch::{self, host};

/// Batches that a GPU may run ahead of the host's reading of their results.
const IN_FLIGHT: usize = 16;

/// In int8 or bf16 a CPU takes this many subtokens at once, and each thread a part of them within these sizes.
const SHARED_OUT: usize = 8192;
const PER_THREAD: [usize; 2] = [96, 288];

/// The ranks that read some texts together.
pub struct Readers<'a> {
    pub group: &'a Group,
    /// Told on every rank, between rounds of batches, how many more subtokens are read. It may return [`Stopped`].
    pub watch: &'a dyn Fn(usize) -> Result<()>,
}

/// The whole group has been asked to stop.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub struct Stopped;

/// The probabilities of each word's first subtoken. Collective: every rank gets them all.
pub fn word_probabilities(
    tagger: &Tagger,
    head: &Head,
    texts: &[&EncodedText],
    readers: &Readers,
) -> Result<WordProbabilities> {
    let found = unchecked_probabilities(tagger, head, texts, readers)?;
    if found.values.iter().any(|value| value.is_nan()) {
        return Err(GroupError("the model's outputs are not finite".into()).into());
    }
    Ok(found)
}

/// [`word_probabilities`], of which some may not be numbers.
pub(super) fn unchecked_probabilities(
    tagger: &Tagger,
    head: &Head,
    texts: &[&EncodedText],
    Readers { group, watch }: &Readers,
) -> Result<WordProbabilities> {
    let mut result = WordProbabilities { decoder: head.decoder, ..WordProbabilities::new(head.tags.clone()) };
    // Each window, with the number of words in the texts before its own.
    let mut windows: Vec<(usize, &Window)> = Vec::new();
    for text in texts {
        windows.extend(text.windows.iter().map(|window| (result.words.len(), window)));
        result.words.extend(&text.words);
        result.bounds.push(result.words.len().try_into()?);
    }
    windows.sort_by_key(|(_, window)| window.ids.len());
    // Ranks must cut alike, so this is not the budget that one of them may have lowered.
    let budget = if tagger.is_prepared() { SHARED_OUT } else { tagger.compute.token_budget() };
    let batches = cut_to_budget(&windows, length, budget);
    let round = group.size() * if tagger.compute.device.is_cuda() { IN_FLIGHT } else { 1 };

    // Each word is written by one rank and zero on the others, so their sum is exact.
    let width = head.tags.count();
    result.values = vec![0.0; result.words.len() * width];
    let mut read = None;
    for batches in batches.chunks(round) {
        read.replace(batches.iter().copied().flatten().map(length).sum()).map(watch).transpose()?;
        let batches: Vec<_> = batches.iter().copied().skip(group.rank()).step_by(group.size()).collect();
        if batches.is_empty() {
            continue;
        }
        let queued: Vec<Tensor> =
            batches.iter().map(|batch| within_memory(tagger, batch)).collect::<Result<_>>()?;
        let outputs = watched(|| host::download(&Tensor::f_cat(&queued, 0)?))?;
        let words = batches.iter().copied().flatten().flat_map(|(before, window)| {
            window.roles.iter().filter_map(move |role| {
                if let Role::First(word) = role { Some(before + *word as usize) } else { None }
            })
        });
        for (word, outputs) in words.zip(outputs.chunks_exact(head.outputs.len())) {
            for (tag, &output) in head.outputs.iter().zip(outputs) {
                // Where outputs share a tag, the larger keeps the likeliest tag the likeliest.
                let value = &mut result.values[word * width + tag.index()];
                *value = if *value > output { *value } else { output };
            }
        }
    }
    group.sum(&mut result.values);
    for word in result.values.chunks_exact_mut(width).filter(|word| word.iter().all(|&value| value == 0.0)) {
        word[Tag::OUTSIDE.index()] = 1.0;
    }
    Ok(result)
}

fn length((_, window): &(usize, &Window)) -> usize {
    window.ids.len()
}

/// [`first_subtokens`] in parts that fit the tagger's budget, which it lowers until they fit the device.
pub(super) fn within_memory(tagger: &Tagger, windows: &[(usize, &Window)]) -> Result<Tensor> {
    loop {
        let budget = tagger.token_budget.get();
        let outputs = in_parts(tagger, windows, budget);
        match (outputs, smaller_budget(windows, length, budget)) {
            (Err(error), Some(smaller)) if torch::is_out_of_memory(&error) => {
                tracing::warn!("out of memory; predicting {smaller} subtokens at a time");
                tagger.token_budget.set(smaller);
                torch::cuda::release_memory(tagger.compute.device)?;
            }
            (outputs, _) => return Ok(Tensor::f_cat(&outputs?, 0)?),
        }
    }
}

/// Threads that each read parts of their own never wait for one another, and keep their activations in their own caches.
fn in_parts(tagger: &Tagger, windows: &[(usize, &Window)], budget: usize) -> Result<Vec<Tensor>> {
    let (threads, [least, most]) = (host::threads(), PER_THREAD);
    let share = windows.iter().map(length).sum::<usize>() / threads;
    if !tagger.is_prepared() || share < least || windows.len() < 4 * threads {
        let parts = cut_to_budget(windows, length, budget).into_iter();
        return parts.map(|part| watched(|| first_subtokens(tagger, part))).collect();
    }
    let parts = cut_to_budget(windows, length, (share / share.div_ceil(most)).min(budget));
    let mut outputs = Vec::from_iter(parts.iter().map(|_| Tensor::new()));
    // The longest windows go first, so that the threads end together.
    let work = Vec::from_iter(parts.into_iter().zip(&mut outputs).rev().map(|part| (tagger.share(), part)));
    watched(|| {
        host::try_for_each(work.into_iter(), |(): &mut (), (tagger, (part, output))| {
            first_subtokens(&tagger, part).map(|found| *output = found)
        })
    })?;
    Ok(outputs)
}

fn first_subtokens(tagger: &Tagger, windows: &[(usize, &Window)]) -> Result<Tensor> {
    Ok(tagger.logits(&batch_of(windows.iter().map(|(_, window)| *window)))?.f_softmax(1, None)?)
}

/// A batch that asks for the logits of each word's first subtoken.
pub(super) fn batch_of<'a>(windows: impl Iterator<Item = &'a Window>) -> Batch {
    let label = |role: &Role| matches!(role, Role::First(_)).then_some(Tag::OUTSIDE);
    Batch::of(windows.map(|window| Sequence {
        ids: &window.ids,
        labels: window.roles.iter().map(label).collect(),
        targets: Vec::new(),
    }))
}
