//! How a run reads texts while it trains: its validation texts, and the candidates for hard negatives.

use anyhow::Result;
use itertools::Itertools;
use tch::Kind;

use super::Training;
use crate::model::Tagger;
use crate::predict::{Doubt, Head, Ladder, Readers, SecondLook};
use crate::text::{Decoder, EncodedText, WordProbabilities};

/// Fewer subtokens than this are read sooner in fp32 than the faster precisions are prepared.
const LEAST_FOR_LADDER: usize = 1500;

/// Probabilities that give the same decisions as fp32's. In an fp32 run they are fp32's. Collective.
pub(super) fn probabilities(
    (setup, tagger): (&Training, &Tagger),
    texts: &[&EncodedText],
    (decoder, is_in_doubt): (Decoder, Doubt),
    readers: &Readers,
) -> Result<WordProbabilities> {
    let is_few = texts.iter().map(|text| text.subtokens()).sum::<usize>() < LEAST_FOR_LADDER;
    let ladder = match is_few || tagger.compute.kind == Kind::Float {
        true => Ladder::exact(tagger)?,
        false => Ladder::new(tagger, setup.preprocessor)?,
    };
    let head = Head::of(setup.tags).with(decoder);
    let read = |rung, some: &[usize]| {
        ladder.read(rung, &head, &some.iter().map(|&at| texts[at]).collect_vec(), readers)
    };
    SecondLook { margin: &|rung| ladder.margin(rung, readers.group), read: &read, is_in_doubt }
        .probabilities(&Vec::from_iter(0..texts.len()))
}
