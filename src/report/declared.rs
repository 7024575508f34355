//! Fills in the tables that a manifest declares.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

use super::table::{Cell, Table};
use super::wording::*;
use crate::evaluation::{DictionaryResult, EnsembleResult, Results, RunResult, SeedsResult};
use crate::manifest::{Column, DICTIONARY, Matching, Measure, Published, RowSpec, ScoredOn, TableSpec};
use crate::score::Scores;

pub fn table(spec: &TableSpec, results: &Results) -> Result<Table> {
    let columns = spec.figures()?;
    let mut table = Table::new(&spec.labels, headings(spec, &columns));
    table.caption = spec.caption.clone();
    table.notes = spec.notes.clone();
    for row in &spec.rows {
        let subject =
            Subject::named(&row.of, results).with_context(|| format!("no results for \"{}\"", row.of))?;
        let (mut cells, mut shown) = (Vec::new(), Vec::new());
        for (position, column) in columns.iter().enumerate() {
            let cell = match column {
                Column::Score { split, matching, measure } => {
                    let on = split.or(row.split).unwrap_or(spec.split);
                    shown.extend(subject.has_scores(on).then_some(on));
                    match subject {
                        Subject::Seeds(seeds) => {
                            Cell::spread(seeds.spread(on, *matching, *measure), spec.digits)
                        }
                        _ => Cell::score(subject.scores(on), *matching, *measure, spec.digits),
                    }
                }
                Column::Setting(key) => subject.setting(key, results).into(),
            };
            let figure = row.published.as_ref().and_then(|figures| figures.get(position));
            cells.push(Cell {
                published: figure.and_then(|figure| published(figure, column, spec.digits)),
                ..cell
            });
        }
        let labels = explained_labels(&mut table, spec, row, subject, results, &shown);
        table.push(&labels, cells);
    }
    if columns.iter().any(|column| matches!(column, Column::Score { matching: Matching::OneToOne, .. })) {
        table.note(ONE_TO_ONE_NOTE);
    }
    Ok(if spec.transpose { table.transposed() } else { table })
}

/// What a row is about.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Run(&'a RunResult),
    Ensemble(&'a EnsembleResult),
    Seeds(&'a SeedsResult),
    Dictionary(&'a DictionaryResult),
}

impl<'a> Subject<'a> {
    fn named(name: &str, results: &'a Results) -> Option<Self> {
        let system = results.run(name).map(Self::Run).or_else(|| results.ensemble(name).map(Self::Ensemble));
        let dictionary = results.dictionary.as_ref().filter(|_| name == DICTIONARY).map(Self::Dictionary);
        system.or_else(|| results.seeds(name).map(Self::Seeds)).or(dictionary)
    }

    fn scores(self, on: ScoredOn) -> Option<&'a Scores> {
        match self {
            Self::Run(run) => run.scores(on),
            Self::Ensemble(ensemble) => ensemble.scores(on),
            Self::Seeds(_) => None,
            Self::Dictionary(found) => on.pick(&found.dev, &found.test),
        }
    }

    fn has_scores(self, on: ScoredOn) -> bool {
        if let Self::Seeds(seeds) = self { seeds.has_scores(on) } else { self.scores(on).is_some() }
    }

    /// The runs behind it.
    fn runs(self, results: &Results) -> Vec<&RunResult> {
        let names = match self {
            Self::Run(run) => std::slice::from_ref(&run.name),
            Self::Ensemble(ensemble) => &ensemble.members,
            Self::Seeds(seeds) => &seeds.runs,
            Self::Dictionary(_) => &[],
        };
        names.iter().filter_map(|name| results.run(name)).collect()
    }

    /// An ensemble has the settings on which its members agree.
    fn setting(self, key: &str, results: &Results) -> String {
        let runs = self.runs(results);
        let shared = runs.iter().map(|run| run.settings.by_key().remove(key)).all_equal_value();
        setting(&shared.ok().flatten().unwrap_or_default())
    }
}

/// A row's labels with its flags. Notes in `table` say which of the scores `shown` are optimistic.
fn explained_labels(
    table: &mut Table,
    spec: &TableSpec,
    row: &RowSpec,
    subject: Subject,
    results: &Results,
    shown: &[ScoredOn],
) -> Vec<String> {
    let mut labels = row.labels.clone().unwrap_or_else(|| vec![row.of.clone()]);
    labels.resize(spec.labels.len(), String::new());
    let mut flags = Vec::new();
    match subject {
        Subject::Seeds(_) => table.note(SEEDS_NOTE),
        Subject::Dictionary(_) => {}
        Subject::Run(run) => flags.extend(run.flag()),
        Subject::Ensemble(ensemble) => {
            flags.extend(ensemble.flag());
            if shown.contains(&ScoredOn::OutOfFold) {
                table.note(OUT_OF_FOLD_NOTE);
            }
            if shown.contains(&ScoredOn::CrossValidated) {
                table.note(CROSS_VALIDATED_NOTE);
            } else if let Some(scores) = &ensemble.cross_validated
                && shown.iter().any(|&on| on != ScoredOn::Test)
            {
                let f1 = |matching| {
                    Cell::score(Some(scores), matching, Measure::F1, spec.digits).shown(str::to_owned)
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
    shown.iter().for_each(|&on| table.caveats(results, on));
    if runs.iter().any(|run| run.chose_threshold()) && shown.iter().any(|&on| on != ScoredOn::Test) {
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
        let (group, heading) = match column {
            Column::Score { split, matching, measure } => {
                let group = split.map(split_name).into_iter().chain([matching_name(*matching)]).join(" ");
                (sentence_case(&group), measure_name(*measure).to_owned())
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

fn published(figure: &Published, column: &Column, digits: usize) -> Option<String> {
    match (figure, column) {
        (Published::Text(text), _) => (!text.is_empty()).then(|| text.clone()),
        (Published::Number(value), Column::Score { .. }) => Some(Cell::figure(*value, None, digits).text),
        (Published::Number(value), Column::Setting(_)) => Some(setting(&Value::from(*value))),
    }
}
