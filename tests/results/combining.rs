//! Means and votes, and the weight search against re-scoring every word for each trial.

use itertools::Itertools;
use medspan::corpus::{DRUG, Mention};
use medspan::digest::stream;
use medspan::ensemble::{
    Ensemble, PARTS, combine, cross_validation_parts, mentions, search, search_from, trials,
};
use medspan::manifest::{Method, Search};
use medspan::score::score;
use medspan::text::{Decoder, Decoding, Tag, TagSet, WordProbabilities};
use proptest::prelude::*;
use rand::Rng as _;

use crate::{mention, probabilities, seeded, words};

const O: [f32; 3] = [1.0, 0.0, 0.0];
const B: [f32; 3] = [0.0, 1.0, 0.0];
const I: [f32; 3] = [0.0, 0.0, 1.0];

fn combined(method: Method, weights: &[f64], members: &[&WordProbabilities]) -> Vec<Vec<Mention>> {
    mentions(combine(method, &weights.iter().copied().zip(members.iter().copied()).collect_vec()).unwrap())
}

#[test]
fn a_mean_weighs_probabilities_and_gives_their_mean_as_confidence() {
    let (sure, doubtful) = (probabilities(&[&[B, I, O]]), probabilities(&[&[O, [0.5, 0.0, 0.5], O]]));
    let found = combine(Method::Weighted, &[(3.0, &sure), (1.0, &doubtful)]).unwrap();
    assert_eq!(found, [[(mention(0, 7, DRUG), (0.75 + 0.875) / 2.0)]]);
    assert_eq!(combined(Method::Weighted, &[1.0, 3.0], &[&sure, &doubtful]), [[mention(4, 7, DRUG)]]);
}

#[test]
fn a_mean_refuses_unlike_members_unless_a_zero_drops_them() {
    let (one, two) = (probabilities(&[&[B]]), probabilities(&[&[B, O]]));
    let relabelled = WordProbabilities { tags: TagSet::new(["DOSE"]), ..one.clone() };
    let refusal =
        |members: &[(f64, &WordProbabilities)]| combine(Method::Mean, members).unwrap_err().to_string();
    assert!(refusal(&[(1.0, &one), (1.0, &two)]).contains("split words differently"));
    assert!(refusal(&[(1.0, &one), (1.0, &relabelled)]).contains("different labels"));
    assert!(refusal(&[(1.0, &one), (1.0, &probabilities(&[]))]).contains("different texts"));
    assert!(refusal(&[(0.0, &one)]).contains("above 0"));
    assert!(refusal(&[(f64::NAN, &one), (1.0, &one)]).contains("0 or more"));
    assert_eq!(combined(Method::Mean, &[0.0, 1.0], &[&two, &one]), one.mentions());
}

#[test]
fn a_vote_takes_a_whole_set_and_gives_ties_to_the_earliest() {
    let [none, first, both, other_words] =
        [&[O, O][..], &[B, O], &[B, B], &[B]].map(|text| probabilities(&[text]));
    let vote = |members: &[&WordProbabilities]| combined(Method::Vote, &vec![1.0; members.len()], members);
    // Three of five predict the first mention, but the empty set has as many votes as any other.
    assert_eq!(vote(&[&none, &both, &both, &none, &first]), none.mentions());
    assert_eq!(vote(&[&both, &none, &both, &none, &first]), both.mentions());
    assert_eq!(vote(&[&none, &first, &other_words]), first.mentions());
    assert_eq!(combined(Method::Vote, &[0.3, 0.1, 0.2], &[&first, &none, &none]), first.mentions());
    let found = combine(Method::Vote, &[(2.0, &both), (1.0, &first), (1.0, &none)]).unwrap();
    assert_eq!(found, [[(mention(0, 3, DRUG), 0.75), (mention(4, 7, DRUG), 0.5)]]);
}

#[test]
fn trials_start_equal_and_cover_the_grid() {
    let all = trials(&Search { trials: 500, ..Search::default() }, 3, 1).collect_vec();
    assert_eq!((all.len(), &all[0]), (500, &vec![1.0; 3]));
    let weights = all.concat().into_iter().sorted_by(f64::total_cmp).dedup().collect_vec();
    assert_eq!(weights, (0..=20).map(|tenths| f64::from(tenths) / 10.0).collect_vec());
    assert_ne!(trials(&Search::default(), 3, 2).nth(1).unwrap(), all[1]);
    for (min, max, step, equal) in [(0.0, 0.3, 0.1, 0.3), (0.0, 9.0, 3.0, 9.0), (2.0, 4.0, 1.0, 2.0)] {
        let all = trials(&Search { trials: 50, min, max, step }, 1, 1).concat();
        assert_eq!(all[0], equal);
        assert!(all.iter().all(|&weight| weight > 0.0 && weight >= min && weight <= max), "{all:?}");
    }
}

#[test]
fn cross_validation_spreads_the_texts_with_mentions() {
    let gold = (0..100).map(|text| vec![mention(0, 3, DRUG); usize::from(text % 10 == 0)]).collect_vec();
    let parts = cross_validation_parts(&gold, 1);
    assert!(parts.iter().counts().values().eq(&[20; PARTS]));
    assert!(parts.iter().step_by(10).counts().values().eq(&[2; PARTS]));
}

/// Members that mostly agree, but with many exact ties and leads of a few last bits. Half have decoders.
fn invented(seed: u64, members: usize, labels: usize) -> (Vec<Vec<Mention>>, Vec<WordProbabilities>) {
    let (mut rng, tags) = (stream(seed), TagSet::new(["A", "B"].into_iter().take(labels)));
    let (mut gold, mut all) = (Vec::new(), vec![WordProbabilities::new(tags.clone()); members]);
    if seed.is_multiple_of(2) {
        for member in &mut all {
            let decoding = if rng.random() { Decoding::Viterbi } else { Decoding::Argmax };
            member.decoder = Decoder { decoding, threshold: [0.0, 0.2, 0.6][rng.random_range(0..3)] };
        }
    }
    for _ in 0..20 {
        let words = words(rng.random_range(0..7));
        let tag = |rng: &mut rand_chacha::ChaCha8Rng| {
            rng.random_range(0..2 * tags.count()).saturating_sub(tags.count())
        };
        let plan = words
            .iter()
            .map(|_| (tag(&mut rng), rng.random_range(0..6), rng.random_range(0.3..0.5_f32)))
            .collect_vec();
        for member in &mut all {
            let mut values = Vec::new();
            for &(truth, kind, tied) in &plan {
                let mut row = vec![0.01; tags.count()];
                match kind {
                    0 => row.fill_with(|| rng.random()),
                    1 => row[tag(&mut rng)] = 0.5,
                    2 => {
                        row[0] = tied;
                        row[truth] = f32::from_bits(tied.to_bits() + rng.random_range(1..3));
                    }
                    _ => row[truth] = 0.9,
                }
                values.extend(row);
            }
            member.push(&words, &values);
        }
        gold.push(tags.decode(&words, plan.iter().map(|&(truth, ..)| Tag(truth as u16))));
    }
    (gold, all)
}

#[test]
fn a_search_goes_on_from_a_saved_state_to_the_same_weights() {
    let (gold, members) = invented(3, 5, 2);
    let (members, parts) = (members.iter().collect_vec(), cross_validation_parts(&gold, 1));
    let all = || trials(&Search { trials: 100, ..Search::default() }, 5, 1);
    let (saved, pause) = (std::cell::RefCell::new(String::new()), std::time::Duration::from_millis(1001));
    let slow = all().enumerate().inspect(|(trial, _)| _ = (*trial == 40).then(|| std::thread::sleep(pause)));
    let save = |state: &_| _ = saved.replace(serde_json::to_string(state).unwrap());
    search_from(Default::default(), &members, &gold, &parts, slow.map(|(_, weights)| weights).take(50), save)
        .unwrap();

    // The first trials are spoilt, so only the saved state can tell what they found.
    let rest = all().enumerate().map(|(trial, weights)| if trial < 48 { vec![f64::NAN] } else { weights });
    let resumed =
        search_from(serde_json::from_str(&saved.take()).unwrap(), &members, &gold, &parts, rest, |_| {});
    assert_eq!(resumed.unwrap(), search(&members, &gold, &parts, all()).unwrap());
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn one_member_predicts_its_own_mentions(seed: u64, labels in 1..3_usize, weight in 1e-6..1e6) {
        let member = &invented(seed, 1, labels).1[0];
        for method in [Method::Mean, Method::Weighted, Method::Vote] {
            prop_assert_eq!(combined(method, &[weight], &[member]), member.mentions());
        }
    }

    #[test]
    fn the_search_finds_what_rescoring_everything_finds(seed: u64, members in 1..7_usize, labels in 1..3_usize) {
        let (gold, members) = invented(seed, members, labels);
        let (members, parts) = (members.iter().collect_vec(), cross_validation_parts(&gold, seed));
        let trials = trials(&Search { trials: 30, ..Search::default() }, members.len(), seed).collect_vec();
        let predicted = trials.iter().map(|weights| combined(Method::Weighted, weights, &members)).collect_vec();
        let best_without = |left_out: Option<usize>| {
            let rest = |texts: &[Vec<Mention>]| {
                texts.iter().zip(&parts).filter(|(_, part)| Some(**part) != left_out).map(|(text, _)| text.clone()).collect_vec()
            };
            let f1 = predicted.iter().map(|predicted| -score(&rest(&gold), &rest(predicted)).strict.f1);
            f1.position_min_by(f64::total_cmp).unwrap()
        };

        let found = search(&members, &gold, &parts, trials.clone()).unwrap();
        prop_assert_eq!(&found.weights, &trials[best_without(None)]);
        let winners = (0..PARTS).map(|part| best_without(Some(part))).collect_vec();
        prop_assert!(found.without_part.iter().eq(winners.iter().map(|&trial| &trials[trial])));
        let held_out = parts.iter().enumerate().map(|(text, &part)| predicted[winners[part]][text].clone());
        let ensemble = Ensemble::mean(members.iter().copied().cloned());
        prop_assert_eq!(found.cross_validated(&ensemble, &parts).unwrap(), held_out.collect_vec());
    }
}
