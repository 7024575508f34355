//! Chooses among several people's annotations of one text.

use itertools::Itertools;

use crate::corpus::document::Mention;
use crate::corpus::options::{ReadOptions, how_to_set};
use crate::diagnostic::Diagnostic;

#[derive(Debug, Default)]
pub struct Annotation {
    pub annotator: String,
    /// Parts with the same annotator and id are one annotation.
    pub id: String,
    pub is_ground_truth: bool,
    pub mentions: Vec<Mention>,
}

/// The mentions of the annotator whom the options prefer, or else of the ground truth, or else of all if they agree.
pub fn choose(parts: Vec<Annotation>, options: &ReadOptions) -> Result<Vec<Mention>, Diagnostic> {
    let rank = |part: &Annotation| {
        let listed = options.annotators.iter().position(|name| name.to_string() == part.annotator);
        (listed.unwrap_or(usize::MAX), !part.is_ground_truth)
    };
    let best = parts.into_iter().min_set_by_key(rank);
    let annotators =
        best.iter().map(|part| part.annotator.escape_debug().to_string()).unique().take(10).collect_vec();
    let whole = best.into_iter().map(|part| ((part.annotator, part.id), part.mentions)).into_group_map();
    let mut versions =
        whole.into_values().map(|parts| parts.into_iter().flatten().sorted().dedup().collect_vec());
    versions.all_equal_value().map_err(|_| match &annotators[..] {
        [_] => Diagnostic::new("the text has several annotations that disagree, and no second annotator")
            .help("delete the wrong ones, or mark one as the ground truth"),
        _ => Diagnostic::new(format!("the annotators {} disagree on the text", annotators.join(", "))).help(
            format!(
                "to say whose annotation counts, in order of preference, {}",
                how_to_set("annotators", &annotators.join(","))
            ),
        ),
    })
}
