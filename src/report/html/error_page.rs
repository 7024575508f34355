//! The page of one system's errors. It quotes posts, so it never goes into the results folder.
//!
//! The posts travel as JSON, and the page's script draws only those in view of the reader.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};

use super::{figure, page, tables};
use crate::evaluation::{Finding, Post, Verdict};
use crate::report::overview;
use crate::report::table::{DASH, Table};
use crate::store::DataSource;

/// Each verdict's name in the JSON and the style sheet, and for people.
const VERDICTS: [(Verdict, &str, &str); 5] = [
    (Verdict::Miss, "miss", "Missed"),
    (Verdict::FalseAlarm, "false_alarm", "False alarm"),
    (Verdict::Boundary, "boundary", "Wrong boundary"),
    (Verdict::Type, "type", "Wrong type"),
    (Verdict::Correct, "correct", "Correct"),
];
const COMMONEST: usize = 20;

/// The page for the system `name` on `posts`, which are described by `texts` and come from `sources`.
pub fn error_page(
    (experiment, name): (&str, &str),
    (texts, sources): (&str, &[DataSource]),
    posts: &[Post],
) -> Result<String> {
    let findings = posts.iter().flat_map(|post| &post.findings).collect_vec();
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    let labels = findings.iter().map(|finding| &finding.mention.label).unique().sorted().collect_vec();
    let verdicts = VERDICTS.iter().filter(|(verdict, ..)| *verdict != Verdict::Type || count(*verdict) > 0);
    let counts =
        verdicts.clone().map(|(verdict, _, title)| (count(*verdict).to_string(), title.to_lowercase()));
    let facts = [(posts.len().to_string(), texts.to_owned())].into_iter().chain(counts).collect_vec();
    let title = format!("Errors of {name} in {experiment}");
    let body = html! {
        header {
            h1 { (title) }
            p.private { "This page quotes posts. Share it only as you would share the data." }
            (page::facts(&facts))
        }
        section { (tables::open(&recall(&findings))) (tables::open(&overview::data(sources))) (commonest(&findings)) }
        form #filters .bar {
            @for (verdict, key, title) in verdicts {
                label { input type="checkbox" name="verdict" value=(key) checked[*verdict != Verdict::Correct]; mark class=(key) { (title) } }
            }
            select name="seen" aria-label="Seen in training" {
                option value="" { "Seen or unseen" }
                option value="true" { "Seen in training" }
                option value="false" { "Unseen in training" }
            }
            select name="label" aria-label="Type" hidden[labels.len() < 2] {
                option value="" { "Every type" }
                @for label in labels { option value=(label) { (label) } }
            }
            input name="words" type="search" placeholder="Search posts and ids" aria-label="Search posts and ids";
        }
        p #key .note { output #count {} " Only the gold mentions and false alarms that pass the filters are marked. " u { "What was predicted" } " is underlined." }
        #posts {}
        button #more {}
        (page::data(&posts.iter().filter(|post| !post.findings.is_empty()).collect_vec())?)
    };
    Ok(page::page(&title, body, include_str!("assets/errors.js")))
}

fn recall(findings: &[&Finding]) -> Table {
    let headings = ["Mentions", "Found exactly", "Recall", "Found at least in part", "Recall, in part"];
    let mut table = Table::new(&["Gold mentions"], headings.map(|heading| ("", heading)));
    table.caption = Some("Recall on mentions seen and unseen in training".to_owned());
    table.note(
        "Seen: a mention with the same text, in any letter case, is labelled in the training data of a run \
         behind the prediction. In part: a prediction with its label overlaps it.",
    );
    for (label, seen) in [("Seen", Some(true)), ("Unseen", Some(false)), ("All", None)] {
        let chosen = findings.iter().filter(|finding| seen.is_none_or(|seen| finding.seen == seen));
        let count = |verdicts: &[Verdict]| {
            chosen.clone().filter(|finding| verdicts.contains(&finding.verdict)).count()
        };
        let (exactly, partly) = (count(&[Verdict::Correct]), count(&[Verdict::Correct, Verdict::Boundary]));
        let all = partly + count(&[Verdict::Miss, Verdict::Type]);
        let share = |found: usize| if all == 0 { DASH.to_owned() } else { figure(found as f64 / all as f64) };
        let cells = [all.to_string(), exactly.to_string(), share(exactly), partly.to_string(), share(partly)];
        table.push(&[label], cells.map(Into::into));
    }
    table
}

/// The errors that are made more than once, if there are any.
fn commonest(findings: &[&Finding]) -> Markup {
    let mut table = Table::new(&["Words", "Error"], [("", "Times")]);
    table.caption = Some("The commonest errors".to_owned());
    let errors = VERDICTS.iter().filter(|(verdict, ..)| *verdict != Verdict::Correct).flat_map(
        |(verdict, _, title)| {
            let wordings = findings
                .iter()
                .filter(|finding| finding.verdict == *verdict)
                .map(|finding| &*finding.wording);
            wordings.counts().into_iter().map(move |(wording, times)| (Reverse(times), wording, *title))
        },
    );
    for (Reverse(times), wording, title) in errors.filter(|(times, ..)| times.0 > 1).k_smallest(COMMONEST) {
        table.push(&[wording, title], [times.to_string().into()]);
    }
    html! { @if !table.body().is_empty() { (tables::folded(&table)) } }
}
