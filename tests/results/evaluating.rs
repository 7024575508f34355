//! What is scored on which texts, what is left unscored, and what the cache may not change.

use std::fs;

use medspan::score::Scores;
use medspan::selection::Allowance;
use medspan::selection::{Selector, Stage};
use medspan::store::write_json;

use crate::common::assert_contains;
use crate::experiment::{Experiment, MENTIONS, TEXTS, finds, save_gold};

const PAIR: &str = "sweep = [{ name = 's', seed = [1, 2] }]\n";
const SEARCHED: &str = "ensemble = [{ name = 'e', of = 's', method = 'weighted', search.trials = 50 }]\n";

/// True positives, false positives and false negatives.
fn counts(scores: &Option<Scores>) -> [u64; 3] {
    let counts = scores.as_ref().unwrap().strict.counts;
    [counts.true_positives, counts.false_positives, counts.false_negatives]
}

#[test]
fn runs_are_finished_failed_or_not_run() {
    let x = Experiment::new("sweep = [{ name = 's', seed = [1, 2, 3, 4], model = '/home/someone/bert' }]");
    x.train("s-seed1", finds(2..11));
    x.predict_test("s-seed1", finds(0..5));
    x.train("s-seed2", finds(0..0));
    let failure = x.store.root().join(format!("work/{}/failure.json", x.planned("s-seed3").id));
    write_json(&failure, &"cannot read /home/someone/bert").unwrap();

    let [good, silent, failed, waiting] = &x.results().runs[..] else { panic!() };
    assert_eq!((counts(&good.dev), counts(&good.tests.0[0].1)), ([8, 1, 2], [5, 0, 5]));
    assert_eq!((&good.train_loss[..], good.kept_epoch, &*good.model), (&[0.5, 0.25][..], Some(1), "bert"));
    assert_eq!((good.predicts_nothing, silent.predicts_nothing, &silent.tests.0[0].1), (false, true, &None));
    assert_eq!((failed.state, waiting.state, &failed.dev), (Stage::Failed, Stage::Waiting, &None));
    let summary = x.report();
    for row in ["s-seed2 (predicts nothing)", "s-seed3 (failed)", "s-seed4 (not run)"] {
        assert_contains(&summary, row);
    }
    for file in ["results.json", "results.md", "results.csv", "results.tex"] {
        assert!(!x.file(file).contains("someone"), "{file}");
    }
}

#[test]
fn an_ensemble_is_never_computed_from_some_of_its_members() {
    let x = Experiment::new(&format!("{PAIR}ensemble = [{{ name = 'e', of = 's', method = 'mean' }}]"));
    x.train("s-seed1", finds(0..10));
    x.predict_test("s-seed1", finds(0..10));
    let results = x.results();
    let e = &results.ensembles[0];
    assert_eq!((e.complete, &e.dev, &e.tests.0[0].1), (false, &None, &None));
    assert_eq!(e.missing, ["s-seed2"]);
    assert_contains(
        &Selector::new(&x.store, &x.plan).unwrap().named("e").unwrap_err().to_string(),
        "it lacks s-seed2",
    );
    assert_contains(&x.report(), "e (incomplete)");

    x.train("s-seed2", finds(0..10));
    let e = &x.results().ensembles[0];
    assert_eq!((e.complete, counts(&e.dev), &e.tests.0[0].1), (true, [10, 0, 0], &None));
    x.predict_test("s-seed2", finds(0..10));
    assert_eq!(counts(&x.results().ensembles[0].tests.0[0].1), [10, 0, 0]);
}

#[test]
fn weights_and_best_are_chosen_on_dev_whatever_the_test_labels() {
    let mut x = Experiment::new(&format!(
        "{PAIR}[[ensemble]]\nname = 'e'\nof = 's'\nmethod = 'weighted'\nsearch.trials = 50\n\
         [[ensemble]]\nname = 'best'\nof = 's'\nmethod = 'mean'\nbest = 'seed'"
    ));
    x.train("s-seed1", finds(10..20));
    x.train("s-seed2", finds(0..10));
    x.predict_test("s-seed1", finds(0..10));
    x.predict_test("s-seed2", finds(10..20));
    let before = x.results();
    let [e, best] = &before.ensembles[..] else { panic!() };
    assert!(e.weights[1] > e.weights[0]);
    assert_eq!(
        [counts(&e.dev), counts(&e.cross_validated), counts(&e.tests.0[0].1)],
        [[10, 0, 0], [10, 0, 0], [0, 10, 10]]
    );
    assert_eq!(best.members, ["s-seed2"]);

    x.plan.tests[0].1.gold = Some(save_gold(&x.store, MENTIONS..TEXTS));
    let after = x.results();
    assert_eq!(
        (&after.ensembles[0].weights, counts(&after.ensembles[0].tests.0[0].1)),
        (&e.weights, [10, 0, 0])
    );
    x.plan.tests[0].1.gold = None;
    assert_eq!(x.results().ensembles[0].tests.0[0].1, None);
}

#[test]
fn cross_validation_gives_no_credit_for_fitting_one_text() {
    let x = Experiment::new(&format!("{PAIR}{SEARCHED}"));
    x.train("s-seed1", |text| if text == 0 { 0.6 } else { finds(1..10)(text) });
    x.train("s-seed2", finds(1..10));
    let e = &x.results().ensembles[0];
    assert_eq!((counts(&e.dev), counts(&e.cross_validated)), ([10, 0, 0], [9, 0, 1]));
}

#[test]
fn folds_are_scored_and_chosen_out_of_fold() {
    let x = Experiment::new(
        "sweep = [{ name = 'f', folds = 2, seed = [1, 2] }, { name = 'single' }]
         ensemble = [
           { name = 'one', of = 'f-seed1', method = 'mean' },
           { name = 'best', of = 'f', method = 'mean', best = 'seed' },
           { name = 'searched', of = 'f', method = 'weighted', search.trials = 50 },
           { name = 'mixed', of = ['single', 'f-seed1'], method = 'mean' },
           { name = 'dropped', of = ['single', 'f-seed1'], method = 'weighted', weights = [1, 0] },
         ]",
    );
    let found = [
        ("f-seed1-fold1", 10),
        ("f-seed1-fold2", 2),
        ("f-seed2-fold1", 8),
        ("f-seed2-fold2", 9),
        ("single", 5),
    ];
    for (name, found) in found {
        x.train(name, finds(0..found));
        x.predict_test(name, finds(0..found));
    }
    let results = x.results();
    assert_eq!((results.runs[1].dev_is_held_out_fold, counts(&results.runs[1].dev)), (true, [2, 0, 8]));
    assert!(!results.runs[4].dev_is_held_out_fold);
    let [one, best, searched, mixed, dropped] = &results.ensembles[..] else { panic!() };
    assert_eq!((&one.dev, counts(&one.out_of_fold), &one.weights[..]), (&None, [12, 0, 8], &[1.0, 1.0][..]));
    assert_eq!(best.members, ["f-seed2-fold1", "f-seed2-fold2"]);
    assert_eq!((&searched.dev, counts(&searched.out_of_fold)), (&None, [17, 0, 3]));
    assert!(matches!(searched.weights[..], [a, b, c, d] if a == b && c == d && c > a));
    assert_eq!((&mixed.dev, &mixed.out_of_fold, &mixed.weights[..]), (&None, &None, &[1.0, 0.5, 0.5][..]));
    assert_eq!((counts(&mixed.tests.0[0].1), counts(&dropped.dev)), ([5, 0, 5], [5, 0, 5]));
    let summary = x.report();
    for words in
        ["held-out fold", "out of fold", "slightly optimistic", "cross-validated", "mixed has no score here"]
    {
        assert_contains(&summary, words);
    }
}

#[test]
fn the_cache_saves_work_and_changes_nothing() {
    let x = Experiment::new(&format!("{PAIR}{SEARCHED}"));
    x.train("s-seed1", finds(3..12));
    x.train("s-seed2", finds(0..7));
    let first = x.results();

    let run = x.planned("s-seed2");
    let probabilities =
        x.store.run_folder(&run.id).join(format!("probabilities/{}.safetensors", run.validation.texts));
    let aside = x.scratch.path("aside");
    fs::rename(&probabilities, &aside).unwrap();
    assert!(x.results().runs[1].dev.is_none(), "a run is not finished until it has predicted");
    fs::write(&probabilities, "unreadable").unwrap();
    assert_eq!(x.results(), first);
    fs::remove_dir_all(x.store.root().join("cache")).unwrap();
    assert_contains(&x.scratch.fails(&["report", "x.toml"]), "cannot score \"s-seed2\"");
    fs::rename(&aside, &probabilities).unwrap();
    assert_eq!(x.results(), first);

    x.train("s-seed2", finds(0..10));
    let again = x.results();
    assert_eq!((counts(&again.runs[1].dev), counts(&again.ensembles[0].dev)), ([10, 0, 0], [10, 0, 0]));
}

#[test]
fn halving_ranks_every_cell_by_strict_f1() {
    let x = Experiment::new(
        "sweep = [{ name = 's', epochs = 2, halving = 2, keep = ['token_f1', 'strict_f1'] }]",
    );
    for (run, strict_f1, token_f1) in [(&x.plan.runs[0], 0.0, 0.6), (&x.plan.runs[1], 0.4, 0.5)] {
        x.train(&run.spec.name, finds(0..5));
        let mut record = x.store.run(&run.id).unwrap().unwrap();
        record
            .epochs
            .iter_mut()
            .for_each(|epoch| (epoch.strict_f1, epoch.token_f1) = (Some(strict_f1), Some(token_f1)));
        medspan::store::write_json(&x.store.run_folder(&run.id).join("run.json"), &record).unwrap();
    }
    let selector = medspan::selection::Selector::new(&x.store, &x.plan).unwrap();
    let allowances = x.plan.runs.iter().map(|run| selector.state(run).allowance);
    assert_eq!(Vec::from_iter(allowances), [Allowance::Dropped(1), Allowance::Whole]);
}
