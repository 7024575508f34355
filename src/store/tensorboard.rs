//! Event files for TensorBoard: records with checksums, each holding one `Event` protocol buffer.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{Progress, children};
use crate::atomic;

const PREFIX: &str = "events.out.tfevents.";

/// The event file of one stint of a run.
pub struct EventFile {
    path: PathBuf,
    epochs: usize,
}

impl EventFile {
    /// Unless the run `resumes`, this removes what an earlier training left in `folder`.
    pub fn new(folder: &Path, epochs: u32, resumes: bool) -> Result<Self> {
        let is_events = |file: &PathBuf| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        };
        for file in children(folder).into_iter().filter(|file| !resumes && is_events(file)) {
            // A reader on another host may keep a file busy. It drops the old points itself.
            let _ = atomic::remove(&file);
        }
        // TensorBoard reads a folder's files in the order of their names.
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        let path = folder.join(format!("{PREFIX}{}.{:09}", now.as_secs(), now.subsec_nanos()));
        Ok(Self { path, epochs: epochs as usize })
    }

    /// Adds a point to each curve.
    pub fn add(&self, progress: &Progress, learning_rate: f64) -> Result<()> {
        let mut scalars = vec![
            ("train/loss", progress.loss),
            ("train/learning_rate", learning_rate),
            ("train/texts_per_second", progress.texts_per_second),
        ];
        let ends_epoch = progress.step == (progress.steps * progress.epochs.len()).div_ceil(self.epochs);
        if let Some(epoch) = progress.epochs.last().filter(|_| ends_epoch) {
            scalars.push(("train/epoch_loss", epoch.train_loss));
            let scores = [("dev/strict_f1", epoch.strict_f1), ("dev/token_f1", epoch.token_f1)];
            scalars.extend(scores.into_iter().filter_map(|(tag, f1)| Some((tag, f1?))));
        }
        let values = scalars.iter().flat_map(|&(tag, value)| {
            let value = [&[SIMPLE_VALUE][..], &(value as f32).to_le_bytes()].concat();
            delimited(VALUE, &[delimited(TAG, tag.as_bytes()), value].concat())
        });

        let (now, mut bytes) = (SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64(), Vec::new());
        if !self.path.exists() {
            bytes.extend(record(now, 0, &delimited(FILE_VERSION, b"brain.Event:2")));
            // This makes TensorBoard drop the points from this step on, which a killed job left.
            bytes.extend(record(now, progress.step, &delimited(SESSION_LOG, &STATUS_START)));
        }
        bytes.extend(record(now, progress.step, &delimited(SUMMARY, &Vec::from_iter(values))));
        // Closing the file each time is what shows it to other hosts on NFS.
        let folder = self.path.parent().expect("it was joined to one");
        let file = fs::create_dir_all(folder)
            .and_then(|()| File::options().create(true).append(true).open(&self.path));
        match file.and_then(|mut file| file.write_all(&bytes)) {
            // The folder is safe to remove, even at this moment.
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) =>
            {
                Err(error).with_context(|| format!("cannot write {}", self.path.display()))
            }
            _ => Ok(()),
        }
    }
}

// Fields of event.proto and summary.proto, each as its number and its wire type.
const WALL_TIME: u8 = 1 << 3 | 1;
const STEP: u8 = 2 << 3;
const FILE_VERSION: u8 = 3 << 3 | 2;
const SUMMARY: u8 = 5 << 3 | 2;
const SESSION_LOG: u8 = 7 << 3 | 2;
const STATUS_START: [u8; 2] = [1 << 3, 1];
const VALUE: u8 = 1 << 3 | 2;
const TAG: u8 = 1 << 3 | 2;
const SIMPLE_VALUE: u8 = 2 << 3 | 5;

fn record(time: f64, step: usize, what: &[u8]) -> Vec<u8> {
    let event = [&[WALL_TIME][..], &time.to_le_bytes(), &[STEP], &varint(step), what].concat();
    let checksum =
        |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &event, &checksum(&event)].concat()
}

fn delimited(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[field][..], &varint(bytes.len()), bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}
