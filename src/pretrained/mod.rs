//! Models as files: finding them, reading their weights as plain numbers, and writing them.

mod architecture;
mod archive;
mod bytes;
mod cache;
mod config;
mod download;
mod hub;
mod megatron;
mod names;
mod pickle;
mod safetensors_file;
mod source;
mod tensor;
mod torch_file;
mod transformers;
mod weights;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

pub use architecture::{
    Activation, Architecture, Dropout, Family, Module, Parameter, PositionEncoding, Rotary,
};
pub use config::Config;
pub use source::Source;
pub use weights::Weights;

use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::text::Subtokenizer;
use megatron::Checkpoint;
use names::Naming;

pub const CONFIG: &str = "config.json";
const SAFETENSORS: &str = "model.safetensors";

/// Megatron pads its vocabulary to a multiple of 128 for each GPU, of at most eight, that shared a layer.
/// The cased and uncased vocabularies differ by more, so a mix-up shows.
const MEGATRON_PADDING: usize = 8 * 128;
const MEGATRON_WEIGHTS: &str = "NVIDIA keeps Megatron-BERT's weights in its NGC catalogue. Download \
    https://api.ngc.nvidia.com/v2/models/nvidia/megatron_bert_345m/versions/v0.1_uncased/zip (or v0.1_cased), \
    set `model` to that file, and set `tokenizer` to `google-bert/bert-large-uncased` (or `-cased`)";
const MEGATRON_TOKENIZER: &str = "set `tokenizer` to `google-bert/bert-large-uncased` or \
    `google-bert/bert-large-cased`, as the model is, or to a folder with the vocab.txt that came with it";

/// A model whose files are all on this machine.
#[derive(Clone, Debug)]
pub struct Pretrained {
    pub architecture: Architecture,
    /// The commit of a model from the hub.
    pub revision: Option<String>,
    pub tokenizer_folder: PathBuf,
    /// The tag of each output, if the model is a token classifier.
    pub tag_names: Option<Vec<String>>,
    /// What the user called the model.
    name: String,
    config: Config,
    stored: Stored,
    tokenizer_files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
enum Stored {
    Transformers {
        config: PathBuf,
        weights: Vec<PathBuf>,
    },
    /// Already open, since its architecture is read from its tensors.
    Megatron(Arc<Checkpoint>),
}

impl Pretrained {
    /// Finds `model`, downloading what is not yet cached, with its own tokenizer or that of `tokenizer`.
    ///
    /// Each is a path relative to `base`, or a name on the hub with an optional `@revision`.
    pub fn locate(model: &str, tokenizer: Option<&str>, base: &Path) -> Result<Self> {
        Self::in_source(model, Source::find(model, base)?, tokenizer.map(|tokenizer| (tokenizer, base)))
    }

    /// As [`Self::locate`], for a `source` that is already open. `model` is what messages call it.
    pub fn in_source(model: &str, mut source: Source, tokenizer: Option<(&str, &Path)>) -> Result<Self> {
        let (config, stored) = find_model(model, &mut source)?;
        let revision = source.revision();
        if let Some((tokenizer, base)) = tokenizer {
            source = Source::find(tokenizer, base)?;
        }
        let tokenizer_files = Subtokenizer::files(|name| source.file(name))?;
        let Some(tokenizer_folder) = tokenizer_files.first().and_then(|file| file.parent()) else {
            bail!(no_tokenizer(model, tokenizer.map(|(name, _)| name), &stored));
        };
        let architecture = config.architecture()?;
        if matches!(stored, Stored::Megatron(_)) {
            let (rows, entries) =
                (architecture.vocabulary, Subtokenizer::load(tokenizer_folder)?.vocabulary());
            if rows.checked_sub(entries).is_none_or(|padding| padding >= MEGATRON_PADDING) {
                let problem =
                    format!("`{model}` has a vocabulary of about {rows}, but its tokenizer has {entries}");
                bail!(Diagnostic::new(problem).help(MEGATRON_TOKENIZER));
            }
        }
        Ok(Self {
            architecture,
            revision,
            tokenizer_folder: tokenizer_folder.to_owned(),
            tag_names: config.tag_names()?,
            name: model.to_owned(),
            config,
            stored,
            tokenizer_files,
        })
    }

    /// Hashes the contents of the weights, configuration and tokenizer, wherever they lie.
    pub fn digest(&self) -> Result<Digest> {
        let (config, weights) = match &self.stored {
            Stored::Transformers { config, weights } => (Some(config), weights),
            Stored::Megatron(checkpoint) => (None, &checkpoint.files),
        };
        let weights: Result<Vec<_>> = weights.iter().map(|file| cache::digest(file)).collect();
        // The names of these files are fixed, and say what each is for.
        let named: Result<BTreeMap<_, _>> = (config.into_iter().chain(&self.tokenizer_files))
            .map(|file| Ok((file.file_name().unwrap_or_default().to_string_lossy(), cache::digest(file)?)))
            .collect();
        Ok(Digest::of(&(weights?, named?)))
    }

    /// Opens the weights and checks, from their headers, that the whole encoder is there.
    pub fn weights(&self) -> Result<Weights> {
        let tags = self.tag_names.as_ref().map(Vec::len);
        let check = |tensors, naming| Weights::check(&self.name, tensors, naming, &self.architecture, tags);
        match &self.stored {
            Stored::Megatron(checkpoint) => check(&checkpoint.tensors, &checkpoint.naming),
            Stored::Transformers { weights, .. } => {
                let tensors = transformers::tensors(weights)?;
                check(&tensors, &Naming::detect(self.architecture.family, &tensors))
            }
        }
    }

    /// Writes this architecture with the weights `values` into `folder`, as a token classifier of
    /// Transformers without its tokenizer.
    pub fn save_tagger(
        &self,
        folder: &Path,
        tag_names: &[String],
        values: &dyn Fn(Parameter) -> Result<Vec<f32>>,
    ) -> Result<()> {
        let failed = |name: &str| format!("cannot write {}", folder.join(name).display());
        let config = self.config.for_tagger(&self.architecture, tag_names);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join(CONFIG), format!("{config:#}\n")))
            .with_context(|| failed(CONFIG))?;
        safetensors_file::write(&folder.join(SAFETENSORS), &self.architecture, tag_names.len(), values)
            .with_context(|| failed(SAFETENSORS))
    }
}

fn find_model(model: &str, source: &mut Source) -> Result<(Config, Stored)> {
    let config_file = source.file(CONFIG).map_err(|error| match error.downcast_ref::<Diagnostic>() {
        // Reaching the hub would not help.
        Some(problem) if model.starts_with("nvidia/megatron-bert") => {
            problem.clone().help(MEGATRON_WEIGHTS).into()
        }
        _ => error,
    })?;
    if let Some(file) = &config_file {
        let config = Config::read(file)?;
        if source.path().is_none() {
            // Refuse an unsupported model before downloading its weights.
            config.architecture()?;
        }
        if let Some(weights) = transformers::weight_files(model, source)? {
            return Ok((config, Stored::Transformers { config: file.clone(), weights }));
        }
    }
    if let Some(checkpoint) = source.path().map(Checkpoint::find).transpose()?.flatten() {
        return Ok((checkpoint.config.clone(), Stored::Megatron(Arc::new(checkpoint))));
    }
    let problem = match config_file {
        Some(_) => format!("`{model}` has no weights"),
        None if source.path().is_none() && source.revision().is_none() => {
            format!("`{model}` is neither a path that exists nor a model on the hub")
        }
        None => format!("`{model}` has no {CONFIG}, and so no weights that medspan can read"),
    };
    let help = if model.to_lowercase().contains("megatron") {
        MEGATRON_WEIGHTS
    } else {
        "a model has a config.json beside model.safetensors or pytorch_model.bin, whole or in shards; \
         its publisher's page should say where those are"
    };
    bail!(Diagnostic::new(problem).help(help))
}

fn no_tokenizer(model: &str, tokenizer: Option<&str>, stored: &Stored) -> Diagnostic {
    let help = match (tokenizer, stored) {
        (Some(_), _) => {
            "`tokenizer` names a model on the hub, or a folder that holds tokenizer.json or vocab.txt"
        }
        (None, Stored::Transformers { .. }) => {
            "set `tokenizer` to the folder or hub name of the one it was trained with"
        }
        (None, Stored::Megatron(_)) => MEGATRON_TOKENIZER,
    };
    Diagnostic::new(format!("`{}` has no tokenizer", tokenizer.unwrap_or(model))).help(help)
}
