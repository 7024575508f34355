//! The names that columns and JSON keys go by. In each list, an earlier name wins over a later one.

use serde_json::{Map, Value};

use super::options::{NameOrNumber, ReadOptions};

pub type Names<'a> = &'a [&'a str];
pub type Object = Map<String, Value>;

pub const TEXT: Names =
    &["text", "full_text", "tweet_text", "tweet", "post", "body", "content", "message", "sentence"];
pub const ID: Names = &["tweet_id", "id_str", "id", "post_id", "doc_id", "document_id", "text_id"];
pub const USER: Names = &["user_id", "author_id", "user", "author", "username"];
pub const CREATED_AT: Names = &["created_at"];
#[rustfmt::skip]
pub const START: Names = &[
    "start", "start_offset", "span_start", "begin", "begin_offset", "start_char", "char_start", "start_index",
    "start_idx", "start_pos", "start_position", "start_span", "off0",
];
#[rustfmt::skip]
pub const END: Names = &[
    "end", "end_offset", "span_end", "end_char", "char_end", "end_index", "end_idx", "end_pos", "end_position",
    "end_span", "off1",
];
pub const SPAN: Names = &["span", "span_text", "extraction", "mention"];
pub const DRUG_NAME: Names =
    &["drug_name_extracted", "drug", "drugs", "drug_name", "drug_names", "medication"];
pub const LABEL: Names = &["label", "entity_type"];
/// Other names for a mention's label. In a table, they could also describe the post.
#[rustfmt::skip]
pub const TYPE: Names = &[
    "type", "labels", "entity_group", "entity_label", "entity_class", "mention_type", "span_type", "span_label",
    "semantic_type", "ner_label", "ner_tag", "tag", "category", "class", "entity",
];
pub const WORDS: Names = &["tokens", "words", "token", "word", "tokenized_text", "form"];
#[rustfmt::skip]
pub const TAGS: Names = &[
    "ner_tags", "ner_tag", "ner_labels", "ner", "bio_tags", "iob_tags", "word_labels", "tags", "tag", "labels",
    "label", "entities",
];
/// What tells a sentence from the next, where each word has a row.
#[rustfmt::skip]
pub const SENTENCE: Names = &[
    "sentence_id", "sent_id", "sentence_idx", "sentence_index", "sentence_number", "sentence_no", "sent_idx",
    "sentence", "sent", "tweet_id", "post_id", "text_id", "doc_id", "document_id",
];

/// The names that the options declare. Each replaces the usual names of its column.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub text: Option<&'a str>,
    pub id: Option<&'a str>,
    pub label: Option<&'a str>,
    pub words: Option<&'a str>,
    pub tags: Option<&'a str>,
}

impl<'a> Declared<'a> {
    pub fn of(options: &'a ReadOptions) -> Self {
        Self {
            text: options.text_column.as_deref(),
            id: options.id_column.as_deref(),
            label: options.label_column.as_deref(),
            words: options.word_column.as_ref().and_then(NameOrNumber::name),
            tags: options.tag_column.as_ref().and_then(NameOrNumber::name),
        }
    }
}

pub fn declared_or<'a>(declared: &'a Option<&'a str>, usual: Names<'a>) -> Names<'a> {
    if declared.is_some() { declared.as_slice() } else { usual }
}

/// Ignores letter case, spaces and punctuation, so that `Tweet ID` is `tweet_id`.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    match (a.bytes().next(), b.bytes().next()) {
        (Some(a), Some(b)) if a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && a | 32 != b | 32 => false,
        _ => a == b || letters(a).eq(letters(b)),
    }
}

pub fn is_among(name: &str, names: Names) -> bool {
    names.iter().any(|known| same_name(name, known))
}

/// Where `key` comes in `names`. Every exact match comes before any that differs in case or punctuation.
pub fn rank(key: &str, names: Names) -> Option<usize> {
    let loose = || {
        let is_plain = key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let position = (!is_plain).then(|| names.iter().position(|name| same_name(key, name)))??;
        Some(names.len() + position)
    };
    names.iter().position(|name| *name == key).or_else(loose)
}

/// The first of `names` that `object` has with a value other than null.
pub fn entry<'a>(object: &'a Object, names: Names) -> Option<(&'a str, &'a Value)> {
    let filled = object.iter().filter(|(_, value)| !value.is_null());
    let ranked = filled.filter_map(|(key, value)| Some((rank(key, names)?, (key.as_str(), value))));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}

pub fn field<'a>(object: &'a Object, names: Names) -> Option<&'a Value> {
    entry(object, names).map(|(_, value)| value)
}

/// A string, or a number as it was written.
pub fn scalar(value: &Value) -> Option<std::borrow::Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}
