//! `medspan init`: writes out the sample project, which the binary carries.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use crate::atomic;
use crate::diagnostic::Diagnostic;

const MANIFEST: &str = "experiment.toml";
const SCHEMA: &str = "manifest.schema.json";

#[derive(clap::Args)]
pub struct Init {
    /// The folder to write it in, created if need be
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let manifest = format!("#:schema ./{SCHEMA}\n{}", include_str!("../../sample/experiment.toml"));
        // The manifest is last, so that a folder which has it has everything.
        let files = [
            ("README.md", include_str!("../../sample/README.md")),
            ("train.tsv", include_str!("../../sample/train.tsv")),
            ("dev.tsv", include_str!("../../sample/dev.tsv")),
            ("test.tsv", include_str!("../../sample/test.tsv")),
            (SCHEMA, &format!("{:#}\n", crate::manifest::schema())),
            (MANIFEST, &manifest),
        ];
        let names = files.iter().map(|(name, _)| name);
        let taken = names.filter(|name| self.dir.join(name).symlink_metadata().is_ok()).join(", ");
        if !taken.is_empty() {
            let message = format!("{} already has {taken}, so nothing was written", self.dir.display());
            return Err(Diagnostic::new(message).help("name a new or empty folder").into());
        }
        for (name, contents) in files {
            atomic::write(&self.dir.join(name), contents.as_bytes())?;
        }
        let path = shell_word(&self.dir.join(MANIFEST).to_string_lossy());
        let mut out = io::stdout().lock();
        writeln!(out, "Wrote a sample project, with synthetic posts, to {}. Next:\n", self.dir.display())?;
        writeln!(out, "  medspan plan {path}   # check it and list its runs")?;
        Ok(writeln!(out, "  medspan run {path}    # train them and print the results")?)
    }
}

/// `text` as it can be pasted into a POSIX shell.
fn shell_word(text: &str) -> String {
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
