//! The encoder and its head, as a sequence of the operations in `operations.rs`, `linear.rs` and `positions.rs`.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Kernels;
use super::pass::Pass;
use crate::pretrained::{Family, Module, PositionEncoding};

impl Pass<'_> {
    /// fp32 logits for each subtoken that has a label.
    pub fn forward(&mut self, longest: usize) -> Result<Tensor> {
        let (architecture, distances) = (&self.tagger.architecture, self.tagger.distances.as_ref());
        let relative = distances.map(|distances| self.relative_positions(distances, longest)).transpose()?;
        let mut hidden = self.embeddings()?;
        for layer in 0..architecture.layers {
            hidden = self.attention_block(layer, hidden, relative.as_ref())?;
            hidden = self.feed_forward_block(layer, hidden)?;
        }
        if let Some(activation) = architecture.head_activation {
            hidden = self.linear(Module::HeadDense, hidden)?;
            hidden = self.activate(activation, hidden)?;
            hidden = self.layer_norm(Module::HeadNorm, hidden)?;
        }
        let hidden = self.dropout(hidden, self.masks.rates.head)?;
        let logits = self.linear(Module::Head, hidden)?;
        self.cast(logits, Kind::Float)
    }

    fn embeddings(&mut self) -> Result<Tensor> {
        let (sum, rate, architecture) =
            (self.embed()?, self.masks.rates.embeddings, &self.tagger.architecture);
        let sum = self.cast(sum, self.tagger.compute.activations())?;
        if architecture.family == Family::MegatronBert {
            let sum = self.dropout(sum, rate)?;
            return self.start_block(Module::EmbeddingNorm, sum);
        }
        let normed = self.layer_norm(Module::EmbeddingNorm, sum)?;
        let mut hidden = self.dropout(normed, rate)?;
        if architecture.embedding_width != architecture.width {
            hidden = self.linear(Module::EmbeddingProjection, hidden)?;
        }
        Ok(self.keep_residual(hidden))
    }

    fn attention_block(
        &mut self,
        layer: usize,
        mut hidden: Tensor,
        relative: Option<&Tensor>,
    ) -> Result<Tensor> {
        self.report_gradients_down_to(Module::Qkv(layer));
        if let Some(relative) = relative {
            hidden = self.append_relative(hidden, relative)?;
        }
        let qkv = self.linear(Module::Qkv(layer), hidden)?;
        let (qkv, window) = match &self.tagger.architecture.position_encoding {
            PositionEncoding::Table => (qkv, None),
            PositionEncoding::Rotary(layers) => {
                (self.rotate(layers[layer].theta, qkv)?, layers[layer].window)
            }
            PositionEncoding::Relative { .. } => (self.score_distances(qkv)?, None),
        };
        let mut context = self.attend(qkv, window)?;
        if layer + 1 == self.tagger.architecture.layers {
            // Nothing mixes subtokens from here on, so only those with a label go further.
            context = self.select_labelled(context)?;
        }
        let output = self.linear(Module::AttentionOutput(layer), context)?;
        self.end_block(Module::AttentionNorm(layer), output, self.masks.rates.attention_output)
    }

    fn feed_forward_block(&mut self, layer: usize, hidden: Tensor) -> Result<Tensor> {
        let (architecture, rate) = (&self.tagger.architecture, self.masks.rates.feed_forward);
        let (modules, norm) =
            ([Module::Expand(layer), Module::Contract(layer)], Module::FeedForwardNorm(layer));
        if !architecture.gated {
            let output = self.feed_forward(modules, architecture.activation, hidden)?;
            return self.end_block(norm, output, rate);
        }
        let halves = self.linear(modules[0], hidden)?;
        let gated = self.gate(architecture.activation, halves)?;
        let gated = self.dropout(gated, rate)?;
        let output = self.linear(modules[1], gated)?;
        self.end_block(norm, output, 0.0)
    }

    /// Adds a block's `output`, after dropout, to the residual, and starts the next block.
    fn end_block(&mut self, norm: Module, output: Tensor, rate: f64) -> Result<Tensor> {
        if self.tagger.compute.kernels == Kernels::Native {
            return self.end_block_natively(norm, output, rate);
        }
        let output = self.dropout(output, rate)?;
        let sum = self.add_residual(output)?;
        self.start_block(norm, sum)
    }

    /// The next block's input. Its residual is taken before `norm` in a pre-norm model, and after in others.
    fn start_block(&mut self, norm: Module, hidden: Tensor) -> Result<Tensor> {
        if self.tagger.architecture.pre_norm() {
            let hidden = self.keep_residual(hidden);
            return self.layer_norm(norm, hidden);
        }
        let normed = self.layer_norm(norm, hidden)?;
        Ok(self.keep_residual(normed))
    }
}
