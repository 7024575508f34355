//! Every setting of a run, and the recipes that bundle them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::MOST_RUNS;
use super::one_or_many::{OneOrMany, one_or_many};
use crate::text::{Cleaning, Decoding, Splitting, WordRules};

/// Which hashes a setting goes in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hashed {
    /// It changes only how a run is carried out.
    Nothing,
    /// The manifest's fingerprint alone. The id has what it stands for, such as a model's contents or a fold's texts.
    Plan,
    /// The run's id, and the fingerprint.
    Id,
}

/// Declares each setting as `key: Type = default, in Hashed;`. Its comment is its documentation in editors,
/// and the reader enforces its `schemars` range.
///
/// New settings go after `added:`. Those are hashed only when they differ from their default, so that
/// runs stored before they existed keep their ids.
macro_rules! settings {
    ($($(#[$a:meta])+ $first:ident: $t:ty = $d:expr, in $h:ident;)+ added: $($added:tt)+) => {
        settings!($($(#[$a])+ $first: $t = $d, in $h;)+ $($added)+);
        const FIRST_RELEASE: usize = [$(stringify!($first)),+].len();
    };
    ($($(#[$attribute:meta])+ $key:ident: $type:ty = $default:expr, in $hashed:ident;)+) => {
        /// The settings of one run.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $($(#[$attribute])+ pub $key: $type,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }

        const DECLARED: &[(&str, Hashed)] = &[$((stringify!($key), Hashed::$hashed)),+];
    };
}

settings! {
    /// A Hugging Face hub name, a folder, or a Megatron checkpoint file.
    #[schemars(length(min = 1))]
    model: String = String::new(), in Plan;
    /// A hub name or folder to take the tokenizer from, if not the model's own.
    #[schemars(length(min = 1))]
    tokenizer: Option<String> = None, in Plan;
    /// The named set of settings that the others override.
    recipe: Recipe = Recipe::Default, in Plan;
    /// Seeds the head, the order of texts, dropout, samples and swapped names.
    seed: u64 = 1, in Id;
    /// The peak of the schedule.
    #[schemars(with = "f64", extend("exclusiveMinimum" = 0))]
    learning_rate: LearningRate = LearningRate::Fixed(5e-5), in Id;
    /// Passes over the training texts.
    #[schemars(range(min = 1, max = 100_000))]
    epochs: u32 = 3, in Id;
    /// Texts per optimiser step, over all ranks together.
    #[schemars(range(min = 1, max = 1_000_000))]
    batch_size: usize = 16, in Id;
    /// The shape of the warm-up.
    schedule: Schedule = Schedule::Linear, in Id;
    /// Steps of warm-up: a share of all steps if below 1, otherwise a count.
    #[schemars(range(min = 0))]
    warmup: f64 = 0.1, in Id;
    /// AdamW's decay, on all but biases and LayerNorm.
    #[schemars(range(min = 0))]
    weight_decay: f64 = 0.0, in Id;
    /// Added to the root of Adam's second moment.
    #[schemars(extend("exclusiveMinimum" = 0))]
    adam_epsilon: f64 = 1e-8, in Id;
    /// The largest gradient norm; 0 turns clipping off.
    #[schemars(range(min = 0))]
    clip_norm: f64 = 1.0, in Id;
    /// Overrides every dropout rate of the model and the recipe.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64> = None, in Id;
    /// The head's dropout rate, in place of `dropout` or the model's own.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    head_dropout: Option<f64> = None, in Id;
    /// The subtokens that carry the loss.
    loss_over: LossOver = LossOver::FirstSubtokens, in Id;
    /// Which epoch's weights are kept.
    keep: Keep = Keep::StrictF1, in Id;
    /// What is removed from a text or rewritten before the model sees it.
    cleaning: Cleaning = Cleaning::None, in Id;
    /// Where words end.
    words: Splitting = Splitting::Fine, in Id;
    /// Strings that `words = "spacy"` also splits off the start of a word.
    #[schemars(inner(length(min = 1)))]
    prefixes: Vec<String> = Vec::new(), in Id;
    /// Strings that `words = "spacy"` also splits out of the middle of a word.
    #[schemars(inner(length(min = 1)))]
    infixes: Vec<String> = Vec::new(), in Id;
    /// Subtokens in one window, if fewer than the model's limit.
    #[schemars(range(min = 8, max = 1_000_000))]
    max_length: Option<usize> = None, in Id;
    /// The arithmetic of training. Weights and optimiser state are always fp32.
    precision: Precision = Precision::Auto, in Id;
    /// Pools train and dev, and makes one run for each of this many held-out parts.
    #[schemars(range(min = 2, max = MOST_RUNS))]
    folds: Option<u32> = None, in Plan;
    /// How texts are dealt to folds.
    fold_by: FoldBy = FoldBy::Stratified, in Plan;
    /// Makes this many runs, each on the training texts resampled with replacement.
    #[schemars(range(min = 1, max = MOST_RUNS))]
    bootstraps: Option<u32> = None, in Plan;
    /// Subtokens that a rank takes at once; a larger batch accumulates gradients.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    token_budget: Option<usize> = None, in Nothing;
    /// How often resume state is written.
    #[schemars(range(min = 0, max = 1_000_000_000))]
    save_every_seconds: f64 = 300.0, in Nothing;

    added:
    /// Texts without a mention that an epoch takes for each text with one, if not all.
    #[schemars(extend("exclusiveMinimum" = 0))]
    negatives: Option<f64> = None, in Id;
    /// Hard-negative mining. With 3, each epoch scores three times as many negatives as it needs and keeps the hardest.
    #[schemars(range(min = 1))]
    mining: f64 = 1.0, in Id;
    /// The share of the texts with a mention that an epoch takes with other names in place of their mentions.
    #[schemars(range(min = 0, max = 1))]
    augment: f64 = 0.0, in Id;
    /// The share of those names that come from the lexicon, if there is one. The rest are training mentions.
    #[schemars(range(min = 0, max = 1))]
    lexicon_share: f64 = 0.5, in Id;
    /// The share of those names that are misspelt.
    #[schemars(range(min = 0, max = 1))]
    misspell: f64 = 0.1, in Id;
    /// Each layer's learning rate, as a share of that of the layer above.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    layer_decay: f64 = 1.0, in Id;
    /// How each word's tag is chosen.
    decoding: Decoding = Decoding::Argmax, in Id;
    /// The least probability of a mention that is predicted, or "dev" to choose it there.
    threshold: Threshold = Threshold::Fixed(0.0), in Id;
    /// Stops a run this many epochs after its best.
    #[schemars(range(min = 1, max = 100_000))]
    patience: Option<u32> = None, in Id;
    /// Stops a sweep's worst cells early, keeping one in this many at each cut.
    #[schemars(range(min = 2, max = MOST_RUNS))]
    halving: Option<u32> = None, in Plan;
    /// An ensemble or run of the manifest, whose probabilities the run learns from.
    #[schemars(length(min = 1))]
    teacher: Option<String> = None, in Plan;
    /// The named part of [data] train to train on, if not all. In an axis, a value may be a list of parts to pool.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany")]
    train: Vec<String> = Vec::new(), in Plan;
    /// The share of the training texts to use. Each seed's subsets are stratified, and nested within one another.
    #[schemars(range(max = 1), extend("exclusiveMinimum" = 0))]
    train_share: f64 = 1.0, in Id;
    /// Optimiser steps in all, in place of whole passes. The run is then validated `epochs` times, at even intervals.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    steps: Option<usize> = None, in Id;
    /// A sweep whose trained weights the run starts from, seed by seed.
    #[schemars(length(min = 1))]
    init: Option<String> = None, in Plan;
    /// A sweep whose best cell on dev is trained again on train and dev, with its chosen epoch and threshold.
    #[schemars(length(min = 1))]
    refit: Option<String> = None, in Plan;
    /// Whether the tokenizer lower-cases texts, in place of what its files say. Required where they leave that open.
    lowercase: Option<bool> = None, in Plan;
}

static DEFAULTS: LazyLock<Map<String, Json>> = LazyLock::new(|| Settings::default().by_key());

/// The keys of the settings.
pub fn setting_keys() -> impl Iterator<Item = &'static str> {
    DECLARED.iter().map(|(key, _)| *key)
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
        if self.learning_rate == LearningRate::Fitted {
            let rate = (4e-4 * (10.6e6 / weights.max(1) as f64).powf(0.6)).min(1e-3);
            // Two digits are the same on every machine, which ids need.
            self.learning_rate =
                LearningRate::Fixed(format!("{rate:.1e}").parse().expect("it was just written"));
        }
    }

    pub fn uses_lexicon(&self) -> bool {
        self.augment > 0.0 && self.lexicon_share > 0.0
    }

    /// The steps taken by the end of this many epochs, in a run of `steps` in all.
    pub fn steps_in(&self, epochs: usize, steps: usize) -> usize {
        (epochs * steps).div_ceil(self.epochs as usize)
    }

    /// What the setting `key` needs in order to take effect, if these settings lack it.
    pub fn needed_by(&self, key: &str, has_lexicon: bool, has_raw_text: bool) -> Option<&'static str> {
        match key {
            "mining" if self.negatives.is_none() => Some("`negatives`"),
            "mining" if self.steps.is_some() => None,
            "mining" | "patience" | "keep" if self.epochs == 1 => Some("more than one epoch"),
            "misspell" | "lexicon_share" if self.augment == 0.0 => Some("`augment`"),
            "lexicon_share" if !has_lexicon => Some("a `lexicon` in [data]"),
            "words" | "prefixes" | "infixes" if !has_raw_text => {
                Some("data that does not come with its own words")
            }
            "prefixes" | "infixes" if self.words != Splitting::Spacy => Some("`words = \"spacy\"`"),
            "fold_by" if self.folds.is_none() => Some("`folds`"),
            _ => None,
        }
    }

    /// How many of the texts `without` a mention an epoch takes, beside those `with` one.
    pub fn sampled(&self, with: usize, without: usize) -> usize {
        self.negatives.map_or(without, |ratio| without.min((ratio * with.max(1) as f64).ceil() as usize))
    }

    /// The settings that a run's id hashes.
    pub fn in_id(&self) -> BTreeMap<String, Json> {
        let in_id =
            self.hashed().filter(|(.., hashed)| *hashed == Hashed::Id).map(|(key, value, _)| (key, value));
        // A stored run without this mark had `dropout` in its head, whatever its `head_dropout`.
        let differ = self.dropout.zip(self.head_dropout).is_some_and(|(all, head)| all != head);
        in_id.chain(differ.then(|| ("head_dropout_applies".to_owned(), true.into()))).collect()
    }

    /// The settings that a manifest's fingerprint hashes.
    pub fn in_fingerprint(&self) -> Map<String, Json> {
        // Stored fingerprints have a blank in place of each setting that changes nothing.
        let blank = |key: &str| DEFAULTS[key].as_f64().map(|_| 0.0).into();
        let settings = self.hashed().map(|(key, value, hashed)| match hashed {
            Hashed::Nothing => (key.clone(), blank(&key)),
            _ => (key, value),
        });
        settings.collect()
    }

    fn hashed(&self) -> impl Iterator<Item = (String, Json, Hashed)> {
        // Stored hashes have the recipe's `head_dropout` even where `dropout` overrides it.
        let head_dropout = self.head_dropout.or(self.recipe.settings().head_dropout);
        Self { head_dropout, ..self.clone() }.by_key().into_iter().zip(DECLARED).enumerate().filter_map(
            |(at, ((key, value), &(_, hashed)))| {
                let counts = at < FIRST_RELEASE || (hashed != Hashed::Nothing && value != DEFAULTS[&key]);
                counts.then_some((key, value, hashed))
            },
        )
    }

    /// Each setting under its key in the manifest; null where one is unset.
    pub fn by_key(&self) -> Map<String, Json> {
        match serde_json::to_value(self) {
            Ok(Json::Object(settings)) => settings,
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
        let default = Settings { recipe: self, ..Settings::default() };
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
                learning_rate: LearningRate::Fitted,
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

/// The peak of the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub enum LearningRate {
    Fixed(f64),
    /// To suit the model's size. A plan replaces it with a fixed one.
    Fitted,
}

/// Stored fingerprints hash a fitted rate as 0, which no manifest can give.
impl From<LearningRate> for f64 {
    fn from(rate: LearningRate) -> Self {
        if let LearningRate::Fixed(rate) = rate { rate } else { 0.0 }
    }
}

impl From<f64> for LearningRate {
    fn from(rate: f64) -> Self {
        if rate > 0.0 { Self::Fixed(rate) } else { Self::Fitted }
    }
}

impl LearningRate {
    /// The rate of a planned run.
    pub fn planned(self) -> f64 {
        let Self::Fixed(rate) = self else { panic!("only a plan's runs are trained") };
        rate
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

/// Where a threshold is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChosenOn {
    /// For the best strict F1 on dev or the held-out fold, at each epoch.
    Dev,
}

/// The arithmetic of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// That of the stored run, if there is one. Otherwise bf16 on GPUs and CPUs that have it, fp16 on Volta and Turing GPUs, and fp32 elsewhere.
    Auto,
    /// 32-bit floats.
    Fp32,
    /// float16 over fp32 master weights, with loss scaling.
    Fp16,
    /// bfloat16 over fp32 master weights.
    Bf16,
}

impl Precision {
    /// What `auto` can mean, in order: a device that suits one also computes in those before it.
    pub const RESOLVED: [Self; 3] = [Self::Fp32, Self::Fp16, Self::Bf16];
}

/// How texts are dealt to folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FoldBy {
    /// At random, with copies of a text together and the texts that have mentions spread evenly.
    Stratified,
    /// At random.
    Random,
    /// Each user's texts together, with mentions spread as evenly as that allows.
    User,
}
