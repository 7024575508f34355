//! Which runs make which members, and the ensembles that cannot be built.

use itertools::Itertools;
use medspan::manifest::{Rivals, Search};

use crate::{assert_one_problem, read};

const SWEEPS: &str = "
[defaults]
model = 'm'
[[sweep]]
name = 'grid'
model = ['a', 'b']
learning_rate = [1e-4, 2e-4]
[[sweep]]
name = 'late'
model = 'a'
learning_rate = 3e-4
[[sweep]]
name = 'k'
seed = [1, 2]
folds = 2
[[sweep]]
name = 'three'
folds = 3
[[sweep]]
name = 'users'
folds = 2
fold_by = 'user'
[[sweep]]
name = 'bag'
seed = [1, 2]
bootstraps = 2
[[sweep]]
name = 'r'
recipe = ['default', 'nvidia']
epochs = [3, 4]
[[ensemble]]
name = 'e'
";

/// Each member as its rivals' names between `|`, with the number of runs of any that has several.
#[track_caller]
fn members(ensemble: &str) -> Vec<String> {
    let manifest = read(&format!("{SWEEPS}{ensemble}"));
    let spell = |rivals: &Rivals| {
        rivals.iter().map(|runs| format!("{}{}", runs[0].member_name(), "+".repeat(runs.len() - 1))).join("|")
    };
    let spec = &manifest.ensembles[0];
    let runs = spec.runs.iter().filter_map(|name| manifest.runs.iter().find(|run| run.name == *name));
    spec.members(&runs.collect_vec()).iter().map(spell).collect()
}

#[test]
fn a_member_is_a_run_or_the_folds_of_a_cell() {
    assert_eq!(
        members(
            "method = 'mean'\nof = ['late', 'k', 'bag-seed2', 'three-fold3', 'grid-b-lr1e-4', 'three-fold1']"
        ),
        [
            "late",
            "k-seed1+",
            "k-seed2+",
            "bag-seed2-bootstrap1",
            "bag-seed2-bootstrap2",
            "three+",
            "grid-b-lr1e-4"
        ]
    );
}

#[test]
fn best_makes_rivals_of_cells_that_differ_only_in_its_keys() {
    assert_eq!(
        members("method = 'weighted'\nof = ['grid', 'late']\nbest = 'learning_rate'\nweights = [0, 1.5]"),
        ["grid-a-lr1e-4|grid-a-lr2e-4|late", "grid-b-lr1e-4|grid-b-lr2e-4"]
    );
    assert_eq!(members("method = 'mean'\nof = 'grid'\nbest = ['model', 'learning_rate']").len(), 1);
    assert_eq!(members("method = 'mean'\nof = 'k'\nbest = 'seed'"), ["k-seed1+|k-seed2+"]);
    assert_eq!(
        members("method = 'vote'\nof = 'bag'\nbest = 'seed'"),
        ["bag-seed1-bootstrap1|bag-seed2-bootstrap1", "bag-seed1-bootstrap2|bag-seed2-bootstrap2"]
    );
    assert_eq!(
        members("method = 'vote'\nof = 'r'\nbest = 'recipe'"),
        ["r-default-epochs3|r-nvidia-epochs3", "r-default-epochs4|r-nvidia-epochs4"]
    );
}

#[test]
fn words_may_differ_where_nothing_is_averaged() {
    assert_eq!(members("method = 'vote'\nof = 'r'").len(), 4);
    assert_eq!(members("method = 'mean'\nof = 'r'\nbest = ['recipe', 'epochs']").len(), 1);
}

#[test]
fn a_search_has_defaults() {
    let manifest = read(&format!(
        "{SWEEPS}method = 'weighted'\nof = 'k'\nsearch = {{ trials = 2e3, min = 0.2, max = 0.3 }}"
    ));
    assert_eq!(manifest.ensembles[0].search, Some(Search { trials: 2000, min: 0.2, max: 0.3, step: 0.1 }));
}

#[test]
fn ensembles_that_cannot_be_built_are_refused() {
    for (method, rest, expected) in [
        ("mean", "of = 'gird'", "did you mean `grid`?"),
        ("mean", "of = 'k-seed1-fold3'", "did you mean `k-seed1-fold"),
        ("mean", "of = []", "is an empty list"),
        ("mean", "of = ['k', 'k-seed2']", "\"k-seed2-fold1\" twice"),
        ("mean", "of = 'r'", "split words differently"),
        ("mean", "of = 'grid'\nbest = 'learningrate'", "did you mean `learning_rate`?"),
        ("mean", "of = 'grid'\nsearch = {}", "does not go with this `method`"),
        ("vote", "of = 'grid'\nsearch = {}", "does not go with this `method`"),
        ("mean", "of = 'late'\nweights = [1]", "does not go with this `method`"),
        ("median", "of = 'grid'", "cannot be \"median\""),
        ("weighted", "of = 'grid'", "needs `weights` or `search`"),
        ("weighted", "of = 'late'\nweights = [1]\nsearch = {}", "both `weights` and `search`"),
        ("weighted", "of = 'k'\nweights = [1, 1, 1, 1]", "the members are k-seed1, k-seed2"),
        ("weighted", "of = 'k'\nweights = [1, -1]", "must be at least 0"),
        ("weighted", "of = 'k'\nweights = [1, nan]", "must be a number"),
        ("weighted", "of = 'k'\nweights = [0, 0.0]", "all zeros"),
        ("weighted", "of = 'k'\nsearch = { trials = 0 }", "must be at least 1"),
        ("weighted", "of = 'k'\nsearch = { step = 0 }", "must be at least 0.000001"),
        ("weighted", "of = 'k'\nsearch = { min = 3 }", "no two weights"),
        ("weighted", "of = ['late', 'k']\nsearch = {}", "hold out different texts"),
        ("weighted", "of = ['three', 'k']\nsearch = {}", "hold out different texts"),
        ("vote", "of = ['users', 'k']\nbest = 'seed'", "hold out different texts"),
        ("mean", "of = ['k-seed1', 'k-seed2-fold1']\nbest = 'seed'", "1 of the 2 folds of \"k-seed2\""),
    ] {
        assert_one_problem(&format!("{SWEEPS}method = '{method}'\n{rest}"), expected);
    }
}
