//! A manifest in a scratch folder, and a store that tests fill with invented runs in place of training.

use itertools::Itertools;
use medspan::corpus::{DRUG, Document};
use medspan::digest::Digest;
use medspan::evaluation::{self, Results};
use medspan::manifest::{Manifest, Overrides, Part, RunSpec, Settings};
use medspan::selection::Selector;
use medspan::store::{EpochRecord, Gold, Plan, PlannedRun, RunRecord, Split, Store, write_json};

use crate::common::Scratch;
use crate::{mention, probabilities};

/// Texts in each split. Each is one word, and the first `MENTIONS` of them are mentions.
pub const TEXTS: usize = 20;
pub const MENTIONS: usize = 10;

pub struct Experiment {
    pub scratch: Scratch,
    pub store: Store,
    pub plan: Plan,
}

impl Experiment {
    /// Plans a manifest with these sections.
    pub fn new(sections: &str) -> Self {
        Self::of(&format!(
            "name = 'x'\ndata = {{ train = 'a', dev = 'b' }}\ndefaults.model = 'm'\n{sections}"
        ))
    }

    pub fn of(manifest: &str) -> Self {
        let scratch = Scratch::new();
        let manifest = Manifest::read(&scratch.write("x.toml", manifest), &Overrides::default()).unwrap();
        let store = Store::create(&scratch.path("store")).unwrap();
        let gold = Some(save_gold(&store, 0..MENTIONS));
        let split =
            |name: &str| Split { texts: Digest::of(name), gold: gold.clone(), own_words: Default::default() };
        let planned = |spec: &RunSpec| PlannedRun {
            id: Digest::of(&(Settings { bootstraps: None, ..spec.settings.clone() }, spec.part)),
            spec: spec.clone(),
            revision: None,
            validation: match spec.part {
                Part::Fold(fold) => split(&format!("fold {fold} of {:?}", spec.settings.folds)),
                _ => split("dev"),
            },
        };
        let plan = Plan {
            baselines: Vec::new(),
            keep_weights: manifest.keep_weights,
            inputs: Default::default(),
            caveats: Vec::new(),
            data_sources: Vec::new(),
            name: manifest.name.clone(),
            seed: manifest.seed,
            manifest: manifest.fingerprint(),
            train: Split { gold: None, ..split("train") },
            extra: None,
            dev: split("dev"),
            tests: vec![(String::new(), split("test"))],
            runs: manifest.runs.iter().map(planned).collect(),
            ensembles: manifest.ensembles.clone(),
            tables: manifest.tables.clone(),
        };
        store.save_plan(&plan, &manifest).unwrap();
        Self { scratch, store, plan }
    }

    pub fn planned(&self, name: &str) -> &PlannedRun {
        self.plan.runs.iter().find(|run| run.spec.name == name).unwrap()
    }

    /// Finishes a run that gives each held-out text this probability of being a mention.
    pub fn train(&self, name: &str, belief: impl Fn(usize) -> f32) {
        let run = self.planned(name);
        let record = RunRecord {
            version: "0.0.1".to_owned(),
            settings: run.spec.settings.clone(),
            epochs: [0.5, 0.25]
                .map(|train_loss| EpochRecord {
                    train_loss,
                    strict_f1: Some(0.5),
                    token_f1: Some(0.75),
                    threshold: 0.0,
                })
                .to_vec(),
            kept_epoch: 1,
            train_texts_per_second: (0..TEXTS).map(&belief).sum::<f32>().into(),
            stints: Vec::new(),
        };
        write_json(&self.store.run_folder(&run.id).join("run.json"), &record).unwrap();
        self.predict(run, &run.validation, belief);
    }

    pub fn predict_test(&self, name: &str, belief: impl Fn(usize) -> f32) {
        self.predict(self.planned(name), &self.plan.tests[0].1, belief);
    }

    fn predict(&self, run: &PlannedRun, split: &Split, belief: impl Fn(usize) -> f32) {
        let texts = (0..TEXTS).map(belief).map(|belief| [[1.0 - belief, belief, 0.0]]).collect_vec();
        let texts = probabilities(&texts.iter().map(|text| &text[..]).collect_vec());
        self.store.save_probabilities(&run.id, &split.texts, &texts).unwrap();
    }

    pub fn results(&self) -> Results {
        evaluation::evaluate(&Selector::new(&self.store, &self.plan).unwrap()).unwrap()
    }

    /// Runs `medspan report`, and returns what it prints.
    pub fn report(&self) -> String {
        self.scratch.ok(&["report", "x.toml"])
    }

    pub fn file(&self, name: &str) -> String {
        self.scratch.read(&format!("results/{}/{name}", self.plan.name))
    }
}

/// Saves labels in which these texts are mentions.
pub fn save_gold(store: &Store, mentions: std::ops::Range<usize>) -> Digest {
    let document = |text| Document {
        mentions: vec![mention(0, 3, DRUG); usize::from(mentions.contains(&text))],
        ..Document::default()
    };
    let gold = Gold::of(&(0..TEXTS).map(document).collect_vec().iter().collect_vec());
    store.save_gold(&gold).unwrap();
    Digest::of(&gold)
}

/// A run that is sure of these texts being mentions, and of the others not.
pub fn finds(texts: std::ops::Range<usize>) -> impl Fn(usize) -> f32 {
    move |text| if texts.contains(&text) { 0.9 } else { 0.1 }
}
