//! Results, scores and comparisons as tables for a terminal.

use comfy_table::TableComponent;
use comfy_table::presets::NOTHING;
use itertools::Itertools;

use super::formats::one_line;
use super::overview::{self, DIGITS};
use super::table::{Cell, Scale, Table};
use super::wording::{ONE_TO_ONE_NOTE, matching_name, measure_name};
use crate::evaluation::Results;
use crate::manifest::{Figure, Matching, Measure};
use crate::score::{Comparison, Scores};

/// The scores of every run and ensemble.
pub fn summary(results: &Results) -> String {
    overview::main_tables(results).iter().map(text).join("\n")
}

/// One system's scores and the counts behind them.
pub fn scores_table(scores: &Scores) -> String {
    let labels: &[&str] = if scores.types.is_empty() { &["Match"] } else { &["Type", "Match"] };
    let measures = Measure::ALL.map(|(_, measure)| measure);
    let headings = measures.map(measure_name).into_iter().chain(["TP", "FP", "FN"]);
    let mut table = Table::new(labels, headings.map(|heading| ("", heading)));
    for (label, scores) in
        [("(all)", scores)].into_iter().chain(scores.types.iter().map(|(label, of)| (&**label, of)))
    {
        let one_to_one = scores.one_to_one.map(|_| Matching::OneToOne);
        for matching in [Matching::Strict, Matching::Overlap].into_iter().chain(one_to_one) {
            let figures = measures
                .map(|measure| Cell::score(Some(scores), Figure::overall(matching, measure), Scale::USUAL));
            let counts = matching.of(scores).counts;
            let counts = [counts.true_positives, counts.false_positives, counts.false_negatives];
            let names = [label, matching_name(matching)];
            let cells = figures.into_iter().chain(counts.map(|count| count.to_string().into()));
            table.push(&names[2 - labels.len()..], cells);
        }
    }
    if scores.one_to_one.is_some() {
        table.note(ONE_TO_ONE_NOTE);
    }
    text(&table)
}

/// What `compare` prints. Each pair has A's value and then B's.
#[derive(serde::Serialize)]
pub struct Compared {
    #[serde(flatten)]
    pub comparison: Comparison,
    /// How many seeds the side has, or 1 if it is one system.
    pub samples: [usize; 2],
    pub chosen_on_these_texts: [bool; 2],
}

/// The comparison of the systems named `a` and `b`.
pub fn comparison_table(compared: &Compared, a: &str, b: &str) -> String {
    let Compared { comparison, samples, chosen_on_these_texts } = compared;
    let mut table = Table::new(&["Match"], ["F1 of A", "F1 of B", "A - B", "p"].map(|heading| ("", heading)));
    table.caption = Some(format!("A is {a} and B is {b}, on {} texts", comparison.texts));
    let rows = [Some(comparison.strict), comparison.overlap, comparison.one_to_one];
    for ((_, matching), row) in Matching::ALL.into_iter().zip(rows.into_iter().flatten()) {
        let cells = [
            Cell::figure(row.a, None, DIGITS),
            Cell::figure(row.b, None, DIGITS),
            Cell::figure(row.difference, Some(row.interval), DIGITS),
            Cell::figure(row.p_value, None, 4),
        ];
        table.push(&[matching_name(matching)], cells);
    }
    match samples {
        _ if comparison.overlap.is_none() => {
            table.note("The published figure is taken to be exact, and to be of these same texts. The interval and p allow for the other side's texts and seeds.");
        }
        [1, 1] => {
            table.note("p is two-sided, from a paired permutation test over texts.");
            table.note("It tests these two models, not their settings. For those, compare sets of seeds.");
        }
        [of_a, of_b] => {
            let side = |seeds: usize| {
                if seeds == 1 { "one system".to_owned() } else { format!("the mean of {seeds} seeds") }
            };
            table.note(format!("A is {} and B is {}.", side(*of_a), side(*of_b)));
            table.note(
                "The 95% interval and the two-sided p allow for variation between seeds and between texts.",
            );
        }
    }
    let chosen = ["A", "B"].into_iter().zip(chosen_on_these_texts).filter(|(_, chosen)| **chosen);
    let chosen = chosen.map(|(side, _)| side).join(" and ");
    if !chosen.is_empty() {
        let advice = "Confirm it on test texts that chose nothing.";
        table.note(format!(
            "These texts were used to choose {chosen}, so this comparison is biased. {advice}"
        ));
    }
    text(&table)
}

fn text(table: &Table) -> String {
    let heading = |column: usize| {
        // A group is named once, above its first column.
        let groups = table
            .groups()
            .iter()
            .map(|row| if column > 0 && row[column] == row[column - 1] { "" } else { &row[column].text });
        groups.chain([&*table.headings()[column].text]).map(one_line).join("\n")
    };
    let mut grid = comfy_table::Table::new();
    grid.load_preset(NOTHING).set_style(TableComponent::HeaderLines, '-');
    grid.set_header((0..table.width()).map(heading));
    grid.add_rows(table.body().iter().map(|row| row.iter().map(|cell| cell.shown(one_line))));
    for column in grid.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let caption = table.caption.as_deref().map(one_line);
    let lines = caption.into_iter().chain([grid.trim_fmt()]).chain(table.all_notes().map(one_line));
    lines.map(|line| line + "\n").collect()
}
