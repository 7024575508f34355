//! `report.html` from invented runs, and the verdicts of error analysis. `make check-pages` opens real pages.

use itertools::Itertools;
use medspan::corpus::{Document, Mention};
use medspan::evaluation::{Post, Results, Seen, Verdict};
use medspan::report;
use medspan::score::Counts;
use medspan::store::Stint;
use proptest::prelude::*;

use crate::common::assert_contains;
use crate::experiment::{Experiment, finds};
use crate::{mention, seeded};

fn page(x: &Experiment, results: &Results) -> String {
    let files = report::render(results, &x.plan).unwrap();
    String::from_utf8(files.into_iter().find(|(name, _)| name == "report.html").unwrap().1).unwrap()
}

fn sections(page: &str) -> Vec<&str> {
    page.split("<section id=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn a_report_has_only_the_sections_that_show_something() {
    let x = Experiment::new(
        "sweep = [{ name = 'a', seed = [1, 2] }]\nensemble = [{ name = 'e', of = ['a'], method = 'mean' }]",
    );
    assert_eq!(sections(&page(&x, &x.results())), ["scores", "provenance"]);
    x.train("a-seed1", finds(0..0));
    assert_eq!(sections(&page(&x, &x.results())), ["scores", "curves", "precision", "provenance"]);
    x.train("a-seed2", finds(0..10));
    assert_contains(&page(&x, &x.results()), "<section id=\"weights\"");
}

#[test]
fn the_heat_map_averages_folds_and_keeps_like_named_models_apart() {
    let x = Experiment::new("[[sweep]]\nname = 'a'\nmodel = ['/private/one/m', '/private/two/m']\nfolds = 2");
    x.train("a-one-m-fold1", finds(0..10));
    x.train("a-one-m-fold2", finds(0..0));
    x.train("a-two-m-fold1", finds(0..10));
    let page = page(&x, &x.results());
    assert_contains(&page, "title=\"a-one-m\">0.500</td>");
    assert_contains(&page, "title=\"a-two-m\"><small>not run</small>");
    assert!(!page.contains("/private"));
}

#[test]
fn the_best_mean_over_seeds_is_crowned_and_not_the_luckiest_seed() {
    let x = Experiment::new("[[sweep]]\nname = 'a'\nseed = [1, 2]\nepochs = [1, 2]");
    x.train("a-seed1-epochs1", finds(0..10));
    assert!(!page(&x, &x.results()).contains("best run"), "a cell competes once all its seeds have finished");
    x.train("a-seed2-epochs1", finds(0..0));
    x.train("a-seed1-epochs2", finds(0..6));
    x.train("a-seed2-epochs2", finds(0..6));
    let page = page(&x, &x.results());
    assert_contains(&page, "<b>0.750 ± 0.000</b>best settings: a-epochs2 (mean strict F1 of 2 seeds, dev)");
    assert_contains(&page, "title=\"a-epochs1\">0.500 ± 0.707</td><td class=\"dark best\"");
}

#[test]
fn the_axis_of_f1_fits_the_curves() {
    let x = Experiment::new("[[sweep]]\nname = 'a'");
    x.train("a", finds(0..10));
    let page = page(&x, &x.results());
    let chart =
        page.split("aria-label=\"Strict F1 on dev against Epoch").nth(1).unwrap().split("</svg>").next();
    let ticks = chart.unwrap().lines().filter_map(|line| line.parse().ok()).filter(|tick| *tick < 1.0);
    assert_eq!(ticks.minmax().into_option(), Some((0.4_f64, 0.6)), "every epoch has 0.5");
}

#[test]
fn the_timeline_leaves_out_the_days_between_jobs() {
    let x = Experiment::new("[[sweep]]\nname = 'a'");
    x.train("a", finds(0..10));
    let stint = |started| Stint { started, seconds: 600.0, ranks: vec![0, 1], device: "cpu".into() };
    let mut results = x.results();
    results.runs[0].stints = vec![stint(86_400.0), stint(864_000.0)];
    let page = page(&x, &results);
    for expected in ["Rank against Minutes", "10m on cpu, from 1970-01-11 00:00:00 UTC", "A thick line"] {
        assert_contains(&page, expected);
    }
}

fn document(text: &str, mentions: Vec<Mention>) -> Document {
    Document { text: text.to_owned(), mentions, ..Document::default() }
}

#[test]
fn each_mention_gets_its_verdict() {
    let seen = Seen::of([&document("💊 ÉBA", vec![mention(2, 5, "other")])]);
    let gold = [0, 4, 8, 12].map(|start| mention(start, start + 3, "x"));
    let predicted = [
        mention(0, 3, "x"),
        mention(3, 4, "x"),
        mention(8, 9, "x"),
        mention(10, 11, "y"),
        mention(12, 15, "y"),
    ];
    let post = document("😩😩😩 éba ccc ddd", gold.to_vec());
    let findings = Post::analyse(
        &post,
        &Vec::from_iter(predicted.iter().map(|found| (found.clone(), 1.0))),
        |_| 1.0,
        &seen,
    )
    .findings;
    assert_eq!(
        findings
            .iter()
            .map(|found| (found.verdict, &*found.wording, found.predicted.len(), found.seen))
            .collect_vec(),
        [
            (Verdict::Correct, "😩😩😩", 1, false),
            (Verdict::FalseAlarm, " ", 1, false),
            (Verdict::Miss, "éba", 0, true),
            (Verdict::Boundary, "ccc", 2, false),
            (Verdict::Type, "ddd", 1, false),
        ]
    );
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn verdicts_agree_with_strict_counts_and_lose_no_prediction(
        gold in prop::collection::btree_set((0..12_u32, 1..4_u32, "[xy]"), 0..6),
        predicted in prop::collection::vec((0..3_u32, 1..4_u32, "[xy]"), 0..6),
    ) {
        let gold = gold.iter().map(|(start, length, label)| mention(*start, start + length, label)).collect();
        let predicted = predicted.iter().scan(0, |end, (gap, length, label)| {
            *end += gap + length;
            Some(mention(*end - length, *end, label))
        }).collect_vec();
        let post = document(&"a".repeat(30), gold);
        let findings = Post::analyse(&post, &Vec::from_iter(predicted.iter().map(|found| (found.clone(), 1.0))), |_| 1.0, &Seen::of([])).findings;
        let count = |verdict| findings.iter().filter(|found| found.verdict == verdict).count();

        prop_assert_eq!(count(Verdict::Correct) as u64, Counts::strict(&post.mentions, &predicted).true_positives);
        prop_assert_eq!(findings.len() - count(Verdict::FalseAlarm), post.mentions.len());
        let shown = findings.iter().flat_map(|found| found.predicted.clone()).sorted().dedup();
        prop_assert_eq!(shown.collect_vec(), predicted);
    }
}
