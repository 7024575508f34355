//! `medspan compare`: whether two systems differ by more than chance.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::experiment::{ExperimentArgs, Stored};
use super::reading::Reading;
use super::score::{GoldFile, print, seed};
use crate::diagnostic::Diagnostic;
use crate::manifest::{DICTIONARY, Keep, Settings, Threshold};
use crate::report::{self, Compared};
use crate::score::{self, Sample};
use crate::selection::{Answers, Selector, StoredEnsemble};
use crate::store::{self, Plan, PlannedRun};

#[derive(clap::Args)]
#[command(mut_args(|arg| match arg.get_id().as_str() {
    "manifest" => arg.value_name("GOLD|MANIFEST").help("The labelled texts, or an experiment's .toml file"),
    _ => arg,
}))]
pub struct Compare {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// A file of predictions, or with a manifest the name of a table's row
    a: String,
    /// Another, whose F1 is subtracted from A's
    b: String,
    /// With a manifest: the texts to compare on [default: dev]
    #[arg(long)]
    split: Option<Split>,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Split {
    /// The dev texts or, for folds, the texts that they held out
    Dev,
    /// The test texts
    Test,
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let extension = self.experiment.manifest.extension();
        let is_manifest = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let comparison = if is_manifest { self.systems()? } else { self.files()? };
        print(self.json, &comparison, |comparison| report::comparison_table(comparison, &self.a, &self.b))
    }

    fn files(&self) -> Result<Compared> {
        let ExperimentArgs { manifest: path, options } = &self.experiment;
        ensure!(
            self.split.is_none() && *options == Default::default(),
            "--split, --store, --results, --data-dir and --set go with a manifest, and {} is not a .toml file",
            path.display()
        );
        let gold = GoldFile::read(path, self.reading.options())?;
        let (a, b) = (gold.predictions(Path::new(&self.a))?, gold.predictions(Path::new(&self.b))?);
        let comparison = score::compare(&gold.mentions(), &a, &b, seed());
        Ok(Compared { comparison, samples: [1, 1], chosen_on_these_texts: [false; 2] })
    }

    fn systems(&self) -> Result<Compared> {
        let Stored { store, plan, .. } = self.experiment.open()?.stored()?;
        let selector = Selector::new(&store, &plan)?;
        let on_test = self.split == Some(Split::Test);
        let (a, b) = (Side::named(&self.a, &selector)?, Side::named(&self.b, &selector)?);
        if !on_test && (a.held_out(&plan).is_none() || a.held_out(&plan) != b.held_out(&plan)) {
            let problem = format!("\"{}\" and \"{}\" have no held-out texts in common", self.a, self.b);
            return Err(Diagnostic::new(problem)
                .help("folds train on dev; compare them with --split test")
                .into());
        }
        let test = plan.test.as_ref().filter(|_| on_test);
        let chosen_on_these_texts =
            [(&self.a, &a), (&self.b, &b)].map(|(name, side)| side.was_chosen_on(test, name, &plan));
        let is_trained = [&a, &b].map(|side| matches!(side, Side::Systems(_)));
        let answers = |name: &str, side: Side| -> Result<Vec<Answers>> {
            let Side::Systems(systems) = side else {
                let answers = Answers::of_dictionary(&store, &plan, on_test)?;
                return Ok(vec![answers.context("the experiment was run without test labels")?]);
            };
            if on_test {
                return systems
                    .iter()
                    .map(|of| of.answers(&store, of.labelled_test(name, &store, &plan)?))
                    .collect();
            }
            systems.iter().map(|system| system.held_out_answers(&store)).collect()
        };
        let (a, b) = (answers(&self.a, a)?, answers(&self.b, b)?);
        let gold = a[0].gold.clone();
        let [a, b] = [a, b].map(|side| side.into_iter().map(|answers| answers.predicted).collect_vec());
        let comparison = match (&a[..], &b[..]) {
            ([a], [b]) => score::compare(&gold, a, b, plan.seed),
            (a, b) => {
                let [a, b] = [(a, is_trained[0]), (b, is_trained[1])]
                    .map(|(runs, is_trained)| Sample { runs, is_trained });
                score::compare_seeds(&gold, a, b)
            }
        };
        Ok(Compared { comparison, samples: [a.len(), b.len()], chosen_on_these_texts })
    }
}

/// What a name stands for.
enum Side<'a> {
    /// One, or the runs of several seeds.
    Systems(Vec<StoredEnsemble<'a>>),
    Dictionary,
}

impl<'a> Side<'a> {
    fn named(name: &str, selector: &Selector<'a>) -> Result<Self> {
        let plan = selector.plan;
        if name == DICTIONARY && plan.dictionary.is_some() {
            return Ok(Self::Dictionary);
        }
        let seeds = plan.runs.iter().filter(|run| run.spec.over_seeds.as_deref() == Some(name));
        let mut names = seeds.map(|run| &*run.spec.name).collect_vec();
        if names.is_empty() || plan.names().contains(name) {
            names = vec![name];
        }
        names.iter().map(|name| selector.named(name)).try_collect().map(Self::Systems)
    }

    /// Whether scores on `test`, or without it on the held-out texts, decided anything about the side called `name`.
    fn was_chosen_on(&self, test: Option<&store::Split>, name: &str, plan: &Plan) -> bool {
        let Self::Systems(systems) = self else { return false };
        let ensemble = plan.ensembles.iter().find(|spec| spec.name == name);
        let was_fitted = ensemble
            .is_some_and(|spec| spec.search.is_some() || !spec.best.is_empty() || spec.screen.is_some());
        let was_chosen = |run: &&PlannedRun| {
            let Settings { keep, epochs, threshold, patience, halving, teacher, .. } = &run.spec.settings;
            let chooses_epoch = *epochs > 1 && (*keep != Keep::Last || patience.is_some());
            chooses_epoch
                || matches!(threshold, Threshold::Chosen(_))
                || halving.is_some()
                || teacher.is_some()
        };
        let runs = systems.iter().flat_map(StoredEnsemble::models);
        let mut validated = runs.filter(|run| test.is_none_or(|test| test.texts == run.validation.texts));
        validated.any(|run| was_fitted || was_chosen(run))
    }

    fn held_out(&self, plan: &'a Plan) -> Option<Vec<&'a store::Split>> {
        match self {
            Self::Systems(systems) => systems.iter().map(StoredEnsemble::held_out).all_equal_value().ok()?,
            Self::Dictionary => Some(vec![&plan.dev]),
        }
    }
}
