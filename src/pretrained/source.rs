//! Where a model's files come from: a path or the hub.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::hub::Repository;
use crate::diagnostic::Diagnostic;

/// A name that ends in one of these is a file's, though the hub would allow it.
const EXTENSIONS: [&str; 11] =
    ["bin", "ckpt", "gz", "json", "nemo", "pt", "safetensors", "tar", "tgz", "txt", "zip"];

pub enum Source {
    Local(PathBuf),
    Hub(Box<Repository>),
}

impl Source {
    /// A path that exists wins over a repository of the same name.
    pub fn find(name: &str, base: &Path) -> Result<Self> {
        let path = base.join(name);
        if !name.is_empty() && path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(Self::Local(path));
        }
        let names_a_file =
            name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
        match Repository::named(name).filter(|_| !names_a_file) {
            Some(repository) => Ok(Self::Hub(Box::new(repository))),
            None => bail!(Diagnostic::new(format!("cannot find `{name}`: there is no {}", path.display())).help(
                "give the path of a model, or its name on the Hugging Face hub, such as `google-bert/bert-base-cased`"
            )),
        }
    }

    /// The part of this source that lies in `subfolder`.
    pub fn inside(mut self, subfolder: &str) -> Self {
        match &mut self {
            Self::Hub(repository) => repository.subfolder.push(subfolder),
            Self::Local(folder) => folder.push(subfolder),
        }
        self
    }

    /// The file `name`, or `None` if the source is known not to have it.
    pub fn file(&mut self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Hub(repository) => repository.file(name),
            Self::Local(folder) => {
                let path = folder.join(name);
                // A broken link, as in a snapshot copied out of the hub's cache, is not an absent file.
                let present = path.symlink_metadata().is_ok();
                present.then(|| refuse_pointer(&path).map(|()| path)).transpose()
            }
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Hub(_) => None,
            Self::Local(path) => Some(path),
        }
    }

    /// Whether a file that was not found may only be missing from the cache.
    pub fn may_be_partial(&self) -> bool {
        matches!(self, Self::Hub(repository) if repository.is_cache_only())
    }

    pub fn revision(&self) -> Option<String> {
        match self {
            Self::Hub(repository) => repository.commit().map(str::to_owned),
            Self::Local(_) => None,
        }
    }
}

/// Fails on the note that Git leaves in place of a large file when LFS is not installed.
pub fn refuse_pointer(path: &Path) -> Result<()> {
    const POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(POINTER.len() as u64).read_to_end(&mut start))
        .with_context(|| format!("cannot read {}", path.display()))?;
    if start == POINTER {
        bail!(
            Diagnostic::new(format!("{} is a Git LFS pointer, not the file itself", path.display()))
                .help("install Git LFS and run `git lfs pull` in that folder")
        );
    }
    Ok(())
}
