//! The tables that every experiment gets, with a row for each run and ensemble.

use std::collections::HashMap;

use anyhow::Result;
use itertools::{Itertools, iproduct};

use super::records::{self, Record};
use super::table::{Cell, DASH, Scale, Table};
use super::wording::*;
use crate::diagnostic::MOST_SHOWN;
use crate::evaluation::{BaselineResult, Results};
use crate::manifest::{Figure, Matching, Measure, Part, ScoredOn};
use crate::score::{Counts, Scores};
use crate::selection::Stage;
use crate::store::DataSource;

pub const DIGITS: usize = Scale::USUAL.digits;
const OFFICIAL: [Matching; 2] = [Matching::Strict, Matching::Overlap];
const RECORD_LABELS: [&str; 4] = ["name", "kind", "flag", "scored_on"];

/// One system's scores on one set of texts.
struct Line<'a> {
    name: &'a str,
    kind: &'static str,
    flag: Option<&'static str>,
    on: ScoredOn<'a>,
    scored_on: &'a str,
    scores: Option<&'a Scores>,
    baseline: Option<&'a BaselineResult>,
}

impl Line<'_> {
    fn label(&self) -> String {
        flagged(self.name, self.flag)
    }

    fn cell(&self, figure: Figure) -> Cell {
        match self.baseline {
            Some(baseline) => Cell::of_baseline(baseline, self.on, figure, Scale::USUAL),
            None => Cell::score(self.scores, figure, Scale::USUAL),
        }
    }

    fn note(&self, results: &Results) -> Option<String> {
        match self.on {
            ScoredOn::OutOfFold => Some(OUT_OF_FOLD_NOTE.into()),
            ScoredOn::CrossValidated => Some(CROSS_VALIDATED_NOTE.into()),
            _ => Some(fold_wording(results))
                .filter(|(label, _)| *label == self.scored_on)
                .map(|(_, note)| note),
        }
    }
}

/// Every system has a line for held-out texts, with scores or not, and one for each test set on which any has scores.
fn lines(results: &Results) -> Vec<Line<'_>> {
    let (mut lines, (fold, _), tests) =
        (Vec::new(), fold_wording(results), results.test_sets().collect_vec());
    let splits = [&[ScoredOn::Dev][..], &tests].concat();
    for (run, &on) in iproduct!(&results.runs, &splits) {
        let scored_on = if on == ScoredOn::Dev && run.dev_is_held_out_fold { fold } else { split_name(on) };
        let (flag, scores) = (run.flag(), run.scores(on));
        lines.push(Line { name: &run.name, kind: "run", flag, on, scored_on, scores, baseline: None });
    }
    for ensemble in &results.ensembles {
        let held_out = if ensemble.out_of_fold.is_some() { ScoredOn::OutOfFold } else { ScoredOn::Dev };
        let searched = ensemble.cross_validated.as_ref().map(|_| ScoredOn::CrossValidated);
        for on in [held_out].into_iter().chain(searched).chain(tests.clone()) {
            let (flag, scores) = (ensemble.flag(), ensemble.scores(on));
            let scored_on = if on == held_out && scores.is_none() { DASH } else { split_name(on) };
            let kind = if ensemble.screen.is_some() { "cascade" } else { "ensemble" };
            lines.push(Line { name: &ensemble.name, kind, flag, on, scored_on, scores, baseline: None });
        }
    }
    for (of, &on) in iproduct!(results.all_baselines(), &splits) {
        let (scored_on, scores, baseline) = (split_name(on), of.scores(on), Some(of));
        lines.push(Line { name: &of.name, kind: "baseline", flag: None, on, scored_on, scores, baseline });
    }
    lines
}

/// Each system is one row. Named test sets have only their F1, side by side.
fn on_tests(results: &Results, lines: &[Line]) -> Table {
    let (sets, mut table) = (results.test_sets().collect_vec(), table("", &["Name"], &OFFICIAL));
    let mut figures = columns(&OFFICIAL).collect_vec();
    if results.tests.iter().any(|set| !set.is_empty()) {
        figures.retain(|figure| figure.measure == Measure::F1);
        let headings = iproduct!(&sets, &figures)
            .map(|(on, of)| (on.key().to_owned(), format!("{} F1", matching_name(of.matching))));
        table = Table::new(&["Name"], headings);
    }
    table.caption = Some("Scores on the test texts".to_owned());
    for lines in lines.iter().filter(|line| line.on.is_test()).collect_vec().chunks(sets.len().max(1)) {
        let cells = iproduct!(lines, &figures).map(|(line, figure)| line.cell(*figure));
        table.push_about(lines[0].name, &[lines[0].label()], cells);
    }
    sets.into_iter().for_each(|on| table.caveats(results, on));
    table
}

/// The scores on held-out texts and, if there are any, on test and over seeds.
pub fn main_tables(results: &Results) -> Vec<Table> {
    let caption =
        if results.is_held_out() { "Scores on held-out texts" } else { "Scores on validation texts" };
    let (mut held_out, lines) = (table(caption, &["Name", "Scored on"], &OFFICIAL), lines(results));
    for line in lines.iter().filter(|line| !line.on.is_test()) {
        let cells = columns(&OFFICIAL).map(|figure| line.cell(figure));
        held_out.push_about(line.name, &[&*line.label(), line.scored_on], cells);
        line.note(results).into_iter().for_each(|note| held_out.note(note));
    }
    for ensemble in &results.ensembles {
        let (name, missing) = (&ensemble.name, &ensemble.missing);
        if !ensemble.complete {
            let more =
                (missing.len() > MOST_SHOWN).then(|| format!("and {} more", missing.len() - MOST_SHOWN));
            held_out
                .note(format!("{name} lacks {}.", missing.iter().take(MOST_SHOWN).chain(&more).join(", ")));
        } else if ensemble.dev.is_none() && ensemble.out_of_fold.is_none() {
            held_out.note(format!("{name} has no score here, because its members held out different texts."));
        }
    }
    for run in &results.runs {
        if run.state == Stage::Dropped {
            held_out.note(DROPPED_NOTE);
        } else if run.part == Part::TrainAndDev {
            held_out.note(REFIT_NOTE);
        } else if run.chose_threshold() {
            held_out.note(THRESHOLD_NOTE);
        }
    }
    held_out.caveats(results, ScoredOn::Dev);
    with_rows([held_out, on_tests(results, &lines), over_seeds(results)])
}

fn over_seeds(results: &Results) -> Table {
    let mut table = table("Scores over seeds", &["Name", "Seeds", "Scored on"], &OFFICIAL);
    let ((fold, _), runs) = (fold_wording(results), results.runs.iter().map(|run| (&run.name, run)));
    let runs: HashMap<_, _> = runs.collect();
    table.note(SEEDS_NOTE);
    for (on, seeds) in iproduct!([ScoredOn::Dev].into_iter().chain(results.test_sets()), &results.seeds) {
        let has_folds = on == ScoredOn::Dev && runs[&seeds.runs[0]].dev_is_held_out_fold;
        if seeds.has_scores(on) {
            table.caveats(results, on);
            let scored_on = if has_folds { fold } else { split_name(on) };
            let cell = |figure| Cell::spread(seeds.spread(on, figure), true, figure, Scale::USUAL);
            table.push_about(
                &seeds.name,
                &[&*seeds.name, &seeds.seeds.len().to_string(), scored_on],
                columns(&OFFICIAL).map(cell),
            );
        }
    }
    table
}

/// How cascades' screens were set, and how far the runs of halved sweeps went.
pub fn screens_and_halving(results: &Results) -> Vec<Table> {
    let mut screens = Table::new(&["Cascade", "Screen"], [("", "Threshold"), ("", "Dev texts passed on")]);
    screens.caption = Some("Screens of cascades".to_owned());
    for (name, screen) in results.ensembles.iter().filter_map(|of| Some((&of.name, of.screen.as_ref()?))) {
        let figures = [format!("{:.2e}", screen.threshold), format!("{:.1}%", 100.0 * screen.passed)];
        screens.push_about(name, &[name, &screen.run], figures.map(Cell::from));
    }
    let mut halving = Table::new(&["Name"], [("", "Epochs trained"), ("", "Best strict F1 in them")]);
    halving.caption = Some("Successive halving".to_owned());
    for run in results.runs.iter().filter(|run| run.settings.halving.is_some()) {
        let best = run.epochs.iter().filter_map(|epoch| epoch.strict_f1).reduce(f64::max);
        let best = best.map_or(DASH.into(), |best| Cell::figure(best, None, DIGITS));
        let cells = [run.epochs.len().to_string().into(), best];
        halving.push_about(&run.name, &[flagged(&run.name, run.flag())], cells);
    }
    with_rows([screens, halving])
}

/// The main tables, and then those of weights, screens, halving, types, one-to-one overlap and data that have anything to show.
pub fn tables(results: &Results) -> Vec<Table> {
    let mut weights = Table::new(&["Ensemble", "Member"], [("", "Weight")]);
    weights.caption = Some("Members of ensembles".to_owned());
    for ensemble in &results.ensembles {
        for (member, weight) in ensemble.members.iter().zip(&ensemble.weights) {
            // Shares of a weight, such as thirds, have endless digits.
            weights.push(&[&ensemble.name, member], [((weight * 1e6).round() / 1e6).to_string().into()]);
        }
    }
    let (weights, data) = (with_rows([weights]), with_rows([data(&results.data)]));
    [main_tables(results), weights, screens_and_halving(results), breakdowns(results), data].concat()
}

/// The files of each split, with its counts.
pub fn data(sources: &[DataSource]) -> Table {
    let mut table = Table::new(&["Split", "Files"], [("", "Texts"), ("", "Mentions")]);
    table.caption = Some("Data".to_owned());
    for source in sources {
        let split = flagged(&source.split, Some(&*source.part).filter(|part| !part.is_empty()));
        let mentions = source.mentions.map_or(DASH.into(), |count| count.to_string().into());
        table.push(&[split, source.files.join(", ")], [source.texts.to_string().into(), mentions]);
        if let Some(share) = source.share_of_train {
            table.note(format!(
                "Dev is a share of {share} of the training files, and is not counted in train."
            ));
        }
    }
    table
}

/// The scores by type and one to one, where there are any.
pub fn breakdowns(results: &Results) -> Vec<Table> {
    let counted = headings(&OFFICIAL).chain([("Mentions", "Gold"), ("Mentions", "Predicted")]);
    let mut types = Table::new(&["Name", "Scored on", "Type"], counted);
    types.caption = Some("Scores by type".to_owned());
    let overlaps = [Matching::Overlap, Matching::OneToOne];
    let mut one_to_one = table("One-to-one overlap, where it differs", &["Name", "Scored on"], &overlaps);
    one_to_one.note(ONE_TO_ONE_NOTE);
    for line in lines(results) {
        for (label, scores) in line.scores.iter().flat_map(|scores| &scores.types) {
            let Counts { true_positives, false_positives, false_negatives } = scores.strict.counts;
            let counts =
                [false_negatives, false_positives].map(|wrong| (true_positives + wrong).to_string().into());
            let cells = figures(Some(scores), &OFFICIAL).into_iter().chain(counts);
            types.push_about(line.name, &[&line.label(), line.scored_on, label], cells);
        }
        if line.scores.is_some_and(|scores| scores.one_to_one.is_some()) {
            one_to_one.push_about(
                line.name,
                &[&line.label(), line.scored_on],
                figures(line.scores, &overlaps),
            );
        }
    }
    with_rows([types, one_to_one])
}

/// Every score unrounded, one record for each system, set of texts and type. An empty type means all.
pub fn records(results: &Results) -> Vec<Record> {
    let of = |line: &Line| {
        let labels = [line.name, line.kind, line.flag.unwrap_or_default(), line.scored_on];
        records::by_type(&RECORD_LABELS.into_iter().zip(labels).collect_vec(), line.scores)
    };
    lines(results).iter().flat_map(of).collect()
}

pub fn csv(results: &Results) -> Result<Vec<u8>> {
    records::csv(&RECORD_LABELS, &records(results))
}

pub fn table(caption: &str, labels: &[&str], matchings: &[Matching]) -> Table {
    Table { caption: Some(caption.to_owned()), ..Table::new(labels, headings(matchings)) }
}

fn headings(matchings: &[Matching]) -> impl Iterator<Item = (&'static str, &'static str)> {
    columns(matchings).map(|figure| (matching_name(figure.matching), measure_name(figure.measure)))
}

fn figures(scores: Option<&Scores>, matchings: &[Matching]) -> Vec<Cell> {
    columns(matchings).map(|figure| Cell::score(scores, figure, Scale::USUAL)).collect()
}

fn columns(matchings: &[Matching]) -> impl Iterator<Item = Figure<'static>> {
    iproduct!(matchings, Measure::ALL).map(|(&matching, (_, measure))| Figure::overall(matching, measure))
}

fn with_rows(tables: impl IntoIterator<Item = Table>) -> Vec<Table> {
    tables.into_iter().filter(|table| !table.body().is_empty()).collect()
}
