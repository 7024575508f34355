//! The manual, the committed schema and the sample project agree with the reader.

use std::fs;

use itertools::Itertools;
use medspan::corpus::{ReadOptions, read_noting};
use medspan::manifest::{Manifest, Overrides, Recipe, schema, setting_keys};

use crate::common::{Scratch, assert_contains, repository};
use crate::{read, read_with, run_names, sweep};

fn manual() -> String {
    fs::read_to_string(repository("docs/manifest.md")).unwrap()
}

/// The rows of the tables under a heading of the manual, where the first cell is code.
fn rows(heading: &str) -> Vec<Vec<String>> {
    let manual = manual();
    let section = manual.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `").map(|_| line.trim_matches('|')));
    rows.map(|row| row.split('|').map(|cell| cell.trim().to_owned()).collect()).collect()
}

fn code(cell: &str) -> Option<&str> {
    cell.strip_prefix('`')?.strip_suffix('`')
}

#[test]
fn the_manual_lists_every_key() {
    let top = &schema()["properties"];
    for (heading, keys) in [
        ("The top level", top),
        ("Data", &top["data"]["properties"]),
        ("Settings", &top["defaults"]["properties"]),
        ("Ensembles", &top["ensemble"]["items"]["properties"]),
        ("Cascades", &top["cascade"]["items"]["properties"]),
    ] {
        let rows = rows(heading);
        let listed =
            rows.iter().map(|row| row[0].trim_matches(['`', '[', ']'])).filter(|key| !key.starts_with("--"));
        assert_eq!(listed.sorted().collect_vec(), keys.as_object().unwrap().keys().sorted().collect_vec());
    }
    for key in setting_keys() {
        let choices = schema()["definitions"][key]["anyOf"][0]["oneOf"].as_array().into_iter().flatten();
        let row = rows("Settings").into_iter().find(|row| code(&row[0]) == Some(key)).unwrap().concat();
        choices.for_each(|choice| assert_contains(&row, &choice["const"].to_string()));
    }
}

#[test]
fn the_manual_gives_each_recipe_in_full() {
    let column = |heading, column: usize| {
        let settings = |row: &Vec<String>| Some(format!("{}={}", code(&row[0])?, code(&row[column])?));
        rows(heading).iter().filter_map(settings).collect_vec()
    };
    for (recipe, own) in [
        (Recipe::Default, Vec::new()),
        (Recipe::Nvidia, column("Recipes", 1)),
        (Recipe::Michigan, column("Recipes", 2)),
        (Recipe::Rare, column("Recipes", 3)),
    ] {
        let set = [column("Settings", 1), own].concat();
        let mut documented =
            read_with(&sweep(""), &set.iter().map(String::as_str).collect_vec()).runs.remove(0).settings;
        (documented.model, documented.recipe) = (String::new(), recipe);
        if recipe == Recipe::Rare {
            // The manual gives its rate in words.
            documented.learning_rate = recipe.settings().learning_rate;
        }
        assert_eq!(documented, recipe.settings());
    }
}

#[test]
fn the_manual_names_runs_rightly() {
    let rows = rows("Sweeps");
    assert!(!rows.is_empty());
    for row in rows {
        let settings = code(&row[0]).unwrap().replace("`, `", "\n");
        let manifest = read(&format!("[defaults]\nmodel = 'm'\n[[sweep]]\nname = 's'\n{settings}"));
        assert!(run_names(&manifest).contains(&code(&row[1]).unwrap()), "{row:?}");
    }
}

#[test]
fn the_committed_schema_is_current() {
    let committed = fs::read_to_string(repository("docs/manifest.schema.json")).unwrap();
    assert!(Scratch::new().ok(&["schema"]) == committed, "run `medspan schema > docs/manifest.schema.json`");
}

#[test]
fn init_writes_a_project_that_is_ready_to_run() {
    let scratch = Scratch::new();
    assert_contains(
        &scratch.ok(&["init", "new/it's mine"]),
        r"medspan run 'new/it'\''s mine/experiment.toml'",
    );
    let file = |name: &str| format!("new/it's mine/{name}");
    let manifest = Manifest::read(&scratch.path(&file("experiment.toml")), &Overrides::default()).unwrap();
    manifest.check_files().unwrap();
    assert_eq!((manifest.runs.len(), manifest.ensembles.len()), (6, 2));
    assert!(scratch.read(&file("experiment.toml")).starts_with("#:schema ./manifest.schema.json\n"));
    assert_eq!(&scratch.json(&file("manifest.schema.json")), schema());
    assert_contains(&scratch.read(&file("README.md")), "synthetic and model-labelled");
}

#[test]
fn the_sample_data_reads_cleanly_and_is_as_its_readme_says() {
    let readme = fs::read_to_string(repository("sample/README.md")).unwrap();
    let mut texts = Vec::new();
    for file in ["train.tsv", "dev.tsv", "test.tsv"] {
        let (corpus, notes) =
            read_noting(&[repository("sample").join(file)], &ReadOptions::default()).unwrap();
        assert!(notes.is_empty());
        let counts = corpus.documents.iter().map(|post| post.mentions.len()).collect_vec();
        let (with_any, mentions) =
            (counts.iter().filter(|&&count| count > 0).count(), counts.iter().sum::<usize>());
        assert_contains(&readme, &format!("| `{file}` | {} | {with_any} | {mentions} |", counts.len()));
        texts.extend(corpus.documents.into_iter().map(|post| post.text));
    }
    assert!(texts.iter().all_unique());
}

#[test]
fn init_never_overwrites() {
    let scratch = Scratch::new();
    scratch.write("project/dev.tsv", "mine");
    assert_contains(&scratch.fails(&["init", "project"]), "already has dev.tsv");
    assert_eq!(scratch.read("project/dev.tsv"), "mine");
    assert_eq!(fs::read_dir(scratch.path("project")).unwrap().count(), 1);
    assert_contains(&scratch.fails(&["init", "project/dev.tsv"]), "cannot write");
}
