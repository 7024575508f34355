//! File locks. The kernel or file server drops one when its holder dies, so none goes stale.
//!
//! They are `fcntl` locks on an open file description: on GPFS, those of `flock` reach no other host.
//! BeeGFS knows a holder only by its process, so a process must not look at a lock that it holds.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

/// An exclusive lock on a file, until dropped.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` if another process holds it. Creates the file, and never removes it.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        let failed = || format!("cannot lock {} (its file system must have fcntl locks)", path.display());
        let folder = path.parent().expect("a lock is inside a folder");
        let open = || File::options().write(true).create(true).truncate(false).open(path);
        let file = fs::create_dir_all(folder)
            .and_then(|()| open())
            .with_context(|| format!("cannot write {}", path.display()))?;
        for _ in 0..100 {
            match try_lock(&file, libc::F_WRLCK) {
                Ok(()) => return Ok(Some(Self { _file: file })),
                Err(TryLockError::WouldBlock) if Self::is_held(path) => break,
                // Another process is only looking, as `status` does.
                Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
            }
        }
        Ok(None)
    }

    /// Waits until no other process holds it.
    pub fn wait(path: &Path) -> Result<Self> {
        loop {
            match Self::take(path)? {
                Some(lock) => return Ok(lock),
                None => sleep(Duration::from_millis(100)),
            }
        }
    }

    /// Whether a process holds it. Writes nothing.
    pub fn is_held(path: &Path) -> bool {
        // It is tried, because BeeGFS answers `F_OFD_GETLK` for this host alone.
        File::open(path)
            .is_ok_and(|file| matches!(try_lock(&file, libc::F_RDLCK), Err(TryLockError::WouldBlock)))
    }
}

/// Locks the whole file until it is closed.
#[allow(unsafe_code)]
fn try_lock(file: &File, kind: libc::c_int) -> Result<(), TryLockError> {
    let whole =
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the file is open, and this command only reads one `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const whole) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    Err(match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EACCES) => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_at_a_lock_neither_keeps_a_job_from_it_nor_releases_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (path, looking) = (file.path(), File::open(file.path()).unwrap());
        try_lock(&looking, libc::F_RDLCK).unwrap();
        let lock = std::thread::scope(|scope| {
            let taking = scope.spawn(|| Lock::take(path).unwrap());
            sleep(Duration::from_millis(20));
            drop(looking);
            taking.join().unwrap()
        });
        assert!(lock.is_some() && Lock::is_held(path) && Lock::take(path).unwrap().is_none());
        drop(lock);
        assert!(!Lock::is_held(path));
    }
}
