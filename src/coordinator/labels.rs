//! Whether two sets of labels can be scored against each other.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::diagnostic::{Diagnostic, MOST_SHOWN};

/// The problem if the labels of `own` match none of the `known` ones, or one differs from a known one only in case.
pub(super) fn mismatch(
    (name, own): (&str, BTreeSet<&str>),
    (other, known): (&str, BTreeSet<&str>),
) -> Option<Diagnostic> {
    let listed =
        |labels: &BTreeSet<&str>| labels.iter().take(MOST_SHOWN).map(|label| format!("{label:?}")).join(", ");
    let mut pairs = own.difference(&known).cartesian_product(&known);
    let problem = match pairs.find(|(own, known)| own.to_lowercase() == known.to_lowercase()) {
        Some((own, known)) => {
            format!("{name} has the label {own:?}, and {other} has {known:?}; they differ only in case")
        }
        None if !own.is_empty() && own.is_disjoint(&known) => {
            format!("no label of {name} ({}) is in {other} ({})", listed(&own), listed(&known))
        }
        None => return None,
    };
    Some(Diagnostic::new(problem).help("rename them in [data], as in `labels = { Medication = \"DRUG\" }`"))
}
