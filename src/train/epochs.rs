//! What each epoch trains on: the texts with a mention, some of them augmented, and all or a sample of the rest.

use anyhow::Result;
use foldhash::HashMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use super::augment::{MentionSwapper, can_swap};
use super::sampling::Sampler;
use super::{Example, Training, scoring};
use crate::corpus::Document;
use crate::digest::stream;
use crate::model::Tagger;
use crate::predict::Readers;
use crate::text::{Decoder, EncodedText, WordProbabilities};

/// A negative is hard only if the model gives one of its words more than this probability of being in a mention.
const LEAST_HARDNESS: f32 = 0.05;

/// With more epochs than this, finding which embedding rows they use costs more than training every row.
const MOST_EPOCHS_SCANNED: usize = 50;

/// Makes a run's epochs, which are all of one size.
pub(super) struct Epochs<'a> {
    setup: &'a Training<'a>,
    /// Positions of the examples that every epoch has.
    always: Vec<usize>,
    sampler: Option<Sampler>,
    /// Positions of the examples whose mentions may be swapped.
    swappable: Vec<usize>,
    swapper: MentionSwapper<'a>,
    /// Whether some text came with other words than the rules give it. If none did, the rules split the copies too.
    keeps_words: bool,
}

/// One epoch's texts.
pub(super) struct Epoch<'a> {
    examples: &'a [Example<'a>],
    /// Positions in `examples`.
    order: Vec<usize>,
    copies: Copies,
}

/// The augmented copies that replace some examples, by position.
type Copies = HashMap<usize, (Document, EncodedText)>;

impl<'a> Epochs<'a> {
    pub fn new(setup: &'a Training<'a>) -> Self {
        let Training { examples, settings, .. } = setup;
        let sampler = Sampler::new(examples, setup.base.architecture.vocabulary, settings);
        let always =
            examples.iter().positions(|text| sampler.is_none() || !text.mentions.is_empty()).collect();
        let swappable =
            examples.iter().positions(|text| settings.augment > 0.0 && can_swap(text)).collect_vec();
        // A run's id includes the lexicon only on this condition.
        let lexicon = setup.lexicon.filter(|_| settings.uses_lexicon());
        let swapper = MentionSwapper::new(swappable.iter().map(|&at| examples[at]), lexicon, settings);
        let splitter = setup.preprocessor.splitter();
        let keeps_words =
            !swappable.is_empty() && examples.iter().any(|text| splitter.disagrees_with(text.source));
        Self { setup, always, sampler, swappable, swapper, keeps_words }
    }

    /// The texts in each epoch.
    pub fn size(&self) -> usize {
        self.always.len() + self.sampler.as_ref().map_or(0, |sampler| sampler.size)
    }

    /// About how many subtokens an epoch trains on, and how many it reads to choose its negatives.
    pub fn subtokens(&self) -> [usize; 2] {
        let count =
            |texts: &[usize]| texts.iter().map(|&at| self.setup.examples[at].text.subtokens()).sum::<usize>();
        let mined = if self.setup.settings.mining > 1.0 { count(&self.candidates(1)) } else { 0 };
        [count(&self.always) + count(&self.candidates(0)), mined]
    }

    /// Whether any of this many epochs can hold each subtoken.
    pub fn subtokens_read(&self, epochs: usize) -> Result<Vec<bool>> {
        let epochs = if self.sampler.is_some() || !self.swappable.is_empty() { epochs } else { 0 };
        let mut read = vec![epochs > MOST_EPOCHS_SCANNED; self.setup.base.architecture.vocabulary];
        let mut mark = |text: &EncodedText| text.ids().for_each(|id| read[id] = true);
        self.always.iter().for_each(|&at| mark(self.setup.examples[at].text));
        for epoch in 0..epochs.min(MOST_EPOCHS_SCANNED) {
            self.candidates(epoch).into_iter().for_each(|at| mark(self.setup.examples[at].text));
            self.copies(epoch)?.values().for_each(|(_, text)| mark(text));
        }
        Ok(read)
    }

    /// The positions of the negatives that `epoch` trains on: the hardest of its candidates. Collective.
    pub fn sample(&self, epoch: usize, tagger: &Tagger, readers: &Readers) -> Result<Vec<usize>> {
        let (Some(sampler), candidates) = (&self.sampler, self.candidates(epoch)) else {
            return Ok(Vec::new());
        };
        if candidates.len() == sampler.size {
            return Ok(candidates);
        }
        let texts = candidates.iter().map(|&at| self.setup.examples[at].text).collect_vec();
        let may_be_hard = |found: &WordProbabilities, text, margin| {
            found.mention_probability_within(text, margin)[1] > LEAST_HARDNESS
        };
        let found = scoring::probabilities(
            (self.setup, tagger),
            &texts,
            (Decoder::default(), &may_be_hard),
            readers,
        )?;
        // The sort is stable, so the texts that the model is sure of stay in the order drawn.
        let hardness = (0..texts.len()).map(|text| found.mention_probability(text).max(LEAST_HARDNESS));
        let hardest = hardness.zip(candidates).sorted_by(|a, b| b.0.total_cmp(&a.0));
        Ok(hardest.take(sampler.size).map(|(_, at)| at).collect())
    }

    /// The negatives to mine among. An untrained model cannot rank them, so the first epoch draws only what it needs.
    fn candidates(&self, epoch: usize) -> Vec<usize> {
        let times = if epoch == 0 { 1.0 } else { self.setup.settings.mining };
        let draw = |sampler: &Sampler| sampler.draw(epoch, (sampler.size as f64 * times) as usize);
        self.sampler.as_ref().map(draw).unwrap_or_default()
    }

    fn copies(&self, epoch: usize) -> Result<Copies> {
        let (Training { settings, examples, preprocessor, .. }, mut copies) = (self.setup, Copies::default());
        let mut random = stream(("augment", settings.seed, epoch));
        for &at in &self.swappable {
            if random.random_bool(settings.augment) {
                let mut copy = self.swapper.copy(&examples[at], &mut random);
                copy.words.take_if(|_| !self.keeps_words);
                let encoded = preprocessor.encode(&[&copy])?.remove(0);
                copies.insert(at, (copy, encoded));
            }
        }
        Ok(copies)
    }

    /// The epoch of this number, in an order that depends on nothing but it and the seed.
    pub fn shuffled(&self, epoch: usize, sample: &[usize]) -> Result<Epoch<'a>> {
        let mut order = self.always.iter().chain(sample).copied().sorted().collect_vec();
        order.shuffle(&mut stream(("order", self.setup.settings.seed, epoch)));
        Ok(Epoch { examples: &self.setup.examples, order, copies: self.copies(epoch)? })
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
