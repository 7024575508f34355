//! Writes a post as brat's `.txt` and `.ann` files.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::corpus::document::Document;
use crate::corpus::input::lines::one_word;
use crate::corpus::layout::brat::file_name;

pub(super) fn write(folder: &Path, document: &Document, labelled: bool) -> Result<()> {
    let name = file_name(&document.id);
    let create = |extension: &str, contents: &str| {
        let file = File::create_new(folder.join(format!("{name}.{extension}")));
        let written = file.and_then(|mut file| file.write_all(contents.as_bytes()));
        written.with_context(|| format!("cannot write {name}.{extension}"))
    };
    create("txt", &document.text)?;
    if !labelled {
        return Ok(());
    }
    let mut annotations = String::new();
    for ((mention, text), number) in document.mentions.iter().zip(document.mention_texts()?).zip(1..) {
        let (mut start, mut ranges, mut fragments) = (mention.span.start as usize, Vec::new(), Vec::new());
        for fragment in text.split(['\n', '\r']) {
            let end = start + fragment.chars().count();
            if start < end {
                ranges.push(format!("{start} {end}"));
                fragments.push(fragment);
            }
            start = end + 1;
        }
        if ranges.is_empty() {
            ranges.push(format!("{} {}", mention.span.start, mention.span.end));
        }
        let label = one_word(&mention.label);
        writeln!(annotations, "T{number}\t{label} {}\t{}", ranges.join(";"), fragments.join(" "))?;
    }
    create("ann", &annotations)
}
