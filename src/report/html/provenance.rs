//! What made the results: data, models, settings, devices and releases.

use itertools::Itertools;
use maud::{Markup, html};

use super::tables;
use crate::digest::Digest;
use crate::evaluation::Results;
use crate::report::overview;
use crate::report::table::{DASH, Table};
use crate::report::wording::{date, flagged, setting, time};
use crate::store::Plan;

pub fn of(results: &Results, plan: &Plan) -> Markup {
    let models = results.runs.iter().map(|run| (&run.model, &run.revision));
    let models = models
        .chain(results.baselines.iter().filter_map(|of| Some((of.model.as_ref()?, &of.revision))))
        .unique();
    let versions = results.runs.iter().filter_map(|run| run.version.as_ref()).unique().join(", ");
    let settings = results.runs.iter().map(|run| run.settings.by_key()).collect_vec();
    let (shared, varied) = results.shared_and_varied_settings();

    let mut runs = Table::new(
        &["Name", "Id", "Started", "Device"],
        ["Ranks", "Time", "Texts/s"].map(|heading| ("", heading)),
    );
    let mut differing = Table::new(&["Name"], varied.iter().map(|key| ("", key.as_str())));
    runs.caption = Some("Each run's training".to_owned());
    differing.caption = Some("Settings that differ".to_owned());
    for (run, settings) in results.runs.iter().zip(&settings) {
        let or_dash = |text: String| if text.is_empty() { DASH.to_owned() } else { text };
        let stints = || run.stints.iter();
        let labels = [
            flagged(&run.name, run.flag()),
            run.id.to_string(),
            stints().take(1).map(|stint| date(stint.started)).join(""),
            stints().map(|stint| &stint.device).unique().join(", "),
        ];
        let figures = [
            stints().map(|stint| stint.ranks.len()).unique().join(", "),
            stints().map(|stint| stint.seconds).sum1().map(time).unwrap_or_default(),
            run.train_texts_per_second.map(|speed| format!("{speed:.0}")).unwrap_or_default(),
        ];
        runs.push_about(&run.name, &labels.map(or_dash), figures.map(|figure| or_dash(figure).into()));
        differing.push_about(
            &run.name,
            &[&run.name],
            varied.iter().map(|key| setting(&settings[key]).into()),
        );
    }
    html! {
        @if results.data.is_empty() {
            p.note { "This store has no record of the data's files. " code { "medspan run" } " adds one, and trains no finished run again." }
        } @else {
            (tables::open(&overview::data(&results.data)))
        }
        dl {
            @if !versions.is_empty() { dt { "Trained by" } dd { "medspan " (versions) } }
            dt { "Manifest" } dd { code { (plan.manifest) } ", seed " (results.seed) }
            @for (name, split) in plan.splits() {
                dt { "Data: " (name) }
                dd { "texts " code { (split.texts) } ", labels " code { (split.gold.as_ref().map_or("none", Digest::as_str)) } }
            }
            @for (model, revision) in models {
                dt { "Model" } dd { (model) @if let Some(revision) = revision { " at " code { (revision) } } }
            }
        }
        p.note { "The codes of the manifest and the data are digests of their contents." }
        (tables::folded(&runs))
        @if !varied.is_empty() { (tables::folded(&differing)) }
        details {
            summary { "Settings that all runs share" }
            dl { @for key in &shared { dt { (key) } dd { (setting(&settings[0][key])) } } }
        }
    }
}
