//! Several models' word probabilities made into one set of mentions, and the search for weights.

mod mean;
mod screen;
mod search;
mod threshold;
mod vote;

use anyhow::{Result, ensure};

use crate::corpus::Mention;
use crate::manifest::Method;
use crate::text::WordProbabilities;
pub use mean::blend;
pub use screen::{passes, screen_threshold};
pub use search::{Found, PARTS, cross_validation_parts, search, trials};
pub use threshold::{choose_threshold, strict_f1};

/// Each text's mentions, each with a confidence from 0 to 1.
pub type Predictions = Vec<Vec<(Mention, f32)>>;

/// What `members` predict together. Tables, submissions and exported ensembles all come from here.
///
/// Only the ratios of the weights matter, and a zero drops its member. A mean's confidence is the
/// mean probability of a mention's tags; a vote's is the share of the weight that predicts it.
pub fn combine(method: Method, members: &[(f64, &WordProbabilities)]) -> Result<Predictions> {
    ensure!(
        members.iter().all(|(weight, _)| weight.is_finite() && *weight >= 0.0),
        "weights must be 0 or more"
    );
    let members: Vec<_> = members.iter().copied().filter(|(weight, _)| *weight > 0.0).collect();
    ensure!(!members.is_empty(), "an ensemble needs a member whose weight is above 0");
    let texts = members[0].1.texts();
    ensure!(
        members.iter().all(|(_, member)| member.texts() == texts),
        "members predicted on different texts"
    );
    match method {
        Method::Weighted | Method::Mean => mean::mean(&members),
        Method::Vote => Ok(vote::vote(&members)),
    }
}

/// `predictions` without their confidences.
pub fn mentions(predictions: Predictions) -> Vec<Vec<Mention>> {
    predictions.into_iter().map(|text| text.into_iter().map(|(mention, _)| mention).collect()).collect()
}
