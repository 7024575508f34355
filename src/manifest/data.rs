//! The `[data]` section: which files hold the corpus, and how to read them.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::ScoredOn;
use super::named::Named;
use super::names;
use super::node::{Node, Value, shown};
use super::one_or_many::OneOrMany;
use crate::corpus::{LabelMap, ReadOptions};
use crate::diagnostic::{Diagnostic, Diagnostics, Location};
use crate::digest::Digest;

/// The corpus. Each split is a path or a list of paths, relative to the manifest or to --data-dir.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct DataSection {
    /// The labelled texts that runs train on. A table names their parts, for the `train` setting.
    train: Named<OneOrMany>,
    /// The labelled texts on which checkpoints and ensemble weights are chosen, or the share of train to hold out
    /// for that. It may be left out if every sweep has folds.
    dev: Option<DevSection>,
    /// Texts to predict on. They are scored if they have labels, and never steer anything. A table names several sets.
    #[serde(default)]
    test: Named<OneOrMany>,
    /// Labelled texts added whole to every training set; never folded or resampled.
    #[serde(default)]
    extra: OneOrMany,
    /// More texts for runs with a `teacher` to learn from. Any labels are ignored.
    #[serde(default)]
    unlabelled: OneOrMany,
    /// A list of names, for `augment` and for the dictionary baseline: one a line, or a table.
    #[schemars(length(min = 1))]
    lexicon: Option<String>,
    /// If the lexicon is a table, its column of names, or a list of such columns.
    #[serde(default)]
    lexicon_column: OneOrMany,
    /// The label of the lexicon's names, if the data has several.
    lexicon_label: Option<String>,
    #[serde(flatten)]
    labels: LabelMap,
    #[serde(flatten)]
    options: ReadOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum DevSection {
    Share(#[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))] f64),
    Files(OneOrMany),
}

/// Where the dev texts come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Dev {
    /// With none, there is no dev.
    Files(Vec<PathBuf>),
    ShareOfTrain(f64),
}

/// The files of an experiment, as paths from the working folder.
#[derive(Clone, Debug)]
pub struct DataFiles {
    pub train: Named<Vec<PathBuf>>,
    pub dev: Dev,
    pub test: Named<Vec<PathBuf>>,
    pub extra: Vec<PathBuf>,
    pub unlabelled: Vec<PathBuf>,
    pub lexicon: Option<LexiconFile>,
    pub labels: LabelMap,
    pub options: ReadOptions,
    /// Of the section as written, wherever its files lie.
    pub(super) digest: Digest,
    /// Each file, and the start of what to say if it is missing.
    files: Vec<(PathBuf, Diagnostic)>,
}

/// Where a lexicon's names are.
#[derive(Clone, Debug)]
pub struct LexiconFile {
    pub path: PathBuf,
    /// Empty for a plain list.
    pub columns: Vec<String>,
    label: Option<String>,
    /// Of the label, or else of the path.
    location: Option<Location>,
}

impl LexiconFile {
    /// The one of the data's `labels` that its names have.
    pub fn label_among<'a>(&self, labels: &'a [String]) -> Result<&'a str, Diagnostic> {
        let known = labels.iter().map(String::as_str);
        let problem = match (&self.label, labels) {
            (None, [only]) => return Ok(only),
            (None, _) => Diagnostic::new("the data has several labels, so the lexicon needs `lexicon_label`")
                .suggest("", known),
            (Some(label), _) => match known.clone().find(|known| known == label) {
                Some(label) => return Ok(label),
                None => Diagnostic::new(format!("the data has no label \"{}\"", shown(label)))
                    .suggest(label, known),
            },
        };
        Err(problem.at(self.location.clone()))
    }
}

impl DataFiles {
    /// Reads a section that fits the schema. Relative paths start at `folder`.
    pub(super) fn read(node: &Node, folder: &Path) -> Result<Self, Diagnostic> {
        let section: DataSection = node.deserialize()?;
        let DataSection { train, dev, test, extra, unlabelled, lexicon, labels, options, .. } = &section;
        ["train", "dev", "test"]
            .iter()
            .filter_map(|key| Some((*key, node.get(key)?)))
            .try_for_each(check_split)?;
        let about_lexicon = ["lexicon_label", "lexicon_column"].into_iter().find_map(|key| node.get(key));
        if let (Some(key), None) = (about_lexicon, lexicon) {
            return Err(key.problem("needs `lexicon`"));
        }
        let (dev_files, share) = match dev {
            Some(DevSection::Files(files)) => (&files[..], None),
            Some(DevSection::Share(share)) => (&[][..], Some(*share)),
            None => (&[][..], None),
        };
        // Stored plans hold this digest, so each key that came later counts only if it is used.
        let all = |named: &Named<OneOrMany>| {
            named.0.iter().flat_map(|(_, paths)| paths.to_vec()).collect::<Vec<_>>()
        };
        let mut digest = Digest::of(&([&all(train), dev_files, &all(test), &extra[..]], options));
        if lexicon.is_some() || !unlabelled.is_empty() {
            digest = Digest::of(&(
                digest,
                &**unlabelled,
                lexicon,
                &*section.lexicon_column,
                &section.lexicon_label,
            ));
        }
        if train.has_names() || test.has_names() || share.is_some() || *labels != LabelMap::default() {
            let sizes = [train, test].map(|named| named.map(|paths| paths.len()).0);
            digest = Digest::of(&(digest, sizes, share, labels));
        }
        let paths = |paths: &[String]| paths.iter().map(|path| folder.join(path)).collect::<Vec<_>>();
        let mut data = Self {
            train: train.map(|files| paths(files)),
            dev: share.map_or_else(|| Dev::Files(paths(dev_files)), Dev::ShareOfTrain),
            test: Named(
                test.map(|files| paths(files)).0.into_iter().filter(|(_, files)| !files.is_empty()).collect(),
            ),
            extra: paths(extra),
            unlabelled: paths(unlabelled),
            lexicon: lexicon.as_ref().map(|path| LexiconFile {
                path: folder.join(path),
                columns: section.lexicon_column.to_vec(),
                label: section.lexicon_label.clone(),
                location: node.get("lexicon_label").unwrap_or(node.nearest("lexicon")).location.clone(),
            }),
            labels: labels.clone(),
            options: options.clone(),
            digest,
            files: Vec::new(),
        };
        let keys = ["train", "dev", "test", "extra", "unlabelled", "lexicon"];
        keys.iter().filter_map(|key| node.get(key)).for_each(|files| data.add_files(files, folder));
        Ok(data)
    }

    pub fn has_dev(&self) -> bool {
        self.dev != Dev::Files(Vec::new())
    }

    /// Notes the paths in `node`, so that missing ones are reported and no output replaces one.
    pub(super) fn add_files(&mut self, node: &Node, folder: &Path) {
        node.entries().iter().for_each(|entry| self.add_files(&entry.node, folder));
        let files =
            node.items().iter().filter_map(|file| Some((folder.join(file.as_str()?), file.problem("names"))));
        self.files.extend(files);
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().map(|(path, _)| path)
    }

    pub(super) fn check_files(&self) -> Result<(), Diagnostics> {
        let mut problems = Diagnostics::default();
        for (path, start) in &self.files {
            if let Err(error) = path.metadata() {
                let message = format!("{} {}, which cannot be read: {error}", start.message, path.display());
                let help = "relative paths start at the manifest's folder, or at --data-dir";
                problems.push(Diagnostic { message, ..start.clone() }.help(help));
            }
        }
        problems.check()
    }
}

fn check_split((key, node): (&str, &Node)) -> Result<(), Diagnostic> {
    let is_empty = |node: &Node| {
        node.items().is_empty() || matches!(&node.value, Value::Table(names) if names.is_empty())
    };
    let lists = node.entries().iter().map(|entry| &entry.node).chain((key != "test").then_some(node));
    if let Some(empty) = lists.into_iter().find(|node| is_empty(node)) {
        return Err(empty.problem("is an empty list").help("give at least one path"));
    }
    for entry in node.entries() {
        names::check(&entry.key, &entry.node)?;
        let is_taken = key == "test" && ScoredOn::named(&entry.key) != ScoredOn::Test(&entry.key);
        if is_taken || entry.key.contains(['.', ':', '+']) {
            let help = "names hold no `.`, `:` or `+`, and a test set cannot be called dev, test, out_of_fold or cross_validated";
            return Err(entry.node.problem("cannot have this name").help(help));
        }
    }
    Ok(())
}
