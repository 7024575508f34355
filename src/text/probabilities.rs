//! What a model says of a list of texts: a probability for each tag of each word.

use std::ops::Range;

use super::{Decoder, Tag, TagSet};
use crate::corpus::{CharSpan, Mention};

/// Words of all texts end to end. Ensembles, scores and tables need nothing else from a model.
#[derive(Clone, Debug, PartialEq)]
pub struct WordProbabilities {
    pub tags: TagSet,
    /// Where each text's words start, and after them the number of words.
    pub bounds: Vec<u32>,
    pub words: Vec<CharSpan>,
    /// One row of `tags.count()` for each word.
    pub values: Vec<f32>,
    /// How the model turns them into mentions.
    pub decoder: Decoder,
}

impl WordProbabilities {
    pub fn new(tags: TagSet) -> Self {
        Self { tags, bounds: vec![0], words: Vec::new(), values: Vec::new(), decoder: Decoder::default() }
    }

    /// Appends a text.
    pub fn push(&mut self, words: &[CharSpan], values: &[f32]) {
        assert_eq!(values.len(), words.len() * self.tags.count());
        self.words.extend_from_slice(words);
        self.values.extend_from_slice(values);
        self.bounds.push(self.words.len() as u32);
    }

    /// Those of the texts at these positions.
    pub fn select(&self, texts: &[usize]) -> Self {
        let mut selected = Self { decoder: self.decoder, ..Self::new(self.tags.clone()) };
        texts.iter().for_each(|&text| selected.push(self.words_of(text), self.values_of(text)));
        selected
    }

    /// The same probabilities for other `tags`. A label that these lack has none, and one that `tags` lack counts as O.
    pub fn for_tags(self, tags: &TagSet) -> Self {
        if self.tags == *tags {
            return self;
        }
        let names = tags.names();
        let places = self.tags.names().into_iter().map(|own| names.iter().position(|name| *name == own));
        let places: Vec<usize> = places.map(|place| place.unwrap_or(Tag::OUTSIDE.index())).collect();
        let mut values = vec![0.0; self.words.len() * names.len()];
        for (new, old) in values.chunks_exact_mut(names.len()).zip(self.values.chunks_exact(places.len())) {
            places.iter().zip(old).for_each(|(&place, value)| new[place] += value);
        }
        Self { tags: tags.clone(), values, ..self }
    }

    pub fn texts(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn word_range(&self, text: usize) -> Range<usize> {
        self.bounds[text] as usize..self.bounds[text + 1] as usize
    }

    pub fn words_of(&self, text: usize) -> &[CharSpan] {
        &self.words[self.word_range(text)]
    }

    pub fn values_of(&self, text: usize) -> &[f32] {
        let (words, width) = (self.word_range(text), self.tags.count());
        &self.values[words.start * width..words.end * width]
    }

    /// The tags that the decoder gives a text.
    pub fn tags_of(&self, text: usize) -> Vec<Tag> {
        let mut tags = Vec::new();
        self.decoder.tag(self.values_of(text), self.tags.count(), &mut tags);
        tags
    }

    /// The greatest probability that a word of a text is in a mention.
    pub fn mention_probability(&self, text: usize) -> f32 {
        let words = self.values_of(text).chunks_exact(self.tags.count());
        words.map(|word| word[1..].iter().sum()).fold(0.0, f32::max)
    }

    /// The mean probability of `tag` over the words of a text that `span` touches, or 0 if it touches none.
    pub fn mean_probability(&self, text: usize, span: CharSpan, tag: Tag) -> f32 {
        let words = self.words_of(text).iter().zip(self.values_of(text).chunks_exact(self.tags.count()));
        let touched = words.filter(|(word, _)| word.start < span.end && span.start < word.end);
        touched.clone().map(|(_, values)| values[tag.index()]).sum::<f32>() / touched.count().max(1) as f32
    }

    pub fn mentions_of(&self, text: usize) -> Vec<Mention> {
        self.tags.decode(self.words_of(text), self.tags_of(text))
    }

    /// The mentions of every text.
    pub fn mentions(&self) -> Vec<Vec<Mention>> {
        (0..self.texts()).map(|text| self.mentions_of(text)).collect()
    }
}
