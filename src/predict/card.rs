//! `medspan.json`: what an exported folder holds beyond what Transformers knows.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::ensemble::{Ensemble, Member};
use crate::pretrained::{CONFIG, Source};
use crate::store::{read_json, write_json};
use crate::text::{Decoder, WordRules};

const FILE: &str = "medspan.json";

/// The latest version of the export layout. The second added decoders and screens.
const FORMAT: u32 = 2;

/// The folder of a cascade's screen, inside its own.
pub const SCREEN: &str = "screen";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Card {
    /// The folder is a Transformers token classifier.
    Tagger {
        #[serde(flatten)]
        rules: WordRules,
        max_length: usize,
        #[serde(default)]
        decoder: Decoder,
    },
    /// Each model is a tagger's folder, inside this one.
    Ensemble(Ensemble<String>),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}

impl Card {
    /// `None` for a model that medspan did not train.
    pub fn read(source: &mut Source) -> Result<Option<Self>> {
        // A mistyped name on the hub is better reported by the file that every model has.
        source.file(CONFIG)?;
        let Some(path) = source.file(FILE)? else { return Ok(None) };
        let Some(Versioned { format, .. }) = read_json::<Versioned<serde_json::Value>>(&path)? else {
            return Ok(None);
        };
        ensure!(
            format <= FORMAT,
            "{} has format {format}, and this medspan reads up to {FORMAT}; upgrade medspan",
            path.display()
        );
        let mut card = read_json::<Versioned<Self>>(&path)?.map(|card| card.contents);
        if let Some(Self::Ensemble(ensemble)) = &mut card {
            // Not every cascade's card names its screen's folder.
            ensemble.screen = (ensemble.screen_threshold > 0.0).then(|| SCREEN.to_owned());
        }
        card.iter().try_for_each(Self::check).with_context(|| format!("{} is damaged", path.display()))?;
        Ok(card)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(FILE), &Versioned { format: FORMAT, contents: self })
    }

    fn check(&self) -> Result<()> {
        let thresholds = match self {
            Self::Tagger { decoder, .. } => vec![decoder.threshold],
            Self::Ensemble(Ensemble { members, threshold, screen_threshold, .. }) => {
                check_members(members)?;
                vec![threshold.unwrap_or_default(), *screen_threshold]
            }
        };
        ensure!(thresholds.iter().all(|at| (0.0..=1.0).contains(at)), "a threshold is not from 0 to 1");
        Ok(())
    }
}

fn check_members(members: &[Member<String>]) -> Result<()> {
    for Member { model: folder, weight } in members {
        let is_inside = Path::new(folder).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside && !folder.is_empty(), "the member {folder:?} is not a folder inside the export");
        ensure!(*weight >= 0.0, "the member {folder:?} has a negative weight");
    }
    ensure!(members.iter().map(|member| Path::new(&member.model)).all_unique(), "it lists a member twice");
    let total: f64 = members.iter().map(|member| member.weight).sum();
    ensure!(total > 0.0 && total.is_finite(), "its members' weights add up to {total}");
    Ok(())
}
