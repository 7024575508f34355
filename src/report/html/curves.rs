//! A sweep's loss and F1 epoch by epoch, with each run's kept checkpoint marked.

use std::ops::Range;

use anyhow::Result;
use itertools::{Itertools, iproduct};
use maud::{Markup, html};
use plotters::prelude::*;

use super::chart::{Axis, COLOURS, Chart, HALF, around, colour, legend, opacity};
use super::{Sweep, figure};
use crate::evaluation::RunResult;
use crate::manifest::Keep;
use crate::report::wording::setting;
use crate::store::EpochRecord;

/// A run that diverged must not flatten the others, so the axis ends at this many typical losses.
const TALLEST: f64 = 3.0;

pub fn of(sweep: Sweep) -> Result<Option<Markup>> {
    let runs = sweep.iter().filter(|run| !run.epochs.is_empty()).collect_vec();
    let peak = |run: &&RunResult| run.train_loss.iter().copied().fold(1e-6, f64::max);
    let peaks = runs.iter().map(peak).sorted_by(f64::total_cmp).collect_vec();
    let Some(&highest) = peaks.last() else { return Ok(None) };
    let top = highest.min(TALLEST * peaks[(peaks.len() - 1) / 2]);
    let keys = colour_keys(&runs);
    let names = keys.iter().unique().collect_vec();
    let epochs = runs.iter().map(|run| run.epochs.len()).fold(1, usize::max) as f64;

    let chart = |title, range: Range<f64>, value: fn(&EpochRecord) -> f64| {
        let x = Axis { title: "Epoch", range: 0.8..epochs + 0.2, counts: true };
        let mut chart = Chart::new(HALF, x, Axis { title, range, counts: false })?;
        let (width, radius) = if runs.len() > 20 { (1, 3) } else { (2, 5) };
        // The dots come after all the lines, or one run's line would take the pointer from another's dot.
        for (is_dot, (run, key)) in iproduct!([false, true], runs.iter().zip(&keys)) {
            let number = names.iter().position(|name| *name == key).unwrap_or_default();
            let colour = colour(number).mix(opacity(runs.len()));
            let points = (1..).map(f64::from).zip(run.epochs.iter().map(value)).collect_vec();
            let kept = run.kept_epoch.and_then(|epoch| points.get(epoch).copied());
            let detail = kept.map(|(epoch, value)| format!("kept epoch {epoch}: {}", figure(value)));
            chart.marks(&[&run.name], (&run.name, &detail.unwrap_or_default()), |canvas| {
                match is_dot {
                    true => {
                        canvas.draw_series(kept.map(|point| Circle::new(point, radius, colour.filled())))?
                    }
                    false => canvas.draw_series(LineSeries::new(points, colour.stroke_width(width)))?,
                };
                Ok(())
            })?;
        }
        anyhow::Ok(chart.finish())
    };
    let f1_range = around(runs.iter().flat_map(|run| &run.epochs).filter_map(|epoch| epoch.strict_f1));
    let scored =
        if sweep[0].dev_is_held_out_fold { "Strict F1 on the validation fold" } else { "Strict F1 on dev" };
    Ok(Some(html! {
        h3 { (sweep[0].sweep) }
        @if names.len() > 1 { (legend(names.iter().map(|name| ('●', name)))) }
        .panels {
            (chart("Training loss", 0.0..top * 1.05, |epoch| epoch.train_loss)?)
            @if let Some(range) = f1_range { (chart(scored, range, |epoch| epoch.score(Keep::StrictF1))?) }
        }
        p.note {
            "A dot marks the checkpoint that was kept."
            @if top < highest { " Losses above the chart are drawn along its top." }
        }
    }))
}

/// What each run's colour stands for. With too few colours for the runs, it is the value of the
/// axis that best tells their scores apart.
fn colour_keys(runs: &[&RunResult]) -> Vec<String> {
    if runs.len() <= COLOURS.len() {
        return runs.iter().map(|run| run.name.clone()).collect();
    }
    let settings = runs.iter().map(|run| run.settings.by_key()).collect_vec();
    let values = |axis: &String| {
        let value = |settings: &serde_json::Map<_, _>| settings.get(axis).map(setting).unwrap_or_default();
        settings.iter().map(|settings| format!("{axis} = {}", value(settings))).collect_vec()
    };
    let spread = |keys: &Vec<String>| {
        let scores = runs.iter().map(|run| run.dev.as_ref().map_or(0.0, |scores| scores.strict.f1));
        let groups = keys.iter().zip(scores).into_group_map().into_values();
        let means = groups.map(|scores| scores.iter().sum::<f64>() / scores.len() as f64);
        means.minmax().into_option().map_or(0.0, |(least, most)| most - least)
    };
    let fitting =
        runs[0].axes.iter().map(values).filter(|keys| keys.iter().unique().count() <= COLOURS.len());
    fitting.max_by(|a, b| spread(a).total_cmp(&spread(b))).unwrap_or_else(|| vec![String::new(); runs.len()])
}
