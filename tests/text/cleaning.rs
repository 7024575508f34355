//! What cleaning changes, and that spans index the original text whatever it changes.

use std::sync::LazyLock;

use itertools::iproduct;
use medspan::text::{Cleaning, Splitter, Splitting};
use proptest::prelude::*;

use crate::{CLEANINGS, SPLITTINGS, forms, posts, seeded, splitter};

static SPLITTERS: LazyLock<Vec<(Cleaning, Splitter)>> = LazyLock::new(|| {
    iproduct!(CLEANINGS, SPLITTINGS).map(|(cleaning, words)| (cleaning, splitter(cleaning, words))).collect()
});

fn originals(splitter: &Splitter, text: &str) -> String {
    itertools::join(splitter.split(text).iter().map(|word| word.span.of(text).unwrap()), " ")
}

#[test]
fn michigan_removes_what_the_paper_lists() {
    let michigan = splitter(Cleaning::Michigan, Splitting::Whitespace);
    let text =
        "@amy 💊#Razberi-K, (G2T) isn’t “advil”👍🏽 https://t.co/a-b ... awww.ok WWW.x.org a/b ❤\u{FE0F}";
    assert_eq!(forms(&michigan, text), "amy Razberi-K (G2T) isnt advil awwwok ab");
    assert_eq!(originals(&michigan, text), "amy Razberi-K (G2T) isn’t advil awww.ok a/b");
}

#[test]
fn bertweet_words_stay_whole_under_every_splitter() {
    let text = "RT@amy_1: advil💊👍🏽❤\u{FE0F} &amp; more… (https://t.co/a-b).";
    for words in SPLITTINGS {
        let bertweet = splitter(Cleaning::Bertweet, words);
        let [rewritten, original] = [forms(&bertweet, text), originals(&bertweet, text)];
        assert!(
            rewritten.starts_with(
                "RT @USER : advil :pill: :thumbs_up: :medium_skin_tone: :red_heart: & more ... ( HTTPURL )"
            ),
            "{rewritten}"
        );
        assert!(
            original.starts_with("RT @amy_1 : advil 💊 👍 🏽 ❤ &amp; more … ( https://t.co/a-b )"),
            "{original}"
        );
    }
}

#[test]
fn bertweet_leaves_mail_addresses_and_straightens_apostrophes() {
    let bertweet = splitter(Cleaning::Bertweet, Splitting::Spacy);
    assert_eq!(
        forms(&bertweet, "me@example.org isn’t 🇬"),
        "me@example.org is n't :regional_indicator_symbol_letter_g:"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn spans_index_the_original_text(text in posts()) {
        for (cleaning, splitter) in SPLITTERS.iter() {
            let mut free = 0;
            for word in splitter.split(&text) {
                prop_assert!(free <= word.span.start && word.span.start < word.span.end);
                free = word.span.end;
                let (form, original) = (word.form.as_ref(), word.span.of(&text).unwrap());
                prop_assert!(!form.is_empty() && !form.contains(char::is_whitespace));
                prop_assert!(!original.contains(char::is_whitespace));
                prop_assert!(form == original || is_cleaned_from(*cleaning, form, original), "{form:?} {original:?}");
            }
        }
    }

    #[test]
    fn a_word_between_spaces_keeps_its_place(before in posts(), after in posts()) {
        let text = format!("{before} zofran {after}");
        let start = before.chars().count() as u32 + 1;
        for (_, splitter) in SPLITTERS.iter() {
            let word = splitter.split(&text).into_iter().find(|word| word.span.start == start).unwrap();
            prop_assert_eq!((word.form.as_ref(), word.span.end), ("zofran", start + 6));
        }
    }

    #[test]
    fn no_letter_or_digit_is_lost_without_cleaning(text in posts()) {
        let letters = |text: &str| text.matches(|c: char| c.is_ascii_alphanumeric()).collect::<String>();
        for (_, splitter) in SPLITTERS.iter().filter(|(cleaning, _)| *cleaning == Cleaning::None) {
            prop_assert_eq!(letters(&forms(splitter, &text)), letters(&text));
        }
    }
}

fn is_cleaned_from(cleaning: Cleaning, form: &str, original: &str) -> bool {
    match (cleaning, form) {
        (Cleaning::None, _) => false,
        (Cleaning::Michigan, _) => is_thinned_from(form, original),
        (Cleaning::Bertweet, "@USER") => original.starts_with('@'),
        (Cleaning::Bertweet, "HTTPURL") => original.starts_with("http") || original.starts_with("www"),
        (Cleaning::Bertweet, _) => {
            let is_named =
                original.chars().count() == 1 && !original.is_ascii() && form.starts_with([':', '.']);
            is_named || is_thinned_from(form, &original.replace("&amp;", "&").replace('’', "'"))
        }
    }
}

/// Whether `form` is `original` less some characters, none of them at either end.
fn is_thinned_from(form: &str, original: &str) -> bool {
    let mut left = original.chars();
    form.chars().all(|c| left.any(|kept| kept == c))
        && form.chars().next() == original.chars().next()
        && form.chars().last() == original.chars().last()
}

#[test]
fn words_that_a_text_came_with_are_cleaned_but_not_split() {
    let text = "@amy 5-FU/x New York ... hi💊";
    let spans =
        [(0, 4), (5, 11), (12, 20), (21, 24), (25, 28)].map(|(start, end)| medspan::CharSpan { start, end });
    for (cleaning, expected) in [
        (Cleaning::None, vec![(0, "@amy"), (1, "5-FU/x"), (2, "New York"), (3, "..."), (4, "hi💊")]),
        (Cleaning::Michigan, vec![(0, "amy"), (1, "5-FUx"), (2, "New York"), (4, "hi")]),
        (
            Cleaning::Bertweet,
            vec![(0, "@USER"), (1, "5-FU/x"), (2, "New York"), (3, "..."), (4, "hi :pill:")],
        ),
    ] {
        let splitter = medspan::text::Splitter::new(&crate::rules(cleaning, Splitting::Fine)).unwrap();
        let words = splitter.words(medspan::text::Input { text, words: Some(&spans) });
        let found = words.iter().map(|word| (word.span, &*word.form));
        itertools::assert_equal(found, expected.into_iter().map(|(at, form)| (spans[at], form)));
    }
}
