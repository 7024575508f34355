//! The base models of an experiment, each found once however many runs use it.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::digest::Digest;
use crate::manifest::{Manifest, Settings};
use crate::pretrained::{Parameter, Pretrained};
use crate::text::{Preprocessor, Subtokenizer};

pub struct BaseModel {
    /// The cause, if the model is there but cannot be read. That fails its runs and no others.
    pretrained: Result<Pretrained, String>,
    /// Of its files' contents.
    pub digest: Digest,
}

pub struct BaseModels(BTreeMap<(String, Option<String>), BaseModel>);

impl BaseModels {
    /// Downloads what is not yet cached. A model that is nowhere to be found is an error.
    pub fn locate(manifest: &Manifest) -> Result<Self> {
        let (mut models, mut problems) = (BTreeMap::new(), Diagnostics::default());
        for run in &manifest.runs {
            let Settings { model, tokenizer, .. } = &run.settings;
            let base = models.entry((model.clone(), tokenizer.clone())).or_insert_with(|| {
                let located = Pretrained::locate(model, tokenizer.as_deref(), &manifest.folder);
                match located.and_then(|pretrained| Ok((pretrained.digest()?, pretrained))) {
                    Ok((digest, pretrained)) => BaseModel { pretrained: Ok(pretrained), digest },
                    Err(error) => {
                        if !manifest.folder.join(model).exists() {
                            problems.push(Diagnostic::of(&error).at(manifest.location(run, "model")));
                        }
                        BaseModel {
                            pretrained: Err(format!("{error:#}")),
                            digest: Digest::of(&("unreadable", model)),
                        }
                    }
                }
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
        problems.check()?;
        Ok(Self(models))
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

    pub fn preprocessor(&self, settings: &Settings) -> Result<Preprocessor> {
        let pretrained = self.pretrained()?;
        let subtokenizer = Subtokenizer::load(&pretrained.tokenizer_folder)?;
        pretrained.architecture.check_vocabulary(subtokenizer.vocabulary())?;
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
