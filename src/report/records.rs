//! Scores as flat records of unrounded figures: the rows of `results.csv`, and of a data frame.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::formats;
use crate::manifest::Matching;
use crate::score::Scores;

/// Text and numbers by the names of their columns. What is not known is null.
pub type Record = Map<String, Value>;

const FIGURES: [&str; 5] = ["precision", "recall", "f1", "f1_low", "f1_high"];

/// A record for all types together, whose `type` is empty, and one for each. All start with `labels`.
pub(super) fn by_type(labels: &[(&str, &str)], scores: Option<&Scores>) -> Vec<Record> {
    let types = scores.iter().flat_map(|scores| &scores.types).map(|(label, of)| (&**label, Some(of)));
    let record = |(label, scores): (&str, Option<&Scores>)| {
        let labels = labels.iter().copied().chain([("type", label)]);
        let mut record: Record = labels.map(|(name, text)| (name.to_owned(), text.into())).collect();
        for (name, matching) in Matching::ALL {
            let figures = scores.map(|scores| matching.of(scores)).map_or([None; 5], |score| {
                let [low, high] = score.f1_interval.map_or([None; 2], |ends| ends.map(Some));
                [Some(score.precision), Some(score.recall), Some(score.f1), low, high]
            });
            record.extend(FIGURES.iter().zip(figures).map(|(key, of)| (format!("{name}_{key}"), of.into())));
        }
        record
    };
    [("", scores)].into_iter().chain(types).map(record).collect_vec()
}

pub fn records_of_scores(scores: &Scores) -> Vec<Record> {
    by_type(&[], Some(scores))
}

/// Records that start with `labels`, under a header.
pub(super) fn csv(labels: &[&str], records: &[Record]) -> Result<Vec<u8>> {
    let blank = by_type(&labels.iter().map(|&name| (name, "")).collect_vec(), None).swap_remove(0);
    let cell = |value: &Value| match value.as_f64() {
        Some(figure) => figure.to_string(),
        None => value.as_str().unwrap_or_default().to_owned(),
    };
    let rows = records.iter().map(|record| record.values().map(cell).collect());
    formats::csv_of([blank.keys().cloned().collect()].into_iter().chain(rows).collect())
}
