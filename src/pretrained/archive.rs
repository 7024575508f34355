//! The entries of a zip or tar archive, as byte ranges of a file.
//!
//! What is stored plainly is read in place. What is compressed is inflated once into the cache, under
//! a name of our own: an entry's name is never used as a path.

use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::bytes::{Bytes, DAMAGED};
use super::{cache, torch_file};

/// Where a tar header has its signature.
const TAR_SIGNATURE_AT: usize = 257;

pub type Entries = Vec<(String, Bytes)>;

/// The entries whose names are `wanted`, or `None` if the file is no archive, or is PyTorch's own zip.
pub fn entries(path: &Path, wanted: fn(&str) -> bool) -> Result<Option<Entries>> {
    let file = Bytes::open(path)?;
    let start = file.head(512)?;
    if start.starts_with(b"PK") {
        zip_entries(path, &file, wanted)
    } else if start.starts_with(b"\x1f\x8b") {
        tar_entries(&cache::inflated(path, 0, MultiGzDecoder::new(file.reader()))?, wanted).map(Some)
    } else if start.get(TAR_SIGNATURE_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        tar_entries(&file, wanted).map(Some)
    } else {
        Ok(None)
    }
}

fn zip_entries(path: &Path, file: &Bytes, wanted: fn(&str) -> bool) -> Result<Option<Entries>> {
    let mut zip = ZipArchive::new(BufReader::new(file.reader())).context(DAMAGED)?;
    if zip.file_names().any(|name| name.ends_with(torch_file::PICKLE)) {
        return Ok(None);
    }
    let mut entries = Entries::new();
    for index in 0..zip.len() {
        let Some(name) = zip.name_for_index(index).filter(|name| wanted(name)).map(str::to_owned) else {
            continue;
        };
        let entry = zip.by_index(index).with_context(|| format!("cannot open {name} in it"))?;
        let bytes = match entry.compression() {
            CompressionMethod::Stored => file.slice(entry.data_start(), entry.size())?,
            _ => cache::inflated(path, index, entry)?,
        };
        entries.push((name, bytes));
    }
    Ok(Some(entries))
}

fn tar_entries(file: &Bytes, wanted: fn(&str) -> bool) -> Result<Entries> {
    let mut entries = Entries::new();
    for entry in tar::Archive::new(file.reader()).entries_with_seek()? {
        let entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // Every entry is checked, since a truncated archive may have lost a file of settings.
        let bytes = file.slice(entry.raw_file_position(), entry.size())?;
        if entry.header().entry_type().is_file() && wanted(&name) {
            entries.push((name, bytes));
        }
    }
    Ok(entries)
}
