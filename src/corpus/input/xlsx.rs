//! The rows of one sheet of an Excel workbook.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use itertools::Itertools;

use super::background::{self, Items, damaged};
use super::cells::{Cells, MOST_CELLS, too_many_cells};
use super::header::{Header, no_header};
use super::lines::{HEAD_LINES, MOST_LINE_BYTES, too_long};
use super::rows::{Row, Rows, Table};
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::diagnostic::{Diagnostic, Location};

type Workbook = Xlsx<BufReader<File>>;

/// A spreadsheet keeps 15 digits of a number.
const ROUNDED: f64 = 1e15;

/// `None` for an empty sheet.
pub fn open(path: &Path, file: File, options: &ReadOptions) -> Result<Option<Table>, Diagnostic> {
    let owned = options.clone();
    let mut rows = background::items(path, move |path, sender| {
        let mut workbook = Xlsx::new(BufReader::new(file)).map_err(|_| {
            Diagnostic::new(format!("{} is not a whole .xlsx workbook", path.display()))
                .help("unpack a zip archive, and save any other spreadsheet as .xlsx or \"CSV UTF-8\"")
        })?;
        let sheet = choose_sheet(path, &mut workbook, &owned)?;
        sheet_rows(path, &mut workbook, &sheet)?.try_for_each(|row| sender.send(Ok(row?)))
    })?;
    let head: Vec<_> = rows.by_ref().take(HEAD_LINES).try_collect()?;
    let Some(header) = find_header(&head, options) else {
        return if head.is_empty() { Ok(None) } else { Err(no_header(path, options)) };
    };
    let location = Location::line(path, head[header.row].0);
    let rows = Box::new(head.into_iter().skip(header.row + 1).map(Ok).chain(rows));
    let sheet = Sheet { rows, header: header.clone(), location: location.clone() };
    Ok(Some(Table { header, location, rows: Box::new(sheet) }))
}

fn find_header(head: &[(u64, Cells)], options: &ReadOptions) -> Option<Header> {
    let headers = head
        .iter()
        .enumerate()
        .filter_map(|(row, (_, names))| Header::new(row, names.clone(), false, options));
    headers.min_by_key(Header::rank)
}

/// The sheet that the options name, or else the only visible one with a header.
fn choose_sheet(path: &Path, workbook: &mut Workbook, options: &ReadOptions) -> Result<String, Diagnostic> {
    let sheets = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet)
        .cloned()
        .collect_vec();
    if let Some(name) = &options.sheet {
        let problem = || Diagnostic::new(format!("{} has no sheet named `{name}`", path.display()));
        let names = sheets.iter().map(|sheet| sheet.name.as_str());
        return names
            .clone()
            .contains(name.as_str())
            .then(|| name.clone())
            .ok_or_else(|| problem().suggest(name, names));
    }
    let mut with_header = Vec::new();
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let head: Vec<_> = sheet_rows(path, workbook, &sheet.name)?.take(HEAD_LINES).try_collect()?;
        with_header.extend(find_header(&head, options).map(|_| &sheet.name));
    }
    match with_header[..] {
        [] => Err(no_header(path, options)),
        [only] => Ok(only.clone()),
        _ => {
            let names = with_header.iter().join("`, `");
            let problem =
                Diagnostic::new(format!("{} has several sheets with texts: `{names}`", path.display()));
            Err(problem.help(format!("to choose one, {}", how_to_set("sheet", "NAME"))))
        }
    }
}

/// Each row with its number. One blank row stands for any run of rows that the file leaves out.
fn sheet_rows<'a>(
    path: &'a Path,
    workbook: &'a mut Workbook,
    sheet: &str,
) -> Result<impl Iterator<Item = Result<(u64, Cells), Diagnostic>> + use<'a>, Diagnostic> {
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(|_| damaged(path))?;
    let all = std::iter::from_fn(move || reader.next_cell().transpose());
    let filled = all.filter(|cell| !cell.as_ref().is_ok_and(|cell| *cell.get_value() == DataRef::Empty));
    let (mut filled, mut number) = (filled.peekable(), 0);
    Ok(std::iter::from_fn(move || {
        let Ok(first) = filled.peek()? else { return Some(Err(damaged(path))) };
        let (row, mut cells) = (first.get_position().0, Cells::default());
        if std::mem::replace(&mut number, u64::from(row)) < u64::from(row) {
            return Some(Ok((number, cells)));
        }
        number += 1;
        while let Some(Ok(cell)) =
            filled.next_if(|cell| cell.as_ref().is_ok_and(|cell| cell.get_position().0 == row))
        {
            let column = cell.get_position().1 as usize;
            if column >= MOST_CELLS || cells.bytes() > MOST_LINE_BYTES {
                let problem = if column >= MOST_CELLS { too_many_cells() } else { too_long("the row") };
                return Some(Err(problem.at(Location::line(path, number))));
            } else if column < cells.count() {
                return Some(Err(damaged(path)));
            }
            (cells.count()..column).for_each(|_| cells.push(""));
            cells.push(&shown(cell.get_value()));
        }
        Some(Ok((number, cells)))
    }))
}

fn shown(cell: &DataRef) -> String {
    match cell {
        DataRef::Float(number) if number.abs() >= ROUNDED => format!("{number:E}"),
        DataRef::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => calamine::Data::from(other.clone()).to_string(),
    }
}

struct Sheet {
    rows: Items<(u64, Cells)>,
    header: Header,
    location: Location,
}

impl Rows for Sheet {
    fn next(&mut self, cells: &mut Cells) -> Result<Option<Row>, Diagnostic> {
        let next =
            self.rows.find(|row| !row.as_ref().is_ok_and(|(_, cells)| self.header.is_repeated_by(cells)));
        let Some((line, row)) = next.transpose()? else { return Ok(None) };
        *cells = row;
        let id = self.header.columns.id.map_or("", |column| cells.get(column));
        if id.parse().is_ok_and(|number: f64| number >= ROUNDED && format!("{number:E}") == id) {
            let problem =
                Diagnostic::new("the id is a number too large for a spreadsheet to keep all its digits");
            return Err(problem
                .at(Location { line, ..self.location.clone() })
                .help("import that column as text"));
        }
        Ok(Some(Row { line, is_blank: cells.is_blank(), note: None }))
    }
}
