//! `medspan fetch`: download a manifest's models, for nodes that have no network.

use std::io::{self, Write};

use anyhow::Result;

use super::experiment::ExperimentArgs;
use crate::diagnostic::Diagnostic;
use crate::predict::Card;
use crate::pretrained::{Pretrained, Source};

#[derive(clap::Args)]
pub struct Fetch {
    #[command(flatten)]
    experiment: ExperimentArgs,
}

impl Fetch {
    pub fn run(self) -> Result<()> {
        let manifest = self.experiment.open()?.manifest;
        for (model, tokenizer) in manifest.models() {
            let run = manifest.runs.iter().find(|run| run.settings.model == model);
            let location = run.and_then(|run| manifest.location(run, "model"));
            let found = Pretrained::locate(model, tokenizer, &manifest.folder);
            let found = found.map_err(|error| Diagnostic::of(&error).at(location))?;
            // A baseline may be an export, which has a card.
            if manifest.baselines.iter().any(|baseline| baseline.model.as_deref() == Some(model)) {
                Card::read(&mut Source::find(model, &manifest.folder)?)?;
            }
            writeln!(io::stdout(), "{model}\t{}", found.revision.as_deref().unwrap_or("local"))?;
        }
        Ok(())
    }
}
