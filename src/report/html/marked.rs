//! Texts with their mentions marked, as a piece of HTML for a notebook.

use maud::{Markup, html};

use crate::corpus::{CharSpan, Mention, texts_of};

/// Notebooks would otherwise set whatever lies between two dollar signs as mathematics.
const NO_MATHEMATICS: &str = "tex2jax_ignore mathjax_ignore";
const TEXT_STYLE: &str = "white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.8; margin: 0.4em 0";
const MARK_STYLE: &str = "background: #ffe08a; color: #000; padding: 0.1em 0.25em; border-radius: 0.25em";
const LABEL_STYLE: &str = "font-size: 0.7em; font-weight: bold; margin-left: 0.4em; user-select: none";

/// A text, and its mentions with any confidences.
pub type MarkedText = (String, Vec<(Mention, Option<f32>)>);

/// `texts` are the first of `total`.
pub fn marked_texts(texts: &[MarkedText], total: usize) -> String {
    let markup = html! {
        div class=(NO_MATHEMATICS) {
            @for (text, mentions) in texts { div dir="auto" style=(TEXT_STYLE) { (marked(text, mentions)) } }
            @if total > texts.len() { em { "The first " (texts.len()) " of " (total) " texts" } }
        }
    };
    markup.into_string()
}

/// Where mentions overlap, the later one marks only what is left of it.
fn marked(text: &str, mentions: &[(Mention, Option<f32>)]) -> Markup {
    let mut mentions = Vec::from_iter(mentions);
    mentions.sort_by_key(|(mention, _)| mention.span);
    let (length, mut cuts) = (text.chars().count() as u32, vec![0]);
    for edge in
        mentions.iter().flat_map(|(mention, _)| [mention.span.start, mention.span.end]).chain([length])
    {
        cuts.push(edge.clamp(cuts[cuts.len() - 1], length));
    }
    let spans = cuts.windows(2).map(|ends| CharSpan { start: ends[0], end: ends[1] });
    let parts = texts_of(text, spans).expect("the cuts are in order, and inside the text");
    html! {
        (parts[0])
        @for ((mention, confidence), parts) in mentions.into_iter().zip(parts[1..].chunks(2)) {
            mark style=(MARK_STYLE) title=[confidence.map(|confidence| format!("confidence {confidence:.2}"))] {
                (parts[0]) span style=(LABEL_STYLE) { (mention.label) }
            }
            (parts[1])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mentions_leave_the_text_whole_and_as_text() {
        let mention = |start, end| (Mention { span: CharSpan { start, end }, label: "<i>".into() }, None);
        let mentions = vec![mention(7, 99), mention(2, 5), mention(4, 6)];
        let html = marked_texts(&[("😩 <b> & zinc".to_owned(), mentions)], 1);
        let bare = regex::Regex::new("<span[^>]*>&lt;i&gt;</span>|</?div[^>]*>| style=\"[^\"]*\"").unwrap();
        let expected = "😩 <mark>&lt;b&gt;</mark><mark> </mark>&amp;<mark> zinc</mark>";
        assert_eq!(bare.replace_all(&html, ""), expected);
    }
}
