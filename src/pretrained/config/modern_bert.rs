//! The keys of ModernBERT, as it was published and as Transformers 5 saves it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Config, LARGEST_SIZE, activation_name};
use crate::pretrained::{Architecture, Dropout, PositionEncoding, Rotary};

const BIASES: [&str; 4] = ["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"];

/// A kind of layer: its name in `layer_types` and `rope_parameters`, and the published key of its theta.
struct Kind {
    name: &'static str,
    theta: &'static str,
}

const GLOBAL: Kind = Kind { name: "full_attention", theta: "global_rope_theta" };
const LOCAL: Kind = Kind { name: "sliding_attention", theta: "local_rope_theta" };

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f64>,
    rope_type: Option<String>,
    /// The older name of `rope_type`.
    r#type: Option<String>,
}

pub fn read(config: &Config, shared: Architecture) -> Result<Architecture> {
    let biases = config.get(BIASES[0])?.unwrap_or(false);
    for key in BIASES {
        ensure!(
            config.get(key)?.unwrap_or(false) == biases,
            config
                .problem(key, format!("differs from `{}`; only all biases or none are supported", BIASES[0]))
        );
    }
    let head_width = shared.width / shared.heads;
    config.expect("head_dim", head_width, head_width)?;
    ensure!(
        head_width.is_multiple_of(2),
        config.problem("num_attention_heads", "leaves heads of an odd width, which cannot be rotated")
    );
    Ok(Architecture {
        gated: true,
        biases,
        position_encoding: PositionEncoding::Rotary(layers(config, shared.layers)?),
        head_activation: Some(config.activation("classifier_activation")?),
        dropout: Dropout {
            embeddings: config.rate("embedding_dropout", 0.0)?,
            attention_output: shared.dropout.attention,
            head: config.rate("classifier_dropout", 0.0)?,
            ..shared.dropout
        },
        ..shared
    })
}

fn layers(config: &Config, count: usize) -> Result<Vec<Rotary>> {
    let global = Rotary { theta: theta(config, &GLOBAL, 160_000.0)?, window: None };
    // In the published spelling, null stands for the global layers' theta.
    let shares_theta = config.values.get(LOCAL.theta) == Some(&Value::Null);
    let window = config.size("local_attention", 128)? / 2;
    let local = Rotary {
        theta: theta(config, &LOCAL, if shares_theta { global.theta } else { 10_000.0 })?,
        window: Some(config.within("sliding_window", window, 0..=LARGEST_SIZE)?),
    };
    let Some(names) = config.get::<Vec<String>>("layer_types")? else {
        let period = config.size("global_attn_every_n_layers", 3)?;
        return Ok((0..count).map(|layer| if layer % period == 0 { global } else { local }).collect());
    };
    ensure!(names.len() == count, config.problem("layer_types", format!("does not list {count} layers")));
    let layer = |name: &String| match name {
        _ if name == GLOBAL.name => Ok(global),
        _ if name == LOCAL.name => Ok(local),
        _ => bail!(config.problem("layer_types", format!("has `{name}`, which is not supported"))),
    };
    names.iter().map(layer).collect()
}

fn theta(config: &Config, kind: &Kind, default: f64) -> Result<f64> {
    let mut parameters: BTreeMap<String, Option<Rope>> = config.get("rope_parameters")?.unwrap_or_default();
    let mut theta = config.get(kind.theta)?.unwrap_or(default);
    let ropes = [
        ("rope_parameters", parameters.remove(kind.name).flatten()),
        ("rope_scaling", config.get("rope_scaling")?),
    ];
    for (key, rope) in ropes.into_iter().filter_map(|(key, rope)| Some((key, rope?))) {
        if let Some(scaling) = rope.rope_type.or(rope.r#type).filter(|name| name != "default") {
            bail!(config.problem(key, format!("asks for `{scaling}` scaling, which is not supported")));
        }
        theta = rope.rope_theta.unwrap_or(theta);
    }
    ensure!(theta >= 1.0, config.problem(kind.theta, format!("or its `rope_theta` is {theta}, below 1")));
    Ok(theta)
}

/// Writes the published spelling, which Transformers 4 and 5 both read, and `layer_types` beside it.
pub fn write(original: &Config, architecture: &Architecture, config: &mut Value) {
    let PositionEncoding::Rotary(layers) = &architecture.position_encoding else { return };
    let kind = |layer: &Rotary| if layer.window.is_some() { LOCAL } else { GLOBAL };
    for layer in layers {
        config[kind(layer).theta] = layer.theta.into();
        layer.window.into_iter().for_each(|window| config["local_attention"] = (2 * window).max(1).into());
    }
    config["layer_types"] = layers.iter().map(|layer| kind(layer).name).collect();
    let repeats = |period: &usize| {
        layers.iter().enumerate().all(|(at, layer)| layer.window.is_none() == (at % period == 0))
    };
    if let Some(period) = (1..=layers.len()).find(repeats) {
        config["global_attn_every_n_layers"] = period.into();
    }
    for key in BIASES {
        config[key] = architecture.biases.into();
    }
    config["classifier_activation"] = architecture.head_activation.map(activation_name).into();
    config["embedding_dropout"] = architecture.dropout.embeddings.into();
    // A null is kept, since the default ids are those of the published vocabulary.
    for key in ["pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"] {
        if let Some(id) = original.values.get(key).filter(|id| id.is_u64() || id.is_null()) {
            config[key] = id.clone();
        }
    }
}
