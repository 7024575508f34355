//! Names for one number of the results: the texts, the way of matching, the measure and the type.

use crate::score::{Counts, Score, Scores};

/// The texts that a score was taken on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScoredOn<'a> {
    /// The dev texts, or for one fold's run its held-out part.
    Dev,
    /// The test set of this name, which is empty if the manifest has only one.
    Test(&'a str),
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
    /// The mean F1 of the types that are in the gold mentions or in the predicted ones.
    MacroF1,
    /// The number of gold mentions.
    Support,
}

/// One number of a system's scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figure<'a> {
    pub matching: Matching,
    pub measure: Measure,
    /// The one type that it is of, if not all.
    pub label: Option<&'a str>,
}

impl Figure<'_> {
    pub fn overall(matching: Matching, measure: Measure) -> Self {
        Self { matching, measure, label: None }
    }

    /// `None` for a type that is neither in the gold mentions nor in the predicted ones.
    pub fn of(self, scores: &Scores) -> Option<f64> {
        let own = self.scores_in(scores)?;
        let (score, Counts { true_positives, false_negatives, .. }) =
            (self.matching.of(own), own.strict.counts);
        let of_types = own.types.values().map(|of| self.matching.of(of).f1).sum::<f64>();
        Some(match self.measure {
            Measure::Precision => score.precision,
            Measure::Recall => score.recall,
            Measure::MacroF1 if !own.types.is_empty() => of_types / own.types.len() as f64,
            Measure::F1 | Measure::MacroF1 => score.f1,
            Measure::Support => (true_positives + false_negatives) as f64,
        })
    }

    pub fn interval(self, scores: &Scores) -> Option<[f64; 2]> {
        self.matching.of(self.scores_in(scores)?).f1_interval.filter(|_| self.measure == Measure::F1)
    }

    fn scores_in(self, scores: &Scores) -> Option<&Scores> {
        match self.label {
            Some(label) if scores.only_type.as_deref() != Some(label) => scores.types.get(label),
            _ => Some(scores),
        }
    }
}

impl<'a> ScoredOn<'a> {
    pub(super) const OWN: [Self; 4] = [Self::Dev, Self::Test(""), Self::OutOfFold, Self::CrossValidated];

    /// Any name that is not one of medspan's own is taken for a test set's.
    pub fn named(key: &'a str) -> Self {
        Self::OWN.into_iter().find(|own| own.key() == key).unwrap_or(Self::Test(key))
    }

    /// Its name in manifests and commands.
    pub fn key(self) -> &'a str {
        match self {
            Self::Dev => "dev",
            Self::Test("") => "test",
            Self::Test(name) => name,
            Self::OutOfFold => "out_of_fold",
            Self::CrossValidated => "cross_validated",
        }
    }

    pub fn is_test(self) -> bool {
        matches!(self, Self::Test(_))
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
    pub(super) const OTHERS: [(&str, Self); 2] = [("macro_f1", Self::MacroF1), ("support", Self::Support)];
}
