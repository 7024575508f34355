//! What each epoch trains on: the texts with a mention, some with other names in them, and some or all of the rest.

use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use super::augment::{Swaps, can_swap};
use super::sampling::Sampler;
use super::{Example, Job};
use crate::corpus::Document;
use crate::digest::stream;
use crate::model::Tagger;
use crate::predict::{Head, word_probabilities};
use crate::text::EncodedText;

/// A model has some doubt about a text if it gives one of its words this chance of being in a mention.
const DOUBT: f32 = 0.05;

/// Past this many epochs, finding the subtokens that they hold costs more than training them all.
const MOST_FORESEEN: u32 = 50;

/// Makes a run's epochs, which are all of one size.
pub(super) struct Epochs<'a> {
    job: &'a Job<'a>,
    /// Positions of the examples that every epoch has.
    always: Vec<usize>,
    sampler: Option<Sampler>,
    /// Positions of the examples whose mentions may be swapped.
    swappable: Vec<usize>,
    swaps: Swaps<'a>,
}

/// One epoch's texts.
pub(super) struct Epoch<'a> {
    examples: &'a [Example<'a>],
    /// Positions in those.
    order: Vec<usize>,
    copies: Copies,
}

/// What stands in for the example at each of some positions.
type Copies = HashMap<usize, (Document, EncodedText)>;

impl<'a> Epochs<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        let Job { training, settings, .. } = job;
        let sampler = Sampler::new(training, job.base.architecture.vocabulary, settings);
        let always =
            training.iter().positions(|text| sampler.is_none() || !text.mentions.is_empty()).collect();
        let swappable =
            training.iter().positions(|text| settings.augment > 0.0 && can_swap(text)).collect_vec();
        // The lexicon is in the run's id on this condition.
        let lexicon = job.lexicon.filter(|_| settings.uses_lexicon());
        let swaps = Swaps::new(swappable.iter().map(|&at| training[at]), lexicon, settings);
        Self { job, always, sampler, swappable, swaps }
    }

    /// The texts in each epoch.
    pub fn size(&self) -> usize {
        self.always.len() + self.sampler.as_ref().map_or(0, |sampler| sampler.size)
    }

    /// Whether any epoch can hold each subtoken.
    pub fn subtokens_read(&self) -> Result<Vec<bool>> {
        let epochs =
            if self.sampler.is_some() || !self.swappable.is_empty() { self.job.settings.epochs } else { 0 };
        let mut read = vec![epochs > MOST_FORESEEN; self.job.base.architecture.vocabulary];
        let mut mark = |text: &EncodedText| text.ids().for_each(|id| read[id] = true);
        self.always.iter().for_each(|&at| mark(self.job.training[at].text));
        for epoch in 0..epochs.min(MOST_FORESEEN) as usize {
            self.candidates(epoch).into_iter().for_each(|at| mark(self.job.training[at].text));
            self.copies(epoch)?.values().for_each(|(_, text)| mark(text));
        }
        Ok(read)
    }

    /// The positions of the texts without a mention that `epoch` takes. Collective.
    pub fn sample(&self, epoch: usize, tagger: &Tagger) -> Result<Vec<usize>> {
        let (Some(sampler), candidates) = (&self.sampler, self.candidates(epoch)) else {
            return Ok(Vec::new());
        };
        if candidates.len() == sampler.size {
            return Ok(candidates);
        }
        let texts = candidates.iter().map(|&at| self.job.training[at].text).collect_vec();
        let found = word_probabilities(tagger, &Head::of(self.job.tags), &texts, &self.job.exchange.group)?;
        // The sort is stable, so the texts that the model is sure of stay in the order drawn.
        let alarms = (0..texts.len()).map(|text| found.alarm(text).max(DOUBT));
        let hardest = alarms.zip(candidates).sorted_by(|a, b| b.0.total_cmp(&a.0));
        Ok(hardest.take(sampler.size).map(|(_, at)| at).collect())
    }

    /// An untrained model has no opinion, so the first epoch takes all its candidates.
    fn candidates(&self, epoch: usize) -> Vec<usize> {
        let times = if epoch == 0 { 1.0 } else { self.job.settings.mining };
        let draw = |sampler: &Sampler| sampler.draw(epoch, (sampler.size as f64 * times) as usize);
        self.sampler.as_ref().map(draw).unwrap_or_default()
    }

    fn copies(&self, epoch: usize) -> Result<Copies> {
        let (Job { settings, training, encoder, .. }, mut copies) = (self.job, Copies::default());
        let mut random = stream(("augment", settings.seed, epoch));
        for &at in &self.swappable {
            if random.random_bool(settings.augment) {
                let copy = self.swaps.copy(&training[at], &mut random);
                let encoded = encoder.encode(&[&copy.text])?.remove(0);
                copies.insert(at, (copy, encoded));
            }
        }
        Ok(copies)
    }

    /// The epoch of this number, in an order that depends on nothing but it and the seed.
    pub fn deal(&self, epoch: usize, sample: &[usize]) -> Result<Epoch<'a>> {
        let mut order = self.always.iter().chain(sample).copied().sorted().collect_vec();
        order.shuffle(&mut stream(("order", self.job.settings.seed, epoch)));
        Ok(Epoch { examples: &self.job.training, order, copies: self.copies(epoch)? })
    }
}

impl Epoch<'_> {
    /// The texts of the batch at `position`.
    pub fn batch(&self, position: usize, size: usize) -> impl Iterator<Item = Example<'_>> {
        let batch = self.order.chunks(size).nth(position).expect("an epoch has this batch");
        batch.iter().map(|at| {
            self.copies.get(at).map_or(self.examples[*at], |(copy, text)| Example::labelled(copy, text))
        })
    }
}
