//! Lists of names, as people save them.

use medspan::corpus::Lexicon;

use crate::common::{Scratch, assert_contains};

fn names(file: &str, contents: impl AsRef<[u8]>, columns: &[&str]) -> Result<Vec<String>, String> {
    let scratch = Scratch::new();
    let columns = Vec::from_iter(columns.iter().map(|&column| column.to_owned()));
    let lexicon = Lexicon::read(&scratch.write(file, contents), &columns, "DRUG");
    lexicon.map(|lexicon| lexicon.names).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_way_of_saving_gives_the_same_names() {
    let utf16 = "\u{feff}Zofran\r\nvitamin D\r\nCafé".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&str, Vec<u8>, &[&str]); 7] = [
        ("a.txt", "Zofran\nvitamin D\nCafé\n".into(), &[]),
        ("a", "\u{feff}\r\n Zofran \r\nvitamin\u{a0} D\t\r\n\r\nCafé\r\nZofran\r\n-\r\n".into(), &[]),
        ("a.txt", utf16, &[]),
        ("a.txt", "Zofran\rvitamin D | Cafe\u{301}".into(), &[]),
        (
            "a.csv",
            "id,start,Drug Name\n,x,Zofran\n,,\n2,\"a, b\",\"vitamin\nD\"\n3,,Café\n".into(),
            &["drug_name"],
        ),
        ("a.csv", "sep=;\nname;other\nZofran;vitamin D | Café\nCafé;\n".into(), &["name", "other"]),
        ("a.csv", "name\nZofran\nvitamin D\nCafé\n".into(), &["name"]),
    ];
    for (file, contents, columns) in files {
        assert_eq!(names(file, &contents, columns).unwrap(), ["Café", "Zofran", "vitamin D"], "{contents:?}");
    }
}

#[test]
fn what_is_no_list_of_names_is_refused() {
    for (file, contents, columns, expected) in [
        ("a.csv", &b"id,name\n1,Zofran\n"[..], &[][..], "`lexicon_column`"),
        ("a.txt", b"id\tname\n1\tZofran\n", &[], "`lexicon_column`"),
        ("a.csv", b"id,name\n1,Zofran\n", &["drug"], "no header with a `drug` column"),
        ("a.csv", b"id,name\n1,Zofran\n2,serum, horse\n", &["name"], "a.csv:3"),
        ("a.csv", b"id,name\n1,\"Zofran\n2,iron\n", &["name"], "a.csv:2"),
        ("a.txt", b"Zofran\nCaf\xe9\n", &[], "a.txt:2"),
        ("a.txt", b"\n12\n", &[], "holds no names"),
    ] {
        assert_contains(&names(file, contents, columns).unwrap_err(), expected);
    }
}
