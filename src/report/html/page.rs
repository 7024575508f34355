//! What the pages share: the frame around their contents, their scripts' data, and the row of figures at the top.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;

/// Tells the browser to fetch nothing at all.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const SHARED_SCRIPT: &str = concat!(include_str!("assets/page.js"), include_str!("assets/sort.js"));

pub fn page(title: &str, body: Markup, script: &'static str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) " - medspan" }
                style { (PreEscaped(include_str!("assets/page.css"))) }
            }
            body { (body) script type="module" { (PreEscaped(SHARED_SCRIPT)) (PreEscaped(script)) } }
        }
    };
    page.into_string() + "\n"
}

/// What the page's script gets as `data`.
pub fn data(value: &impl Serialize) -> Result<Markup> {
    // Only `<` can end a script, and JSON has it nowhere but in strings.
    let json = serde_json::to_string(value)?.replace('<', r"\u003c");
    Ok(html! { script #data type="application/json" { (PreEscaped(json)) } })
}

/// Large figures, each with what it counts.
pub fn facts(facts: &[(String, String)]) -> Markup {
    html! { ul.facts { @for (figure, meaning) in facts { li { b { (figure) } (meaning) } } } }
}
