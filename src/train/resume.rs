//! Resume state: all that a run needs to go on exactly as if it had not stopped: to the
//! bit on a CPU, and up to the order of atomic additions on a GPU.
//!
//! The file is a line of JSON, then the buffers as little-endian floats, then BLAKE3 of all that.
//! The buffers are whole, so a group of any width can read them. Data order and dropout derive from
//! the seed and the step, so no generator is saved.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use tch::{Device, Kind, Tensor};

use crate::atomic;
use crate::model::Layout;
use crate::store::TrainingState;
use crate::torch::host;

/// A resume file whose checksum has matched.
pub(super) struct Checkpoint {
    pub state: TrainingState,
    file: BufReader<File>,
}

impl Checkpoint {
    /// `None` if there is no such file, or it is damaged. A failure to read may be temporary, so it is an error.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let open = || File::open(path).map(BufReader::new);
        let mut whole = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut checksum = Vec::new();
        let length = whole.get_ref().metadata()?.len().saturating_sub(blake3::OUT_LEN as u64);
        let hash = blake3::Hasher::new().update_reader(whole.by_ref().take(length))?.finalize();
        whole.read_to_end(&mut checksum)?;
        if hash.as_bytes() != &checksum[..] {
            return Ok(None);
        }
        let mut file = open()?;
        Ok(Some(Self { state: TrainingState::read(&mut file)?, file }))
    }

    /// Fills `buffers`, which must be those that were saved.
    pub fn restore(mut self, buffers: &[Tensor]) -> Result<TrainingState> {
        const PIECE: usize = 1 << 20;
        let mut values = vec![0_f32; PIECE];
        for buffer in buffers {
            for start in (0..buffer.numel()).step_by(PIECE) {
                let values = &mut values[..PIECE.min(buffer.numel() - start)];
                self.file.read_exact(bytemuck::cast_slice_mut(values))?;
                Layout::part(buffer, start..start + values.len())?.f_copy_(&Tensor::f_from_slice(values)?)?;
            }
        }
        ensure!(
            self.file.bytes().take(blake3::OUT_LEN + 1).count() == blake3::OUT_LEN,
            "it is of another model"
        );
        Ok(self.state)
    }
}

/// Writes resume state, one file at a time.
pub(super) struct CheckpointWriter {
    path: PathBuf,
    writing: Option<JoinHandle<Result<()>>>,
}

impl CheckpointWriter {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), writing: None }
    }

    /// Buffers on a GPU are copied, and written while training goes on. On a CPU a copy would
    /// double the memory and the writing would take a core anyway, so this waits.
    pub fn save(&mut self, state: &TrainingState, buffers: &[Tensor]) -> Result<()> {
        self.wait()?;
        let on_host: Vec<Tensor> = buffers
            .iter()
            .map(|buffer| buffer.f_to_device_(Device::Cpu, Kind::Float, false, false))
            .collect::<Result<_, _>>()?;
        let (path, line) = (self.path.clone(), serde_json::to_string(state)? + "\n");
        self.writing = Some(thread::spawn(move || {
            atomic::write_with(&path, |file| {
                let mut hasher = blake3::Hasher::new();
                let buffers = on_host.iter().map(|buffer| host::floats(buffer).map(bytemuck::cast_slice));
                for bytes in [Ok(line.as_bytes())].into_iter().chain(buffers) {
                    let bytes = bytes?;
                    hasher.update(bytes);
                    file.write_all(bytes)?;
                }
                Ok(file.write_all(hasher.finalize().as_bytes())?)
            })
        }));
        if buffers.iter().any(|buffer| buffer.device().is_cuda()) { Ok(()) } else { self.wait() }
    }

    /// Returns once the last save is on disk.
    pub fn wait(&mut self) -> Result<()> {
        let joined = self.writing.take().map_or(Ok(Ok(())), JoinHandle::join);
        joined.map_err(|_| anyhow!("the writer panicked"))?.context("cannot save resume state")
    }
}

impl Drop for CheckpointWriter {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
