//! Every run's and ensemble's precision against its recall.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::*;

use super::chart::{Axis, COLOURS, Chart, FONT, HALF, INK, around, colour, legend, opacity};
use super::figure;
use crate::evaluation::Results;
use crate::manifest::ScoredOn;
use crate::score::Score;

struct Point<'a> {
    name: &'a str,
    is_ensemble: bool,
    colour: RGBColor,
    score: Score,
}

pub fn of(results: &Results) -> Result<Option<Markup>> {
    let sweeps = results.runs.iter().map(|run| &run.sweep).dedup().collect_vec();
    // Ensembles are named in the legend if there are colours enough.
    let named =
        if sweeps.len() + results.ensembles.len() <= COLOURS.len() { &*results.ensembles } else { &[] };
    let points = |splits: &[ScoredOn]| {
        let runs = results.runs.iter().filter_map(|run| {
            let score = splits.iter().find_map(|&on| run.scores(on))?.strict;
            let colour = colour(sweeps.iter().position(|sweep| **sweep == run.sweep)?);
            Some(Point { name: &run.name, is_ensemble: false, colour, score })
        });
        let ensembles = results.ensembles.iter().zip(sweeps.len()..).filter_map(|(ensemble, number)| {
            let score = splits.iter().find_map(|&on| ensemble.scores(on))?.strict;
            let colour = if named.is_empty() { INK } else { colour(number) };
            Some(Point { name: &ensemble.name, is_ensemble: true, colour, score })
        });
        runs.chain(ensembles).collect_vec()
    };
    let tests = results
        .test_sets()
        .map(|on| (if on.key() == "test" { "Test texts" } else { on.key() }, points(&[on])));
    let panels = [("Validation texts", points(&[ScoredOn::Dev, ScoredOn::OutOfFold]))]
        .into_iter()
        .chain(tests)
        .collect_vec();
    // All panels have the same axes.
    let figures = panels
        .iter()
        .flat_map(|(_, points)| points)
        .flat_map(|point| [point.score.precision, point.score.recall]);
    let Some(range) = around(figures) else { return Ok(None) };
    Ok(Some(html! {
        (legend(sweeps.iter().map(|&sweep| ('●', sweep)).chain(named.iter().map(|ensemble| ('▲', &ensemble.name)))))
        .panels { @for (title, points) in panels.iter().filter(|(_, points)| !points.is_empty()) {
            figure { h3 { (title) } (chart(points, range.clone())?) }
        } }
        p.note { "Strict matching. Dots are runs and triangles are ensembles. F1 is the same all along a grey curve." }
    }))
}

fn chart(points: &[Point], Range { start: low, end: high }: Range<f64>) -> Result<Markup> {
    let axis = |title| Axis { title, range: low..high, counts: false };
    let mut chart = Chart::new(HALF, axis("Recall"), axis("Precision"))?;
    chart.backdrop(|canvas| {
        for f1 in (1..10).map(|tenth| f64::from(tenth) / 10.0).filter(|&f1| low < f1 && f1 < high) {
            // F1 treats precision and recall alike, so either follows from the other in one way.
            let other = |known: f64| f1 * known / (2.0 * known - f1);
            let first = other(high).max(low);
            let last = other(first).min(high);
            // Even steps in the ratio of the two follow the bend, and give a smooth curve.
            let ratios = (-12..=12).map(|step| (last / first).powf(f64::from(step) / 12.0));
            let curve = ratios.map(|ratio| (f1 * (1.0 + ratio) / 2.0, f1 * (1.0 + 1.0 / ratio) / 2.0));
            canvas.draw_series(LineSeries::new(curve, INK.mix(0.25)))?;
            let label = Text::new(format!("F1 {f1}"), (-38, -14), FONT.into_font().color(&INK.mix(0.6)));
            canvas.draw_series([EmptyElement::at((last, first)) + label])?;
        }
        Ok(())
    })?;
    for Point { name, is_ensemble, colour, score } in points {
        let (at, [precision, recall, f1]) =
            ((score.recall, score.precision), [score.precision, score.recall, score.f1].map(figure));
        let detail = format!("precision {precision}, recall {recall}, F1 {f1}");
        chart.marks(&[name], (name, &detail), |canvas| {
            match is_ensemble {
                true => canvas.draw_series([TriangleMarker::new(at, 9, colour)])?,
                false => {
                    canvas.draw_series([Circle::new(at, 5, colour.mix(opacity(points.len())).filled())])?
                }
            };
            Ok(())
        })?;
    }
    Ok(chart.finish())
}
