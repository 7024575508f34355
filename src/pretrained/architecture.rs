//! What differs among the models of the BERT family, and the parameters that they have.

/// Decides tensor names and what Transformers calls the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Bert,
    DistilBert,
    Roberta,
    XlmRoberta,
    MegatronBert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Gelu,
    /// GELU by its tanh approximation.
    GeluTanh,
    Relu,
}

/// Dropout rates, by place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dropout {
    pub embeddings: f64,
    /// On attention probabilities.
    pub attention: f64,
    /// On the attention block's output. DistilBERT has none.
    pub attention_output: f64,
    pub feed_forward: f64,
    pub head: f64,
}

impl Dropout {
    /// `rate` at every place where `family` has dropout.
    pub fn uniform(family: Family, rate: f64) -> Self {
        let attention_output = if family == Family::DistilBert { 0.0 } else { rate };
        Self { embeddings: rate, attention: rate, attention_output, feed_forward: rate, head: rate }
    }
}

/// The shape of an encoder.
#[derive(Clone, Debug, PartialEq)]
pub struct Architecture {
    pub family: Family,
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    pub feed_forward: usize,
    pub vocabulary: usize,
    /// Rows of the position table.
    pub positions: usize,
    /// The row of a text's first position: 2 in RoBERTa, otherwise 0.
    pub position_offset: usize,
    /// Rows of the token type table, of which only the first is read. DistilBERT has none.
    pub token_types: usize,
    pub norm_epsilon: f64,
    pub activation: Activation,
    pub dropout: Dropout,
}

/// A part of the tagger that has a weight, a bias, or both. Layers count from 0.
///
/// Every LayerNorm is named for the block whose output it reads. In a pre-LayerNorm model
/// `EmbeddingNorm` is therefore the one before the first attention, `FeedForwardNorm(n)` the one
/// before attention `n + 1`, and the last `FeedForwardNorm` the model's final one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    Words,
    Positions,
    TokenTypes,
    EmbeddingNorm,
    /// Query, key and value in one matrix, rows ordered [3, heads, width / heads].
    Qkv(usize),
    AttentionOutput(usize),
    AttentionNorm(usize),
    Expand(usize),
    Contract(usize),
    FeedForwardNorm(usize),
    Head,
}

/// One tensor of the tagger. Matrices are row-major, [outputs, inputs].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Weight(Module),
    Bias(Module),
}

impl Architecture {
    /// Whether the residual stream bypasses each LayerNorm.
    pub fn pre_norm(&self) -> bool {
        self.family == Family::MegatronBert
    }

    /// The most subtokens in one sequence, special tokens included.
    pub fn max_length(&self) -> usize {
        self.positions - self.position_offset
    }

    /// Refuses a tokenizer that has more ids than the word table has rows.
    pub fn check_vocabulary(&self, ids: usize) -> anyhow::Result<()> {
        anyhow::ensure!(
            ids <= self.vocabulary,
            "the tokenizer has {ids} subtokens, but the model has embeddings for {}",
            self.vocabulary
        );
        Ok(())
    }

    /// Every parameter with its shape, in the order of the forward pass, for a head of `tags` outputs.
    pub fn parameters(&self, tags: usize) -> Vec<(Parameter, Vec<usize>)> {
        let (width, inner) = (self.width, self.feed_forward);
        let tables = [
            (Module::Words, self.vocabulary),
            (Module::Positions, self.positions),
            (Module::TokenTypes, self.token_types),
        ];
        let tables = tables
            .into_iter()
            .filter(|(_, rows)| *rows > 0)
            .map(|(table, rows)| (Parameter::Weight(table), vec![rows, width]));
        let layers = (0..self.layers).flat_map(|layer| {
            [
                (Module::Qkv(layer), vec![3 * width, width]),
                (Module::AttentionOutput(layer), vec![width, width]),
                (Module::AttentionNorm(layer), vec![width]),
                (Module::Expand(layer), vec![inner, width]),
                (Module::Contract(layer), vec![width, inner]),
                (Module::FeedForwardNorm(layer), vec![width]),
            ]
        });
        let with_bias = [(Module::EmbeddingNorm, vec![width])]
            .into_iter()
            .chain(layers)
            .chain([(Module::Head, vec![tags, width])]);
        let pairs = with_bias.flat_map(|(module, shape)| {
            let bias = (Parameter::Bias(module), vec![shape[0]]);
            [(Parameter::Weight(module), shape), bias]
        });
        tables.chain(pairs).collect()
    }
}
