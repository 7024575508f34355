//! A sweep's grid as a heat map: its last axis across, and the others down.

use itertools::Itertools;
use maud::{Markup, html};

use super::{Sweep, figure};
use crate::evaluation::RunResult;
use crate::report::table::DASH;
use crate::report::wording::setting;
use crate::store::Plan;

/// A cell of the grid: one run, or its folds or bootstraps.
struct Cell<'a> {
    runs: &'a [RunResult],
    /// Its value on each axis.
    labels: Vec<String>,
    /// The same with paths left whole, which tells apart models whose folders have one name.
    place: Vec<String>,
    /// The mean of its runs', once all have finished.
    f1: Option<f64>,
}

impl<'a> Cell<'a> {
    fn new(runs: &'a [RunResult], plan: &Plan) -> Self {
        let first = &runs[0];
        let planned = plan.runs.iter().find(|run| run.spec.name == first.name);
        let [labels, place] = [&first.settings, planned.map_or(&first.settings, |run| &run.spec.settings)]
            .map(|settings| {
                let settings = settings.by_key();
                first.axes.iter().map(|axis| settings.get(axis).map(setting).unwrap_or_default()).collect()
            });
        let total: Option<f64> = runs.iter().map(|run| Some(run.dev.as_ref()?.strict.f1)).sum();
        Self { runs, labels, place, f1: total.map(|total| total / runs.len() as f64) }
    }
}

pub fn heat_map(sweep: Sweep, plan: &Plan) -> Option<Markup> {
    let (across, down) = sweep[0].axes.split_last()?;
    let last = down.len();
    let cells = sweep.chunk_by(|a, b| a.cell == b.cell).map(|runs| Cell::new(runs, plan)).collect_vec();
    let (least, most) = cells.iter().filter_map(|cell| cell.f1).minmax().into_option()?;
    let columns = cells.iter().unique_by(|cell| &cell.place[last]).collect_vec();
    let rows = cells.chunk_by(|a, b| a.place[..last] == b.place[..last]).collect_vec();
    let shown = |cell: &Cell| {
        let heat = cell.f1.map(|f1| if most > least { (f1 - least) / (most - least) } else { 0.0 });
        html! {
            td.dark[heat > Some(0.6)].best[most > least && cell.f1 == Some(most)]
                style=[heat.map(|heat| format!("--heat:{heat:.2}"))] data-name=(cell.runs[0].cell) title=(cell.runs[0].cell) {
                @match cell.f1 {
                    Some(f1) => (figure(f1)),
                    None => small { (cell.runs.iter().filter(|run| run.dev.is_none()).find_map(RunResult::flag).unwrap_or(DASH)) },
                }
            }
        }
    };
    Some(html! {
        h3 { (sweep[0].sweep) }
        .scroll.tall { table.heat {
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
            "Strict F1 on " (if sweep[0].dev_is_held_out_fold { "validation folds" } else { "dev" })
            @if cells.len() < sweep.len() { ", as the mean of each cell's runs" }
            ". The colours span " (figure(least)) " to " (figure(most)) "."
        }
    })
}
