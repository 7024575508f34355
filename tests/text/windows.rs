//! Windows cover every word once, whatever the length of a text or of its words.

use std::sync::LazyLock;

use medspan::text::{Cleaning, EncodedText, Preprocessor, Role, Splitting, Subtokenizer};
use proptest::prelude::*;

use crate::common::assert_contains;
use crate::{rules, seeded, subtokenizer};

static BERT: LazyLock<Subtokenizer> = LazyLock::new(|| subtokenizer("bert-vocab"));

fn preprocessor(max_length: usize) -> anyhow::Result<Preprocessor> {
    Preprocessor::new(&rules(Cleaning::None, Splitting::Whitespace), BERT.clone(), max_length)
}

fn encode(text: &str, max_length: usize) -> EncodedText {
    preprocessor(max_length).unwrap().encode(&[text]).unwrap().remove(0)
}

/// The words that the windows answer for, in order.
fn answered(text: &EncodedText) -> Vec<u32> {
    let roles = text.windows.iter().flat_map(|window| &window.roles);
    roles.filter_map(|role| if let Role::First(word) = role { Some(*word) } else { None }).collect()
}

#[test]
fn a_word_with_no_subtokens_shifts_nothing() {
    let text = encode("took \u{200B} advil200mg", 16);
    assert_eq!((text.words.len(), text.windows.len(), text.subtokens()), (3, 1, 6));
    use Role::*;
    assert_eq!(
        text.windows[0].roles,
        [Special, First(0), First(2), Continuation(2), Continuation(2), Special]
    );
}

#[test]
fn a_text_with_no_subtokens_has_no_window() {
    for (text, words) in [("", 0), (" \n", 0), ("\u{FEB14}", 1)] {
        let text = encode(text, 16);
        assert_eq!((text.words.len(), text.windows.len()), (words, 0));
    }
}

#[test]
fn every_word_of_a_long_text_has_context_on_both_sides() {
    let text = encode(&"advil ".repeat(20_000), 512);
    assert!(answered(&text).into_iter().eq(0..20_000));
    assert!(text.subtokens() < 28_000);
    for pair in text.windows.windows(2) {
        assert_eq!(pair[0].roles[447..511], [Role::Context; 64]);
        assert_eq!(pair[1].roles[1..65], [Role::Context; 64]);
    }
}

#[test]
fn a_megabyte_word_takes_one_window() {
    let text = encode(&format!("took {} advil", "é.".repeat(350_000)), 32);
    assert_eq!(answered(&text), [0, 1, 2]);
    assert_eq!(text.windows.iter().map(|window| window.ids.len()).collect::<Vec<_>>(), [3, 32, 3]);
}

#[test]
fn a_window_needs_room_for_a_word() {
    assert_contains(&preprocessor(2).err().unwrap().to_string(), "leaves no room");
    assert_eq!(answered(&encode("took advil200mg", 3)), [0, 1]);
}

#[test]
fn texts_encoded_together_equal_texts_encoded_alone() {
    let texts: Vec<String> = (0..200).map(|n| format!("took {n}mg {}", "advil ".repeat(n % 20))).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let alone: Vec<_> = texts.iter().map(|text| encode(text, 16)).collect();
    assert_eq!(preprocessor(16).unwrap().encode(&texts).unwrap(), alone);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn windows_are_runs_of_whole_words(
        words in proptest::collection::vec("[a-z]{1,3}|[a-z]|[a-z]{1,30}|\u{200B}", 0..40),
        max_length in 3usize..40,
    ) {
        let room = max_length - 2;
        let ids: Vec<Vec<u32>> =
            words.iter().map(|word| BERT.encode(word).unwrap().into_iter().take(room).collect()).collect();
        let total: usize = ids.iter().map(Vec::len).sum();
        let text = encode(&words.join(" "), max_length);
        prop_assert!(answered(&text).into_iter().eq((0..).zip(&ids).filter(|(_, ids)| !ids.is_empty()).map(|(n, _)| n)));
        prop_assert_eq!(text.windows.len() > 1, total > room);
        prop_assert!(text.subtokens() - 2 * text.windows.len() <= 3 * total);

        let edges: Vec<usize> = (0..=ids.len()).map(|word| ids[..word].concat().len()).collect();
        for window in &text.windows {
            prop_assert!(window.ids.len() <= max_length && window.ids.len() == window.roles.len());
            let (inside, roles) = (&window.ids[1..window.ids.len() - 1], &window.roles[1..]);
            let context = roles.iter().take_while(|&&role| role == Role::Context).count();
            let Role::First(first) = roles[context] else { panic!("a window answers for no word") };
            let start = edges[first as usize] - context;
            prop_assert!(edges.contains(&start) && edges.contains(&(start + inside.len())));
            prop_assert_eq!(inside, &ids.concat()[start..start + inside.len()]);
            for (at, role) in (start..).zip(roles) {
                match *role {
                    Role::First(word) => prop_assert_eq!(at, edges[word as usize]),
                    Role::Continuation(word) => prop_assert!(edges[word as usize] < at && at < edges[word as usize + 1]),
                    Role::Context | Role::Special => {}
                }
            }
        }
    }
}
