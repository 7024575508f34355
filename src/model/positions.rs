//! Positions that enter through attention: ModernBERT's rotations and DeBERTa's scores by distance.

use std::sync::Arc;

use anyhow::{Context, Result};
use tch::{Device, Kind, Tensor};

use super::pass::Pass;
use crate::pretrained::{Architecture, Module, Parameter, PositionEncoding};

/// Which row of the table of relative positions each distance reads.
pub(super) struct Distances {
    /// For each query's position minus a key's, in order, the row minus that of distance 0.
    offsets: Arc<[i64]>,
    on_device: Tensor,
    /// The row of distance 0, which has as many rows before it as from it on.
    middle: i64,
}

impl Distances {
    pub fn of(architecture: &Architecture, device: Device) -> Result<Option<Self>> {
        let PositionEncoding::Relative { buckets, max_distance } = architecture.position_encoding else {
            return Ok(None);
        };
        let (middle, exact, longest) = (buckets as i64, buckets as i64 / 2, architecture.max_length() as i64);
        // Transformers computes this in fp32, which decides the distances on a bucket's edge.
        let growth = |distance: i64| (distance as f32 / exact as f32).ln();
        let bucket = |distance: i64| match distance <= exact {
            true => distance,
            false => {
                exact
                    + (growth(distance) / growth(max_distance as i64 - 1) * (exact - 1) as f32).ceil() as i64
            }
        };
        let offset = |distance: i64| (distance.signum() * bucket(distance.abs())).clamp(-middle, middle - 1);
        // A padded batch can be up to twice as long as its texts.
        let most = 2 * longest.max(64);
        let offsets = Vec::from_iter((-most..=most).map(offset));
        Ok(Some(Self {
            on_device: Tensor::f_from_slice(&offsets)?.f_to_device(device)?,
            offsets: offsets.into(),
            middle,
        }))
    }

    pub fn share(&self) -> Self {
        Self { offsets: self.offsets.clone(), on_device: self.on_device.shallow_clone(), middle: self.middle }
    }

    /// Texts of up to `longest` subtokens read this many rows before the middle one, and as many from it on.
    pub fn reach(&self, longest: usize) -> i64 {
        (self.offsets[self.offsets.len() / 2 + longest] + 1).min(self.middle)
    }

    /// The offset of every distance, with that of 0 in the middle.
    pub fn on_host(&self) -> &[i64] {
        &self.offsets
    }

    /// The offsets of a tensor of distances.
    pub fn offsets(&self, distances: &Tensor) -> Result<Tensor> {
        Ok(self.on_device.f_take(&distances.f_add_scalar(self.offsets.len() as i64 / 2)?)?)
    }
}

/// The cosine and sine of each subtoken's angles, shaped to multiply the two halves of its queries and keys.
pub(super) struct Rotation {
    theta: f64,
    cosines: Tensor,
    /// Negative for the first half.
    sines: Tensor,
}

impl Pass<'_> {
    /// Rotates each query and key by its position.
    pub fn rotate(&mut self, theta: f64, qkv: Tensor) -> Result<Tensor> {
        let Architecture { width, heads, .. } = self.tagger.architecture;
        let (width, half) = (width as i64, (width / heads / 2) as i64);
        if !self.rotations.iter().any(|known| known.theta == theta) {
            let exponents = Tensor::f_arange(half, (Kind::Float, qkv.device()))?.f_div_scalar(half as f64)?;
            let speeds = Tensor::f_pow_scalar(theta, &exponents)?.f_reciprocal()?;
            let angles = self.inputs.positions.f_view([-1, 1, 1, 1])?.f_mul(&speeds)?;
            let sines =
                Tensor::f_cat(&[angles.f_sin()?.f_neg()?, angles.f_sin()?], 2)?.f_to_kind(qkv.kind())?;
            self.rotations.push(Rotation { theta, cosines: angles.f_cos()?.f_to_kind(qkv.kind())?, sines });
        }
        let rotation = self.rotations.iter().find(|known| known.theta == theta).expect("it was just added");
        let [cosines, sines] = [&rotation.cosines, &rotation.sines].map(Tensor::shallow_clone);
        let turn = move |qkv: Tensor, is_back: bool| {
            let mut halves = qkv.f_narrow(1, 0, 2 * width)?.f_unflatten(1, [-1, 2, half])?;
            let (swapped, sines) =
                (halves.f_flip(2)?, if is_back { sines.f_neg()? } else { sines.shallow_clone() });
            let _ = halves.f_mul_(&cosines)?.f_addcmul_(&swapped, &sines)?;
            anyhow::Ok(qkv)
        };
        let rotated = turn(qkv, false)?;
        self.record(move |_, gradient| turn(gradient, true));
        Ok(rotated)
    }

    /// The rows of the table of relative positions that this batch reads, normalised. It starts the tape.
    pub fn relative_positions(&mut self, distances: &Distances, longest: usize) -> Result<Tensor> {
        let (middle, reach) = (distances.middle, distances.reach(longest));
        let read = move |table: &Tensor| table.f_narrow(0, middle - reach, 2 * reach);
        self.record(move |backward, gradient| {
            let table = backward.gradient(Parameter::Weight(Module::RelativePositions));
            Ok(read(&table.context("the relative positions have no gradient")?)?.f_add_(&gradient)?)
        });
        let rows = self
            .cast(read(self.tagger.weight(Module::RelativePositions))?, self.tagger.compute.activations())?;
        let normed = self.layer_norm(Module::RelativeNorm, rows)?;
        self.record(|backward, _| {
            backward.grad_relative.take().context("no layer read the relative positions")
        });
        Ok(normed)
    }

    /// Puts the `relative` positions below the subtokens, so that the layer gives them queries and keys too.
    pub fn append_relative(&mut self, hidden: Tensor, relative: &Tensor) -> Result<Tensor> {
        let (rate, kernels) = (self.masks.rates.embeddings, self.tagger.compute.kernels);
        let (dropped, mask) = self.masks.drop(relative.shallow_clone(), rate, kernels)?;
        let sizes = [hidden.size()[0], relative.size()[0]];
        self.record(move |backward, gradient| {
            let own = mask.apply(&gradient.f_narrow(0, sizes[0], sizes[1])?)?;
            let sum = backward.grad_relative.take().map(|sum| sum.f_add(&own)).transpose()?;
            backward.grad_relative = sum.or(Some(own));
            Ok(gradient.f_narrow(0, 0, sizes[0])?)
        });
        Ok(Tensor::f_cat(&[hidden, dropped], 0)?)
    }

    /// Takes the relative positions' rows off `qkv`. Each subtoken gains its queries' scores against their keys,
    /// and then its keys' scores against their queries, head by head.
    pub fn score_distances(&mut self, qkv: Tensor) -> Result<Tensor> {
        let Architecture { width, heads, .. } = self.tagger.architecture;
        let (width, heads, count) = (width as i64, heads as i64, self.inputs.words.size()[0]);
        let rows = qkv.size()[0] - count;
        // Queries and then keys, as [2 × heads, rows, head width].
        let by_head = move |of: &Tensor, start: i64, rows: i64| {
            of.f_narrow(0, start, rows)?
                .f_narrow(1, 0, 2 * width)?
                .f_unflatten(1, [2 * heads, -1])?
                .f_transpose(0, 1)
        };
        let (own, opposite) = (by_head(&qkv, 0, count)?, by_head(&qkv, count, rows)?.f_roll(heads, 0)?);
        let scores = own.f_bmm(&opposite.f_transpose(1, 2)?)?.f_transpose(0, 1)?.f_flatten(1, 2)?;
        let output = Tensor::f_cat(&[qkv.f_narrow(0, 0, count)?, scores], 1)?;
        self.record(move |_, gradient| {
            let grad_scores = gradient.f_slice(1, 3 * width, None, 1)?.f_unflatten(1, [2 * heads, rows])?;
            let grad_scores = grad_scores.f_transpose(0, 1)?;
            let grad_qkv = gradient.f_narrow(1, 0, 3 * width)?.f_constant_pad_nd([0, 0, 0, rows])?;
            let _ = by_head(&grad_qkv, 0, count)?.f_add_(&grad_scores.f_bmm(&opposite)?)?;
            let grad_opposite = grad_scores.f_transpose(1, 2)?.f_bmm(&own)?;
            by_head(&grad_qkv, count, rows)?.f_copy_(&grad_opposite.f_roll(heads, 0)?)?;
            Ok(grad_qkv)
        });
        Ok(output)
    }
}
