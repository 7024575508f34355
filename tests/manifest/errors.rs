//! Mistakes: each gets one message, with its place and a way out.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::assert_contains;
use crate::{HEAD, assert_one_problem, read, read_whole, refused, sweep};

#[test]
fn an_unknown_key_gets_its_place_and_the_nearest_key() {
    assert_eq!(
        refused(&sweep("learning_rat = 1e-4")),
        "unknown key `learning_rat` in [[sweep]] \"s\"\n  --> m.toml:8:1\nhelp: did you mean `learning_rate`?"
    );
}

#[test]
fn all_problems_come_at_once_in_the_order_of_the_file() {
    let text = format!(
        "sede = 1\nepochs = 2\n{HEAD}tset = 'a'\n{}[[sweep]]\nname = 't'\n[[sweep]]\nname = 'u'\nmodel = 'm'\n\
         [[ensemble]]\nname = 'skipped'\nof = 's'\nmethod = 'mean'\n\
         [[ensemble]]\nname = 'e'\nof = 'u'\nmethod = 'weighted'\nsearch = {{ trails = 5 }}\n\
         [[ensemble]]\nname = 'f'\nof = 'v'\nmethod = 'vote'\n[[table]]\nname = 't'\ncolour = 1\nrows = [{{ of = 'u' }}]\n",
        sweep("epochs = 0\nwords = 'Spacy'")
    );
    let error = read_whole(text, &[]).unwrap_err();
    let places: Vec<_> = error.lines().filter_map(|line| line.strip_prefix("  --> m.toml:")).collect();
    assert_eq!(places, ["1:1", "2:1", "7:1", "11:10", "12:9", "13:1", "26:12", "29:6", "33:1"], "{error}");
    for help in ["`seed`?", "goes under [defaults]", "`test`?", "`spacy`?", "`trials`?"] {
        assert_contains(&error, help);
    }
}

#[test]
fn bad_values_are_named() {
    for (setting, expected) in [
        ("epochs = 0", "`epochs` in [[sweep]] \"s\" must be at least 1, not 0\n  --> m.toml:8:10"),
        ("epochs = [1, 2.5]", "must be a whole number, not 2.5\n  --> m.toml:8:14"),
        ("epochs = 5_000_000_000", "must be at most 100000"),
        ("epochs = []", "is an empty list"),
        ("epochs = [[1]]", "must be a whole number, not a list"),
        ("seed = -1", "must be at least 0"),
        ("seed = 99999999999999999999", "must be a whole number, not 99999999999999999999"),
        ("learning_rate = nan", "must be a number, not nan"),
        ("learning_rate = 1e999", "must be a number, not 1e999"),
        ("learning_rate = 0", "must be above 0"),
        ("learning_rate = '3e-5'", "without quotes"),
        ("learning_rate = [1e-4, 0.0001]", "repeats 0.0001\n  --> m.toml:8:24"),
        ("dropout = 1.0", "must be below 1"),
        ("folds = 1", "must be at least 2"),
        ("folds = 2\nbootstraps = 2", "both `folds` and `bootstraps`\n  --> m.toml:9:14"),
        ("warmup = [0.1, 1, 1.5]", "cannot be 1.5\n  --> m.toml:8:19"),
        ("recipe = 'nvida'", "did you mean `nvidia`?"),
        ("cleaning = true", "choose from `none`, `michigan`, `bertweet`"),
        ("tokenizer = ''", "is empty"),
        ("tokenizer = 2024-01-02", "must be a string, not 2024-01-02"),
        ("prefixes = 'a'", "must be a list"),
        ("prefixes = ['a', '']", "is empty\n  --> m.toml:8:18"),
        ("prefixes = [['a', 1]]", "must be a string, not 1"),
        ("prefixes = [['a'], ['a']]", "repeats"),
    ] {
        assert_one_problem(&sweep(setting), expected);
    }
}

#[test]
fn bad_sections_are_named() {
    assert_one_problem("", "the manifest needs `sweep`");
    assert_one_problem("[sweep]\nname = 's'\nmodel = 'm'", "write [[sweep]]");
    assert_one_problem("[[sweep]]\nmodel = 'm'", "[[sweep]] needs `name`\n  --> m.toml:5:1");
    assert_one_problem("[[sweep]]\nname = 's'", "[[sweep]] \"s\" needs `model`");
    assert_one_problem(&format!("[[defaults]]\n{}", sweep("")), "must be a table, not a list");
    assert_one_problem(
        "[defaults]\nmodel = 1\n[[sweep]]\nname = 'a'\n[[sweep]]\nname = 'b'",
        "put it in quotes",
    );
    for (data, expected) in
        [("train = 'a'", "[data] needs `dev`"), ("train = []\ndev = 'a'", "is an empty list")]
    {
        assert_contains(&read_whole(format!("[data]\n{data}\n{}", sweep("")), &[]).unwrap_err(), expected);
    }
}

#[test]
fn syntax_errors_are_located_however_the_file_was_saved() {
    let text = format!("\u{feff}{HEAD}{}", sweep("epochs = two\nseed = 1\nseed = 2")).replace('\n', "\r\n");
    let error = read_whole(text, &[]).unwrap_err();
    assert_contains(&error, "m.toml:8:10");
    assert_contains(&error, "duplicate key\n  --> m.toml:10:1");
    assert_contains(
        &read_whole(b"seed = 1\nname = 'caf\xe9'", &[]).unwrap_err(),
        "not UTF-8\n  --> m.toml:2:12",
    );
    assert_contains(&read_whole(format!("a = {}", "[".repeat(5000)), &[]).unwrap_err(), "invalid TOML");
}

#[test]
fn what_a_word_processor_leaves_is_named() {
    assert_one_problem(&sweep("epochs\u{a0}= 2"), "no-break space");
    assert_one_problem(&sweep("recipe = “nvidia”"), "curly quotes");
    assert_one_problem(&sweep("").replace('\n', "\r"), "line endings");
}

#[test]
fn bad_overrides_have_no_line() {
    for (set, expected) in [
        ("epoch=2", "unknown key `epoch` in --set\nhelp: did you mean `epochs`?"),
        ("epochs=two", "`epochs` in --set must be a whole number, not \"two\""),
        ("epochs", "write KEY=VALUE"),
        ("model=", "is empty"),
        ("model=[a,b]", "a list is TOML"),
    ] {
        let error = read_whole(format!("{HEAD}{}", sweep("")), &[set]).unwrap_err();
        assert_contains(&error, expected);
        assert!(!error.contains("-->"), "{error}");
    }
}

#[test]
fn names_must_be_distinct_file_names() {
    let named = |name: &str| format!("[[sweep]]\nname = \"{name}\"\nmodel = 'm'\n");
    for (name, expected) in [
        ("a/b", "holds `/`\n  --> m.toml:6:8"),
        ("..", "starts with `.`"),
        ("a\\u001b", "\"a\\u{1b}\" holds a control character"),
        (" ", "is blank"),
        (&"é".repeat(101), "over 200 bytes"),
    ] {
        assert_one_problem(&named(name), expected);
    }
    assert_one_problem(&(named(&"a".repeat(199)) + "folds = 2"), "over 200 bytes");
    assert_one_problem(
        &(named("é") + &named("É")),
        "is taken by [[sweep]] \"é\" on line 5\n  --> m.toml:9:8",
    );
    assert_one_problem(&(sweep("folds = 2") + &named("s-fold1")), "\"s-fold1\" is taken");
    assert_one_problem(
        &(sweep("folds = 2") + "[[ensemble]]\nname = 'S-fold2'\nof = 's'\nmethod = 'mean'"),
        "is taken",
    );
    assert_contains(&read_whole(HEAD.replace("'x'", "'../x'") + &sweep(""), &[]).unwrap_err(), "m.toml:1:8");
}

#[test]
fn tables_are_checked_against_the_runs() {
    let table = |name: &str, rest: &str| format!("[[table]]\nname = '{name}'\n{rest}\n");
    let good = table("s", "rows = [{ of = 's', published = [1, 0.5, '', '', '', ''] }]");
    assert_eq!(read(&(sweep("") + &good)).tables[0].rows[0].name(), "s");
    assert_one_problem(&(sweep("") + &good + &table("S", "rows = [{ of = 's' }]")), "taken by [[table]]");
    assert_one_problem(&(sweep("epochs = 0") + &good), "`epochs`");
    for (rest, expected) in [
        ("rows = [{ of = 'z' }]", "no run or ensemble\n  --> m.toml:9:1"),
        ("rows = [{ of = 's', lables = [] }]", "m.toml:11:21\nhelp: did you mean `labels`?"),
        ("rows = [{ of = 's', split = 'tst' }]", "did you mean `test`?"),
        ("rows = [{ of = 's', published = [true] }]", "must be a number or a string"),
        ("", "needs `rows`"),
    ] {
        assert_one_problem(&(sweep("") + &table("t", rest)), expected);
    }
}

#[test]
fn the_limits_hold() {
    let hundred = format!("{:?}", Vec::from_iter(8..108));
    assert_eq!(read(&sweep(&format!("seed = {hundred}\nfolds = 100"))).runs.len(), 10_000);
    assert_one_problem(
        &(sweep(&format!("seed = {hundred}\nfolds = 100")) + "[[sweep]]\nname = 't'\nmodel = 'm'"),
        "[[sweep]] \"s\" makes 10000 of the manifest's 10001 runs, and the limit is 10000",
    );
    let keys =
        "seed epochs batch_size warmup max_length token_budget clip_norm weight_decay learning_rate folds";
    let past_u64: String = keys.split(' ').map(|key| format!("{key} = {hundred}\n")).collect();
    assert_one_problem(&sweep(&past_u64), "the limit is 10000");
    assert_contains(&refused(&"# padding\n".repeat(110_000)), "the limit for a manifest");
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_in_any_place_is_read_or_refused_with_a_line(
        line in any::<prop::sample::Index>(),
        value in r#"(\[\]|\{\}|\[\{\}\]|\[\[\]\]|''|'s'|\['s', 1\]|-?[0-9]{1,22}|0\.5|inf|true|12:00:00|[\[\]{}'"=.,a1 é]{0,6})"#,
    ) {
        let text = format!(
            "seed = 1\ndefaults = {{}}\ntable = []\n{HEAD}{}[[ensemble]]\nname = 'e'\nof = 's'\nmethod = 'weighted'\n\
             best = 'seed'\nsearch = {{}}\n[[ensemble]]\nname = 'f'\nof = 's'\nmethod = 'vote'\nweights = [1]",
            sweep("folds = 2\nprefixes = []\nwarmup = 1\nrecipe = 'default'")
        );
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        let line = line.get_mut(&mut lines);
        *line = line.split_once('=').map_or(value.clone(), |(key, _)| format!("{key}= {value}"));
        match read_whole(lines.join("\n"), &[]) {
            Ok(manifest) => prop_assert!(!manifest.runs.is_empty() && manifest.ensembles.len() == 2),
            Err(error) => prop_assert!(error.split("\n\nerror: ").all(|problem| problem.contains("--> m.toml:")), "{error}"),
        }
    }
}
