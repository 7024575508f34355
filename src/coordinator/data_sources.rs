//! Which files each split came from, and how much it holds, in a form that is safe to publish.

use std::path::PathBuf;

use itertools::Itertools;

use super::Inputs;
use crate::corpus::{Corpus, Document};
use crate::manifest::{Dev, Manifest, ScoredOn};
use crate::store::DataSource;

/// One for each part of train, and for each other split that has been read.
pub fn data_sources(manifest: &Manifest, inputs: &Inputs) -> Vec<DataSource> {
    let files = &manifest.data;
    let whole = |split, paths: &[PathBuf], corpus: Option<&Corpus>| {
        corpus.map(|corpus| source(split, paths, &corpus.documents.iter().collect_vec(), corpus.labelled))
    };
    let parts = files.train.0.iter().enumerate().map(|(at, (part, paths))| {
        let train = inputs.train.as_ref()?;
        let texts = inputs.parts.iter().positions(|&of| of == at).map(|text| &train.documents[text]);
        Some(DataSource {
            part: part.clone(),
            ..source("train", paths, &texts.collect_vec(), train.labelled)
        })
    });
    let (dev_paths, share_of_train) = match &files.dev {
        Dev::Files(paths) => (paths.clone(), None),
        Dev::ShareOfTrain(share) => {
            (files.train.0.iter().flat_map(|(_, paths)| paths.clone()).collect(), Some(*share))
        }
    };
    let others = [
        whole("extra", &files.extra, inputs.extra.as_ref()),
        whole("unlabelled", &files.unlabelled, inputs.unlabelled.as_ref()),
        whole("dev", &dev_paths, inputs.dev.as_ref()).map(|dev| DataSource { share_of_train, ..dev }),
    ];
    let tests = files.test.0.iter().map(|(set, paths)| {
        let test = inputs.tests.iter().find(|(read, _)| read == set).map(|(_, test)| test);
        whole(ScoredOn::Test(set).key(), paths, test)
    });
    parts.chain(others).chain(tests).flatten().collect()
}

fn source(split: &str, paths: &[PathBuf], texts: &[&Document], is_labelled: bool) -> DataSource {
    let name = |path: &PathBuf| path.file_name().unwrap_or(".".as_ref()).to_string_lossy().into_owned();
    DataSource {
        split: split.to_owned(),
        part: String::new(),
        files: paths.iter().map(name).collect(),
        share_of_train: None,
        texts: texts.len(),
        mentions: is_labelled.then(|| texts.iter().map(|text| text.mentions.len()).sum()),
    }
}
