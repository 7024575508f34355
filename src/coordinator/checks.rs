//! Refuses experiments that would train, and give a table that means nothing.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::Experiment;
use super::labels::mismatch;
use crate::corpus::copy_key;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::manifest::RunSpec;
use crate::store::{Plan, PlannedRun};

impl Experiment {
    pub fn check(&self, plan: &Plan) -> Result<(), Diagnostics> {
        let mut problems = Diagnostics::default();
        self.mismatched_labels().into_iter().for_each(|problem| problems.push(problem));
        for sweep in plan.runs.chunk_by(|a, b| a.spec.sweep == b.spec.sweep) {
            let axes = sweep[0].spec.axes.iter();
            axes.filter_map(|axis| self.idle_axis(sweep, axis)).for_each(|problem| problems.push(problem));
        }
        let transfers = self.manifest.runs.iter().filter(|run| run.settings.init.is_some()).collect_vec();
        let posts = self.data.documents.iter().filter(|_| !transfers.is_empty());
        let keys = posts.map(copy_key).collect_vec();
        transfers
            .iter()
            .find_map(|run| self.carried_texts(run, &keys))
            .into_iter()
            .for_each(|problem| problems.push(problem));
        problems.check()
    }

    fn mismatched_labels(&self) -> Vec<Diagnostic> {
        let data = &self.data;
        let all: BTreeSet<&str> =
            data.documents.iter().flat_map(|post| &post.mentions).map(|mention| &*mention.label).collect();
        let absent = self
            .manifest
            .data
            .labels
            .keep_labels
            .iter()
            .flatten()
            .filter(|label| !all.contains(label.as_str()));
        let absent = absent.map(|label| {
            Diagnostic::new(format!("`keep_labels` names {label:?}, which no data has after renaming"))
        });
        let trained = data.labels_of(&data.train).chain(data.labels_of(&data.extra)).collect::<BTreeSet<_>>();
        let pools = self
            .manifest
            .runs
            .iter()
            .filter(|run| !run.settings.train.is_empty())
            .unique_by(|run| &run.settings.train);
        let of_pool = |run| data.labels_of(data.train_of(run)).chain(data.labels_of(&data.extra)).collect();
        // A test set may be meant for only some parts of train, but every run is validated on dev.
        let pairs = data.scored().map(|scored| (scored, trained.clone()));
        let pairs = pairs.chain(
            data.scored().filter(|(on, _)| !on.is_test()).cartesian_product(pools.map(of_pool).collect_vec()),
        );
        let problems = pairs.filter_map(|((on, subset), known)| {
            mismatch((&format!("the {} data", on.key()), data.labels_of(subset).collect()), ("train", known))
        });
        problems.chain(absent).collect()
    }

    /// The problem if the weights that `run` starts from have trained on texts that only they would carry into its scores.
    fn carried_texts(&self, run: &RunSpec, keys: &[Option<u64>]) -> Option<Diagnostic> {
        let (data, by_name) =
            (&self.data, |name: &String| self.manifest.runs.iter().find(|run| run.name == *name));
        let (mut carried, mut sources) = (HashSet::new(), vec![run]);
        while let Some(later) = sources.pop() {
            for source in later.sources.iter().filter_map(by_name) {
                let distilled =
                    data.distilled.texts.iter().copied().filter(|_| source.settings.teacher.is_some());
                carried
                    .extend(data.training(source).into_iter().chain(distilled).filter_map(|text| keys[text]));
                sources.push(source);
            }
        }
        data.training(run).into_iter().filter_map(|text| keys[text]).for_each(|key| _ = carried.remove(&key));
        let scored = data.predicted(run).flat_map(|subset| &subset.texts);
        let count = scored.filter(|&&text| keys[text].is_some_and(|key| carried.contains(&key))).count();
        let (cell, init) = (&run.cell, run.settings.init.as_ref()?);
        let problem = format!(
            "\"{cell}\" cannot start from \"{init}\": that trains on {count} of the texts that it is scored on, or on copies of them"
        );
        let help = "train that sweep on a part of train that lacks them; `medspan inspect` counts the texts that files share";
        (count > 0).then(|| Diagnostic::new(problem).at(self.manifest.location(run, "init")).help(help))
    }

    /// The problem with an axis of `sweep`, if all its values give the same runs.
    fn idle_axis(&self, sweep: &[PlannedRun], axis: &str) -> Option<Diagnostic> {
        let (first, has_lexicon) = (&sweep[0].spec, self.manifest.data.lexicon.is_some());
        let has_raw_text = self.data.documents.iter().any(|post| post.words.is_none());
        let needs: Option<Vec<_>> =
            sweep.iter().map(|run| run.spec.settings.needed_by(axis, has_lexicon, has_raw_text)).collect();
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
