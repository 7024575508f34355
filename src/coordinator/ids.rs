//! Run ids: hashes of all that decides a run's result, and of no name or path.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::base_models::BaseModels;
use super::data::Data;
use crate::corpus::Lexicon;
use crate::digest::Digest;
use crate::manifest::{Keep, Manifest, Part, RunSpec};

pub(super) struct Ids<'a> {
    manifest: &'a Manifest,
    data: &'a Data,
    models: &'a BaseModels,
    /// With `precision` and `learning_rate` resolved.
    runs: &'a [RunSpec],
    by_name: HashMap<&'a str, &'a RunSpec>,
    /// Of runs and of teachers, whose names differ or stand for the same run.
    known: HashMap<(&'a str, bool), Digest>,
    lexicon: Option<Digest>,
    /// Whether any text is left out of training.
    leaves_out: bool,
}

impl<'a> Ids<'a> {
    pub fn new(
        manifest: &'a Manifest,
        (data, lexicon): (&'a Data, Option<&Lexicon>),
        models: &'a BaseModels,
        runs: &'a [RunSpec],
    ) -> Self {
        let by_name = runs.iter().map(|run| (&*run.name, run)).collect();
        let lexicon = lexicon.map(Digest::of);
        let leaves_out = data.documents.iter().any(|post| post.name_not_found);
        Self { manifest, data, models, runs, by_name, known: HashMap::new(), lexicon, leaves_out }
    }

    /// The manifest's reader has made sure that no run depends on itself.
    pub fn of(&mut self, run: &'a RunSpec) -> Digest {
        self.remembered((&run.name, false), |ids| {
            let mut inputs = ids.inputs(run);
            if let Some(teacher) = &run.settings.teacher {
                inputs["teacher"] = json!([ids.of_teacher(teacher), ids.data.unlabelled.split.key(run)]);
            }
            Digest::of(&inputs)
        })
    }

    fn remembered(&mut self, key: (&'a str, bool), compute: impl FnOnce(&mut Self) -> Digest) -> Digest {
        let id = self.known.get(&key).cloned().unwrap_or_else(|| compute(self));
        self.known.entry(key).or_insert(id).clone()
    }

    /// All but its teacher.
    fn inputs(&mut self, run: &'a RunSpec) -> Json {
        let data @ Data { dev, extra, .. } = self.data;
        let sources = run.sources.iter().map(|name| self.by_name[&**name]).collect_vec();
        let sources =
            sources.into_iter().map(|source| (self.of(source), source.settings.halving)).collect_vec();
        let mut inputs = json!({
            "settings": run.settings.in_id(),
            "base": self.models.of(&run.settings).digest,
            "data": ([data.train_of(run), dev, extra].map(|part| part.split.in_id(run))),
            "validation": data.validation(run).split.in_id(run),
            "bootstrap": if let Part::Bootstrap(number) = run.part { Some(number) } else { None },
        });
        if let Some(lowercase) = self.models.of(&run.settings).changed_casing(&run.settings) {
            inputs["lowercase"] = json!(lowercase);
        }
        if let Some(lexicon) = self.lexicon.as_ref().filter(|_| run.settings.uses_lexicon()) {
            inputs["lexicon"] = json!(lexicon);
        }
        let drawn = if self.leaves_out { data.drawn(run) } else { Vec::new() };
        let left_out = drawn.into_iter().filter(|&text| data.documents[text].name_not_found).collect_vec();
        if !left_out.is_empty() {
            inputs["left_out"] = json!(left_out);
        }
        if !sources.is_empty() {
            inputs[if run.part == Part::TrainAndDev { "refit" } else { "init" }] = json!(sources);
        }
        inputs
    }

    /// Hashes everything that decides a teacher's members and their weights.
    fn of_teacher(&mut self, name: &'a str) -> Digest {
        self.remembered((name, true), |ids| {
            let (manifest, runs) = (ids.manifest, ids.runs);
            let teacher = manifest.systems().named(name).expect("the manifest's reader found it");
            let members = teacher.runs.iter().map(|name| ids.by_name[&**name]).collect_vec();
            let halved =
                members.iter().filter(|run| run.settings.halving.is_some()).map(|run| &run.sweep).unique();
            let rivals = halved.flat_map(|sweep| runs.iter().filter(move |run| run.sweep == *sweep));
            let rival = |run: &'a RunSpec| match (Digest::of(&ids.inputs(run)), run.settings.halving) {
                // Halving once ranked these by token F1, so a stored student may have had another teacher.
                (id, factor) if run.settings.keep == Keep::TokenF1 => json!([id, factor, "strict_f1"]),
                (id, factor) => json!([id, factor]),
            };
            let rivals = rivals.map(rival).collect_vec();
            let members = members.into_iter().map(|run| ids.of(run)).collect_vec();
            let search = teacher.search.map(|search| (search, manifest.seed));
            Digest::of(&(members, rivals, teacher.best, teacher.method, teacher.weights, search))
        })
    }
}
