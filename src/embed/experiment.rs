//! An experiment that has been run, named by the arguments that the command takes: flags and a manifest.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::flags::parse;
use crate::cli::experiment::{ExperimentArgs, Stored};
use crate::report::{self, Record};
use crate::selection::Selector;
use crate::{coordinator, evaluation};

pub(super) fn stored(arguments: &[OsString]) -> Result<Stored> {
    parse::<ExperimentArgs>(arguments)?.open()?.stored()
}

/// The rows of `results.csv`, from the store. What the tables say of leaks comes as warnings.
pub fn scores(arguments: &[OsString]) -> Result<Vec<Record>> {
    let Stored { store, plan, .. } = stored(arguments)?;
    let results = evaluation::evaluate(&Selector::new(&store, &plan)?)?;
    results.caveats.iter().for_each(|caveat| tracing::warn!("{}", caveat.text));
    Ok(report::records(&results))
}

pub fn export(arguments: &[OsString], name: &str, folder: &Path) -> Result<()> {
    let Stored { store, plan, .. } = stored(arguments)?;
    coordinator::export(&store, &plan, name, folder)
}
