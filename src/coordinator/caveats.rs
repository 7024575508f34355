//! What about the data flatters or limits scores. Each caveat has a count, and stands under the tables.

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;

use super::data::{Data, Subset};
use crate::corpus::{self, Document};
use crate::manifest::Manifest;
use crate::store::{Caveat, Concerns};
use crate::text::{Splitter, TagSet};

pub fn caveats(manifest: &Manifest, data: &Data) -> Result<Vec<Caveat>> {
    let mut found =
        Found { data, keys: data.documents.par_iter().map(corpus::copy_key).collect(), caveats: Vec::new() };
    let has_folds = data.foldings().next().is_some();
    let uses_dev = manifest.runs.iter().any(|run| run.settings.folds.is_none());
    let trained = [
        ("train", &data.train),
        ("extra", &data.extra),
        ("unlabelled", &data.unlabelled),
        ("dev", &data.dev),
    ];
    let labelled = [&data.train, &data.extra, &data.dev];
    let (trained, labelled) = (
        [&trained[..3], &trained[..3 + usize::from(has_folds)]],
        [&labelled[..2], &labelled[..2 + usize::from(has_folds)]],
    );

    if uses_dev {
        found.shared(Concerns::Validation, ("dev", &data.dev), trained[0]);
        found.unseen_types(Concerns::Validation, ("dev", &data.dev), labelled[0]);
    }
    data.foldings().for_each(|folds| found.shared_between(folds));
    if let Some(test) = data.test.as_ref().filter(|test| test.split.gold.is_some()) {
        found.shared(Concerns::Test, ("test", test), trained[1]);
        found.unseen_types(Concerns::Test, ("test", test), labelled[1]);
    }
    let rules = manifest.runs.iter().map(|run| (run.settings.word_rules(), run)).into_group_map();
    for (rules, runs) in
        rules.iter().sorted_by_key(|(_, runs)| &runs[0].name).map(|(of, runs)| (of, (runs, rules.len())))
    {
        let (splitter, (runs, kinds)) = (Splitter::new(rules)?, runs);
        let of = if kinds > 1 {
            format!(" of {}", runs.iter().map(|run| &run.cell).dedup().take(1).join(""))
        } else {
            String::new()
        };
        let of = of
            + if kinds > 1 && runs.iter().any(|run| run.cell != runs[0].cell) {
                " and of runs that split alike"
            } else {
                ""
            };
        let pooled = runs.iter().any(|run| run.settings.folds.is_some()).then_some((
            Concerns::Validation,
            "train",
            &data.train,
        ));
        let test = data.test.as_ref().map(|test| (Concerns::Test, "test", test));
        for (concerns, role, subset) in
            pooled.into_iter().chain([(Concerns::Validation, "dev", &data.dev)]).chain(test)
        {
            let (lost, all) = inexpressible(&data.of(subset), &splitter);
            found.add(concerns, false, lost, format!(
                "The words{of} cannot express {lost} of the {all} mentions in {role}, which limits strict recall."
            ));
        }
    }
    let training = labelled[1].iter().flat_map(|subset| data.of(subset)).collect_vec();
    let overlapping = training.iter().map(|post| post.overlapping_mentions()).sum();
    found.add(
        Concerns::Training,
        false,
        overlapping,
        format!(
            "Training leaves out mentions that overlap another, since a word has one tag: {overlapping}."
        ),
    );
    if uses_dev && data.dev.with_mention == 0 {
        found.add(
            Concerns::Validation,
            false,
            1,
            "Dev has no mentions, so every F1 on it is 0 and the last epoch is kept.".into(),
        );
    }
    Ok(found.caveats)
}

struct Found<'a> {
    data: &'a Data,
    /// For each document.
    keys: Vec<Option<u64>>,
    caveats: Vec<Caveat>,
}

impl Found<'_> {
    fn add(&mut self, concerns: Concerns, is_leak: bool, count: usize, text: String) {
        self.caveats.extend((count > 0).then_some(Caveat { concerns, is_leak, text }));
    }

    fn keys_of<'a>(&'a self, subset: &'a Subset) -> impl Iterator<Item = u64> {
        subset.texts.iter().filter_map(|&text| self.keys[text])
    }

    fn shared(&mut self, concerns: Concerns, (role, scored): (&str, &Subset), trained: &[(&str, &Subset)]) {
        for (source, trained) in trained.iter().filter(|(_, trained)| !trained.texts.is_empty()) {
            let known: HashSet<u64> = self.keys_of(trained).collect();
            let (shared, all) =
                (self.keys_of(scored).filter(|key| known.contains(key)).count(), scored.texts.len());
            self.add(concerns, true, shared, format!(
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
            self.add(Concerns::Validation, true, shared, format!(
                "Of the {all} texts in the {count} folds, {shared} are also in {place}, which was trained on. This flatters the scores."
            ));
        }
    }

    fn unseen_types(&mut self, concerns: Concerns, (role, scored): (&str, &Subset), trained: &[&Subset]) {
        let known: HashSet<&str> = trained.iter().flat_map(|subset| self.data.labels_of(subset)).collect();
        let unseen = self.data.labels_of(scored).filter(|label| !known.contains(label)).counts();
        let listed = unseen.iter().sorted().map(|(label, count)| format!("{label} ({count})")).join(", ");
        self.add(concerns, false, unseen.len(), format!(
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
