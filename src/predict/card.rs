//! `medspan.json`: what an exported folder holds beyond what Transformers knows.

use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;
use crate::ensemble::{Ensemble, Member};
use crate::pretrained::{CONFIG, Config, Source};
use crate::store::{read_json, write_json};
use crate::text::{Decoder, WordRules};

const FILE: &str = "medspan.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// The key of a tagger's card in its `config.json`. `from_pretrained` caches that file, but not [`FILE`].
const IN_CONFIG: &str = "medspan";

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
        let config = source.file(CONFIG)?;
        let (stored, path) = match (source.file(FILE)?, config) {
            (Some(path), _) => (read_json::<Value>(&path)?, path),
            (None, Some(path)) => (Config::read(&path)?.get(IN_CONFIG)?, path),
            (None, None) => return Ok(None),
        };
        let Some(stored) = stored else { return refuse_partial_export(source).map(|()| None) };
        let damaged = || format!("{} is damaged", path.display());
        let Versioned { format, .. } = Versioned::<Value>::deserialize(&stored).with_context(damaged)?;
        ensure!(
            format <= FORMAT,
            "{} has format {format}, and this medspan reads up to {FORMAT}; upgrade medspan",
            path.display()
        );
        let mut card = Versioned::<Self>::deserialize(&stored).with_context(damaged)?.contents;
        if let Self::Ensemble(ensemble) = &mut card {
            // Not every cascade's card names its screen's folder.
            ensemble.screen = (ensemble.screen_threshold > 0.0).then(|| SCREEN.to_owned());
        }
        card.check().with_context(damaged)?;
        Ok(Some(card))
    }

    /// Adds to Transformers' files, in a copy of a stored tagger, what its card says.
    pub fn share_with_transformers(folder: &Path) -> Result<()> {
        let set = |file: &str, key: &str, value: Value| {
            let path = folder.join(file);
            let mut values: Map<String, Value> =
                read_json(&path)?.with_context(|| format!("the run has no {file}"))?;
            values.insert(key.to_owned(), value);
            write_json(&path, &values)
        };
        let card: Value = read_json(&folder.join(FILE))?.with_context(|| format!("the run has no {FILE}"))?;
        set(TOKENIZER_CONFIG, "model_max_length", card["max_length"].clone())?;
        set(CONFIG, IN_CONFIG, card)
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

/// Early exports have their card only in its own file, and would predict otherwise without it. They are
/// known by a setting that medspan gives every tokenizer, and that few others have.
fn refuse_partial_export(source: &mut Source) -> Result<()> {
    if source.may_be_partial()
        && let Some(tokenizer) = source.file(TOKENIZER_CONFIG)?
        && Config::read(&tokenizer)?.get("split_special_tokens")? == Some(true)
    {
        let problem = format!("the cache lacks this model's {FILE}, which has its word rules and threshold");
        let help = "on a machine that reaches the hub and shares this cache, run `medspan predict` with the model and `--text`";
        bail!(Diagnostic::new(problem).help(help));
    }
    Ok(())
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
