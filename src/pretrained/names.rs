//! What each parameter is called in a file of weights.

use super::tensor::{Tensor, Tensors};
use super::{Architecture, Family, Module, Parameter};

/// A way of naming tensors.
#[derive(Clone, Debug)]
pub enum Naming {
    /// The encoder's names have a prefix, except in a model saved without any head.
    Transformers { prefix: &'static str },
    /// Names as [`megatron_spelling`] gives them, with query, key and value in one matrix.
    Megatron(RowOrder),
}

/// How the rows of Megatron's fused matrix are nested, outermost first. The parts are query, key and value.
#[derive(Clone, Copy, Debug)]
pub enum RowOrder {
    PartsHeadsFeatures,
    HeadsFeaturesParts,
    HeadsPartsFeatures,
}

impl Naming {
    /// The naming of a token classifier.
    pub fn for_tagger(family: Family) -> Self {
        Self::Transformers { prefix: prefix(family) }
    }

    /// The naming in which Transformers saved `tensors`.
    pub fn detect(family: Family, tensors: &Tensors) -> Self {
        let prefixed = tensors.keys().any(|name| name.starts_with(prefix(family)));
        Self::Transformers { prefix: if prefixed { prefix(family) } else { "" } }
    }

    /// The tensors whose rows, one after another, make up `parameter` of shape `shape`, and their shapes.
    pub fn parts(
        &self,
        architecture: &Architecture,
        parameter: Parameter,
        shape: &[usize],
    ) -> Vec<(String, Vec<usize>)> {
        let (module, kind) = match parameter {
            Parameter::Weight(module) => (module, "weight"),
            Parameter::Bias(module) => (module, "bias"),
        };
        let is_in_head = matches!(module, Module::HeadDense | Module::HeadNorm | Module::Head);
        let (prefix, paths) = match self {
            Self::Transformers { .. } if is_in_head => ("", transformers(architecture, module)),
            Self::Transformers { prefix } => (*prefix, transformers(architecture, module)),
            Self::Megatron(_) => ("", vec![megatron(module, architecture.layers)]),
        };
        let shape = [&[shape[0] / paths.len()], &shape[1..]].concat();
        paths.iter().map(|path| (format!("{prefix}{path}.{kind}"), shape.clone())).collect()
    }

    /// A view of a part of `module` with its rows in the encoder's order.
    pub fn arrange(&self, architecture: &Architecture, module: Module, tensor: Tensor) -> Tensor {
        let (heads, features) = (architecture.heads, architecture.width / architecture.heads);
        match (self, module) {
            (Self::Megatron(RowOrder::HeadsFeaturesParts), Module::Qkv(_)) => {
                tensor.permute_rows([heads, features, 3], [2, 0, 1])
            }
            (Self::Megatron(RowOrder::HeadsPartsFeatures), Module::Qkv(_)) => {
                tensor.permute_rows([heads, 3, features], [1, 0, 2])
            }
            _ => tensor,
        }
    }
}

/// What models converted from TensorFlow call the tensor `name`, if that differs.
pub fn tensorflow_name(name: &str) -> Option<String> {
    let (path, kind) = name.rsplit_once(".LayerNorm.")?;
    Some(format!("{path}.LayerNorm.{}", if kind == "weight" { "gamma" } else { "beta" }))
}

fn prefix(family: Family) -> &'static str {
    match family {
        Family::Bert | Family::MegatronBert => "bert.",
        Family::DistilBert => "distilbert.",
        Family::Roberta | Family::XlmRoberta => "roberta.",
        Family::Electra => "electra.",
        Family::ModernBert => "model.",
        Family::DebertaV2 => "deberta.",
    }
}

fn transformers(architecture: &Architecture, module: Module) -> Vec<String> {
    if architecture.family == Family::ModernBert
        && let Some(path) = modern_bert(module, architecture.layers)
    {
        return vec![path];
    }
    let pre_norm = architecture.pre_norm();
    let within = |layer: usize, usual: &str, distilled: &str| match architecture.family {
        Family::DistilBert => format!("transformer.layer.{layer}.{distilled}"),
        _ => format!("encoder.layer.{layer}.{usual}"),
    };
    let path = match module {
        Module::Words => "embeddings.word_embeddings".to_owned(),
        Module::Positions => "embeddings.position_embeddings".to_owned(),
        Module::TokenTypes => "embeddings.token_type_embeddings".to_owned(),
        Module::EmbeddingNorm if pre_norm => "encoder.layer.0.attention.ln".to_owned(),
        Module::AttentionNorm(n) if pre_norm => format!("encoder.layer.{n}.ln"),
        Module::FeedForwardNorm(n) if pre_norm && n + 1 == architecture.layers => "encoder.ln".to_owned(),
        Module::FeedForwardNorm(n) if pre_norm => format!("encoder.layer.{}.attention.ln", n + 1),
        Module::EmbeddingNorm => "embeddings.LayerNorm".to_owned(),
        Module::EmbeddingProjection => "embeddings_project".to_owned(),
        Module::RelativePositions => "encoder.rel_embeddings".to_owned(),
        Module::RelativeNorm => "encoder.LayerNorm".to_owned(),
        Module::Qkv(n) => {
            let suffix = if architecture.family == Family::DebertaV2 { "_proj" } else { "" };
            return vec![
                within(n, "attention.self.query", "attention.q_lin") + suffix,
                within(n, "attention.self.key", "attention.k_lin") + suffix,
                within(n, "attention.self.value", "attention.v_lin") + suffix,
            ];
        }
        Module::AttentionOutput(n) => within(n, "attention.output.dense", "attention.out_lin"),
        Module::AttentionNorm(n) => within(n, "attention.output.LayerNorm", "sa_layer_norm"),
        Module::Expand(n) => within(n, "intermediate.dense", "ffn.lin1"),
        Module::Contract(n) => within(n, "output.dense", "ffn.lin2"),
        Module::FeedForwardNorm(n) => within(n, "output.LayerNorm", "output_layer_norm"),
        Module::HeadDense => "head.dense".to_owned(),
        Module::HeadNorm => "head.norm".to_owned(),
        Module::Head => "classifier".to_owned(),
    };
    vec![path]
}

/// ModernBERT's name for a module of its encoder.
fn modern_bert(module: Module, layers: usize) -> Option<String> {
    Some(match module {
        Module::Words => "embeddings.tok_embeddings".to_owned(),
        Module::EmbeddingNorm => "embeddings.norm".to_owned(),
        Module::Qkv(n) => format!("layers.{n}.attn.Wqkv"),
        Module::AttentionOutput(n) => format!("layers.{n}.attn.Wo"),
        Module::AttentionNorm(n) => format!("layers.{n}.mlp_norm"),
        Module::Expand(n) => format!("layers.{n}.mlp.Wi"),
        Module::Contract(n) => format!("layers.{n}.mlp.Wo"),
        Module::FeedForwardNorm(n) if n + 1 == layers => "final_norm".to_owned(),
        Module::FeedForwardNorm(n) => format!("layers.{}.attn_norm", n + 1),
        _ => return None,
    })
}

/// One spelling for the names that the versions of Megatron-LM and NeMo give an encoder's tensor.
pub fn megatron_spelling(name: &str) -> Option<String> {
    let (_, name) = name.split_once("language_model.")?;
    let name = name.strip_prefix("transformer.").map_or(name.to_owned(), |rest| format!("encoder.{rest}"));
    let spellings = [
        (".attention.", ".self_attention."),
        (".input_norm.", ".input_layernorm."),
        (".post_attention_norm.", ".post_attention_layernorm."),
        (".final_norm.", ".final_layernorm."),
    ];
    Some(spellings.iter().fold(name, |name, (other, usual)| name.replace(other, usual)))
}

/// The layer to which a tensor belongs.
pub fn megatron_layer(name: &str) -> Option<usize> {
    name.strip_prefix("encoder.layers.")?.split('.').next()?.parse().ok()
}

pub fn megatron(module: Module, layers: usize) -> String {
    match module {
        Module::Words => "embedding.word_embeddings".to_owned(),
        Module::Positions => "embedding.position_embeddings".to_owned(),
        Module::TokenTypes => "embedding.tokentype_embeddings".to_owned(),
        Module::EmbeddingNorm => "encoder.layers.0.input_layernorm".to_owned(),
        Module::Qkv(n) => format!("encoder.layers.{n}.self_attention.query_key_value"),
        Module::AttentionOutput(n) => format!("encoder.layers.{n}.self_attention.dense"),
        Module::AttentionNorm(n) => format!("encoder.layers.{n}.post_attention_layernorm"),
        Module::Expand(n) => format!("encoder.layers.{n}.mlp.dense_h_to_4h"),
        Module::Contract(n) => format!("encoder.layers.{n}.mlp.dense_4h_to_h"),
        Module::FeedForwardNorm(n) if n + 1 == layers => "encoder.final_layernorm".to_owned(),
        Module::FeedForwardNorm(n) => format!("encoder.layers.{}.input_layernorm", n + 1),
        Module::Head => "classifier".to_owned(),
        other => unreachable!("Megatron-BERT has no {other:?}"),
    }
}
