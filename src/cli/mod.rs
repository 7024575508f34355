//! The command line: arguments, logging and exit statuses. Each command has its own file.

mod compare;
mod convert;
mod display;
mod doctor;
mod errors;
pub mod experiment;
mod export;
mod fetch;
mod init;
mod inspect;
pub(crate) mod labels;
mod log;
mod plan;
mod predict;
mod prune;
pub(crate) mod reading;
mod report;
mod run;
pub(crate) mod score;
mod status;
mod tagging;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::cluster::Reported;

/// Turns one TOML manifest into fine-tuned span taggers, ensembles and results tables.
#[derive(Parser)]
#[command(name = "medspan", version)]
enum Command {
    /// Write a sample project: a manifest and its data
    Init(init::Init),
    /// Check everything, and list the runs and which are done
    Plan(plan::Plan),
    /// Train what is missing, then build the ensembles and tables
    Run(run::Run),
    /// Show the progress of a finished, running or interrupted experiment
    Status(status::Status),
    /// Write the tables and submission files again from the store
    Report(report::Report),
    /// Score a file of predictions against gold mentions
    Score(score::Score),
    /// Test whether two prediction files, runs, ensembles or cascades differ in F1
    Compare(compare::Compare),
    /// Write a page of one run's or ensemble's mistakes, shown in their posts
    Errors(errors::Errors),
    /// Write one run, ensemble or cascade as a self-contained folder
    Export(export::Export),
    /// Find mentions with an exported model or a Transformers token classifier
    Predict(predict::Predict),
    /// Convert a corpus between formats, by extension
    Convert(convert::Convert),
    /// Show counts, lengths, imbalance, duplicates and unreachable mentions
    Inspect(inspect::Inspect),
    /// Download a manifest's models, for nodes that have no network
    Fetch(fetch::Fetch),
    /// List a store's experiments, and remove the runs that none of them needs
    Prune(prune::Prune),
    /// Check libtorch, GPUs, MPI and NCCL by using them
    Doctor(doctor::Doctor),
    /// Print the manifest's JSON Schema, for editors
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self) -> Result<u8> {
        match self {
            Self::Run(command) => return command.run(),
            Self::Doctor(command) => return command.run(),
            Self::Init(command) => command.run(),
            Self::Plan(command) => command.run(),
            Self::Status(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Predict(command) => command.run(),
            Self::Score(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Errors(command) => command.run(),
            Self::Convert(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Fetch(command) => command.run(),
            Self::Prune(command) => command.run(),
            Self::Schema => Ok(writeln!(io::stdout(), "{:#}", crate::manifest::schema())?),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "medspan", &mut script);
                Ok(io::stdout().write_all(&script)?)
            }
        }
        .map(|()| 0)
    }
}

/// Runs the command in `arguments`, of which the first names the program, and ends the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ! {
    let command = Command::parse_from(arguments);
    log::start();
    let status = match command.run().and_then(|status| Ok(io::stdout().flush().map(|()| status)?)) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) if error.is::<Reported>() => 1,
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    };
    // An ordinary exit would spend a tenth of a second on unregistering libtorch's operators.
    signal_hook::low_level::exit(status.into())
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
