//! Finds a post's labels among its fields, whether those came from JSON, Parquet or a table's row.

use serde_json::Value;

use super::span_list::{self, SpanReader};
use super::tag_list::{self, Strings, Words};
use crate::corpus::columns::{self, Declared, Object, declared_or, entry, is_among, scalar};
use crate::corpus::input::literal;
use crate::corpus::input::parquet::ClassNames;
use crate::corpus::labels::counting::Counting;
use crate::corpus::labels::offsets::Locator;
use crate::corpus::labels::sentences::Sentence;
use crate::corpus::labels::tags::{Scheme, Tag};
use crate::corpus::options::{OffsetUnit, ReadOptions, how_to_set};
use crate::corpus::record::{Labels, Note, Record};
use crate::diagnostic::Diagnostic;

/// What Twitter lists under `entities`. Nobody labelled it.
const TWITTER_ENTITIES: [&str; 9] =
    ["hashtags", "urls", "user_mentions", "symbols", "media", "mentions", "annotations", "cashtags", "polls"];

/// Reads the labels of one file's posts.
pub struct Annotations {
    pub options: ReadOptions,
    pub class_names: ClassNames,
    scheme: Scheme,
}

impl Annotations {
    pub fn new(options: &ReadOptions, class_names: ClassNames) -> Self {
        Self { options: options.clone(), class_names, scheme: Scheme::default() }
    }

    /// Gives `record` its labels. If it has no text, `text_key` is `None` and its words become its text.
    pub fn read(
        &mut self,
        object: &Object,
        text_key: Option<&str>,
        record: &mut Record,
    ) -> Result<(), Diagnostic> {
        let answer = object.get("answer").and_then(Value::as_str);
        record.group = object.get("_input_hash").and_then(scalar).map(String::from);
        let spans = text_key.map(|key| span_list::find(object, key, &self.options));
        let spans = spans.and_then(|spans| record.labels.check(spans)).flatten();
        if spans.as_ref().is_none_or(|(key, spans)| spans.is_empty() && *key != "spans") {
            self.read_words(object, text_key, spans.is_some(), record)?;
        }
        let Record { document, labels, .. } = record;
        if let Some((key, spans)) = spans {
            let class_names = self.class_names.get(key).map_or(&[][..], Vec::as_slice);
            let mut reader = SpanReader {
                locator: Locator::new(&document.text, &self.options),
                options: &self.options,
                class_names,
            };
            // doccano counts UTF-16 units in what its users mark, but keeps imported offsets as they came.
            if self.options.offsets.is_none() && is_doccanos(object, &spans) {
                reader.prefer(Counting { unit: OffsetUnit::Utf16, ..reader.locator.counting }, &spans);
            } else if is_own_prediction(key, &spans) {
                reader.prefer(Counting::default(), &spans);
            }
            reader.add_all(&*spans, labels);
        } else if !labels.given && labels.problems.is_empty() {
            labels.check(check_no_labels(object, text_key.is_some(), &self.options));
        }
        // Prodigy leaves `spans` out of an accepted task that has none.
        labels.given |= answer == Some("accept");
        if matches!(answer, Some("reject" | "ignore")) {
            *labels = Labels { notes: vec![Note::TasksNotAccepted], ..Labels::default() };
        }
        document.name_not_found = object.get("name_not_found") == Some(&Value::Bool(true));
        Ok(())
    }

    /// `has_no_spans` if the post has an empty list of spans, which tags overrule only with a mention.
    fn read_words(
        &mut self,
        object: &Object,
        text_key: Option<&str>,
        has_no_spans: bool,
        record: &mut Record,
    ) -> Result<(), Diagnostic> {
        let declared = Declared::of(&self.options);
        let own = entry(object, declared_or(&declared.words, columns::WORDS));
        let has_lists =
            || object.iter().any(|(key, value)| Some(key.as_str()) != text_key && could_be_tags(value));
        if own.is_none() && text_key.is_some() && declared.tags.is_none() && !has_lists() {
            return Ok(());
        }
        let in_text = || Words::of(entry(object, declared_or(&declared.text, columns::TEXT))?);
        let Some(words) = own.and_then(Words::of).or_else(in_text) else {
            return if text_key.is_some() { Ok(()) } else { Err(no_text(object, &self.options)) };
        };
        let tags = tag_list::find(object, &words, text_key.is_some(), &self.options);
        let is_faulty = tags.is_err();
        let tags = record.labels.check(tags).flatten();
        if tags.is_none() && text_key.is_some() {
            return Ok(());
        } else if tags.is_none() && !is_faulty && !(own.is_some() && words.are_listed) {
            return Err(no_text(object, &self.options));
        }
        record.labels.given |= tags.is_some();
        let mut sentence = self.sentence(&words.words, tags, &mut record.labels);
        if has_no_spans && !sentence.has_mentions() {
            return Ok(());
        }
        // A table's cell may hold the text as a list of words.
        let has_text = text_key.is_some_and(|key| !(key == words.key && words.are_listed));
        if has_text && !sentence.align(&record.document.text) {
            record.labels.notes.push(Note::TextsFromWords);
        }
        sentence.fill(record);
        Ok(())
    }

    fn sentence(&mut self, words: &Strings, tags: Option<(&str, Strings)>, labels: &mut Labels) -> Sentence {
        let mut sentence = Sentence::default();
        let read = tags.as_ref().map(|(key, tags)| {
            if tags.len() != words.len() {
                return Err(Diagnostic::new(format!(
                    "the post has {} words, but `{key}` has {} tags",
                    words.len(),
                    tags.len()
                )));
            }
            let names = tag_names(key, &self.class_names, &self.options)?;
            tags.iter().map(|tag| self.scheme.tag(tag.trim(), names)).collect()
        });
        let tags: Vec<Tag> = read.and_then(|tags| labels.check(tags)).unwrap_or_default();
        for (word, tag) in words.iter().zip(tags.into_iter().chain(std::iter::repeat(Tag::Outside))) {
            sentence.push(word, tag);
        }
        sentence
    }
}

/// The option may rename a file's own tags, but not renumber them: it could be meant for another file.
pub fn tag_names<'a>(
    key: &str,
    class_names: &'a ClassNames,
    options: &'a ReadOptions,
) -> Result<&'a [String], Diagnostic> {
    let (declared, own) = (&options.tag_names, class_names.get(key).map_or(&[][..], Vec::as_slice));
    match declared.iter().zip(own).position(|(declared, name)| declared != name && own.contains(declared)) {
        Some(number) => {
            Err(Diagnostic::new(format!("`tag_names` and the file's own names disagree on tag {number}"))
                .help("leave out `tag_names`, or convert this file to JSON Lines first"))
        }
        None => Ok(if declared.is_empty() { own } else { declared }),
    }
}

fn could_be_tags(value: &Value) -> bool {
    value.is_array() || value.as_str().is_some_and(|cell| literal::opens(cell) || tag_list::spells_tags(cell))
}

/// `score` reads predictions with the options that were meant for the gold file.
fn is_own_prediction(key: &str, spans: &[Value]) -> bool {
    let first = spans.first().and_then(Value::as_object);
    key == "spans" && first.is_some_and(|span| span.keys().eq(["start", "end", "label", "confidence"]))
}

/// By the keys that doccano adds to what it exports.
fn is_doccanos(object: &Object, spans: &[Value]) -> bool {
    let has_offsets = || spans.first().is_some_and(|span| span.get("start_offset").is_some());
    !spans.is_empty()
        && (object.contains_key("Comments")
            || object.contains_key("annotation_approver")
            || (object.contains_key("relations") && has_offsets()))
}

fn no_text(object: &Object, options: &ReadOptions) -> Diagnostic {
    let declared = Declared::of(options);
    let by_row_number = || entry(object, columns::WORDS).filter(|(_, words)| words.is_object());
    match entry(object, declared_or(&declared.text, columns::TEXT)).or_else(by_row_number) {
        Some(_) => Diagnostic::new("the text is not a string")
            .help("give each post an object of its own, as pandas does with `orient=\"records\"`"),
        None if object.contains_key("paragraphs") => Diagnostic::new("spaCy's training JSON is not read")
            .help("write each `doc.to_json()` on a line of its own"),
        None if object.contains_key("classes") && object.contains_key("annotations") => {
            Diagnostic::new("spaCy's pairs of a text and its annotations are not read")
                .help("write each as `{\"text\": ..., \"entities\": [[start, end, label]]}`")
        }
        None if object.contains_key("%FEATURE_STRUCTURES") || object.contains_key("_referenced_fss") => {
            Diagnostic::new("UIMA CAS JSON, from WebAnno or INCEpTION, is not read")
                .help("export the project as CoNLL 2002")
        }
        None => {
            Diagnostic::new(format!("the object has no `{}`", declared.text.unwrap_or("text"))).help(format!(
                "if the text has another key, {}\n  or: for a list of words, {}",
                how_to_set("text_column", "KEY"),
                how_to_set("word_column", "KEY")
            ))
        }
    }
}

/// Refuses a post that seems to have labels, none of which were read.
fn check_no_labels(object: &Object, has_text: bool, options: &ReadOptions) -> Result<(), Diagnostic> {
    let is_twitters = |inner: &Object| inner.keys().all(|key| TWITTER_ENTITIES.contains(&key.as_str()));
    let holds_labels = |key: &str, value: &Value| {
        let is_for_entities = is_among(key, &["entities", "ents", "ner", "ner_tags", "annotations", "spans"]);
        let holds = |value: &Value| match value {
            Value::Array(items) => {
                items.iter().any(|item| is_for_entities || item.is_array() || item.is_object())
            }
            Value::Object(inner) => {
                !is_twitters(inner) && inner.values().any(|value| value.is_array() || value.is_object())
            }
            _ => false,
        };
        let spelled = value.as_str().filter(|cell| literal::opens(cell));
        (is_for_entities
            || is_among(key, columns::TAGS) && key != "tags"
            || options.label_column.as_deref() == Some(key))
            && spelled
                .map_or_else(|| holds(value), |cell| literal::parse(cell).is_none_or(|value| holds(&value)))
    };
    let Some((key, _)) = object.iter().find(|(key, value)| holds_labels(key, value)) else { return Ok(()) };
    Err(match has_text {
        true => Diagnostic::new(format!("`{key}` seems to hold labels, but neither as spans nor as tags"))
            .help("give spans as `[start, end, label]`, or one tag for each word; if they are not labels, rename it"),
        false => Diagnostic::new(format!("`{key}` seems to hold spans, but the post has words and no text"))
            .help("give one tag for each word, or a text with offsets in characters"),
    })
}
