//! The README of an exported run or ensemble: its scores, its settings, and how to use it.

use itertools::Itertools;

use super::table::Table;
use super::{formats, overview};
use crate::evaluation::{Results, ScreenResult};
use crate::manifest::Method;
use crate::text::{Cleaning, Decoding, Splitting, WordRules};

const USE: &str = "```sh\nmedspan predict THIS_FOLDER posts.csv -o mentions.jsonl\n```\n\n\
    In Python, that is `medspan.load(\"THIS_FOLDER\").predict(texts)`.\n";

/// The card of the run or ensemble `name`, from results that have no other.
pub fn model_card(results: &Results, name: &str) -> String {
    let mut tables = overview::main_tables(results);
    let (mut header, mut usage) = (String::new(), String::new());
    if let Some(run) = results.run(name) {
        let made = [
            ("revision", run.revision.clone()),
            ("medspan", run.version.clone()),
            ("kept epoch", run.kept_epoch.map(|epoch| (epoch + 1).to_string())),
        ];
        let settings =
            run.settings.by_key().into_iter().filter(|(key, value)| {
                !value.is_null() && (key != "train" || !run.settings.train.is_empty())
            });
        let settings = settings
            .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
        let made = made.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        tables.push(pairs("Settings", ["Setting", "Value"], settings.chain(made)));
        header =
            "---\npipeline_tag: token-classification\nlibrary_name: transformers\ntags: [medspan]\n---\n\n"
                .to_owned();
        usage = in_transformers(&run.settings.word_rules());
        let threshold = run.kept_epoch.map_or(0.0, |epoch| run.epochs[epoch].threshold);
        if run.settings.decoding == Decoding::Viterbi || threshold > 0.0 {
            usage += &format!(
                "\nThe scores above are with the `decoding` in the settings, less the mentions whose probability is below \
                 {threshold}. That is the product of their tags' probabilities, and of the next word's not continuing them.\n"
            );
        }
    }
    if let Some(ensemble) = results.ensemble(name) {
        let members = ensemble.members.iter().zip(&ensemble.weights).filter(|(_, weight)| **weight > 0.0);
        let members = members.map(|(run, weight)| (run.clone(), weight.to_string()));
        tables.push(pairs("Members", ["Run", "Weight"], members));
        let rule = match ensemble.method {
            Method::Vote => "For each text, the set of mentions with the most weight behind it wins.",
            Method::Mean | Method::Weighted => {
                "Their probabilities are averaged word by word, with these weights."
            }
        };
        usage = format!(
            "Each folder under `members/` is a Transformers token classifier with a card of its own. {rule}\n"
        );
        if let Some(threshold) = ensemble.threshold {
            usage += &format!("\nIts threshold is {threshold}, in place of its members' own.\n");
        }
        if let Some(ScreenResult { threshold, .. }) = &ensemble.screen {
            usage += &format!(
                "\nThey read a text only if the tagger in `screen/` gives one of its words a probability of {threshold} \
                 or more of being in a mention.\n"
            );
        }
    }
    format!("{header}{}\n## Use\n\n{USE}\n{usage}", formats::markdown_page(name, &tables))
}

fn pairs(caption: &str, headings: [&str; 2], rows: impl Iterator<Item = (String, String)>) -> Table {
    let mut table = overview::table(caption, &headings, &[]);
    rows.for_each(|(key, value)| table.push(&[key, value], []));
    table
}

fn in_transformers(rules: &WordRules) -> String {
    let cleaning = match rules.cleaning {
        Cleaning::None => None,
        Cleaning::Michigan => Some("Remove emoji, URLs, and all punctuation but `-`, `(` and `)`."),
        Cleaning::Bertweet => {
            Some("Replace handles with `@USER`, links with `HTTPURL`, and emoji with their names.")
        }
    };
    let splitting = match rules.words {
        Splitting::Fine => {
            "Split at spaces and punctuation, and inside run-together words (`#MyZofranPump` is `#`, `My`, `Zofran`, `Pump`)."
        }
        Splitting::Punctuation => "Split at spaces and punctuation, as BERT's pre-tokenizer does.",
        Splitting::Spacy => {
            "Split with spaCy's English tokenizer, adding the `prefixes` and `infixes` above."
        }
        Splitting::Whitespace => "Split at spaces.",
    };
    format!(
        "In Transformers, give the model words split as it was trained on them. {} \
         Text that comes with its own words, as CoNLL does, is not split again. \
         A word's tag is the likeliest at its first subtoken, and an I that continues nothing starts a mention. \
         medspan reads a text longer than the `max_length` in `medspan.json` in overlapping windows.

```python
from transformers import AutoModelForTokenClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(\"THIS_FOLDER\")
model = AutoModelForTokenClassification.from_pretrained(\"THIS_FOLDER\")
words = [\"took\", \"two\", \"Advil\"]
logits = model(**tokenizer(words, is_split_into_words=True, return_tensors=\"pt\")).logits[0]
first = 1
for word in words:
    print(word, model.config.id2label[logits[first].argmax().item()])
    first += len(tokenizer.tokenize(word))
```

For Transformers' pipeline, write `pipeline(\"token-classification\", \"THIS_FOLDER\", aggregation_strategy=\"first\")`. \
It then agrees with medspan wherever it splits words as above. Do not use `\"simple\"`: that also reads a word's \
later subtokens, which were never trained, and cuts mentions into pieces. `\"first\"` needs a fast tokenizer, which BERTweet's is not.
",
        cleaning.into_iter().chain([splitting]).join(" ")
    )
}
