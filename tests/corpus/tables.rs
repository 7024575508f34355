//! Tables as people save them.

use medspan::corpus::{MOST_LINE_BYTES, MOST_TEXT_CHARS};

use super::common::assert_contains;
use super::*;

const CLEAN: &str = "id\ttext\tstart\tend\tspan
007\t💊 Advil or zinc\t2\t7\tAdvil
007\t💊 Advil or zinc\t11\t15\tzinc
900000000000000123\tNA\t-\t-\t-
3\t\"\"\"so\"\" sore\"\t-\t-\t-
4\t\t-\t-\t-
5\ta 5\" pill\t-\t-\t-
";

fn expected() -> Corpus {
    let documents = vec![
        document("007", "💊 Advil or zinc", &[(2, 7), (11, 15)]),
        document("900000000000000123", "NA", &[]),
        document("3", "\"so\" sore", &[]),
        document("4", "", &[]),
        document("5", "a 5\" pill", &[]),
    ];
    Corpus { documents, labelled: true }
}

fn each_row(change: impl Fn(Vec<&str>) -> String) -> String {
    CLEAN.lines().map(|line| change(line.split('\t').collect()) + "\n").collect()
}

#[test]
fn saved_forms_read_as_the_clean_file() {
    let forms = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\t', ","),
        CLEAN.replace('\t', ", "),
        format!("sep=;\n{}", CLEAN.replace('\t', ";")),
        CLEAN.replace('\n', "\n\n\t\t\t\t\n  \n"),
        format!("Text\t\t\nExport of \"posts, all\n\n{CLEAN}"),
        CLEAN.replace("id\ttext\tstart", " Tweet ID \tTEXT\tStart"),
        CLEAN.replace("\t2\t7", "\t2.0\t7,00"),
        CLEAN.replace("\t-", "\t"),
        CLEAN.replace("\t-", "\tNA"),
        CLEAN.replace("\t-", ""),
        CLEAN.replace("\tAdvil\n", "\t aDVIL \n"),
        format!("{CLEAN}\u{feff}{CLEAN}"),
        each_row(|row| row.into_iter().rev().collect::<Vec<_>>().join("\t")),
        each_row(|row| format!("\t{}\tnotes\t", row.join("\t"))),
    ];
    for form in forms {
        for name in ["a.tsv", "a.CSV", "a.txt", "a"] {
            assert_eq!(read(name, &form), expected(), "{name}: {form:?}");
        }
    }
}

#[test]
fn gzip_and_utf16_read_as_the_clean_file() {
    let (first, second) = CLEAN.as_bytes().split_at(30);
    assert_eq!(read("a.tsv.gz", [gzip(first), gzip(second)].concat()), expected());
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read("a.txt", utf16), expected());
}

#[test]
fn damaged_bytes_are_errors() {
    let whole = gzip(CLEAN.as_bytes());
    assert_contains(&error("a.tsv.gz", &whole[..whole.len() - 12]), "cannot read");
    let message = error("a.csv", b"id,text\n1,fine\n2,caf\xe9\n");
    assert_contains(&message, "not UTF-8");
    assert_contains(&message, "a.csv:3");
}

#[test]
fn quoted_line_breaks_stay_in_the_text() {
    let file = "id,text,start,end,span\n1,\"one\n\nzinc, two\",5,9,zinc\n2,x,-,-,-\n";
    assert_eq!(read("a.csv", file).documents[0], document("1", "one\n\nzinc, two", &[(5, 9)]));
    assert_eq!(mentions(&read("a.csv", file.replace('\n', "\r\n"))), ["zinc/DRUG"]);
    assert_contains(&error("a.csv", format!("{file}3,x,0,9,-\n")), "a.csv:6");
}

#[test]
fn a_stray_quote_never_swallows_rows_silently() {
    for delimiter in ["\t", ","] {
        for last in ["plain", "\"quoted\"", "ends in one\""] {
            let file = format!("id|text|start|end\n1|\"opens|-|-\n2|between|-|-\n3|{last}|-|-\n");
            let message = error("a.csv", file.replace('|', delimiter));
            assert_contains(&message, "unbalanced quote");
            assert_contains(&message, "a.csv:2");
        }
    }
    assert_eq!(notes("a.csv", "id,text\n1,\"opens\n2,closes\"\n"), [(Note::CellsLikeRows, 1)]);
    assert_eq!(notes("a.csv", "id,text\n1,\"two\nlines\"\n"), []);
}

#[test]
fn prose_of_several_lines_is_not_taken_for_rows() {
    assert_eq!(read("a.csv", "id,user,text\n10,a,\"I took\n2mg, 3mg, 4mg\"\n").documents.len(), 1);
    assert_eq!(read("a.tsv", "id\ttext\n1\t\"I took\n\tzinc\"\n").documents[0].text, "I took\n\tzinc");
}

#[test]
fn quotes_can_be_declared_literal() {
    let file = "id\ttext\n1\t\"Hi\" she said\n2\t\"whole\"\n";
    assert_contains(&error("a.tsv", file), "--literal-quotes");
    let corpus = read_with("a.tsv", file, &ReadOptions { literal_quotes: true, ..ReadOptions::default() });
    assert_eq!(corpus.documents, [document("1", "\"Hi\" she said", &[]), document("2", "\"whole\"", &[])]);
}

#[test]
fn rows_that_do_not_fit_the_header_are_errors() {
    assert_contains(&error("a.csv", "id,text\n1,one, two\n"), "holds the delimiter");
    assert_contains(&error("a.tsv", format!("{HEADER}1\t-\t-\tone\ntwo\t-\t-\t-\t-\n")), "line break");
    assert_contains(&error("a.csv", "id,text\n,one\n"), "no id");
    assert_contains(&error("a.csv", "text,Text\na,b\n"), "two columns are named");
    assert_contains(&error("a.csv", "text,start,end\nzinc,0,\n"), "no `end`");
    for offset in ["1.5", "-1", "1,000", "x", "99999999999"] {
        assert_contains(
            &error("a.tsv", format!("text\tstart\tend\nzinc\t0\t{offset}\n")),
            "not a whole number",
        );
    }
}

#[test]
fn columns_can_be_named() {
    let file = "key,review\nk1,fine\nk2,post\nk3,good\n";
    assert_contains(&error("a.csv", file), "--text-column");
    let mut options = ReadOptions { text_column: Some("Review".into()), ..ReadOptions::default() };
    assert_eq!(ids(&read_with("a.csv", file, &options).documents), ["1", "2", "3"]);
    options.id_column = Some("key".into());
    assert_eq!(read_with("a.csv", file, &options).documents[0], document("k1", "fine", &[]));
    options.id_column = Some("other".into());
    assert_contains(&try_read(&[("a.csv", file.as_bytes())], &options).unwrap_err(), "`other`");
}

#[test]
fn a_table_of_one_column_keeps_commas_and_empty_texts() {
    let documents = read("a.csv", "text\nwell, fine\n\"\"\n\n").documents;
    assert_eq!(documents, [document("1", "well, fine", &[]), document("2", "", &[])]);
}

#[test]
fn only_a_file_that_says_something_of_mentions_is_labelled() {
    assert!(!read("a.tsv", "tweet_id\tuser_id\tcreated_at\ttext\n1\t-\t-\thi\n").labelled);
    assert!(!read("a.tsv", format!("{HEADER}1\t-\t-\thi\t\t\t\t\n")).labelled);
    assert!(!read("a.tsv", format!("{HEADER}1\t-\t-\thi\n")).labelled);
    assert!(!read("a.csv", "text,label\nhi,1\n").labelled);
    assert!(read("a.tsv", format!("{HEADER}1\t-\t-\thi\t-\t-\t-\t-\n")).labelled);
}

#[test]
fn names_without_offsets_are_found_in_the_text() {
    let file = "tweet_id\ttext\tlabel\tDrug Name Extracted
1\tİ took IRON; environment, iron\t1\tIron
2\t#LifeWithAZofranPump and vitamin d\t1\tzofran; vitamin; Vitamin D
3\tadvil or aleve\t1\tadvil, tylenol
4\tnothing\t0\t
5\t3,4-dap helps\t1\t3,4-DAP
";
    let expected =
        ["IRON", "iron", "Zofran", "vitamin d", "advil", "3,4-dap"].map(|name| format!("{name}/DRUG"));
    assert_eq!(mentions(&read("a.csv", file)), expected);
    assert_eq!(notes("a.csv", file), [(Note::NamesNotFound, 1)]);
    let corpus = read("a.csv", file);
    assert_eq!((corpus.posts_with_name_not_found(), corpus.documents[2].name_not_found), (1, true));
    assert_contains(&error("a.csv", "text,drug\ntook 1 pill,1\n"), "yes or no");
}

#[test]
fn all_bad_rows_are_reported_up_to_a_cap_without_their_text() {
    let rows: String = (1..=25).map(|id| format!("{id},secret post,0,6,private\n")).collect();
    let message = error("a.csv", format!("id,text,start,end,span\n{rows}"));
    assert_eq!(message.matches("-->").count(), 20);
    assert_contains(&message, "a.csv:21");
    assert_contains(&message, "and 5 more");
    assert!(!message.contains("secret") && !message.contains("private"), "{message}");
}

#[test]
fn limits_are_refused_by_name() {
    let longest = "é".repeat(MOST_TEXT_CHARS);
    assert_eq!(read("a.jsonl", format!("{{\"text\":\"{longest}\"}}")).documents[0].text, longest);
    assert_contains(&error("a.jsonl", format!("{{\"text\":\"{longest}!\"}}")), "limit of 1000000 characters");
    assert_contains(&error("a.txt", "x".repeat(MOST_LINE_BYTES + 1)), "limit of 8 MiB");
    let endless = format!("id,text\n1,\"{}", format!("{}\n", "x".repeat(1 << 12)).repeat(2100));
    let message = error("a.csv", endless);
    assert_contains(&message, "limit of 8 MiB");
    assert_eq!(message.matches("-->").count(), 1, "the rest of the file is not read");
    assert_contains(&error("a.csv", format!("id,text\n1,a{}\n", ",".repeat(20_000))), "20000 cells");
}

#[test]
fn a_type_column_gives_labels_unless_it_describes_posts() {
    for name in ["type", "Entity Group", "category", "entity"] {
        let file = format!(
            "id,text,start,end,{name}\n1,zinc for gout,0,4,MED\n1,zinc for gout,9,13,ILL\n2,ok,-,-,NONE\n"
        );
        assert_eq!(marked(&read("a.csv", file)), ["[zinc/MED] for [gout/ILL]", "ok"]);
    }
    let of_posts = "text,start,end,type\nzinc,0,4,retweet\nok,-,-,retweet\n";
    assert_eq!(mentions(&read("a.csv", of_posts)), ["zinc/DRUG"]);
    assert_eq!(notes("a.csv", of_posts), [(Note::TypesOfPosts, 1)]);
    assert_eq!(mentions(&read("a.csv", "text,start,end,entity\nZinc,0,4,zinc\n")), ["Zinc/DRUG"]);
    let unusual = "text,start,end,sort\nzinc,0,4,MED\n";
    assert_eq!(mentions(&read_with("a.csv", unusual, &options("label_column = 'sort'"))), ["zinc/MED"]);
    assert_contains(&error_with("a.csv", unusual, &options("label_column = 'srot'")), "`srot`");
}

#[test]
fn cells_may_hold_lists_as_json_or_as_python_prints_them() {
    for file in [
        r#"text,entities\nit's zinc," [(5, 9, 'MED')] ""#,
        r#"text,found\nit's zinc,"[{'start': np.int64(5), 'end': 9, 'type': 'MED', 'sure': True}]""#,
        r#"text,annotation\nit's zinc,"{'entities': [[5, 9, 'MED']]}""#,
        r#"tokens,ner_tags\n"[""it's"", ""zinc""]","[""O"", ""B-MED""]""#,
        r#"id,tokens,tags\n1,"['it\'s'\n 'z\x69nc']",['O' 'B-MED']"#,
        r#"text,labels\nit's zinc,O B-MED"#,
        r#"sentence,word_labels\nit's zinc,"O,B-MED""#,
    ] {
        assert_eq!(marked(&read("a.csv", file.replace(r"\n", "\n"))), ["it's [zinc/MED]"], "{file}");
    }
    assert_contains(&error("a.csv", "text,entities\nzinc,[(0 4 ...\n"), "`entities` seems to hold labels");
    assert!(!read("a.csv", "text,hashtags,entities\nzinc,['a'],{'urls': []}\n").labelled);
}
