//! Tables that a manifest declares: which systems are their rows, and which figures their columns.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Figure, Matching, Measure, ScoredOn, setting_keys};
use crate::diagnostic::Diagnostic;

/// A `[[table]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    /// Names the table's files.
    pub name: String,
    /// Stands above the table.
    pub caption: Option<String>,
    /// Raw LaTeX, in place of `caption` in the .tex file.
    pub latex_caption: Option<String>,
    /// The headings of the columns that name each row.
    #[serde(default = "one_label")]
    pub labels: Vec<String>,
    /// The scores shown, unless a row or a column names others: "dev", "test" or a test set's name, "out_of_fold" or "cross_validated".
    #[serde(default = "dev")]
    pub split: String,
    /// Each a setting, or scores such as `strict`, `overlap.f1`, `test.strict.macro_f1` or `strict.f1:DRUG`.
    #[serde(default = "all_scores")]
    pub columns: Vec<String>,
    /// Replaces the heading of each column. `strict` alone is three columns.
    pub headings: Option<Vec<String>>,
    /// A heading above that of each column. Equal neighbours are joined.
    pub groups: Option<Vec<String>>,
    /// The runs and ensembles shown.
    pub rows: Vec<RowSpec>,
    /// Turns rows into columns.
    #[serde(default)]
    pub transpose: bool,
    /// Decimal places of scores: by default 3, or 1 with `percent`.
    pub digits: Option<usize>,
    /// Shows scores out of 100.
    #[serde(default)]
    pub percent: bool,
    /// Sets the best score of each column in bold.
    #[serde(default)]
    pub bold: bool,
    /// Stand below the table.
    #[serde(default)]
    pub notes: Vec<String>,
}

fn one_label() -> Vec<String> {
    vec!["Name".to_owned()]
}

fn all_scores() -> Vec<String> {
    vec!["strict".to_owned(), "overlap".to_owned()]
}

fn dev() -> String {
    ScoredOn::Dev.key().to_owned()
}

/// One row of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowSpec {
    /// The name of a run, an ensemble, a cascade or a baseline; of a cell without its seed; or "dictionary".
    pub of: Option<String>,
    /// In place of `of`: a sweep, whose best cell on dev is shown.
    pub best: Option<String>,
    /// One for each of the table's labels, in place of the name.
    pub labels: Option<Vec<String>>,
    /// The scores shown, unless a column names others.
    pub split: Option<String>,
    /// The figure that a paper gives for each column, or "" where it gives none.
    pub published: Option<Vec<Published>>,
    /// It names a value that a narrowed axis no longer has.
    #[serde(skip)]
    pub is_narrowed_away: bool,
}

/// A figure from a paper.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number or a string")]
pub enum Published {
    /// Shown as its column's figures are.
    Number(f64),
    /// Shown as written.
    Text(String),
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column<'a> {
    Score { split: Option<ScoredOn<'a>>, figure: Figure<'a> },
    Setting(&'a str),
}

/// A float has no more digits to show.
const MOST_DIGITS: usize = 15;

impl RowSpec {
    /// What it is of, as the manifest names it.
    pub fn name(&self) -> &str {
        self.of.as_ref().or(self.best.as_ref()).map_or("", String::as_str)
    }
}

/// What a manifest's tables may name.
pub struct Known<'a> {
    pub rows: &'a [String],
    pub sweeps: Vec<&'a str>,
    pub tests: Vec<&'a str>,
}

impl TableSpec {
    /// The columns of figures, in order.
    pub fn figures(&self) -> Result<Vec<Column<'_>>, Diagnostic> {
        self.columns.iter().map(|column| self.parse(column)).flatten_ok().collect()
    }

    pub fn digits(&self) -> usize {
        self.digits.unwrap_or(if self.percent { 1 } else { 3 })
    }

    /// Checks that the table can be drawn.
    pub(super) fn check(&self, known: &Known) -> Result<(), Diagnostic> {
        if self.name.eq_ignore_ascii_case("results") {
            return Err(self.problem("would replace the files of all results").help("give it another name"));
        }
        if self.digits() > MOST_DIGITS {
            return Err(self.problem(&format!("asks for more than {MOST_DIGITS} digits")));
        }
        let columns = self.figures()?.len();
        for (key, count) in [("labels", self.labels.len()), ("columns", columns), ("rows", self.rows.len())] {
            if count == 0 {
                return Err(self.problem(&format!("has no `{key}`")));
            }
        }
        self.check_length("`headings`", &self.headings, columns, "columns")?;
        self.check_length("`groups`", &self.groups, columns, "columns")?;
        self.check_splits(&known.tests)?;
        let (names, sweeps) = (known.rows.iter().map(String::as_str), known.sweeps.iter().copied());
        for row @ RowSpec { labels, published, .. } in &self.rows {
            let of = row.name();
            if row.of.is_some() == row.best.is_some() {
                return Err(self.problem("has a row that needs either `of` or `best`"));
            } else if row.best.is_some() && !sweeps.clone().contains(of) {
                return Err(self
                    .problem(&format!("has a row of the best of `{of}`, which is no sweep"))
                    .suggest(of, sweeps));
            } else if row.of.is_some() && !row.is_narrowed_away && !names.clone().contains(of) {
                let problem = self.problem(&format!("has a row of `{of}`, which is no run or ensemble"));
                return Err(problem.suggest(of, names));
            }
            self.check_length(&format!("`labels` of `{of}`"), labels, self.labels.len(), "label columns")?;
            self.check_length(&format!("`published` figures of `{of}`"), published, columns, "columns")?;
            if published
                .iter()
                .flatten()
                .any(|figure| matches!(figure, Published::Number(n) if !n.is_finite()))
            {
                let problem = self.problem(&format!("has a `published` figure of `{of}` that is not finite"));
                return Err(problem.help("write \"\" where the paper gives none"));
            }
        }
        Ok(())
    }

    fn check_splits(&self, tests: &[&str]) -> Result<(), Diagnostic> {
        // With no test set yet, `test` shows dashes.
        let tests = tests.iter().copied().chain(tests.is_empty().then_some("")).map(ScoredOn::Test);
        let known = ScoredOn::OWN.into_iter().filter(|own| !own.is_test()).chain(tests).collect_vec();
        let of_rows = self.rows.iter().filter_map(|row| row.split.as_ref()).chain([&self.split]);
        let of_columns = self.figures()?.into_iter().filter_map(|column| match column {
            Column::Score { split, .. } => split,
            Column::Setting(_) => None,
        });
        match of_rows.map(|key| ScoredOn::named(key)).chain(of_columns).find(|on| !known.contains(on)) {
            Some(on) => {
                let problem = self.problem(&format!("shows scores on `{}`, which is no split", on.key()));
                Err(problem.suggest(on.key(), known.iter().map(|on| on.key())))
            }
            None => Ok(()),
        }
    }

    fn parse<'a>(&self, column: &'a str) -> Result<Vec<Column<'a>>, Diagnostic> {
        fn find<T: Copy>(name: &str, known: &[(&str, T)]) -> Option<T> {
            known.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
        }
        let (path, label) =
            column.split_once(':').map_or((column, None), |(path, label)| (path, Some(label)));
        let parts = path.split('.').collect_vec();
        let has_split = parts.get(1).is_some_and(|second| find(second, &Matching::ALL).is_some());
        let (split, rest) = (has_split.then(|| ScoredOn::named(parts[0])), &parts[usize::from(has_split)..]);
        let named = [&Measure::ALL[..], &Measure::OTHERS].concat();
        let measures = match rest[1..] {
            [] => Measure::ALL
                .iter()
                .map(|(_, measure)| *measure)
                .chain(label.map(|_| Measure::Support))
                .collect(),
            [measure] => Vec::from_iter(find(measure, &named)),
            _ => Vec::new(),
        };
        if let (Some(matching), [_, ..]) = (find(rest[0], &Matching::ALL), &measures[..]) {
            let figures = measures.into_iter().map(|measure| Figure { matching, measure, label });
            return Ok(figures.map(|figure| Column::Score { split, figure }).collect());
        }
        if setting_keys().contains(column) {
            return Ok(vec![Column::Setting(column)]);
        }
        Err(self.problem(&format!("has an unknown column `{column}`")).help(format!(
            "write a setting, or [SPLIT.]MATCH[.MEASURE][:TYPE] with SPLIT from {} or a test set's name; MATCH from {}; MEASURE from {}",
            ScoredOn::OWN.map(ScoredOn::key).join(", "),
            Matching::ALL.map(|(name, _)| name).join(", "),
            named.iter().map(|(name, _)| name).join(", "),
        )))
    }

    fn check_length<T>(
        &self,
        what: &str,
        list: &Option<Vec<T>>,
        count: usize,
        of: &str,
    ) -> Result<(), Diagnostic> {
        match list {
            Some(list) if list.len() != count => {
                Err(self.problem(&format!("has {} {what} for its {count} {of}", list.len())))
            }
            _ => Ok(()),
        }
    }

    fn problem(&self, problem: &str) -> Diagnostic {
        Diagnostic::new(format!("[[table]] {:?} {problem}", self.name))
    }
}
