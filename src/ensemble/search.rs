//! A seeded random search for the weights with the best strict F1, and its cross-validation.
//!
//! No weights can change the tag of a word on which all members clearly agree. So most texts are
//! counted once, and a trial mixes only the few words of the rest that can be part of a mention.
//! Under Viterbi or a threshold a word's tag depends on its neighbours, and less can be left out.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Ensemble;
use super::mean::{check_alike, mix, shares};
use crate::corpus::Mention;
use crate::digest::stream;
use crate::manifest::Search;
use crate::score::Counts;
use crate::text::{Decoder, Tag, WordProbabilities};

/// The parts of the cross-validation.
pub const PARTS: usize = 5;

/// Taggings of one text whose counts are remembered. The limit bounds memory when members agree on little.
const MOST_REMEMBERED: usize = 64;

/// What a search found. Each list has one weight for each member.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// The best on all the texts.
    pub weights: Vec<f64>,
    /// For each part of the cross-validation, the best on the other parts.
    pub without_part: [Vec<f64>; PARTS],
}

impl Found {
    /// Each text's mentions under weights that were searched without it.
    pub fn cross_validated(
        &self,
        ensemble: &Ensemble<WordProbabilities>,
        parts: &[usize],
    ) -> Result<Vec<Vec<Mention>>> {
        let mut held_out = vec![Vec::new(); parts.len()];
        for weights in self.without_part.iter().dedup() {
            let members = weights.iter().copied().zip(ensemble.members.iter().map(|member| &member.model));
            let found = ensemble.with(members, ensemble.screen.as_ref()).decode()?;
            for (text, mentions) in found.into_iter().enumerate() {
                if self.without_part[parts[text]] == *weights {
                    held_out[text] = mentions;
                }
            }
        }
        Ok(held_out)
    }
}

/// The weights to try: equal ones first, then draws from the grid, of which none is all zeros.
pub fn trials(search: &Search, members: usize, seed: u64) -> impl Iterator<Item = Vec<f64>> + use<> {
    let Search { trials, min, max, step } = *search;
    // Rounding keeps three steps of 0.1 at 0.3, and the end of the grid on it.
    let steps = ((max - min) / step + 1e-9).floor() as u64;
    let weight = move |steps: u64| ((min + steps as f64 * step) * 1e12).round() / 1e12;
    let nearest_one = weight((((1.0 - min) / step).round() as u64).min(steps));
    let equal = if nearest_one > 0.0 { nearest_one } else { weight(steps) };
    let mut rng = stream(("weights", seed));
    let draws = (1..trials).map(move |_| (0..members).map(|_| weight(rng.random_range(0..=steps))).collect());
    std::iter::once(vec![equal; members])
        .chain(draws)
        .filter(|weights| weights.iter().any(|&weight| weight > 0.0))
}

/// The part of each text: at random, with the texts that have mentions spread evenly.
pub fn cross_validation_parts(gold: &[Vec<Mention>], seed: u64) -> Vec<usize> {
    let mut order = (0..gold.len()).collect_vec();
    order.shuffle(&mut stream(("cross-validation", seed)));
    order.sort_by_key(|&text| gold[text].is_empty());
    let mut parts = vec![0; gold.len()];
    for (position, text) in order.into_iter().enumerate() {
        parts[text] = position % PARTS;
    }
    parts
}

/// How far a search has got.
#[derive(Default, Serialize, Deserialize)]
pub struct SearchState {
    tried: usize,
    /// The best F1 and weights without each part, and last on all the texts.
    best: [Option<(f64, Vec<f64>)>; PARTS + 1],
}

/// The best of `trials`, and of equals the earliest.
pub fn search(
    members: &[&WordProbabilities],
    gold: &[Vec<Mention>],
    parts: &[usize],
    trials: impl IntoIterator<Item = Vec<f64>>,
) -> Result<Found> {
    search_from(SearchState::default(), members, gold, parts, trials, |_| {})
}

/// Goes on with a [`search`] from `state`. If it takes long, it gives `save` its state every second.
pub fn search_from(
    mut state: SearchState,
    members: &[&WordProbabilities],
    gold: &[Vec<Mention>],
    parts: &[usize],
    trials: impl IntoIterator<Item = Vec<f64>>,
    save: impl Fn(&SearchState),
) -> Result<Found> {
    check_alike(members)?;
    ensure!(
        members.first().is_some_and(|member| member.texts() == gold.len()),
        "members predicted on other texts"
    );
    let mut scorer = Scorer::new(members, gold, parts);
    let mut saved = Instant::now();
    for weights in trials.into_iter().skip(state.tried) {
        let counts = scorer.counts(&shares(&weights));
        for (left_out, best) in state.best.iter_mut().enumerate() {
            let f1 =
                (0..PARTS).filter(|&part| part != left_out).map(|part| counts[part]).sum::<Counts>().f1();
            if best.as_ref().is_none_or(|(most, _)| f1 > *most) {
                *best = Some((f1, weights.clone()));
            }
        }
        state.tried += 1;
        if state.tried.is_multiple_of(16) && saved.elapsed() >= Duration::from_secs(1) {
            save(&state);
            saved = Instant::now();
        }
    }
    let [without_part @ .., weights] = state.best.map(|best| Some(best?.1));
    let weights = weights.context("the search has no weight above 0 to try")?;
    Ok(Found { weights, without_part: without_part.map(Option::unwrap_or_default) })
}

/// Scores trials. It keeps the texts whose mentions depend on the weights, and the counts of all the others.
#[derive(Default)]
struct Scorer<'a> {
    settled: [Counts; PARTS],
    texts: Vec<Disputed<'a>>,
    /// Each member's probabilities for `texts`, less the words that can neither be in a mention nor part two.
    members: Vec<WordProbabilities>,
    mixed: Vec<f32>,
    tags: Vec<Tag>,
}

struct Disputed<'a> {
    gold: &'a [Mention],
    part: usize,
    remembered: HashMap<Vec<Tag>, Counts>,
}

impl<'a> Scorer<'a> {
    fn new(members: &[&WordProbabilities], gold: &'a [Vec<Mention>], parts: &[usize]) -> Self {
        let (first, width) = (members[0], members[0].tags.count());
        let emptied = members.iter().map(|member| member.select(&[]));
        let mut scorer = Self { members: emptied.collect(), ..Self::default() };
        let is_plain = members.iter().all(|member| member.decoder.is_plain());
        let is_final = |tag: &Tag| is_plain || *tag == Tag::OUTSIDE;
        let mut agreed = Vec::new();
        for (text, (gold, &part)) in gold.iter().zip_eq(parts).enumerate() {
            agreed.clear();
            agreed.extend(
                first
                    .word_range(text)
                    .map(|word| agreed_tag(members, word * width..(word + 1) * width).filter(is_final)),
            );
            if agreed.iter().all(Option::is_some) {
                let predicted = first.tags.decode(first.words_of(text), agreed.iter().flatten().copied());
                scorer.settled[part] = scorer.settled[part] + Counts::strict(gold, &predicted);
                continue;
            }
            // Of a stretch of outside words, one is enough to end the mention before it.
            let outside = |word: usize| agreed[word] == Some(Tag::OUTSIDE);
            let last = agreed.iter().rposition(|&tag| tag != Some(Tag::OUTSIDE)).unwrap_or(0);
            let kept = match is_plain {
                true => (0..=last)
                    .filter(|&word| !outside(word) || (word > 0 && !outside(word - 1)))
                    .collect_vec(),
                false => (0..agreed.len().min(last + 2)).collect(),
            };
            let words = kept.iter().map(|&word| first.words_of(text)[word]).collect_vec();
            for (reduced, member) in scorer.members.iter_mut().zip(members) {
                let rows = kept.iter().flat_map(|&word| &member.values_of(text)[word * width..][..width]);
                reduced.push(&words, &rows.copied().collect_vec());
            }
            scorer.texts.push(Disputed { gold, part, remembered: HashMap::default() });
        }
        scorer
    }

    /// The strict counts of each part when the members have these shares.
    fn counts(&mut self, shares: &[f32]) -> [Counts; PARTS] {
        let layout = &self.members[0];
        mix(shares, self.members.iter().map(|member| &member.values[..]), &mut self.mixed);
        let decoder = Decoder::mixed(shares, self.members.iter().map(|member| member.decoder));
        let (mut totals, width) = (self.settled, layout.tags.count());
        for (position, text) in self.texts.iter_mut().enumerate() {
            let words = layout.word_range(position);
            decoder.tag(&self.mixed[words.start * width..words.end * width], width, &mut self.tags);
            let tags = &self.tags[..];
            let counts = text.remembered.get(tags).copied().unwrap_or_else(|| {
                let predicted = layout.tags.decode(layout.words_of(position), tags.iter().copied());
                let counts = Counts::strict(text.gold, &predicted);
                if text.remembered.len() < MOST_REMEMBERED {
                    text.remembered.insert(tags.to_vec(), counts);
                }
                counts
            });
            totals[text.part] = totals[text.part] + counts;
        }
        totals
    }
}

/// The tag that leads in every member by more than rounding can take back, if there is one.
///
/// A sum of n products of positive floats is within n half-epsilons of its true value, and both the
/// leader's sum and a rival's may be that far out. The margin is twice what that needs.
fn agreed_tag(members: &[&WordProbabilities], row: std::ops::Range<usize>) -> Option<Tag> {
    let margin = 1.0 + 2.0 * (members.len() + 1) as f32 * f32::EPSILON;
    let leader = Tag::likeliest(&members[0].values[row.clone()]);
    let leads = |values: &[f32]| {
        let lead = values[leader.index()];
        values.iter().enumerate().all(|(tag, value)| tag == leader.index() || lead > value * margin)
    };
    members.iter().all(|member| leads(&member.values[row.clone()])).then_some(leader)
}
