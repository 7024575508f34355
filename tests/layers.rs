//! Imports point downward only, as docs/architecture.md draws them.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((path.extension() == Some("rs".as_ref())).then(|| path.to_owned())),
    }
}

#[test]
fn imports_point_downward() {
    let page = fs::read_to_string(common::repository("docs/architecture.md")).unwrap();
    let layers: Vec<&str> = page
        .lines()
        .skip_while(|line| !line.starts_with("| `embed`"))
        .map_while(|row| row.split('|').nth(1))
        .collect();
    let depth = |module: &str| {
        layers
            .iter()
            .position(|layer| layer.contains(&format!("`{module}`")))
            .unwrap_or_else(|| panic!("{module} has no layer"))
    };
    let (root, import) =
        (common::repository("src"), Regex::new(r"crate::(?:([a-z_]+)|\{([a-z_, ]+)\})").unwrap());
    for file in sources(&root).iter().filter(|file| !file.ends_with("lib.rs") && !file.ends_with("main.rs")) {
        let module = file
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let code = fs::read_to_string(file).unwrap();
        for found in import.captures_iter(&code) {
            for used in found.get(1).or(found.get(2)).unwrap().as_str().split(", ") {
                assert!(used == module || depth(used) > depth(module), "{} imports {used}", file.display());
            }
        }
        assert!(
            depth(module) <= depth("torch") || !code.contains("tch::"),
            "{} touches tensors",
            file.display()
        );
    }
}
