//! A table before it has a format.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::evaluation::{BaselineResult, Results, Spread};
use crate::manifest::{Figure, Matching, Measure, ScoredOn};
use crate::score::Scores;

/// Stands where there is no figure.
pub const DASH: &str = "-";

/// Plain text throughout: each format escapes it.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub caption: Option<String>,
    /// The one field that is not plain text.
    pub latex_caption: Option<String>,
    /// How many of the first rows are headings.
    pub heading_rows: usize,
    /// How many of the first columns are labels.
    pub label_columns: usize,
    /// All of one length.
    pub rows: Vec<Vec<Cell>>,
    pub notes: Vec<String>,
    /// The run, cell, ensemble or baseline that a row is about, by its position in `rows`.
    pub subjects: BTreeMap<usize, String>,
    /// If so, `subjects` are those of columns.
    pub is_transposed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    pub text: String,
    pub interval: Option<[String; 2]>,
    /// Over seeds.
    pub deviation: Option<String>,
    pub published: Option<String>,
    pub is_bold: bool,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Cell {
    pub fn figure(value: f64, interval: Option<[f64; 2]>, digits: usize) -> Self {
        let shown = |value: f64| format!("{value:.digits$}");
        Self { text: shown(value), interval: interval.map(|ends| ends.map(shown)), ..Self::default() }
    }

    pub fn score(scores: Option<&Scores>, figure: Figure, scale: Scale) -> Self {
        let Some((scores, value)) = scores.and_then(|scores| Some((scores, figure.of(scores)?))) else {
            return DASH.into();
        };
        let (scale, interval) = (scale.of(figure), figure.interval(scores));
        Self { interval: interval.map(|ends| ends.map(|end| scale.shown(end))), ..scale.shown(value).into() }
    }

    /// Such as `0.601 ± 0.012`, if it `has_seeds`.
    pub fn spread(spread: Option<Spread>, has_seeds: bool, figure: Figure, scale: Scale) -> Self {
        let (Some(Spread { mean, deviation }), scale) = (spread, scale.of(figure)) else {
            return DASH.into();
        };
        let has_deviation = has_seeds && figure.measure != Measure::Support;
        Self { deviation: has_deviation.then(|| scale.shown(deviation)), ..scale.shown(mean).into() }
    }

    pub fn of_baseline(baseline: &BaselineResult, on: ScoredOn, figure: Figure, scale: Scale) -> Self {
        let published = baseline
            .published
            .get(on.key())
            .filter(|_| figure == Figure::overall(Matching::Strict, Measure::F1));
        Self {
            published: published.map(|f1| scale.shown(*f1)),
            ..Self::score(baseline.scores(on), figure, scale)
        }
    }

    /// The number that it shows.
    pub fn value(&self) -> Option<f64> {
        self.text.parse().ok()
    }

    pub fn bracketed(&self) -> Option<String> {
        self.interval.as_ref().map(|[low, high]| format!("[{low}, {high}]"))
    }

    /// `0.84 [0.77, 0.90] (0.86)`, with what may come from the user put through `escape`.
    pub fn shown(&self, escape: impl Fn(&str) -> String) -> String {
        self.styled(escape, str::to_owned, "±")
    }

    /// The same, with the best score put through `bold`, and with this `plus_minus`.
    pub fn styled(
        &self,
        escape: impl Fn(&str) -> String,
        bold: impl Fn(&str) -> String,
        plus_minus: &str,
    ) -> String {
        let text = if self.is_bold { bold(&escape(&self.text)) } else { escape(&self.text) };
        let deviation = self.deviation.iter().map(|deviation| format!("{plus_minus} {deviation}"));
        let published = self.published.iter().map(|figure| format!("({})", escape(figure)));
        [text].into_iter().chain(deviation).chain(self.bracketed()).chain(published).join(" ")
    }
}

/// How scores are written.
#[derive(Clone, Copy)]
pub struct Scale {
    pub digits: usize,
    pub is_percent: bool,
}

impl Scale {
    pub const USUAL: Self = Self { digits: 3, is_percent: false };

    /// A count is written whole.
    pub fn of(self, figure: Figure) -> Self {
        if figure.measure == Measure::Support { Self { digits: 0, is_percent: false } } else { self }
    }

    pub fn shown(self, value: f64) -> String {
        format!("{:.*}", self.digits, if self.is_percent { 100.0 * value } else { value })
    }
}

impl Table {
    /// A table with no figures yet. Each of its columns is given as a group, perhaps empty, and a heading.
    pub fn new<T: Into<Cell>>(labels: &[impl AsRef<str>], columns: impl IntoIterator<Item = (T, T)>) -> Self {
        let labelled = labels.iter().map(|label| (Cell::default(), label.as_ref().into()));
        let columns = columns.into_iter().map(|(group, heading)| (group.into(), heading.into()));
        let (groups, headings): (Vec<Cell>, Vec<Cell>) = labelled.chain(columns).unzip();
        let grouped = groups.iter().any(|group| !group.text.is_empty());
        let rows = if grouped { vec![groups, headings] } else { vec![headings] };
        Self { heading_rows: rows.len(), label_columns: labels.len(), rows, ..Self::default() }
    }

    pub fn push(&mut self, labels: &[impl AsRef<str>], figures: impl IntoIterator<Item = Cell>) {
        self.rows.push(labels.iter().map(|label| label.as_ref().into()).chain(figures).collect());
    }

    /// Adds a row that the report's filter will keep or hide together with `subject`.
    pub fn push_about(
        &mut self,
        subject: &str,
        labels: &[impl AsRef<str>],
        figures: impl IntoIterator<Item = Cell>,
    ) {
        self.subjects.insert(self.rows.len(), subject.to_owned());
        self.push(labels, figures);
    }

    /// Adds a note, unless the table has it already.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes what flatters or limits the scores on these texts.
    pub fn caveats(&mut self, results: &Results, on: ScoredOn) {
        results.caveats_on(on).for_each(|caveat| self.note(&caveat.text));
    }

    /// Marks the greatest number of a column among these rows of the body, and any that show the same.
    pub fn embolden_best(&mut self, column: usize, rows: &[usize]) {
        let best = rows.iter().filter_map(|&row| self.body()[row][column].value()).reduce(f64::max);
        for cell in rows.iter().map(|row| self.heading_rows + row).collect_vec() {
            let cell = &mut self.rows[cell][column];
            cell.is_bold = best.is_some() && cell.value() == best;
        }
    }

    pub fn transposed(self) -> Self {
        let rows = (0..self.width()).map(|column| self.rows.iter().map(|row| row[column].clone()).collect());
        Self {
            heading_rows: self.label_columns,
            label_columns: self.heading_rows,
            rows: rows.collect(),
            is_transposed: !self.is_transposed,
            ..self
        }
    }

    pub fn width(&self) -> usize {
        self.rows[0].len()
    }

    /// The rows of headings above the last, in which equal neighbours are one group.
    pub fn groups(&self) -> &[Vec<Cell>] {
        &self.rows[..self.heading_rows - 1]
    }

    pub fn headings(&self) -> &[Cell] {
        &self.rows[self.heading_rows - 1]
    }

    pub fn body(&self) -> &[Vec<Cell>] {
        &self.rows[self.heading_rows..]
    }

    /// Each column's headings as one, for formats that have a single row of them.
    pub fn flat_headings(&self) -> Vec<String> {
        let of = |column: usize| self.rows[..self.heading_rows].iter().map(move |row| &row[column].text);
        (0..self.width()).map(|column| of(column).filter(|text| !text.is_empty()).join(" ")).collect()
    }

    /// The notes, after those that explain the brackets and parentheses in its cells.
    pub fn all_notes(&self) -> impl Iterator<Item = &str> {
        let cells = || self.rows.iter().flatten();
        let intervals = cells().any(|cell| cell.interval.is_some());
        let published = cells().any(|cell| cell.published.is_some());
        let keys = [
            intervals.then_some("In brackets: 95% bootstrap intervals over texts."),
            published.then_some("In parentheses: published figures, which were not measured here."),
        ];
        keys.into_iter().flatten().chain(self.notes.iter().map(String::as_str))
    }
}
