//! Web pages that are one file each and need no network: `report.html`, and the error analysis.
//!
//! maud escapes all that goes into a page, and plotters all that goes into a chart.

mod chart;
mod curves;
mod error_page;
mod filter;
mod grid;
mod learning_curve;
mod marked;
mod page;
mod provenance;
mod rivals;
mod scatter;
mod tables;
mod timeline;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};

use super::overview;
use super::table::{Cell, Table};
use super::wording::split_name;
use crate::evaluation::{Results, RunResult, count_seeds};
use crate::manifest::ScoredOn;
use crate::selection::Stage;
use crate::store::Plan;
pub use error_page::error_page;
pub use marked::marked_texts;
use rivals::Rival;

/// A sweep's runs, in the order of its grid.
type Sweep<'a> = &'a [RunResult];

/// `report.html`. A section with nothing to show is left out.
pub(super) fn report(results: &Results, plan: &Plan, declared: &[Table]) -> Result<String> {
    let sweeps = results.runs.chunk_by(|a, b| a.sweep == b.sweep).collect_vec();
    let curves = sweeps.iter().flat_map(|sweep| curves::of(sweep).transpose()).try_collect()?;
    let learning =
        sweeps.iter().flat_map(|sweep| learning_curve::of(sweep, results).transpose()).try_collect()?;
    let rivals = Rival::all(results);
    let grids = rivals.chunk_by(|a, b| a.runs[0].sweep == b.runs[0].sweep);
    let sections = [
        ("scores", "Scores", vec![scores(results, declared)]),
        ("learning", "Learning curves", learning),
        ("curves", "Training curves", curves),
        ("grid", "The grid", grids.flat_map(|grid| grid::heat_map(grid, plan)).collect()),
        ("weights", "Ensemble weights", Vec::from_iter(weights(results))),
        ("precision", "Precision and recall", Vec::from_iter(scatter::of(results)?)),
        ("timeline", "Timeline", Vec::from_iter(timeline::of(results)?)),
        ("provenance", "Provenance", vec![provenance::of(results, plan)]),
    ];
    let sections = sections.iter().filter(|(.., parts)| !parts.is_empty());
    let body = html! {
        header { h1 { (results.name) } (headline(results, &rivals)) }
        nav.bar {
            @for (id, title, _) in sections.clone() { a href={ "#" (id) } { (title) } }
            (filter::field())
        }
        @for (id, title, parts) in sections {
            section id=(id) { h2 { (title) } @for part in parts { (part) } }
        }
        (filter::index(results)?)
    };
    Ok(page::page(&results.name, body, include_str!("assets/report.js")))
}

fn headline(results: &Results, rivals: &[Rival]) -> Markup {
    let runs = |state| results.runs.iter().filter(|run| run.state == state).count();
    let complete = results.ensembles.iter().filter(|ensemble| ensemble.complete).count();
    let mut facts =
        vec![(format!("{} of {}", runs(Stage::Finished), results.runs.len()), "runs finished".into())];
    for (state, word) in [(Stage::Dropped, "dropped by halving"), (Stage::Failed, "failed")] {
        facts.extend((runs(state) > 0).then(|| (runs(state).to_string(), word.into())));
    }
    if !results.ensembles.is_empty() {
        facts.push((format!("{complete} of {}", results.ensembles.len()), "ensembles complete".into()));
    }
    // Each fold is scored on texts of its own, so folds are no rivals.
    let on_dev = rivals.iter().filter(|rival| !rival.runs[0].dev_is_held_out_fold);
    if let Some((_, best)) =
        on_dev.filter_map(|rival| Some((rival.mean()?, rival))).min_by(|a, b| b.0.total_cmp(&a.0))
    {
        let meaning = match (&best.runs[..], count_seeds(&best.runs)) {
            ([run], _) => format!("best run: {} (strict F1, dev)", run.name),
            (runs, 1) => format!("best settings: {} (mean strict F1 of {} runs, dev)", best.name, runs.len()),
            (_, seeds) => format!("best settings: {} (mean strict F1 of {seeds} seeds, dev)", best.name),
        };
        facts.push((best.shown(), meaning));
    }
    let ensembles = results.ensembles.iter().filter_map(|ensemble| {
        let mut fairest = [ScoredOn::CrossValidated, ScoredOn::OutOfFold, ScoredOn::Dev].into_iter();
        fairest.find_map(|on| Some((ensemble.scores(on)?.strict.f1, on, &ensemble.name)))
    });
    if let Some((f1, on, name)) = ensembles.min_by(|a, b| b.0.total_cmp(&a.0)) {
        facts.push((figure(f1), format!("best ensemble: {name} (strict F1, {})", split_name(on))));
    }
    page::facts(&facts)
}

fn scores(results: &Results, declared: &[Table]) -> Markup {
    html! {
        @for table in overview::main_tables(results).iter().chain(declared) { (tables::open(table)) }
        @for table in [overview::screens_and_halving(results), overview::breakdowns(results)].concat() { (tables::folded(&table)) }
    }
}

/// A bar for each member of each complete ensemble.
fn weights(results: &Results) -> Option<Markup> {
    let complete = results.ensembles.iter().filter(|ensemble| ensemble.complete).collect_vec();
    (!complete.is_empty()).then(|| html! {
        p.note { "Each member's weight, and its share of the whole. A weight of 0 drops the member." }
        .panels { @for ensemble in complete {
            @let total: f64 = ensemble.weights.iter().sum();
            @let most = ensemble.weights.iter().copied().fold(0.0, f64::max);
            figure {
                h3 { (ensemble.name) " " small { (format!("{:?}", ensemble.method).to_lowercase()) } }
                .scroll { table.bars { @for (member, weight) in ensemble.members.iter().zip(&ensemble.weights) {
                    tr data-of=(member) data-in=(ensemble.name) {
                        th { (member) }
                        td.weight { div style=(format!("width:{:.1}%", 100.0 * weight / most)) {} }
                        td { (format!("{weight:.2}")) " " small { (format!("{:.1}%", 100.0 * weight / total)) } }
                    }
                } } }
            }
        } }
    })
}

fn figure(score: f64) -> String {
    Cell::figure(score, None, overview::DIGITS).text
}
