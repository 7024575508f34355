//! The rows that are not trained: the lexicon alone, a file of predictions, another's model, or a published figure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rayon::prelude::*;

use super::data::{Data, Subset};
use crate::cluster::Group;
use crate::corpus::{Corpus, Document, LabelMap, Lexicon, Mention};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::{Baseline, DICTIONARY, Manifest};
use crate::predict::{Card, Head, Model};
use crate::pretrained::{Pretrained, Source};
use crate::score;
use crate::store::{Gold, PlannedBaseline, Store};
use crate::text::{Dictionary, Input, Subtokenizer};

#[derive(Default)]
pub struct Baselines {
    pub planned: Vec<PlannedBaseline>,
    /// The mentions that need no model.
    found: Vec<Gold>,
}

impl Baselines {
    /// `predictions` has every file that the manifest's baselines name.
    pub fn new(
        manifest: &Manifest,
        data: &Data,
        lexicon: Option<&Lexicon>,
        predictions: &BTreeMap<PathBuf, Corpus>,
    ) -> Result<Self> {
        let mut all = Self::default();
        if let Some(lexicon) = lexicon {
            let dictionary = Dictionary::new(lexicon)?;
            let find = |subset| data.of(subset).into_par_iter().map(|post| dictionary.find(post)).collect();
            let found =
                data.scored().map(|(on, subset)| (on.key().to_owned(), all.keep(find(subset)))).collect();
            all.planned.push(PlannedBaseline {
                name: DICTIONARY.to_owned(),
                found,
                ..PlannedBaseline::default()
            });
        }
        for baseline in &manifest.baselines {
            let located = |error| Diagnostic::of(&error).at(baseline.location.clone());
            let planned = all
                .plan(baseline, manifest, data, predictions)
                .with_context(|| format!("in the baseline \"{}\"", baseline.name));
            all.planned.push(planned.map_err(located)?);
        }
        Ok(all)
    }

    fn keep(&mut self, mentions: Vec<Vec<Mention>>) -> Digest {
        self.found.push(Gold::new(mentions.iter()));
        Digest::of(&self.found[self.found.len() - 1])
    }

    fn plan(
        &mut self,
        baseline: &Baseline,
        manifest: &Manifest,
        data: &Data,
        predictions: &BTreeMap<PathBuf, Corpus>,
    ) -> Result<PlannedBaseline> {
        let Baseline { name, model, published, .. } = baseline.clone();
        let mut planned = PlannedBaseline { name, model, published, ..PlannedBaseline::default() };
        for (on, subset) in data.scored() {
            for (_, path) in baseline.predictions.iter().filter(|(split, _)| split == on.key()) {
                let (file, gold) = (&predictions[path], data.of(subset).into_iter().cloned().collect_vec());
                check_labels(file.labels(), data.labels_of(subset))?;
                let aligned = score::align(&gold, file.documents.clone(), [Path::new(on.key()), path])?;
                planned.found.push((on.key().to_owned(), self.keep(aligned)));
            }
        }
        if let Some(model) = &baseline.model {
            let mut source = Source::find(model, &manifest.folder)?;
            let (card, labels) = (Card::read(&mut source)?, &manifest.data.labels);
            let pretrained = Pretrained::in_source(model, source, None)?;
            let tags = Head::from_names(
                pretrained.tag_names.as_ref().context("its model is not a token classifier")?,
            )?
            .tags;
            let gold = data.scored().flat_map(|(_, subset)| data.labels_of(subset));
            check_labels(tags.labels().iter().map(|label| labels.of(label).unwrap_or(label)), gold)?;
            Subtokenizer::require_casing(&pretrained.tokenizer_folder)?;
            let weights = pretrained.digest()?;
            let key = |subset: &Subset| {
                Digest::of(&(
                    &weights,
                    &card,
                    labels,
                    data.of(subset).into_iter().map(Input::from).collect_vec(),
                ))
            };
            planned.found = data.scored().map(|(on, subset)| (on.key().to_owned(), key(subset))).collect();
            planned.revision = pretrained.revision;
        }
        Ok(planned)
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        self.found.iter().try_for_each(|found| store.save_gold(found))
    }

    /// Has each baseline's model predict the splits that the store lacks, until `stops` says so. Collective.
    pub fn predict(
        &self,
        (manifest, data): (&Manifest, &Data),
        store: &Store,
        (group, device): (&Group, tch::Device),
        stops: impl Fn() -> Result<bool>,
    ) -> Result<()> {
        for (baseline, name) in self.planned.iter().filter_map(|of| Some((of, of.model.as_ref()?))) {
            let mut loaded = None;
            for ((on, subset), (_, key)) in data.scored().zip(&baseline.found) {
                if group.lead(|| Ok(store.found(key).is_ok_and(|found| found.is_some())))? || stops()? {
                    continue;
                }
                let local = manifest.folder.join(name);
                let load = || {
                    Model::load_on(if local.exists() { local.to_str().unwrap_or(name) } else { name }, device)
                        .map(Model::in_fp32)
                };
                let model = match &mut loaded {
                    Some(model) => model,
                    none => none.insert(group.agree(load())?),
                };
                if group.leads() {
                    tracing::info!("{}: predicting {}", baseline.name, on.key());
                }
                let found = mentions(model, group, data.of(subset), &manifest.data.labels)?;
                group.lead(|| store.save_found(key, &Gold::new(found.iter())))?;
            }
        }
        Ok(())
    }
}

/// Only the group's leader gets any.
fn mentions(
    model: &Model,
    group: &Group,
    posts: Vec<&Document>,
    labels: &LabelMap,
) -> Result<Vec<Vec<Mention>>> {
    let mut found = Vec::new();
    model.predict_stream(group, posts.into_iter().cloned().map(Ok), |post, _| {
        found.push(post.mentions.clone());
        Ok(())
    })?;
    found.iter_mut().for_each(|mentions| labels.apply(mentions));
    Ok(found)
}

fn check_labels<'a>(own: impl Iterator<Item = &'a str>, gold: impl Iterator<Item = &'a str>) -> Result<()> {
    match super::labels::mismatch(("the baseline", own.collect()), ("the data", gold.collect())) {
        Some(problem) => bail!(problem),
        None => Ok(()),
    }
}
