//! The manual's manifests run, with a tiny model and the sample's posts, and its links lead somewhere.

use std::fs;
use std::path::PathBuf;

use medspan::manifest::{Dev, Manifest, Named, Overrides};

use crate::common::{Scratch, fixture_model, repository};
use crate::of_runs;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension() == Some("md".as_ref()))
        .chain(["README.md", "results/README.md", "bench/README.md"].map(repository));
    pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())).collect()
}

#[test]
fn every_documented_manifest_runs() {
    let mut ran = 0;
    for (page, text) in pages() {
        let blocks = text.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for block in blocks.filter(|block| block.contains("[data]") && block.contains("[[sweep]]")) {
            let scratch = Scratch::with_sample(24);
            let path = scratch.write("manual/e.toml", block.replace("steps = 300", "steps = 2"));
            let data = Manifest::read(&path, &Overrides::default())
                .unwrap_or_else(|error| panic!("{}: {error}", page.display()))
                .data;
            let Dev::Files(dev) = &data.dev else { panic!("{} has no dev file", page.display()) };
            let all = |named: &Named<Vec<PathBuf>>| {
                named.0.iter().flat_map(|(_, paths)| paths.clone()).collect::<Vec<_>>()
            };
            for (paths, sample) in [
                (&all(&data.train), "train.tsv"),
                (dev, "dev.tsv"),
                (&all(&data.test), "test.tsv"),
                (&data.extra, "test.tsv"),
                (&data.unlabelled, "test.tsv"),
            ] {
                paths.iter().for_each(|path| _ = scratch.ok(&["convert", sample, path.to_str().unwrap()]));
            }
            if let Some(lexicon) = &data.lexicon {
                fs::write(&lexicon.path, lexicon.columns.concat() + "\nZofran\n").unwrap();
            }
            let model = format!("model={}", fixture_model("bert"));
            scratch.ok(&["run", "manual/e.toml", "--set", &model, "--set", "epochs=1", "--results", "out"]);
            let results = scratch.json("out/results.json");
            for (dev, settings) in of_runs(&results, "dev").iter().zip(of_runs(&results, "settings")) {
                assert_eq!(dev.is_object(), settings["refit"].is_null(), "{}", page.display());
            }
            ran += 1;
        }
    }
    assert!(ran >= 4);
}

#[test]
fn every_link_leads_to_a_file_and_heading() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, wanted) =
                link.split_once('#').map_or((link, None), |(file, heading)| (file, Some(heading)));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            if let Some(wanted) = wanted {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text
                    .lines()
                    .filter(|line| line.starts_with('#'))
                    .map(|line| anchor(line.trim_start_matches(['#', ' '])));
                assert!(headings.any(|heading| heading == wanted), "{}: {link}", page.display());
            }
        }
    }
}
