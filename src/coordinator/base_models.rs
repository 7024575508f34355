//! The base models of an experiment, each found once however many runs use it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::digest::Digest;
use crate::manifest::{Manifest, RunSpec, Settings};
use crate::pretrained::{Parameter, Pretrained};
use crate::text::{Preprocessor, Subtokenizer};

pub struct BaseModel {
    /// The cause, if the model is there but cannot be read. That fails its runs and no others.
    pretrained: Result<Pretrained, String>,
    /// Of its files' contents.
    pub digest: Digest,
    /// Whether its tokenizer's files lower-case texts, if they can be read.
    lowercases: OnceLock<Option<bool>>,
}

const SET_LOWERCASE: &str = "set `lowercase = false` for a cased model such as BioBERT. `lowercase = true` does as \
    Transformers does, and keeps any runs that medspan 0.2.0 or earlier trained";

pub struct BaseModels(BTreeMap<(String, Option<String>), BaseModel>);

impl BaseModels {
    /// Downloads what is not yet cached. A model that is nowhere to be found is an error.
    pub fn locate(manifest: &Manifest) -> Result<Self> {
        let (mut models, mut problems) = (BTreeMap::new(), Diagnostics::default());
        for run in &manifest.runs {
            let Settings { model, tokenizer, .. } = &run.settings;
            let base = models.entry((model.clone(), tokenizer.clone())).or_insert_with(|| {
                let located = Pretrained::locate(model, tokenizer.as_deref(), &manifest.folder);
                let (pretrained, digest) = match located.and_then(|found| Ok((found.digest()?, found))) {
                    Ok((digest, pretrained)) => (Ok(pretrained), digest),
                    Err(error) => {
                        if !manifest.folder.join(model).exists() {
                            problems.push(Diagnostic::of(&error).at(manifest.location(run, "model")));
                        }
                        (Err(format!("{error:#}")), Digest::of(&("unreadable", model)))
                    }
                };
                BaseModel { pretrained, digest, lowercases: OnceLock::new() }
            });
            let limit = base
                .pretrained
                .as_ref()
                .map_or(usize::MAX, |pretrained| pretrained.architecture.max_length());
            if let Some(length) = run.settings.max_length.filter(|&length| length > limit) {
                let problem =
                    Diagnostic::new(format!("`max_length` is {length}, but the limit of {model} is {limit}"));
                problems.push(problem.at(manifest.location(run, "max_length")));
            }
        }
        let models = Self(models);
        let casing = |run: &&RunSpec| {
            (run.settings.model.clone(), run.settings.tokenizer.clone(), run.settings.lowercase)
        };
        for run in manifest.runs.iter().unique_by(casing) {
            if let Err(problem) = models.of(&run.settings).check_casing(&run.settings) {
                let key = if run.settings.lowercase.is_some() { "lowercase" } else { "model" };
                problems.push(problem.at(manifest.location(run, key)));
            }
        }
        problems.check()?;
        Ok(models)
    }

    pub fn of(&self, settings: &Settings) -> &BaseModel {
        &self.0[&(settings.model.clone(), settings.tokenizer.clone())]
    }
}

impl BaseModel {
    pub fn pretrained(&self) -> Result<&Pretrained> {
        self.pretrained.as_ref().map_err(|cause| anyhow!("{cause}"))
    }

    /// The window that `settings` ask for, or else the model's limit.
    pub fn max_length(&self, settings: &Settings) -> Result<usize> {
        Ok(settings.max_length.unwrap_or(self.pretrained()?.architecture.max_length()))
    }

    fn subtokenizer(&self, lowercase: Option<bool>) -> Result<Subtokenizer> {
        let subtokenizer = Subtokenizer::load(&self.pretrained()?.tokenizer_folder)?;
        lowercase.into_iter().try_fold(subtokenizer, Subtokenizer::with_lowercase)
    }

    /// The `lowercase` of `settings`, if it changes what the tokenizer's files would do.
    pub fn changed_casing(&self, settings: &Settings) -> Option<bool> {
        let own = || Some(self.subtokenizer(None).ok()?.lowercases());
        settings.lowercase.filter(|lowercase| *self.lowercases.get_or_init(own) == Some(!lowercase))
    }

    fn check_casing(&self, settings: &Settings) -> Result<(), Diagnostic> {
        if let (Ok(pretrained), None) = (&self.pretrained, settings.lowercase) {
            Subtokenizer::require_casing(&pretrained.tokenizer_folder)
                .map_err(|problem| problem.help(SET_LOWERCASE))?;
        }
        let Some(lowercase) = self.changed_casing(settings) else { return Ok(()) };
        self.subtokenizer(Some(lowercase)).map(drop).map_err(|error| {
            Diagnostic::new(format!("`lowercase = {lowercase}` does not suit {}: {error:#}", settings.model))
                .help("set `lowercase` only in the sweeps whose models need it")
        })
    }

    pub fn preprocessor(&self, settings: &Settings) -> Result<Preprocessor> {
        let subtokenizer = self.subtokenizer(settings.lowercase)?;
        self.pretrained()?.architecture.check_vocabulary(subtokenizer.vocabulary())?;
        Preprocessor::new(&settings.word_rules(), subtokenizer, self.max_length(settings)?)
    }

    /// The number of weights in the tables, and in everything else. Zeros if it cannot be read.
    pub fn weights(&self, tags: usize) -> (u64, u64) {
        let Ok(Pretrained { architecture, .. }) = &self.pretrained else { return (0, 0) };
        architecture.parameters(tags).iter().fold((0, 0), |(tables, rest), (parameter, shape)| {
            let count = shape.iter().product::<usize>() as u64;
            match parameter {
                Parameter::Weight(module) if module.is_table() => (tables + count, rest),
                _ => (tables, rest + count),
            }
        })
    }
}
