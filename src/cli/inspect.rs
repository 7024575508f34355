//! `medspan inspect`: what is in corpus files, and what could spoil an experiment on them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use serde::Serialize;

use super::reading::Reading;
use super::tagging::Tagger;
use crate::corpus::{self, Corpus, Note, NoteCount};
use crate::manifest::Recipe;

#[derive(clap::Args)]
pub struct Inspect {
    /// Corpus files, brat folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Serialize)]
struct Report {
    files: Vec<Summary>,
    shared: Vec<Shared>,
}

#[derive(Serialize)]
struct Summary {
    path: String,
    labelled: bool,
    texts: usize,
    empty_texts: usize,
    duplicate_texts: usize,
    users: usize,
    characters: Option<Lengths>,
    /// Between spaces.
    words: Option<Lengths>,
    texts_with_mentions: usize,
    mentions: usize,
    overlapping_mentions: usize,
    labels: BTreeMap<String, usize>,
    /// By recipe; empty without mentions.
    ceilings: BTreeMap<String, Ceiling>,
    notes: BTreeMap<Note, usize>,
}

#[derive(Serialize)]
struct Lengths {
    median: usize,
    p99: usize,
    max: usize,
}

/// The gold mentions that a recipe's words and tags can express.
#[derive(Serialize)]
struct Ceiling {
    share: f64,
    unreachable: usize,
}

/// How many texts of the file `of` are also in the file `with`.
#[derive(Serialize)]
struct Shared {
    of: String,
    with: String,
    texts: usize,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let (mut files, mut corpora) = (Vec::new(), Vec::new());
        for path in &self.files {
            let (corpus, notes) = corpus::read_noting(std::slice::from_ref(path), &self.reading.options())?;
            files.push(Summary::of(path, &corpus, &notes)?);
            corpora.push(corpus.documents);
        }
        let shared = files.iter().zip(&corpora).tuple_combinations().map(|((earlier, a), (later, b))| {
            Shared { of: later.path.clone(), with: earlier.path.clone(), texts: corpus::shared_texts(a, b) }
        });
        let report = Report { shared: shared.collect(), files };
        let shown = if self.json { serde_json::to_string_pretty(&report)? } else { report.display() };
        Ok(writeln!(io::stdout(), "{shown}")?)
    }
}

impl Summary {
    fn of(path: &Path, corpus: &Corpus, notes: &[NoteCount]) -> Result<Self> {
        let documents = &corpus.documents;
        let texts = || documents.iter().map(|document| document.text.as_str());
        let with_mentions = || documents.iter().filter(|document| !document.mentions.is_empty());
        let mentions = corpus.labels().count();
        let mut ceilings = BTreeMap::new();
        for recipe in Recipe::value_variants().iter().filter(|_| mentions > 0) {
            let tagger = Tagger::new(*recipe, corpus)?;
            let expressed: usize = with_mentions().map(|document| tagger.tag(document).expressed).sum();
            let ceiling =
                Ceiling { share: expressed as f64 / mentions as f64, unreachable: mentions - expressed };
            ceilings.extend(recipe.to_possible_value().map(|name| (name.get_name().to_owned(), ceiling)));
        }
        Ok(Self {
            path: path.display().to_string(),
            labelled: corpus.labelled,
            texts: documents.len(),
            empty_texts: texts().filter(|text| text.trim().is_empty()).count(),
            duplicate_texts: corpus::repeated_texts(&corpus.documents),
            users: documents.iter().filter_map(|document| document.user.as_ref()).unique().count(),
            characters: Lengths::of(texts().map(|text| text.chars().count())),
            words: Lengths::of(texts().map(|text| text.split_whitespace().count())),
            texts_with_mentions: with_mentions().count(),
            mentions,
            overlapping_mentions: corpus.overlapping_mentions(),
            labels: corpus
                .labels()
                .counts()
                .into_iter()
                .map(|(label, count)| (label.to_owned(), count))
                .collect(),
            ceilings,
            notes: notes.iter().map(|noted| (noted.note, noted.count)).collect(),
        })
    }
}

impl Lengths {
    /// Percentiles by nearest rank.
    fn of(lengths: impl Iterator<Item = usize>) -> Option<Self> {
        let sorted = lengths.sorted_unstable().collect_vec();
        let percentile =
            |percent: usize| Some(sorted[(sorted.len() * percent).div_ceil(100).checked_sub(1)?]);
        Some(Self { median: percentile(50)?, p99: percentile(99)?, max: percentile(100)? })
    }
}

impl Report {
    /// A column a file. `-` marks what a file cannot say.
    fn display(&self) -> String {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header([""].into_iter().chain(self.files.iter().map(|file| file.path.as_str())));
        let mut row = |name: &str, cell: &dyn Fn(&Summary) -> Option<String>| {
            let cells = self.files.iter().map(|file| cell(file).unwrap_or_else(|| "-".to_owned()));
            table.add_row([name.to_owned()].into_iter().chain(cells));
        };
        let lengths =
            |of: &Option<Lengths>| of.as_ref().map(|of| format!("{} / {} / {}", of.median, of.p99, of.max));
        let if_labelled = |file: &Summary, count: usize| file.labelled.then(|| count.to_string());

        row("texts", &|file| Some(file.texts.to_string()));
        row("  empty", &|file| Some(file.empty_texts.to_string()));
        row("  duplicates", &|file| Some(file.duplicate_texts.to_string()));
        row("  with a mention", &|file| {
            let percent = 100.0 * file.texts_with_mentions as f64 / file.texts as f64;
            Some(if file.labelled {
                format!("{} ({percent:.2}%)", file.texts_with_mentions)
            } else {
                "unlabelled".into()
            })
        });
        row("users", &|file| (file.users > 0).then(|| file.users.to_string()));
        row("characters (median / 99% / max)", &|file| lengths(&file.characters));
        row("words (median / 99% / max)", &|file| lengths(&file.words));
        row("mentions", &|file| if_labelled(file, file.mentions));
        for label in self.files.iter().flat_map(|file| file.labels.keys()).sorted().dedup() {
            let count = |file: &Summary| if_labelled(file, file.labels.get(label).copied().unwrap_or(0));
            row(&format!("  {}", label.escape_debug()), &count);
        }
        row("overlapping mentions", &|file| if_labelled(file, file.overlapping_mentions));
        for recipe in self.files.iter().flat_map(|file| file.ceilings.keys()).unique() {
            row(&format!("ceiling of {recipe} (unreachable)"), &|file| {
                file.ceilings
                    .get(recipe)
                    .map(|ceiling| format!("{:.2}% ({})", 100.0 * ceiling.share, ceiling.unreachable))
            });
        }
        for note in self.files.iter().flat_map(|file| file.notes.keys()).sorted().dedup() {
            row(note.describe(), &|file| Some(file.notes.get(note).unwrap_or(&0).to_string()));
        }
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));

        let mut shared = self.shared.iter().filter(|shared| shared.texts > 0).peekable();
        let footer = match shared.peek() {
            None if self.shared.is_empty() => String::new(),
            None => "\n\nThe files share no text.".to_owned(),
            Some(_) => {
                let line = |Shared { of, with, texts }: &Shared| {
                    format!("Texts of {of} that are also in {with}: {texts}")
                };
                format!("\n\n{}", shared.map(line).join("\n"))
            }
        };
        table.trim_fmt() + &footer
    }
}
