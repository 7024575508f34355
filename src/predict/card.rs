//! `medspan.json`: what an exported folder holds beyond what Transformers knows.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::manifest::Method;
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
        #[serde(default, skip_serializing_if = "Decoder::is_plain")]
        decoder: Decoder,
    },
    Ensemble {
        method: Method,
        members: Vec<Member>,
        /// In place of the members' own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        threshold: Option<f32>,
        /// With one, this is a cascade.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        screen_threshold: Option<f32>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// A tagger's folder, inside the ensemble's.
    pub folder: String,
    pub weight: f64,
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
        let card = read_json::<Versioned<Self>>(&path)?.map(|card| card.contents);
        card.iter().try_for_each(Self::check).with_context(|| format!("{} is damaged", path.display()))?;
        Ok(card)
    }

    /// In the earliest format that can hold it, so that as many releases as can be will read it.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let format = match self {
            Self::Tagger { decoder, .. } if decoder.is_plain() => 1,
            Self::Ensemble { threshold: None, screen_threshold: None, .. } => 1,
            _ => FORMAT,
        };
        write_json(&folder.join(FILE), &Versioned { format, contents: self })
    }

    fn check(&self) -> Result<()> {
        let thresholds = match self {
            Self::Tagger { decoder, .. } => [Some(decoder.threshold), None],
            Self::Ensemble { members, threshold, screen_threshold, .. } => {
                check_members(members)?;
                [*threshold, *screen_threshold]
            }
        };
        ensure!(
            thresholds.iter().flatten().all(|at| (0.0..=1.0).contains(at)),
            "a threshold is not from 0 to 1"
        );
        Ok(())
    }
}

fn check_members(members: &[Member]) -> Result<()> {
    for Member { folder, weight } in members {
        let is_inside = Path::new(folder).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside && !folder.is_empty(), "the member {folder:?} is not a folder inside the export");
        ensure!(*weight >= 0.0, "the member {folder:?} has a negative weight");
    }
    ensure!(members.iter().map(|member| Path::new(&member.folder)).all_unique(), "it lists a member twice");
    let total: f64 = members.iter().map(|member| member.weight).sum();
    ensure!(total > 0.0 && total.is_finite(), "its members' weights add up to {total}");
    Ok(())
}
