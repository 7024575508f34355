//! Resume state: all that a run needs to go on exactly as if it had not stopped: to the
//! bit on a CPU, and up to the order of atomic additions on a GPU.
//!
//! The file is a line of JSON, then the buffers as little-endian floats, then BLAKE3 of all that.
//! Data order and dropout derive from the seed and the step, so no generator is saved.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use crate::atomic;
use crate::model::Layout;
use crate::store::{EpochRecord, Stint};
use crate::torch::host;

/// Where a run has got to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Steps taken.
    pub step: usize,
    /// The summed losses of this epoch's steps.
    pub epoch_loss: f64,
    /// The mean over the last few steps.
    #[serde(default)]
    pub recent_loss: f64,
    pub epochs: Vec<EpochRecord>,
    pub kept_epoch: usize,
    /// Whether a copy of the kept epoch's weights follows the other buffers.
    pub has_kept_weights: bool,
    pub train_seconds: f64,
    pub stints: Vec<Stint>,
    /// This epoch's negatives. They were mined with earlier weights, so they cannot be derived again.
    #[serde(default)]
    pub sample: Vec<usize>,
}

/// The size of the group that wrote `path`, if it can be read.
pub fn saved_width(path: &Path) -> Option<usize> {
    let (state, _) = read_state(&mut BufReader::new(File::open(path).ok()?)).ok()?;
    Some(state.stints.last()?.ranks.len())
}

fn read_state(file: &mut impl BufRead) -> Result<(State, Vec<u8>)> {
    let mut line = Vec::new();
    file.take(1 << 26).read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, line))
}

/// A resume file whose checksum has matched.
pub(super) struct Checkpoint {
    pub state: State,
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
        Ok(Some(Self { state: read_state(&mut file)?.0, file }))
    }

    /// Fills `buffers`, which must be those that were saved.
    pub fn restore(mut self, buffers: &[Tensor]) -> Result<State> {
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
    pub fn save(&mut self, state: &State, buffers: &[Tensor]) -> Result<()> {
        self.wait()?;
        let on_host: Vec<Tensor> =
            buffers.iter().map(|buffer| buffer.f_to_device(Device::Cpu)).collect::<Result<_, _>>()?;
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
