//! Which ranks trained which runs, and when.

use anyhow::Result;
use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{Axis, Chart, INK, colour, legend};
use crate::evaluation::{Results, RunResult};
use crate::report::wording::{date, time};
use crate::store::Stint;

/// Longer pauses are cut out, or jobs that ran days apart would be slivers.
const LONGEST_PAUSE: f64 = 60.0;
const WIDTH: u32 = 1140;
/// A generous width of one letter of a bar's label, in pixels.
const LETTER: f64 = 7.0;

struct Bar<'a> {
    run: &'a RunResult,
    stint: &'a Stint,
    /// Seconds along the axis.
    from: f64,
    follows_cut: bool,
}

fn bars(results: &Results) -> Vec<Bar<'_>> {
    let runs = results.runs.iter().unique_by(|run| &run.id);
    let stints = runs.flat_map(|run| run.stints.iter().map(move |stint| (run, stint)));
    let (mut skipped, mut busy_until) = (0.0, 0.0_f64);
    let mut bars = Vec::new();
    for (run, stint) in stints.sorted_by(|a, b| a.1.started.total_cmp(&b.1.started)) {
        let pause = stint.started - busy_until;
        let follows_cut = !bars.is_empty() && pause > LONGEST_PAUSE;
        if bars.is_empty() || follows_cut {
            skipped += pause;
        }
        busy_until = busy_until.max(stint.started + stint.seconds);
        bars.push(Bar { run, stint, from: stint.started - skipped, follows_cut });
    }
    bars
}

pub fn of(results: &Results) -> Result<Option<Markup>> {
    let bars = bars(results);
    let Some(ranks) = bars.iter().flat_map(|bar| &bar.stint.ranks).max().map(|last| last + 1) else {
        return Ok(None);
    };
    let seconds = bars.iter().map(|bar| bar.from + bar.stint.seconds).fold(1e-3, f64::max);
    let (title, unit) = [("Hours", 3600.0), ("Minutes", 60.0)]
        .into_iter()
        .find(|(_, unit)| seconds > 3.0 * unit)
        .unwrap_or(("Seconds", 1.0));
    let lane = (480 / ranks as u32).clamp(2, 40);
    let (bottom, top) = (-0.5, ranks as f64 - 0.5);
    let mut chart = Chart::new(
        (WIDTH, 60 + lane * ranks as u32),
        Axis { title, range: 0.0..seconds / unit, counts: false },
        Axis { title: "Rank", range: bottom..top, counts: true },
    )?;
    let sweeps = results.runs.iter().map(|run| &run.sweep).dedup().collect_vec();
    for Bar { run, stint, from, .. } in &bars {
        let (left, right) = (from / unit, (from + stint.seconds) / unit);
        let fill = colour(sweeps.iter().position(|sweep| **sweep == run.sweep).unwrap_or_default());
        let room = stint.seconds / seconds * f64::from(WIDTH - 80);
        let is_labelled = lane >= 18 && room > LETTER * (run.name.chars().count() + 1) as f64;
        let detail = format!("{} on {}, from {}", time(stint.seconds), stint.device, date(stint.started));
        let sharing = results.runs.iter().filter(|other| other.id == run.id).map(|other| &other.name);
        chart.marks(&sharing.collect_vec(), (&run.name, &detail), |canvas| {
            for rank in stint.ranks.iter().map(|&rank| rank as f64) {
                let corners = [(left, rank + 0.4), (right, rank - 0.4)];
                canvas.draw_series(
                    [fill.mix(0.35).filled(), fill.into()].map(|style| Rectangle::new(corners, style)),
                )?;
                let font = TextStyle::from(("sans-serif", 14)).pos(Pos::new(HPos::Center, VPos::Center));
                canvas.draw_series(
                    is_labelled.then(|| Text::new(run.name.clone(), ((left + right) / 2.0, rank), font)),
                )?;
            }
            Ok(())
        })?;
    }
    let cuts = bars.iter().filter(|bar| bar.follows_cut).map(|bar| bar.from / unit).collect_vec();
    chart.backdrop(|canvas| {
        canvas.draw_series(
            cuts.iter().map(|&at| PathElement::new([(at, bottom), (at, top)], INK.stroke_width(3))),
        )?;
        Ok(())
    })?;
    Ok(Some(html! {
        (legend(sweeps.iter().map(|sweep| ('■', sweep))))
        .scroll { (chart.finish()) }
        p.note {
            "When each finished run trained, from " (date(bars[0].stint.started)) "."
            @if !cuts.is_empty() { " A thick line stands for a pause of over a minute, which is left out." }
        }
    }))
}
