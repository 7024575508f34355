//! An experiment's lexicon, and the mentions that it finds with no model.

use anyhow::Result;
use rayon::prelude::*;

use super::data::{Data, Selection};
use crate::corpus::{Lexicon, Mention};
use crate::digest::Digest;
use crate::manifest::LexiconFile;
use crate::store::{Gold, Matches, Store};
use crate::text::Dictionary;

pub struct Listed {
    pub lexicon: Lexicon,
    pub digest: Digest,
    dev: Gold,
    /// If test has labels to score them against.
    test: Option<Gold>,
}

impl Listed {
    pub fn read(file: &LexiconFile, data: &Data) -> Result<Self> {
        let lexicon = Lexicon::read(&file.path, &file.columns, file.label_among(data.tags.labels())?)?;
        let dictionary = Dictionary::new(&lexicon)?;
        let find = |part: &Selection| {
            let found: Vec<Vec<Mention>> =
                part.texts.par_iter().map(|&text| dictionary.find(&data.documents[text].text)).collect();
            Gold::new(found.iter())
        };
        let (dev, test) =
            (find(&data.dev), data.test.as_ref().filter(|test| test.split.gold.is_some()).map(find));
        Ok(Self { digest: Digest::of(&lexicon), lexicon, dev, test })
    }

    pub fn matches(&self) -> Matches {
        Matches { dev: Digest::of(&self.dev), test: self.test.as_ref().map(Digest::of) }
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        self.test.iter().chain([&self.dev]).try_for_each(|found| store.save_gold(found))
    }
}
