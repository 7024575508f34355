//! Refuses experiments that would train, and give a table that means nothing.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Experiment;
use crate::diagnostic::{Diagnostic, Diagnostics, MOST_SHOWN};
use crate::store::{Plan, PlannedRun};

impl Experiment {
    pub fn check(&self, plan: &Plan) -> Result<(), Diagnostics> {
        let mut problems = Diagnostics::default();
        self.mismatched_labels().into_iter().for_each(|problem| problems.push(problem));
        for sweep in plan.runs.chunk_by(|a, b| a.spec.sweep == b.spec.sweep) {
            let axes = sweep[0].spec.axes.iter();
            axes.filter_map(|axis| self.idle_axis(sweep, axis)).for_each(|problem| problems.push(problem));
        }
        problems.check()
    }

    fn mismatched_labels(&self) -> Vec<Diagnostic> {
        let data = &self.data;
        let known: BTreeSet<&str> = data.labels_of(&data.train).chain(data.labels_of(&data.extra)).collect();
        let listed = |labels: &BTreeSet<&str>| {
            labels.iter().take(MOST_SHOWN).map(|label| format!("{label:?}")).join(", ")
        };
        let scored = [("dev", &data.dev)].into_iter().chain(data.test.iter().map(|test| ("test", test)));
        let problems = scored.filter_map(|(role, subset)| {
            let labels: BTreeSet<&str> = data.labels_of(subset).collect();
            let mut pairs = labels.difference(&known).cartesian_product(&known);
            let problem = match pairs.find(|(own, other)| own.to_lowercase() == other.to_lowercase()) {
                Some((own, other)) => format!(
                    "the {role} data has the label {own:?}, and train has {other:?}; they differ only in case"
                ),
                None if !labels.is_empty() && labels.is_disjoint(&known) => {
                    format!(
                        "no label of the {role} data ({}) is among train's ({})",
                        listed(&labels),
                        listed(&known)
                    )
                }
                None => return None,
            };
            Some(
                Diagnostic::new(problem)
                    .help("a prediction counts only if its label is the same; spell them alike in all files"),
            )
        });
        problems.collect()
    }

    /// The problem with an axis of `sweep`, if all its values give the same runs.
    fn idle_axis(&self, sweep: &[PlannedRun], axis: &str) -> Option<Diagnostic> {
        let (first, has_lexicon) = (&sweep[0].spec, self.manifest.data.lexicon.is_some());
        let needs: Option<Vec<_>> =
            sweep.iter().map(|run| run.spec.settings.needed_by(axis, has_lexicon)).collect();
        let value = first.settings.by_key().remove(axis);
        let with_first = sweep.iter().filter(|run| run.spec.settings.by_key().remove(axis) == value);
        let ids = |runs: &mut dyn Iterator<Item = &PlannedRun>| runs.map(|run| &run.id).unique().count();
        let why = match needs {
            Some(needs) => format!("it takes effect only with {}", needs[0]),
            // These choose how many runs there are and how far they go, and so share runs by design.
            None if matches!(axis, "bootstraps" | "halving") => return None,
            None if ids(&mut with_first.into_iter()) == ids(&mut sweep.iter()) => {
                "its values all give the same run".to_owned()
            }
            None => return None,
        };
        let problem =
            Diagnostic::new(format!("the axis `{axis}` changes no run of \"{}\": {why}", first.sweep));
        Some(problem.at(self.manifest.location(first, axis)).help("give it one value, or add what it needs"))
    }
}
