//! `medspan compare`: whether two systems differ by more than chance.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::experiment::{ExperimentArgs, Stored};
use super::labels::Labels;
use super::reading::Reading;
use super::score::{GoldFile, print, seed};
use crate::corpus::Mention;
use crate::diagnostic::Diagnostic;
use crate::manifest::{Keep, ScoredOn, Settings, Threshold};
use crate::report::{self, Compared};
use crate::score::{self, Comparison, Sample};
use crate::selection::{Answers, Row, Selector, StoredEnsemble};
use crate::store::{Plan, PlannedRun, Split};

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
    /// With a manifest: the texts to compare on: dev, test, or the name of a test set [default: dev]
    #[arg(long)]
    split: Option<String>,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    labels: Labels,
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
        let gold = GoldFile::read(path, self.reading.options(), &self.labels)?;
        let (a, b) = (gold.predictions(Path::new(&self.a))?, gold.predictions(Path::new(&self.b))?);
        let comparison = score::compare(&gold.mentions(), &a, &b, seed());
        Ok(Compared { comparison, samples: [1, 1], chosen_on_these_texts: [false; 2] })
    }

    fn systems(&self) -> Result<Compared> {
        let Stored { store, plan, .. } = self.experiment.open()?.stored()?;
        let selector = Selector::new(&store, &plan)?;
        ensure!(self.labels == Labels::default(), "with a manifest, labels are mapped in its [data] section");
        let on = plan.scored_on(self.split.as_deref().unwrap_or("dev"))?;
        let rows = [(&*self.a, selector.row(&self.a)?), (&*self.b, selector.row(&self.b)?)];
        let held_out = rows.iter().map(|(_, row)| held_out(row, &plan)).all_equal_value().ok().flatten();
        if !on.is_test() && held_out.is_none_or(|splits| splits.iter().any(|split| split.gold.is_none())) {
            let problem = format!("\"{}\" and \"{}\" have no held-out texts in common", self.a, self.b);
            bail!(
                Diagnostic::new(problem)
                    .help("folds and refits train on dev; compare them with --split test")
            );
        }
        let test = plan.labelled(on).filter(|_| on.is_test());
        let chosen_on_these_texts = rows.each_ref().map(|(name, row)| was_chosen_on(row, test, name, &plan));
        let [a, b] = rows.each_ref().map(|(name, row)| Side::of(row, name, on, &selector));
        let (a, b) = (a?, b?);
        let samples = [&a, &b].map(|side| side.runs.len().max(1));
        let gold = [&a, &b].into_iter().find_map(|side| side.gold.as_ref());
        let gold = gold.context("two published figures have no predictions to compare")?;
        let against = |strict| Comparison { texts: gold.len(), strict, overlap: None, one_to_one: None };
        let comparison = match (&a.runs[..], &b.runs[..]) {
            (_, []) => against(score::compare_with_figure(gold, a.sample(), b.published)),
            ([], _) => against(score::compare_with_figure(gold, b.sample(), a.published).reversed()),
            ([of_a], [of_b]) => score::compare(gold, of_a, of_b, plan.seed),
            _ => score::compare_seeds(gold, a.sample(), b.sample()),
        };
        Ok(Compared { comparison, samples, chosen_on_these_texts })
    }
}

/// What one row found on the texts compared.
#[derive(Default)]
struct Side {
    gold: Option<Vec<Vec<Mention>>>,
    /// Each seed's mentions. A row that has only a `published` figure has none.
    runs: Vec<Vec<Vec<Mention>>>,
    is_trained: bool,
    published: f64,
}

impl Side {
    fn of(row: &Row, name: &str, on: ScoredOn, selector: &Selector) -> Result<Self> {
        let answers: Vec<Answers> = match row {
            Row::Trained(systems) if on.is_test() => systems
                .iter()
                .map(|of| of.answers(selector.store, selector.test_of(of, name, on)?))
                .try_collect()?,
            Row::Trained(systems) => {
                systems.iter().map(|of| of.held_out_answers(selector.store)).try_collect()?
            }
            Row::Baseline(baseline) => {
                let published = baseline.published.iter().find(|(split, _)| split == on.key());
                match (selector.baseline_answers(baseline, on)?, published) {
                    (Some(answers), _) => vec![answers],
                    (None, Some(&(_, published))) => return Ok(Self { published, ..Self::default() }),
                    (None, None) => bail!("\"{name}\" has no scores on {}", on.key()),
                }
            }
        };
        let (mut gold, runs): (Vec<_>, _) =
            answers.into_iter().map(|answers| (answers.gold, answers.predicted)).unzip();
        Ok(Self { gold: gold.pop(), runs, is_trained: matches!(row, Row::Trained(_)), published: 0.0 })
    }

    fn sample(&self) -> Sample<'_> {
        Sample { runs: &self.runs, is_trained: self.is_trained }
    }
}

/// Whether scores on `test`, or without it on the held-out texts, decided anything about the row called `name`.
fn was_chosen_on(row: &Row, test: Option<&Split>, name: &str, plan: &Plan) -> bool {
    let Row::Trained(systems) = row else { return false };
    let ensemble = plan.ensembles.iter().find(|spec| spec.name == name);
    let was_fitted =
        ensemble.is_some_and(|spec| spec.search.is_some() || !spec.best.is_empty() || spec.screen.is_some());
    let was_chosen = |run: &&PlannedRun| {
        let Settings { keep, epochs, threshold, patience, halving, teacher, init, .. } = &run.spec.settings;
        let chooses_epoch = *epochs > 1 && (*keep != Keep::Last || patience.is_some());
        chooses_epoch
            || matches!(threshold, Threshold::Chosen(_))
            || halving.is_some()
            || teacher.is_some()
            || init.is_some()
    };
    let runs = systems.iter().flat_map(StoredEnsemble::models);
    let mut validated = runs.filter(|run| test.is_none_or(|test| test.texts == run.validation.texts));
    validated.any(|run| was_fitted || was_chosen(run))
}

fn held_out<'a>(row: &Row<'a>, plan: &'a Plan) -> Option<Vec<&'a Split>> {
    match row {
        Row::Trained(systems) => systems.iter().map(StoredEnsemble::held_out).all_equal_value().ok()?,
        Row::Baseline(_) => Some(vec![&plan.dev]),
    }
}
