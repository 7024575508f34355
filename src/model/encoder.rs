//! The encoder and its head, as a sequence of the operations in `operations.rs`.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::pass::Pass;
use crate::pretrained::Module;

impl Pass<'_> {
    /// fp32 logits for each subtoken that has a label.
    pub fn forward(&mut self) -> Result<Tensor> {
        let mut hidden = self.embeddings()?;
        for layer in 0..self.tagger.architecture.layers {
            hidden = self.attention_block(layer, hidden)?;
            hidden = self.feed_forward_block(layer, hidden)?;
        }
        let hidden = self.dropout(hidden, self.masks.rates.head)?;
        let logits = self.linear(Module::Head, hidden)?;
        self.cast(logits, Kind::Float)
    }

    fn embeddings(&mut self) -> Result<Tensor> {
        let (sum, rate) = (self.embed()?, self.masks.rates.embeddings);
        let sum = self.cast(sum, self.tagger.compute.kind)?;
        if self.tagger.architecture.pre_norm() {
            let sum = self.dropout(sum, rate)?;
            return self.start_block(Module::EmbeddingNorm, sum);
        }
        let normed = self.layer_norm(Module::EmbeddingNorm, sum)?;
        let normed = self.dropout(normed, rate)?;
        Ok(self.keep_residual(normed))
    }

    fn attention_block(&mut self, layer: usize, hidden: Tensor) -> Result<Tensor> {
        self.report_gradients_down_to(Module::Qkv(layer));
        let qkv = self.linear(Module::Qkv(layer), hidden)?;
        let mut context = self.attend(qkv)?;
        if layer + 1 == self.tagger.architecture.layers {
            // Nothing mixes subtokens from here on, so only those with a label go further.
            context = self.select_labelled(context)?;
        }
        let output = self.linear(Module::AttentionOutput(layer), context)?;
        let output = self.dropout(output, self.masks.rates.attention_output)?;
        let sum = self.add_residual(output)?;
        self.start_block(Module::AttentionNorm(layer), sum)
    }

    fn feed_forward_block(&mut self, layer: usize, hidden: Tensor) -> Result<Tensor> {
        let activation = self.tagger.architecture.activation;
        let activated = self.linear_and_activate(Module::Expand(layer), activation, hidden)?;
        let output = self.linear(Module::Contract(layer), activated)?;
        let output = self.dropout(output, self.masks.rates.feed_forward)?;
        let sum = self.add_residual(output)?;
        self.start_block(Module::FeedForwardNorm(layer), sum)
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
