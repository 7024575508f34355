//! A corpus as words and tags, which CoNLL output shows and `inspect` measures.

use anyhow::Result;

use crate::corpus::{CharSpan, Corpus, Document, Writer};
use crate::diagnostic::Diagnostic;
use crate::manifest::Recipe;
use crate::text::{Splitter, Tag, TagSet, Word};

pub struct Tagger {
    splitter: Splitter,
    pub tags: TagSet,
}

pub struct Tagged<'a> {
    pub words: Vec<Word<'a>>,
    pub tags: Vec<Tag>,
    /// How many mentions the tags spell exactly.
    pub expressed: usize,
}

impl Tagger {
    pub fn new(recipe: Recipe, corpus: &Corpus) -> Result<Self> {
        let tags = TagSet::new(corpus.labels());
        let (found, most) = (tags.labels().len(), TagSet::MOST_LABELS);
        if found > most {
            let problem = Diagnostic::new(format!("the corpus has {found} labels, and the limit is {most}"));
            return Err(problem.help("does its label column hold something else?").into());
        }
        Ok(Self { splitter: Splitter::new(&recipe.settings().word_rules())?, tags })
    }

    pub fn tag<'a>(&self, document: &'a Document) -> Tagged<'a> {
        let words = own_words(document).unwrap_or_else(|| self.splitter.split(&document.text));
        Tagged::new(document, words, &self.tags)
    }
}

impl<'a> Tagged<'a> {
    pub fn new(document: &Document, words: Vec<Word<'a>>, set: &TagSet) -> Self {
        let spans: Vec<CharSpan> = words.iter().map(|word| word.span).collect();
        let tags = set.tag(&spans, &document.mentions);
        let expressed = set.expressed(&spans, &document.mentions);
        Self { words, tags, expressed }
    }

    /// Writes CoNLL, given the [`TagSet::names`].
    pub fn write(&self, writer: &mut Writer, names: &[String]) -> Result<()> {
        let tags = self.tags.iter().map(|tag| &names[tag.index()]);
        writer.write_words(self.words.iter().map(|word| &word.form).zip(tags))
    }
}

/// The words that a document came with, if any.
pub fn own_words(document: &Document) -> Option<Vec<Word<'_>>> {
    let spans = document.words.as_ref()?;
    let forms = document.texts_of(spans.iter().copied())?;
    Some(spans.iter().zip(forms).map(|(&span, form)| Word { span, form: form.into() }).collect())
}
