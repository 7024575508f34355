//! An experiment's documents, and which of them each run trains and is validated on.

use std::collections::HashMap;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::data_sources::data_sources;
use super::{Inputs, folds};
use crate::corpus::{Corpus, Document};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::manifest::{Dev, FoldBy, Manifest, Part, RunSpec, ScoredOn};
use crate::store::{DataSource, Gold, Split, Store};
use crate::text::{Input, Splitter, TagSet};

/// Some of the documents, by position, and the digests that name them in a store.
#[derive(Clone)]
pub struct Subset {
    pub texts: Vec<usize>,
    pub split: Split,
}

pub struct Data {
    /// Train, dev, extra, test and unlabelled texts, end to end.
    pub documents: Vec<Document>,
    pub train: Subset,
    /// Empty if every run has folds and the manifest gives none.
    pub dev: Subset,
    pub extra: Subset,
    pub tests: Vec<(String, Subset)>,
    /// Empty, like `distilled`, unless some run has a teacher.
    pub unlabelled: Subset,
    /// The texts that students learn from: train, extra and the unlabelled texts.
    pub distilled: Subset,
    /// What the readers had to say of the files.
    pub notes: Vec<String>,
    pub sources: Vec<DataSource>,
    /// By the value of the `train` setting.
    pools: HashMap<Vec<String>, Pool>,
    /// A refit's validation texts.
    none: Subset,
}

/// Some parts of train, and all that follows from them.
struct Pool {
    train: Subset,
    /// Of these parts, dev and extra. Labels found only in test stay out, as test labels must steer nothing.
    tags: TagSet,
    /// The held-out parts for each way of folding.
    folds: Vec<((u32, FoldBy), Vec<Subset>)>,
}

type Splitters = [(Digest, Splitter)];

impl Data {
    /// `inputs` must have every file of the manifest.
    pub fn new(manifest: &Manifest, inputs: Inputs) -> Result<Self> {
        check_contents(manifest, &inputs)?;
        let sources = data_sources(manifest, &inputs);
        let Inputs { train, parts, dev, extra, tests, unlabelled, notes, .. } = inputs;
        // Rules that cannot be used are reported later, at their place in the manifest.
        let rules = manifest.runs.iter().map(|run| run.settings.word_rules()).unique();
        let splitters =
            rules.filter_map(|rules| Some((Digest::of(&rules), Splitter::new(&rules).ok()?))).collect_vec();
        let mut documents = Vec::new();
        let mut add = |corpus: Corpus| {
            let first = documents.len();
            documents.extend(corpus.documents);
            Subset::new(&documents, (first..documents.len()).collect(), corpus.labelled, &splitters)
        };
        let (train, dev) = (add(train.unwrap_or_default()), add(dev.unwrap_or_default()));
        let extra = add(extra.unwrap_or(Corpus { labelled: true, ..Corpus::default() }));
        let tests = tests.into_iter().map(|(name, test)| (name, add(test))).collect();
        let (unlabelled, none) = (add(unlabelled.unwrap_or_default()), add(Corpus::default()));
        let has_student = manifest.runs.iter().any(|run| run.settings.teacher.is_some());
        let distilled =
            [&train, &extra, &unlabelled].into_iter().filter(|_| has_student).flat_map(|part| &part.texts);
        let distilled = Subset::new(&documents, distilled.copied().collect(), false, &splitters);

        let pools = HashMap::new();
        let mut data =
            Self { documents, train, dev, extra, tests, unlabelled, distilled, notes, sources, pools, none };
        let names = manifest.data.train.names().collect_vec();
        for run in &manifest.runs {
            let chosen = &run.settings.train;
            if !data.pools.contains_key(chosen) {
                let texts = parts
                    .iter()
                    .positions(|&part| chosen.is_empty() || chosen.iter().any(|name| name == names[part]));
                let pool = data
                    .pool(texts.collect(), &splitters)
                    .map_err(|problem| problem.at(manifest.location(run, "train")))?;
                data.pools.insert(chosen.clone(), pool);
            }
            data.deal_folds(run, manifest.seed, &splitters)
                .map_err(|problem| problem.at(manifest.location(run, "folds")))?;
        }
        Ok(data)
    }

    fn pool(&self, texts: Vec<usize>, splitters: &Splitters) -> Result<Pool, Diagnostic> {
        let is_all = texts.len() == self.train.texts.len();
        let train =
            if is_all { self.train.clone() } else { Subset::new(&self.documents, texts, true, splitters) };
        let tags =
            TagSet::new([&train, &self.dev, &self.extra].into_iter().flat_map(|part| self.labels_of(part)));
        let (found, most) = (tags.labels().len(), TagSet::MOST_LABELS);
        let teaches = |post: &Document| !post.mentions.is_empty() && !post.name_not_found;
        if !self.of(&train).into_iter().chain(self.of(&self.extra)).any(teaches) {
            return Err(Diagnostic::new("the training data has no mentions to learn from"));
        } else if found > most {
            return Err(Diagnostic::new(format!(
                "the data has {found} different labels, and the limit is {most}"
            )));
        }
        Ok(Pool { train, tags, folds: Vec::new() })
    }

    fn deal_folds(&mut self, run: &RunSpec, seed: u64, splitters: &Splitters) -> Result<(), Diagnostic> {
        let Some(way @ (count, by)) = folding(run) else { return Ok(()) };
        let pool = &self.pools[&run.settings.train];
        if pool.folds.iter().all(|(known, _)| *known != way) {
            let pooled = [&pool.train.texts[..], &self.dev.texts].concat();
            let dealt = folds::deal(&self.get(pooled.iter().copied()), count, by, seed)?;
            let texts = |fold| dealt.iter().positions(|&to| to == fold).map(|at| pooled[at]).collect();
            let folds =
                (0..count).map(|fold| Subset::new(&self.documents, texts(fold), true, splitters)).collect();
            self.pools.get_mut(&run.settings.train).expect("it was just read").folds.push((way, folds));
        }
        Ok(())
    }

    pub fn of(&self, subset: &Subset) -> Vec<&Document> {
        self.get(subset.texts.iter().copied())
    }

    pub fn get(&self, texts: impl IntoIterator<Item = usize>) -> Vec<&Document> {
        texts.into_iter().map(|text| &self.documents[text]).collect()
    }

    pub fn labels_of<'a>(&'a self, subset: &'a Subset) -> impl Iterator<Item = &'a str> {
        subset.texts.iter().flat_map(|&text| &self.documents[text].mentions).map(|mention| &*mention.label)
    }

    /// The labels of train, dev and extra.
    pub fn labels(&self) -> TagSet {
        TagSet::new([&self.train, &self.dev, &self.extra].into_iter().flat_map(|part| self.labels_of(part)))
    }

    /// The parts of train that `run` has chosen.
    pub fn train_of(&self, run: &RunSpec) -> &Subset {
        &self.pools[&run.settings.train].train
    }

    pub fn tags(&self, run: &RunSpec) -> &TagSet {
        &self.pools[&run.settings.train].tags
    }

    /// The texts that `run` trains on. A bootstrap repeats some.
    pub fn training(&self, run: &RunSpec) -> Vec<usize> {
        self.drawn(run).into_iter().filter(|&text| !self.documents[text].name_not_found).collect()
    }

    /// Those texts, and the ones that are left out because they lack a name that their file lists.
    pub fn drawn(&self, run: &RunSpec) -> Vec<usize> {
        let (train, seed) = (&self.train_of(run).texts, run.settings.seed);
        let share = |texts: Vec<usize>| match run.settings.train_share {
            1.0 => texts,
            share => folds::subsample(&self.get(texts.iter().copied()), share, seed)
                .into_iter()
                .map(|at| texts[at])
                .collect(),
        };
        let mut texts = match run.part {
            Part::Whole => share(train.clone()),
            Part::TrainAndDev => [share(train.clone()), self.dev.texts.clone()].concat(),
            Part::Bootstrap(number) => {
                let texts = share(train.clone());
                folds::resample(texts.len(), seed, number).into_iter().map(|at| texts[at]).collect()
            }
            Part::Fold(_) => {
                let (pooled, held_out) = (train.iter().chain(&self.dev.texts), &self.validation(run).texts);
                share(pooled.copied().filter(|text| held_out.binary_search(text).is_err()).collect())
            }
        };
        texts.extend(&self.extra.texts);
        texts
    }

    /// The texts on which `run`'s checkpoint is chosen.
    pub fn validation(&self, run: &RunSpec) -> &Subset {
        match run.part {
            Part::Whole | Part::Bootstrap(_) => &self.dev,
            Part::TrainAndDev => &self.none,
            Part::Fold(fold) => {
                let dealt =
                    self.pools[&run.settings.train].folds.iter().find(|(way, _)| Some(*way) == folding(run));
                &dealt.expect("`new` dealt every run's folds").1[fold as usize]
            }
        }
    }

    /// The texts that `run` stores its probabilities for.
    pub fn predicted(&self, run: &RunSpec) -> impl Iterator<Item = &Subset> {
        [self.validation(run)].into_iter().chain(self.tests.iter().map(|(_, test)| test))
    }

    /// Dev and the test sets, as far as they have labels.
    pub fn scored(&self) -> impl Iterator<Item = (ScoredOn<'_>, &Subset)> {
        let tests = self.tests.iter().map(|(name, test)| (ScoredOn::Test(name), test));
        [(ScoredOn::Dev, &self.dev)]
            .into_iter()
            .chain(tests)
            .filter(|(_, subset)| subset.split.gold.is_some())
    }

    /// The held-out parts of each way of folding.
    pub fn foldings(&self) -> impl Iterator<Item = &[Subset]> {
        let pools = self.pools.iter().sorted_by_key(|(parts, _)| *parts);
        pools.flat_map(|(_, pool)| &pool.folds).map(|(_, parts)| &parts[..])
    }

    /// Stores the gold mentions of everything that is scored.
    pub fn save_gold(&self, store: &Store) -> Result<()> {
        let mut scored = self.foldings().flatten().chain(self.scored().map(|(_, subset)| subset));
        scored.try_for_each(|part| store.save_gold(&Gold::of(&self.of(part))))
    }
}

fn folding(run: &RunSpec) -> Option<(u32, FoldBy)> {
    run.settings.folds.map(|count| (count, run.settings.fold_by))
}

fn check_contents(manifest: &Manifest, inputs: &Inputs) -> Result<()> {
    let (files, none) = (&manifest.data, Vec::new());
    let train = files.train.0.iter().flat_map(|(_, paths)| paths.clone()).collect();
    let dev = if let Dev::Files(paths) = &files.dev { paths } else { &none };
    for (corpus, paths, role) in
        [(&inputs.train, &train, "train"), (&inputs.dev, dev, "dev"), (&inputs.extra, &files.extra, "extra")]
    {
        let lacks = match corpus {
            Some(corpus) if role != "extra" && corpus.documents.is_empty() => "texts",
            Some(corpus) if !corpus.labelled => "labels",
            _ => continue,
        };
        let source = if paths.is_empty() {
            "a share of train".to_owned()
        } else {
            paths.iter().map(|path| path.display()).join(", ")
        };
        bail!("the {role} data ({source}) has no {lacks}");
    }
    Ok(())
}

impl Subset {
    fn new(documents: &[Document], texts: Vec<usize>, labelled: bool, splitters: &Splitters) -> Self {
        let chosen: Vec<&Document> = texts.iter().map(|&text| &documents[text]).collect();
        let inputs = chosen.iter().map(|&document| Input::from(document)).collect_vec();
        let disagreeing =
            splitters.iter().filter(|(_, rules)| inputs.iter().any(|&text| rules.disagrees_with(text)));
        let own_words = disagreeing.map(|(rules, _)| (rules.clone(), Digest::of(&inputs))).collect();
        Self { texts, split: Split { own_words, ..Split::of(&chosen, labelled) } }
    }
}
