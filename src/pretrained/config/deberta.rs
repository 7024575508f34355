//! The keys of DeBERTa. Of all that Transformers' `deberta-v2` can be, only DeBERTa-v3 is computed.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{Config, LARGEST_SIZE};
use crate::pretrained::{Architecture, PositionEncoding};

/// Each switch, with Transformers' default for it. DeBERTa-v3 has the opposite.
const SWITCHES: [(&str, bool); 3] =
    [("relative_attention", false), ("share_att_key", false), ("position_biased_input", true)];
const SCORES: [&str; 2] = ["p2c", "c2p"];
const NORM: &str = "layer_norm";

pub fn read(config: &Config, shared: Architecture) -> Result<Architecture> {
    for (key, default) in SWITCHES {
        config.expect(key, default, !default)?;
    }
    config.expect("norm_rel_ebd", "none".to_owned(), NORM.to_owned())?;
    config.expect("conv_kernel_size", 0, 0)?;
    for (key, size) in
        [("embedding_size", shared.width), ("attention_head_size", shared.width / shared.heads)]
    {
        config.expect(key, size, size)?;
    }
    // The published files have "p2c|c2p", and Transformers saves a list.
    let scores = match config.get::<String>("pos_att_type") {
        Ok(text) => text.unwrap_or_default().split('|').map(|name| name.trim().to_lowercase()).collect(),
        Err(_) => config.get::<Vec<String>>("pos_att_type")?.unwrap_or_default(),
    };
    ensure!(
        scores.iter().map(String::as_str).sorted().eq(SCORES.into_iter().sorted()),
        config.problem("pos_att_type", "is not `p2c|c2p`, the only one that is supported")
    );

    let largest = LARGEST_SIZE as i64;
    let buckets = config.within("position_buckets", -1, 2..=largest)? as usize;
    let max_distance = match config.within("max_relative_positions", -1, -1..=largest)? {
        ..1 => shared.positions,
        distance => distance as usize,
    };
    // The log scale runs from half of the buckets to one less than `max_distance`.
    let exact = buckets / 2;
    ensure!(
        max_distance - 1 > exact || shared.positions - 1 <= exact,
        config.problem("max_relative_positions", "is too small for `position_buckets`")
    );
    Ok(Architecture { position_encoding: PositionEncoding::Relative { buckets, max_distance }, ..shared })
}

pub fn write(architecture: &Architecture, config: &mut Value) {
    let PositionEncoding::Relative { buckets, max_distance } = architecture.position_encoding else { return };
    for (key, default) in SWITCHES {
        config[key] = (!default).into();
    }
    config["norm_rel_ebd"] = NORM.into();
    config["pos_att_type"] = SCORES.as_slice().into();
    config["position_buckets"] = buckets.into();
    config["max_relative_positions"] = max_distance.into();
}
