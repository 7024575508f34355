//! Hugging Face datasets, and the exports of Label Studio, doccano and Prodigy.

use serde_json::{Value, json};

use super::common::assert_contains;
use super::*;

/// Each is `took [zinc/MED]!`.
pub const SAMPLES: &[(&str, &str)] = &[
    ("a.jsonl", r#"{"text": "took zinc!", "tokens": ["took", "zinc", "!"], "tags": ["O", "B-MED", "O"]}"#),
    ("a.json", r#"{"text": "took zinc!", "entities": ["O", "MED", "O"], "tokens": ["took", "zinc", "!"]}"#),
    (
        "a.jsonl",
        r#"{"text": "took zinc!", "words": ["took", " ", "zinc", "!"], "y": ["O", "O", "U-MED", "O"]}"#,
    ),
    (
        "a.jsonl",
        r#"{"text": "took zinc!", "entities": [{"start": 5, "end": 9, "entity_group": "MED", "word": "z"}]}"#,
    ),
    (
        "a.jsonl",
        r#"{"text": "took zinc!", "ents": [{"start": 5, "end": 9, "label": "MED"}], "sents": [{"start": 0, "end": 10}]}"#,
    ),
    ("a.jsonl", r#"{"text": "took zinc!", "spans": {"start": [5], "end": [9], "label": ["MED"]}}"#),
    (
        "a.jsonl",
        r#"{"text": "took zinc!", "entities": [{"offsets": [[5, 9]], "text": ["zinc"], "type": "MED"}]}"#,
    ),
    ("a.json", r#"[{"id": 1, "text": "took zinc!", "start": 5.0, "end": 9.0, "type": "MED"}]"#),
    (
        "a.json",
        r#"[{"id": 1, "text": "took zinc!", "ner": [{"start": 5, "end": 9, "labels": ["MED"]}], "annotator": 1}]"#,
    ),
    (
        "a.json",
        r#"[{"id": 1, "data": {"note": "took zinc!"}, "predictions": [{"result": [{"value": {"start": 0, "end": 4, "labels": ["X"]}}]}],
        "annotations": [{"result": [{"value": {"choices": ["good"]}}, {"value": {"start": 5, "end": 9, "text": "zinc", "labels": ["MED"]}}]}]}]"#,
    ),
    (
        "a.csv",
        "annotation_id,annotator,id,ner,text\n1,1,1,\"[{\"\"start\"\": 5, \"\"end\"\": 9, \"\"labels\"\": [\"\"MED\"\"]}]\",took zinc!\n",
    ),
    (
        "a.jsonl",
        r#"{"text": "took zinc!", "start": 5, "end": 9, "label": "MED", "annotator": 1, "annotation_id": 1}"#,
    ),
    ("a.csv", "text,tokens,ner_tags\ntook zinc!,['took' 'zinc' '!'],\"['O', 'B-MED', 'O']\"\n"),
];

#[test]
fn every_tools_layout_gives_the_same_mention() {
    for (name, file) in SAMPLES {
        assert_eq!(marked(&read(name, file)), ["took [zinc/MED]!"], "{file}");
    }
}

#[test]
fn words_keep_their_place_in_a_text_or_replace_one_that_differs() {
    let words = read(SAMPLES[0].0, SAMPLES[0].1).documents.remove(0).words.unwrap();
    assert_eq!(
        words.iter().map(|word| (word.start, word.end)).collect::<Vec<_>>(),
        [(0, 4), (5, 9), (9, 10)]
    );
    let file = r#"{"text": "@al took zinc", "tokens": ["al", "took", "zinc"], "entities": ["B-per", "O", "O"]}
{"tokens": ["zinc"], "entities": ["B-MED"], "spans": ["MED: zinc"]}"#;
    assert_eq!(marked(&read("a.json", file)), ["[al/per] took zinc", "[zinc/MED]"]);
    assert_eq!(notes("a.json", file), [(Note::TextsFromWords, 1)]);
    let untagged = read("a.jsonl", r#"{"tokens": ["a", "b"], "pos_tags": [1, 2]}"#);
    assert_eq!(untagged, Corpus { documents: vec![in_words(document("1", "a b", &[]))], labelled: false });
}

#[test]
fn numbered_tags_need_their_names() {
    let line = r#"{"tokens": ["took", "folic", "acid"], "chunk_tags": [2, 2, 2], "tags": [0, 1, 2]}"#;
    assert_contains(&error("a.jsonl", line), "--tag-names");
    let named = read_with("a.jsonl", line, &options("tag_names = ['O', 'B-MED', 'I-MED']"));
    assert_eq!(marked(&named), ["took [folic acid/MED]"]);
    assert_contains(
        &error_with("a.jsonl", line, &options("tag_names = ['O', 'B-MED']")),
        "tag 2 has no name",
    );
}

#[test]
fn labels_that_cannot_be_read_never_pass_for_none() {
    for (line, cause) in [
        (r#"{"tokens": ["secret", "b"], "ner_tags": ["O"]}"#, "2 words, but `ner_tags` has 1 tags"),
        (r#"{"text": "secret b", "ner_tags": [0, 1]}"#, "--tag-names"),
        (r#"{"tokens": ["secret", "b"], "x": ["O", "B-X"], "y": ["O", "O"]}"#, "--tag-column x"),
        (
            r#"{"tokens": ["secret", "b"], "entities": [{"start": 0, "end": 1, "type": "X"}]}"#,
            "words and no text",
        ),
        (r#"{"text": "secret", "entities": ["secret"]}"#, "`entities` seems to hold labels"),
        (r#"{"text": "secret", "label": {"drug": {"secret": [[0, 5]]}}}"#, "`label` seems to hold labels"),
        (r#"{"text": "secret", "x": [[0, 6, "A"]], "y": [[0, 6, "B"]]}"#, "--label-column x"),
        (
            r#"{"text": "secret", "entities": [{"start": 0, "end": 6, "entity": "B-X"}]}"#,
            "aggregation_strategy",
        ),
        (r#"[["secret", {"entities": [[0, 6, "X"]]}]]"#, "spaCy's pairs"),
        (r#"[{"id": 0, "paragraphs": [{"raw": "secret"}]}]"#, "spaCy's training JSON"),
        (r#"{"text": {"0": "secret"}}"#, "orient"),
    ] {
        let message = error("a.json", line);
        assert_contains(&message, cause);
        assert!(message.contains("a.json:1") && !message.contains("secret"), "{message}");
    }
}

#[test]
fn doccano_is_read_in_utf16_and_unmarked_files_like_it_are_refused() {
    let line = |start: u32, rest: &str| {
        format!(r#"{{"text": "💊💊 took Advil today", "label": [[{start}, {}, "MED"]]{rest}}}"#, start + 5)
    };
    for start in [8, 10] {
        assert_eq!(mentions(&read("a.jsonl", line(start, r#", "Comments": []"#))), ["Advil/MED"]);
    }
    assert_eq!(
        mentions(&read("a.jsonl", r#"{"text": "💊吃锌片了", "label": [[3, 4, "MED"]], "Comments": []}"#)),
        ["锌/MED"]
    );
    assert_contains(&error("a.jsonl", line(10, "")), "--offsets utf16");
}

#[test]
fn prodigy_merges_a_texts_tasks_and_drops_rejected_spans() {
    let task = |hash: u32, spans: Value| json!({"text": "zinc or tea", "_input_hash": hash, "answer": "accept", "spans": spans});
    let tasks = [
        task(
            1,
            json!([{"start": 0, "end": 4, "label": "MED"}, {"start": 5, "end": 7, "label": "MED", "answer": "reject"}]),
        ),
        task(2, json!([])),
        task(1, json!([{"start": 8, "end": 11, "label": "FOOD"}])),
    ];
    assert_eq!(
        marked(&read("a.jsonl", itertools::join(tasks, "\n"))),
        ["[zinc/MED] or [tea/FOOD]", "zinc or tea"]
    );
}

fn annotation(by: u32, label: &str, flag: &str) -> Value {
    let value = json!({"start": 0, "end": 10, "text": "folic\\nacid", "labels": [label]});
    json!({"completed_by": by, flag: true, "result": [{"value": value, "type": "labels"}]})
}

fn tasks(annotations: &[&[Value]]) -> String {
    let task =
        |(id, annotations)| json!({"id": id, "data": {"text": "folic\nacid"}, "annotations": annotations});
    serde_json::to_string_pretty(&annotations.iter().enumerate().map(task).collect::<Value>()).unwrap()
}

#[test]
fn label_studio_leaves_out_tasks_that_nobody_finished() {
    let cancelled = annotation(1, "A", "was_cancelled");
    let file = tasks(&[
        std::slice::from_ref(&cancelled),
        &[],
        &[cancelled.clone(), annotation(2, "B", "")],
        &[json!({"result": []})],
    ]);
    assert_eq!(marked(&read("a.json", &file)), ["[folic\nacid/B]", "folic\nacid"]);
    assert_eq!(notes("a.json", &file), [(Note::TasksNotAnnotated, 2)]);
    let table = "annotation_id,annotator,id,label,text\n,,1,,unseen\n7,1,2,,fine\n";
    assert_eq!(marked(&read("a.csv", table)), ["fine"]);
    assert!(!read("a.json", r#"[{"data": {"text": "to be labelled"}}]"#).labelled);
}

#[test]
fn annotators_who_disagree_must_be_chosen_between() {
    let (first, second) = (annotation(1, "A", ""), annotation(2, "B", ""));
    assert_eq!(
        mentions(&read("a.json", tasks(&[&[first.clone(), annotation(2, "A", "")]]))),
        ["folic\nacid/A"]
    );
    assert_eq!(
        mentions(&read("a.json", tasks(&[&[first.clone(), annotation(2, "B", "ground_truth")]]))),
        ["folic\nacid/B"]
    );
    let row = |id: u32, by: u32, label: &str| json!({"id": id, "text": "folic\nacid", "label": [{"start": 0, "end": 10, "labels": [label]}], "annotator": by});
    let rows = json!([row(0, 1, "A"), row(1, 1, "A"), row(0, 2, "B")]).to_string();
    for file in [tasks(&[&[first.clone(), second], &[first]]), rows] {
        assert_contains(&error("a.json", &file), "--annotators 1,2");
        assert_eq!(
            mentions(&read_with("a.json", file, &options("annotators = [2]"))),
            ["folic\nacid/B", "folic\nacid/A"]
        );
    }
}
