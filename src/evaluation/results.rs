//! What is known of an experiment's runs and ensembles: the contents of `results.json`.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use crate::digest::Digest;
use crate::manifest::{Figure, Matching, Measure, Method, Part, ScoredOn, Settings, Threshold};
use crate::score::Scores;
use crate::selection::Stage;
use crate::store::{Caveat, Concerns, DataSource, EpochRecord, Stint};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Results {
    pub name: String,
    pub seed: u64,
    pub runs: Vec<RunResult>,
    /// Cascades too.
    pub ensembles: Vec<EnsembleResult>,
    pub seeds: Vec<SeedsResult>,
    pub dictionary: Option<BaselineResult>,
    pub baselines: Vec<BaselineResult>,
    /// For each sweep whose best cell a table or a refit asks for, that cell's name without its seed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub best_cells: BTreeMap<String, String>,
    /// The name of each test set, which is empty if the manifest gives none.
    #[serde(skip)]
    pub tests: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
    /// Empty if the plan was stored without it.
    pub data: Vec<DataSource>,
}

/// One value for each test set, once it is known. JSON has `test`, and `tests` if the sets have names.
#[derive(Clone, Debug, PartialEq)]
pub struct OnTests<T>(pub Vec<(String, Option<T>)>);

impl<T> Default for OnTests<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> OnTests<T> {
    pub fn get(&self, set: &str) -> Option<&T> {
        self.0.iter().find(|(name, _)| name == set)?.1.as_ref()
    }

    /// Picks from these, or from what there is for `dev`.
    fn or_dev<'a>(&'a self, dev: &'a Option<T>, on: ScoredOn) -> Option<&'a T> {
        match on {
            ScoredOn::Dev => dev.as_ref(),
            ScoredOn::Test(set) => self.get(set),
            ScoredOn::OutOfFold | ScoredOn::CrossValidated => None,
        }
    }
}

impl<T: Serialize> Serialize for OnTests<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let named = self
            .0
            .iter()
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, value)| (name.clone(), json!(value)));
        let named = Some(Json::from_iter(named)).filter(|named| *named != json!({}));
        serializer.collect_map(
            [("test", json!(self.get("")))].into_iter().chain(named.map(|named| ("tests", named))),
        )
    }
}

/// A row that is not trained.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BaselineResult {
    pub name: String,
    pub model: Option<String>,
    /// The hub commit of that model.
    pub revision: Option<String>,
    pub dev: Option<Scores>,
    #[serde(flatten)]
    pub tests: OnTests<Scores>,
    /// Strict F1, by the key of its split.
    pub published: BTreeMap<String, f64>,
}

impl BaselineResult {
    pub fn scores(&self, on: ScoredOn) -> Option<&Scores> {
        self.tests.or_dev(&self.dev, on)
    }
}

impl Results {
    pub fn run(&self, name: &str) -> Option<&RunResult> {
        self.runs.iter().find(|run| run.name == name)
    }

    pub fn ensemble(&self, name: &str) -> Option<&EnsembleResult> {
        self.ensembles.iter().find(|ensemble| ensemble.name == name)
    }

    /// The caveats about the scores on these texts.
    pub fn caveats_on(&self, on: ScoredOn) -> impl Iterator<Item = &Caveat> + use<'_> {
        let own = if let ScoredOn::Test(set) = on {
            (Concerns::Test, set.to_owned())
        } else {
            (Concerns::Validation, String::new())
        };
        self.caveats.iter().filter(move |of| {
            of.concerns == Concerns::Training || (of.concerns, &of.test_set) == (own.0, &own.1)
        })
    }

    /// Whether no text of dev or of a fold was trained on.
    pub fn is_held_out(&self) -> bool {
        !self.caveats_on(ScoredOn::Dev).any(|caveat| caveat.is_leak)
    }

    /// The runs of the cell `name`, or of the cells that have this name without their seed.
    pub fn cell(&self, name: &str) -> Vec<&RunResult> {
        let seeds: HashSet<_> =
            self.seeds.iter().filter(|seeds| seeds.name == name).flat_map(|seeds| &seeds.runs).collect();
        self.runs.iter().filter(|run| run.cell == name || seeds.contains(&run.name)).collect()
    }

    /// The runs of each cell with its seeds together, under its name without the seed, in the order of the grids.
    pub fn cells_over_seeds(&self) -> Vec<(&str, Vec<&RunResult>)> {
        let seeded = self.seeds.iter().flat_map(|seeds| seeds.runs.iter().map(|run| (run, &seeds.name)));
        let seeded: HashMap<_, _> = seeded.collect();
        let named =
            self.runs.iter().map(|run| (seeded.get(&run.name).map_or(&*run.cell, |name| name.as_str()), run));
        let mut cells = named.clone().into_group_map();
        named.filter_map(|(name, _)| cells.remove_entry(name)).collect()
    }

    /// The keys of the settings on which all runs agree, and those of the others.
    pub fn shared_and_varied_settings(&self) -> (Vec<String>, Vec<String>) {
        let settings = self.runs.iter().map(|run| run.settings.by_key()).collect_vec();
        let keys = settings.first().into_iter().flat_map(|settings| settings.keys().cloned());
        keys.partition(|key| settings.iter().map(|run| &run[key]).all_equal())
    }

    pub fn all_baselines(&self) -> impl Iterator<Item = &BaselineResult> + Clone {
        self.dictionary.iter().chain(&self.baselines)
    }

    /// The test sets on which anything has a score or a published figure.
    pub fn test_sets(&self) -> impl Iterator<Item = ScoredOn<'_>> + Clone {
        self.tests.iter().map(|set| ScoredOn::Test(set)).filter(|&on| {
            self.runs.iter().any(|run| run.scores(on).is_some())
                || self.ensembles.iter().any(|ensemble| ensemble.scores(on).is_some())
                || self
                    .all_baselines()
                    .any(|of| of.scores(on).is_some() || of.published.contains_key(on.key()))
        })
    }
}

/// One run. What only training can tell is empty until it has finished.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunResult {
    pub name: String,
    pub sweep: String,
    pub model: String,
    /// Why a run failed stays in the store, because the message may name paths.
    pub state: Stage,
    /// Its scores on dev or, if `dev_is_held_out_fold`, on its held-out part of train and dev.
    pub dev: Option<Scores>,
    pub dev_is_held_out_fold: bool,
    /// Absent until there are both test labels and predictions.
    #[serde(flatten)]
    pub tests: OnTests<Scores>,
    /// It found no mention in the texts behind `dev`.
    pub predicts_nothing: bool,
    /// One for each epoch.
    pub train_loss: Vec<f64>,
    pub train_texts_per_second: Option<f64>,
    pub epochs: Vec<EpochRecord>,
    /// A position in `epochs`.
    pub kept_epoch: Option<usize>,
    pub id: Digest,
    pub cell: String,
    pub part: Part,
    /// The settings that its sweep varies.
    pub axes: Vec<String>,
    /// With a path outside the manifest's folder cut to its last parts.
    pub settings: Settings,
    /// The hub commit of the base model.
    pub revision: Option<String>,
    /// The medspan release that trained it.
    pub version: Option<String>,
    pub stints: Vec<Stint>,
}

impl RunResult {
    pub fn scores(&self, on: ScoredOn) -> Option<&Scores> {
        self.tests.or_dev(&self.dev, on)
    }

    /// Whether its threshold was chosen on the texts behind `dev`.
    pub fn chose_threshold(&self) -> bool {
        self.dev.is_some() && matches!(self.settings.threshold, Threshold::Chosen(_))
    }

    /// What a reader must know before trusting its row.
    pub fn flag(&self) -> Option<&'static str> {
        match self.state {
            Stage::Finished => self.predicts_nothing.then_some("predicts nothing"),
            Stage::Failed => Some("failed"),
            Stage::Dropped => Some("dropped"),
            Stage::Waiting | Stage::Started | Stage::Paused => Some("not run"),
        }
    }
}

/// An ensemble's row. If it is not complete it has no weights and no scores.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct EnsembleResult {
    pub name: String,
    pub method: Method,
    /// Whether every run that it uses or chooses among has finished.
    pub complete: bool,
    /// The runs that have not.
    pub missing: Vec<String>,
    /// Run names.
    pub members: Vec<String>,
    /// One for each member.
    pub weights: Vec<f64>,
    /// Absent if any member trained on dev.
    pub dev: Option<Scores>,
    #[serde(flatten)]
    pub tests: OnTests<Scores>,
    /// For members with the same folds: each text, scored only by the runs that held it out.
    pub out_of_fold: Option<Scores>,
    /// For searched weights: each held-out text, scored under weights searched without it.
    pub cross_validated: Option<Scores>,
    /// Chosen on held-out texts, for a mean of runs that chose theirs.
    pub threshold: Option<f32>,
    /// For a complete cascade.
    pub screen: Option<ScreenResult>,
}

/// A cascade's screen, as it was set on dev.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScreenResult {
    pub run: String,
    /// A text is passed on if some word has this probability of being in a mention.
    pub threshold: f32,
    /// The share of the dev texts that are.
    pub passed: f64,
}

impl EnsembleResult {
    pub fn scores(&self, on: ScoredOn) -> Option<&Scores> {
        match on {
            ScoredOn::Dev => self.dev.as_ref(),
            ScoredOn::Test(set) => self.tests.get(set),
            ScoredOn::OutOfFold => self.out_of_fold.as_ref(),
            ScoredOn::CrossValidated => self.cross_validated.as_ref(),
        }
    }

    /// What a reader must know before trusting its row.
    pub fn flag(&self) -> Option<&'static str> {
        (!self.complete).then_some("incomplete")
    }
}

/// The runs of a sweep that share every setting but the seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SeedsResult {
    /// Their cells' name without the seed.
    pub name: String,
    pub seeds: Vec<u64>,
    pub runs: Vec<String>,
    /// Each is absent until every run has scores there.
    pub dev: Option<Spreads>,
    #[serde(flatten)]
    pub tests: OnTests<Spreads>,
}

/// By the names of a matching and of a measure.
pub type Spreads = BTreeMap<String, BTreeMap<String, Spread>>;

/// A figure over seeds. A seed's folds or bootstraps count as their mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation.
    pub deviation: f64,
}

impl SeedsResult {
    pub fn spread(&self, on: ScoredOn, Figure { matching, measure, .. }: Figure) -> Option<Spread> {
        Some(self.tests.or_dev(&self.dev, on)?[key(&Matching::ALL, matching)][key(&Measure::ALL, measure)])
    }

    pub fn has_scores(&self, on: ScoredOn) -> bool {
        self.tests.or_dev(&self.dev, on).is_some()
    }
}

fn key<T: PartialEq>(known: &[(&'static str, T)], value: T) -> &'static str {
    known.iter().find(|(_, known)| *known == value).expect("every value has a name").0
}
