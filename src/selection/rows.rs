//! What a name in the tables stands for, and its answers on a split. `compare` and `errors` start here.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::stored::gold;
use super::{Answers, Selector, StoredEnsemble};
use crate::diagnostic::Diagnostic;
use crate::manifest::ScoredOn;
use crate::store::{Plan, PlannedBaseline, Split};

pub enum Row<'a> {
    /// One run or ensemble, or the runs of several seeds.
    Trained(Vec<StoredEnsemble<'a>>),
    Baseline(&'a PlannedBaseline),
}

impl Plan {
    /// The split that a command names. `test` also stands for a named test set if there is only one.
    pub fn scored_on<'a>(&'a self, key: &'a str) -> Result<ScoredOn<'a>> {
        let known = || self.tests.iter().map(|(name, _)| ScoredOn::Test(name));
        match (ScoredOn::named(key), &self.tests[..]) {
            (ScoredOn::Dev, _) => Ok(ScoredOn::Dev),
            (ScoredOn::Test(""), [(only, _)]) => Ok(ScoredOn::Test(only)),
            (ScoredOn::Test(""), []) => bail!("the experiment was run without test labels"),
            (on, _) if known().contains(&on) => Ok(on),
            _ => {
                let known = known().map(ScoredOn::key).chain(["dev"]).join("`, `");
                bail!(
                    Diagnostic::new(format!("the experiment has no split `{key}`"))
                        .help(format!("choose from `{known}`"))
                )
            }
        }
    }

    /// Dev or a test set, if it has labels.
    pub fn labelled(&self, on: ScoredOn) -> Option<&Split> {
        let test = self.tests.iter().find(|(name, _)| ScoredOn::Test(name) == on).map(|(_, test)| test);
        test.or((on == ScoredOn::Dev).then_some(&self.dev)).filter(|split| split.gold.is_some())
    }
}

impl<'a> Selector<'a> {
    pub fn row(&self, name: &str) -> Result<Row<'a>> {
        let plan = self.plan;
        if let Some(baseline) = plan.baselines.iter().find(|baseline| baseline.name == name) {
            return Ok(Row::Baseline(baseline));
        }
        let seeds = plan.runs.iter().filter(|run| run.spec.over_seeds.as_deref() == Some(name));
        let mut names = seeds.map(|run| &*run.spec.name).collect_vec();
        if names.is_empty() || plan.names().contains(name) {
            names = vec![name];
        }
        names.iter().map(|name| self.named(name)).try_collect().map(Row::Trained)
    }

    /// The test set `on`, if the ensemble called `name` can be scored on it.
    pub fn test_of(&self, ensemble: &StoredEnsemble, name: &str, on: ScoredOn) -> Result<&'a Split> {
        let test = self.plan.labelled(on).context("the experiment was run without test labels")?;
        ensure!(ensemble.has_predicted(self.store, test), "\"{name}\" has not predicted the test texts yet");
        Ok(test)
    }

    /// `None` unless the split has labels, and the store has the baseline's mentions in it.
    pub fn baseline_answers(&self, baseline: &PlannedBaseline, on: ScoredOn) -> Result<Option<Answers>> {
        let key = baseline.found.iter().find(|(split, _)| split == on.key());
        let Some(((_, key), split)) = key.zip(self.plan.labelled(on)) else { return Ok(None) };
        let answers = |predicted| Ok(Answers { gold: gold(self.store, &[split])?, predicted });
        self.store.found(key)?.map(answers).transpose()
    }
}
