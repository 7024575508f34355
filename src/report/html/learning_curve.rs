//! A sweep's F1 against the share of the training texts that it used.

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::*;

use super::chart::{Axis, Chart, HALF, around, colour, legend};
use super::{Sweep, figure};
use crate::evaluation::{Results, RunResult, spread};
use crate::manifest::{Figure, Matching, Measure, ScoredOn};
use crate::report::wording::{setting, split_name};

const SHARE: &str = "train_share";

/// One panel for each split, and one line for each setting of the sweep's other axes.
pub fn of(sweep: Sweep, results: &Results) -> Result<Option<Markup>> {
    let axes = &sweep[0].axes;
    let line_of = |run: &RunResult| {
        let (settings, others) =
            (run.settings.by_key(), axes.iter().filter(|axis| ![SHARE, "seed"].contains(&axis.as_str())));
        let name = others.map(|axis| format!("{axis} = {}", setting(&settings[axis]))).join(", ");
        if name.is_empty() { run.sweep.clone() } else { name }
    };
    let lines =
        sweep.iter().filter(|_| axes.iter().any(|axis| axis == SHARE)).map(line_of).unique().collect_vec();
    let runs_of = |line: &String| sweep.iter().filter(|run| line_of(run) == *line).collect_vec();
    let mut panels = Vec::new();
    for on in [ScoredOn::Dev].into_iter().chain(results.test_sets()) {
        let points = |line: &String| {
            let runs = runs_of(line)
                .into_iter()
                .sorted_by(|a, b| a.settings.train_share.total_cmp(&b.settings.train_share))
                .collect_vec();
            let shares = runs.chunk_by(|a, b| a.settings.train_share == b.settings.train_share);
            let f1 = Figure::overall(Matching::Strict, Measure::F1);
            shares
                .filter_map(|runs| Some((runs[0].settings.train_share, spread(runs, on, f1)?)))
                .collect_vec()
        };
        let points = lines.iter().map(points).collect_vec();
        let ends =
            points.iter().flatten().flat_map(|(_, f1)| [f1.mean - f1.deviation, f1.mean + f1.deviation]);
        let Some(range) = around(ends) else { continue };
        let x = Axis { title: "Share of the training texts", range: 0.0..1.05, counts: false };
        let mut chart = Chart::new(HALF, x, Axis { title: "Strict F1", range, counts: false })?;
        for (number, (line, points)) in lines.iter().zip(&points).enumerate() {
            let detail = points.iter().map(|(share, f1)| format!("{share}: {}", figure(f1.mean))).join("\n");
            let name =
                if *line == sweep[0].sweep { line.clone() } else { format!("{}: {line}", sweep[0].sweep) };
            let runs = runs_of(line).into_iter().map(|run| &run.name).collect_vec();
            chart.marks(&runs, (&name, &detail), |canvas| {
                let (colour, means) = (colour(number), points.iter().map(|(share, f1)| (*share, f1.mean)));
                canvas.draw_series(LineSeries::new(means.clone(), colour.stroke_width(2)))?;
                canvas.draw_series(means.map(|point| Circle::new(point, 4, colour.filled())))?;
                let ends = points
                    .iter()
                    .map(|(share, f1)| [(*share, f1.mean - f1.deviation), (*share, f1.mean + f1.deviation)]);
                canvas.draw_series(ends.map(|ends| PathElement::new(ends, colour)))?;
                Ok(())
            })?;
        }
        panels.push(html! { figure { h3 { (sweep[0].sweep) ": " (split_name(on)) } (chart.finish()) } });
    }
    Ok((!panels.is_empty()).then(|| html! {
        @if lines.len() > 1 { (legend(lines.iter().map(|name| ('●', name)))) }
        .panels { @for panel in panels { (panel) } }
        @if axes.iter().any(|axis| axis == "seed") { p.note { "Each dot is the mean over seeds, with one standard deviation either side." } }
    }))
}
