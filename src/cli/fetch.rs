//! `medspan fetch`: download a manifest's models, for nodes that have no network.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;

use super::experiment::ExperimentArgs;
use crate::diagnostic::Diagnostic;
use crate::pretrained::Pretrained;

#[derive(clap::Args)]
pub struct Fetch {
    #[command(flatten)]
    experiment: ExperimentArgs,
}

impl Fetch {
    pub fn run(self) -> Result<()> {
        let manifest = self.experiment.open()?.manifest;
        for run in manifest.runs.iter().unique_by(|run| (&run.settings.model, &run.settings.tokenizer)) {
            let (model, tokenizer) = (&run.settings.model, run.settings.tokenizer.as_deref());
            let found = Pretrained::locate(model, tokenizer, &manifest.folder);
            let found = found.map_err(|error| Diagnostic::of(&error).at(manifest.location(run, "model")))?;
            writeln!(io::stdout(), "{model}\t{}", found.revision.as_deref().unwrap_or("local"))?;
        }
        Ok(())
    }
}
