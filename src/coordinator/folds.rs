//! Dealing texts to folds and to dev, and sampling them for learning curves and bootstraps.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::corpus::{Document, copy_key};
use crate::diagnostic::Diagnostic;
use crate::digest::stream;
use crate::manifest::FoldBy;

/// The fold of each document.
pub fn deal(documents: &[&Document], folds: u32, by: FoldBy, seed: u64) -> Result<Vec<u32>, Diagnostic> {
    let mut bundles = bundles(documents, by)?;
    bundles.shuffle(&mut stream(("folds", seed)));
    let with_mentions = |bundle: &[usize]| match by {
        FoldBy::Random => 0,
        _ => bundle.iter().filter(|&&text| !documents[text].mentions.is_empty()).count(),
    };
    let (found, what) = match by {
        FoldBy::Random => (bundles.len(), "texts"),
        FoldBy::Stratified => (
            bundles.iter().filter(|bundle| with_mentions(bundle) > 0).count(),
            "different texts with mentions",
        ),
        FoldBy::User => {
            (bundles.iter().filter(|bundle| with_mentions(bundle) > 0).count(), "users with mentions")
        }
    };
    if found < folds as usize {
        return Err(Diagnostic::new(format!(
            "{folds} folds need as many {what}, but train and dev have {found}"
        ))
        .help("use fewer folds"));
    }

    // The largest bundles go first, each to the fold that has the least of what it brings.
    bundles.sort_by_cached_key(|bundle| Reverse((with_mentions(bundle), bundle.len())));
    let mut loads = vec![(0, 0); folds as usize];
    let mut dealt = vec![0; documents.len()];
    for bundle in bundles {
        let brings = with_mentions(&bundle);
        let fold = loads
            .iter()
            .position_min_by_key(|(mentions, texts)| (if brings > 0 { *mentions } else { 0 }, *texts));
        let fold = fold.expect("there are at least two folds");
        loads[fold] = (loads[fold].0 + brings, loads[fold].1 + bundle.len());
        bundle.into_iter().for_each(|text| dealt[text] = fold as u32);
    }
    Ok(dealt)
}

/// The sets of documents that stay together. Copies of a text do, retweets too, or the text would be
/// scored after being trained on. `Random` is the NVIDIA paper's plain cut.
fn bundles(documents: &[&Document], by: FoldBy) -> Result<Vec<Vec<usize>>, Diagnostic> {
    let mut bundles: Vec<Vec<usize>> = Vec::new();
    let mut positions = HashMap::default();
    for (text, document) in documents.iter().enumerate() {
        let position = match (by, &document.user) {
            (FoldBy::Random, _) => bundles.len(),
            (FoldBy::Stratified, _) => {
                *positions.entry(copy_key(document).ok_or(&document.text)).or_insert(bundles.len())
            }
            (FoldBy::User, Some(user)) => *positions.entry(Err(user)).or_insert(bundles.len()),
            (FoldBy::User, None) => {
                let problem =
                    Diagnostic::new(format!("folds are by user, but text {} has no user", document.id));
                return Err(problem.help("fill in the `user_id` column, or set `fold_by = \"stratified\"`"));
            }
        };
        bundles.resize_with(bundles.len().max(position + 1), Vec::new);
        bundles[position].push(text);
    }
    Ok(bundles)
}

/// Whether each document is in a stratified `share` of them all. Copies stay together.
pub fn hold_out(documents: &[&Document], share: f64, seed: u64) -> Vec<bool> {
    let mut bundles = bundles(documents, FoldBy::Stratified).expect("only users can be missing");
    bundles.shuffle(&mut stream(("dev", seed)));
    let (strata, mut is_held_out) = (strata(documents), vec![false; documents.len()]);
    for bundles in bundles.iter().into_group_map_by(|bundle| strata[bundle[0]]).into_values() {
        let mut room =
            (share * bundles.iter().map(|bundle| bundle.len()).sum::<usize>() as f64).round() as usize;
        for bundle in bundles {
            if let Some(left) = room.checked_sub(bundle.len()) {
                bundle.iter().for_each(|&text| is_held_out[text] = true);
                room = left;
            }
        }
    }
    is_held_out
}

/// The positions of a stratified `share` of the documents, in order. With one seed, a larger share holds a smaller.
pub fn subsample(documents: &[&Document], share: f64, seed: u64) -> Vec<usize> {
    let (strata, mut order) = (strata(documents), (0..documents.len()).collect_vec());
    order.shuffle(&mut stream(("share", seed)));
    let first = |texts: Vec<usize>| texts[..((share * texts.len() as f64).round() as usize).max(1)].to_vec();
    order.into_iter().into_group_map_by(|&text| strata[text]).into_values().flat_map(first).sorted().collect()
}

/// Each document's rarest label, if it has any.
fn strata<'a>(documents: &[&'a Document]) -> Vec<Option<&'a str>> {
    let labels = |document: &&'a Document| document.mentions.iter().map(|mention| mention.label.as_str());
    let counts = documents.iter().flat_map(labels).counts();
    documents.iter().map(|document| labels(document).min_by_key(|label| (counts[label], *label))).collect()
}

/// `texts` draws from `0..texts`, with replacement. A sample does not depend on how many others there are.
pub fn resample(texts: usize, seed: u64, bootstrap: u32) -> Vec<usize> {
    let mut random = stream(("bootstrap", seed, bootstrap));
    (0..texts).map(|_| random.random_range(0..texts)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::{CharSpan, Mention};

    /// 300 documents by 12 users. One in 20 has a mention, and the last 30 repeat the first texts.
    fn documents() -> Vec<Document> {
        let document = |number: usize| Document {
            text: format!("text {}", number % 270),
            mentions: Vec::from_iter(
                (number % 270)
                    .is_multiple_of(20)
                    .then(|| Mention { span: CharSpan { start: 0, end: 4 }, label: "DRUG".into() }),
            ),
            user: Some((number / 25).to_string()),
            ..Document::default()
        };
        (0..300).map(document).collect()
    }

    #[test]
    fn folds_are_even_and_keep_bundles_together() {
        let documents = documents();
        let documents = Vec::from_iter(&documents);
        for (seed, folds) in (0..20).cartesian_product(2..7) {
            let spread = |dealt: &[u32], counts: &dyn Fn(usize) -> bool| {
                let sizes = (0..folds)
                    .map(|fold| (0..300).filter(|&text| dealt[text] == fold && counts(text)).count());
                sizes.minmax().into_option().unwrap()
            };
            let has_mention = |text: usize| !documents[text].mentions.is_empty();
            let [stratified, random, by_user] = [FoldBy::Stratified, FoldBy::Random, FoldBy::User]
                .map(|by| deal(&documents, folds, by, seed).unwrap());

            assert_eq!(stratified[..30], stratified[270..]);
            for (least, most) in [
                spread(&stratified, &has_mention),
                spread(&stratified, &|_| true),
                spread(&random, &|_| true),
            ] {
                assert!(least > 0 && most - least <= 1, "{least} to {most}");
            }
            assert!(by_user.chunks(25).all(|folds| folds.iter().all_equal()));
            assert!(spread(&by_user, &has_mention).0 > 0);
            assert_ne!(stratified, deal(&documents, folds, FoldBy::Stratified, seed + 1).unwrap());
        }
    }

    #[test]
    fn copies_that_differ_only_in_form_share_a_fold() {
        let forms = |n: usize| {
            [
                format!("@ann Took {n} Advil, then slept"),
                format!("@bob took {n} ADVIL , then  slept "),
                format!("RT @cy_1: Took {n} Advil, then slept https://t.co/x{n}"),
                format!("Took {n} Advil, then slept{}", "http://example.org/a @dee"),
            ]
        };
        let mentions = documents().swap_remove(0).mentions;
        let post = |text| Document { text, mentions: mentions.clone(), ..Document::default() };
        let posts = (0..40).flat_map(forms).map(post).collect_vec();
        let dealt = deal(&Vec::from_iter(&posts), 5, FoldBy::Stratified, 1).unwrap();
        assert!(dealt.chunks(4).all(|copies| copies.iter().all_equal()));
        assert!(dealt.iter().counts().values().eq(&[32; 5]));
    }

    #[test]
    fn shares_are_stratified_and_nested_and_dev_keeps_copies_together() {
        let documents = documents();
        let documents = Vec::from_iter(&documents);
        let with_mention =
            |texts: &[usize]| texts.iter().filter(|&&text| !documents[text].mentions.is_empty()).count();
        for seed in 0..20 {
            let shares = [0.01, 0.25, 0.5, 1.0].map(|share| subsample(&documents, share, seed));
            assert_eq!(
                shares.each_ref().map(|texts| (texts.len(), with_mention(texts))),
                [(4, 1), (75, 4), (150, 8), (300, 16)]
            );
            assert!(shares.windows(2).all(|pair| pair[0].iter().all(|text| pair[1].contains(text))));
            assert_ne!(shares[1], subsample(&documents, 0.25, seed + 1));

            let is_dev = hold_out(&documents, 0.25, seed);
            let dev = is_dev.iter().positions(|is_dev| *is_dev).collect_vec();
            assert_eq!((dev.len(), with_mention(&dev), &is_dev[..30]), (75, 4, &is_dev[270..]));
        }
    }

    #[test]
    fn impossible_folds_are_refused() {
        let mut documents = documents();
        let message = |documents: &[Document], folds, by| {
            deal(&Vec::from_iter(documents), folds, by, 1).unwrap_err().message
        };
        assert!(message(&documents, 15, FoldBy::Stratified).ends_with("have 14"));
        documents[7].user = None;
        assert!(message(&documents, 3, FoldBy::User).contains("has no user"));
    }

    #[test]
    fn a_resample_leaves_out_about_a_third() {
        let sample = resample(3000, 1, 0);
        assert_eq!(sample.len(), 3000);
        assert!((1830..1970).contains(&sample.iter().unique().count()));
        assert_ne!(sample, resample(3000, 1, 1));
    }
}
