//! Works out which columns hold the words, the tags and the sentence, where each word has a row.

use itertools::Itertools;

use super::sentences::Sentences;
use super::tags::{self, Form, Tag};
use crate::corpus::options::how_to_set;
use crate::corpus::record::Note;
use crate::diagnostic::{Diagnostic, Location};

/// How many rows decide it.
pub const SAMPLE_ROWS: usize = 20_000;

/// The phrase types of CoNLL-2000 and CoNLL-2003, whose tags look like those of entities.
const CHUNKS: [&str; 14] =
    ["NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"];

/// What the options or a header say of the columns, counted from 0.
#[derive(Default)]
pub struct Known {
    pub word: Option<usize>,
    pub tag: Option<usize>,
    /// A column that is only named like one of tags.
    pub likely_tag: Option<usize>,
    /// Those that are named for the sentence.
    pub keys: Vec<usize>,
    pub has_tag_names: bool,
}

/// How many of a column's cells have each form.
#[derive(Default)]
struct Profile {
    cells: usize,
    outside: usize,
    placeholders: usize,
    labelled: usize,
    chunks: usize,
    positions: usize,
    numbers: usize,
    /// Whether its tags are among CoNLL-U features.
    has_features: bool,
    /// Of the neighbouring rows in a sentence, how many there are, and in how many it repeats or goes up by 1.
    pairs: usize,
    repeats: usize,
    steps: usize,
}

impl Profile {
    fn of(rows: &[Vec<&str>], column: usize) -> Self {
        let cells = || rows.iter().filter_map(|row| row.get(column).copied());
        let has_features = cells().any(|cell| cell.contains('=') && tags::in_features(cell).is_some());
        let mut profile = Self { has_features, ..Self::default() };
        for cell in cells() {
            profile.cells += 1;
            match Form::of(profile.tag_in(cell)) {
                Form::Outside => profile.outside += 1,
                Form::Placeholder => profile.placeholders += 1,
                Form::Labelled(tag) => {
                    profile.labelled += 1;
                    profile.chunks +=
                        usize::from(matches!(tag, Tag::In { label, .. } if CHUNKS.contains(&label)));
                }
                Form::Position(_) => profile.positions += 1,
                Form::Number(_) => profile.numbers += 1,
                Form::Other => profile.numbers += usize::from(is_not_a_word(cell)),
            }
        }
        for (a, b) in rows.windows(2).filter_map(|pair| pair[0].get(column).zip(pair[1].get(column))) {
            profile.pairs += 1;
            profile.repeats += usize::from(a == b || b.is_empty());
            profile.steps += usize::from(a.parse::<u32>().is_ok_and(|a| b.parse() == Ok(u64::from(a) + 1)));
        }
        profile
    }

    fn tag_in<'a>(&self, cell: &'a str) -> &'a str {
        if self.has_features { tags::in_features(cell).unwrap_or("O") } else { cell }
    }

    /// Labels with no `B-` or `I-` look like words, but the `O` between them does not.
    fn holds_tags(&self) -> bool {
        let (tags, filled) = (self.outside + self.labelled + self.positions, self.cells - self.placeholders);
        (self.outside > 0 && tags * 4 >= filled) || tags * 2 > filled
    }

    fn in_mentions(&self) -> usize {
        self.cells - self.placeholders - self.outside
    }

    /// Of several columns of tags, the lowest is the likeliest to be of entities.
    fn rank(&self) -> Rank {
        match self.labelled {
            labelled if labelled * 2 <= self.in_mentions() => Rank::NoPositionOrNoLabel,
            labelled if self.chunks * 10 >= labelled * 9 => Rank::Chunks,
            _ if self.placeholders > 0 => Rank::WithGaps,
            _ => Rank::Full,
        }
    }

    fn is_numbers(&self) -> bool {
        self.numbers > 0 && self.numbers * 20 >= self.cells * 19
    }

    fn mostly_repeats(&self) -> bool {
        self.repeats * 2 > self.pairs
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Full,
    WithGaps,
    NoPositionOrNoLabel,
    Chunks,
}

/// CoNLL-U numbers a contraction `1-2` and an elided word `1.1`. The words themselves have other lines.
fn is_not_a_word(index: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    index.split_once(['-', '.']).is_some_and(|(a, b)| is_number(a) && is_number(b) && b != "0")
}

/// Whether some column other than `word` holds tags.
pub fn has_tags(rows: &[Vec<&str>], word: usize) -> bool {
    let mut columns = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).filter(|&column| column != word);
    columns.any(|column| {
        rows.iter().filter_map(|row| row.get(column)).any(|cell| tags::is_surely_a_tag(cell))
            && Profile::of(rows, column).holds_tags()
    })
}

pub struct WordColumns {
    pub word: usize,
    pub tag: Option<usize>,
    /// Why there is no `tag`, if the file seems to have labels.
    problem: Option<Diagnostic>,
    profile: Profile,
    /// The columns of entity tags that are not read.
    others: Vec<usize>,
    /// The columns that change with the sentence, each with its last value.
    keys: Vec<(usize, String)>,
    /// The column that numbers a sentence's words, with its last value.
    index: Option<(usize, Option<u64>)>,
}

impl WordColumns {
    /// Each of `rows` has `width` cells, or none if it is blank.
    pub fn choose(rows: &[Vec<&str>], width: usize, known: Known) -> Self {
        let mut profiles = (0..width).map(|column| Profile::of(rows, column)).collect_vec();
        let word = known.word.unwrap_or_else(|| word_column(&profiles, known.tag));
        let with_tags =
            (0..width).filter(|&column| column != word && profiles[column].holds_tags()).collect_vec();
        let likely =
            known.likely_tag.filter(|tag| *tag != word && (with_tags.is_empty() || with_tags.contains(tag)));
        let tag = match known.tag.or(likely) {
            Some(tag) => Ok(Some(tag)),
            None if with_tags.is_empty() => without_tags(&profiles, word, &known),
            None => tag_column(rows, &profiles, &with_tags).map(Some),
        };
        let (tag, problem) = tag.map_or_else(|problem| (None, Some(problem)), |tag| (tag, None));
        let tag = tag.filter(|&tag| rows.iter().any(|row| row.get(tag).is_some_and(|cell| !cell.is_empty())));
        let problem = problem
            .or_else(|| (profiles[tag?].is_numbers() && !known.has_tag_names).then(tags::unnamed_numbers));
        let tag = tag.filter(|_| problem.is_none());

        let leading = (0..word).filter(|column| Some(*column) != tag && !with_tags.contains(column));
        let index = leading.clone().find(|&column| {
            let profile = &profiles[column];
            profile.is_numbers() && profile.steps * 2 > profile.pairs
        });
        let has_blank_rows = rows
            .iter()
            .skip_while(|row| row.is_empty())
            .tuple_windows()
            .any(|(a, b)| a.is_empty() && !b.is_empty());
        let is_key = |&column: &usize| {
            let values = rows.iter().filter_map(|row| row.get(column)).filter(|cell| !cell.is_empty());
            !has_blank_rows && profiles[column].mostly_repeats() && values.dedup().all_unique()
        };
        let keys = if known.keys.is_empty() { leading.filter(is_key).collect() } else { known.keys };
        let is_other = |&other: &usize| {
            let differs = |tag: usize| rows.iter().any(|row| row.get(tag) != row.get(other));
            let profile = &profiles[other];
            known.tag.is_none()
                && tag.is_some_and(differs)
                && (profile.in_mentions() == 0 || profile.rank() == Rank::Full)
        };
        Self {
            word,
            tag,
            problem,
            others: with_tags.into_iter().filter(is_other).collect(),
            profile: tag.map(|tag| profiles.swap_remove(tag)).unwrap_or_default(),
            keys: keys.into_iter().map(|column| (column, String::new())).collect(),
            index: index.map(|column| (column, None)),
        }
    }

    /// Tells `sentences` what the sample showed, before the first row.
    pub fn prepare(&mut self, sentences: &mut Sentences) {
        let Profile { labelled, positions, numbers, .. } = self.profile;
        if self.profile.in_mentions() > numbers {
            sentences.scheme.has_positions = Some((labelled + positions) * 2 >= self.profile.in_mentions());
        }
        let problem = self.problem.take().map(|problem| problem.at(Location::line(&sentences.path, 1)));
        sentences.record.labels.problems.extend(problem);
    }

    /// The first key's value, which may serve as the sentence's id.
    pub fn key(&self) -> &str {
        self.keys.first().map_or("", |(_, value)| value)
    }

    /// Takes a row, or a blank one with no cells.
    pub fn feed(&mut self, line: u64, cells: &[&str], sentences: &mut Sentences) {
        let cell = |column: usize| cells.get(column).copied().unwrap_or_default();
        let mut is_new = cells.is_empty() && self.keys.is_empty();
        for (column, last) in
            self.keys.iter_mut().filter(|(column, last)| ![last, ""].contains(&cell(*column)))
        {
            cell(*column).clone_into(last);
            is_new = true;
        }
        if let Some((column, last)) = &mut self.index {
            if is_not_a_word(cell(*column)) {
                return;
            }
            let number = cell(*column).parse().ok();
            is_new |= matches!((number, *last), (Some(0), Some(_)) | (Some(1), Some(1..)));
            *last = number;
        }
        if is_new {
            sentences.end_sentence();
        }
        if cells.is_empty() {
            return;
        }
        let tag = self.tag.map(|column| match self.profile.tag_in(cell(column)) {
            // Where `O` is never written, an empty cell stands for it.
            "" if self.profile.outside > 0 || column >= cells.len() => {
                Err(Diagnostic::new("the word has no tag"))
            }
            tag => Ok(tag),
        });
        let begins = |&&column: &&usize| {
            matches!(Form::of(cell(column)), Form::Labelled(Tag::In { begins: true, .. }))
        };
        sentences
            .record
            .labels
            .notes
            .extend(self.others.iter().filter(begins).map(|_| Note::OtherTagColumns));
        sentences.push(line, cell(self.word), tag);
    }
}

/// The first column that holds neither tags, nor numbers, nor a sentence's id.
fn word_column(profiles: &[Profile], tag: Option<usize>) -> usize {
    let last = profiles.len() - 1;
    let with_tags = profiles.iter().positions(Profile::holds_tags).collect_vec();
    // A word may look like a tag, so only the column that is most surely of tags is ruled out.
    let surest =
        with_tags.into_iter().max_by_key(|&column| profiles[column].outside + profiles[column].labelled);
    let free = (0..=last).filter(|&column| Some(column) != tag.or(surest)).collect_vec();
    let is_words = |column: &&usize| {
        let profile = &profiles[**column];
        !profile.is_numbers() && !profile.mostly_repeats() && profile.outside * 2 <= profile.cells
    };
    free.iter().find(is_words).or(free.first()).copied().unwrap_or(0)
}

/// Where no column looks like tags, they are numbers in the last, or the file has only words.
fn without_tags(profiles: &[Profile], word: usize, known: &Known) -> Result<Option<usize>, Diagnostic> {
    let mut later = (word + 1..profiles.len()).filter(|column| !known.keys.contains(column));
    match later.rfind(|&column| profiles[column].placeholders < profiles[column].cells) {
        Some(last) if !profiles[last].is_numbers() => {
            Err(Diagnostic::new("no column holds tags such as `O` and `B-DRUG`").help(format!(
                "if one does, {}; if there are none, keep only the words",
                how_to_set("tag_column", "NUMBER")
            )))
        }
        last => Ok(last),
    }
}

fn tag_column(rows: &[Vec<&str>], profiles: &[Profile], with_tags: &[usize]) -> Result<usize, Diagnostic> {
    let (used, unused): (Vec<usize>, Vec<usize>) =
        with_tags.iter().partition(|&&column| profiles[column].in_mentions() > 0);
    let last = with_tags[with_tags.len() - 1];
    let mut rivals = used.into_iter().min_set_by_key(|&column| profiles[column].rank());
    match rivals.first() {
        None => return Ok(last),
        Some(&best) if profiles[best].rank() == Rank::Chunks => return Ok(last),
        // A last column of `O` could be an inner layer, or the output of a model that found nothing.
        Some(_) => rivals.extend(unused.last().filter(|&&column| column == last)),
    }
    let first = rivals[0];
    let is_same = |other: usize| rows.iter().all(|row| row.get(first) == row.get(other));
    // As in GermEval and DaN+, which tag the mentions inside other mentions in a second column.
    let is_inner = |other: usize| {
        let pairs = rows.iter().filter_map(|row| row.get(first).zip(row.get(other)));
        let tagged = pairs.filter(|(_, inner)| matches!(Form::of(inner), Form::Labelled(_))).collect_vec();
        let inside = tagged.iter().filter(|(outer, _)| **outer != "O").count();
        let equal = tagged.iter().filter(|(outer, inner)| outer == inner).count();
        tagged.len() * 2 <= profiles[first].in_mentions()
            && inside * 5 >= tagged.len() * 4
            && equal * 2 < tagged.len()
    };
    if rivals[1..].iter().all(|&other| is_same(other) || is_inner(other)) {
        return Ok(first);
    }
    let problem = Diagnostic::new(format!(
        "columns {} each hold tags",
        rivals.iter().map(|column| column + 1).join(" and ")
    ));
    Err(problem.help(format!("to choose one, {}", how_to_set("tag_column", &(first + 1).to_string()))))
}
