//! A table before it has a format.

use itertools::Itertools;

use crate::evaluation::{Results, Spread};
use crate::manifest::{Matching, Measure, ScoredOn};
use crate::score::Scores;

/// Stands where there is no figure.
pub const DASH: &str = "-";

/// Plain text throughout: each format escapes it.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub caption: Option<String>,
    /// How many of the first rows are headings.
    pub heading_rows: usize,
    /// How many of the first columns are labels.
    pub label_columns: usize,
    /// All of one length.
    pub rows: Vec<Vec<Cell>>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    pub text: String,
    pub interval: Option<[String; 2]>,
    pub published: Option<String>,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Cell {
    pub fn figure(value: f64, interval: Option<[f64; 2]>, digits: usize) -> Self {
        let shown = |value: f64| format!("{value:.digits$}");
        Self { text: shown(value), interval: interval.map(|ends| ends.map(shown)), published: None }
    }

    pub fn score(scores: Option<&Scores>, matching: Matching, measure: Measure, digits: usize) -> Self {
        let Some(scores) = scores else { return DASH.into() };
        let interval = matching.of(scores).f1_interval.filter(|_| measure == Measure::F1);
        Self::figure(measure.of(matching.of(scores)), interval, digits)
    }

    /// Such as `0.601 ± 0.012`.
    pub fn spread(spread: Option<Spread>, digits: usize) -> Self {
        spread.map_or(DASH.into(), |Spread { mean, deviation }| {
            format!("{mean:.digits$} ± {deviation:.digits$}").into()
        })
    }

    pub fn bracketed(&self) -> Option<String> {
        self.interval.as_ref().map(|[low, high]| format!("[{low}, {high}]"))
    }

    /// `0.84 [0.77, 0.90] (0.86)`, with what may come from the user put through `escape`.
    pub fn shown(&self, escape: impl Fn(&str) -> String) -> String {
        let published = self.published.iter().map(|figure| format!("({})", escape(figure)));
        [escape(&self.text)].into_iter().chain(self.bracketed()).chain(published).join(" ")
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

    pub fn transposed(self) -> Self {
        let rows = (0..self.width()).map(|column| self.rows.iter().map(|row| row[column].clone()).collect());
        Self {
            heading_rows: self.label_columns,
            label_columns: self.heading_rows,
            rows: rows.collect(),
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
