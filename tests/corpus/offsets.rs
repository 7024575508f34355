//! Offsets in each unit, and the causes given for wrong ones.

use medspan::corpus::OffsetUnit;

use super::common::assert_contains;
use super::*;

fn row(text: &str, start: usize, end: usize, span: &str) -> String {
    format!("id\ttext\tstart\tend\tspan\n1\t{text}\t{start}\t{end}\t{span}\n")
}

#[test]
fn a_declared_unit_is_converted_to_code_points() {
    for (offsets, start) in [(OffsetUnit::CodePoints, 5), (OffsetUnit::Utf16, 7), (OffsetUnit::Bytes, 12)] {
        let options = ReadOptions { offsets: Some(offsets), ..ReadOptions::default() };
        let table = read_with("a.tsv", row("💊💊 é zinc!", start, start + 4, "zinc"), &options);
        let line = format!(r#"{{"text": "💊💊 é zinc!", "label": [[{start}, {}, "DRUG"]]}}"#, start + 4);
        assert_eq!(table.documents, [document("1", "💊💊 é zinc!", &[(5, 9)])]);
        assert_eq!(read_with("a.jsonl", line, &options), table);
    }
}

#[test]
fn a_mismatch_names_its_row_and_its_one_cause() {
    for (text, start, end, span, cause) in [
        ("💊💊 é zinc and more", 7, 11, "zinc", "UTF-16 units"),
        ("💊💊 é zinc", 7, 11, "zinc", "--offsets utf16"),
        ("💊💊 é zinc and more", 12, 16, "zinc", "--offsets bytes"),
        ("took (zinc) today", 6, 9, "zinc", "inclusive end"),
        ("took (zinc).", 7, 11, "zinc", "counting from 1: pass `--one-based`"),
        ("this & zinc and more", 11, 15, "zinc", "before `&amp;`"),
        ("this &amp; zinc", 7, 11, "zinc", "where the text has `&amp;`"),
        ("a&amp;d ointment", 0, 3, "a&d", "where the text has `&amp;`"),
        ("e\u{301}e\u{301}e\u{301} zinc", 4, 8, "zinc", "NFD"),
        ("took some iron", 0, 4, "zinc", "edited"),
    ] {
        let message = error("a.tsv", row(text, start, end, span));
        assert_contains(&message, cause);
        assert_contains(&message, "a.tsv:2");
        assert!(!message.contains("or: ") && !message.contains(span), "{message}");
    }
}

#[test]
fn offsets_without_a_span_text_must_still_lie_in_the_text() {
    assert_contains(&error("a.tsv", row("zinc", 0, 5, "-")), "past the end");
    assert_contains(&error("a.tsv", row("zinc", 2, 2, "-")), "do not end after they start");
    assert_contains(&error("a.tsv", row("zinc", 3, 1, "-")), "do not end after they start");
    let options = ReadOptions { offsets: Some(OffsetUnit::Utf16), ..ReadOptions::default() };
    let message = try_read(&[("a.tsv", row("💊 zinc", 1, 4, "-").as_bytes())], &options).unwrap_err();
    assert_contains(&message, "inside a character");
}

/// Rows with no span text, whose offsets are those of `zinc` after `before`, moved by `start` and `end`.
fn moved_rows(before: &str, start: usize, end: usize) -> String {
    let at = before.chars().count();
    let row = |id| format!("{id},\"{before}zinc today, then more\",{},{}\n", at + start, at + 3 + end);
    format!("id,text,start,end\n{}{}", row(1), row(2))
}

#[test]
fn miscounted_offsets_with_no_span_text_are_refused_with_the_option_that_settles_them() {
    for (file, flag, setting) in [
        (moved_rows("took ", 0, 0), "--inclusive-end", "inclusive_end = true"),
        (moved_rows("took ", 1, 2), "--one-based", "one_based = true"),
        (moved_rows("took ", 1, 1), "--one-based", "one_based = true\ninclusive_end = true"),
        (moved_rows("💊💊 took ", 2, 3), "--offsets utf16", "offsets = \"utf16\""),
        (moved_rows("it’s ", 2, 3), "--offsets bytes", "offsets = \"bytes\""),
        (moved_rows("💊💊 took ", 2, 2), "--offsets utf16", "offsets = \"utf16\"\ninclusive_end = true"),
    ] {
        let message = error("a.csv", &file);
        setting.lines().chain([flag, "a.csv"]).for_each(|part| assert_contains(&message, part));
        assert_eq!(mentions(&read_with("a.csv", &file, &options(setting))), ["zinc/DRUG"; 2]);
        assert_eq!(mentions(&read_with("a.csv", &file, &options("offsets = 'code_points'"))).len(), 2);
    }
    assert_contains(&error("a.csv", moved_rows("a\nb\n", 0, 1).replace('\n', "\r\n")), "CRLF");
    let honest = moved_rows("took ", 0, 1);
    assert_contains(
        &error_with("a.csv", honest, &options("inclusive_end = true\none_based = true")),
        "leave out",
    );
    let by_word = r#"{"text": "yesterday I took zinc and iron", "entities": [[3, 4, "MED"]]}"#;
    assert_contains(&error("a.jsonl", [by_word; 3].join("\n")), "numbers of words");
}

#[test]
fn honest_offsets_inside_words_are_not_refused() {
    for rows in [
        "two Advils,4,9\n",
        "two Advils,4,9\nmore Aleves,5,10\nzinc helps,0,4\n",
        "💊 #ZofranPump,3,9\n💊💊 #myzinclife,6,10\n#advilpm,1,6\n",
        "我吃了阿司匹林。,3,7\n💊布洛芬很好,1,4\n吃锌吧,1,2\n",
    ] {
        assert_eq!(mentions(&read("a.csv", format!("text,start,end\n{rows}"))).len(), rows.lines().count());
    }
}

#[test]
fn white_space_at_a_spans_edges_is_trimmed() {
    let line = r#"{"text": "a zinc , iron\n", "label": [[1, 7, "MED"], [8, 14, "MED"], [1, 2, "MED"]]}"#;
    assert_eq!(marked(&read("a.jsonl", line)), ["a [zinc/MED] , [iron/MED]\n"]);
    assert_eq!(notes("a.jsonl", line), [(Note::EmptySpans, 1)]);
}
