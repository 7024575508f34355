//! Posts from objects: those of JSON and BioC, and the rows of Parquet.

use std::borrow::Cow;
use std::path::Path;

use serde_json::Value;

use super::annotations::{Annotations, tag_names};
use super::{label_studio, passages};
use crate::corpus::columns::{self, Declared, Names, Object, declared_or, entry, field, rank, scalar};
use crate::corpus::input::json::{Entries, Entry};
use crate::corpus::input::literal;
use crate::corpus::input::parquet::ClassNames;
use crate::corpus::labels::sentences::Sentences;
use crate::corpus::labels::spans::MentionRow;
use crate::corpus::labels::tags::is_surely_a_tag;
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::corpus::record::{Note, Record, Records};
use crate::diagnostic::{Diagnostic, Location};

/// `keeps_columns` fills each document's `other_columns`.
pub fn parse(
    path: &Path,
    mut entries: Entries,
    class_names: ClassNames,
    options: &ReadOptions,
    keeps_columns: bool,
) -> Records {
    let mut reader = Reader {
        annotations: Annotations::new(options, class_names),
        keeps_columns,
        sentence: String::new(),
        are_words: None,
    };
    Sentences::new(path, &options.tag_names).records(move |sentences| {
        let Some(Entry { line, column, object }) = entries.next().transpose()? else { return Ok(false) };
        let here = |path: &Path| Location { column, ..Location::line(path, line) };
        let record = match reader.read_word(line, &object, sentences) {
            Ok(true) => return Ok(true),
            Ok(false) => reader.record(line, object),
            Err(problem) => Err(problem),
        };
        let mut record = record.map_err(|problem| problem.at(here(&sentences.path)))?;
        record.labels.problems.iter_mut().for_each(|problem| problem.location = Some(here(&sentences.path)));
        sentences.push_record(record);
        Ok(true)
    })
}

struct Reader {
    annotations: Annotations,
    keeps_columns: bool,
    /// The key of the current sentence, if each word has an object.
    sentence: String,
    /// Whether the objects that have a word and a tag are words, or posts that are about one.
    are_words: Option<bool>,
}

impl Reader {
    /// Takes an object that is one word with its tag, and says whether it was.
    fn read_word(
        &mut self,
        line: u64,
        object: &Object,
        sentences: &mut Sentences,
    ) -> Result<bool, Diagnostic> {
        let Annotations { options, class_names, .. } = &self.annotations;
        let declared = Declared::of(options);
        let single = |names| {
            let (key, value) = entry(object, names)?;
            Some((key, scalar(value).filter(|cell| cell.len() == 1 || !literal::opens(cell))?))
        };
        let Some((word_key, word)) = single(declared_or(&declared.words, columns::WORDS)) else {
            return Ok(false);
        };
        let Some((tag_key, tag)) = single(declared_or(&declared.tags, columns::TAGS)) else {
            return Ok(false);
        };
        let key = field(object, declared_or(&declared.id, columns::SENTENCE)).and_then(scalar);
        if tag.contains([' ', ',']) || (key.is_none() && word_key.ends_with('s')) {
            return Ok(false);
        }
        let has_text =
            field(object, declared_or(&declared.text, columns::TEXT)).is_some_and(Value::is_string);
        let is_word = !has_text || declared.words.is_some() || is_surely_a_tag(&tag);
        match *self.are_words.get_or_insert(is_word) {
            true => {}
            false if is_word => {
                let problem = Diagnostic::new(
                    "the object is one word with its tag, but earlier ones seemed to be posts",
                );
                return Err(
                    problem.help(format!("if each is a word, {}", how_to_set("word_column", word_key)))
                );
            }
            false => return Ok(false),
        }
        if let Some(key) = key.filter(|key| !key.is_empty() && *key != self.sentence) {
            sentences.end_sentence();
            self.sentence = key.into_owned();
        }
        if declared.id.is_some() {
            sentences.record.document.id.clone_from(&self.sentence);
        }
        if sentences.tag_names.is_empty() || sentences.record.line == 0 {
            sentences.tag_names = tag_names(tag_key, class_names, options)?.to_vec();
        }
        sentences.push(line, &word, Some(Ok(tag.trim())));
        Ok(true)
    }

    fn record(&mut self, line: u64, mut object: Object) -> Result<Record, Diagnostic> {
        let options = &self.annotations.options;
        let declared = Declared::of(options);
        let text_names = declared_or(&declared.text, columns::TEXT);
        let text = entry(&object, text_names);
        let id = id(&object, declared.id);
        let task_data = object.get("data").and_then(Value::as_object).filter(|_| text.is_none());
        let mut used: Vec<&str> = Vec::new();
        let mut record = if text.is_none() && object.contains_key("passages") {
            used.push("passages");
            passages::record(line, &object, options)?
        } else if let Some(data) = task_data {
            let (key, text) = label_studio::text(data, options)?;
            used.push(key);
            let mut record = Record::new(line, text.to_owned());
            label_studio::read_task(&object, &mut record, options);
            record
        } else {
            // Some versions of doccano export the text as `data`.
            let data =
                || entry(&object, &["data"]).filter(|(_, data)| data.is_string() && declared.text.is_none());
            let null =
                || object.get_key_value(text_names[0]).filter(|_| field(&object, columns::WORDS).is_none());
            let text = match text.or_else(data) {
                Some((key, text)) => scalar(text).map(|text| (key, text)),
                None => null().map(|(key, _)| (key.as_str(), Cow::from(""))),
            };
            let (text_key, text) = text.unzip();
            let mut record = Record::new(line, text.unwrap_or_default().into_owned());
            // Sentences share their document's id, which therefore names none of them.
            let is_own = |key: &str| text_key.is_some() || declared.id.is_some() || !key.starts_with("doc");
            record.document.id =
                id.clone()?.filter(|(key, _)| is_own(key)).map(|(_, id)| id).unwrap_or_default();
            self.annotations.read(&object, text_key, &mut record)?;
            used.extend(text_key.filter(|_| !record.labels.notes.contains(&Note::TextsFromWords)));
            if text_key.is_some()
                && !record.labels.given
                && record.labels.problems.is_empty()
                && !object.contains_key("answer")
            {
                self.read_mention_row(&object, &mut record, &mut used);
            }
            label_studio::read_annotator(&object, &mut record);
            record
        };
        let Record { document, .. } = &mut record;
        if let Some((key, id)) = id?
            .filter(|(key, _)| !document.id.is_empty() || document.words.is_none() || !key.starts_with("doc"))
        {
            document.id = id;
            used.extend(task_data.is_none().then_some(key));
        }
        let post = task_data.unwrap_or(&object);
        [document.user, document.created_at] = [columns::USER, columns::CREATED_AT].map(|names| {
            let (key, value) = entry(post, names)?;
            scalar(value).inspect(|_| used.push(key)).map(String::from)
        });
        if self.keeps_columns {
            let is_empty_known = |key: &str, value: &Value| {
                value.is_null()
                    && [columns::TEXT, columns::ID, columns::USER, columns::CREATED_AT]
                        .iter()
                        .any(|names| rank(key, names).is_some())
            };
            let is_other = |(key, value): (&String, &Value)| {
                key != "spans" && !used.contains(&key.as_str()) && !is_empty_known(key, value)
            };
            let (are_other, is_task): (Vec<bool>, _) =
                (post.iter().map(is_other).collect(), task_data.is_some());
            if is_task && let Some(Value::Object(data)) = object.remove("data") {
                object = data;
            }
            document.other_columns = object
                .into_iter()
                .zip(are_other)
                .filter_map(|(column, is_other)| is_other.then_some(column))
                .collect();
        }
        Ok(record)
    }

    /// Reads a table's row that was saved as an object, and adds the keys of its mention to `used`.
    fn read_mention_row<'a>(&self, object: &'a Object, record: &mut Record, used: &mut Vec<&'a str>) {
        let Annotations { options, class_names, .. } = &self.annotations;
        let key_of = |names: Names| {
            object.keys().filter_map(|key| Some((rank(key, names)?, key.as_str()))).min().map(|(_, key)| key)
        };
        let [start, span, drug] = [columns::START, columns::SPAN, columns::DRUG_NAME].map(key_of);
        if start.or(span).or(drug).is_none() {
            return;
        }
        let (end, label) = (
            key_of(columns::END),
            key_of(options.label_column.as_deref().as_slice()).or_else(|| key_of(columns::LABEL)),
        );
        let type_ = key_of(columns::TYPE).filter(|_| label.is_none());
        let keys = [start, end, span, drug, label, type_];
        used.extend(keys.into_iter().flatten().filter(|_| start.is_some() && end.is_some()));
        let drug = drug.filter(|_| type_.is_none() || start.is_none());
        let [start, end, span, drug, label, type_cell] = [start, end, span, drug, label, type_].map(|key| {
            let value = key.map_or(&Value::Null, |key| &object[key]);
            let named = || class_names.get(key?)?.get(value.as_u64()? as usize).map(Cow::from);
            let listed = || {
                Some(
                    value.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(";").into(),
                )
            };
            named().or_else(|| scalar(value)).or_else(listed).unwrap_or_default()
        });
        let type_ = (type_.unwrap_or_default(), &*type_cell);
        MentionRow { start: &start, end: &end, span: &span, drug: &drug, label: &label, type_, lead: 0 }
            .add_to(record, options);
    }
}

/// The key and value of the object's id.
fn id<'a>(object: &'a Object, declared: Option<&str>) -> Result<Option<(&'a str, String)>, Diagnostic> {
    /// Past this, a float no longer holds every whole number.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let in_task = || entry(object.get("data")?.as_object()?, declared.as_slice());
    match (entry(object, declared_or(&declared, columns::ID)).or_else(in_task), declared) {
        (None, None) => Ok(None),
        (None, Some(name)) => Err(Diagnostic::new(format!("the object has no `{name}`"))),
        (Some((_, id)), _) if id.is_f64() && id.as_f64().is_some_and(|id| id.abs() >= EXACT) => {
            Err(Diagnostic::new("the id is a number too large to keep all its digits")
                .help("write ids as strings"))
        }
        (Some((key, id)), _) => match scalar(id) {
            Some(id) => Ok(Some((key, id.into_owned()))),
            None => Err(Diagnostic::new("the id is neither a string nor a number")),
        },
    }
}
