//! Results as tables, pages and model cards. This layer only renders.
//!
//! The results folder depends on the store alone, and holds no post's text, so it is safe to publish.

mod declared;
mod folder;
mod formats;
mod html;
mod model_card;
mod overview;
mod records;
mod suspects;
mod table;
mod terminal;
mod wording;

use anyhow::Result;
use itertools::Itertools;

use crate::evaluation::Results;
use crate::store::Plan;
pub use folder::ResultsFolder;
pub use html::{error_page, marked_texts};
pub use model_card::model_card;
pub use overview::records;
pub use records::{Record, records_of_scores};
pub use suspects::{SUSPECTS_HEADER, suspects};
pub use terminal::{Compared, comparison_table, scores_table, summary};
pub use wording::time;

/// The files of the results folder, each as its name and contents.
pub fn render(results: &Results, plan: &Plan) -> Result<Vec<(String, Vec<u8>)>> {
    let tables = overview::tables(results);
    let mut files = vec![
        ("results.json".to_owned(), (serde_json::to_string_pretty(results)? + "\n").into_bytes()),
        ("results.md".to_owned(), formats::markdown_page(&results.name, &tables).into_bytes()),
        ("results.csv".to_owned(), overview::csv(results)?),
        ("results.tex".to_owned(), tables.iter().map(formats::latex).join("\n").into_bytes()),
    ];
    let declared: Vec<_> = plan.tables.iter().map(|spec| declared::table(spec, results)).try_collect()?;
    files.push(("report.html".to_owned(), html::report(results, plan, &declared)?.into_bytes()));
    for (spec, table) in plan.tables.iter().zip(declared) {
        files.push((format!("{}.md", spec.name), formats::markdown(&table).into_bytes()));
        files.push((format!("{}.csv", spec.name), formats::csv(&table)?));
        files.push((format!("{}.tex", spec.name), formats::latex(&table).into_bytes()));
    }
    Ok(files)
}
