//! A table as Markdown, CSV and LaTeX. In each, whatever the user wrote stays plain text.

use anyhow::Result;
use itertools::Itertools;

use super::table::{Cell, DASH, Table};

pub fn markdown_page(title: &str, tables: &[Table]) -> String {
    format!("# {}\n\n{}", markdown_text(title), tables.iter().map(markdown).join("\n"))
}

/// A GitHub-flavoured table, with its columns aligned so that it also reads well unrendered.
pub fn markdown(table: &Table) -> String {
    let headings = table.flat_headings().iter().map(|heading| markdown_text(heading)).collect_vec();
    let body = table.body().iter().map(|row| {
        row.iter().map(|cell| cell.styled(markdown_text, |best| format!("**{best}**"), "±")).collect_vec()
    });
    let mut rows = [headings].into_iter().chain(body).collect_vec();
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths = (0..table.width()).map(width_of).collect_vec();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let padded = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.chars().count());
    let lines = rows
        .iter()
        .map(|row| format!("| {} |\n", row.iter().zip(&widths).map(padded).format(" | ")))
        .join("");
    let caption = table.caption.iter().map(|caption| format!("## {}\n", markdown_text(caption)));
    caption.chain([lines]).chain(table.all_notes().map(|note| markdown_paragraph(note) + "\n")).join("\n")
}

fn markdown_text(text: &str) -> String {
    let characters = one_line(text).chars().collect_vec();
    let mut escaped = String::new();
    for (position, &character) in characters.iter().enumerate() {
        let in_word = |at: usize| characters.get(at).is_some_and(|neighbour| neighbour.is_alphanumeric());
        // Between two letters or digits an underscore is no emphasis, and run names are full of those.
        let emphasis = character == '_' && !(in_word(position.wrapping_sub(1)) && in_word(position + 1));
        if emphasis || "\\`*[]<>|&~$#".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// At the start of a line, `-`, `+` and `1.` are markup too.
fn markdown_paragraph(text: &str) -> String {
    let mut text = markdown_text(one_line(text).trim());
    let after_digits = text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len());
    if text[after_digits..].starts_with(['-', '+', '.', ')']) {
        text.insert(after_digits, '\\');
    }
    text
}

/// One value to a cell: deviations, intervals and published figures get columns of their own.
pub fn csv(table: &Table) -> Result<Vec<u8>> {
    type Part = (&'static str, fn(&Cell) -> Option<&String>);
    let parts: [Part; 5] = [
        ("", |cell| Some(&cell.text)),
        (" deviation", |cell| cell.deviation.as_ref()),
        (" low", |cell| cell.interval.as_ref().map(|[low, _]| low)),
        (" high", |cell| cell.interval.as_ref().map(|[_, high]| high)),
        (" published", |cell| cell.published.as_ref()),
    ];
    let mut rows = vec![Vec::new(); 1 + table.body().len()];
    for ((column, heading), (suffix, part)) in
        table.flat_headings().iter().enumerate().cartesian_product(parts)
    {
        let values = table.body().iter().map(|row| part(&row[column]).cloned()).collect_vec();
        if values.iter().any(Option::is_some) {
            let values = [Some(format!("{heading}{suffix}"))].into_iter().chain(values);
            rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value.unwrap_or_default()));
        }
    }
    csv_of(rows)
}

pub fn csv_of(rows: Vec<Vec<String>>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|field| csv_text(field)))?;
    }
    Ok(writer.into_inner()?)
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
fn csv_text(text: &str) -> String {
    let text = one_line(text);
    if text != DASH && text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

pub const LATEX_HEADER: &str = r"% Needs \usepackage{booktabs}";

/// A float to `\input` into a document that loads booktabs.
pub fn latex(table: &Table) -> String {
    let columns = "l".repeat(table.label_columns) + &"c".repeat(table.width() - table.label_columns);
    let mut lines = vec![LATEX_HEADER.to_owned(), r"\begin{table*}".to_owned()];
    lines.push(r"\centering\footnotesize\setlength{\tabcolsep}{4pt}".to_owned());
    let caption = table.latex_caption.clone().or(table.caption.as_deref().map(latex_text));
    lines.extend(caption.map(|caption| format!(r"\caption{{{caption}}}")));
    lines.extend([format!(r"\begin{{tabular}}{{{columns}}}"), r"\toprule".to_owned()]);
    lines.extend(table.groups().iter().map(|row| latex_groups(row, table.label_columns)));
    lines.extend([latex_row(table.headings()), r"\midrule".to_owned()]);
    lines.extend(table.body().iter().map(|row| latex_row(row)));
    lines.extend([r"\bottomrule", r"\end{tabular}\par\smallskip\raggedright"].map(String::from));
    lines.extend(table.all_notes().map(|note| latex_text(note) + r"\par"));
    lines.push("\\end{table*}\n".to_owned());
    lines.join("\n")
}

/// A page is narrow, so intervals go on a line of their own, beneath their scores.
fn latex_row(row: &[Cell]) -> String {
    let mut scores = row.iter().map(|cell| {
        Cell { interval: None, ..cell.clone() }.styled(
            latex_text,
            |best| format!(r"\textbf{{{best}}}"),
            r"$\pm$",
        )
    });
    let mut lines = format!(r"{} \\", scores.join(" & "));
    if row.iter().any(|cell| cell.interval.is_some()) {
        let mut intervals = row.iter().map(|cell| cell.bracketed().unwrap_or_default());
        lines += &format!("\n{} \\\\", intervals.join(" & "));
    }
    lines
}

/// A row of headings with equal neighbours joined, and the rules beneath them.
fn latex_groups(row: &[Cell], label_columns: usize) -> String {
    let (labels, groups) = row.split_at(label_columns);
    let mut cells = labels.iter().map(|label| latex_text(&label.text)).collect_vec();
    let (mut rules, mut covered) = (String::new(), label_columns);
    for (span, group) in groups.iter().dedup_with_count() {
        cells.push(format!(r"\multicolumn{{{span}}}{{c}}{{{}}}", latex_text(&group.text)));
        if !group.text.is_empty() {
            rules += &format!(r" \cmidrule(lr){{{}-{}}}", covered + 1, covered + span);
        }
        covered += span;
    }
    format!(r"{} \\{rules}", cells.join(" & "))
}

fn latex_text(text: &str) -> String {
    if text == DASH {
        return "--".to_owned();
    }
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            // At the start of a row, `\\` would take these as its own argument.
            '[' | ']' | '*' => escaped.extend(['{', character, '}']),
            '-' if escaped.ends_with('-') => escaped.push_str("{}-"),
            '\\' => escaped.push_str(r"\textbackslash{}"),
            '~' => escaped.push_str(r"\textasciitilde{}"),
            '^' => escaped.push_str(r"\textasciicircum{}"),
            '`' => escaped.push_str(r"\textasciigrave{}"),
            '<' => escaped.push_str(r"\textless{}"),
            '>' => escaped.push_str(r"\textgreater{}"),
            '±' => escaped.push_str(r"$\pm$"),
            '|' => escaped.push_str(r"\textbar{}"),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Line breaks would end a row, and other control characters can drive a terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
