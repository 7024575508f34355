//! What about the data flatters or limits scores. Each caveat has a count, and stands under the tables.

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::data::{Data, Subset};
use crate::corpus::{self, Document};
use crate::manifest::{Manifest, ScoredOn};
use crate::store::{Caveat, Concerns};
use crate::text::{Splitter, TagSet};

pub fn caveats(manifest: &Manifest, data: &Data) -> Result<Vec<Caveat>> {
    let mut found =
        Found { data, keys: data.documents.par_iter().map(corpus::copy_key).collect(), caveats: Vec::new() };
    let trains_on_dev = manifest.runs.iter().any(|run| run.part.trains_on_dev());
    let uses_dev = manifest.runs.iter().any(|run| !run.part.trains_on_dev());
    let labelled = [("train", &data.train), ("extra", &data.extra), ("dev", &data.dev)];
    let trained = |with_dev: bool| &labelled[..2 + usize::from(with_dev)];
    for (on, scored) in data.scored().filter(|(on, _)| uses_dev || on.is_test()) {
        let trained = trained(trains_on_dev && on.is_test());
        found.shared(on, scored, &[trained, &[("unlabelled", &data.unlabelled)]].concat());
        found.unseen_types(on, scored, trained);
    }
    data.foldings().for_each(|folds| found.shared_between(folds));

    let kinds = manifest.runs.iter().unique_by(|run| run.settings.word_rules()).collect_vec();
    for first in &kinds {
        let splitter = Splitter::new(&first.settings.word_rules())?;
        let whose = if kinds.len() > 1 {
            format!(" of {}, and of runs that split alike,", first.cell)
        } else {
            String::new()
        };
        let in_folds = data.foldings().next().map(|_| (ScoredOn::Dev, "train", &data.train));
        for (on, role, subset) in
            in_folds.into_iter().chain(data.scored().map(|(on, subset)| (on, on.key(), subset)))
        {
            let (lost, all) = inexpressible(&data.of(subset), &splitter);
            let text = format!("The words{whose} cannot express {lost} of the {all} mentions in {role}");
            found.add(Some(on), false, lost, text + ", which limits strict recall.");
        }
    }

    let training = trained(trains_on_dev).iter().flat_map(|(_, subset)| data.of(subset)).collect_vec();
    let overlapping = training.iter().map(|post| post.overlapping_mentions()).sum();
    let text = format!(
        "Training leaves out mentions that overlap another, since a word has one tag: {overlapping}."
    );
    found.add(None, false, overlapping, text);
    let all = [(None, "training data", training)].into_iter();
    for (on, role, posts) in
        all.chain(data.scored().map(|(on, subset)| (Some(on), on.key(), data.of(subset))))
    {
        let count = posts.iter().filter(|post| post.no_ann_file).count();
        found.add(
            on,
            false,
            count,
            format!("Texts in {role} with no .ann file are taken to have no mention: {count}."),
        );
        let count = posts.iter().filter(|post| post.name_not_found).count();
        let effect = if on.is_none() { "are left out" } else { "may lack a gold mention" };
        found.add(
            on,
            false,
            count,
            format!("Posts in {role} whose listed drug name is not found in them {effect}: {count}."),
        );
    }
    let is_bare = usize::from(uses_dev && data.labels_of(&data.dev).next().is_none());
    found.add(
        Some(ScoredOn::Dev),
        false,
        is_bare,
        "Dev has no mentions, so every F1 on it is 0 and the last epoch is kept.".into(),
    );
    Ok(found.caveats)
}

struct Found<'a> {
    data: &'a Data,
    /// For each document.
    keys: Vec<Option<u64>>,
    caveats: Vec<Caveat>,
}

impl Found<'_> {
    /// A caveat about the scores `on` one split, or else about all.
    fn add(&mut self, on: Option<ScoredOn>, is_leak: bool, count: usize, text: String) {
        let (concerns, test_set) = match on {
            Some(ScoredOn::Test(set)) => (Concerns::Test, set.to_owned()),
            Some(_) => (Concerns::Validation, String::new()),
            None => (Concerns::Training, String::new()),
        };
        self.caveats.extend((count > 0).then_some(Caveat { concerns, test_set, is_leak, text }));
    }

    fn keys_of<'a>(&'a self, subset: &'a Subset) -> impl Iterator<Item = u64> {
        subset.texts.iter().filter_map(|&text| self.keys[text])
    }

    fn shared(&mut self, on: ScoredOn, scored: &Subset, trained: &[(&str, &Subset)]) {
        let role = on.key();
        for (source, trained) in trained.iter().filter(|(_, trained)| !trained.texts.is_empty()) {
            let known: HashSet<u64> = self.keys_of(trained).collect();
            let (shared, all) =
                (self.keys_of(scored).filter(|key| known.contains(key)).count(), scored.texts.len());
            self.add(Some(on), true, shared, format!(
                "Of the {all} texts in {role}, {shared} are also in {source}, which was trained on. This flatters the scores."
            ));
        }
    }

    /// Counts the texts that have a copy among those that their own fold trains on.
    fn shared_between(&mut self, folds: &[Subset]) {
        let in_extra: HashSet<u64> = self.keys_of(&self.data.extra).collect();
        let keys = || folds.iter().flat_map(|fold| self.keys_of(fold));
        let folds_with = folds.iter().flat_map(|fold| self.keys_of(fold).unique()).counts();
        let parted = keys().filter(|key| folds_with[key] > 1).count();
        let in_extra = keys().filter(|key| in_extra.contains(key)).count();
        let (count, all) = (folds.len(), folds.iter().map(|fold| fold.texts.len()).sum::<usize>());
        for (shared, place) in [(in_extra, "extra"), (parted, "another fold")] {
            self.add(Some(ScoredOn::Dev), true, shared, format!(
                "Of the {all} texts in the {count} folds, {shared} are also in {place}, which was trained on. This flatters the scores."
            ));
        }
    }

    fn unseen_types(&mut self, on: ScoredOn, scored: &Subset, trained: &[(&str, &Subset)]) {
        let role = on.key();
        let known: HashSet<&str> =
            trained.iter().flat_map(|(_, subset)| self.data.labels_of(subset)).collect();
        let unseen = self.data.labels_of(scored).filter(|label| !known.contains(label)).counts();
        let listed = unseen.iter().sorted().map(|(label, count)| format!("{label} ({count})")).join(", ");
        self.add(Some(on), false, unseen.len(), format!(
            "The training data lacks these types, so no model can find their mentions in {role}: {listed}."
        ));
    }
}

/// How many mentions no tagging of the words gives exactly, and how many there are.
fn inexpressible(documents: &[&Document], splitter: &Splitter) -> (usize, usize) {
    let lost = documents.par_iter().filter(|post| !post.mentions.is_empty()).map(|post| {
        let words = splitter.words((*post).into()).iter().map(|word| word.span).collect_vec();
        let tags = TagSet::new(post.mentions.iter().map(|mention| mention.label.as_str()));
        post.mentions.len() - tags.expressed(&words, &post.mentions)
    });
    (lost.sum(), documents.iter().map(|post| post.mentions.len()).sum())
}
