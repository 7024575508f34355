//! The flags of every command that reads corpus files.

use crate::corpus::ReadOptions;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    #[command(flatten)]
    options: ReadOptions,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        self.options.clone()
    }
}
