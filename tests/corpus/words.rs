//! Words with tags, in the column layouts of published corpora.

use super::common::assert_contains;
use super::*;

const EXPECTED: [&str; 2] = ["took [folic acid/MED] daily", "[Advil/MED] helps"];

/// The two sentences, with each line made from `template` and `between` before each sentence.
fn file(between: &str, template: &str) -> String {
    let sentences = [&["took O", "folic B-MED", "acid I-MED", "daily O"][..], &["Advil B-MED", "helps O"]];
    let sentence = |(number, words): (usize, &[&str])| {
        let line = |(index, line): (usize, &&str)| {
            let (word, tag) = line.split_once(' ').unwrap();
            let cells = [("WORD", word), ("TAG", tag), ("TYPE", tag.rsplit('-').next().unwrap())];
            let line =
                cells.into_iter().fold(template.to_owned(), |line, (name, cell)| line.replace(name, cell));
            line.replace("INDEX", &(index + 1).to_string()).replace("KEY", &format!("s{number}")) + "\n"
        };
        between.to_owned() + &words.iter().enumerate().map(line).collect::<String>()
    };
    sentences.into_iter().enumerate().map(sentence).collect()
}

#[test]
fn column_layouts_need_no_option() {
    for (between, template) in [
        ("\n", "INDEX\tWORD\tTAG"),
        ("\n# sent_id = 1\n# text = took Plan B\n", "INDEX\tWORD\tTAG\t-\tann1"),
        ("\n#\thttp://example.org\t[2009-10-17]\t\n", "INDEX\tWORD\tTAG"),
        ("\n1-2\tcontraction\t_\t_\n", "INDEX\tWORD\tNOUN\tSpaceAfter=No|name=TAG"),
        ("\n-DOCSTART- -X- -X- O\n\n", "WORD NN B-NP TAG"),
        ("\n# id 7\tdomain=en\n", "WORD _ _ TAG"),
        ("\n# text = need B-12\n", "WORD  TAG"),
        ("\n###MEDLINE:1\n", "WORD\tTAG"),
        ("\n", "TAG\tWORD"),
        ("\n", "WORD\tTYPE"),
        ("\n", "WORD\tTAG\tTAG"),
        ("\n", "KEY INDEX WORD TAG"),
        ("", "KEY\tWORD\tTAG"),
        ("", "INDEX\tWORD\tTAG"),
    ] {
        for name in ["a.conll", "a.txt", "a.tsv", "a.train"] {
            let corpus = read(name, file(between, template));
            assert_eq!(marked(&corpus), EXPECTED, "{name}: {template}");
            assert_eq!(corpus.documents[1].words, in_words(document("", "Advil helps", &[])).words);
        }
    }
}

#[test]
fn tables_may_give_each_word_a_row() {
    for (name, header, between, template) in [
        ("a.csv", "sentence_id,words,labels", "", "KEY,WORD,TAG"),
        ("a.csv", ",id,Token,POS,NER,Sentence", "", "INDEX,INDEX,WORD,NN,TAG,KEY"),
        ("a.csv", "satz;word;klasse", "", "KEY;WORD;TYPE"),
        ("a.csv", "text,label", ",\n", "WORD,TAG"),
        ("a.tsv", "token\ttag", "\n# a comment\n", "WORD\tTAG"),
        ("a.conll", "token\ttag", "\n", "WORD\tTAG"),
        ("a.jsonl", "", "", r#"{"sentence_id": "KEY", "word": "WORD", "tag": "TAG"}"#),
    ] {
        assert_eq!(
            marked(&read(name, format!("{header}\n{}", file(between, template)))),
            EXPECTED,
            "{header}"
        );
    }
    let kaggle =
        "Sentence #,Word,POS,Tag\nSentence: 1,NA,NN,O\n,\",\",\",\",O\n,zinc,NN,B-geo\nSentence: 2,ok,JJ,O\n";
    assert_eq!(marked(&read("a.csv", kaggle)), ["NA , [zinc/geo]", "ok"]);
    let named = read_with(
        "a.csv",
        format!("n,w,t\n{}", file("", "KEY,WORD,TAG")),
        &options("word_column = 'w'\nid_column = 'n'"),
    );
    assert_eq!(
        (marked(&named), ids(&named.documents)),
        (EXPECTED.map(String::from).to_vec(), vec!["s0", "s1"])
    );
}

#[test]
fn inner_tags_are_counted_and_rival_columns_must_be_chosen_between() {
    let nested = "1\tOslo\tB-ORG\tB-LOC\n2\tClinic\tI-ORG\tO\n3\topens\tO\tO\n";
    assert_eq!(marked(&read("a.tsv", nested)), ["[Oslo Clinic/ORG] opens"]);
    assert_eq!(notes("a.tsv", nested), [(Note::OtherTagColumns, 1)]);
    assert_eq!(marked(&read_with("a.tsv", nested, &options("tag_column = 4"))), ["[Oslo/LOC] Clinic opens"]);
    for template in ["WORD\tTAG\tO", "WORD\tTAG\tB-ILL"] {
        let rivals = file("\n", template);
        assert_contains(&error("a.conll", &rivals), "columns 2 and 3 each hold tags");
        assert_contains(&error("a.conll", &rivals), "--tag-column 2");
        assert_eq!(marked(&read_with("a.conll", rivals, &options("tag_column = 2"))), EXPECTED);
    }
    assert_contains(&error_with("a.tsv", nested, &options("tag_column = 5")), "no column `5`");
    assert_eq!(marked(&read_with("a.conll", file("\n", "WORD TAG"), &options("tag_column = 4"))), EXPECTED);
    assert_eq!(marked(&read("a.conll", "took VBD B-VP O\nit PRP B-NP O\n")), ["took it"]);
}

#[test]
fn columns_without_tags_never_pass_for_text_or_labels() {
    for name in ["a.conll", "a.txt"] {
        assert_contains(&error(name, file("\n", "INDEX\tWORD\tNOUN")), "--tag-column");
        assert_contains(&error(name, "I 0\ntook 0\nfolic 1\nacid 2\n"), "--tag-names");
    }
    let numbered =
        read_with("a.txt", "I 0\ntook 0\nfolic 1\nacid 2\n", &options("tag_names = ['O', 'B-MED', 'I-MED']"));
    assert_eq!(marked(&numbered), ["I took [folic acid/MED]"]);
    let indexed = read("a.conll", file("\n", "INDEX\tWORD"));
    assert_eq!((indexed.labelled, &*indexed.documents[1].text), (false, "Advil helps"));
    assert_contains(&error("a.conll", "a O\nb B-X|B-Y\n"), "several tags");
}

#[test]
fn posts_that_end_like_tags_stay_posts() {
    for posts in [
        "took Plan B\n",
        "post 1\npost 2\npost 3\n",
        "my blood is type O\nso tired of this now\n",
        "need B-12\nneed B-6\n",
    ] {
        let corpus = read("a.txt", posts);
        assert_eq!((corpus.labelled, corpus.documents.len()), (false, posts.lines().count()), "{posts}");
    }
}

#[test]
fn a_word_may_hold_a_space() {
    for file in ["took _ O\nfolic acid _ B-MED\nnow _ O\n", "took\tO\nfolic acid\tMED-B\nnow\tO\n"] {
        let corpus = read("a.conll", file);
        assert_eq!(marked(&corpus), ["took [folic acid/MED] now"]);
        assert_eq!(corpus.documents[0].words.as_ref().unwrap().len(), 3);
    }
}
