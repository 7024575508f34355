//! A list of words in a post, and a list of their tags, as in Hugging Face datasets.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::Value;

use super::lists::strings;
use crate::corpus::columns::{self, Declared, Object, entry, rank};
use crate::corpus::input::literal;
use crate::corpus::labels::tags::{Form, is_surely_a_tag};
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::diagnostic::Diagnostic;

pub type Strings<'a> = Vec<Cow<'a, str>>;

/// A post's words, and where they came from.
pub struct Words<'a> {
    pub key: &'a str,
    pub words: Strings<'a>,
    /// Whether the file lists them, rather than medspan splitting a string at its spaces.
    pub are_listed: bool,
}

impl<'a> Words<'a> {
    pub fn of((key, value): (&'a str, &'a Value)) -> Option<Self> {
        let split = || Some(value.as_str()?.split_whitespace().map(Cow::from).collect());
        let listed = strings(value);
        Some(Self { key, are_listed: listed.is_some(), words: listed.or_else(split)? })
    }
}

/// Whether a cell could be a list of tags with spaces or commas between them.
pub fn spells_tags(cell: &str) -> bool {
    cell.split_once([' ', ',']).is_some_and(|(first, _)| is_surely_a_tag(first))
}

/// The key and tags that go with `words`, if the post has any.
pub fn find<'a>(
    object: &'a Object,
    words: &Words,
    has_text: bool,
    options: &ReadOptions,
) -> Result<Option<(&'a str, Strings<'a>)>, Diagnostic> {
    let count = words.words.len();
    let split =
        |cell: &'a str| cell.split([' ', ',']).filter(|tag| !tag.is_empty()).map(Cow::from).collect_vec();
    let declared = Declared::of(options).tags;
    if let Some((key, value)) = entry(object, declared.as_slice()) {
        let tags = strings(value).or_else(|| value.as_str().filter(|cell| !literal::opens(cell)).map(split));
        return tags
            .map(|tags| Some((key, tags)))
            .ok_or_else(|| Diagnostic::new(format!("`{key}` is not a list of tags")));
    }
    let others = object.iter().filter(|(key, _)| *key != words.key && rank(key, columns::TEXT).is_none());
    let lists = others.filter_map(|(key, value)| {
        let spelled = || {
            let cell = value
                .as_str()
                .filter(|cell| spells_tags(cell) || (count == 1 && is_surely_a_tag(cell) && !has_text))?;
            Some(split(cell))
                .filter(|tags| tags.len() == count || tags.iter().all(|tag| Form::of(tag).is_tag()))
        };
        Some((key.as_str(), strings(value).or_else(spelled)?))
    });
    let mut lists = lists
        .filter(|(key, _)| !["pos", "chunk"].iter().any(|other| key.to_lowercase().contains(other)))
        .collect_vec();
    let has_tags = |tags: &Strings| tags.iter().any(|tag| is_surely_a_tag(tag));
    let by_name = lists.iter().enumerate().filter_map(|(at, (key, tags))| {
        let (rank, is_for_entities) = (rank(key, columns::TAGS)?, key.to_lowercase().starts_with("ner"));
        // Beside a text, `tags` and `labels` may as well be topics.
        let fits =
            is_for_entities || has_tags(tags) || (words.are_listed && (tags.len() == count || !has_text));
        fits.then_some((!is_for_entities, !has_tags(tags), rank, at))
    });
    let found = match by_name.min() {
        Some((.., at)) => lists.swap_remove(at),
        None => {
            let is_numbers = |tags: &Strings| tags.iter().all(|tag| matches!(Form::of(tag), Form::Number(_)));
            lists.retain(|(_, tags)| {
                count > 0 && tags.len() == count && (has_tags(tags) || (!has_text && is_numbers(tags)))
            });
            let is_tags = |(_, tags): &(&str, Strings)| tags.iter().all(|tag| Form::of(tag).is_tag());
            match &lists[..] {
                [] => return Ok(None),
                [only] if is_tags(only) => lists.swap_remove(0),
                [(first, _), ..] => {
                    let problem = Diagnostic::new(format!(
                        "`{}` could hold the tags",
                        lists.iter().map(|(key, _)| key).join("` or `")
                    ));
                    return Err(problem.help(format!("if so, {}", how_to_set("tag_column", first))));
                }
            }
        }
    };
    match declared {
        Some(name) => Err(Diagnostic::new(format!("the post has no `{name}`")).suggest(name, [found.0])),
        None => Ok(Some(found)),
    }
}
