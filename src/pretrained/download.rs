//! One file into the hub's cache. The client does the work; this gives it time limits and retries.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fs, pin::pin};

use anyhow::Result;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTypeModel;
use hf_hub::{HFClient, HFError, HFRepository, HFResult};

pub struct Remote {
    repository: HFRepository<RepoTypeModel>,
    runtime: tokio::runtime::Runtime,
}

impl Remote {
    pub fn new(name: &str) -> Result<Self> {
        let http = reqwest::Client::builder().user_agent(concat!("medspan/", env!("CARGO_PKG_VERSION")));
        let http = http.read_timeout(timeout("HF_HUB_DOWNLOAD_TIMEOUT")).build()?;
        let mut client = HFClient::builder().client(http).retry_max_attempts(0).cache_dir(cache_folder());
        // The client would look for a saved token without expanding `~`.
        let token = env::var_os("HF_TOKEN_PATH").map_or(hf_hub::hf_home().join("token"), PathBuf::from);
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if !is_set("HF_TOKEN")
            && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")
            && let Ok(token) = fs::read_to_string(expanded(&token))
        {
            client = client.token(token.trim());
        }
        let (owner, name) = hf_hub::split_id(name);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { repository: client.build()?.model(owner, name), runtime })
    }

    /// The file in the cache. `None` means that the hub is down and the caller `can_do_without` it.
    pub fn download(
        &self,
        file: &str,
        revision: &str,
        mut can_do_without: bool,
    ) -> HFResult<Option<PathBuf>> {
        let mut waited = 0;
        loop {
            let size = Arc::new(AnnouncedSize::default());
            let error = match self.runtime.block_on(self.attempt(file, revision, &size)) {
                // Another program is downloading the same file.
                Err(HFError::CacheLockTimeout { .. }) => continue,
                Err(error) => error,
                Ok(path) => return Ok(Some(path)),
            };
            let (asked, most) = match &error {
                // The hub counts requests over five minutes.
                HFError::RateLimited { retry_after, .. } => (retry_after.map(|wait| wait.as_secs()), 330),
                HFError::Http { context } if matches!(context.status.as_u16(), 408 | 500..) => (None, 30),
                HFError::Request { .. } | HFError::Xet { .. } | HFError::Other(_) => (None, 30),
                HFError::Io(error) if error.kind() == ErrorKind::TimedOut => (None, 30),
                _ => return Err(error),
            };
            // A file that the hub has announced is known to be missing from the cache.
            can_do_without &= size.0.get().is_none();
            if can_do_without && waited > 0 {
                return Ok(None);
            }
            let wait = if can_do_without { 1 } else { asked.unwrap_or(8.min(waited + 1)).max(1) };
            waited = wait.saturating_add(waited);
            if waited > most {
                return Err(error);
            }
            tracing::warn!("cannot download {file}: {}; trying again in {wait} s", cause(error));
            std::thread::sleep(Duration::from_secs(wait));
        }
    }

    async fn attempt(&self, file: &str, revision: &str, size: &Arc<AnnouncedSize>) -> HFResult<PathBuf> {
        let download = self.repository.download_file().filename(file).revision(revision);
        let mut download = pin!(download.progress(size.clone()).send());
        // The client asks for the size over a connection of its own, which has no time limit.
        let path = match tokio::time::timeout(timeout("HF_HUB_ETAG_TIMEOUT"), &mut download).await {
            Ok(done) => done?,
            Err(_) if size.0.get().is_some() => download.await?,
            Err(elapsed) => return Err(io::Error::from(elapsed).into()),
        };
        // The client stores whatever body it is sent, even an error page.
        let found = fs::metadata(&path)?.len();
        if let Some(expected) = size.0.get().filter(|&&expected| expected != 0 && expected != found) {
            fs::remove_file(path.canonicalize()?)?;
            return Err(HFError::Other(format!("{found} of {expected} bytes arrived")));
        }
        Ok(path)
    }

    /// A download reports a missing revision as a missing file. This request keeps the hub's reason.
    pub fn lacks_revision(&self, revision: &str) -> bool {
        let ask = |revision| {
            self.runtime.block_on(
                self.repository.get_file_metadata().filepath(super::CONFIG).revision(revision).send(),
            )
        };
        let Err(HFError::EntryNotFound { context: Some(answer), .. }) = ask(revision) else { return false };
        // A mirror may give no reason.
        answer.error_code.map_or_else(|| ask("main").is_ok(), |code| code == "RevisionNotFound")
    }
}

pub fn cause(error: HFError) -> String {
    anyhow::Error::from(error).root_cause().to_string()
}

pub fn cache_folder() -> PathBuf {
    expanded(&hf_hub::resolve_cache_dir())
}

/// With `~` and `$NAME` expanded, as in Python. An unset `$NAME` stays.
fn expanded(path: &Path) -> PathBuf {
    // With HOME unset the client would use /tmp, where other users could plant a model.
    let fallback =
        path.strip_prefix("/tmp/.cache/huggingface").ok().filter(|_| env::var_os("HOME").is_none());
    let path = fallback.map_or(path.to_owned(), |rest| Path::new("~/.cache/huggingface").join(rest));
    shellexpand::path::full_with_context_no_errors(&path, env::home_dir, |name| env::var_os(name))
        .into_owned()
}

fn timeout(variable: &str) -> Duration {
    let seconds = env::var(variable).ok().and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(10))
}

#[derive(Default)]
struct AnnouncedSize(OnceLock<u64>);

impl ProgressHandler for AnnouncedSize {
    fn on_progress(&self, event: &ProgressEvent) {
        if let ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) = event {
            self.0.get_or_init(|| *total_bytes);
        }
    }
}
