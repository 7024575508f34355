//! A `[[baseline]]` section: a row of the tables that medspan does not train.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::named::Named;
use super::node::Node;
use super::{DICTIONARY, DataFiles, ScoredOn};
use crate::diagnostic::{Diagnostic, Location};
use crate::digest::Digest;

/// Someone else's model, predictions or published figures, as a row beside the runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BaselineSection {
    /// Names the baseline in tables and commands.
    name: String,
    /// A token classifier on the hub or in a folder, which predicts dev and every test set.
    #[schemars(length(min = 1))]
    model: Option<String>,
    /// A file of predictions for the test set, or a table of such files by `dev` or a test set's name.
    #[serde(default)]
    predictions: Named<String>,
    /// A published strict F1 for the test set, from 0 to 1, or a table of such figures as for `predictions`.
    #[serde(default)]
    published: Named<F1>,
}

#[derive(Deserialize, JsonSchema)]
struct F1(#[schemars(range(min = 0, max = 1))] f64);

/// Each list is by the name of a split, as [`ScoredOn::named`] takes it.
#[derive(Clone, Debug)]
pub struct Baseline {
    pub name: String,
    pub model: Option<String>,
    pub predictions: Vec<(String, PathBuf)>,
    pub published: Vec<(String, f64)>,
    pub location: Option<Location>,
    /// Of the section as written.
    pub(super) digest: Digest,
}

impl Baseline {
    /// Reads a section that fits the schema, and adds its files to `data`. Their paths start at `folder`.
    pub(super) fn read(node: &Node, data: &mut DataFiles, folder: &Path) -> Result<Self, Diagnostic> {
        let BaselineSection { name, model, predictions, published } = node.deserialize()?;
        if name == DICTIONARY {
            return Err(node
                .nearest("name")
                .problem("is the name of the lexicon's row")
                .help("choose another"));
        }
        match (&model, predictions.0.is_empty(), published.0.is_empty()) {
            (Some(_), false, _) => {
                return Err(node.problem("has both `model` and `predictions`").help("remove one"));
            }
            (None, true, true) => return Err(node.problem("needs `model`, `predictions` or `published`")),
            _ => {}
        }
        let split = |key: &str, name: &str| {
            let name = if name.is_empty() { ScoredOn::Test("").key() } else { name };
            let known = data
                .has_dev()
                .then_some(ScoredOn::Dev)
                .into_iter()
                .chain(data.test.names().map(ScoredOn::Test));
            let known = known.map(ScoredOn::key);
            match known.clone().any(|known| known == name) {
                true => Ok(name.to_owned()),
                false => Err(node
                    .nearest(key)
                    .problem(format!("is for `{name}`, which [data] lacks"))
                    .suggest(name, known)),
            }
        };
        let predictions =
            predictions.0.iter().map(|(name, path)| Ok((split("predictions", name)?, folder.join(path))));
        let published = published.0.iter().map(|(name, F1(f1))| Ok((split("published", name)?, *f1)));
        let (predictions, published) =
            (predictions.collect::<Result<_, _>>()?, published.collect::<Result<_, _>>()?);
        node.get("predictions").into_iter().for_each(|files| data.add_files(files, folder));
        let (location, digest) = (node.location.clone(), Digest::of(&node.json()));
        Ok(Self { name, model, predictions, published, location, digest })
    }
}
