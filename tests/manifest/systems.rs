//! Teachers, cascades and the lexicon, and the names of seeds.

use crate::{assert_one_problem, read, sweep};

const PAIR: &str = "[[ensemble]]\nname = 'pair'\nof = 's'\nmethod = 'mean'\n";

fn other(settings: &str) -> String {
    format!("[[sweep]]\nname = 'o'\nmodel = 'm'\n{settings}\n")
}

#[test]
fn a_student_needs_a_teacher_that_it_can_learn_from() {
    for (teachers, student, expected) in [
        ("", "teacher = 'pear'", "did you mean `pair`?"),
        ("halving = 2", "teacher = 's'", "halving may drop \"s\""),
        ("", "teacher = 'o'", "that has a teacher too"),
        ("folds = 2", "teacher = 'pair'\nseed = [1, 2]", "the texts that the student is validated on"),
        ("", "teacher = 'pair'\nfolds = 2", "the texts that the student is validated on"),
        ("", "teacher = 'pair'\nwords = 'spacy'", "they split words differently"),
    ] {
        assert_one_problem(&format!("{}{}{PAIR}", sweep(teachers), other(student)), expected);
    }
}

#[test]
fn a_cascade_is_its_full_model_with_a_screen() {
    let manifest = |screen: &str, keys: &str| {
        format!("{}{}{PAIR}[[cascade]]\nname = 'c'\n{keys}", sweep("seed = [1, 2]"), other(screen))
    };
    let [pair, cascade] = &read(&manifest("", "screen = 'o'\nof = 'pair'")).ensembles[..] else { panic!() };
    assert_eq!((&cascade.runs, &*cascade.screen.as_ref().unwrap().run), (&pair.runs, "o"));
    for (screen, keys, expected) in [
        ("", "screen = 'pair'\nof = 'pair'", "names no run: \"pair\""),
        ("", "screen = 'o'\nof = 'c'", "there is no ensemble or run \"c\""),
        ("folds = 2", "screen = 'o-fold1'\nof = 'pair'", "trains on dev"),
        ("", "screen = 'o'\nof = 'pair'\nrecall = 99", "must be at most 1"),
    ] {
        assert_one_problem(&manifest(screen, keys), expected);
    }
}

#[test]
fn other_mistakes_are_named() {
    let weighted = "[[ensemble]]\nname = 'e'\nof = 's'\nmethod = 'vote'\nweights = [1, 2]";
    for (sections, expected) in [
        (format!("lexicon_column = 'name'\n{}", sweep("")), "needs `lexicon`"),
        ("lexicon = 'l.txt'\n[[sweep]]\nname = 'Dictionary'\nmodel = 'm'".into(), "is taken by `lexicon`"),
        (sweep("threshold = 'test'"), "`dev`"),
        (sweep("threshold = 50"), "must be at most 1"),
        (sweep("halving = 2\nepochs = [1, 2]") + weighted, "halving chooses the members"),
    ] {
        assert_one_problem(&sections, expected);
    }
}

#[test]
fn seeds_go_by_their_cells_name_without_the_seed() {
    for (axes, expected) in [
        ("seed = [1, 12]", Some("s")),
        ("seed = [1, 12]\nepochs = [1, 2]\nfolds = 2", Some("s-epochs1")),
        ("tokenizer = ['a-seed1', 'b']\nseed = [1, 12]", Some("s-tokenizer-a-seed1")),
        ("seed = [1, 12]\ntokenizer = ['a-seed1', 'b']", Some("s-tokenizer-a-seed1")),
        ("seed = 1\nepochs = [1, 2]", None),
    ] {
        assert_eq!(read(&sweep(axes)).runs[0].over_seeds.as_deref(), expected);
    }
}
