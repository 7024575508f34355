//! JSON arrays, and Parquet and workbooks that other programs wrote.

use medspan::corpus::MOST_LINE_BYTES;

use super::common::assert_contains;
use super::*;

#[test]
fn json_may_be_an_array_indented_or_wrapped() {
    let (a, b) = (r#"{"data": [], "text": "a"}"#, "{\n \"text\": \"b\"\n}");
    for file in [
        format!("[{a},{b}]"),
        format!("\u{feff}\r\n[\r\n {a},\r\n {b}\r\n]\r\n"),
        format!("[{a}]\n[{b}]"),
        format!("{{\"version\": 1, \"data\": [{a}, {}], \"more\": 2}}", b.replace('\n', "")),
        format!("{}\n{b}", a.replace(' ', "\n")),
    ] {
        for name in ["a.json", "a"] {
            assert_eq!(
                read(name, &file).documents,
                [document("1", "a", &[]), document("2", "b", &[])],
                "{file}"
            );
        }
    }
    assert_eq!(read("a.json", "[]").documents, []);
}

#[test]
fn an_array_has_a_limit_for_each_object_and_locates_its_faults() {
    let post = format!("{{\"text\": \"{}\"}},", "x".repeat(900_000));
    assert_eq!(read("a.json", format!("[{}{{\"text\": \"\"}}]", post.repeat(10))).documents.len(), 11);
    assert_contains(
        &error("a.json", format!("[{{\"text\": \"{}\"}}]", "x".repeat(MOST_LINE_BYTES))),
        "limit of 8 MiB",
    );
    let message =
        error("a.json", "[\n{\"text\": \"fine\"},\n  {\"secret\": 1},\n\"secret\",\n{\"text\": \"secret");
    ["a.json:3:3", "expected a JSON object", "invalid JSON", "a.json:5"]
        .iter()
        .for_each(|part| assert_contains(&message, part));
    assert!(!message.contains("secret"), "{message}");
}

#[test]
fn a_hugging_face_dataset_names_its_own_tags() {
    let file = fixture("dataset.parquet");
    for (name, file) in [("a.parquet", file.clone()), ("a", gzip(&file))] {
        let corpus = read(name, file);
        assert_eq!(marked(&corpus), ["took [folic acid/MED]", "", "[Advil/MED] helps"]);
        assert_eq!(ids(&corpus.documents), ["a", "b", "c"]);
    }
    let renamed = read_with("a.parquet", &file, &options("tag_names = ['O', 'B-DRUG', 'I-DRUG']"));
    assert_eq!(mentions(&renamed), ["folic acid/DRUG", "Advil/DRUG"]);
    assert_contains(
        &error_with("a.parquet", &file, &options("tag_names = ['B-MED', 'I-MED', 'O']")),
        "disagree on tag 0",
    );
    assert_eq!(
        mentions(&read_with("a.parquet", &file, &options("tag_column = 'pos_tags'")))[1],
        "folic acid/NOUN"
    );
}

#[test]
fn parquet_may_have_a_row_for_each_mention() {
    let documents = [
        document("900000000000000123", "💊 Advil or zinc", &[(2, 7), (11, 15)]),
        document("7", "just tired", &[]),
    ];
    assert_eq!(
        read("a.parquet", fixture("table.parquet")),
        Corpus { documents: documents.to_vec(), labelled: true }
    );
}

#[test]
fn a_workbook_is_read_a_sheet_at_a_time() {
    let file = fixture("posts.xlsx");
    assert_contains(&error("a.xlsx", &file), "`posts`, `rounded`, `words`");
    let posts = read_with("a.xlsx", &file, &options("sheet = 'posts'"));
    assert_eq!(marked(&posts), ["💊 [Advil/DRUG]\nor zinc", "2020"]);
    assert_eq!(
        (ids(&posts.documents), posts.documents[0].created_at.as_deref()),
        (vec!["007", "8"], Some("2020-01-02"))
    );
    assert_eq!(marked(&read_with("a.xlsx", &file, &options("sheet = 'words'"))), ["took [zinc/MED]", "fine"]);
    let rounded = error_with("a.xlsx", &file, &options("sheet = 'rounded'"));
    assert!(rounded.contains("all its digits") && rounded.contains("a.xlsx:2"), "{rounded}");
    assert_contains(&error_with("a.xlsx", &file, &options("sheet = 'post'")), "did you mean `posts`");
}

#[test]
fn a_file_that_was_cut_short_is_an_error() {
    for (name, cause) in [("dataset.parquet", "damaged or incomplete"), ("posts.xlsx", "not a whole .xlsx")] {
        let file = fixture(name);
        assert_contains(&error(name, &file[..file.len() / 2]), cause);
    }
}

#[test]
fn options_that_are_not_set_leave_the_digest_of_a_stored_plan_alone() {
    let released = r#"{"offsets":"code_points","format":null,"text_column":null,"id_column":null,"literal_quotes":false}"#;
    assert_eq!(serde_json::to_string(&ReadOptions::default()).unwrap(), released);
}
