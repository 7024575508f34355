//! Transformers' config.json: reading an architecture from it, and writing one for a tagger.

mod deberta;
mod keys;
mod modern_bert;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use self::keys::{Defaults, Keys};
use super::{Activation, Architecture, Dropout, Family, PositionEncoding};
use crate::diagnostic::{Diagnostic, Location};

const MOST_LAYERS: usize = 1 << 10;
/// The most rows or columns in a matrix.
const LARGEST_SIZE: usize = 1 << 24;
/// A subtoken between two special tokens.
const SHORTEST_SEQUENCE: usize = 3;

/// Each family's `model_type`, and how the names of its classes start.
const FAMILIES: [(Family, &str, &str); 8] = [
    (Family::Bert, "bert", "Bert"),
    (Family::DistilBert, "distilbert", "DistilBert"),
    (Family::Roberta, "roberta", "Roberta"),
    (Family::XlmRoberta, "xlm-roberta", "XLMRoberta"),
    (Family::MegatronBert, "megatron-bert", "MegatronBert"),
    (Family::Electra, "electra", "Electra"),
    (Family::ModernBert, "modernbert", "ModernBert"),
    (Family::DebertaV2, "deberta-v2", "DebertaV2"),
];

/// The first name of each function is the one written.
const ACTIVATIONS: [(Activation, &str); 8] = [
    (Activation::Gelu, "gelu"),
    (Activation::Gelu, "gelu_python"),
    (Activation::GeluTanh, "gelu_new"),
    (Activation::GeluTanh, "gelu_pytorch_tanh"),
    (Activation::GeluTanh, "gelu_python_tanh"),
    (Activation::GeluTanh, "gelu_fast"),
    (Activation::GeluTanh, "gelu_accurate"),
    (Activation::Relu, "relu"),
];

/// A JSON object from a model's folder.
#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    values: Map<String, Value>,
}

impl Config {
    /// Values that came from `path`.
    pub fn new(path: &Path, values: Map<String, Value>) -> Self {
        Self { path: path.to_owned(), values }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
        let values = serde_json::from_reader(text).map_err(|error| {
            Diagnostic::new(format!("expected a JSON object: {error}"))
                .at(Location::line(path, error.line().max(1) as u64))
        })?;
        Ok(Self::new(path, values))
    }

    /// The value of `key`, unless it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.values.get(key).unwrap_or(&Value::Null);
        Ok(serde::Deserialize::deserialize(value)
            .map_err(|error| self.problem(key, format!("is wrong: {error}")))?)
    }

    fn problem(&self, key: &str, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("`{key}` in {} {what}", self.path.display()))
    }

    fn within<T>(&self, key: &str, default: T, range: RangeInclusive<T>) -> Result<T>
    where
        T: DeserializeOwned + PartialOrd + std::fmt::Display,
    {
        let value = self.get(key)?.unwrap_or(default);
        if !range.contains(&value) {
            bail!(self.problem(key, format!("is {value}, outside {} to {}", range.start(), range.end())));
        }
        Ok(value)
    }

    fn size(&self, key: &str, default: usize) -> Result<usize> {
        self.within(key, default, 1..=LARGEST_SIZE)
    }

    fn rate(&self, key: &str, default: f64) -> Result<f64> {
        self.within(key, default, 0.0..=1.0)
    }

    fn activation(&self, key: &str) -> Result<Activation> {
        self.one_of(key, Some("gelu"), &ACTIVATIONS)
    }

    /// Refuses any value of `key` but `only`. If the key is left out, its value is `default`.
    fn expect<T>(&self, key: &str, default: T, only: T) -> Result<()>
    where
        T: DeserializeOwned + PartialEq + std::fmt::Display,
    {
        let value = self.get(key)?.unwrap_or(default);
        ensure!(value == only, self.problem(key, format!("is {value}, but only {only} is supported")));
        Ok(())
    }

    /// What the value of `key` stands for among `known`.
    fn one_of<T: Copy>(&self, key: &str, default: Option<&str>, known: &[(T, &str)]) -> Result<T> {
        let name: Option<String> = self.get(key)?;
        let name = name.as_deref().or(default);
        known.iter().find(|(_, known)| Some(*known) == name).map(|(value, _)| *value).ok_or_else(|| {
            let what =
                name.map_or("is missing".to_owned(), |name| format!("is `{name}`, which is not supported"));
            let known = itertools::join(known.iter().map(|(_, name)| name), "`, `");
            self.problem(key, what).help(format!("medspan supports `{known}`")).into()
        })
    }

    /// Refuses a value of `key` that is not among `known`.
    pub fn require(&self, key: &str, known: &[&str]) -> Result<()> {
        self.one_of(key, known.first().copied(), &Vec::from_iter(known.iter().map(|name| ((), *name))))
    }

    /// The `model_type` of a configuration from before that key existed, such as BioBERT v1.1's.
    fn implied_type(&self) -> Result<Option<&'static str>> {
        if let Some(class) = self.get::<Vec<String>>("architectures")?.unwrap_or_default().first() {
            let family = class.split_once("For").map_or(class.trim_end_matches("Model"), |parts| parts.0);
            return Ok(FAMILIES.iter().find(|known| known.2 == family).map(|known| known.1));
        }
        // Google's bert_config.json. RoBERTa has the same keys and other positions, but only one token type.
        Ok((self.get::<usize>("type_vocab_size")? >= Some(2)).then_some("bert"))
    }

    /// A key that is left out has the default that Transformers gives it.
    pub fn architecture(&self) -> Result<Architecture> {
        let known = FAMILIES.map(|(family, name, _)| (family, name));
        let family = self.one_of("model_type", self.implied_type()?, &known)?;
        if self.get("is_decoder")? == Some(true) {
            bail!(self.problem("is_decoder", "is true, but only encoders are supported"));
        }
        let shared = self.shared_architecture(family)?;
        match family {
            Family::ModernBert => modern_bert::read(self, shared),
            Family::DebertaV2 => deberta::read(self, shared),
            _ => self.require("position_embedding_type", &["absolute"]).map(|()| shared),
        }
    }

    /// What every family has, with BERT's blocks.
    fn shared_architecture(&self, family: Family) -> Result<Architecture> {
        let (keys, defaults) = (Keys::of(family), Defaults::of(family));
        let (width, positions) = (
            self.size(keys.width, defaults.width)?,
            self.size("max_position_embeddings", defaults.positions)?,
        );
        let hidden = self.rate(keys.dropout, defaults.dropout)?;
        let token_types = defaults.token_types.min(1)..=LARGEST_SIZE;
        let architecture = Architecture {
            family,
            layers: self.within(keys.layers, defaults.layers, 1..=MOST_LAYERS)?,
            width,
            embedding_width: keys
                .embedding_width
                .map_or(Ok(width), |key| self.size(key, Defaults::EMBEDDING_WIDTH))?,
            heads: self.size(keys.heads, defaults.width / Defaults::HEAD_WIDTH)?,
            feed_forward: self.size(keys.feed_forward, defaults.feed_forward)?,
            gated: false,
            biases: true,
            vocabulary: self.size("vocab_size", defaults.vocabulary)?,
            position_encoding: PositionEncoding::Table,
            positions,
            position_offset: match family {
                Family::Roberta | Family::XlmRoberta => {
                    1 + self.within("pad_token_id", 1, 0..=positions - 1)?
                }
                _ => 0,
            },
            token_types: keys
                .token_types
                .map_or(Ok(0), |key| self.within(key, defaults.token_types, token_types))?,
            norm_epsilon: keys
                .norm_epsilon
                .map_or(Ok(defaults.norm_epsilon), |key| self.rate(key, defaults.norm_epsilon))?,
            activation: self.activation(keys.activation)?,
            head_activation: None,
            dropout: Dropout {
                attention: self.rate(keys.attention_dropout, defaults.dropout)?,
                head: keys.head_dropout.map_or(Ok(hidden), |key| self.rate(key, hidden))?,
                ..Dropout::uniform(family, hidden)
            },
        };
        if !width.is_multiple_of(architecture.heads) {
            bail!(self.problem(keys.heads, format!("does not divide `{}`", keys.width)));
        }
        if architecture.max_length() < SHORTEST_SEQUENCE {
            bail!(self.problem("max_position_embeddings", "leaves no room for a text"));
        }
        Ok(architecture)
    }

    /// The tags in the order of the head's outputs, if this describes a token classifier.
    pub fn tag_names(&self) -> Result<Option<Vec<String>>> {
        let classes: Vec<String> = self.get("architectures")?.unwrap_or_default();
        if !classes.iter().any(|class| class.ends_with("ForTokenClassification")) {
            return Ok(None);
        }
        // Transformers leaves the table out when it is the default one.
        let Some(names) = self.get::<BTreeMap<usize, String>>("id2label")? else {
            return Ok(Some(vec!["LABEL_0".to_owned(), "LABEL_1".to_owned()]));
        };
        if names.is_empty() || !names.keys().copied().eq(0..names.len()) {
            bail!(self.problem("id2label", "does not number the tags from 0 without gaps"));
        }
        Ok(Some(names.into_values().collect()))
    }

    /// The configuration of a token classifier. Only listed keys carry over from this one, since
    /// others can hold the paths of the machine that wrote them.
    pub fn for_tagger(&self, architecture: &Architecture, tag_names: &[String]) -> Value {
        let (family, keys) = (architecture.family, Keys::of(architecture.family));
        let (_, model_type, class) = FAMILIES.iter().find(|known| known.0 == family).expect("all are listed");
        let numbered = || tag_names.iter().enumerate();
        let mut config = json!({
            "architectures": [format!("{class}ForTokenClassification")],
            "model_type": model_type,
            "dtype": "float32",
            keys.layers: architecture.layers,
            keys.width: architecture.width,
            keys.heads: architecture.heads,
            keys.feed_forward: architecture.feed_forward,
            keys.activation: activation_name(architecture.activation),
            keys.dropout: architecture.dropout.feed_forward,
            keys.attention_dropout: architecture.dropout.attention,
            "vocab_size": architecture.vocabulary,
            "max_position_embeddings": architecture.positions,
            "id2label": Value::from_iter(numbered().map(|(id, tag)| (id.to_string(), tag.as_str()))),
            "label2id": Value::from_iter(numbered().map(|(id, tag)| (tag.as_str(), id))),
        });
        let optional = [
            (keys.token_types, json!(architecture.token_types)),
            (keys.norm_epsilon, json!(architecture.norm_epsilon)),
            (keys.head_dropout, json!(architecture.dropout.head)),
            (keys.embedding_width, json!(architecture.embedding_width)),
        ];
        for (key, value) in optional {
            key.into_iter().for_each(|key| config[key] = value.clone());
        }
        for key in ["pad_token_id", "bos_token_id", "eos_token_id"] {
            if let Some(id) = self.values.get(key).filter(|id| id.is_u64()) {
                config[key] = id.clone();
            }
        }
        match family {
            Family::ModernBert => modern_bert::write(self, architecture, &mut config),
            Family::DebertaV2 => deberta::write(architecture, &mut config),
            _ => {}
        }
        config
    }
}

fn activation_name(activation: Activation) -> &'static str {
    ACTIVATIONS.iter().find(|known| known.0 == activation).expect("all are listed").1
}
