//! Copies of training texts in which each mention is another name, perhaps misspelt.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::Example;
use crate::corpus::{CharSpan, Document, Lexicon, Mention, texts_of};
use crate::manifest::Settings;

/// A lexicon's name of more parts than this is usually a chemical formula, which people do not write.
const MOST_PARTS: usize = 3;

/// A typo in a name of fewer letters is likely to make another word.
const LEAST_MISSPELT: usize = 5;

const VOWELS: [char; 6] = ['a', 'e', 'i', 'o', 'u', 'y'];

/// The names that can stand in for a mention.
pub(super) struct MentionSwapper<'a> {
    /// The training mentions of each label, repeats included.
    seen: BTreeMap<&'a str, Vec<&'a str>>,
    /// The lexicon's label, and its names of one part and of a few.
    lexicon: Option<(&'a str, [Vec<&'a str>; 2])>,
    lexicon_share: f64,
    misspell: f64,
}

impl<'a> MentionSwapper<'a> {
    pub fn new(
        examples: impl IntoIterator<Item = Example<'a>>,
        lexicon: Option<&'a Lexicon>,
        settings: &Settings,
    ) -> Self {
        let mut seen: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Example { source, mentions, .. } in examples {
            let names = texts_of(source.text, mentions.iter().map(|mention| mention.span));
            for (mention, name) in mentions.iter().zip(names.into_iter().flatten()) {
                seen.entry(mention.label.as_str()).or_default().push(name);
            }
        }
        let lexicon = lexicon.map(|Lexicon { names, label }| {
            let of = |sizes: std::ops::RangeInclusive<usize>| {
                names.iter().map(String::as_str).filter(|name| sizes.contains(&parts(name))).collect()
            };
            (label.as_str(), [of(1..=1), of(2..=MOST_PARTS)])
        });
        Self { seen, lexicon, lexicon_share: settings.lexicon_share, misspell: settings.misspell }
    }

    /// `example`, whose mentions must not overlap, with every one swapped.
    pub fn copy(&self, example: &Example, random: &mut impl Rng) -> Document {
        let source = example.source.text.chars().collect_vec();
        let (mut text, mut mentions, mut taken) = (Vec::new(), Vec::new(), 0);
        for Mention { span, label } in example.mentions {
            text.extend(&source[taken..span.start as usize]);
            taken = span.end as usize;
            let (start, old) = (text.len() as u32, String::from_iter(&source[span.start as usize..taken]));
            text.extend(self.name(&old, label, random));
            mentions.push(Mention { span: CharSpan { start, end: text.len() as u32 }, label: label.clone() });
        }
        text.extend(&source[taken..]);
        let words = example.source.words.map(|words| moved_words(words, example.mentions, &mentions, &text));
        Document { text: String::from_iter(text), mentions, words, ..Document::default() }
    }

    fn name(&self, old: &str, label: &str, random: &mut impl Rng) -> Vec<char> {
        let from_lexicon = self.lexicon.as_ref().filter(|(own, _)| *own == label);
        let from_lexicon =
            from_lexicon.filter(|_| random.random_bool(self.lexicon_share)).and_then(|(_, [one, few])| {
                if one.is_empty() || (parts(old) > 1 && !few.is_empty()) { few } else { one }.choose(random)
            });
        let mut name = match from_lexicon {
            Some(name) => cased_like(old, name).chars().collect_vec(),
            None => self.seen[label].choose(random).expect("this mention is among them").chars().collect(),
        };
        if name.len() >= LEAST_MISSPELT && random.random_bool(self.misspell) {
            misspell(&mut name, random);
        }
        name
    }
}

/// A text's own `words`, once its `old` mentions have become the `new` ones of `text`. Each name is split at spaces.
fn moved_words(words: &[CharSpan], old: &[Mention], new: &[Mention], text: &[char]) -> Vec<CharSpan> {
    let (mut words, mut moved, mut shift) = (words.iter().peekable(), Vec::new(), 0_u32);
    let shifted =
        |word: &CharSpan, by| CharSpan { start: word.start.wrapping_add(by), end: word.end.wrapping_add(by) };
    for (old, new) in old.iter().zip(new).map(|(old, new)| (old.span, new.span)) {
        let before =
            words.peeking_take_while(|word| word.start < old.end).filter(|word| word.end <= old.start);
        moved.extend(before.map(|word| shifted(word, shift)));
        let mut start = new.start;
        for part in text[new.start as usize..new.end as usize].split(|c| c.is_whitespace()) {
            let end = start + part.len() as u32;
            moved.extend((start < end).then_some(CharSpan { start, end }));
            start = end + 1;
        }
        shift = new.end.wrapping_sub(old.end);
    }
    moved.extend(words.map(|word| shifted(word, shift)));
    moved
}

/// Whether `example` has gold mentions, each clear of the one before.
pub(super) fn can_swap(Example { mentions, is_labelled, .. }: &Example) -> bool {
    *is_labelled && !mentions.is_empty() && mentions.is_sorted_by(|a, b| a.span.end <= b.span.start)
}

/// The runs of letters and digits in `name`.
fn parts(name: &str) -> usize {
    name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).count()
}

/// `name` in the letter case of `old`, since posts vary in case where a lexicon does not.
fn cased_like(old: &str, name: &str) -> String {
    match (old.contains(char::is_uppercase), old.contains(char::is_lowercase)) {
        (true, false) => name.to_uppercase(),
        (true, true) => {
            let (first, rest) = name.split_at(name.chars().next().map_or(0, char::len_utf8));
            first.to_uppercase() + &rest.to_lowercase()
        }
        (false, _) => name.to_lowercase(),
    }
}

/// One typo of the kinds that people make, in a letter inside a word.
fn misspell(name: &mut Vec<char>, random: &mut impl Rng) {
    let inner = name.windows(3).positions(|three| three.iter().all(|c| c.is_alphabetic())).collect_vec();
    let Some(at) = inner.choose(random).map(|start| start + 1) else { return };
    match random.random_range(0..3) {
        0 | 1 if VOWELS.contains(&name[at]) => {
            name[at] =
                *VOWELS.iter().filter(|&&vowel| vowel != name[at]).collect_vec()[random.random_range(0..5)]
        }
        0 if name[at] != name[at + 1] => name.swap(at, at + 1),
        1 => name.insert(at, name[at]),
        _ => _ = name.remove(at),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::stream;
    use crate::manifest::Recipe;
    use crate::text::EncodedText;

    /// The names in 200 copies of a post, in which all else must be as it was.
    fn swapped(lexicon_share: f64, misspell: f64) -> [Vec<String>; 3] {
        let mention =
            |start, end, label: &str| Mention { span: CharSpan { start, end }, label: label.into() };
        let mentions = vec![mention(2, 7, "DRUG"), mention(9, 19, "DRUG"), mention(21, 25, "DOSE")];
        let post =
            Document { text: "💊 Advil, folic acid, 5 mg é".into(), mentions, ..Document::default() };
        let names = ["ZOFRAN", "Vitamin D", "4-phenyl-1H-imidazole"].map(String::from).to_vec();
        let (lexicon, encoded) = (Lexicon { names, label: "DRUG".into() }, EncodedText::default());
        let example = Example::labelled(&post, &encoded);
        let settings = Settings { lexicon_share, misspell, ..Recipe::Default.settings() };
        let (swapper, mut random) = (MentionSwapper::new([example], Some(&lexicon), &settings), stream(1));
        let copies = Vec::from_iter((0..200).map(|_| {
            let Document { text, mentions, .. } = swapper.copy(&example, &mut random);
            assert!(mentions.iter().map(|mention| &mention.label).eq(["DRUG", "DRUG", "DOSE"]));
            let names =
                mentions.iter().map(|mention| mention.span.of(&text).unwrap().to_owned()).collect_vec();
            assert_eq!(text, format!("💊 {} é", names.join(", ")));
            names
        }));
        [0, 1, 2].map(|at| copies.iter().map(|names| names[at].clone()).sorted().dedup().collect())
    }

    #[test]
    fn lexicon_names_take_the_shape_of_the_mention_and_keep_to_their_label() {
        assert_eq!(swapped(1.0, 0.0), [["Zofran"], ["vitamin d"], ["5 mg"]]);
        assert_eq!(swapped(0.0, 0.0)[0], ["Advil", "folic acid"]);
        assert_eq!(swapped(0.5, 0.0)[0], ["Advil", "Zofran", "folic acid"]);
    }

    #[test]
    fn a_copy_keeps_the_words_that_its_text_came_with() {
        let spans = [(0, 2), (3, 11), (12, 17), (18, 22), (23, 26), (27, 31), (32, 35)];
        let words = spans.map(|(start, end)| CharSpan { start, end }).to_vec();
        let mentions =
            [CharSpan { start: 12, end: 22 }, words[5]].map(|span| Mention { span, label: "DRUG".into() });
        let text = "é' New York folic acid n't 5-fu :-)".into();
        let post = Document { text, mentions: mentions.to_vec(), words: Some(words), ..Document::default() };
        let encoded = EncodedText::default();
        let example = Example::labelled(&post, &encoded);
        let swapper =
            MentionSwapper::new([example], None, &Settings { misspell: 0.0, ..Settings::default() });
        let words = (0..40).map(|seed| {
            let copy = swapper.copy(&example, &mut stream(seed));
            copy.texts_of(copy.words.clone().unwrap()).unwrap().join("|")
        });
        let names = ["5-fu", "folic|acid"];
        let expected =
            itertools::iproduct!(names, names).map(|(a, b)| format!("é'|New York|{a}|n't|{b}|:-)"));
        itertools::assert_equal(words.sorted().dedup(), expected);
    }

    #[test]
    fn a_misspelling_is_one_typo_that_spares_the_first_letter() {
        let [names, _, doses] = swapped(1.0, 1.0);
        assert!(names.len() > 10 && doses == ["5 mg"], "{names:?}");
        assert!(
            names.iter().all(|name| name.starts_with('Z') && strsim::osa_distance(name, "Zofran") == 1),
            "{names:?}"
        );
    }
}
