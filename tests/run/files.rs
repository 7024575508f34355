//! medspan replaces and removes only its own files, and those that the user names as outputs.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::common::{Scratch, assert_contains, fixture_model};

fn with_tables(scratch: &Scratch, names: &[&str]) {
    let tables = names.iter().map(|name| format!("[[table]]\nname = '{name}'\nrows = [{{ of = 'a' }}]\n"));
    scratch.manifest(
        &fixture_model("bert"),
        &format!("epochs = 1\n[[sweep]]\nname = 'a'\n{}", String::from_iter(tables)),
    );
}

#[test]
fn results_that_would_do_harm_or_cannot_be_written_are_refused_before_training() {
    let scratch = Scratch::with_sample(30);
    scratch.ok(&["convert", "train.tsv", "train.csv"]);
    scratch.write("notes.md", "mine");
    let train = scratch.read("train.csv");
    for (table, results, expected) in [
        ("train", ".", "would overwrite the input ./train.csv"),
        ("notes", ".", "notes.md, which medspan did not write"),
        ("t", "notes.md/below", "cannot write the results to notes.md/below"),
    ] {
        with_tables(&scratch, &[table]);
        scratch.write("e.toml", scratch.read("e.toml").replace("train.tsv", "train.csv"));
        assert_contains(&scratch.fails(&["run", "e.toml", "--results", results]), expected);
    }
    assert!(!scratch.path("store").exists());
    assert_eq!((scratch.read("train.csv"), &*scratch.read("notes.md")), (train, "mine"));
}

#[test]
fn a_dropped_table_goes_unless_the_user_has_edited_it() {
    let scratch = Scratch::with_sample(30);
    with_tables(&scratch, &["kept", "gone"]);
    scratch.ok(&["run", "e.toml"]);
    scratch.write("results/e/copy.tex", scratch.read("results/e/gone.tex"));
    scratch.write("results/e/gone.tex", "edited");
    with_tables(&scratch, &["kept"]);
    assert_contains(&scratch.fails(&["report", "e.toml", "--check"]), "has dropped: gone.csv, gone.md\n");
    scratch.ok(&["report", "e.toml"]);
    scratch.ok(&["report", "e.toml", "--check"]);
    let exists = |name: &str| scratch.path(&format!("results/e/{name}")).exists();
    assert_eq!(
        ["gone.csv", "gone.md", "gone.tex", "copy.tex", "kept.md"].map(exists),
        [false, false, true, true, true]
    );

    // Release 0.1.0 wrote no index.
    fs::remove_file(scratch.path("results/e/.medspan-files.json")).unwrap();
    scratch.ok(&["run", "e.toml", "--set", "seed=2"]);
}

#[test]
fn files_saved_inside_the_store_stay() {
    let scratch = Scratch::with_sample(30);
    with_tables(&scratch, &[]);
    scratch.ok(&["run", "e.toml"]);
    let mine = ["store/submissions/e/a-final.tsv", "store/tensorboard/e/a/notes.txt"];
    mine.iter().for_each(|name| _ = scratch.write(name, "mine"));
    scratch.ok(&["run", "e.toml", "--set", "seed=2"]);
    scratch.write("e.toml", scratch.read("e.toml").replace("test = 'test.tsv'", ""));
    scratch.ok(&["run", "e.toml"]);
    assert!(!scratch.path("store/submissions/e/a.tsv").exists());
    assert_eq!(mine.map(|name| scratch.read(name)), ["mine"; 2]);

    with_tables(&scratch, &[]);
    scratch.write("store/submissions/e/a.tsv", "mine");
    assert_contains(&scratch.fails(&["run", "e.toml"]), "medspan did not write it");
    assert_eq!(scratch.read("store/submissions/e/a.tsv"), "mine");
}

#[test]
fn an_output_spares_inputs_and_keeps_its_permissions_and_links() {
    let scratch = Scratch::with_sample(30);
    with_tables(&scratch, &[]);
    scratch.ok(&["run", "e.toml"]);
    let predict = ["predict", "a", "test.tsv", "--manifest", "e.toml", "-o"];
    assert_contains(&scratch.fails(&[&predict[..], &["train.tsv"]].concat()), "would overwrite the input");

    let private = scratch.write("private/found.tsv", "old");
    fs::set_permissions(&private, Permissions::from_mode(0o600)).unwrap();
    symlink("private/found.tsv", scratch.path("link.tsv")).unwrap();
    symlink("private/new.tsv", scratch.path("dangling.tsv")).unwrap();
    for link in ["link.tsv", "dangling.tsv"] {
        scratch.ok(&[&predict[..], &[link]].concat());
        assert!(scratch.path(link).is_symlink());
        assert_eq!(scratch.read(link), scratch.read("store/submissions/e/a.tsv"));
    }
    assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::create_dir(scratch.path("model")).unwrap();
    fs::set_permissions(scratch.path("model"), Permissions::from_mode(0o700)).unwrap();
    scratch.ok(&["export", "e.toml", "a", "model/"]);
    assert_eq!(scratch.path("model").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
