//! PubTator, BioC, BigBio and brat, and the formats that are refused by name.

use super::common::assert_contains;
use super::*;

const EXPECTED: &str = "[Zinc/Chemical] & gout. No \"[β-blocker/Chemical]\" here.";

/// Each is [`EXPECTED`].
pub const SAMPLES: &[(&str, &str)] = &[
    (
        "a.txt",
        "11|t|Zinc & gout.\n11|a|No \"β-blocker\" here.\n11\t0\t4\tZinc\tChemical\tD1\n\
         11\t17\t26\tβ-blocker\tChemical\tD2\tmore\n11\tCID\tD1\tD2\n\n",
    ),
    (
        "a.xml",
        r#"<?xml version="1.0"?><!DOCTYPE collection SYSTEM "BioC.dtd"><collection><source/><document><id>11</id>
<passage><infon key="type">title</infon><offset>0</offset><text>Zinc &amp; gout.</text>
<annotation id="1"><infon key="type">Chemical</infon><location offset="0" length="4"/><text>Zinc</text></annotation>
<annotation id="2"><infon key="type">MeSH_Indexing</infon><location offset="0" length="0"/><text/></annotation></passage>
<passage><offset>13</offset><sentence><offset>13</offset><text>No "&#946;-blocker" <![CDATA[here.]]></text>
<annotation><infon key="type">Chemical</infon><location offset="17" length="9"/><text>β-blocker</text></annotation>
</sentence></passage><relation><node refid="1"/></relation></document></collection>"#,
    ),
    (
        "a.json",
        r#"{"source": "", "documents": [{"id": "11", "passages": [{"offset": 0, "text": "Zinc & gout.", "annotations": [{"infons": {"type": "Chemical"}, "text": "Zinc", "locations": [{"offset": 0, "length": 4}]}]}, {"offset": 500, "text": "No \"β-blocker\" here."}], "annotations": [{"infons": {"type": "Chemical"}, "text": "β-blocker", "locations": [{"offset": 504, "length": 9}]}]}], "key": ""}"#,
    ),
    (
        "a.jsonl",
        r#"{"id": "11", "passages": [{"text": ["Zinc & gout."], "offsets": [[0, 12]]}, {"text": ["No \"β-blocker\" here."], "offsets": [[13, 33]]}], "entities": [{"type": "Chemical", "text": ["Zinc"], "offsets": [[0, 4]]}, {"type": "Chemical", "text": ["β-blocker"], "offsets": [[17, 26]]}]}"#,
    ),
];

#[test]
fn abstracts_read_the_same_in_every_format() {
    for (name, file) in SAMPLES {
        for (name, file) in
            [(*name, file.to_string()), ("a", format!("\u{feff}\r\n{}", file.replace('\n', "\r\n")))]
        {
            let corpus = read(name, &file);
            assert_eq!(
                (marked(&corpus), ids(&corpus.documents)),
                (vec![EXPECTED.to_owned()], vec!["11"]),
                "{file}"
            );
        }
    }
}

#[test]
fn pubtator_faults_name_their_line() {
    let (name, file) = SAMPLES[0];
    assert_eq!(mentions(&read(name, file.replace('\n', "  \n"))), mentions(&read(name, file)));
    assert!(!read("a.txt", "1|t|A title\n1|a|\n2|t|Another\n").labelled);
    assert_eq!(
        mentions(&read("a.txt", "1|t|FS \"plus\"\n1\t0\t9\tFS  plus \tDisease\n")),
        ["FS \"plus\"/Disease"]
    );
    for (line, cause) in [
        ("1\t0\t5\tsecret\tX", "inclusive end"),
        ("2\t0\t6\tsecret\tX", "id is not"),
        ("1 0 6 secret X", "tabs"),
    ] {
        let message = error("a.txt", format!("1|t|secret\n{line}\n"));
        assert_contains(&message, cause);
        assert!(message.contains("a.txt:2") && !message.contains("secret"), "{message}");
    }
}

#[test]
fn damaged_xml_is_refused_without_being_quoted() {
    let (name, file) = SAMPLES[1];
    for (damaged, cause) in [
        (file.replace("&amp;", "&secret;"), "not well formed"),
        (file.replace("gout.", "<secret>"), "not well formed"),
        (file.replace("</collection>", ""), "ends inside"),
        (file.replace("<infon key=\"type\">Chemical</infon>", ""), "no `type`"),
        (file.replace("gout.", &"x".repeat(corpus::MOST_LINE_BYTES + (1 << 14))), "limit of 8 MiB"),
    ] {
        let message = error(name, damaged);
        assert_contains(&message, cause);
        assert!(message.contains("a.xml:") && !message.contains("secret"), "{message}");
    }
}

fn read_folder(files: &[(&str, &str)]) -> Result<Corpus, String> {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, contents)| _ = scratch.write(&format!("b/{name}"), contents));
    corpus::read(&[scratch.path("b")], &ReadOptions::default()).map_err(|error| format!("{error:#}"))
}

#[test]
fn brat_takes_any_spacing_of_fragments_and_offsets_with_or_without_the_mark() {
    for text in ["alpha-blockers", "alpha- blockers"] {
        let ann = format!("T1\tG 0 6;16 24\t{text}\n");
        let corpus = read_folder(&[("a.txt", "alpha- and beta-blockers"), ("a.ann", &ann)]).unwrap();
        assert_eq!(marked(&corpus), ["[alpha-/G] and beta-[blockers/G]"]);
    }
    for ann in ["T1\tG 5 9\tzinc", "T1\tG 6 10\tzinc"] {
        assert_eq!(
            marked(&read_folder(&[("a.txt", "\u{feff}took zinc."), ("a.ann", ann)]).unwrap()),
            ["took [zinc/G]."]
        );
    }
    assert_contains(
        &read_folder(&[("a.txt", "took zinc."), ("a.ann", "T1\tG 6 10\tzinc")]).unwrap_err(),
        "from 1",
    );
    assert_eq!(read_folder(&[("a.txt", "no labels at all")]).unwrap().texts_without_ann(), 0);
}

#[test]
fn formats_that_are_not_read_are_refused_by_name() {
    for (name, file, cause) in [
        ("a.tsv", &b"#FORMAT=WebAnno TSV 3.3\n#Text=zinc\n1-1\t0-4\tzinc\tMED\n"[..], "WebAnno TSV"),
        ("a.xmi", b"<?xml version=\"1.0\"?><xmi:XMI/>", "UIMA XMI"),
        ("a.xml", b"<document id=\"DDI-DrugBank.d1\"><sentence text=\"zinc\"/></document>", "DDI corpus"),
        ("a.spacy", b"x\x9c", "DocBin"),
        ("a.arrow", b"\xff\xff\xff\xff", "to_parquet"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        ("a.ann", b"T1\tG 0 4\tzinc", "name their folder"),
    ] {
        assert_contains(&error(name, file), cause);
    }
    assert_contains(
        &read_folder(&[("a.txt", "zinc"), ("a.a1", "T1\tG 0 4\tzinc")]).unwrap_err(),
        ".a1 file is not read",
    );
    assert_contains(&read_folder(&[("train.txt", "took O\nzinc B-G\n")]).unwrap_err(), "name the file");
    let scratch = Scratch::new();
    scratch.write("a.ann", "T1\tG 0 4\tzinc");
    scratch.write("a.txt", "zinc");
    assert_contains(&scratch.fails(&["inspect", "a.txt"]), "name their folder");
}
