//! Word probabilities as a safetensors file with a checksum.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::corpus::CharSpan;
use crate::digest::Digest;
use crate::text::WordProbabilities;

pub(super) fn encode(probabilities: &WordProbabilities) -> Result<Vec<u8>> {
    let WordProbabilities { tags, bounds, words, values, decoder } = probabilities;
    let edges: Vec<u32> = words.iter().flat_map(|word| [word.start, word.end]).collect();
    let parts: [&[u8]; 3] = [cast_slice(bounds), cast_slice(&edges), cast_slice(values)];
    let tensors = [
        ("bounds", TensorView::new(Dtype::U32, vec![bounds.len()], parts[0])?),
        ("words", TensorView::new(Dtype::U32, vec![words.len(), 2], parts[1])?),
        ("probabilities", TensorView::new(Dtype::F32, vec![words.len(), tags.count()], parts[2])?),
    ];
    let labels = serde_json::to_string(tags)?;
    let decoder = (!decoder.is_plain()).then(|| serde_json::to_string(decoder)).transpose()?;
    let checksum = checksum(&labels, decoder.as_ref(), parts).to_string();
    let metadata = [("checksum", Some(checksum)), ("labels", Some(labels)), ("decoder", decoder)];
    let metadata = metadata.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Ok(safetensors::serialize(tensors, Some(HashMap::from_iter(metadata)))?)
}

pub(super) fn decode(bytes: &[u8]) -> Result<WordProbabilities> {
    let (_, header) = SafeTensors::read_metadata(bytes)?;
    let entry = |key: &str| {
        header.metadata().as_ref().and_then(|all| all.get(key)).with_context(|| format!("no {key}"))
    };
    let file = SafeTensors::deserialize(bytes)?;
    let parts =
        [file.tensor("bounds")?.data(), file.tensor("words")?.data(), file.tensor("probabilities")?.data()];
    let decoder = entry("decoder").ok();
    ensure!(
        checksum(entry("labels")?, decoder, parts).as_str() == entry("checksum")?,
        "its checksum does not match"
    );
    let edges: Vec<[u32; 2]> = pod_collect_to_vec(parts[1]);
    Ok(WordProbabilities {
        tags: serde_json::from_str(entry("labels")?)?,
        bounds: pod_collect_to_vec(parts[0]),
        words: edges.into_iter().map(|[start, end]| CharSpan { start, end }).collect(),
        values: pod_collect_to_vec(parts[2]),
        decoder: decoder.map(|decoder| serde_json::from_str(decoder)).transpose()?.unwrap_or_default(),
    })
}

fn checksum(labels: &str, decoder: Option<&String>, parts: [&[u8]; 3]) -> Digest {
    Digest::of(&(labels.to_owned() + decoder.map_or("", String::as_str), parts.map(Digest::of_bytes)))
}
