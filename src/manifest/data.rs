//! The `[data]` section: which files hold the corpus, and how to read them.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::node::{Node, shown};
use super::one_or_many::OneOrMany;
use crate::corpus::ReadOptions;
use crate::diagnostic::{Diagnostic, Diagnostics, Location};
use crate::digest::Digest;

/// The corpus. Each split is a path or a list of paths, relative to the manifest or to --data-dir.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct DataSection {
    /// The labelled texts that runs train on.
    train: OneOrMany,
    /// The labelled texts on which checkpoints and ensemble weights are chosen.
    dev: OneOrMany,
    /// Texts to predict on. They are scored if they have labels, and never steer anything.
    #[serde(default)]
    test: OneOrMany,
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
    options: ReadOptions,
}

/// The files of an experiment, as paths from the working folder.
#[derive(Clone, Debug)]
pub struct DataFiles {
    pub train: Vec<PathBuf>,
    pub dev: Vec<PathBuf>,
    pub test: Vec<PathBuf>,
    pub extra: Vec<PathBuf>,
    pub unlabelled: Vec<PathBuf>,
    pub lexicon: Option<LexiconFile>,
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
        let DataSection {
            train,
            dev,
            test,
            extra,
            unlabelled,
            lexicon,
            lexicon_column,
            lexicon_label,
            options,
        } = node.deserialize()?;
        if let Some(empty) = ["train", "dev"].into_iter().find(|split| node.items_of(split).is_empty()) {
            return Err(node.nearest(empty).problem("is an empty list").help("give at least one path"));
        }
        let about_lexicon = ["lexicon_label", "lexicon_column"].into_iter().find_map(|key| node.get(key));
        if let (Some(key), None) = (about_lexicon, &lexicon) {
            return Err(key.problem("needs `lexicon`"));
        }
        let written = [&*train, &*dev, &*test, &*extra];
        let mut digest = Digest::of(&(written, &options));
        // A section with none of the later keys keeps the digest that the first release gave it.
        if lexicon.is_some() || !unlabelled.is_empty() {
            digest = Digest::of(&(digest, &*unlabelled, &lexicon, &*lexicon_column, &lexicon_label));
        }
        let [train, dev, test, extra, unlabelled] = [train, dev, test, extra, unlabelled]
            .map(|paths| paths.iter().map(|path| folder.join(path)).collect());
        let lexicon = lexicon.map(|path| LexiconFile {
            path: folder.join(path),
            columns: lexicon_column.to_vec(),
            label: lexicon_label,
            location: node.get("lexicon_label").unwrap_or(node.nearest("lexicon")).location.clone(),
        });
        let files = ["train", "dev", "test", "extra", "unlabelled", "lexicon"]
            .into_iter()
            .flat_map(|key| node.items_of(key));
        let files =
            files.filter_map(|file| Some((folder.join(file.as_str()?), file.problem("names")))).collect();
        Ok(Self { train, dev, test, extra, unlabelled, lexicon, options, digest, files })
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
