//! JSON Lines, CoNLL, brat and plain text, and what each writer produces.

use medspan::corpus::{Format, Writer};

use super::common::assert_contains;
use super::*;

#[test]
fn json_lines_of_each_tool_agree() {
    for line in [
        r#"{"id": "1", "text": "💊 zinc", "spans": [{"start": 2, "end": 6, "label": "DRUG"}]}"#,
        r#"{"text": "\ud83d\udc8a zinc", "tokens": [{"text": "x", "id": 0}], "answer": "accept", "spans": [{"start": 2, "end": 6, "text": "zinc", "token_start": 1, "label": "DRUG"}]}"#,
        r#"{"id": 1, "text": "💊 zinc", "label": [[2, 6, "DRUG"]], "Comments": []}"#,
        r#"{"id": 1, "data": "💊 zinc", "labels": [[2.0, "6", "DRUG"]]}"#,
        r#"{"id": 1, "text": "💊 zinc", "label": [], "entities": [{"id": 9, "label": "DRUG", "start_offset": 2, "end_offset": 6}]}"#,
        r#"{"ID": 1, "Text": "💊 zinc", "Spans": [{"Start": 2, "End": 6}]}"#,
    ] {
        for name in ["a.jsonl", "a"] {
            let corpus = read(name, format!("\u{feff}\r\n{line}\r\n\r\n"));
            assert_eq!(
                corpus,
                Corpus { documents: vec![document("1", "💊 zinc", &[(2, 6)])], labelled: true }
            );
        }
    }
}

#[test]
fn prodigy_answers_decide_what_is_gold() {
    let file = r#"{"text": "a", "answer": "reject", "spans": [{"start": 0, "end": 1}]}
{"text": "b", "answer": "accept"}
{"text": "c", "answer": "ignore"}"#;
    assert_eq!(read("a.jsonl", file), Corpus { documents: vec![document("2", "b", &[])], labelled: true });
    assert_eq!(notes("a.jsonl", file), [(Note::TasksNotAccepted, 2)]);
}

#[test]
fn other_tools_labels_and_entities_are_not_mentions() {
    let file =
        r#"{"id": 1234567890123456789, "full_text": "a", "entities": {"urls": []}, "label": ["positive"]}"#;
    let documents = vec![document("1234567890123456789", "a", &[])];
    assert_eq!(read("a.jsonl", file), Corpus { documents, labelled: false });
}

#[test]
fn bad_json_is_named_but_not_quoted() {
    for (line, cause) in [
        (r#"{"text": "secret""#, "invalid JSON"),
        (r#"{"text": "secret", "age": NaN}"#, "NaN"),
        (r#""secret""#, "expected a JSON object"),
        (r#"[{"text": "secret"}]"#, "jq"),
        (r#"{"words": "secret"}"#, "--text-column"),
        (r#"{"text": ["secret"]}"#, "not a string"),
        (r#"{"text": "secret", "id": 9.1e17}"#, "write ids as strings"),
        (r#"{"text": "secret", "spans": "secret"}"#, "not a list"),
        (r#"{"text": "secret", "spans": ["secret"]}"#, "neither an object"),
        (r#"{"text": "secret", "spans": [{"start": 0}]}"#, "no `end`"),
        (r#"{"text": "secret", "spans": [[0, 1, ""]]}"#, "label is empty"),
        (r#"{"text": "secret", "spans": [{"start": 0, "end": 5, "text": "secret"}]}"#, "inclusive end"),
    ] {
        let message = error("a.jsonl", format!("{{\"text\": \"fine\"}}\n{line}\n"));
        assert_contains(&message, cause);
        assert_contains(&message, "a.jsonl:2");
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn tagging_schemes_agree() {
    let words = ["#", "vitamin", "d", "zinc", "sick", "é"];
    for tags in [
        "O B-DRUG I-DRUG B-DRUG B-side-effect O",
        "O I-DRUG I-DRUG B-DRUG I-side-effect O",
        "O B-DRUG E-DRUG S-DRUG S-side-effect O",
        "O B-DRUG L-DRUG U-DRUG U-side-effect O",
        "O B I B B-side-effect O",
    ] {
        for (name, between) in [("a.conll", "\t"), ("a.txt", " NN B-NP "), ("a.tsv", "\t")] {
            let text: String =
                words.iter().zip(tags.split(' ')).map(|(w, t)| format!("{w}{between}{t}\r\n")).collect();
            let corpus = read(name, format!("-DOCSTART- -X- O\n\n# id = 1\n{text}\t\n\n\ntext O"));
            assert_eq!(mentions(&corpus), ["vitamin d/DRUG", "zinc/DRUG", "sick/side-effect"], "{tags}");
            assert_eq!(corpus.documents[0].text, "# vitamin d zinc sick é");
            assert_eq!(corpus.documents[1..], [in_words(document("2", "text", &[]))]);
        }
    }
}

#[test]
fn conll_needs_tags_on_all_words_or_none() {
    assert_eq!(
        read("a.conll", "a\nb\n"),
        Corpus { documents: vec![in_words(document("1", "a b", &[]))], labelled: false }
    );
    let message = error("a.conll", "a O\nb\nc NOUN\nd B-X\n");
    assert_contains(&message, "has no tag");
    assert_contains(&message, "a.conll:3");
}

#[test]
fn plain_text_keeps_line_numbers_as_ids() {
    let corpus = read("a.txt", "post\r\n\r\n\"NA, he said\r\n\r\n \r\n");
    let documents =
        vec![document("1", "post", &[]), document("2", "", &[]), document("3", "\"NA, he said", &[])];
    assert_eq!(corpus, Corpus { documents, labelled: false });
    let as_text = ReadOptions { format: Some(Format::Text), ..ReadOptions::default() };
    assert_eq!(read_with("a.csv", "id,text\n", &as_text).documents, [document("1", "id,text", &[])]);
    assert_contains(&error("a.xml", "<posts/>"), "cannot tell the format");
}

#[test]
fn brat_folders_are_read_with_their_fragments() {
    let scratch = Scratch::new();
    scratch.write("b/10.txt", "no annotations");
    scratch.write("b/._10.txt", b"\xff");
    scratch.write("b/9.txt", "vitamin\r\nc and e");
    scratch.write("b/9.ann", "T1\tDrug 0 7;8 9\tvitamin c\r\nT2\tDrug 0 7;14 15\tvitamin e\r\nR1\tSame Arg1:T1 Arg2:T2\r\n#1\tNote T1\tx");
    scratch.write("b/more/1.txt", "");
    let read = || corpus::read_noting(&[scratch.path("b")], &ReadOptions::default());
    let (corpus, notes) = read().unwrap();
    assert_eq!(ids(&corpus.documents), ["9", "10", "more/1"]);
    assert_eq!(mentions(&corpus), ["vitamin/Drug", "vitamin\r\nc/Drug", "e/Drug"]);
    assert_eq!((notes[0].note, notes[0].count), (Note::DiscontinuousMentions, 1));

    assert_eq!(corpus.texts_without_ann(), 2);

    scratch.write("b/10.ann", "T1\tDrug 0 1\tno\nT2 Drug 0 2 no\n");
    scratch.write("b/lost.ann", "");
    let message = format!("{:#}", read().unwrap_err());
    ["10.ann:1", "inclusive end", "10.ann:2", "lost.txt"]
        .iter()
        .for_each(|part| assert_contains(&message, part));
}

fn written(format: Format, fill: impl FnOnce(&mut Writer) -> anyhow::Result<()>) -> anyhow::Result<String> {
    let mut out = Vec::new();
    let mut writer = Writer::new(&mut out, format)?;
    fill(&mut writer)?;
    writer.finish()?;
    Ok(String::from_utf8(out)?)
}

#[test]
fn each_writer_gives_its_layout() {
    let first =
        Document { user: Some("7".into()), ..document("1", "=💊 \"Advil\"/b6", &[(4, 9), (11, 13)]) };
    let fill = |writer: &mut Writer| {
        writer.write(&first, Some(&[0.5, 0.9]))?;
        writer.write(&document("2", "no,\nthanks", &[]), None)
    };
    let tsv = "1\t7\t-\t\"=💊 \"\"Advil\"\"/b6\"\t4\t9\tAdvil\tadvil
1\t7\t-\t\"=💊 \"\"Advil\"\"/b6\"\t11\t13\tb6\tb6
2\t-\t-\t\"no,\nthanks\"\t-\t-\t-\t-\n";
    let csv = "id,user_id,created_at,text,start,end,span,label
1,7,-,\"'=💊 \"\"Advil\"\"/b6\",5,10,Advil,DRUG
1,7,-,\"'=💊 \"\"Advil\"\"/b6\",12,14,b6,DRUG
2,-,-,\"no,\nthanks\",-,-,-,-\n";
    let jsonl = r#"{"id":"1","text":"=💊 \"Advil\"/b6","spans":[{"start":4,"end":9,"label":"DRUG","confidence":0.5},{"start":11,"end":13,"label":"DRUG","confidence":0.9}],"user_id":"7"}
{"id":"2","text":"no,\nthanks","spans":[]}
"#;
    assert_eq!(written(Format::Tsv, fill).unwrap(), format!("{HEADER}{tsv}"));
    assert_eq!(written(Format::Csv, fill).unwrap(), csv);
    assert_eq!(written(Format::Jsonl, fill).unwrap(), jsonl);
    assert_eq!(written(Format::Text, fill).unwrap(), "=💊 \"Advil\"/b6\nno, thanks\n");
    let conll = "=💊\tO\n\"\tO\nAdvil\tB-DRUG\n\"/\tO\nb6\tB-DRUG\n\nno,\tO\nthanks\tO\n";
    assert_eq!(written(Format::Conll, fill).unwrap(), conll);
    assert_eq!(written(Format::Tsv, |_| Ok(())).unwrap(), HEADER);
}

#[test]
fn the_biocreative_layout_never_drops_a_label() {
    let person = Document { mentions: vec![mention(0, 2, "PER")], ..document("1", "Al", &[]) };
    assert_contains(
        &written(Format::Tsv, |writer| writer.write(&person, None)).unwrap_err().to_string(),
        "`PER`",
    );
    let declared = written(Format::Tsv, |writer| {
        writer.declare_labels(["DRUG", "PER"]);
        writer.write(&person, None)
    });
    assert_eq!(read("a.tsv", declared.unwrap()).documents, [person]);
}
