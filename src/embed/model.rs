//! A model that threads take turns with, and that predicts any number of texts as the command does.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::experiment;
use crate::cluster::Group;
use crate::corpus::{Document, Mention, check_length};
use crate::diagnostic::Diagnostic;
use crate::predict::{Device, Model};
use crate::torch::guest;

#[derive(Clone)]
pub struct SharedModel {
    model: Arc<Mutex<Model>>,
    pub labels: Vec<String>,
    device: tch::Device,
}

impl SharedModel {
    /// `model` is a folder or a hub name or, with the arguments of an `experiment`, a name in its tables.
    pub fn load(
        model: &Path,
        experiment: Option<&[OsString]>,
        device: &str,
        precision: &str,
    ) -> Result<Self> {
        if !matches!(precision, "auto" | "fp32") {
            bail!(
                Diagnostic::new(format!("unknown precision `{precision}`"))
                    .help("choose from `auto`, `fp32`")
            );
        }
        let (name, device) = (model.to_string_lossy(), device_named(device)?.resolve()?);
        guest::check_precision(device)?;
        let model = match experiment {
            Some(arguments) => Model::of_runs(&experiment::stored(arguments)?.runs(&name)?, device)?,
            None => Model::load_on(&name, device)?,
        };
        let model = if precision == "fp32" { model.in_fp32() } else { model };
        Ok(Self { labels: model.labels().to_vec(), model: Arc::new(Mutex::new(model)), device })
    }

    /// The mentions of each text, with their confidences.
    pub fn predict(&self, texts: Vec<String>) -> Result<Vec<Vec<(Mention, f32)>>> {
        for (position, text) in texts.iter().enumerate() {
            check_length(text).with_context(|| format!("at position {position}"))?;
        }
        guest::check_precision(self.device)?;
        let mut found = Vec::with_capacity(texts.len());
        let posts = texts.into_iter().map(|text| Ok(Document { text, ..Document::default() }));
        let model = self.model.lock().unwrap_or_else(PoisonError::into_inner);
        model.predict_stream(&Group::alone(), posts, |post, confidences| {
            found.push(post.mentions.iter().cloned().zip(confidences.iter().copied()).collect());
            Ok(())
        })?;
        Ok(found)
    }
}

/// Takes PyTorch's names.
fn device_named(name: &str) -> Result<Device, Diagnostic> {
    match name {
        "auto" => Ok(Device::Auto),
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda(0)),
        _ => name.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Device::Cuda).ok_or_else(
            || {
                Diagnostic::new(format!("unknown device `{name}`"))
                    .help("choose from `auto`, `cpu`, `cuda`, `cuda:N`")
            },
        ),
    }
}
