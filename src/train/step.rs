//! One optimiser step. Nothing in it waits for a GPU, so the host prepares and copies the next
//! batch while this one runs.

use std::collections::hash_map::Entry;

use anyhow::Result;
use foldhash::HashMap;
use tch::Tensor;

use super::examples::shard;
use super::graphs::Graphs;
use crate::cluster::{Buckets, Exchange, watched};
use crate::digest::stream;
use crate::manifest::Settings;
use crate::model::{Batch, DropoutMasks, Gradients, Inputs, Layout, Sequence, Shape, Tagger, cut_to_budget};
use crate::optim::{LearningRates, Optimiser};
use crate::pretrained::{Architecture, Dropout};
use crate::torch;

/// How steps are computed, where that changes no result beyond rounding and dropout draws.
#[derive(Clone, Copy, Debug, Default)]
pub struct StepOptions {
    /// Pads batches to a few shapes, and on a GPU replays each shape's work as a graph.
    pub graphs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    Backward { shape: Shape, accumulate: bool },
    Update,
}

/// A tagger in training.
pub struct Stepper<'a> {
    // Graphs point into the other fields' memory, so they are dropped first.
    graphs: Option<Graphs<Work>>,
    /// The inputs of each shape, if batches are padded to a few.
    shapes: Option<HashMap<Shape, Inputs>>,
    pub tagger: Tagger,
    pub optimiser: Optimiser,
    pub gradients: Gradients,
    exchange: &'a Exchange,
    rates: LearningRates,
    dropout: Dropout,
    seed: u64,
    token_budget: usize,
}

impl<'a> Stepper<'a> {
    pub fn new(
        tagger: Tagger,
        settings: &Settings,
        steps: usize,
        exchange: &'a Exchange,
        options: StepOptions,
    ) -> Result<Self> {
        let Architecture { family, dropout, .. } = tagger.architecture;
        let mut dropout = settings.dropout.map_or(dropout, |rate| Dropout::uniform(family, rate));
        dropout.head = settings.head_dropout.unwrap_or(dropout.head);
        Ok(Self {
            graphs: (options.graphs && tagger.compute.device.is_cuda()).then(Graphs::new),
            shapes: options.graphs.then(HashMap::default),
            optimiser: Optimiser::new(&tagger, settings)?,
            gradients: Gradients::new(&tagger)?,
            exchange,
            rates: LearningRates::new(settings, steps),
            dropout,
            seed: settings.seed,
            token_budget: settings.token_budget.unwrap_or(tagger.compute.token_budget()),
            tagger,
        })
    }

    /// Trains on the group's whole batch, and returns its loss. Collective.
    pub fn step(&mut self, step: usize, sequences: &[Sequence]) -> Result<Tensor> {
        self.find_gradients(step, sequences)?;
        watched(|| {
            self.optimiser.prepare(step, self.rates.at(step))?;
            let update = || self.optimiser.update(&self.tagger, &self.gradients);
            self.graphs.as_mut().map_or_else(update, |graphs| graphs.run(Work::Update, update))?;
            Ok(self.gradients.loss()?.f_add_scalar(0.0)?)
        })
    }

    /// Sets the gradients to those of the mean loss over the whole batch's labels. Collective.
    pub fn find_gradients(&mut self, step: usize, sequences: &[Sequence]) -> Result<()> {
        let labels = sequences.iter().flat_map(|sequence| &sequence.labels).flatten().count();
        let own = shard(sequences, self.exchange.group.rank(), self.exchange.group.size());
        let length = self.gradients.with_loss().numel();
        let mut buckets = self.exchange.buckets(length);
        while let Err(error) = self.accumulate(step, &own, labels, &mut buckets) {
            // Once a bucket is on its way, this rank cannot start again without the others.
            let may_restart = self.exchange.group.size() == 1 || !buckets.any_sent();
            match smaller_budget(self.token_budget, &own) {
                Some(budget) if may_restart && torch::is_out_of_memory(&error) => self.token_budget = budget,
                _ => return Err(error),
            }
            tracing::warn!(
                "out of memory; taking {} subtokens at a time, with the same batch size",
                self.token_budget
            );
            self.graphs = self.graphs.take().map(|_| Graphs::new());
            if self.tagger.compute.device.is_cuda() {
                torch::cuda::empty_cache()?;
            }
        }
        watched(|| {
            send(self.exchange, &self.gradients, &mut buckets, length)?;
            self.exchange.finish()
        })
    }

    /// Goes through this rank's sequences a budget's worth at a time. During the last, buckets of
    /// finished gradients go to the group while the backward pass continues.
    fn accumulate(
        &mut self,
        step: usize,
        own: &[&Sequence],
        labels: usize,
        buckets: &mut Buckets,
    ) -> Result<()> {
        let Self { tagger, gradients, exchange, .. } = self;
        if own.is_empty() {
            let _ = gradients.with_loss().shallow_clone().f_zero_()?;
        }
        let parts = cut_to_budget(own, |sequence| sequence.ids.len(), self.token_budget);
        for (part, sequences) in parts.iter().enumerate() {
            let batch = Batch::of(sequences.iter().copied());
            let random = stream(("dropout", self.seed, step, exchange.group.rank(), part));
            let masks = &mut DropoutMasks::new(self.dropout, random);
            let (accumulate, is_last) = (part > 0, part + 1 == parts.len());
            watched(|| {
                let Some(shapes) = &mut self.shapes else {
                    let mut finished =
                        |ready| if is_last { send(exchange, gradients, buckets, ready) } else { Ok(()) };
                    let inputs = Inputs::of(tagger, &batch, labels)?;
                    return tagger.backward(&inputs, masks, gradients, accumulate, &mut finished);
                };
                let shape = batch.bucket_shape(tagger.compute.kernels);
                let inputs = match shapes.entry(shape) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Inputs::new(tagger, shape)?),
                };
                inputs.load(tagger, &batch, labels)?;
                let mut backward = || tagger.backward(inputs, masks, gradients, accumulate, &mut |_| Ok(()));
                match &mut self.graphs {
                    Some(graphs) => graphs.run(Work::Backward { shape, accumulate }, backward),
                    None => backward(),
                }
            })?;
        }
        Ok(())
    }
}

/// Starts to sum the buckets within the first `ready` values.
fn send(exchange: &Exchange, gradients: &Gradients, buckets: &mut Buckets, ready: usize) -> Result<()> {
    while let Some(bucket) = buckets.take(ready) {
        exchange.start_sum(Layout::part(gradients.with_loss(), bucket)?)?;
    }
    Ok(())
}

/// Half of what was taken at once, unless that was already one sequence at a time.
fn smaller_budget(budget: usize, own: &[&Sequence]) -> Option<usize> {
    let parts = cut_to_budget(own, |sequence| sequence.ids.len(), budget);
    let subtokens = |part: &&[&Sequence]| part.iter().map(|sequence| sequence.ids.len()).sum::<usize>();
    parts.iter().filter(|part| part.len() > 1).map(subtokens).max().map(|most| most / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_halves_until_sequences_go_one_at_a_time() {
        let ids = [0; 100];
        let sequences =
            [100, 60, 20, 20].map(|length| Sequence { ids: &ids[..length], ..Sequence::default() });
        let own = Vec::from_iter(&sequences);
        let budgets: Vec<usize> =
            std::iter::successors(Some(8192), |&budget| smaller_budget(budget, &own)).collect();
        assert_eq!(budgets, [8192, 100, 50, 20]);
    }
}
