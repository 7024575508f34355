//! Error analysis: what became of each mention in a post, and whether the training data had the same wording.

use foldhash::HashSet;
use itertools::Itertools;
use serde::Serialize;

use crate::corpus::{CharSpan, Document, Mention};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No prediction overlaps the gold mention.
    Miss,
    /// The prediction overlaps no gold mention.
    FalseAlarm,
    /// A prediction with its label overlaps it, but starts or ends elsewhere.
    Boundary,
    /// Only predictions with other labels overlap it.
    Type,
    Correct,
}

/// One gold mention with the predictions on it, or one false alarm.
#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    /// The gold mention, or else the false alarm.
    pub mention: Mention,
    pub predicted: Vec<Mention>,
    /// The words of `mention`, in lower case.
    #[serde(skip)]
    pub wording: String,
    /// Whether the training data has a mention with that wording.
    pub seen: bool,
    /// How sure the system is of its own answer: of its prediction or, if it has none, of there being no mention.
    #[serde(skip)]
    pub confidence: f32,
}

#[derive(Debug, Serialize)]
pub struct Post<'a> {
    pub id: &'a str,
    pub text: &'a str,
    /// In the order of the text.
    pub findings: Vec<Finding>,
}

/// The wordings of the mentions that a system trained on.
pub struct Seen(HashSet<String>);

impl Seen {
    pub fn of<'a>(training: impl IntoIterator<Item = &'a Document>) -> Self {
        let labelled = training.into_iter().filter(|document| !document.mentions.is_empty());
        let wordings = labelled.flat_map(|document| {
            let characters = document.text.chars().collect_vec();
            document.mentions.iter().map(move |mention| wording(&characters, mention.span))
        });
        Self(wordings.collect())
    }
}

fn wording(text: &[char], CharSpan { start, end }: CharSpan) -> String {
    String::from_iter(text.get(start as usize..end as usize).unwrap_or_default()).to_lowercase()
}

impl<'a> Post<'a> {
    /// `predicted` is in order and has no mention inside another, as decoding gives it. Each has its confidence.
    /// `outside` gives the probability that a span is no mention.
    pub fn analyse(
        document: &'a Document,
        found: &[(Mention, f32)],
        outside: impl Fn(CharSpan) -> f32,
        seen: &Seen,
    ) -> Self {
        let predicted = &found.iter().map(|(mention, _)| mention.clone()).collect_vec()[..];
        let characters = document.text.chars().collect_vec();
        let finding = |verdict, mention: &Mention, predicted: &[Mention]| {
            let wording = wording(&characters, mention.span);
            Finding {
                verdict,
                mention: mention.clone(),
                predicted: predicted.to_vec(),
                confidence: (predicted
                    .iter()
                    .filter_map(|own| found.binary_search_by(|(mention, _)| mention.cmp(own)).ok()))
                .map(|at| found[at].1)
                .reduce(f32::max)
                .unwrap_or_else(|| outside(mention.span)),
                seen: seen.0.contains(&wording),
                wording,
            }
        };
        let (mut findings, mut is_lone) = (Vec::new(), vec![true; predicted.len()]);
        for gold in &document.mentions {
            let first = predicted.partition_point(|found| found.span.end <= gold.span.start);
            let count = predicted[first..].partition_point(|found| found.span.start < gold.span.end);
            is_lone[first..][..count].fill(false);
            let overlapping = &predicted[first..][..count];
            let verdict = match overlapping {
                [] => Verdict::Miss,
                _ if overlapping.contains(gold) => Verdict::Correct,
                _ if overlapping.iter().any(|found| found.label == gold.label) => Verdict::Boundary,
                _ => Verdict::Type,
            };
            findings.push(finding(verdict, gold, overlapping));
        }
        for (found, _) in predicted.iter().zip(is_lone).filter(|(_, is_lone)| *is_lone) {
            findings.push(finding(Verdict::FalseAlarm, found, std::slice::from_ref(found)));
        }
        findings.sort_by_key(|finding| finding.mention.span);
        Self { id: &document.id, text: &document.text, findings }
    }
}
