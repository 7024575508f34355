//! What is remembered about large files between commands, under the user's cache folder.

use std::fs::{self, File, Metadata};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use super::bytes::{Bytes, DAMAGED};
use crate::atomic;
use crate::digest::Digest;
use crate::lock::Lock;

/// Smaller files are hashed or inflated so quickly that nothing is kept.
const SMALLEST_REMEMBERED: u64 = 4 << 20;

/// A file changed more recently than this could change again within one tick of a coarse clock, and
/// keep its times.
const SETTLED: Duration = Duration::from_secs(3);

/// The most that an archive may inflate to. Megatron-BERT-345M in fp32 is 1.4 GB.
const LARGEST_INFLATED: u64 = 16 << 30;

/// The folder `name` of medspan's cache, which may not exist yet.
fn folder(name: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("medspan").join(name))
}

/// Hashes a file's contents, or recalls the hash if the file has not changed since.
pub fn digest(path: &Path) -> Result<Digest> {
    digest_at(path, folder("digests").as_deref(), SystemTime::now())
        .with_context(|| format!("cannot read {}", path.display()))
}

fn digest_at(path: &Path, memos: Option<&Path>, now: SystemTime) -> Result<Digest> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let changed =
        SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    let memo = memos
        .filter(|_| metadata.len() >= SMALLEST_REMEMBERED && changed + SETTLED < now)
        .map(|memos| memos.join(identity(&metadata).as_str()));
    let recalled = memo.as_ref().and_then(|memo| Digest::try_from(fs::read_to_string(memo).ok()?).ok());
    if let Some(digest) = recalled {
        return Ok(digest);
    }
    let digest = Digest::from(blake3::Hasher::new().update_reader(&file)?.finalize());
    if let Some(memo) = memo
        && let Err(error) = atomic::write(&memo, digest.as_str().as_bytes())
    {
        tracing::debug!("{error:#}");
    }
    Ok(digest)
}

/// Leaves out the device, whose number differs between the nodes that mount one network file system.
fn identity(file: &Metadata) -> Digest {
    Digest::of(&(file.len(), file.ino(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()))
}

/// What `contents` yields, kept from the first time that this `member` of `archive` was read.
pub fn inflated(archive: &Path, member: usize, contents: impl Read) -> Result<Bytes> {
    inflated_at(contents, LARGEST_INFLATED, || {
        let folder =
            folder("inflated").context("there is no cache to inflate it into; set XDG_CACHE_HOME")?;
        Ok(folder.join(format!("{}-{member}", digest(archive)?)))
    })
}

fn inflated_at(mut contents: impl Read, most: u64, path: impl FnOnce() -> Result<PathBuf>) -> Result<Bytes> {
    // Not `io::copy`, which would report a damaged archive as a failure to write.
    let mut next_block = || {
        let mut block = Vec::new();
        let read = contents.by_ref().take(SMALLEST_REMEMBERED).read_to_end(&mut block);
        read.map(|_| block).map_err(|error| anyhow!("{DAMAGED}: {error}"))
    };
    let mut block = next_block()?;
    if (block.len() as u64) < SMALLEST_REMEMBERED {
        let mut file = tempfile::tempfile()?;
        file.write_all(&block)?;
        return Bytes::of(file);
    }
    let path = path()?;
    // Without the lock, ranks only repeat each other's work.
    let _lock = (!path.exists()).then(|| Lock::wait(&path.with_extension("lock")));
    if !path.exists() {
        tracing::info!("inflating a checkpoint into {}", path.display());
        atomic::write_with(&path, |file| {
            let mut total = 0;
            while !block.is_empty() {
                total += block.len() as u64;
                ensure!(total <= most, "it inflates to more than {most} bytes");
                file.write_all(&block)?;
                block = next_block()?;
            }
            Ok(())
        })?;
    }
    Bytes::open(&path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memo_serves_only_a_settled_unchanged_file() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, memos) = (scratch.path().join("weights"), scratch.path().join("memos"));
        let mut contents = vec![7; SMALLEST_REMEMBERED as usize];
        fs::write(&path, &contents).unwrap();
        let (now, later) = (SystemTime::now(), SystemTime::now() + 100 * SETTLED);
        let digest = |when| digest_at(&path, Some(&memos), when).unwrap();

        assert_eq!(digest(now), Digest::of_bytes(&contents));
        assert!(!memos.exists());
        assert_eq!(digest(later), Digest::of_bytes(&contents));

        let memo = fs::read_dir(&memos).unwrap().next().unwrap().unwrap().path();
        let planted = Digest::of("planted");
        fs::write(&memo, planted.as_str()).unwrap();
        assert_eq!(digest(later), planted);
        assert_eq!(digest(now), Digest::of_bytes(&contents));

        contents[1000] = 8;
        fs::write(&path, &contents).unwrap();
        File::open(&path).unwrap().set_modified(now - SETTLED).unwrap();
        assert_eq!(digest(later), Digest::of_bytes(&contents));
    }

    #[test]
    fn a_large_member_is_inflated_once_and_an_endless_one_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, size) = (scratch.path().join("member"), 2 * SMALLEST_REMEMBERED + 1);
        let inflate =
            |byte, size| inflated_at(std::io::repeat(byte).take(size), 20 << 20, || Ok(path.clone()));

        assert!(inflate(1, u64::MAX).unwrap_err().to_string().contains("more than"));
        assert_eq!(inflate(2, 3).unwrap().head(9).unwrap(), [2; 3]);
        assert!(!path.exists());
        assert_eq!(inflate(3, size).unwrap().length(), size);
        assert_eq!(inflate(4, size).unwrap().head(1).unwrap(), [3]);
    }

    #[test]
    fn a_cache_that_cannot_be_written_costs_only_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let contents = vec![1; SMALLEST_REMEMBERED as usize];
        fs::write(&file, &contents).unwrap();
        let digest =
            digest_at(file.path(), Some(&file.path().join("memos")), SystemTime::now() + 100 * SETTLED);
        assert_eq!(digest.unwrap(), Digest::of_bytes(&contents));
    }
}
