//! Times a few steps and sums on the job's own ranks, for the cost model.

use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::cost::{Link, Rates};
use crate::cluster::{Exchange, Group, Seat, watched};
use crate::manifest::Settings;
use crate::model::{Compute, Sequence, Tagger};
use crate::pretrained::{Architecture, PositionEncoding};
use crate::text::Tag;
use crate::torch::host;
use crate::train::{StepOptions, Stepper};

const TEXT: [u32; 32] = [0; _];

/// The shortest of three runs of `work`, after one that warms up. `work` must wait for its device.
fn seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    (0..3).try_fold(f64::INFINITY, |least, _| {
        let began = Instant::now();
        work().map(|()| least.min(began.elapsed().as_secs_f64()))
    })
}

/// This rank's rates on a few layers of `architecture`, with no links.
pub fn device_rates(architecture: &Architecture, settings: &Settings, device: Device) -> Result<Rates> {
    // Enough to keep the device busy for longer than it takes to set it going.
    let (layers, texts) = if device.is_cuda() { (4, 256) } else { (1, 8) };
    let mut architecture = Architecture { layers, vocabulary: 1, ..architecture.clone() };
    if let PositionEncoding::Rotary(kinds) = &mut architecture.position_encoding {
        *kinds = kinds.iter().copied().cycle().take(layers).collect();
    }
    let text = &TEXT[..TEXT.len().min(architecture.max_length())];
    let fill = |_, out: &mut [f32]| {
        out.iter_mut().enumerate().for_each(|(at, value)| *value = (at % 7) as f32 * 0.01 - 0.03);
        Ok(())
    };
    let tagger =
        Tagger::new(&architecture, 3, Compute::in_precision(device, settings.precision), |_| true, fill)?;
    let (weights, values) = (tagger.layout.matrices.len() as f64, tagger.layout.trainable() as f64);
    let (alone, settings) =
        (Exchange::new(Group::alone(), device)?, Settings { token_budget: None, ..settings.clone() });
    let mut stepper = Stepper::new(tagger, &settings, 100, &alone, StepOptions::default())?;
    let labelled = |ids| Sequence { ids, labels: vec![Some(Tag::OUTSIDE); ids.len()], targets: Vec::new() };
    let (few, many) = ([labelled(&text[..2])], vec![labelled(text); texts]);
    let mut passes = |sequences: &[Sequence]| {
        seconds(|| {
            stepper.find_gradients(0, sequences)?;
            watched(|| host::download(&stepper.gradients.loss()?).map(drop))
        })
    };
    let (short, long) = (passes(&few)?, passes(&many)?);
    let whole = seconds(|| watched(|| host::download(&stepper.step(0, &few)?).map(drop)))?;
    Ok(Rates {
        multiply: long / weights / (texts * text.len()) as f64,
        layer: short / layers as f64,
        update: (whole - short).max(0.0) / values,
        ..Rates::UNMEASURED
    })
}

/// The median of the ranks' `own` rates, with those of the links, rounded. Collective.
///
/// A rank that has no rates of its own takes no part.
pub fn job_rates(world: &Group, seats: &[Seat], own: Option<Rates>, device: Device) -> Result<Rates> {
    let all = world.gather(own)?;
    let median = |rate: fn(&Rates) -> f64| {
        let sorted = all.iter().flatten().map(rate).sorted_by(f64::total_cmp).collect_vec();
        sorted.get(sorted.len() / 2).copied().unwrap_or(rate(&Rates::UNMEASURED))
    };
    let usable = (0..world.size()).filter(|&rank| all[rank].is_some() && !seats[rank].shares_gpu);
    let hosts = usable.into_group_map_by(|&rank| seats[rank].host).into_values().sorted().collect_vec();
    let link = |ranks: Option<Vec<usize>>| {
        let ranks = ranks.filter(|ranks| ranks.contains(&world.rank()));
        let link = ranks.map(|ranks| link_rates(world.subgroup(&ranks), device)).transpose()?;
        anyhow::Ok(world.gather(link)?.into_iter().flatten().next())
    };
    let rates = Rates {
        multiply: median(|rates| rates.multiply),
        layer: median(|rates| rates.layer),
        update: median(|rates| rates.update),
        within: link(hosts.iter().find(|ranks| ranks.len() > 1).cloned())?,
        across: link(hosts.get(..2).map(<[_]>::concat))?,
    };
    Ok(rates.rounded())
}

/// Collective.
fn link_rates(group: Group, device: Device) -> Result<Link> {
    group.gather(())?;
    let (width, began) = (group.size(), Instant::now());
    let exchange = Exchange::new(group, device)?;
    let join = began.elapsed().as_secs_f64();
    let sum = |length: usize| {
        let values = Tensor::f_zeros([length as i64], (Kind::Float, device))?;
        seconds(|| {
            watched(|| {
                exchange.start_sum(values.shallow_clone())?;
                exchange.finish()?;
                Ok(values.f_double_value(&[0]).map(drop)?)
            })
        })
    };
    let (one, many) = (sum(1)?, sum(exchange.bucket_size)?);
    let value = (many - one).max(many / 2.0) / exchange.bucket_size as f64 / Link::sends(width);
    exchange.close()?;
    Ok(Link { join, latency: one / (width as f64).log2(), value })
}

/// One line for the log.
pub fn describe(rates: &Rates) -> String {
    let links = [(rates.within, "inside a host"), (rates.across, "between hosts")];
    let links =
        links.into_iter().filter_map(|(link, kind)| Some(format!(", {:.2} GB/s {kind}", 4e-9 / link?.value)));
    let (speed, least) = (6e-9 / rates.multiply, 1e3 * rates.layer);
    format!("measured {speed:.0} GFLOP/s, at least {least:.2} ms a layer{}", String::from_iter(links))
}
