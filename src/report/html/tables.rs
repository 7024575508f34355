//! A table as HTML, which the page's script sorts and filters.

use itertools::Itertools;
use maud::{Markup, html};

use crate::report::table::{Cell, Table};

/// As many as the style sheet shows at once.
const ROWS_IN_VIEW: usize = 17;

pub fn open(table: &Table) -> Markup {
    html! { @if let Some(caption) = &table.caption { h3 { (caption) } } (contents(table)) }
}

/// Only the caption shows until it is clicked.
pub fn folded(table: &Table) -> Markup {
    html! { details { summary { (table.caption.as_deref().unwrap_or_default()) } (contents(table)) } }
}

fn contents(table: &Table) -> Markup {
    let is_label = |column: usize| column < table.label_columns;
    html! {
        .scroll { table.sortable {
            thead {
                @for row in table.groups() { tr {
                    @for (span, group) in row.iter().dedup_with_count() {
                        th.group[!group.text.is_empty()] colspan=(span) { (group.text) }
                    }
                } }
                tr { @for (column, heading) in table.headings().iter().enumerate() {
                    th.label[is_label(column)] { button { (heading.text) } }
                } }
            }
            tbody { @for row in table.body() {
                tr { @for (column, value) in row.iter().enumerate() { td.label[is_label(column)] { (cell(value)) } } }
                "\n"
            } }
        } }
        @if table.body().len() > ROWS_IN_VIEW { p.note { "The table has " (table.body().len()) " rows, and scrolls." } }
        @for note in table.all_notes() { p.note { (note) } }
    }
}

fn cell(cell: &Cell) -> Markup {
    html! {
        @if cell.is_bold { b { (cell.text) } } @else { (cell.text) }
        @if let Some(deviation) = &cell.deviation { " ± " (deviation) }
        @if let Some(interval) = cell.bracketed() { " " small { (interval) } }
        @if let Some(published) = &cell.published { " " i { "(" (published) ")" } }
    }
}
