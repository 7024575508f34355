//! The files that a manifest names, as far as they are on this machine, and the digests of their contents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use rayon::prelude::*;

use crate::corpus::{self, Corpus, Document, Lexicon};
use crate::digest::Digest;
use crate::manifest::{FoldBy, Manifest};
use crate::pretrained::Pretrained;
use crate::store::Split;

/// Each corpus is `None` if the manifest names no file for it, or one that is not here.
pub struct Inputs {
    pub train: Option<Corpus>,
    pub dev: Option<Corpus>,
    pub extra: Option<Corpus>,
    pub test: Option<Corpus>,
    /// Read only if some run has a teacher.
    pub unlabelled: Option<Corpus>,
    /// What the readers had to say of the files.
    pub notes: Vec<String>,
}

/// Names the digest of the test texts' ids, users and dates.
pub const TEST_COLUMNS: &str = "the test data's id, user or date column";

impl Inputs {
    pub fn read(manifest: &Manifest) -> Result<Self> {
        let files = &manifest.data;
        let is_here = |paths: &[PathBuf]| !paths.is_empty() && paths.iter().all(|path| path.exists());
        let has_student = manifest.runs.iter().any(|run| run.settings.teacher.is_some());
        // One at a time, since a file with labels may stand beside one without.
        let unlabelled = files.unlabelled.chunks(1).filter(|_| has_student && is_here(&files.unlabelled));
        let lists = [&files.train[..], &files.dev, &files.extra, &files.test].into_iter().chain(unlabelled);
        let read = |paths: &[PathBuf]| {
            is_here(paths).then(|| corpus::read_noting(paths, &files.options)).transpose()
        };
        let read: Vec<_> = lists.collect_vec().into_par_iter().map(read).collect();
        let problems =
            read.iter().filter_map(|corpus| corpus.as_ref().err()).map(|error| format!("{error:#}"));
        let problems = problems.unique().join("\n\nerror: ");
        if !problems.is_empty() {
            bail!(problems);
        }
        let notes =
            read.iter().flatten().flatten().flat_map(|(_, notes)| notes).map(ToString::to_string).collect();
        let mut corpora = read.into_iter().flatten().map(|read| read.map(|(corpus, _)| corpus));
        let [train, dev, extra, test] = std::array::from_fn(|_| corpora.next().flatten());
        let unlabelled = corpora.flatten().map(|corpus| corpus.documents).tree_reduce(|a, b| [a, b].concat());
        let without_labels = |post| Document { mentions: Vec::new(), ..post };
        let unlabelled = unlabelled.map(|posts| Corpus {
            documents: posts.into_iter().map(without_labels).collect(),
            ..Corpus::default()
        });
        // An unlabelled test file may have `-` in every span cell.
        let test = test.map(|test| Corpus { labelled: test.labels().count() > 0, ..test });
        Ok(Self { train, dev, extra, test, unlabelled, notes })
    }

    /// In the order of [`crate::store::Plan::splits`].
    pub fn splits(&self) -> [Option<Split>; 4] {
        let split = |corpus: &Corpus| Split::of(&Vec::from_iter(&corpus.documents), corpus.labelled);
        [&self.train, &self.extra, &self.dev, &self.test]
            .map(|corpus| corpus.as_ref().filter(|corpus| !corpus.documents.is_empty()).map(split))
    }

    /// The digests of whatever else is here that results depend on, each under a name for messages.
    pub fn others(&self, manifest: &Manifest) -> Result<BTreeMap<String, Digest>> {
        let mut digests = BTreeMap::new();
        let mut add = |name: &str, digest: Option<Digest>| {
            digests.extend(digest.map(|digest| (name.to_owned(), digest)))
        };
        add("the unlabelled data", self.unlabelled.as_ref().map(|corpus| column(corpus, |post| &post.text)));
        add(TEST_COLUMNS, self.test.as_ref().map(test_columns));
        if manifest
            .runs
            .iter()
            .any(|run| run.settings.folds.is_some() && run.settings.fold_by == FoldBy::User)
        {
            add("train's user column", self.train.as_ref().map(|corpus| column(corpus, |post| &post.user)));
            add("dev's user column", self.dev.as_ref().map(|corpus| column(corpus, |post| &post.user)));
        }
        if let Some(file) = manifest.data.lexicon.as_ref().filter(|file| file.path.exists()) {
            add("the lexicon", Some(Digest::of(&Lexicon::read(&file.path, &file.columns, "")?)));
        }
        // Hub models are left out, so that no command but `run` and `plan` needs the network.
        let models = manifest.runs.iter().map(|run| (&run.settings.model, run.settings.tokenizer.as_deref()));
        for (model, tokenizer) in models.unique() {
            if tokenizer.into_iter().chain([&**model]).all(|name| manifest.folder.join(name).exists()) {
                let located = Pretrained::locate(model, tokenizer, &manifest.folder);
                let with = tokenizer.map(|tokenizer| format!(" with {tokenizer}")).unwrap_or_default();
                add(&format!("the model {model}{with}"), located.and_then(|model| model.digest()).ok());
            }
        }
        Ok(digests)
    }
}

fn column<'a, T: serde::Serialize>(corpus: &'a Corpus, cell: impl Fn(&'a Document) -> T) -> Digest {
    Digest::of(&corpus.documents.iter().map(cell).collect_vec())
}

fn test_columns(test: &Corpus) -> Digest {
    column(test, |post| (&post.id, &post.user, &post.created_at))
}
