//! A table's names for runs keep working when an axis is narrowed to one value, and so leaves their names.

use super::TableSpec;
use super::grid::{Cell, NamePart};

/// What a name from a wider grid stands for now.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Alias {
    /// The run, or the cell without its seed, of this name.
    Of(String),
    /// A value that the narrowed axis no longer has.
    NarrowedAway,
}

/// Points each row of `table` that is not among the known `rows` at what it stands for, if anything.
pub fn resolve(table: &mut TableSpec, cells: &[Cell], rows: &[String]) {
    let is_row = |name: &str| rows.iter().any(|row| row == name);
    for row in &mut table.rows {
        match row.of.as_deref().filter(|of| !is_row(of)).and_then(|of| find(of, cells, is_row)) {
            Some(Alias::Of(name)) => {
                let mut labels = Vec::from_iter(row.of.replace(name));
                labels.resize(table.labels.len(), String::new());
                row.labels.get_or_insert(labels);
            }
            Some(Alias::NarrowedAway) => row.is_narrowed_away = true,
            None => {}
        }
    }
}

fn find(name: &str, cells: &[Cell], is_row: impl Fn(&str) -> bool) -> Option<Alias> {
    let of_cell = |cell: &Cell| {
        let sweep = &cell.runs[0].sweep;
        matched(name.strip_prefix(sweep)?, &cell.parts, sweep.clone(), &is_row)
    };
    cells.iter().filter_map(of_cell).min()
}

/// Matches the `rest` of a name against `parts`, while building the name that it has `now`.
fn matched(rest: &str, parts: &[NamePart], now: String, is_row: &impl Fn(&str) -> bool) -> Option<Alias> {
    let Some((part, later)) = parts.split_first() else {
        // What is left names a fold or a bootstrap.
        return Some(now + rest).filter(|name| is_row(name)).map(Alias::Of);
    };
    let after = |start: &str| rest.strip_prefix('-')?.strip_prefix(start);
    let own = part.spellings.iter().filter_map(|spelling| {
        let now = if part.is_axis { format!("{now}-{spelling}") } else { now.clone() };
        matched(after(spelling).filter(|rest| rest.is_empty() || rest.starts_with('-'))?, later, now, is_row)
    });
    let left_out =
        (!part.is_axis || part.prefix == "seed").then(|| matched(rest, later, now.clone(), is_row));
    let other = after(&part.prefix).filter(|_| part.is_narrowed).and_then(|value| {
        let mut ends =
            value.match_indices('-').map(|(end, _)| end).chain([value.len()]).filter(|&end| end > 0);
        ends.find_map(|end| matched(&value[end..], later, now.clone(), is_row)).map(|_| Alias::NarrowedAway)
    });
    own.chain(left_out.flatten()).chain(other).min()
}
