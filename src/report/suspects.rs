//! A system's disagreements with the labels, the surest first. Those at the top are often mistakes in the labels.

use anyhow::Result;
use itertools::Itertools;

use super::formats::csv_of;
use crate::corpus::Mention;
use crate::evaluation::{Finding, Post, Verdict};

pub const SUSPECTS_HEADER: &str =
    "confidence,verdict,id,start,end,labelled,labelled_as,predicted,predicted_as,text";

/// A CSV file, which quotes posts.
pub fn suspects(posts: &[Post]) -> Result<Vec<u8>> {
    let errors = posts.iter().flat_map(|post| post.findings.iter().map(move |finding| (post, finding)));
    let errors = errors.filter(|(_, finding)| finding.verdict != Verdict::Correct);
    let row = |(post, Finding { verdict, mention, predicted, confidence, .. }): (&Post, &Finding)| {
        let labelled = if *verdict == Verdict::FalseAlarm { &[] } else { std::slice::from_ref(mention) };
        let cells = [labelled, predicted].into_iter().flat_map(|mentions: &[Mention]| {
            let texts = mentions.iter().filter_map(|mention| mention.span.of(post.text)).join(" | ");
            [texts, mentions.iter().map(|mention| &mention.label).join(" | ")]
        });
        let verdict = serde_json::json!(verdict).as_str().unwrap_or_default().to_owned();
        let (start, end) = (mention.span.start.to_string(), mention.span.end.to_string());
        let first = [format!("{confidence:.4}"), verdict, post.id.to_owned(), start, end];
        first.into_iter().chain(cells).chain([post.text.to_owned()]).collect()
    };
    let rows = errors.sorted_by(|a, b| b.1.confidence.total_cmp(&a.1.confidence)).map(row);
    csv_of([SUSPECTS_HEADER.split(',').map(String::from).collect()].into_iter().chain(rows).collect())
}
