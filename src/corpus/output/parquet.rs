//! Writes Parquet with one row a post, and the columns that JSON Lines has as keys.
//!
//! Parquet stores each leaf of a nested value as a column, with two levels beside each entry: how many of
//! the fields above it are present, and at what depth of lists it starts a new item.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use serde_json::{Value, json};

use super::jsonl::{self, KEYS};
use super::other_columns::{OtherColumns, as_text};
use crate::corpus::document::Document;
use crate::corpus::input::parquet::nanoseconds;
use crate::corpus::schema::{Kind, Schema};

/// About how much is held in memory before it is written as a row group.
const GROUP_BYTES: usize = 16 << 20;
const BYTES_PER_ENTRY: usize = 48;

pub struct Parquet<'a> {
    out: &'a mut dyn Write,
    /// `None` until the first post.
    file: Option<File>,
}

struct File {
    writer: SerializedFileWriter<Vec<u8>>,
    columns: Vec<(String, Kind)>,
    leaves: Vec<Leaf>,
    bytes: usize,
}

/// One leaf's entries in the current row group. It uses only one of the lists of values.
#[derive(Default)]
struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    bools: Vec<bool>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<ByteArray>,
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    /// How many lists the value is in.
    depth: i16,
}

impl<'a> Parquet<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, file: None }
    }

    pub fn write(
        &mut self,
        document: &Document,
        labelled: bool,
        confidences: Option<&[f32]>,
        mut others: Option<&mut OtherColumns>,
    ) -> Result<()> {
        let values = others.as_mut().map(|others| others.values(document)).transpose()?;
        let mut file = self.file.take().map_or_else(|| File::new(others.as_deref()), Ok)?;
        let Document { id, text, user, created_at, .. } = document;
        let spans = labelled.then(|| jsonl::spans(document, confidences));
        let own = [json!(id), json!(text), json!(spans), json!(user), json!(created_at)];
        let mut leaves = &mut file.leaves[..];
        for ((name, kind), value) in file.columns.iter().zip(own.iter().chain(values.into_iter().flatten())) {
            let own;
            (own, leaves) = leaves.split_at_mut(leaf_count(kind));
            file.bytes += add(own, kind, value, Levels::default())
                .with_context(|| format!("`{name}` does not fit its type"))?;
        }
        if file.bytes >= GROUP_BYTES {
            file.write_group()?;
            file.writer.flush()?;
            self.out.write_all(&std::mem::take(file.writer.inner_mut()))?;
        }
        self.file = Some(file);
        Ok(())
    }

    pub fn finish(self, others: Option<&OtherColumns>) -> Result<()> {
        let mut file = self.file.map_or_else(|| File::new(others), Ok)?;
        if file.bytes > 0 {
            file.write_group()?;
        }
        self.out.write_all(&file.writer.into_inner()?)?;
        Ok(self.out.flush()?)
    }
}

impl File {
    fn new(others: Option<&OtherColumns>) -> Result<Self> {
        let span = [("start", Kind::Integer), ("end", Kind::Integer), ("label", Kind::Text)].into_iter();
        let span = span
            .chain(others.map(|_| ("confidence", Kind::Float)))
            .map(|(name, kind)| (name.to_owned(), kind));
        let spans = Kind::List(Box::new(Kind::Struct(Schema(span.collect()))));
        let own = KEYS.map(|key| (key.to_owned(), if key == "spans" { spans.clone() } else { Kind::Text }));
        let others = others.into_iter().flat_map(|others| others.columns(&KEYS));
        let columns: Vec<_> =
            own.into_iter().chain(others.map(|(name, kind)| (name.into_owned(), kind.clone()))).collect();
        let schema = Type::group_type_builder("schema").with_fields(fields(&columns)?).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?;
        let leaves =
            (0..columns.iter().map(|(_, kind)| leaf_count(kind)).sum()).map(|_| Leaf::default()).collect();
        Ok(Self { writer, columns, leaves, bytes: 0 })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for leaf in self.leaves.iter_mut().map(std::mem::take) {
            let mut column = group.next_column()?.context("the schema has too few columns")?;
            let (definitions, repetitions) = (Some(&*leaf.definitions), Some(&*leaf.repetitions));
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(out) => out.write_batch(&leaf.bools, definitions, repetitions),
                ColumnWriter::Int32ColumnWriter(out) => {
                    let days: Vec<i32> = leaf.integers.iter().map(|&days| days as i32).collect();
                    out.write_batch(&days, definitions, repetitions)
                }
                ColumnWriter::Int64ColumnWriter(out) => {
                    out.write_batch(&leaf.integers, definitions, repetitions)
                }
                ColumnWriter::DoubleColumnWriter(out) => {
                    out.write_batch(&leaf.floats, definitions, repetitions)
                }
                ColumnWriter::ByteArrayColumnWriter(out) => {
                    out.write_batch(&leaf.texts, definitions, repetitions)
                }
                _ => unreachable!("`field` makes no other type"),
            }?;
            column.close()?;
        }
        group.close()?;
        self.bytes = 0;
        Ok(())
    }
}

fn fields(columns: &[(String, Kind)]) -> Result<Vec<TypePtr>> {
    columns.iter().map(|(name, kind)| field(name, kind)).collect()
}

/// Every field is optional. Parquet has no empty structure, so that is text.
fn field(name: &str, kind: &Kind) -> Result<TypePtr> {
    let group = |name, repetition, fields| {
        Type::group_type_builder(name).with_repetition(repetition).with_fields(fields)
    };
    let (physical, logical) = match kind {
        Kind::List(item) => {
            let items = Arc::new(group("list", Repetition::REPEATED, vec![field("element", item)?]).build()?);
            return Ok(Arc::new(
                group(name, Repetition::OPTIONAL, vec![items])
                    .with_logical_type(Some(LogicalType::List))
                    .build()?,
            ));
        }
        Kind::Struct(Schema(own)) if !own.is_empty() => {
            return Ok(Arc::new(group(name, Repetition::OPTIONAL, fields(own)?).build()?));
        }
        Kind::Bool => (Physical::BOOLEAN, None),
        Kind::Integer => (Physical::INT64, None),
        Kind::Float => (Physical::DOUBLE, None),
        Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
        Kind::Timestamp { utc, unit } => (Physical::INT64, Some(LogicalType::timestamp(*utc, *unit))),
        Kind::Text | Kind::Unknown | Kind::Struct(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    Ok(Arc::new(Type::primitive_type_builder(name, physical).with_logical_type(logical).build()?))
}

fn leaf_count(kind: &Kind) -> usize {
    match kind {
        Kind::List(item) => leaf_count(item),
        Kind::Struct(Schema(fields)) => fields.iter().map(|(_, kind)| leaf_count(kind)).sum::<usize>().max(1),
        _ => 1,
    }
}

/// Adds `value` to the leaves of its field, and says about how many bytes that took.
fn add(mut leaves: &mut [Leaf], kind: &Kind, value: &Value, above: Levels) -> Option<usize> {
    let mark = |leaves: &mut [Leaf], levels: Levels| {
        for leaf in &mut *leaves {
            leaf.definitions.push(levels.definition);
            leaf.repetitions.push(levels.repetition);
        }
        leaves.len() * BYTES_PER_ENTRY
    };
    let (present, mut bytes) = (Levels { definition: above.definition + 1, ..above }, 0);
    match kind {
        _ if value.is_null() => return Some(mark(leaves, above)),
        Kind::List(_) if value.as_array()?.is_empty() => return Some(mark(leaves, present)),
        Kind::List(item) => {
            let mut levels = Levels { definition: above.definition + 2, depth: above.depth + 1, ..above };
            for value in value.as_array()? {
                bytes += add(leaves, item, value, levels)?;
                levels.repetition = levels.depth;
            }
            return Some(bytes);
        }
        Kind::Struct(Schema(fields)) if !fields.is_empty() => {
            for (name, kind) in fields {
                let own;
                (own, leaves) = leaves.split_at_mut(leaf_count(kind));
                bytes += add(own, kind, &value[name], present)?;
            }
            return Some(bytes);
        }
        Kind::Bool => leaves[0].bools.push(value.as_bool()?),
        Kind::Integer => leaves[0].integers.push(value.as_i64()?),
        Kind::Float => leaves[0].floats.push(value.as_f64()?),
        Kind::Date => leaves[0].integers.push((since_1970(value)? / 86_400_000_000_000) as i64),
        Kind::Timestamp { unit, .. } => {
            leaves[0].integers.push((since_1970(value)? / nanoseconds(*unit)) as i64)
        }
        Kind::Text | Kind::Unknown | Kind::Struct(_) => {
            let text = as_text(value).into_owned().into_bytes();
            bytes = text.len();
            leaves[0].texts.push(text.into());
        }
    }
    Some(bytes + mark(leaves, present))
}

/// In nanoseconds.
fn since_1970(value: &Value) -> Option<i128> {
    let time: jiff::civil::DateTime = value.as_str()?.trim_end_matches('Z').parse().ok()?;
    Some(time.duration_since(jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0)).as_nanos())
}
