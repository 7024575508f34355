//! Viterbi and thresholds against trying every sequence, and the dictionary's matches.

use itertools::Itertools;
use medspan::corpus::Lexicon;
use medspan::text::{Decoder, Decoding, Dictionary, Tag};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn tagged(decoding: Decoding, threshold: f32, values: &[f32], width: usize) -> Vec<u16> {
    let mut tags = Vec::new();
    Decoder { decoding, threshold }.tag(values, width, &mut tags);
    tags.into_iter().map(|Tag(tag)| tag).collect()
}

#[test]
fn viterbi_mends_a_mention_that_argmax_breaks() {
    let values = [[0.55, 0.45, 0.0], [0.0, 0.1, 0.9], [1.0, 0.0, 0.0]].concat();
    assert_eq!(tagged(Decoding::Argmax, 0.0, &values, 3), [0, 2, 0]);
    assert_eq!(tagged(Decoding::Viterbi, 0.0, &values, 3), [1, 2, 0]);
    assert!(tagged(Decoding::Viterbi, 0.5, &[], 3).is_empty());
}

#[test]
fn a_threshold_judges_each_mention_whole() {
    // The first is 0.9 × 0.8 × (1 - 0.25) likely, and the second 0.6.
    let values = [[0.1, 0.9, 0.0], [0.2, 0.0, 0.8], [0.75, 0.0, 0.25], [0.4, 0.6, 0.0]].concat();
    for (threshold, expected) in [(0.53, [1, 2, 0, 1]), (0.55, [0, 0, 0, 1]), (0.61, [0; 4])] {
        for decoding in [Decoding::Argmax, Decoding::Viterbi] {
            assert_eq!(tagged(decoding, threshold, &values, 3), expected);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn viterbi_finds_the_likeliest_valid_sequence(words in prop::collection::vec(prop::array::uniform5(0.001..1_f32), 1..6)) {
        let is_valid = |tags: &[u16]| {
            [&0].into_iter().chain(tags).tuple_windows().all(|(&before, &tag)| tag == 0 || tag % 2 == 1 || [tag - 1, tag].contains(&before))
        };
        let chance = |tags: &[u16]| words.iter().zip(tags).map(|(word, &tag)| word[tag as usize]).product::<f32>();
        let all = words.iter().map(|_| 0..5).multi_cartesian_product().filter(|tags| is_valid(tags));
        let best = all.map(|tags| chance(&tags)).fold(0.0, f32::max);
        let found = tagged(Decoding::Viterbi, 0.0, words.as_flattened(), 5);
        prop_assert!(is_valid(&found) && chance(&found) >= best * 0.9999, "{found:?}");
    }
}

#[test]
fn the_dictionary_takes_the_longest_name_on_whole_words() {
    let names = ["Vitamin D", "vitamin", "Zofran", "5-FU", "iron", "Café"].map(String::from).to_vec();
    let lexicon = Lexicon { names, label: "MED".into() };
    let dictionary = Dictionary::new(&lexicon).unwrap();
    for (text, expected) in [
        ("💊 VITAMIN \n d, vitamin C", &["VITAMIN \n d", "vitamin"][..]),
        ("#MyZofranPump and 5-fu at the CAFÉ", &["Zofran", "5-fu", "CAFÉ"]),
        ("ironic environment, i ron, 5 - fu", &[]),
        ("a cafe\u{301}", &["cafe\u{301}"]),
        ("", &[]),
    ] {
        let found = dictionary.find(text);
        assert_eq!(found.iter().map(|mention| mention.span.of(text).unwrap()).collect_vec(), expected);
        assert!(found.iter().all(|mention| mention.label == "MED"));
    }
}
