//! An experiment's lexicon, and the mentions that it finds with no model.

use anyhow::Result;
use rayon::prelude::*;

use crate::corpus::{Document, Lexicon};
use crate::digest::Digest;
use crate::manifest::LexiconFile;
use crate::store::{Gold, Matches, Store};
use crate::text::Dictionary;

pub struct DictionaryBaseline {
    pub lexicon: Lexicon,
    pub digest: Digest,
    dev: Gold,
    /// If test has labels to score them against.
    test: Option<Gold>,
}

impl DictionaryBaseline {
    pub fn read(
        file: &LexiconFile,
        labels: &[String],
        dev: &[&Document],
        test: Option<&[&Document]>,
    ) -> Result<Self> {
        let lexicon = Lexicon::read(&file.path, &file.columns, file.label_among(labels)?)?;
        let dictionary = Dictionary::new(&lexicon)?;
        let find = |documents: &[&Document]| {
            let found: Vec<_> = documents.par_iter().map(|&document| dictionary.find(document)).collect();
            Gold::new(found.iter())
        };
        let (dev, test) = (find(dev), test.map(find));
        Ok(Self { digest: Digest::of(&lexicon), lexicon, dev, test })
    }

    pub fn matches(&self) -> Matches {
        Matches { dev: Digest::of(&self.dev), test: self.test.as_ref().map(Digest::of) }
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        self.test.iter().chain([&self.dev]).try_for_each(|found| store.save_gold(found))
    }
}
