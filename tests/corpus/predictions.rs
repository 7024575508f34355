//! Predictions keep the input's other columns.

use std::fs::File;

use itertools::Itertools;
use serde_json::{Value, json};

use super::common::{assert_contains, fixture_model};
use super::*;

fn predict(scratch: &Scratch, input: &str, output: &str) {
    scratch.ok(&["predict", &fixture_model("bert"), input, "-o", output]);
}

/// The other columns of each post in a file.
fn others(scratch: &Scratch, name: &str) -> Vec<Value> {
    let posts = corpus::stream(&scratch.path(name), &ReadOptions::default()).unwrap();
    posts.map(|post| post.unwrap().other_columns.into_iter().collect()).collect()
}

#[test]
fn a_table_keeps_its_columns_and_gains_confidences() {
    let scratch = Scratch::new();
    let text = "-😩 took two Advil for my back today";
    scratch.write(
        "a.csv",
        format!("id,text,label,drug,score,=note\n1,{text},yes,back,-5,=1+1\n2,,no,zinc,,\"a,b\"\n"),
    );
    ["out.csv", "out.tsv", "out.jsonl", "out.parquet"]
        .iter()
        .for_each(|output| predict(&scratch, "a.csv", output));

    let mut table = csv::Reader::from_path(scratch.path("out.csv")).unwrap();
    let header = "id,user_id,created_at,text,start,end,span,label,confidence,input_label,drug,score,'=note";
    assert_eq!(table.headers().unwrap().iter().join(","), header);
    let mut rows = table.records().map(Result::unwrap).collect_vec();
    assert_eq!(
        rows.pop().unwrap().iter().skip(4).collect_vec(),
        ["-", "-", "-", "-", "", "no", "zinc", "", "a,b"]
    );
    let first: Value = serde_json::from_str(scratch.read("out.jsonl").lines().next().unwrap()).unwrap();
    assert!(!rows.is_empty());
    for (row, span) in rows.iter().zip_eq(first["spans"].as_array().unwrap()) {
        assert_eq!(
            row.iter().skip(8).collect_vec(),
            [&span["confidence"].to_string(), "yes", "back", "-5", "'=1+1"]
        );
    }
    assert!(scratch.read("out.tsv").starts_with(HEADER));
    for output in ["out.jsonl", "out.parquet"] {
        assert_eq!(others(&scratch, output), others(&scratch, "a.csv"));
    }
    let read = |name| corpus::read(&[scratch.path(name)], &ReadOptions::default()).unwrap();
    assert!(["out.csv", "out.tsv", "out.jsonl", "out.parquet"].map(read).iter().all_equal());
}

#[test]
fn keys_of_any_shape_survive_json_lines_and_parquet() {
    let scratch = Scratch::new();
    let posts = [
        json!({"text": "a", "n": 1, "meta": {"tags": [["x"], [], null], "ok": true}, "mixed": 1}),
        json!({"text": "b", "n": 2.5, "meta": null, "mixed": "one", "late": [{"k": 1}, {"k": null}]}),
    ];
    scratch.write("a.jsonl", posts.iter().join("\n"));
    ["out.jsonl", "out.parquet", "out.csv"].iter().for_each(|output| predict(&scratch, "a.jsonl", output));
    assert_eq!(others(&scratch, "out.jsonl"), others(&scratch, "a.jsonl"));
    let typed = [
        json!({"n": 1.0, "meta": posts[0]["meta"], "mixed": "1", "late": null}),
        json!({"n": 2.5, "meta": null, "mixed": "one", "late": posts[1]["late"]}),
    ];
    assert_eq!(others(&scratch, "out.parquet"), typed);
    assert_eq!(others(&scratch, "out.csv")[1]["late"], r#"[{"k":1},{"k":null}]"#);

    let mut piped = scratch.command(&["predict", &fixture_model("bert"), "-", "-o", "piped.csv"]);
    let output = piped.stdin(File::open(scratch.path("a.jsonl")).unwrap()).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), "the key `late`");
    assert!(!output.status.success() && !scratch.path("piped.csv").exists());
}

#[test]
fn parquet_keeps_its_dates_and_times() {
    let scratch = Scratch::new();
    scratch.write("a.parquet", fixture("table.parquet"));
    predict(&scratch, "a.parquet", "out.parquet");
    let expected = [
        json!({"posted": "1969-07-20T20:17:40", "day": "1969-07-20", "topics": ["pain", null]}),
        json!({"posted": null, "day": "1969-07-20", "topics": []}),
    ];
    assert_eq!(others(&scratch, "out.parquet"), expected);
    let schema = |name| corpus::survey(&scratch.path(name), &ReadOptions::default()).unwrap().unwrap().schema;
    assert_eq!(schema("out.parquet"), schema("a.parquet"));
}

#[test]
fn words_in_any_container_come_back_as_conll_line_for_line() {
    let scratch = Scratch::new();
    scratch.write("a.jsonl", r#"{"tokens": ["took", "folic acid", "B-12's"], "ner_tags": [0, 1, 0]}"#);
    predict(&scratch, "a.jsonl", "out.conll");
    let words = scratch
        .read("out.conll")
        .lines()
        .map(|line| line.split('\t').next().unwrap().to_owned())
        .collect_vec();
    assert_eq!(words, ["took", "folic acid", "B-12's"]);
}

#[test]
fn options_for_the_gold_file_do_not_move_predictions() {
    let scratch = Scratch::new();
    scratch.write("a.txt", "-😩 took two Advil for my back today\n");
    for output in ["out.jsonl", "out.parquet", "out.csv", "out.tsv"] {
        predict(&scratch, "a.txt", output);
        let read = |options| corpus::read(&[scratch.path(output)], &options).unwrap();
        let plain = read(ReadOptions::default());
        assert!(plain.labels().count() > 0);
        assert_eq!(read(options("offsets = 'utf16'\ninclusive_end = true")), plain);
    }
}
