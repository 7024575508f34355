//! Every setting of a run, and the recipes that bundle them.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MOST_RUNS;
use crate::text::{Cleaning, Decoding, Splitting, WordRules};

/// Settings that came after the first release. See [`Settings::hashed`].
const LATER: [&str; 11] = [
    "negatives",
    "mining",
    "augment",
    "lexicon_share",
    "misspell",
    "layer_decay",
    "decoding",
    "threshold",
    "patience",
    "halving",
    "teacher",
];

/// In place of a `learning_rate`, which no manifest can give: the plan then has one to suit the model.
const FITTED_RATE: f64 = 0.0;

/// The settings of one run. The comments here are the manifest's documentation in editors,
/// and the `schemars` ranges are what the reader enforces.
///
/// Run ids hash these. A new setting needs a serde default and a place in `LATER`, or stored runs
/// would be unreadable or look untrained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A Hugging Face hub name, a folder, or a Megatron checkpoint file.
    #[schemars(length(min = 1))]
    pub model: String,
    /// A hub name or folder to take the tokenizer from, if not the model's own.
    #[schemars(length(min = 1))]
    pub tokenizer: Option<String>,
    /// The named set of settings that the others override.
    pub recipe: Recipe,
    /// Seeds the head, the order of texts, dropout, samples and swapped names.
    pub seed: u64,
    /// The peak of the schedule.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub learning_rate: f64,
    /// Passes over the training texts.
    #[schemars(range(min = 1, max = 100_000))]
    pub epochs: u32,
    /// Texts per optimiser step, over all ranks together.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub batch_size: usize,
    /// The shape of the warm-up.
    pub schedule: Schedule,
    /// Steps of warm-up: a share of all steps if below 1, otherwise a count.
    #[schemars(range(min = 0))]
    pub warmup: f64,
    /// AdamW's decay, on all but biases and LayerNorm.
    #[schemars(range(min = 0))]
    pub weight_decay: f64,
    /// Added to the root of Adam's second moment.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub adam_epsilon: f64,
    /// The largest gradient norm; 0 turns clipping off.
    #[schemars(range(min = 0))]
    pub clip_norm: f64,
    /// Overrides every dropout rate of the model and head.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub dropout: Option<f64>,
    /// The head's dropout rate, if not the model's own.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub head_dropout: Option<f64>,
    /// The subtokens that carry the loss.
    pub loss_over: LossOver,
    /// Which epoch's weights are kept.
    pub keep: Keep,
    /// What is removed from a text or rewritten before the model sees it.
    pub cleaning: Cleaning,
    /// Where words end.
    pub words: Splitting,
    /// Strings that `words = "spacy"` also splits off the start of a word.
    #[schemars(inner(length(min = 1)))]
    pub prefixes: Vec<String>,
    /// Strings that `words = "spacy"` also splits out of the middle of a word.
    #[schemars(inner(length(min = 1)))]
    pub infixes: Vec<String>,
    /// Subtokens in one window, if fewer than the model's limit.
    #[schemars(range(min = 8, max = 1_000_000))]
    pub max_length: Option<usize>,
    /// The arithmetic of training. Weights and optimiser state are always fp32.
    pub precision: Precision,
    /// Pools train and dev, and makes one run for each of this many held-out parts.
    #[schemars(range(min = 2, max = MOST_RUNS))]
    pub folds: Option<u32>,
    /// How texts are dealt to folds.
    pub fold_by: FoldBy,
    /// Makes this many runs, each on the training texts resampled with replacement.
    #[schemars(range(min = 1, max = MOST_RUNS))]
    pub bootstraps: Option<u32>,
    /// Subtokens that a rank takes at once; a larger batch accumulates gradients.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub token_budget: Option<usize>,
    /// How often resume state is written.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub save_every_seconds: f64,
    /// Texts without a mention that an epoch takes for each text with one, if not all.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub negatives: Option<f64>,
    /// Candidates that the model reads for each of those, to take the ones it gets wrong.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub mining: f64,
    /// The share of the texts with a mention that an epoch takes with other names in place of their mentions.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1))]
    pub augment: f64,
    /// The share of those names that come from the lexicon, if there is one. The rest are training mentions.
    #[serde(default = "half")]
    #[schemars(range(min = 0, max = 1))]
    pub lexicon_share: f64,
    /// The share of those names that are misspelt.
    #[serde(default = "tenth")]
    #[schemars(range(min = 0, max = 1))]
    pub misspell: f64,
    /// Each layer's learning rate, as a share of that of the layer above.
    #[serde(default = "one")]
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    pub layer_decay: f64,
    /// How each word's tag is chosen.
    #[serde(default)]
    pub decoding: Decoding,
    /// The least probability of a mention that is predicted, or "dev" to choose it there.
    #[serde(default)]
    pub threshold: Threshold,
    /// Stops a run this many epochs after its best.
    #[schemars(range(min = 1, max = 100_000))]
    pub patience: Option<u32>,
    /// Stops a sweep's worst cells early, keeping one in this many at each cut.
    #[schemars(range(min = 2, max = MOST_RUNS))]
    pub halving: Option<u32>,
    /// An ensemble or run of the manifest, whose probabilities the run learns from.
    #[schemars(length(min = 1))]
    pub teacher: Option<String>,
}

fn one() -> f64 {
    1.0
}

fn tenth() -> f64 {
    0.1
}

fn half() -> f64 {
    0.5
}

impl Settings {
    pub fn word_rules(&self) -> WordRules {
        WordRules {
            cleaning: self.cleaning,
            words: self.words,
            prefixes: self.prefixes.clone(),
            infixes: self.infixes.clone(),
        }
    }

    /// If the recipe leaves the rate to the model, sets it for one of this many weights outside its tables.
    ///
    /// The curve passes through the best rate found for MiniLM-L6, and near those that ELECTRA's
    /// authors use with layer-wise decay for models of BERT base's and BERT large's sizes.
    pub fn fit_rate(&mut self, weights: u64) {
        if self.learning_rate == FITTED_RATE {
            let rate = (4e-4 * (10.6e6 / weights.max(1) as f64).powf(0.6)).min(1e-3);
            // Two digits are the same on every machine, which ids need.
            self.learning_rate = format!("{rate:.1e}").parse().expect("it was just written");
        }
    }

    pub fn uses_lexicon(&self) -> bool {
        self.augment > 0.0 && self.lexicon_share > 0.0
    }

    /// How many of the texts `without` a mention an epoch takes, beside those `with` one.
    pub fn sampled(&self, with: usize, without: usize) -> usize {
        self.negatives.map_or(without, |ratio| without.min((ratio * with.max(1) as f64).ceil() as usize))
    }

    /// What ids and fingerprints hash. A later setting stays out while it has its default, so that
    /// what an earlier release stored keeps its hash.
    pub fn hashed(&self) -> serde_json::Map<String, serde_json::Value> {
        static DEFAULTS: LazyLock<serde_json::Map<String, serde_json::Value>> =
            LazyLock::new(|| Recipe::Default.settings().by_key());
        let mut settings = self.by_key();
        settings.retain(|key, value| !LATER.contains(&key.as_str()) || *value != DEFAULTS[key]);
        settings
    }

    /// Each setting under its key in the manifest; null where one is unset.
    pub fn by_key(&self) -> serde_json::Map<String, serde_json::Value> {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::Object(settings)) => settings,
            _ => unreachable!("settings are a struct of plain values"),
        }
    }
}

/// A named set of settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    /// medspan's own.
    #[default]
    Default,
    /// Anderson et al., BioCreative VII.
    Nvidia,
    /// Han et al., BioCreative VII.
    Michigan,
    /// For corpora in which few texts have a mention.
    Rare,
}

impl Recipe {
    /// The recipe's settings, with no model named.
    pub fn settings(self) -> Settings {
        let default = Settings {
            model: String::new(),
            tokenizer: None,
            recipe: self,
            seed: 1,
            learning_rate: 5e-5,
            epochs: 3,
            batch_size: 16,
            schedule: Schedule::Linear,
            warmup: 0.1,
            weight_decay: 0.0,
            adam_epsilon: 1e-8,
            clip_norm: 1.0,
            dropout: None,
            head_dropout: None,
            loss_over: LossOver::FirstSubtokens,
            keep: Keep::StrictF1,
            cleaning: Cleaning::None,
            words: Splitting::Fine,
            prefixes: Vec::new(),
            infixes: Vec::new(),
            max_length: None,
            precision: Precision::Auto,
            folds: None,
            fold_by: FoldBy::Stratified,
            bootstraps: None,
            token_budget: None,
            save_every_seconds: 300.0,
            negatives: None,
            mining: one(),
            augment: 0.0,
            lexicon_share: half(),
            misspell: tenth(),
            layer_decay: one(),
            decoding: Decoding::Argmax,
            threshold: Threshold::default(),
            patience: None,
            halving: None,
            teacher: None,
        };
        match self {
            Self::Default => default,
            Self::Nvidia => {
                let affixes =
                    ["zofran", "Zofran", "Concerta", "shots", "nitrous", "\u{FEB14}", "/"].map(String::from);
                Settings {
                    epochs: 30,
                    batch_size: 512,
                    schedule: Schedule::Annealing,
                    clip_norm: 0.0,
                    head_dropout: Some(0.5),
                    loss_over: LossOver::AllSubtokens,
                    keep: Keep::TokenF1,
                    words: Splitting::Spacy,
                    prefixes: affixes.to_vec(),
                    infixes: affixes.to_vec(),
                    fold_by: FoldBy::Random,
                    ..default
                }
            }
            Self::Michigan => Settings {
                epochs: 10,
                warmup: 500.0,
                keep: Keep::Last,
                cleaning: Cleaning::Michigan,
                words: Splitting::Whitespace,
                ..default
            },
            Self::Rare => Settings {
                learning_rate: FITTED_RATE,
                epochs: 8,
                negatives: Some(2.0),
                mining: 3.0,
                layer_decay: 0.8,
                decoding: Decoding::Viterbi,
                threshold: Threshold::Chosen(ChosenOn::Dev),
                ..default
            },
        }
    }
}

/// How the rate rises over the W warm-up steps. After them it falls in a line to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// As Transformers: s / W at step s, with a share of steps rounded up.
    Linear,
    /// As NeMo: (s + 1) / (W + 1), with a share of steps rounded down.
    Annealing,
}

/// The subtokens that carry the loss. Predictions always come from a word's first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LossOver {
    /// The first of each word.
    FirstSubtokens,
    /// Each with its word's tag, and special tokens as O.
    AllSubtokens,
}

/// Which epoch's weights are kept, judged on dev or the held-out fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// The best strict span F1.
    StrictF1,
    /// The best mean F1 over the tags present in gold, O included.
    TokenF1,
    /// The last.
    Last,
}

/// The least probability of a mention that is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Threshold {
    Fixed(#[schemars(range(min = 0, max = 1))] f64),
    Chosen(ChosenOn),
}

impl Default for Threshold {
    fn default() -> Self {
        Self::Fixed(0.0)
    }
}

/// Where a threshold is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChosenOn {
    /// For the best strict F1 on dev or the held-out fold, at each epoch.
    Dev,
}

/// The arithmetic of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// bf16 on GPUs that have it, otherwise fp32.
    Auto,
    /// 32-bit floats.
    Fp32,
    /// bfloat16 over fp32 master weights.
    Bf16,
}

/// How texts are dealt to folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FoldBy {
    /// At random, with the texts that have mentions spread evenly.
    Stratified,
    /// At random.
    Random,
    /// Each user's texts together, with mentions spread as evenly as that allows.
    User,
}
