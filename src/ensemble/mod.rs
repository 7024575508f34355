//! Ensembles: several models' word probabilities made into one set of mentions, and the search for weights.

mod mean;
mod screen;
mod search;
mod threshold;
mod vote;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::corpus::Mention;
use crate::manifest::Method;
use crate::text::{TagSet, WordProbabilities};
pub use screen::{passed, screen_threshold};
pub use search::{Found, PARTS, cross_validation_parts, search, search_from, trials};
pub use threshold::{choose_threshold, strict_f1, thresholds};

/// Each text's mentions, each with a confidence from 0 to 1.
pub type Predictions = Vec<Vec<(Mention, f32)>>;

/// Whatever finds mentions: an ensemble, a cascade, or one run as an ensemble of one.
///
/// A model `M` may be a run in the store, a folder of an export, or a tagger in memory.
/// An export's `medspan.json` holds these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ensemble<M> {
    pub method: Method,
    pub members: Vec<Member<M>>,
    /// The least probability of a mention, in place of the members' own thresholds.
    pub threshold: Option<f32>,
    /// A cascade's first model. The members read only the texts that it passes on.
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub screen: Option<M>,
    /// The screen passes a text on if some word has this probability of being in a mention.
    #[serde(default)]
    pub screen_threshold: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member<M> {
    #[serde(rename = "folder")]
    pub model: M,
    /// Only the ratios of weights matter, and a zero drops its member.
    pub weight: f64,
}

impl<M> Ensemble<M> {
    pub fn new(method: Method, members: impl IntoIterator<Item = (f64, M)>) -> Self {
        let members = members.into_iter().map(|(weight, model)| Member { model, weight }).collect();
        Self { method, members, threshold: None, screen: None, screen_threshold: 0.0 }
    }

    /// The plain mean of `models`.
    pub fn mean(models: impl IntoIterator<Item = M>) -> Self {
        Self::new(Method::Mean, models.into_iter().map(|model| (1.0, model)))
    }

    /// The same rules, for other members and another screen.
    pub fn with<N>(&self, members: impl IntoIterator<Item = (f64, N)>, screen: Option<N>) -> Ensemble<N> {
        let Self { method, threshold, screen_threshold, .. } = *self;
        Ensemble { threshold, screen, screen_threshold, ..Ensemble::new(method, members) }
    }

    /// The members whose weight is above zero.
    pub fn weighted(&self) -> impl Iterator<Item = (f64, &M)> + Clone {
        self.members.iter().filter(|member| member.weight > 0.0).map(|member| (member.weight, &member.model))
    }

    /// Those members, and any screen.
    pub fn models(&self) -> impl Iterator<Item = &M> + Clone {
        self.weighted().map(|(_, model)| model).chain(&self.screen)
    }

    /// Converts each of [`Self::models`], as from a folder to the tagger in it.
    pub fn try_map<'a, N>(&'a self, convert: impl Fn(&'a M) -> Result<N>) -> Result<Ensemble<N>> {
        let members = self.weighted().map(|(weight, model)| Ok((weight, convert(model)?)));
        let members = members.collect::<Result<Vec<_>>>()?;
        Ok(self.with(members, self.screen.as_ref().map(convert).transpose()?))
    }

    /// Each member's weight and probabilities, to be decoded at the ensemble's threshold if it has one.
    pub fn read(
        &self,
        read: impl Fn(&M) -> Result<WordProbabilities>,
    ) -> Result<(Vec<f64>, Vec<WordProbabilities>)> {
        let member = |(weight, model)| {
            let mut found = read(model)?;
            found.decoder.threshold = self.threshold.unwrap_or(found.decoder.threshold);
            Ok((weight, found))
        };
        let (weights, found): (Vec<_>, Vec<_>) = self.weighted().map(member).collect::<Result<_>>()?;
        // Members that trained on different parts of the data may know different labels.
        let tags = TagSet::new(found.iter().flat_map(|found| found.tags.labels()).map(String::as_str));
        Ok((weights, found.into_iter().map(|found| found.for_tags(&tags)).collect()))
    }

    /// The weighted mean of the members' probabilities, whatever the method.
    pub fn blend(&self, read: impl Fn(&M) -> Result<WordProbabilities>) -> Result<WordProbabilities> {
        let (weights, found) = self.read(read)?;
        mean::blend(&weights.into_iter().zip(&found).collect_vec())
    }

    /// The mentions in some texts. Tables, submissions and exported models all get theirs here.
    ///
    /// `read` gives a model's probabilities for the texts at the given positions, or else for all.
    pub fn predict(
        &self,
        read: impl Fn(&M, Option<&[usize]>) -> Result<WordProbabilities>,
    ) -> Result<Predictions> {
        let combined = |texts: Option<&[usize]>| {
            let (weights, found) = self.read(|model| read(model, texts))?;
            combine(self.method, &weights.into_iter().zip(&found).collect_vec())
        };
        let Some(screen) = &self.screen else { return combined(None) };
        let screened = read(screen, None)?;
        let (mut all, passed) =
            (vec![Vec::new(); screened.texts()], passed(&screened, self.screen_threshold));
        passed.iter().zip(combined(Some(&passed))?).for_each(|(&text, found)| all[text] = found);
        Ok(all)
    }
}

impl Ensemble<&WordProbabilities> {
    /// What it finds in the texts that these probabilities are of.
    pub fn predictions(&self) -> Result<Predictions> {
        self.predict(|&all, some| Ok(some.map_or_else(|| all.clone(), |some| all.select(some))))
    }

    /// The same, without confidences.
    pub fn decode(&self) -> Result<Vec<Vec<Mention>>> {
        self.predictions().map(mentions)
    }
}

/// What `members` predict together.
///
/// A mean's confidence is the mean probability of a mention's tags; a vote's is the share of the
/// weight that predicts it.
pub fn combine(method: Method, members: &[(f64, &WordProbabilities)]) -> Result<Predictions> {
    let are_valid = members.iter().all(|(weight, _)| weight.is_finite() && *weight >= 0.0);
    ensure!(are_valid, "weights must be 0 or more");
    let members: Vec<_> = members.iter().copied().filter(|(weight, _)| *weight > 0.0).collect();
    ensure!(!members.is_empty(), "an ensemble needs a member whose weight is above 0");
    ensure!(members.iter().map(|(_, of)| of.texts()).all_equal(), "members predicted on different texts");
    match method {
        Method::Weighted | Method::Mean => mean::mean(&members),
        Method::Vote => Ok(vote::vote(&members)),
    }
}

/// `predictions` without their confidences.
pub fn mentions(predictions: Predictions) -> Vec<Vec<Mention>> {
    predictions.into_iter().map(|text| text.into_iter().map(|(mention, _)| mention).collect()).collect()
}
