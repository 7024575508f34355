//! What a user can declare about corpus files, in a manifest's `[data]` table or as flags.

use std::convert::Infallible;
use std::fmt;
use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::format::Format;

// Stored plans hold a digest of these. An option added since 0.1.0 is serialised only when it is set.
/// How corpus files are read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct ReadOptions {
    /// What offsets count. Setting `code_points`, the default, also turns off the test for miscounted offsets.
    #[arg(long, value_name = "UNIT")]
    #[serde(serialize_with = "unit_or_default")]
    pub offsets: Option<OffsetUnit>,
    /// The format, if the extension does not tell it.
    #[arg(long)]
    pub format: Option<Format>,
    /// The column or JSON key that holds the text, if it has none of the usual names.
    #[arg(long, value_name = "NAME")]
    pub text_column: Option<String>,
    /// The column or JSON key that holds the id, if it has none of the usual names.
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// Takes every `"` in a table as part of its cell, for files written without quoting.
    #[arg(long)]
    pub literal_quotes: bool,
    /// An `end` offset is a mention's last character, not the one after it.
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub inclusive_end: bool,
    /// Offsets count from 1, not from 0.
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub one_based: bool,
    /// The column or JSON key that holds a mention's label, or a text's list of spans.
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_column: Option<String>,
    /// The column or JSON key that holds the words. In a CoNLL file, its number from 1.
    #[arg(long, value_name = "COLUMN")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_column: Option<NameOrNumber>,
    /// The column or JSON key that holds the words' tags. In a CoNLL file, its number from 1.
    #[arg(long, value_name = "COLUMN")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag_column: Option<NameOrNumber>,
    /// The names of numbered tags, from tag 0 up, such as O,B-DRUG,I-DRUG.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tag_names: Vec<String>,
    /// Whose annotation counts where annotators disagree, in order of preference.
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub annotators: Vec<NameOrNumber>,
    /// The sheet to read, if a workbook has several with texts.
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
}

fn unit_or_default<S: Serializer>(unit: &Option<OffsetUnit>, serializer: S) -> Result<S::Ok, S::Error> {
    unit.unwrap_or_default().serialize(serializer)
}

/// What offsets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum OffsetUnit {
    /// Unicode code points, as in Python.
    #[default]
    #[value(alias = "code-points")]
    CodePoints,
    /// UTF-16 units, as in JavaScript and Java: most emoji count as two.
    Utf16,
    /// Bytes of UTF-8.
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum NameOrNumber {
    Number(u32),
    Name(String),
}

impl NameOrNumber {
    /// `"3"` in a manifest is a number, as it is on the command line.
    pub(super) fn number(&self) -> Option<usize> {
        self.to_string().parse().ok()
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) if name.parse::<usize>().is_err() => Some(name),
            _ => None,
        }
    }
}

impl std::str::FromStr for NameOrNumber {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Name(text.to_owned()))
    }
}

impl fmt::Display for NameOrNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

/// Says how to set an option, since a reader does not know whether a manifest or a flag set it.
pub(super) fn how_to_set(key: &str, value: &str) -> String {
    let flag = key.replace('_', "-");
    let (argument, toml) = match value {
        "true" => (String::new(), value.to_owned()),
        _ if value.contains(',') => (format!(" {value}"), format!("{:?}", Vec::from_iter(value.split(',')))),
        _ if value.parse::<u32>().is_ok() => (format!(" {value}"), value.to_owned()),
        _ => (format!(" {value}"), format!("\"{value}\"")),
    };
    format!("pass `--{flag}{argument}`, or set `{key} = {toml}` under [data]")
}
