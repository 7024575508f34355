//! Sets of seeds compared as samples of training runs: by simulation, against SciPy, and by the command.

use itertools::Itertools;
use medspan::corpus::{DRUG, Mention};
use medspan::digest::stream;
use medspan::score::{Difference, Sample, compare_seeds};
use rand::Rng;
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::common::{assert_contains, repository};
use crate::experiment::{Experiment, finds};
use crate::mention;

/// A letter for each text's one mention: `h` for a hit, `m` for a miss, `w` for a wrong span.
fn answers(letters: impl IntoIterator<Item = char>) -> Vec<Vec<Mention>> {
    let answer = |letter| match letter {
        'h' => vec![mention(0, 3, DRUG)],
        'w' => vec![mention(4, 7, DRUG)],
        _ => Vec::new(),
    };
    letters.into_iter().map(answer).collect()
}

fn strict(a: &[Vec<Vec<Mention>>], b: &[Vec<Vec<Mention>>]) -> Difference {
    let [a, b] = [a, b].map(|runs| Sample { runs, is_trained: true });
    compare_seeds(&answers(vec!['h'; a.runs[0].len()]), a, b).strict
}

/// Invented training. A run finds a mention if its skill exceeds the text's difficulty. Each field but
/// the last is a standard deviation, on a scale where texts' difficulties have 1.
#[derive(Clone, Copy, Debug)]
struct World {
    /// Of a run's skill, from seed to seed.
    seeds: f64,
    /// Of a text's difficulty, from setting to setting. It favours neither on average.
    settings: f64,
    /// Of a text's difficulty, from run to run.
    noise: f64,
    /// A's skill minus B's.
    gain: f64,
}

impl World {
    /// The share of experiments with p < 0.05, each with new texts and new seeds, and their mean difference in F1.
    fn significant(self, seeds: [usize; 2], experiments: usize) -> (f64, f64) {
        let mut random = stream(("simulation", format!("{self:?}"), seeds));
        let mut normal = |deviation: f64| deviation * Normal::standard().inverse_cdf(random.random());
        let (mut significant, mut difference) = (0.0, 0.0);
        for _ in 0..experiments {
            let texts = (0..150).map(|_| normal(1.0)).collect_vec();
            let [a, b] = [(seeds[0], self.gain), (seeds[1], 0.0)].map(|(seeds, gain)| {
                let texts = texts.iter().map(|text| text + normal(self.settings)).collect_vec();
                let run = |_| {
                    let skill = 0.3 + gain + normal(self.seeds);
                    answers(texts.iter().map(|text| match skill - text + normal(self.noise) {
                        0.0.. => 'h',
                        -0.5.. => 'w',
                        _ => 'm',
                    }))
                };
                (0..seeds).map(run).collect_vec()
            });
            let found = strict(&a, &b);
            assert_eq!(found.p_value < 0.05, found.interval[0] > 0.0 || found.interval[1] < 0.0, "{found:?}");
            significant += f64::from(found.p_value < 0.05);
            difference += found.difference;
        }
        (significant / experiments as f64, difference / experiments as f64)
    }
}

#[test]
fn equal_settings_give_at_most_five_percent_of_false_alarms() {
    // Seeds matter most, texts do, or all sources alike.
    let worlds = [(0.4, 0.0, 0.3), (0.02, 0.5, 0.3), (0.1, 0.3, 0.5)];
    for ((seeds, settings, noise), sizes) in
        itertools::iproduct!(worlds, [[2, 2], [3, 3], [5, 5], [2, 5], [3, 1]])
    {
        let world = World { seeds, settings, noise, gain: 0.0 };
        let (share, _) = world.significant(sizes, 1000);
        println!("{world:?} {sizes:?}: {share}");
        assert!(share <= 0.05, "{world:?} {sizes:?}: {share}");
    }
}

#[test]
fn a_real_gain_is_found() {
    for (seeds, gain, least) in
        [(2, 0.5, 0.2), (3, 0.5, 0.7), (5, 0.5, 0.9), (2, 1.2, 0.7), (3, 1.2, 0.99), (5, 1.2, 0.99)]
    {
        let world = World { seeds: 0.05, settings: 0.2, noise: 0.3, gain };
        let (share, difference) = world.significant([seeds; 2], 200);
        println!("{seeds} seeds find a gain of {difference:.2} in {share} of experiments");
        assert!(share >= least, "{seeds} seeds: {share}");
    }
}

#[test]
fn intervals_and_p_values_agree_with_scipy() {
    let cases = std::fs::read(repository("tests/fixtures/scoring/seeds.json")).unwrap();
    for case in serde_json::from_slice::<Vec<Value>>(&cases).unwrap() {
        let runs = |side: &str| {
            case[side]
                .as_array()
                .unwrap()
                .iter()
                .map(|run| answers(run.as_str().unwrap().chars()))
                .collect_vec()
        };
        let found = json!(strict(&runs("a"), &runs("b")));
        for figure in ["/difference", "/interval/0", "/interval/1", "/p_value"] {
            let [found, expected] =
                [&found, &case["expected"]].map(|of| of.pointer(figure).unwrap().as_f64().unwrap());
            // The delta method and the bootstrap agree to within about 1% of a standard error.
            let tolerance = if figure == "/p_value" { 0.03 * expected } else { 1e-3 };
            assert!((found - expected).abs() < tolerance, "{figure}: {found} against {expected}");
        }
    }
}

#[test]
fn runs_that_do_not_vary_give_finite_answers() {
    for texts in [0, 1, 500, 50_000] {
        let [all, none] = ['h', 'm'].map(|letter| vec![answers(vec![letter; texts]); 2]);
        let same = strict(&none, &none);
        assert_eq!((same.difference, same.interval, same.p_value), (0.0, [0.0; 2], 1.0));
        assert_eq!(strict(&all, &none).p_value < 0.001, texts > 0);
    }
}

#[test]
fn compare_says_what_it_tested_and_which_texts_chose() {
    let x = Experiment::new(
        "sweep = [{ name = 'a', seed = [1, 2] }, { name = 'b', seed = [3, 4], keep = 'last' }]
         ensemble = [{ name = 'mean', of = 'b', method = 'mean' }, { name = 'best', of = 'b', method = 'mean', best = 'seed' }]",
    );
    // A is far ahead on average, but only because one of B's seeds failed.
    for (name, found) in [("a-seed1", 10), ("a-seed2", 8), ("b-seed3", 9), ("b-seed4", 0)] {
        x.train(name, finds(0..found));
        x.predict_test(name, finds(0..found));
    }
    let text = |args: &[&str]| x.scratch.ok(&[&["compare", "x.toml"], args].concat());
    let json = |args: &[&str]| serde_json::from_str::<Value>(&text(&[args, &["--json"]].concat())).unwrap();

    let sets = json(&["a", "b"]);
    assert_eq!(sets["samples"], json!([2, 2]));
    assert_eq!(sets["strict"]["b"], 9.0 / 19.0);
    assert!(sets["strict"]["p_value"].as_f64().unwrap() > 0.3, "{sets}");
    assert_contains(&text(&["a", "b"]), "variation between seeds and between texts");
    assert_contains(&text(&["a-seed1", "b"]), "A is one system and B is the mean of 2 seeds");
    assert_contains(&text(&["a-seed1", "b-seed4"]), "these two models, not their settings");

    assert_contains(&text(&["a", "b"]), "These texts were used to choose A,");
    assert_eq!(json(&["mean", "best"])["chosen_on_these_texts"], json!([false, true]));
    assert_eq!(json(&["a", "best", "--split", "test"])["chosen_on_these_texts"], json!([false, false]));
    assert!(!text(&["a", "best", "--split", "test"]).contains("choose"));
}
