//! How long a task should take on a group of some width.

use serde::{Deserialize, Serialize};

/// The size of a task.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    pub steps: f64,
    /// The texts of one step. More ranks than this would have nothing to do.
    pub texts: usize,
    /// The subtokens of one step.
    pub subtokens: f64,
    pub layers: f64,
    /// The weights that each subtoken is multiplied by.
    pub weights: f64,
    /// The values that a step sums over the group, and then updates.
    pub gradients: f64,
}

/// The seconds that things take on this job's ranks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rates {
    /// Both passes, for one weight and one subtoken.
    pub multiply: f64,
    /// Both passes of one layer, however few the subtokens. On a GPU this is the launching of kernels.
    pub layer: f64,
    /// The optimiser, for one value.
    pub update: f64,
    /// Between the ranks of a host, and between hosts. The schedule forms no group over a link that is unknown.
    pub within: Option<Link>,
    pub across: Option<Link>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    /// To form a group.
    pub join: f64,
    /// To sum one value.
    pub latency: f64,
    /// For a rank to send one more value.
    pub value: f64,
}

impl Link {
    pub const FREE: Self = Self { join: 0.0, latency: 0.0, value: 0.0 };

    /// How often each of `width` ranks sends each value to sum them, in a ring.
    pub fn sends(width: usize) -> f64 {
        2.0 * (width - 1) as f64 / width as f64
    }
}

impl Rates {
    /// About one core's. Enough to put tasks in order.
    pub const UNMEASURED: Self =
        Self { multiply: 1e-10, layer: 0.0, update: 0.0, within: None, across: None };

    /// Sums are counted in full, though a GPU hides some behind the backward pass: a doubtful gain is not taken.
    pub fn seconds(&self, load: &Load, width: usize, spans_hosts: bool) -> f64 {
        let link = if spans_hosts { self.across } else { self.within };
        let (link, ranks) = (link.filter(|_| width > 1).unwrap_or(Link::FREE), width as f64);
        let busiest = load.subtokens * load.texts.div_ceil(width) as f64 / load.texts as f64;
        let passes = f64::max(self.layer * load.layers, self.multiply * load.weights * busiest);
        let sums = link.latency * ranks.log2() + link.value * load.gradients * Link::sends(width);
        // Reading and saving a model go no faster with more ranks. This is a guess, at about 1 GB/s.
        let files = 1.0 + 1e-8 * load.gradients;
        files + link.join + load.steps * (passes + sums + self.update * load.gradients / ranks)
    }

    /// Each rate at the nearest power of √2, so that timing noise seldom changes a width.
    pub fn rounded(self) -> Self {
        let round = |rate: f64| ((2.0 * rate.log2()).round() / 2.0).exp2();
        let link = |link: Link| Link {
            join: round(link.join),
            latency: round(link.latency),
            value: round(link.value),
        };
        Self {
            multiply: round(self.multiply),
            layer: round(self.layer),
            update: round(self.update),
            within: self.within.map(link),
            across: self.across.map(link),
        }
    }
}
