//! Safetensors files, read by their header alone and written one tensor at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use safetensors::tensor::{Metadata, TensorInfo};

use super::bytes::Bytes;
use super::names::Naming;
use super::tensor::{Dtype, Tensor, Tensors};
use super::{Architecture, Parameter};

/// The size of the number that opens the file and gives the header's length.
const PREAMBLE: u64 = 8;
/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub fn read(file: &Bytes) -> Result<Tensors> {
    let length: u64 = bytemuck::pod_read_unaligned(&file.slice(0, PREAMBLE)?.head(PREAMBLE)?);
    ensure!(length <= LONGEST_HEADER, "it is not a safetensors file");
    let header: Metadata = serde_json::from_slice(&file.slice(PREAMBLE, length)?.head(length)?)
        .context("its header is damaged")?;
    let data = file.slice(PREAMBLE + length, header.data_len() as u64)?;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let dtype = match info.dtype {
            safetensors::Dtype::F32 => Dtype::F32,
            safetensors::Dtype::F16 => Dtype::F16,
            safetensors::Dtype::BF16 => Dtype::Bf16,
            other => Dtype::Other(other.to_string()),
        };
        let (start, end) = info.data_offsets;
        Ok((
            name,
            Tensor::row_major(dtype, info.shape.clone(), data.slice(start as u64, (end - start) as u64)?),
        ))
    });
    tensors.collect()
}

/// Writes a token classifier with `tags` outputs under the names that Transformers gives its tensors.
pub fn write(
    path: &Path,
    architecture: &Architecture,
    tags: usize,
    values: &dyn Fn(Parameter) -> Result<Vec<f32>>,
) -> Result<()> {
    let parameters = architecture.parameters(tags);
    let naming = Naming::for_tagger(architecture.family);
    let (mut entries, mut end) = (Vec::new(), 0);
    for (parameter, shape) in &parameters {
        for (name, shape) in naming.parts(architecture, *parameter, shape) {
            let start = end;
            end += shape.iter().product::<usize>() * size_of::<f32>();
            entries.push((
                name,
                TensorInfo { dtype: safetensors::Dtype::F32, shape, data_offsets: (start, end) },
            ));
        }
    }
    let about = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let mut header = serde_json::to_vec(&Metadata::new(Some(about), entries)?)?;
    // Readers that map the file need the numbers aligned.
    header.resize(header.len().next_multiple_of(PREAMBLE as usize), b' ');

    let mut file = File::create(path)?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for (parameter, shape) in parameters {
        let numbers = values(parameter)?;
        let count = numbers.len();
        ensure!(
            count == shape.iter().product::<usize>(),
            "{parameter:?} of shape {shape:?} has {count} numbers"
        );
        file.write_all(bytemuck::cast_slice(&numbers))?;
    }
    Ok(())
}
