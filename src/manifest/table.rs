//! Tables that a manifest declares: which systems are their rows, and which figures their columns.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::setting_keys;
use crate::diagnostic::Diagnostic;
use crate::score::{Score, Scores};

/// A `[[table]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    /// Names the table's files.
    pub name: String,
    /// Stands above the table.
    pub caption: Option<String>,
    /// The headings of the columns that name each row.
    #[serde(default = "one_label")]
    pub labels: Vec<String>,
    /// The scores shown, unless a row or a column names others.
    #[serde(default)]
    pub split: ScoredOn,
    /// Each a setting, or scores such as `strict`, `overlap.f1` or `test.strict.recall`.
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
    /// Decimal places of scores.
    #[serde(default = "three")]
    pub digits: usize,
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

fn three() -> usize {
    3
}

/// One row of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowSpec {
    /// The name of a run, an ensemble or a cascade; of a cell without its seed; or "dictionary".
    pub of: String,
    /// One for each of the table's labels, in place of the name.
    pub labels: Option<Vec<String>>,
    /// The scores shown, unless a column names others.
    pub split: Option<ScoredOn>,
    /// The figure that a paper gives for each column, or "" where it gives none.
    pub published: Option<Vec<Published>>,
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

/// The texts that a score was taken on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScoredOn {
    /// The dev texts, or for one fold's run its held-out part.
    #[default]
    Dev,
    /// The test texts.
    Test,
    /// For an ensemble of folds: each text, by the runs that held it out.
    OutOfFold,
    /// For a searched ensemble: each text, under weights searched without it.
    CrossValidated,
}

/// What a predicted mention must share with a gold one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    Strict,
    Overlap,
    OneToOne,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Precision,
    Recall,
    F1,
}

/// One column of figures.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Score { split: Option<ScoredOn>, matching: Matching, measure: Measure },
    Setting(String),
}

impl ScoredOn {
    /// Each with its name in manifests and in `results.json`.
    pub const ALL: [(&str, Self); 4] = [
        ("dev", Self::Dev),
        ("test", Self::Test),
        ("out_of_fold", Self::OutOfFold),
        ("cross_validated", Self::CrossValidated),
    ];

    /// Picks from the scores of something that is scored only on dev and on test.
    pub fn pick<'a, T>(self, dev: &'a Option<T>, test: &'a Option<T>) -> Option<&'a T> {
        match self {
            Self::Dev => dev.as_ref(),
            Self::Test => test.as_ref(),
            Self::OutOfFold | Self::CrossValidated => None,
        }
    }
}

impl Matching {
    /// Each with its name in manifests and in `results.json`.
    pub const ALL: [(&str, Self); 3] =
        [("strict", Self::Strict), ("overlap", Self::Overlap), ("one_to_one", Self::OneToOne)];

    pub fn of(self, scores: &Scores) -> &Score {
        match self {
            Self::Strict => &scores.strict,
            Self::Overlap => &scores.overlap,
            Self::OneToOne => scores.one_to_one.as_ref().unwrap_or(&scores.overlap),
        }
    }
}

impl Measure {
    /// Each with its name in manifests and in `results.json`.
    pub const ALL: [(&str, Self); 3] =
        [("precision", Self::Precision), ("recall", Self::Recall), ("f1", Self::F1)];

    pub fn of(self, score: &Score) -> f64 {
        match self {
            Self::Precision => score.precision,
            Self::Recall => score.recall,
            Self::F1 => score.f1,
        }
    }
}

/// A float has no more digits to show.
const MOST_DIGITS: usize = 15;

impl TableSpec {
    /// The columns of figures, in order.
    pub fn figures(&self) -> Result<Vec<Column>, Diagnostic> {
        self.columns.iter().map(|column| self.parse(column)).flatten_ok().collect()
    }

    /// Checks that the table can be drawn from the systems of these names.
    pub fn check(&self, names: &[String]) -> Result<(), Diagnostic> {
        if self.name.eq_ignore_ascii_case("results") {
            return Err(self.problem("would replace the files of all results").help("give it another name"));
        }
        if self.digits > MOST_DIGITS {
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
        let names = names.iter().map(String::as_str);
        for RowSpec { of, labels, published, .. } in &self.rows {
            if !names.clone().contains(of.as_str()) {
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

    fn parse(&self, column: &str) -> Result<Vec<Column>, Diagnostic> {
        fn take<T: Copy>(parts: &mut &[&str], known: &[(&str, T)]) -> Option<T> {
            let (_, value) = known.iter().find(|(name, _)| parts.first() == Some(name))?;
            *parts = &parts[1..];
            Some(*value)
        }
        let parts = column.split('.').collect_vec();
        let rest = &mut &parts[..];
        let (split, matching, only) =
            (take(rest, &ScoredOn::ALL), take(rest, &Matching::ALL), take(rest, &Measure::ALL));
        if let (Some(matching), []) = (matching, *rest) {
            let measures = Measure::ALL.iter().map(|&(_, measure)| measure);
            let chosen = measures.filter(|&measure| only.is_none_or(|only| only == measure));
            return Ok(chosen.map(|measure| Column::Score { split, matching, measure }).collect());
        }
        if setting_keys().contains(column) {
            return Ok(vec![Column::Setting(column.to_owned())]);
        }
        Err(self.problem(&format!("has an unknown column `{column}`")).help(format!(
            "write a setting, or [SPLIT.]MATCH[.MEASURE] with SPLIT from {}; MATCH from {}; MEASURE from {}",
            ScoredOn::ALL.map(|(name, _)| name).join(", "),
            Matching::ALL.map(|(name, _)| name).join(", "),
            Measure::ALL.map(|(name, _)| name).join(", "),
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
