//! What differs among the models of the BERT family, and the parameters that they have.

/// Decides tensor names and what Transformers calls the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Bert,
    DistilBert,
    Roberta,
    XlmRoberta,
    MegatronBert,
    Electra,
    ModernBert,
    /// DeBERTa-v3, which Transformers runs with the classes of v2.
    DebertaV2,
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

/// How attention learns where each subtoken stands.
#[derive(Clone, Debug, PartialEq)]
pub enum PositionEncoding {
    /// A row of [`Module::Positions`] is added to each embedding.
    Table,
    /// Queries and keys are rotated by their position. There is one entry for each layer.
    Rotary(Vec<Rotary>),
    /// DeBERTa's content-to-position and position-to-content scores, through each layer's own query and key
    /// matrices. Distances over half of `buckets` share rows on a log scale that ends at `max_distance`.
    Relative { buckets: usize, max_distance: usize },
}

/// The attention of one layer with rotary positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotary {
    /// The base of the wavelengths.
    pub theta: f64,
    /// The greatest distance attended to, inclusive, if the layer is local.
    pub window: Option<usize>,
}

/// The shape of an encoder.
#[derive(Clone, Debug, PartialEq)]
pub struct Architecture {
    pub family: Family,
    pub layers: usize,
    pub width: usize,
    /// The width of the embedding tables and their LayerNorm. If it is not `width`, a projection follows.
    pub embedding_width: usize,
    pub heads: usize,
    pub feed_forward: usize,
    /// Whether [`Module::Expand`] has two halves, of which the first is activated and multiplied by the second.
    pub gated: bool,
    /// Without them, only [`Module::Head`] has a bias.
    pub biases: bool,
    pub vocabulary: usize,
    pub position_encoding: PositionEncoding,
    /// How many positions the model knows, which is the rows of its position table if it has one.
    pub positions: usize,
    /// The row of a text's first position: 2 in RoBERTa, otherwise 0.
    pub position_offset: usize,
    /// Rows of the token type table, of which only the first is read. Some families have none.
    pub token_types: usize,
    pub norm_epsilon: f64,
    pub activation: Activation,
    /// If set, [`Module::HeadDense`], this and [`Module::HeadNorm`] come before the head's dropout.
    pub head_activation: Option<Activation>,
    pub dropout: Dropout,
}

/// A part of the tagger that has a weight, a bias, or both. Layers count from 0.
///
/// Every LayerNorm is named for the block whose output it reads. In a pre-LayerNorm model
/// `EmbeddingNorm` is therefore the one before the first attention, `FeedForwardNorm(n)` the one
/// before attention `n + 1`, and the last `FeedForwardNorm` the model's final one. ModernBERT's
/// `EmbeddingNorm` is also on the residual stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    Words,
    Positions,
    TokenTypes,
    /// DeBERTa's table of distances, which all layers share.
    RelativePositions,
    EmbeddingNorm,
    /// From the embeddings' width to the layers', after the embeddings' dropout.
    EmbeddingProjection,
    /// The LayerNorm on [`Self::RelativePositions`].
    RelativeNorm,
    /// Query, key and value in one matrix, rows ordered [3, heads, width / heads].
    Qkv(usize),
    AttentionOutput(usize),
    AttentionNorm(usize),
    Expand(usize),
    Contract(usize),
    FeedForwardNorm(usize),
    HeadDense,
    HeadNorm,
    Head,
}

impl Module {
    /// Whether this is a table of embeddings, which has no bias.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Words | Self::Positions | Self::TokenTypes | Self::RelativePositions)
    }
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
        matches!(self.family, Family::MegatronBert | Family::ModernBert)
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
        let with_bias = |(module, shape): (Module, Vec<usize>)| {
            let has_bias = module == Module::Head || self.biases && !module.is_table();
            let bias = has_bias.then(|| (Parameter::Bias(module), vec![shape[0]]));
            [(Parameter::Weight(module), shape)].into_iter().chain(bias)
        };
        self.modules(tags).into_iter().flat_map(with_bias).collect()
    }

    /// Every module with the shape of its weight.
    fn modules(&self, tags: usize) -> Vec<(Module, Vec<usize>)> {
        let (width, embedded, inner) = (self.width, self.embedding_width, self.feed_forward);
        let (positions, distances) = match self.position_encoding {
            PositionEncoding::Table => (self.positions, 0),
            PositionEncoding::Rotary(_) => (0, 0),
            PositionEncoding::Relative { buckets, .. } => (0, 2 * buckets),
        };
        let mut modules = vec![
            (Module::Words, vec![self.vocabulary, embedded]),
            (Module::Positions, vec![positions, embedded]),
            (Module::TokenTypes, vec![self.token_types, embedded]),
            (Module::RelativePositions, vec![distances, width]),
        ];
        modules.retain(|(_, shape)| shape[0] > 0);
        modules.push((Module::EmbeddingNorm, vec![embedded]));
        modules.extend((embedded != width).then(|| (Module::EmbeddingProjection, vec![width, embedded])));
        modules.extend((distances > 0).then(|| (Module::RelativeNorm, vec![width])));
        for layer in 0..self.layers {
            modules.extend([
                (Module::Qkv(layer), vec![3 * width, width]),
                (Module::AttentionOutput(layer), vec![width, width]),
                (Module::AttentionNorm(layer), vec![width]),
                (Module::Expand(layer), vec![if self.gated { 2 * inner } else { inner }, width]),
                (Module::Contract(layer), vec![width, inner]),
                (Module::FeedForwardNorm(layer), vec![width]),
            ]);
        }
        if self.head_activation.is_some() {
            modules.extend([(Module::HeadDense, vec![width, width]), (Module::HeadNorm, vec![width])]);
        }
        modules.push((Module::Head, vec![tags, width]));
        modules
    }
}
