//! The headings, notes and ways of writing values that tables and pages share.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde_json::Value;

use super::table::DASH;
use crate::evaluation::Results;
use crate::manifest::{Matching, Measure, ScoredOn};

pub const OUT_OF_FOLD_NOTE: &str = "Out of fold: each text is scored only by the runs that held it out. This \
    is slightly optimistic, because each checkpoint was chosen on that fold.";
pub const CROSS_VALIDATED_NOTE: &str = "Cross-validated: each fifth of the texts is scored under weights \
    searched on the rest. The score of weights searched on all of them is optimistic.";
pub const SEEDS_NOTE: &str = "After ±: the standard deviation over seeds, around their mean.";
pub const THRESHOLD_NOTE: &str =
    "Thresholds were chosen on the validation texts, so scores there are slightly optimistic.";
pub const REFIT_NOTE: &str = "A refit has trained on dev, so it has no score there.";
pub const DROPPED_NOTE: &str = "Dropped: halving stopped the run early, so it has no model.";
pub const ONE_TO_ONE_NOTE: &str = "One-to-one: overlap with each mention matched at most once. The official \
    overlap score counts every matching pair, which rewards splitting a mention in two.";

/// What a fold's own texts are called, and the note that explains it.
pub fn fold_wording(results: &Results) -> (&'static str, String) {
    let (label, start) = match results.is_held_out() {
        true => ("held-out fold", "Held-out fold"),
        false => ("validation fold", "Validation fold"),
    };
    let why = "the run trained on part of dev, so it is scored on the fold that it held out, where its checkpoint was also chosen.";
    (label, format!("{start}: {why}"))
}

pub fn matching_name(matching: Matching) -> &'static str {
    match matching {
        Matching::Strict => "Strict",
        Matching::Overlap => "Overlap",
        Matching::OneToOne => "One-to-one",
    }
}

pub fn measure_name(measure: Measure) -> &'static str {
    match measure {
        Measure::Precision => "Precision",
        Measure::Recall => "Recall",
        Measure::F1 => "F1",
        Measure::MacroF1 => "Macro F1",
        Measure::Support => "Support",
    }
}

pub fn split_name(on: ScoredOn<'_>) -> &str {
    match on {
        ScoredOn::Dev | ScoredOn::Test(_) => on.key(),
        ScoredOn::OutOfFold => "out of fold",
        ScoredOn::CrossValidated => "cross-validated",
    }
}

/// `name (flag, flag)`.
pub fn flagged<'a>(name: &str, flags: impl IntoIterator<Item = &'a str>) -> String {
    let flags = flags.into_iter().join(", ");
    if flags.is_empty() { name.to_owned() } else { format!("{name} ({flags})") }
}

/// A setting as people write it: `5e-5`, `0.1`, `30`.
pub fn setting(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::Number(whole), _) if !whole.is_f64() => whole.to_string(),
        (_, Some(far)) if far != 0.0 && !(0.01..1e9).contains(&far.abs()) => format!("{far:e}"),
        (_, Some(number)) => number.to_string(),
        (Value::String(text), _) => text.clone(),
        (Value::Array(items), _) if !items.is_empty() => items.iter().map(setting).join(", "),
        (Value::Bool(on), _) => on.to_string(),
        _ => DASH.to_owned(),
    }
}

/// Such as `1h 5m` or `42s`.
pub fn time(seconds: f64) -> String {
    let unit = if seconds < 3600.0 { 1 } else { 60 };
    humantime::format_duration(Duration::from_secs(seconds as u64 / unit * unit)).to_string()
}

/// Seconds since 1970, as `2025-01-31 09:30:00 UTC`.
pub fn date(seconds: f64) -> String {
    // humantime writes no year past 9999.
    let moment = SystemTime::UNIX_EPOCH + Duration::from_secs((seconds as u64).min(253_402_300_799));
    humantime::format_rfc3339_seconds(moment).to_string().replace('T', " ").replace('Z', " UTC")
}
