//! What a classifier's outputs mean.

use anyhow::{Result, ensure};

use crate::text::{Decoder, Tag, TagSet};

/// The tag that each output of a classifier stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub tags: TagSet,
    pub(super) outputs: Vec<Tag>,
    pub(super) decoder: Decoder,
}

impl Head {
    /// A head of medspan's own, with one output for each tag, in order.
    pub fn of(tags: &TagSet) -> Self {
        Self {
            tags: tags.clone(),
            outputs: (0..tags.count() as u16).map(Tag).collect(),
            decoder: Decoder::default(),
        }
    }

    pub fn with(self, decoder: Decoder) -> Self {
        Self { decoder, ..self }
    }

    /// Reads output names in the IOB, BIOES or BILOU schemes. A bare label is an I.
    pub fn from_names(names: &[String]) -> Result<Self> {
        ensure!(
            names.iter().any(|name| name == "O"),
            "none of its tags is `O`; name them in id2label in its config.json"
        );
        ensure!(names.len() <= TagSet::MOST_LABELS * 2 + 1, "it has over {} labels", TagSet::MOST_LABELS);
        let parsed = names.iter().map(|name| match name.split_at_checked(2) {
            _ if name == "O" => None,
            Some(("B-" | "S-" | "U-", label)) => Some((Tag::begin as fn(usize) -> Tag, label)),
            Some(("I-" | "E-" | "L-", label)) => Some((Tag::inside as _, label)),
            _ => Some((Tag::inside as _, name.as_str())),
        });
        let tags = TagSet::new(parsed.clone().flatten().map(|(_, label)| label));
        let position = |label: &str| tags.labels().partition_point(|known| known.as_str() < label);
        let outputs =
            parsed.map(|name| name.map_or(Tag::OUTSIDE, |(tag, label)| tag(position(label)))).collect();
        Ok(Self { tags, outputs, decoder: Decoder::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(names: &str) -> Result<Head> {
        Head::from_names(&names.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn names_in_any_scheme_and_order_are_understood() {
        let found = head("I-PER S-LOC O E-LOC B-PER ORG").unwrap();
        let names = found.tags.names();
        let outputs: Vec<&str> = found.outputs.iter().map(|tag| names[tag.index()].as_str()).collect();
        assert_eq!(outputs, ["I-PER", "B-LOC", "O", "I-LOC", "B-PER", "I-ORG"]);
        assert!(head("LABEL_0 LABEL_1").is_err());

        let own = TagSet::new(["DRUG", "B-12"]);
        assert_eq!(Head::from_names(&own.names()).unwrap(), Head::of(&own));
    }
}
