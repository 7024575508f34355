//! Finds the run or ensemble that a `[[cascade]]`, a student's `teacher` or a table's row names.

use std::collections::HashSet;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::node::{Node, shown};
use super::{EnsembleSpec, Part, RunSpec, Screen};
use crate::diagnostic::Diagnostic;

/// A small tagger that reads every post, and a full model that reads only those it passes on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CascadeSection {
    /// Names the cascade in tables and commands.
    name: String,
    /// The run that reads every post.
    screen: String,
    /// The ensemble or run that reads the candidates.
    of: String,
    /// The least share of the full model's correct mentions on dev that the screen passes on.
    #[serde(default = "nearly_all")]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    recall: f64,
}

fn nearly_all() -> f64 {
    0.99
}

/// A manifest's runs and ensembles.
#[derive(Clone, Copy)]
pub struct Systems<'a> {
    pub runs: &'a [RunSpec],
    pub ensembles: &'a [EnsembleSpec],
}

impl Systems<'_> {
    /// The ensemble of this name, or the run as an ensemble of one. A cascade is neither.
    pub fn named(self, name: &str) -> Result<EnsembleSpec, Diagnostic> {
        let ensembles = self.ensembles.iter().filter(|ensemble| ensemble.screen.is_none());
        let alone = |run: &RunSpec| EnsembleSpec {
            name: run.name.clone(),
            runs: vec![run.name.clone()],
            ..EnsembleSpec::default()
        };
        if let Some(ensemble) = ensembles.clone().find(|ensemble| ensemble.name == name) {
            return Ok(ensemble.clone());
        }
        let run = self.run(name)?.ok_or_else(|| {
            let known =
                ensembles.map(|ensemble| &*ensemble.name).chain(self.runs.iter().map(|run| &*run.name));
            Diagnostic::new(format!("there is no ensemble or run \"{}\"", shown(name))).suggest(name, known)
        });
        run.map(alone)
    }

    /// What a table's row may be of.
    pub fn rows(self, baselines: Vec<String>) -> Vec<String> {
        let runs =
            self.runs.iter().flat_map(|run| [Some(run.name.clone()), run.over_seeds.clone()]).flatten();
        let ensembles = self.ensembles.iter().map(|ensemble| ensemble.name.clone());
        runs.chain(ensembles).chain(baselines).unique().collect()
    }

    /// The run of this name, which must be sure to be trained.
    fn run(&self, name: &str) -> Result<Option<&RunSpec>, Diagnostic> {
        match self.runs.iter().find(|run| run.name == name) {
            Some(run) if run.settings.halving.is_some() => Err(Diagnostic::new(format!("halving may drop \"{name}\""))
                .help("name a run of a sweep without `halving`; an [[ensemble]] of a sweep has the runs that are kept")),
            run => Ok(run),
        }
    }

    /// Reads a `[[cascade]]` that fits the schema.
    pub(super) fn cascade(self, node: &Node) -> Result<EnsembleSpec, Diagnostic> {
        let CascadeSection { name, screen, of, recall } = node.deserialize()?;
        let full = self.named(&of).map_err(|problem| problem.at(node.nearest("of").location.clone()))?;
        let written = node.nearest("screen");
        match self.run(&screen).map_err(|problem| problem.at(written.location.clone()))?.map(|run| run.part) {
            Some(Part::Whole | Part::Bootstrap(_)) => {
                Ok(EnsembleSpec { name, screen: Some(Screen { run: screen, recall }), ..full })
            }
            Some(Part::TrainAndDev) => {
                Err(written.problem("names a refit, which trains on dev").help("its threshold is set on dev"))
            }
            Some(Part::Fold(_)) => Err(written
                .problem("names a fold, which trains on dev")
                .help("its threshold is set on dev, so name a run without `folds`")),
            None => Err(written
                .problem(format!("names no run: {}", written.quoted()))
                .suggest(&screen, self.runs.iter().map(|run| &*run.name))),
        }
    }

    /// Checks that `student` can learn from the teacher of this name.
    pub(super) fn check_teacher(self, student: &RunSpec, name: &str) -> Result<(), Diagnostic> {
        let refuse = |why: &str, help: &str| {
            Err(Diagnostic::new(format!("\"{}\" cannot learn from \"{name}\": {why}", student.cell))
                .help(help))
        };
        let teacher = self.named(name)?;
        let names: HashSet<_> = teacher.runs.iter().collect();
        let members = self.runs.iter().filter(|run| names.contains(&run.name)).collect_vec();
        if members.iter().any(|run| run.settings.teacher.is_some()) {
            refuse("that has a teacher too", "give `teacher` in the student's own [[sweep]]")
        } else if members.iter().any(|run| run.part == Part::TrainAndDev) {
            refuse("a refit has trained on dev, where the student is validated", "name the sweep's own runs")
        } else if members.iter().chain([&student]).any(|run| run.settings.folds.is_some()) {
            refuse(
                "with `folds`, the teacher would have trained on the texts that the student is validated on",
                "use several seeds or `bootstraps` in place of folds",
            )
        } else if members.iter().any(|run| run.settings.word_rules() != student.settings.word_rules()) {
            refuse(
                "they split words differently",
                "give them the same `cleaning`, `words`, `prefixes` and `infixes`",
            )
        } else {
            Ok(())
        }
    }
}
