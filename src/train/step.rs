//! One optimiser step. Nothing in it waits for a GPU, so the host prepares and copies the next
//! batch while this one runs.

use std::collections::hash_map::Entry;

use anyhow::Result;
use foldhash::HashMap;
use tch::Tensor;

use super::examples::shard;
use super::graphs::Graphs;
use crate::cluster::{Buckets, Exchange, Shards, watched};
use crate::digest::stream;
use crate::manifest::Settings;
use crate::model::{
    Batch, DropoutMasks, Gradients, Inputs, Layout, Sequence, Shape, Tagger, cut_to_budget, smaller_budget,
};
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
    Norm,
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
    /// Only the matrices are divided. They are most of the work, and can travel in 16 bits.
    shards: Shards,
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
        let (shards, gradients) = (exchange.shards(tagger.layout.matrices.end), Gradients::new(&tagger)?);
        let token_budget = settings.token_budget.unwrap_or(tagger.compute.token_budget());
        tagger.token_budget.set(token_budget);
        Ok(Self {
            graphs: (options.graphs && tagger.compute.device.is_cuda()).then(Graphs::new),
            shapes: options.graphs.then(HashMap::default),
            optimiser: Optimiser::new(&tagger, &gradients, settings, &shards)?,
            gradients,
            exchange,
            shards,
            rates: LearningRates::new(settings, steps),
            dropout,
            seed: settings.seed,
            token_budget,
            tagger,
        })
    }

    /// Trains on the group's whole batch, and returns its loss. Collective.
    pub fn step(&mut self, step: usize, sequences: &[Sequence]) -> Result<Tensor> {
        self.find_gradients(step, sequences)?;
        let Self { graphs, tagger, optimiser, gradients, exchange, shards, rates, .. } = self;
        let mut run = |key, work: &dyn Fn() -> Result<()>| {
            graphs.as_mut().map_or_else(work, |graphs| graphs.run(key, work))
        };
        watched(|| {
            optimiser.prepare(step, rates.at(step))?;
            if let Some(squared_norm) = &optimiser.squared_norm {
                run(Work::Norm, &|| optimiser.measure(gradients))?;
                exchange.start_sum(squared_norm.shallow_clone())?;
                exchange.finish()?;
            }
            run(Work::Update, &|| optimiser.update(tagger, gradients))?;
            exchange.all_gather(shards, tagger.working())?;
            Ok(gradients.loss()?.f_add_scalar(0.0)?)
        })
    }

    /// Brings every rank's master weights up to date, which a step does only in fp32. Collective.
    pub fn gather_weights(&self) -> Result<()> {
        watched(|| self.exchange.all_gather(&self.shards, self.tagger.master()))
    }

    /// The same for the moments too, so that any rank can save state that suits any width. Collective.
    pub fn gather_state(&self) -> Result<()> {
        self.gather_weights()?;
        let mut moments = self.optimiser.moments().iter();
        watched(|| moments.try_for_each(|moment| self.exchange.all_gather(&self.shards, moment)))
    }

    /// A copy of all that [`Self::find_gradients`] found, without loss scaling. Collective.
    pub fn gather_gradients(&self) -> Result<Tensor> {
        let values = self.gradients.values()?;
        self.exchange.all_gather(&self.shards, &values)?;
        Ok(self
            .gradients
            .scale
            .as_ref()
            .map_or_else(|| values.f_add_scalar(0.0), |scale| values.f_div(scale))?)
    }

    /// Sets the gradients that this rank holds to those of the mean loss over the whole batch's labels. Collective.
    pub fn find_gradients(&mut self, step: usize, sequences: &[Sequence]) -> Result<()> {
        let labels = sequences.iter().flat_map(|sequence| &sequence.labels).flatten().count();
        let own = shard(sequences, self.exchange.group.rank(), self.exchange.group.size());
        let length = self.gradients.with_loss().numel();
        let mut buckets = self.shards.buckets(length);
        while let Err(error) = self.accumulate(step, &own, labels, &mut buckets) {
            // Once a bucket is on its way, this rank cannot start again without the others.
            let may_restart = self.exchange.group.size() == 1 || !buckets.any_sent();
            match smaller_budget(&own, |sequence| sequence.ids.len(), self.token_budget) {
                Some(budget) if may_restart && torch::is_out_of_memory(&error) => self.token_budget = budget,
                _ => return Err(error),
            }
            tracing::warn!(
                "out of memory; taking {} subtokens at a time, with the same batch size",
                self.token_budget
            );
            self.graphs = self.graphs.take().map(|_| Graphs::new());
            torch::cuda::release_memory(self.tagger.compute.device)?;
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
    while let Some((collective, bucket)) = buckets.take(ready) {
        exchange.start(collective, Layout::part(gradients.with_loss(), bucket)?)?;
    }
    Ok(())
}
