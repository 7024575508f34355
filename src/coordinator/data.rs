//! An experiment's documents, and which of them each run trains and is validated on.

use std::ops::Range;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::dictionary::DictionaryBaseline;
use super::{Inputs, folds};
use crate::corpus::{Corpus, Document};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::{FoldBy, Manifest, Part, RunSpec};
use crate::store::{Gold, Split, Store};
use crate::text::{Input, Splitter, TagSet};

/// Some of the documents, by position, and the digests that name them in a store.
#[derive(Clone)]
pub struct Subset {
    pub texts: Vec<usize>,
    pub split: Split,
    /// How many of the texts have a mention and can be trained on.
    pub with_mention: usize,
    /// How many lack a drug name that their file lists for them.
    pub name_not_found: usize,
}

pub struct Data {
    /// Train, dev, extra, test and unlabelled texts, end to end.
    pub documents: Vec<Document>,
    pub train: Subset,
    pub dev: Subset,
    pub extra: Subset,
    pub test: Option<Subset>,
    /// Empty, like `distilled`, unless some run has a teacher.
    pub unlabelled: Subset,
    /// The texts that students learn from: train, extra and the unlabelled texts.
    pub distilled: Subset,
    pub dictionary: Option<DictionaryBaseline>,
    pub tags: TagSet,
    /// What the readers had to say of the files.
    pub notes: Vec<String>,
    /// The held-out parts for each way of folding that the manifest uses.
    folds: Vec<((u32, FoldBy), Vec<Subset>)>,
}

impl Data {
    /// `inputs` must have every file of the manifest.
    pub fn new(manifest: &Manifest, inputs: Inputs) -> Result<Self> {
        let (files, Inputs { train, dev, extra, test, unlabelled, notes }) = (&manifest.data, inputs);
        let [train, dev, extra] = [train, dev, extra]
            .map(|corpus| corpus.unwrap_or(Corpus { labelled: true, ..Corpus::default() }));
        for (corpus, paths, role) in
            [(&train, &files.train, "train"), (&dev, &files.dev, "dev"), (&extra, &files.extra, "extra")]
        {
            let lacks = match (corpus.labelled, role) {
                (_, "train" | "dev") if corpus.documents.is_empty() => "texts",
                (false, _) => "labels",
                _ => continue,
            };
            bail!("the {role} data ({}) has no {lacks}", paths.iter().map(|path| path.display()).join(", "));
        }
        let has_test_labels = test.as_ref().is_some_and(|test| test.labelled);
        // Rules that cannot be used are reported later, at their place in the manifest.
        let rules = manifest.runs.iter().map(|run| run.settings.word_rules()).unique();
        let splitters =
            rules.filter_map(|rules| Some((Digest::of(&rules), Splitter::new(&rules).ok()?))).collect_vec();
        let mut documents = Vec::new();
        let mut select = |corpus: Corpus| {
            let range: Range<usize> = documents.len()..documents.len() + corpus.documents.len();
            documents.extend(corpus.documents);
            Subset::new(&documents, range.collect(), corpus.labelled, &splitters)
        };
        let (train, dev, extra) = (select(train), select(dev), select(extra));
        let (test, unlabelled) = (test.map(&mut select), select(unlabelled.unwrap_or_default()));
        let has_student = manifest.runs.iter().any(|run| run.settings.teacher.is_some());
        let distilled =
            [&train, &extra, &unlabelled].into_iter().filter(|_| has_student).flat_map(|part| &part.texts);
        let distilled = Subset::new(&documents, distilled.copied().collect(), false, &splitters);

        // Labels found only in the test files stay out, as test labels must steer nothing.
        let labelled = [&train, &dev, &extra].into_iter().flat_map(|part| &part.texts);
        let tags = TagSet::new(
            labelled.flat_map(|&text| &documents[text].mentions).map(|mention| mention.label.as_str()),
        );
        if train.with_mention + extra.with_mention == 0 {
            bail!("the training data has no mentions to learn from");
        } else if tags.labels().len() > TagSet::MOST_LABELS {
            let (found, most) = (tags.labels().len(), TagSet::MOST_LABELS);
            bail!("the data has {found} different labels, and the limit is {most}");
        }
        let mut data = Self {
            documents,
            train,
            dev,
            extra,
            test,
            unlabelled,
            distilled,
            dictionary: None,
            tags,
            notes,
            folds: Vec::new(),
        };
        if let Some(file) = &files.lexicon {
            let test = data.test.as_ref().filter(|_| has_test_labels).map(|test| data.of(test));
            let baseline =
                DictionaryBaseline::read(file, data.tags.labels(), &data.of(&data.dev), test.as_deref());
            data.dictionary = Some(baseline?);
        }
        for run in &manifest.runs {
            data.prepare_folds(run, manifest.seed, &splitters)
                .map_err(|problem| problem.at(manifest.location(run, "folds")))?;
        }
        Ok(data)
    }

    fn prepare_folds(
        &mut self,
        run: &RunSpec,
        seed: u64,
        splitters: &[(Digest, Splitter)],
    ) -> Result<(), Diagnostic> {
        let Some(way) = run.settings.folds.map(|count| (count, run.settings.fold_by)) else { return Ok(()) };
        if self.folds.iter().all(|(known, _)| *known != way) {
            let dealt = folds::deal(&self.get(self.pooled()), way.0, way.1, seed)?;
            let held_out = |fold| {
                Subset::new(
                    &self.documents,
                    dealt.iter().positions(|&to| to == fold).collect(),
                    true,
                    splitters,
                )
            };
            self.folds.push((way, (0..way.0).map(held_out).collect()));
        }
        Ok(())
    }

    /// Train and dev, which come first.
    fn pooled(&self) -> Range<usize> {
        0..self.train.texts.len() + self.dev.texts.len()
    }

    /// The extra corpus, if there is one.
    pub fn extra(&self) -> Option<&Subset> {
        (!self.extra.texts.is_empty()).then_some(&self.extra)
    }

    pub fn of(&self, subset: &Subset) -> Vec<&Document> {
        self.get(subset.texts.iter().copied())
    }

    pub fn get(&self, texts: impl IntoIterator<Item = usize>) -> Vec<&Document> {
        texts.into_iter().map(|text| &self.documents[text]).collect()
    }

    /// The texts that `run` trains on. A bootstrap repeats some.
    pub fn training(&self, run: &RunSpec) -> Vec<usize> {
        self.drawn(run).into_iter().filter(|&text| !self.documents[text].name_not_found).collect()
    }

    /// The texts that `run` would train on if they did not lack a listed name.
    pub fn left_out(&self, run: &RunSpec) -> Vec<usize> {
        if [&self.train, &self.dev, &self.extra].iter().all(|part| part.name_not_found == 0) {
            return Vec::new();
        }
        self.drawn(run).into_iter().filter(|&text| self.documents[text].name_not_found).collect()
    }

    fn drawn(&self, run: &RunSpec) -> Vec<usize> {
        let mut texts = match run.part {
            Part::Whole => self.train.texts.clone(),
            Part::Bootstrap(number) => folds::resample(self.train.texts.len(), run.settings.seed, number),
            Part::Fold(_) => {
                let held_out = &self.validation(run).texts;
                self.pooled().filter(|text| held_out.binary_search(text).is_err()).collect()
            }
        };
        texts.extend(&self.extra.texts);
        texts
    }

    /// The texts on which `run`'s checkpoint is chosen.
    pub fn validation(&self, run: &RunSpec) -> &Subset {
        let Part::Fold(fold) = run.part else { return &self.dev };
        let way = run.settings.folds.map(|count| (count, run.settings.fold_by));
        &self.folds.iter().find(|(known, _)| Some(*known) == way).expect("`new` dealt every run's folds").1
            [fold as usize]
    }

    /// The texts that `run` stores its probabilities for.
    pub fn predicted(&self, run: &RunSpec) -> impl Iterator<Item = &Subset> {
        [self.validation(run)].into_iter().chain(&self.test)
    }

    /// Stores the gold mentions of everything that is scored, and the lexicon's.
    pub fn save_gold(&self, store: &Store) -> Result<()> {
        self.dictionary.iter().try_for_each(|dictionary| dictionary.save(store))?;
        let scored = self.folds.iter().flat_map(|(_, parts)| parts).chain([&self.dev]).chain(&self.test);
        let mut labelled = scored.filter(|part| part.split.gold.is_some());
        labelled.try_for_each(|part| store.save_gold(&Gold::of(&self.of(part))))
    }

    pub fn labels_of<'a>(&'a self, subset: &'a Subset) -> impl Iterator<Item = &'a str> {
        subset.texts.iter().flat_map(|&text| &self.documents[text].mentions).map(|mention| &*mention.label)
    }

    /// The held-out parts of each way of folding.
    pub fn foldings(&self) -> impl Iterator<Item = &[Subset]> {
        self.folds.iter().map(|(_, parts)| &parts[..])
    }
}

impl Subset {
    fn new(
        documents: &[Document],
        texts: Vec<usize>,
        labelled: bool,
        splitters: &[(Digest, Splitter)],
    ) -> Self {
        let chosen: Vec<&Document> = texts.iter().map(|&text| &documents[text]).collect();
        let inputs = chosen.iter().map(|&document| Input::from(document)).collect_vec();
        let disagreeing =
            splitters.iter().filter(|(_, rules)| inputs.iter().any(|&text| rules.disagrees_with(text)));
        let own_words = disagreeing.map(|(rules, _)| (rules.clone(), Digest::of(&inputs))).collect();
        let with_mention =
            chosen.iter().filter(|post| !post.mentions.is_empty() && !post.name_not_found).count();
        let name_not_found = chosen.iter().filter(|post| post.name_not_found).count();
        Self {
            texts,
            split: Split { own_words, ..Split::of(&chosen, labelled) },
            with_mention,
            name_not_found,
        }
    }
}
