//! `medspan errors`: a page of one system's mistakes, shown in their posts.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::compare::Split;
use super::experiment::{ExperimentArgs, Stored};
use crate::diagnostic::Diagnostic;
use crate::{atomic, coordinator, corpus};

#[derive(clap::Args)]
pub struct Errors {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// A run, ensemble or cascade, as the tables name it
    name: String,
    /// The texts to show
    #[arg(long, default_value = "dev")]
    split: Split,
    /// The .html file to write [default: errors/EXPERIMENT/NAME.SPLIT.html in the store]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Errors {
    pub fn run(self) -> Result<()> {
        let opened = self.experiment.open()?;
        if let Some(output) = &self.output {
            let is_page = output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"));
            ensure!(is_page, "the output is a web page, so its name must end in .html");
            corpus::check_not_input(output, opened.manifest.inputs())?;
            if opened.would_publish(output)? {
                let problem = Diagnostic::new(
                    "the page quotes posts, and the results folder must stay safe to publish",
                );
                return Err(problem.help("write it to another folder").into());
            }
        }
        let Stored { store, plan, inputs } = opened.stored()?;
        let on_test = self.split == Split::Test;
        let page = coordinator::error_page((&opened.manifest, inputs), &store, &plan, &self.name, on_test)?;
        let name = format!("{}.{}.html", self.name, if on_test { "test" } else { "dev" });
        let output = self.output.unwrap_or_else(|| store.errors(&plan.name).join(name));
        atomic::write(&output, page.as_bytes())?;
        Ok(writeln!(io::stdout(), "{}", output.display())?)
    }
}
