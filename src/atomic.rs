//! Files and folders that appear whole or not at all, and are on disk once they have appeared.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};

/// Starts the name of everything half-written, so that what a killed process left can be found.
pub const PARTIAL_PREFIX: &str = ".partial-";

/// Tells what this process has half-written from what others in the same folder have.
static OWN_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{PARTIAL_PREFIX}{:08x}", rand::random::<u32>()));

/// Replaces `path` with `bytes`.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |file| Ok(file.write_all(bytes)?))
}

/// Replaces `path` with what `fill` writes, unless `fill` fails. Creates missing parent folders.
///
/// A link stays, and its target is replaced. A file that is replaced keeps its permissions and group.
pub fn write_with<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failed = || format!("cannot write {}", path.display());
    let path = &followed(path).with_context(failed)?;
    let parent = parent_of(path).with_context(failed)?;
    let partial = partial(path, 0o666).tempfile_in(parent).with_context(failed)?;
    let mut writer = BufWriter::with_capacity(1 << 16, partial.as_file());
    let value = fill(&mut writer).map_err(|error| match error.is::<std::io::Error>() {
        true => error.context(failed()),
        false => error,
    })?;
    writer.flush().with_context(failed)?;
    drop(writer);
    keep_access(path, partial.path()).with_context(failed)?;
    partial.as_file().sync_all().with_context(failed)?;
    partial.persist(path).map_err(|error| error.error).with_context(failed)?;
    sync(parent).with_context(failed)?;
    Ok(value)
}

/// Creates the folder `path`, which must be absent or empty, with what `fill` puts in it.
pub fn write_folder<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let failed = || format!("cannot create {}", path.display());
    let path = &followed(path).with_context(failed)?;
    let parent = parent_of(path).with_context(failed)?;
    let mut partial = partial(path, 0o777).tempdir_in(parent).with_context(failed)?;
    let value = fill(partial.path())?;
    sync_tree(partial.path()).with_context(failed)?;
    keep_access(path, partial.path()).with_context(failed)?;
    fs::rename(partial.path(), path).with_context(failed)?;
    partial.disable_cleanup(true);
    sync(parent).with_context(failed)?;
    Ok(value)
}

/// Moves a file or folder that is already on disk. Creates missing parent folders.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let moved = parent_of(to).and_then(|parent| fs::rename(from, to).and_then(|()| sync(parent)));
    moved.with_context(|| format!("cannot create {}", to.display()))
}

/// Removes a file or folder, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Removes what killed processes left half-written in `folder`, where no other may be writing.
pub fn remove_partials(folder: &Path) -> Result<()> {
    remove_prefixed(folder, PARTIAL_PREFIX)
}

/// Removes what this process has half-written of `path`, which then never appears.
pub fn abandon(path: &Path) -> Result<()> {
    remove_prefixed(parent_of(&followed(path)?)?, &OWN_PREFIX)
}

fn remove_prefixed(folder: &Path, prefix: &str) -> Result<()> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut partials = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    partials.try_for_each(|entry| remove(&entry.path()))
}

/// `path` from the root, with the links followed in as much of it as exists.
pub fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let real = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()).components().collect())
}

/// Where a chain of links ends, whether or not anything is there yet.
fn followed(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    // Taking the components drops a final slash, which would hide a link to a folder.
    let chain = std::iter::successors(Some(path.components().collect()), next).take(MOST_LINKS);
    chain.last().filter(|end| !end.is_symlink()).context("its links go round in a circle")
}

/// The user's umask narrows `mode`, as for any new file. What replaces something is private until it is whole.
fn partial(path: &Path, mode: u32) -> tempfile::Builder<'static, 'static> {
    let (mut builder, mode) = (tempfile::Builder::new(), if path.exists() { mode & 0o700 } else { mode });
    builder.prefix(OWN_PREFIX.as_str()).permissions(Permissions::from_mode(mode));
    builder
}

/// Gives `new` the group and permissions of `old`, if there is one.
fn keep_access(old: &Path, new: &Path) -> std::io::Result<()> {
    let Ok(old) = old.metadata() else { return Ok(()) };
    // A user who is not in that group cannot keep it, and then no group gets its rights.
    let has_group =
        new.metadata()?.gid() == old.gid() || std::os::unix::fs::chown(new, None, Some(old.gid())).is_ok();
    fs::set_permissions(new, Permissions::from_mode(old.mode() & if has_group { 0o7777 } else { 0o707 }))
}

fn parent_of(path: &Path) -> std::io::Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(parent)?;
    Ok(parent)
}

fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}

fn sync_tree(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            sync_tree(&entry?.path())?;
        }
    }
    sync(path)
}
