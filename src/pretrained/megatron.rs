//! Megatron-BERT as NVIDIA publishes it: a checkpoint of Megatron-LM or NeMo, alone, in a folder or in
//! an archive.
//!
//! Sizes come from the tensors. The rest comes from the arguments stored with them and from the
//! files that NeMo packs beside them.

use std::io::read_to_string;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::archive::{self, Entries};
use super::bytes::Bytes;
use super::config::Config;
use super::names::{self, Naming, RowOrder};
use super::pickle::{Object, Pickle};
use super::tensor::Tensors;
use super::torch_file::TorchFile;
use super::{CONFIG, Module, source};
use crate::diagnostic::Diagnostic;

const NEMO_WEIGHTS: &str = "model_weights.ckpt";
const NEMO_CONFIG: &str = "model_config.yaml";
const CHECKPOINTS: [&str; 3] = ["model_optim_rng.pt", "MegatronBERT.pt", NEMO_WEIGHTS];
const LONGEST_SETTINGS: u64 = 1 << 20;

/// The heads and width of the 345M models. The oldest checkpoints do not store the first.
const PUBLISHED_HEADS: usize = 16;
const PUBLISHED_WIDTH: usize = 1024;

/// Switches that make a model something other than Megatron-BERT without changing a tensor's name.
const UNSUPPORTED_SWITCHES: [&str; 6] = [
    "apply_residual_connection_post_layernorm",
    "apply_layernorm_1p",
    "layernorm_zero_centered_gamma",
    "squared_relu",
    "swiglu",
    "use_rotary_position_embeddings",
];

#[derive(Debug)]
pub struct Checkpoint {
    /// The model as Transformers would describe it.
    pub config: Config,
    pub tensors: Tensors,
    pub naming: Naming,
    /// What the checkpoint was read from.
    pub files: Vec<PathBuf>,
}

impl Checkpoint {
    /// Reads a file, or looks in a folder, which may hold no checkpoint.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        let failed = || format!("cannot read {}", path.display());
        let files = related_files(path).with_context(failed)?;
        if path.is_dir() && !files.iter().any(|file| is_checkpoint(&file.to_string_lossy())) {
            return Ok(None);
        }
        files.iter().try_for_each(|file| source::refuse_pointer(file))?;
        Self::read(path, files).map(Some).with_context(failed)
    }

    fn read(path: &Path, files: Vec<PathBuf>) -> Result<Self> {
        let entries = if files == [path] {
            archive::entries(path, |name| is_checkpoint(name) || is_settings(name))?
        } else {
            let open = |file: &PathBuf| Ok((file.to_string_lossy().into_owned(), Bytes::open(file)?));
            Some(files.iter().map(open).collect::<Result<_>>()?)
        };
        let (weights, beside) = match entries {
            Some(entries) => only_checkpoint(entries)?,
            None => (Bytes::open(path)?, Entries::new()),
        };
        ensure!(path.extension() != Some("safetensors".as_ref()), not_megatron("it is a safetensors file"));
        let file = TorchFile::read(&weights)?;
        let mut settings = Map::new();
        for (name, bytes) in &beside {
            settings.extend(read_settings(name, bytes).with_context(|| format!("cannot read {name}"))?);
        }
        settings.extend(stored_settings(&file.pickle));
        let settings = Config::new(path, settings);

        let stored = file.tensors()?;
        let from_nemo = file.pickle.entry(file.pickle.root, "model").is_none()
            && stored.keys().any(|name| name.contains(".self_attention."));
        let has_nemo_config = beside.iter().any(|(name, _)| name.ends_with(NEMO_CONFIG));
        let tensors: Tensors = stored
            .into_iter()
            .filter_map(|(name, tensor)| Some((names::megatron_spelling(&name)?, tensor)))
            .collect();
        ensure!(!tensors.is_empty(), not_megatron("no tensor is under `language_model`"));
        let naming = Naming::Megatron(row_order(&settings, from_nemo, has_nemo_config)?);
        Ok(Self { config: describe(path, &tensors, &settings)?, tensors, naming, files })
    }
}

fn not_megatron(why: &str) -> Diagnostic {
    Diagnostic::new(format!("only a Megatron-BERT checkpoint is named by its file, and {why}"))
        .help(format!("name a model of Transformers by the folder that holds its {CONFIG}"))
}

fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn is_checkpoint(name: &str) -> bool {
    CHECKPOINTS.contains(&file_name(name))
}

/// NeMo puts a model's name or a random prefix before the names of two of these.
fn is_settings(name: &str) -> bool {
    let name = file_name(name);
    let prefixed = ["encoder_config.json", "megatron_checkpoint_version.json"];
    [CONFIG, NEMO_CONFIG].contains(&name)
        || !name.starts_with('.') && prefixed.iter().any(|end| name.ends_with(end))
}

/// The checkpoints and settings in a folder, or a file with the settings that belong to it.
fn related_files(path: &Path) -> Result<Vec<PathBuf>> {
    let inside = |folder: &Path, wanted: fn(&str) -> bool| -> Result<Vec<PathBuf>> {
        // Joining makes the empty path readable.
        let mut paths = folder
            .join(".")
            .read_dir()?
            .map(|entry| Ok(folder.join(entry?.file_name())))
            .collect::<Result<Vec<_>>>()?;
        paths.retain(|path| wanted(file_name(&path.to_string_lossy())));
        paths.sort();
        Ok(paths)
    };
    if !path.is_dir() {
        let folder = path.parent().filter(|_| path.ends_with(NEMO_WEIGHTS));
        let beside = folder.map(|folder| inside(folder, is_settings)).transpose()?;
        return Ok([vec![path.to_owned()], beside.unwrap_or_default()].concat());
    }
    // Megatron-LM writes release/mp_rank_00/model_optim_rng.pt, or iter_0001000 in place of release.
    let mut folders = vec![path.to_owned()];
    folders.extend(inside(path, |name| name == "release" || name.starts_with("iter_"))?);
    let mut files = inside(path, is_settings)?;
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        files.extend(inside(folder, is_checkpoint)?);
        for rank in inside(folder, |name| name.starts_with("mp_rank_"))? {
            files.extend(inside(&rank, is_checkpoint)?);
        }
    }
    Ok(files)
}

/// Separates the checkpoint from the settings.
fn only_checkpoint(entries: Entries) -> Result<(Bytes, Entries)> {
    let (mut checkpoints, beside): (Entries, _) =
        entries.into_iter().partition(|(name, _)| is_checkpoint(name));
    if let [(first, _), (second, _), ..] = &checkpoints[..] {
        bail!(Diagnostic::new(format!("it holds more than one checkpoint: {first} and {second}")).help(
            "name one file; a model that is split over several `mp_rank` folders must first be merged into one"
        ));
    }
    let (_, weights) =
        checkpoints.pop().with_context(|| format!("it holds none of {}", CHECKPOINTS.join(", ")))?;
    Ok((weights, beside))
}

/// A JSON object, or a YAML mapping.
fn read_settings(name: &str, bytes: &Bytes) -> Result<Map<String, Value>> {
    ensure!(bytes.length() <= LONGEST_SETTINGS, "it is longer than {LONGEST_SETTINGS} bytes");
    let text = read_to_string(encoding_rs_io::DecodeReaderBytes::new(bytes.reader()))?;
    if name.ends_with(".json") {
        let values: Map<String, Value> = serde_json::from_str(&text)?;
        // Some spell their keys as command-line options.
        return Ok(values.into_iter().map(|(key, value)| (key.replace('-', "_"), value)).collect());
    }
    Ok(yaml_serde::from_str(&text)?)
}

/// The plain values at the top of a checkpoint and among the attributes of its `args`.
fn stored_settings(pickle: &Pickle) -> Map<String, Value> {
    let arguments = pickle.entry(pickle.root, "args").map(|args| match pickle.objects[args] {
        Object::Call { state: Some(attributes), .. } => attributes,
        _ => args,
    });
    let is_short = |text: &str| text.len() <= 64;
    let entries = arguments.into_iter().chain([pickle.root]).flat_map(|id| pickle.entries(id));
    let plain = entries.filter(|(key, _)| is_short(key)).filter_map(|(key, value)| {
        let value = match &pickle.objects[value] {
            Object::Bool(value) => json!(value),
            Object::Int(value) => json!(value),
            Object::Float(value) => json!(value),
            Object::Text(value) if is_short(value) => json!(value),
            _ => return None,
        };
        Some((key.to_owned(), value))
    });
    plain.collect()
}

/// NeMo's own implementation stores no version: it uses the newest order, or the oldest when its
/// configuration says `megatron_legacy`.
fn row_order(settings: &Config, from_nemo: bool, has_nemo_config: bool) -> Result<RowOrder> {
    Ok(match settings.get::<f64>("checkpoint_version")? {
        Some(2.0..) => RowOrder::HeadsPartsFeatures,
        Some(1.0) => RowOrder::HeadsFeaturesParts,
        Some(0.0) => RowOrder::PartsHeadsFeatures,
        Some(version) => bail!("its checkpoint_version {version} is unknown"),
        None if !from_nemo || settings.get("megatron_legacy")? == Some(true) => RowOrder::PartsHeadsFeatures,
        None if has_nemo_config => RowOrder::HeadsPartsFeatures,
        None => bail!(
            Diagnostic::new("nothing says in which order its query, key and value rows lie")
                .help(format!("name the .nemo file that it came from, or a folder with its {NEMO_CONFIG}"))
        ),
    })
}

fn describe(path: &Path, tensors: &Tensors, settings: &Config) -> Result<Config> {
    let is_set = |key| Ok::<_, anyhow::Error>(settings.get(key)? == Some(true));
    for key in UNSUPPORTED_SWITCHES {
        ensure!(!is_set(key)?, "it was trained with `{key}`, which is not supported");
    }
    settings.require("transformer_block_type", &["pre_ln"])?;
    settings.require("position_embedding_type", &["learned_absolute", "absolute"])?;
    settings.require("normalization", &["layernorm", "LayerNorm"])?;
    settings.require("activation", &["gelu"])?;

    let matrix = |module| {
        let name = format!("{}.weight", names::megatron(module, 0));
        match tensors.get(&name).with_context(|| format!("tensor `{name}` is missing"))?.shape[..] {
            [rows, columns] => Ok((rows, columns)),
            ref shape => bail!("tensor `{name}` has shape {shape:?}; expected a matrix"),
        }
    };
    let (vocabulary, width) = matrix(Module::Words)?;
    let last_layer = tensors.keys().filter_map(|name| names::megatron_layer(name)).max();
    let found_layers = last_layer.map_or(0, |last| last.saturating_add(1));
    let heads = match settings.get::<usize>("num_attention_heads")? {
        Some(heads) => heads,
        None => published_heads(width)?,
    };
    // The fused kernel computes the tanh approximation. If the settings do not say, follow Transformers' converter.
    let approximate = is_set("bias_gelu_fusion")? || is_set("openai_gelu")?;
    let config = json!({
        "model_type": "megatron-bert",
        "num_hidden_layers": found_layers.max(settings.get("num_layers")?.unwrap_or(0)),
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": matrix(Module::Expand(0))?.0,
        "vocab_size": vocabulary,
        "max_position_embeddings": matrix(Module::Positions)?.0,
        "type_vocab_size": matrix(Module::TokenTypes)?.0,
        "hidden_act": if approximate { "gelu_new" } else { "gelu" },
        "layer_norm_eps": settings.get("layernorm_epsilon")?.or(settings.get("norm_epsilon")?).unwrap_or(1e-5),
        "hidden_dropout_prob": settings.get::<f64>("hidden_dropout")?,
        "attention_probs_dropout_prob": settings.get::<f64>("attention_dropout")?,
    });
    Ok(Config::new(path, serde_json::from_value(config)?))
}

fn published_heads(width: usize) -> Result<usize> {
    if width != PUBLISHED_WIDTH {
        let help = format!("name a folder that holds it and a {CONFIG} with `num_attention_heads`");
        bail!(Diagnostic::new("it does not say how many attention heads it has").help(help));
    }
    Ok(PUBLISHED_HEADS)
}
