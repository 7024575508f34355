//! A sweep's grid as a heat map: its last axis across, and the others down. Seeds are averaged, so are no axis.

use itertools::Itertools;
use maud::{Markup, html};

use super::figure;
use super::rivals::Rival;
use crate::report::table::DASH;
use crate::report::wording::{SEEDS_NOTE, setting};
use crate::store::Plan;

/// A cell of the grid.
struct Cell<'a> {
    rival: &'a Rival<'a>,
    /// Its value on each axis.
    labels: Vec<String>,
    /// The same with paths left whole, which tells apart models whose folders have one name.
    place: Vec<String>,
}

impl<'a> Cell<'a> {
    fn new(rival: &'a Rival<'a>, axes: &[&String], plan: &Plan) -> Self {
        let first = rival.runs[0];
        let planned = plan.runs.iter().find(|run| run.spec.name == first.name);
        let [labels, place] = [&first.settings, planned.map_or(&first.settings, |run| &run.spec.settings)]
            .map(|settings| {
                let settings = settings.by_key();
                axes.iter().map(|axis| settings.get(*axis).map(setting).unwrap_or_default()).collect()
            });
        Self { rival, labels, place }
    }
}

/// `rivals` are those of one sweep.
pub fn heat_map(rivals: &[Rival], plan: &Plan) -> Option<Markup> {
    let first = rivals[0].runs[0];
    let axes = first.axes.iter().filter(|axis| *axis != "seed").collect_vec();
    let (across, down) = axes.split_last()?;
    let last = down.len();
    let cells = rivals.iter().map(|rival| Cell::new(rival, &axes, plan)).collect_vec();
    let (least, most) = rivals.iter().filter_map(Rival::mean).minmax().into_option()?;
    let columns = cells.iter().unique_by(|cell| &cell.place[last]).collect_vec();
    let rows = cells.chunk_by(|a, b| a.place[..last] == b.place[..last]).collect_vec();
    let shown = |Cell { rival, .. }: &Cell| {
        let heat = rival.mean().map(|f1| if most > least { (f1 - least) / (most - least) } else { 0.0 });
        let flag = rival.runs.iter().filter(|run| run.dev.is_none()).find_map(|run| run.flag());
        html! {
            td.dark[heat > Some(0.6)].best[most > least && rival.mean() == Some(most)]
                style=[heat.map(|heat| format!("--heat:{heat:.2}"))] data-of=(rival.name) title=(rival.name) {
                @if heat.is_some() { (rival.shown()) } @else { small { (flag.unwrap_or(DASH)) } }
            }
        }
    };
    Some(html! {
        h3 { (first.sweep) }
        .scroll { table.heat {
            thead {
                tr { @if last > 0 { th colspan=(last) {} } th.group colspan=(columns.len()) { (across) } }
                tr { @for axis in down { th.label { (axis) } } @for column in &columns { th { (column.labels[last]) } } }
            }
            tbody { @for (number, row) in rows.iter().enumerate() { tr {
                // A value is written only where it changes.
                @let above = number.checked_sub(1).map(|above| &rows[above][0].place);
                @for axis in 0..last {
                    th.label { @if above.is_none_or(|above| above[..=axis] != row[0].place[..=axis]) { (row[0].labels[axis]) } }
                }
                @for column in &columns {
                    (row.iter().find(|cell| cell.place[last] == column.place[last]).map_or_else(|| html! { td {} }, shown))
                }
            } } }
        } }
        p.note {
            "Strict F1 on " (if first.dev_is_held_out_fold { "validation folds" } else { "dev" })
            @if rivals.iter().any(|rival| rival.runs.len() > 1) { ", as the mean of each cell's runs" }
            ". The colours span " (figure(least)) " to " (figure(most)) "."
            @if axes.len() < first.axes.len() { " " (SEEDS_NOTE) }
        }
    })
}
