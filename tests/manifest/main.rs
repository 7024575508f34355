//! Manifests as users write them, good and bad, through `Manifest::read`.

#[path = "../common/mod.rs"]
mod common;

mod documents;
mod ensembles;
mod errors;
mod grids;
mod systems;

use common::Scratch;
use medspan::manifest::{Manifest, Overrides};

/// Stands before each test's own sections, which so start on line 5.
const HEAD: &str = "name = 'x'\n[data]\ntrain = 'train.tsv'\ndev = 'dev.tsv'\n";

/// The manifest, or its problems with the scratch folder's path left out.
fn read_whole(text: impl AsRef<[u8]>, set: &[&str]) -> Result<Manifest, String> {
    let scratch = Scratch::new();
    let overrides = Overrides { data_dir: None, set: set.iter().map(|&setting| setting.into()).collect() };
    Manifest::read(&scratch.write("m.toml", text), &overrides)
        .map_err(|error| format!("{error:#}").replace(scratch.path("").to_str().unwrap(), ""))
}

#[track_caller]
fn read(sections: &str) -> Manifest {
    read_with(sections, &[])
}

#[track_caller]
fn read_with(sections: &str, set: &[&str]) -> Manifest {
    read_whole(format!("{HEAD}{sections}"), set).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn refused(sections: &str) -> String {
    read_whole(format!("{HEAD}{sections}"), &[]).expect_err(sections)
}

/// Checks that the sections have one problem, and that it says `expected`.
#[track_caller]
fn assert_one_problem(sections: &str, expected: &str) {
    let error = refused(sections);
    common::assert_contains(&error, expected);
    assert_eq!(error.matches("-->").count(), 1, "{error}");
}

/// A sweep named `s`, with these settings from line 8.
fn sweep(settings: &str) -> String {
    format!("[[sweep]]\nname = 's'\nmodel = 'm'\n{settings}\n")
}

fn run_names(manifest: &Manifest) -> Vec<&str> {
    manifest.runs.iter().map(|run| run.name.as_str()).collect()
}
