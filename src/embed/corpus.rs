//! Labelled texts, from files or from memory, and their scores.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::flags::parse;
use crate::cli::labels::Labels;
use crate::cli::reading::Reading;
use crate::cli::score::{GoldFile, seed, warn_if_nothing_can_match};
use crate::corpus::{self, CharSpan, Document, Mention};
use crate::diagnostic::Diagnostic;
use crate::report::{self, Record};
use crate::score::score_with_intervals;

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    labels: Labels,
}

/// One side of a score.
pub enum Labelled {
    File(PathBuf),
    Texts(Vec<LabelledText>),
}

pub struct LabelledText {
    /// Absent if only the mentions were given.
    pub text: Option<String>,
    pub mentions: Vec<Mention>,
}

/// The texts of a corpus in any format. `flags` are those of `medspan score`.
pub fn read(path: &Path, flags: &[OsString]) -> Result<Vec<Document>> {
    let Options { reading, labels } = parse(flags)?;
    Ok(labels.read(path, &reading.options())?.documents)
}

/// As `medspan score`. Two files are paired by id, and anything else by position.
pub fn score(gold: Labelled, predicted: Labelled, flags: &[OsString]) -> Result<Vec<Record>> {
    let Options { reading, labels } = parse(flags)?;
    let (gold, predicted) = if let (Labelled::File(gold), Labelled::File(predicted)) = (&gold, &predicted) {
        let gold = GoldFile::read(gold, reading.options(), &labels)?;
        (gold.mentions(), gold.predictions(predicted)?)
    } else {
        let read_gold = |path: &Path| Ok(GoldFile::read(path, reading.options(), &labels)?.documents);
        let read_predicted = |path: &Path| {
            Ok(labels.map().applied_to(corpus::read(&[path.to_owned()], &reading.options())?).documents)
        };
        by_position(gold.texts(&labels, read_gold)?, predicted.texts(&labels, read_predicted)?)?
    };
    Ok(report::records_of_scores(&score_with_intervals(&gold, &predicted, seed())))
}

impl Labelled {
    /// `read` maps the labels of a file.
    fn texts(
        self,
        labels: &Labels,
        read: impl Fn(&Path) -> Result<Vec<Document>>,
    ) -> Result<Vec<LabelledText>> {
        match self {
            Self::File(path) => {
                let of = |Document { text, mentions, .. }| LabelledText { text: Some(text), mentions };
                Ok(read(&path)?.into_iter().map(of).collect())
            }
            Self::Texts(mut texts) => {
                let map = labels.map();
                texts.iter_mut().for_each(|text| map.apply(&mut text.mentions));
                Ok(texts)
            }
        }
    }
}

type Mentions = Vec<Vec<Mention>>;

fn by_position(gold: Vec<LabelledText>, predicted: Vec<LabelledText>) -> Result<(Mentions, Mentions)> {
    const HELP: &str = "predict the gold texts as they are and in their order, which `medspan.read` gives";
    if gold.len() != predicted.len() {
        let message = format!("there are {} gold texts, but predictions for {}", gold.len(), predicted.len());
        bail!(Diagnostic::new(message).help(HELP));
    }
    for (position, (gold, predicted)) in gold.iter().zip(&predicted).enumerate() {
        if gold.text.as_ref().zip(predicted.text.as_ref()).is_some_and(|(gold, predicted)| gold != predicted)
        {
            let message =
                format!("the prediction at position {position} is of another text than the gold one");
            bail!(Diagnostic::new(message).help(HELP));
        }
        let text = gold.text.as_ref().or(predicted.text.as_ref());
        let length = text.map_or(usize::MAX, |text| text.chars().count());
        for CharSpan { start, end } in gold.mentions.iter().chain(&predicted.mentions).map(|of| of.span) {
            if start >= end || end as usize > length {
                bail!(
                    "at position {position}, the mention from {start} to {end} is empty or outside its text"
                );
            }
        }
    }
    let mentions = |texts: Vec<LabelledText>| Vec::from_iter(texts.into_iter().map(|text| text.mentions));
    let (gold, predicted) = (mentions(gold), mentions(predicted));
    warn_if_nothing_can_match(gold.iter().flatten(), predicted.iter().flatten(), "the list of predictions");
    Ok((gold, predicted))
}
