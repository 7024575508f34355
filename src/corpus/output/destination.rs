//! Where documents are written: a file or folder that appears whole, or standard output.

use std::fs;
use std::io::{self, BufWriter};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::writer::Writer;
use crate::atomic;
use crate::corpus::format::{EXTENSIONS, Format, extension, has_extension};
use crate::corpus::input::lines::{input_name, is_standard_stream};
use crate::diagnostic::Diagnostic;

impl Format {
    /// The format to write at `path`: its extension's, JSON Lines on standard output (`-`), and brat
    /// for a name with no extension.
    pub fn of_output(path: &Path) -> Result<Self, Diagnostic> {
        match Self::of_path(path).filter(|format| format.is_writable()) {
            _ if is_standard_stream(path) => Ok(Self::Jsonl),
            Some(format) => Ok(format),
            None if is_device(path) => Ok(Self::Jsonl),
            None if extension(path).is_none() && !has_extension(path, "gz") => Ok(Self::Brat),
            None => Err(Diagnostic::new(format!("cannot tell which format to write to {}", path.display()))
                .help(format!("end its name in {EXTENSIONS}, or in a slash for a brat folder"))),
        }
    }
}

/// Replaces `path` with the documents that `fill` writes, unless `fill` fails. `-` is standard
/// output, and a name that ends in `.gz` is compressed. Without a `format`, [`Format::of_output`] decides.
pub fn write_to<T>(
    path: &Path,
    format: Option<Format>,
    fill: impl FnOnce(&mut Writer) -> Result<T>,
) -> Result<T> {
    let format = format.map_or_else(|| Format::of_output(path), Ok)?;
    let filled = |mut writer: Writer| {
        let value = fill(&mut writer)?;
        writer.finish().map(|()| value)
    };
    if is_standard_stream(path) {
        filled(Writer::new(&mut BufWriter::with_capacity(1 << 16, io::stdout().lock()), format)?)
    } else if is_device(path) {
        filled(Writer::new(&mut BufWriter::new(fs::File::options().append(true).open(path)?), format)?)
    } else if format == Format::Brat {
        if path.is_file() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()) {
            let problem = Diagnostic::new(format!("{} already exists and is not empty", path.display()));
            return Err(problem.help("brat is written to a new or empty folder").into());
        }
        atomic::write_folder(path, |folder| filled(Writer::brat(folder)))
    } else if has_extension(path, "gz") {
        atomic::write_with(path, |file| {
            let mut gzip = BufWriter::new(GzEncoder::new(file, Compression::default()));
            let value = filled(Writer::new(&mut gzip, format)?)?;
            gzip.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
            Ok(value)
        })
    } else {
        atomic::write_with(path, |file| filled(Writer::new(file, format)?))
    }
}

/// A pipe or `/dev/null` must be written to, not replaced. So must `/dev/stdout`, even when it leads to a file.
fn is_device(path: &Path) -> bool {
    let names_descriptor =
        ["/dev", "/dev/fd", "/proc/self/fd"].iter().any(|folder| path.parent() == Some(Path::new(folder)));
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_dir() && (names_descriptor || !metadata.is_file()))
}

/// Refuses an output that is one of the inputs by any name, or that lies in an input folder.
pub fn check_not_input(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let target = identity(output, io::stdout());
    // A new file in an input folder replaces nothing.
    let resolved = output.canonicalize().ok().filter(|_| !is_standard_stream(output));
    let folders = resolved.iter().flat_map(|output| output.ancestors().skip(1));
    let taken: Vec<_> = folders.filter_map(|folder| identity(folder, io::stdout())).chain(target).collect();
    for input in inputs {
        if identity(input.as_ref(), io::stdin()).is_some_and(|input| taken.contains(&input)) {
            let input = input_name(input.as_ref()).display();
            let problem = Diagnostic::new(format!("the output would overwrite the input {input}"));
            return Err(problem.help("write to another path").into());
        }
    }
    Ok(())
}

/// The device and inode of a file or folder, where `-` is whatever `standard` was redirected to.
fn identity(path: &Path, standard: impl AsFd) -> Option<(u64, u64)> {
    let metadata = match is_standard_stream(path) {
        true => fs::File::from(standard.as_fd().try_clone_to_owned().ok()?).metadata().ok()?,
        false => fs::metadata(path).ok()?,
    };
    (metadata.is_file() || metadata.is_dir()).then(|| (metadata.dev(), metadata.ino()))
}
