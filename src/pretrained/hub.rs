//! Files from the Hugging Face hub, through the cache that Python's `huggingface_hub` also uses.
//!
//! The cache is asked first. It records files that a commit lacks as well as those it has, so a model
//! that was fetched once never needs the network again. Python records fewer absences, so without the
//! hub, a snapshot that Python made is taken as it is.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hf_hub::HFError;

use super::download::{Remote, cache_folder, cause};
use crate::diagnostic::Diagnostic;
use crate::lock::Lock;

/// Among a commit's absences, this says that medspan has been recording them. A file that the cache then
/// knows nothing of is one that an interrupted download never reached.
const RECORDING: &str = ".medspan";

/// One revision of a model's repository.
pub struct Repository {
    name: String,
    revision: String,
    /// Fixed by the first file, so that a branch that moves cannot mix two commits.
    commit: Option<String>,
    folder: PathBuf,
    /// Where in the repository the model lies.
    pub subfolder: PathBuf,
    /// Ranks that start together wait at the lock for the first. The client's own locks let each waiter
    /// download the file again. A read-only cache has no lock.
    connection: Option<(Remote, Option<Lock>)>,
    /// Absences that wait for some file to arrive. Until then, "not found" may be about the whole repository.
    unrecorded: Vec<String>,
    cache_only: bool,
    announced: bool,
}

impl Repository {
    /// Reads `owner/name@revision`, where the owner and the revision are optional.
    pub fn named(text: &str) -> Option<Self> {
        let (name, revision) = text.split_once('@').unwrap_or((text, "main"));
        let is_part = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
        };
        let valid = name.split('/').count() <= 2 && name.split('/').chain(revision.split('/')).all(is_part);
        valid.then(|| Self {
            name: name.to_owned(),
            revision: revision.to_owned(),
            commit: is_commit(revision).then(|| revision.to_ascii_lowercase()),
            folder: cache_folder().join(folder_name(name)),
            subfolder: PathBuf::new(),
            connection: None,
            unrecorded: vec![RECORDING.to_owned()],
            cache_only: false,
            announced: false,
        })
    }

    /// Whether a file that the cache knows nothing of has been taken to be absent, for want of the hub.
    pub fn is_cache_only(&self) -> bool {
        self.cache_only
    }

    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// The cached copy of `file`, or `None` if the repository does not have it.
    pub fn file(&mut self, file: &str) -> Result<Option<PathBuf>> {
        let path = self.subfolder.join(file);
        self.fetch(&path.to_string_lossy())
    }

    fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>> {
        if let Some(known) = self.cached(file).or(self.cache_only.then_some(None)) {
            return Ok(known);
        }
        let is_pythons = self.has_snapshot() && self.cached(RECORDING).is_none();
        if is_offline() {
            let problem =
                format!("HF_HUB_OFFLINE is set, and the cache knows nothing of {file} of `{}`", self.name);
            return if is_pythons {
                Ok(self.without_hub())
            } else {
                bail!(Diagnostic::new(problem).help(FETCH_FIRST))
            };
        }
        let Some((remote, _)) = &self.connection else {
            let lock = cache_folder().join(".locks").join(folder_name(&self.name)).join("medspan.lock");
            let remote = Remote::new(&self.name).context("cannot start the hub's client")?;
            self.connection = Some((remote, Lock::wait(&lock).ok()));
            // Whoever held the lock may have fetched it.
            return self.fetch(file);
        };
        if !std::mem::replace(&mut self.announced, true) {
            tracing::info!("downloading {} from the Hugging Face hub", self.name);
        }
        let revision = self.commit.as_ref().unwrap_or(&self.revision);
        let downloaded = match remote.download(file, revision, is_pythons) {
            Ok(None) => return Ok(self.without_hub()),
            Ok(path) => path,
            Err(HFError::EntryNotFound { .. })
                if self.revision != "main" && !self.has_snapshot() && remote.lacks_revision(revision) =>
            {
                let problem = format!("`{}` has no revision `{revision}`", self.name);
                bail!(Diagnostic::new(problem).help("after `@`, name a branch, a tag or a full commit hash"))
            }
            Err(HFError::EntryNotFound { .. }) => None,
            Err(error) => bail!(self.explain(file, error)),
        };
        self.resolve_revision();
        self.unrecorded.extend(downloaded.is_none().then(|| file.to_owned()));
        self.record_absences();
        Ok(downloaded)
    }

    fn without_hub(&mut self) -> Option<PathBuf> {
        tracing::warn!("without the hub, what Python cached of `{}` is taken to be all of it", self.name);
        self.cache_only = true;
        None
    }

    fn has_snapshot(&self) -> bool {
        self.entry("snapshots").is_some_and(|snapshot| snapshot.exists())
    }

    fn resolve_revision(&mut self) {
        if self.commit.is_none() {
            let commit = fs::read_to_string(self.folder.join("refs").join(&self.revision));
            self.commit =
                commit.ok().map(|commit| commit.trim().to_owned()).filter(|commit| is_commit(commit));
        }
    }

    /// What the cache knows of `file`, if anything.
    fn cached(&mut self, file: &str) -> Option<Option<PathBuf>> {
        self.resolve_revision();
        let path = self.entry("snapshots")?.join(file);
        if path.exists() {
            return Some(Some(path));
        }
        self.entry(".no_exist")?.join(file).exists().then_some(None)
    }

    /// The commit's folder in one part of the cache.
    fn entry(&self, part: &str) -> Option<PathBuf> {
        Some(self.folder.join(part).join(self.commit.as_ref()?))
    }

    /// The client records an absence only if the answer names a commit, which a mirror's may not.
    fn record_absences(&mut self) {
        let Some(absent) = self.entry(".no_exist").filter(|_| self.has_snapshot()) else { return };
        // In a read-only cache, the hub is asked again the next time.
        self.unrecorded.drain(..).for_each(|file| _ = crate::atomic::write(&absent.join(file), b""));
    }

    fn explain(&self, file: &str, error: HFError) -> Diagnostic {
        let help = match error {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
                "check the spelling: there is no such folder either. A private or gated model needs HF_TOKEN"
            }
            HFError::Io(ref error) if error.kind() != std::io::ErrorKind::TimedOut => {
                "HF_HUB_CACHE can name another cache"
            }
            _ => FETCH_FIRST,
        };
        let cause = cause(error);
        Diagnostic::new(format!("cannot download {file} of `{}` from the hub: {cause}", self.name)).help(help)
    }
}

const FETCH_FIRST: &str = "on a machine that reaches the hub and shares this cache, first run `medspan fetch` \
    on the manifest, or `medspan predict` with the model and `--text`";

fn is_offline() -> bool {
    let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_lowercase();
    ["1", "on", "yes", "true"].contains(&offline.as_str())
}

fn folder_name(name: &str) -> String {
    format!("models--{}", name.replace('/', "--"))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}
