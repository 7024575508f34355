//! How each family spells the keys that all share, and what they default to.

use crate::pretrained::Family;

/// The keys that a family spells in its own way, or lacks.
pub struct Keys {
    pub layers: &'static str,
    pub width: &'static str,
    pub heads: &'static str,
    pub feed_forward: &'static str,
    pub activation: &'static str,
    pub dropout: &'static str,
    pub attention_dropout: &'static str,
    pub head_dropout: Option<&'static str>,
    pub embedding_width: Option<&'static str>,
    pub token_types: Option<&'static str>,
    pub norm_epsilon: Option<&'static str>,
}

impl Keys {
    pub fn of(family: Family) -> Self {
        let bert = Self {
            layers: "num_hidden_layers",
            width: "hidden_size",
            heads: "num_attention_heads",
            feed_forward: "intermediate_size",
            activation: "hidden_act",
            dropout: "hidden_dropout_prob",
            attention_dropout: "attention_probs_dropout_prob",
            head_dropout: Some("classifier_dropout"),
            embedding_width: None,
            token_types: Some("type_vocab_size"),
            norm_epsilon: Some("layer_norm_eps"),
        };
        match family {
            Family::Bert | Family::Roberta | Family::XlmRoberta => bert,
            Family::MegatronBert | Family::DebertaV2 => Self { head_dropout: None, ..bert },
            Family::Electra => Self { embedding_width: Some("embedding_size"), ..bert },
            Family::ModernBert => Self {
                activation: "hidden_activation",
                dropout: "mlp_dropout",
                attention_dropout: "attention_dropout",
                token_types: None,
                norm_epsilon: Some("norm_eps"),
                ..bert
            },
            Family::DistilBert => Self {
                layers: "n_layers",
                width: "dim",
                heads: "n_heads",
                feed_forward: "hidden_dim",
                activation: "activation",
                dropout: "dropout",
                attention_dropout: "attention_dropout",
                head_dropout: None,
                embedding_width: None,
                token_types: None,
                norm_epsilon: None,
            },
        }
    }
}

/// What Transformers takes for a key that is left out.
pub struct Defaults {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub vocabulary: usize,
    pub positions: usize,
    pub token_types: usize,
    pub norm_epsilon: f64,
    pub dropout: f64,
}

impl Defaults {
    /// The width of an attention head, and of ELECTRA's embeddings.
    pub const HEAD_WIDTH: usize = 64;
    pub const EMBEDDING_WIDTH: usize = 128;

    pub fn of(family: Family) -> Self {
        let sized = |layers, width, vocabulary| Self {
            layers,
            width,
            feed_forward: 4 * width,
            vocabulary,
            positions: 512,
            token_types: 2,
            norm_epsilon: 1e-12,
            dropout: 0.1,
        };
        match family {
            Family::Bert | Family::XlmRoberta => sized(12, 768, 30522),
            Family::DistilBert => sized(6, 768, 30522),
            Family::Roberta => sized(12, 768, 50265),
            Family::MegatronBert => sized(24, 1024, 29056),
            Family::Electra => sized(12, 256, 30522),
            Family::DebertaV2 => Self { token_types: 0, norm_epsilon: 1e-7, ..sized(24, 1536, 128100) },
            Family::ModernBert => Self {
                feed_forward: 1152,
                positions: 8192,
                norm_epsilon: 1e-5,
                dropout: 0.0,
                ..sized(22, 768, 50368)
            },
        }
    }
}
