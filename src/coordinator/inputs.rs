//! The files that a manifest names, as far as they are on this machine, and the digests of their contents.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use rayon::prelude::*;

use super::folds;
use crate::corpus::{self, Corpus, Document, Lexicon};
use crate::digest::Digest;
use crate::manifest::{Dev, FoldBy, Manifest, ScoredOn};
use crate::pretrained::Pretrained;
use crate::store::Split;

/// Each corpus has its labels mapped. It is absent if the manifest names no file for it, or one that is not here.
pub struct Inputs {
    /// Each text's part is in `parts`.
    pub train: Option<Corpus>,
    /// A position among the manifest's parts of train, for each of its texts.
    pub parts: Vec<usize>,
    pub dev: Option<Corpus>,
    pub extra: Option<Corpus>,
    pub tests: Vec<(String, Corpus)>,
    /// Read only if some run has a teacher.
    pub unlabelled: Option<Corpus>,
    /// The baselines' files of predictions.
    pub predictions: BTreeMap<PathBuf, Corpus>,
    /// What the readers had to say of the files.
    pub notes: Vec<String>,
}

impl Inputs {
    pub fn read(manifest: &Manifest) -> Result<Self> {
        let files = &manifest.data;
        let dev_files = if let Dev::Files(paths) = &files.dev { &paths[..] } else { &[] };
        let has_student = manifest.runs.iter().any(|run| run.settings.teacher.is_some());
        // One at a time, since a file with labels may stand beside one without.
        let unlabelled = || files.unlabelled.chunks(1).filter(|_| has_student);
        let predictions = || manifest.baselines.iter().flat_map(|of| &of.predictions).map(|(_, path)| path);
        let named = files.train.0.iter().chain(&files.test.0).map(|(_, paths)| &paths[..]);
        let lists = named
            .chain([dev_files, &files.extra])
            .chain(unlabelled())
            .chain(predictions().map(std::slice::from_ref));
        let (corpora, notes) = read_all(manifest, lists.collect())?;

        let mut corpora = corpora.into_iter();
        let parts: Option<Vec<_>> =
            corpora.by_ref().take(files.train.0.len()).collect_vec().into_iter().collect();
        // An unlabelled test file may have `-` in every span cell.
        let test = |name: &str, test: Corpus| {
            (name.to_owned(), Corpus { labelled: test.labels().count() > 0, ..test })
        };
        let tests =
            files.test.names().zip(&mut corpora).filter_map(|(name, read)| Some(test(name, read?))).collect();
        let [mut dev, extra] = std::array::from_fn(|_| corpora.next().flatten());
        let unlabelled: Option<Vec<_>> =
            corpora.by_ref().take(unlabelled().count()).collect_vec().into_iter().collect();
        let unlabelled = unlabelled.filter(|files| !files.is_empty()).map(|files| {
            let posts = files.into_iter().flat_map(|file| file.documents);
            let without_labels = |post| Document { mentions: Vec::new(), name_not_found: false, ..post };
            Corpus { documents: posts.map(without_labels).collect(), labelled: false }
        });
        let predictions =
            predictions().zip(corpora).filter_map(|(path, read)| Some((path.clone(), read?))).collect();

        let labelled = parts.iter().flatten().all(|part| part.labelled);
        let with_parts = parts.map(|parts| {
            let posts = parts
                .into_iter()
                .enumerate()
                .flat_map(|(at, part)| part.documents.into_iter().map(move |post| (at, post)));
            let mut posts = posts.collect_vec();
            if let Dev::ShareOfTrain(share) = files.dev {
                let mut is_dev =
                    folds::hold_out(&posts.iter().map(|(_, post)| post).collect_vec(), share, manifest.seed)
                        .into_iter();
                let documents =
                    posts.extract_if(.., |_| is_dev.next() == Some(true)).map(|(_, post)| post).collect();
                dev = Some(Corpus { documents, labelled });
            }
            posts.into_iter().unzip()
        });
        let (parts, train): (Option<Vec<usize>>, _) = with_parts.unzip();
        let (parts, train) =
            (parts.unwrap_or_default(), train.map(|documents| Corpus { documents, labelled }));
        Ok(Self { train, parts, dev, extra, tests, unlabelled, predictions, notes })
    }

    /// Under the names of [`crate::store::Plan::splits`].
    pub fn splits(&self) -> Vec<(&str, Split)> {
        let own = [("train", &self.train), ("extra", &self.extra), ("dev", &self.dev)];
        let own = own.into_iter().filter_map(|(role, corpus)| Some((role, corpus.as_ref()?)));
        let all = own.chain(self.tests.iter().map(|(name, test)| (ScoredOn::Test(name).key(), test)));
        let all = all.filter(|(_, corpus)| !corpus.documents.is_empty());
        all.map(|(role, corpus)| (role, Split::of(&Vec::from_iter(&corpus.documents), corpus.labelled)))
            .collect()
    }

    /// The digests of whatever else is here that results depend on, each under a name for messages.
    pub fn others(&self, manifest: &Manifest) -> Result<BTreeMap<String, Digest>> {
        let mut digests = BTreeMap::new();
        let mut add = |name: &str, digest: Option<Digest>| {
            digests.extend(digest.map(|digest| (name.to_owned(), digest)))
        };
        add("the unlabelled data", self.unlabelled.as_ref().map(|corpus| column(corpus, |post| &post.text)));
        for (name, test) in &self.tests {
            add(&test_columns(name), Some(column(test, |post| (&post.id, &post.user, &post.created_at))));
        }
        if self.train.is_some() && manifest.data.train.has_names() {
            add("the division of train into parts", Some(Digest::of(&self.parts)));
        }
        let is_by_user = manifest
            .runs
            .iter()
            .any(|run| run.settings.folds.is_some() && run.settings.fold_by == FoldBy::User);
        for (role, corpus) in [("train", &self.train), ("dev", &self.dev)].into_iter().filter(|_| is_by_user)
        {
            add(
                &format!("{role}'s user column"),
                corpus.as_ref().map(|corpus| column(corpus, |post| &post.user)),
            );
        }
        for (baseline, (split, path)) in
            manifest.baselines.iter().flat_map(|of| of.predictions.iter().map(move |file| (of, file)))
        {
            let digest =
                self.predictions.get(path).map(|file| column(file, |post| (&post.id, &post.mentions)));
            add(&format!("the {split} file of \"{}\"", baseline.name), digest);
        }
        if let Some(file) = manifest.data.lexicon.as_ref().filter(|file| file.path.exists()) {
            add("the lexicon", Some(Digest::of(&Lexicon::read(&file.path, &file.columns, "")?)));
        }
        // Hub models are left out, so that no command but `run` and `plan` needs the network.
        for (model, tokenizer) in manifest.models() {
            if tokenizer.into_iter().chain([model]).all(|name| manifest.folder.join(name).exists()) {
                let located = Pretrained::locate(model, tokenizer, &manifest.folder);
                let with = tokenizer.map(|tokenizer| format!(" with {tokenizer}")).unwrap_or_default();
                add(&format!("the model {model}{with}"), located.and_then(|model| model.digest()).ok());
            }
        }
        Ok(digests)
    }
}

/// Names the digest of a test set's ids, users and dates, which its submission files repeat.
pub fn test_columns(set: &str) -> String {
    format!("the {} data's id, user or date column", ScoredOn::Test(set).key())
}

/// One corpus for each list of files, if they are all here. An error has the problems of all.
fn read_all(manifest: &Manifest, lists: Vec<&[PathBuf]>) -> Result<(Vec<Option<Corpus>>, Vec<String>)> {
    let read = |paths: &[PathBuf]| {
        let is_here = !paths.is_empty() && paths.iter().all(|path| path.exists());
        is_here.then(|| corpus::read_noting(paths, &manifest.data.options)).transpose()
    };
    let (read, problems): (Vec<_>, Vec<_>) =
        lists.into_par_iter().map(read).collect::<Vec<_>>().into_iter().partition_result();
    if !problems.is_empty() {
        bail!(problems.iter().map(|error| format!("{error:#}")).unique().join("\n\nerror: "));
    }
    let notes = read.iter().flatten().flat_map(|(_, notes)| notes).map(ToString::to_string).collect();
    let mapped = read.into_iter().map(|read| read.map(|(corpus, _)| manifest.data.labels.applied_to(corpus)));
    Ok((mapped.collect(), notes))
}

fn column<'a, T: serde::Serialize>(corpus: &'a Corpus, cell: impl Fn(&'a Document) -> T) -> Digest {
    Digest::of(&corpus.documents.iter().map(cell).collect_vec())
}
