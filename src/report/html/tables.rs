//! A table as HTML, which the page's script sorts and filters.

use itertools::Itertools;
use maud::{Markup, html};

use crate::report::table::{Cell, Table};

pub fn open(table: &Table) -> Markup {
    html! { @if let Some(caption) = &table.caption { h3 { (caption) } } (contents(table)) }
}

/// Only the caption shows until it is clicked.
pub fn folded(table: &Table) -> Markup {
    html! { details { summary { (table.caption.as_deref().unwrap_or_default()) } (contents(table)) } }
}

fn contents(table: &Table) -> Markup {
    let is_label = |column: usize| column < table.label_columns;
    let subject =
        |at: usize, of_column: bool| table.subjects.get(&at).filter(|_| table.is_transposed == of_column);
    html! {
        .scroll { table.sortable {
            thead {
                @for row in table.groups() { tr {
                    @for (span, group) in row.iter().dedup_with_count() {
                        th.group[!group.text.is_empty()] colspan=(span) { (group.text) }
                    }
                } }
                tr { @for (column, heading) in table.headings().iter().enumerate() {
                    th.label[is_label(column)] data-of=[subject(column, true)] { button { (heading.text) } }
                } }
            }
            tbody { @for (number, row) in (table.heading_rows..).zip(table.body()) {
                tr data-of=[subject(number, false)] { @for (column, value) in row.iter().enumerate() {
                    td.label[is_label(column)] data-of=[subject(column, true)] { (cell(value)) }
                } }
                "\n"
            } }
        } }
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
