//! `medspan errors`: a page of one system's mistakes, shown in their posts.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::experiment::{ExperimentArgs, Stored};
use crate::diagnostic::Diagnostic;
use crate::selection::Selector;
use crate::{atomic, coordinator, corpus, report};

#[derive(clap::Args)]
pub struct Errors {
    #[command(flatten)]
    experiment: ExperimentArgs,
    /// A run, ensemble or cascade, as the tables name it
    name: String,
    /// The texts to show: dev, test, or the name of a test set
    #[arg(long, default_value = "dev")]
    split: String,
    /// The .html file to write, with a .csv beside it [default: errors/EXPERIMENT/NAME.SPLIT.html in the store]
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
        let on = plan.scored_on(&self.split)?;
        let (page, table) = coordinator::error_analysis(
            (&opened.manifest, inputs),
            &Selector::new(&store, &plan)?,
            &self.name,
            on,
        )?;
        let output = self
            .output
            .unwrap_or_else(|| store.errors(&plan.name).join(format!("{}.{}.html", self.name, on.key())));
        let beside = output.with_extension("csv");
        if fs::read(&beside).is_ok_and(|found| !found.starts_with(report::SUSPECTS_HEADER.as_bytes())) {
            let problem = format!(
                "the table of errors would replace {}, which medspan did not write",
                beside.display()
            );
            return Err(Diagnostic::new(problem).help("give the page another name").into());
        }
        corpus::check_not_input(&beside, opened.manifest.inputs())?;
        atomic::write(&output, page.as_bytes())?;
        atomic::write(&beside, &table)?;
        tracing::info!("the same errors, the surest first, are in {}", beside.display());
        Ok(writeln!(io::stdout(), "{}", output.display())?)
    }
}
