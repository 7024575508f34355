//! Fills in the tables that a manifest declares.

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::table::{Cell, Scale, Table};
use super::wording::*;
use crate::evaluation::{BaselineResult, EnsembleResult, Results, RunResult, count_seeds, spread};
use crate::manifest::{Column, Figure, Matching, Measure, Part, Published, RowSpec, ScoredOn, TableSpec};

pub fn table(spec: &TableSpec, results: &Results) -> Result<Table> {
    let (columns, scale) = (spec.figures()?, Scale { digits: spec.digits(), is_percent: spec.percent });
    let mut table = Table::new(&spec.labels, headings(spec, &columns));
    (table.caption, table.latex_caption) = (spec.caption.clone(), spec.latex_caption.clone());
    table.notes = spec.notes.clone();
    let mut splits = Vec::new();
    for row in &spec.rows {
        let subject = Subject::of(row, results);
        let own = ScoredOn::named(row.split.as_ref().unwrap_or(&spec.split));
        let (mut cells, mut shown) = (Vec::new(), Vec::new());
        for (position, column) in columns.iter().enumerate() {
            let cell = match *column {
                Column::Score { split, figure } => {
                    let on = split.unwrap_or(own);
                    let cell = subject.cell(on, figure, scale);
                    shown.extend(cell.value().map(|_| on));
                    cell
                }
                Column::Setting(key) => subject.setting(key, results).into(),
            };
            let figure = row.published.as_ref().and_then(|figures| figures.get(position));
            let published = figure.and_then(|figure| published(figure, column, scale));
            cells.push(Cell { published: published.or(cell.published.clone()), ..cell });
        }
        let labels = explained_labels(&mut table, spec, row, &subject, results, &shown);
        table.push_about(subject_name(row, results), &labels, cells);
        splits.push(own);
    }
    for (position, column) in columns.iter().enumerate() {
        let Column::Score { split, figure } = *column else { continue };
        if figure.matching == Matching::OneToOne {
            table.note(ONE_TO_ONE_NOTE);
        }
        if spec.bold && figure.measure != Measure::Support {
            // Only scores on the same texts are rivals.
            let rivals = (0..splits.len()).into_group_map_by(|&row| split.unwrap_or(splits[row]));
            rivals.values().for_each(|rows| table.embolden_best(spec.labels.len() + position, rows));
        }
    }
    Ok(if spec.transpose { table.transposed() } else { table })
}

/// What a row is about.
enum Subject<'a> {
    /// One run, or the seeds and folds of a cell. None, if the row names what is not there yet or any more.
    Runs(Vec<&'a RunResult>),
    Ensemble(&'a EnsembleResult),
    Baseline(&'a BaselineResult),
}

impl<'a> Subject<'a> {
    fn of(row: &RowSpec, results: &'a Results) -> Self {
        let cell = |name: &str| Self::Runs(results.cell(name));
        let Some(name) = &row.of else {
            return results.best_cells.get(row.name()).map_or(Self::Runs(Vec::new()), |name| cell(name));
        };
        let system = results
            .run(name)
            .map(|run| Self::Runs(vec![run]))
            .or_else(|| results.ensemble(name).map(Self::Ensemble));
        let baseline = results.all_baselines().find(|baseline| baseline.name == *name).map(Self::Baseline);
        system.or(baseline).unwrap_or_else(|| cell(name))
    }

    fn cell(&self, on: ScoredOn, figure: Figure, scale: Scale) -> Cell {
        match self {
            Self::Runs(runs) if runs.len() == 1 => Cell::score(runs[0].scores(on), figure, scale),
            Self::Runs(runs) => Cell::spread(spread(runs, on, figure), count_seeds(runs) > 1, figure, scale),
            Self::Ensemble(ensemble) => Cell::score(ensemble.scores(on), figure, scale),
            Self::Baseline(baseline) => Cell::of_baseline(baseline, on, figure, scale),
        }
    }

    /// The runs behind it.
    fn runs(&self, results: &'a Results) -> Vec<&'a RunResult> {
        match self {
            Self::Runs(runs) => runs.clone(),
            Self::Ensemble(ensemble) => {
                ensemble.members.iter().filter_map(|name| results.run(name)).collect()
            }
            Self::Baseline(_) => Vec::new(),
        }
    }

    /// An ensemble has the settings on which its members agree.
    fn setting(&self, key: &str, results: &'a Results) -> String {
        let shared = self.runs(results).iter().map(|run| run.settings.by_key().remove(key)).all_equal_value();
        setting(&shared.ok().flatten().unwrap_or_default())
    }
}

/// The name of what a row is about. For a `best` row it is the sweep's until its best cell is known.
fn subject_name<'a>(row: &'a RowSpec, results: &'a Results) -> &'a str {
    row.best.as_ref().and_then(|sweep| results.best_cells.get(sweep)).map_or(row.name(), String::as_str)
}

/// A row's labels with its flags. Notes in `table` say which of the scores `shown` are optimistic.
fn explained_labels(
    table: &mut Table,
    spec: &TableSpec,
    row: &RowSpec,
    subject: &Subject,
    results: &Results,
    shown: &[ScoredOn],
) -> Vec<String> {
    let best = row.best.as_ref().and_then(|sweep| Some((sweep, results.best_cells.get(sweep)?)));
    let mut labels = row.labels.clone().unwrap_or_else(|| vec![subject_name(row, results).to_owned()]);
    labels.resize(spec.labels.len(), String::new());
    let (mut flags, shows_validation) = (Vec::new(), shown.iter().any(|on| !on.is_test()));
    if let Some((sweep, cell)) = best.filter(|(sweep, cell)| sweep != cell) {
        table.note(format!("The best cell of {sweep} is {cell}. It was chosen on the validation texts, so its scores there are optimistic."));
    }
    match subject {
        Subject::Baseline(_) => {}
        Subject::Runs(runs) => match runs[..] {
            [] => flags.push("not run"),
            [run] => flags.extend(run.flag()),
            _ if count_seeds(runs) > 1 => table.note(SEEDS_NOTE),
            _ => {}
        },
        Subject::Ensemble(ensemble) => {
            flags.extend(ensemble.flag());
            if shown.contains(&ScoredOn::OutOfFold) {
                table.note(OUT_OF_FOLD_NOTE);
            }
            if shown.contains(&ScoredOn::CrossValidated) {
                table.note(CROSS_VALIDATED_NOTE);
            } else if let Some(scores) = ensemble.cross_validated.as_ref().filter(|_| shows_validation) {
                let scale = Scale { digits: spec.digits(), is_percent: spec.percent };
                let f1 = |matching| {
                    Cell::score(Some(scores), Figure::overall(matching, Measure::F1), scale)
                        .shown(str::to_owned)
                };
                table.note(format!(
                    "{}: its weights were searched on the validation texts, so its scores there are optimistic. \
                     Cross-validated, its strict F1 is {} and its overlap F1 {}.",
                    labels.iter().filter(|label| !label.is_empty()).join(", "),
                    f1(Matching::Strict),
                    f1(Matching::Overlap)
                ));
            }
        }
    }
    let runs = subject.runs(results);
    let is_fold = !matches!(subject, Subject::Ensemble(_)) && runs.iter().any(|run| run.dev_is_held_out_fold);
    if is_fold && shown.contains(&ScoredOn::Dev) {
        let (label, note) = fold_wording(results);
        flags.push(label);
        table.note(note);
    }
    if runs.iter().any(|run| run.part == Part::TrainAndDev) {
        table.note(REFIT_NOTE);
    }
    shown.iter().for_each(|&on| table.caveats(results, on));
    if runs.iter().any(|run| run.chose_threshold()) && shows_validation {
        table.note(THRESHOLD_NOTE);
    }
    // A transposed table joins equal labels of its columns, all but the last.
    let last = labels.iter().rposition(|label| !label.is_empty()).unwrap_or(0);
    labels[last] = flagged(&labels[last], flags);
    labels
}

/// Each column's group and heading. Headings of the user's own get no group unless it is given too.
fn headings(spec: &TableSpec, columns: &[Column]) -> Vec<(String, String)> {
    let of = |(position, column): (usize, &Column)| {
        let (group, heading) = match *column {
            Column::Score { split, figure: Figure { matching, measure, label } } => {
                let group = match split {
                    Some(ScoredOn::Test(set)) if !set.is_empty() => {
                        format!("{set} {}", matching_name(matching).to_lowercase())
                    }
                    _ => sentence_case(
                        &split.map(split_name).into_iter().chain([matching_name(matching)]).join(" "),
                    ),
                };
                ([&*group].into_iter().chain(label).join(", "), measure_name(measure).to_owned())
            }
            Column::Setting(key) => (String::new(), sentence_case(&key.replace('_', " "))),
        };
        let own = |list: &Option<Vec<String>>| list.as_ref()?.get(position).cloned();
        let group = own(&spec.groups).or(spec.headings.is_none().then_some(group));
        (group.unwrap_or_default(), own(&spec.headings).unwrap_or(heading))
    };
    columns.iter().enumerate().map(of).collect()
}

fn sentence_case(words: &str) -> String {
    let (first, rest) = words.split_at(1);
    first.to_uppercase() + &rest.to_lowercase()
}

fn published(published: &Published, column: &Column, scale: Scale) -> Option<String> {
    match (published, column) {
        (Published::Text(text), _) => (!text.is_empty()).then(|| text.clone()),
        // A figure above 1 is out of 100 already.
        (Published::Number(value), Column::Score { figure, .. }) => {
            Some(Scale { is_percent: scale.is_percent && *value <= 1.0, ..scale }.of(*figure).shown(*value))
        }
        (Published::Number(value), Column::Setting(_)) => Some(setting(&Value::from(*value))),
    }
}
