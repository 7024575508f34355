//! What is written reads back unchanged, and no input makes a reader panic.

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

fn config() -> ProptestConfig {
    ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

const PIECES: &[&str] = &[
    "zinc", "İß", "💊", "e\u{301}", "NA", "-", "=", "@", "'", "\"", ",", ";", " ", "\t", "\n", "\r\n", "\r",
    "&amp;", "1",
];

const WORDS: &[&str] = &["zinc", "💊", "#", "\"", ",", "1", "O", "B-12", "-", "[", "text", "word", "#tag"];

type Spans = Vec<(Index, Index, &'static str)>;

/// Mentions start and end on a character that shows, and may overlap.
fn documents() -> impl Strategy<Value = Vec<Document>> {
    let text = vec(select(PIECES), 0..10).prop_map(|pieces| pieces.concat());
    let spans = vec((any::<Index>(), any::<Index>(), select(&["DRUG", "side-effect"][..])), 0..4);
    let id = select(&["0", "../x", "=a b", "%41", "é\""][..]);
    vec((id, text, spans), 1..5).prop_map(|posts| {
        let post = |(number, (id, text, spans)): (usize, (&str, String, Spans))| {
            let shown = text.chars().positions(|c| !c.is_whitespace()).map(|at| at as u32).collect_vec();
            let mentions = spans.iter().filter(|_| !shown.is_empty()).map(|(a, b, label)| {
                let (a, b) = (*a.get(&shown), *b.get(&shown));
                mention(a.min(b), a.max(b) + 1, label)
            });
            Document {
                mentions: mentions.sorted().dedup().collect(),
                ..document(&format!("{id}{number}"), &text, &[])
            }
        };
        posts.into_iter().enumerate().map(post).sorted_by(|a, b| a.id.cmp(&b.id)).collect()
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn documents_survive_every_lossless_format(
        documents in documents(),
        name in select(&["a.tsv", "a.csv", "a.jsonl.gz", "a.parquet", "brat"][..]),
    ) {
        let scratch = Scratch::new();
        let (path, corpus) = (scratch.path(name), Corpus { documents, labelled: true });
        corpus::write_to(&path, None, |writer| {
            writer.declare_labels(corpus.labels());
            corpus.documents.iter().try_for_each(|document| writer.write(document, None))
        })
        .unwrap();
        // Random offsets cut words, and may by chance fit another way of counting.
        let options = options("offsets = 'code_points'");
        let mut again = corpus::read(std::slice::from_ref(&path), &options).unwrap();
        let streamed: Vec<_> = corpus::stream(&path, &options).unwrap().map(Result::unwrap).collect();
        let bare = again.documents.iter().map(|post| document(&post.id, &post.text, &[])).collect_vec();
        prop_assert_eq!(streamed, bare);
        again.documents.sort_by(|a, b| a.id.cmp(&b.id));
        prop_assert_eq!(again, corpus);
    }

    #[test]
    fn words_and_tags_read_the_same_from_every_container(
        sentences in vec(vec((select(WORDS), select(&["O", "O", "B-MED", "I-MED", "B-side-effect"][..])), 1..5), 1..4),
    ) {
        let first = vec![("I", "O"), ("took", "O"), ("folic", "B-MED"), ("acid", "I-MED")];
        let sentences = [vec![first], sentences].concat();
        let columns = |line: fn(usize, &str, &str) -> String| {
            sentences.iter().map(|words| words.iter().enumerate().map(|(at, (word, tag))| line(at, word, tag)).join("")).join("\n")
        };
        let objects = sentences.iter().map(|words| {
            let (tokens, tags): (Vec<_>, Vec<_>) = words.iter().copied().unzip();
            serde_json::json!({"tokens": tokens, "ner_tags": tags})
        });
        let mut table = csv::Writer::from_writer(Vec::new());
        table.write_record(["sentence_id", "word", "tag"]).unwrap();
        for (id, words) in sentences.iter().enumerate() {
            words.iter().for_each(|(word, tag)| table.write_record([&id.to_string(), *word, tag]).unwrap());
        }
        let expected = read("a.jsonl", objects.clone().join("\n"));
        prop_assert_eq!(expected.documents.len(), sentences.len());
        for (name, file) in [
            ("a.json", serde_json::to_string_pretty(&objects.collect_vec()).unwrap()),
            ("a.csv", String::from_utf8(table.into_inner().unwrap()).unwrap()),
            ("a.txt", columns(|_, word, tag| format!("{word} NN {tag}\n"))),
            ("a.tsv", columns(|at, word, tag| format!("{at}\t{word}\t{tag}\t-\n"))),
            ("a.tsv", format!("token\tlabel\n{}", columns(|_, word, tag| format!("{word}\t{tag}\n")))),
        ] {
            prop_assert_eq!(&read(name, &file), &expected, "{}", file);
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_has_mentions_inside_its_texts(
        (name, file) in select(super::standoff::SAMPLES.iter().chain(super::objects::SAMPLES).copied().collect_vec()),
        edits in vec((any::<Index>(), 0..3usize, select([PIECES, &["[", "{", "<", "|", "9", ""]].concat())), 1..4),
    ) {
        let mut pieces = file.chars().map(String::from).collect_vec();
        for (at, length, piece) in edits {
            let at = at.index(pieces.len());
            pieces.splice(at..pieces.len().min(at + length), [piece.to_owned()]);
        }
        match try_read(&[(name, pieces.concat().as_bytes())], &ReadOptions::default()) {
            Ok((corpus, _)) => prop_assert!(mentions(&corpus).iter().all(|mention| !mention.starts_with(['/', ' ']))),
            Err(message) => prop_assert!(!message.contains("damaged"), "a parser panicked: {}", message),
        }
    }

    #[test]
    fn cells_agree_with_the_csv_crate(rows in vec(vec(vec(select(PIECES), 0..4), 2), 1..5), always in any::<bool>()) {
        let style = if always { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().quote_style(style).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
        writer.write_record(["id", "other", "text", "a", "b", "c"]).unwrap();
        for (id, row) in ('a'..).zip(&rows) {
            writer.write_record([&id.to_string(), &row[0].concat(), &row[1].concat(), "", "", ""]).unwrap();
        }
        let texts = read("a.csv", writer.into_inner().unwrap()).documents.into_iter().map(|post| post.text);
        prop_assert_eq!(texts.collect_vec(), rows.iter().map(|row| row[1].concat()).collect_vec());
    }

    #[test]
    fn whatever_is_accepted_has_mentions_inside_its_texts(
        (name, start) in select(&[("a.csv", "text,start,end,span\n"), ("a.csv", "text,drug\n"), ("a.conll", "")][..]),
        pieces in vec(select([PIECES, &[",0,1,", ",1,3\n", " B-X\n", "\tI-X\n"]].concat()), 0..8),
    ) {
        if let Ok((corpus, _)) = try_read(&[(name, format!("{start}{}", pieces.concat()).as_bytes())], &ReadOptions::default()) {
            prop_assert!(mentions(&corpus).iter().all(|mention| !mention.starts_with('/')));
        }
    }
}
