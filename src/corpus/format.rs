//! The file formats, and the extensions that name them.

use std::ffi::OsStr;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A corpus format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// A table with a text column, written in the BioCreative layout.
    #[value(alias = "biocreative")]
    Tsv,
    /// A table with a text column, written for spreadsheets.
    Csv,
    /// JSON Lines or a JSON array, written as JSON Lines.
    #[value(alias = "json")]
    Jsonl,
    /// Parquet, as of a Hugging Face dataset.
    Parquet,
    /// An Excel workbook. Read only.
    Xlsx,
    /// One word and its tag a line.
    Conll,
    /// A folder of .txt and .ann files.
    Brat,
    /// PubTator's titles, abstracts and mentions. Read only.
    Pubtator,
    /// BioC, as XML or JSON. Read only.
    Bioc,
    /// One post a line.
    Text,
}

pub(super) const EXTENSIONS: &str = ".tsv, .csv, .jsonl, .parquet, .conll or .txt";

impl Format {
    /// The format that a path's extension names, under any `.gz`. A folder, or a path that ends in
    /// a slash, is brat.
    pub fn of_path(path: &Path) -> Option<Self> {
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Some(Self::Brat);
        }
        match extension(path)?.as_str() {
            "tsv" | "tab" => Some(Self::Tsv),
            "csv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "parquet" | "pq" => Some(Self::Parquet),
            "xlsx" | "xlsm" => Some(Self::Xlsx),
            "pubtator" => Some(Self::Pubtator),
            "xml" | "bioc" => Some(Self::Bioc),
            "conll" | "conllu" | "iob" | "iob2" | "bio" | "bioes" => Some(Self::Conll),
            "txt" | "text" => Some(Self::Text),
            "brat" => Some(Self::Brat),
            _ => None,
        }
    }

    pub(super) fn is_writable(self) -> bool {
        !matches!(self, Self::Xlsx | Self::Pubtator | Self::Bioc)
    }
}

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// In lower case, and under any `.gz`.
pub(super) fn extension(path: &Path) -> Option<String> {
    let path = if has_extension(path, "gz") { Path::new(path.file_stem()?) } else { path };
    path.extension().map(OsStr::to_string_lossy).map(|extension| extension.to_lowercase())
}
