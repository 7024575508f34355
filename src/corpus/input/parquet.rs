//! The rows of a Parquet file as objects, a page at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use parquet::basic::{Compression, LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::background::{self, damaged};
use super::json::{Entries, Entry};
use crate::corpus::schema::{Kind, Schema};
use crate::diagnostic::Diagnostic;

/// The names of each column's numbered classes.
pub type ClassNames = BTreeMap<String, Vec<String>>;

pub struct Parquet {
    /// Their lines are row numbers.
    pub entries: Entries,
    pub class_names: ClassNames,
    /// The kinds of the columns that are not nested.
    pub schema: Schema,
}

/// The library's errors are not shown, because some quote a cell.
pub fn open(path: &Path, file: File) -> Result<Parquet, Diagnostic> {
    let mut opened = background::items(path, |path, sender| {
        sender.send(Ok(SerializedFileReader::new(file).map_err(|_| damaged(path))?))
    })?;
    let reader = opened.next().unwrap_or_else(|| Err(damaged(path)))?;
    let metadata = reader.metadata();
    let mut chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    if chunks.any(|chunk| matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZO)) {
        let problem = Diagnostic::new(format!("{} is compressed with Brotli or LZO", path.display()));
        return Err(problem.help("write it with Snappy, zstd, gzip or LZ4"));
    }
    let fields = metadata.file_metadata().schema().get_fields().iter();
    let schema = Schema(fields.map(|field| (field.name().to_owned(), kind(field))).collect());
    let (class_names, kinds) = (class_names(metadata).unwrap_or_default(), schema.clone());
    let entries = background::items(path, move |path, sender| {
        for (row, line) in reader.get_row_iter(None).map_err(|_| damaged(path))?.zip(1..) {
            let fields = row.map_err(|_| damaged(path))?.into_columns().into_iter().zip(&kinds.0);
            let object = fields.map(|((name, field), (_, kind))| (name, value(field, kind))).collect();
            sender.send(Ok(Entry { line, column: None, object }))?;
        }
        Ok(())
    })?;
    Ok(Parquet { entries, class_names, schema })
}

fn kind(field: &Type) -> Kind {
    if !field.is_primitive() {
        return Kind::Unknown;
    }
    match (field.get_basic_info().logical_type_ref(), field.get_physical_type()) {
        (Some(LogicalType::Date), _) => Kind::Date,
        (Some(LogicalType::Timestamp(time)), _) => {
            Kind::Timestamp { utc: time.is_adjusted_to_u_t_c, unit: time.unit }
        }
        (_, Physical::INT96) => Kind::Timestamp { utc: false, unit: TimeUnit::MILLIS },
        (None | Some(LogicalType::Integer(_)), Physical::INT32 | Physical::INT64) => Kind::Integer,
        (_, Physical::FLOAT | Physical::DOUBLE) => Kind::Float,
        _ => Kind::Unknown,
    }
}

fn value(field: Field, kind: &Kind) -> Value {
    match (field, kind) {
        (Field::Str(text), _) => Value::String(text),
        // Some writers do not mark their strings as such.
        (Field::Bytes(bytes), _) if bytes.as_utf8().is_ok() => String::from_utf8_lossy(bytes.data()).into(),
        (
            Field::Long(time) | Field::TimestampMillis(time) | Field::TimestampMicros(time),
            Kind::Timestamp { utc, unit },
        ) => match Timestamp::from_nanosecond(i128::from(time) * nanoseconds(*unit)) {
            Ok(time) if *utc => time.to_string().into(),
            Ok(time) => time.to_string().trim_end_matches('Z').into(),
            Err(_) => time.into(),
        },
        (field, _) => field.to_json_value(),
    }
}

pub fn nanoseconds(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    }
}

/// Hugging Face keeps a dataset's features in the file, with each `ClassLabel` at any depth.
fn class_names(metadata: &ParquetMetaData) -> Option<ClassNames> {
    fn names(feature: &Value) -> Option<Vec<String>> {
        match feature {
            _ if feature["_type"] == "ClassLabel" => serde_json::from_value(feature["names"].clone()).ok(),
            Value::Array(features) => features.iter().find_map(names),
            Value::Object(features) => features.values().find_map(names),
            _ => None,
        }
    }
    let pair =
        metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == "huggingface")?;
    let dataset: Value = serde_json::from_str(pair.value.as_deref()?).ok()?;
    let features = dataset["info"]["features"].as_object()?.iter();
    Some(features.filter_map(|(column, feature)| Some((column.clone(), names(feature)?))).collect())
}
