//! `medspan export`: one run or ensemble as a self-contained folder.

use std::path::PathBuf;

use anyhow::Result;

use super::experiment::{ExperimentArgs, Stored};
use crate::coordinator;

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// A run, ensemble or cascade, as the tables name it
    name: String,
    /// A new or empty folder
    dir: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let Stored { store, plan, .. } = self.experiment.open()?.stored()?;
        coordinator::export(&store, &plan, &self.name, &self.dir)?;
        tracing::info!("exported {} to {}", self.name, self.dir.display());
        Ok(())
    }
}
