//! The same tiny models in the other forms that users have; tests/reference/layouts.py wrote them.

use std::fs::{self, File};
use std::io::{Read, Write};

use flate2::read::GzDecoder;
use medspan::pretrained::{Activation, Module, Parameter, Pretrained};
use medspan::text::Subtokenizer;
use zip::write::SimpleFileOptions;

use crate::common::Scratch;
use crate::{assert_refused, copy_of, encoder, family, fixture, locate, values};

const MEGATRON: &str = "megatron-bert";

#[track_caller]
fn assert_same_encoder(model: &Pretrained, name: &str) {
    let original = family(name);
    assert_eq!(model.architecture, original.architecture);
    assert!(encoder(model).unwrap() == encoder(&original).unwrap());
}

fn layout(name: &str, family: &str) -> Pretrained {
    Pretrained::locate(&format!("layouts/{name}"), Some(family), &fixture("")).unwrap()
}

/// The tar inside a compressed .nemo.
pub fn plain_nemo(name: &str) -> Vec<u8> {
    let mut tar = Vec::new();
    GzDecoder::new(File::open(fixture("layouts").join(name)).unwrap()).read_to_end(&mut tar).unwrap();
    tar
}

fn unpacked_nemo(name: &str) -> Scratch {
    let scratch = Scratch::new();
    tar::Archive::new(&plain_nemo(name)[..]).unpack(scratch.path("model")).unwrap();
    scratch
}

#[test]
fn every_layout_gives_exactly_the_encoder_that_it_was_saved_from() {
    let layouts = [
        ("sharded", "bert"),
        ("strided", "distilbert"),
        ("bertweet-base", "roberta"),
        ("bertweet-large", "roberta"),
        ("biomegatron", MEGATRON),
        ("version-0.zip", MEGATRON),
        ("version-1.pt", MEGATRON),
        ("version-3.pt", MEGATRON),
        ("current.nemo", MEGATRON),
        ("legacy.nemo", MEGATRON),
        ("wrapped.nemo", MEGATRON),
    ];
    for (name, family) in layouts {
        println!("{name}");
        assert_same_encoder(&layout(name, family), family);
    }
    // The .pt files hold an object that creates this when Python unpickles it.
    assert!(!fs::exists("unpickled").unwrap());
}

#[test]
fn newer_megatron_checkpoints_have_other_names_for_their_norms_and_epsilon() {
    let model = layout("newer-norms.pt", MEGATRON);
    assert_eq!(model.architecture.norm_epsilon, 1e-6);
    assert!(encoder(&model).unwrap() == encoder(&family(MEGATRON)).unwrap());
}

#[test]
fn a_head_is_read_from_token_classifiers_only() {
    let head = Parameter::Weight(Module::Head);
    assert_eq!(
        values(&layout("strided", "distilbert"), head).unwrap(),
        values(&family("distilbert"), head).unwrap()
    );
    for model in [layout("bertweet-large", "roberta"), layout("version-1.pt", MEGATRON)] {
        assert_eq!(model.tag_names, None);
        assert_refused(values(&model, head), &["not a token classifier", "`classifier.weight`"]);
    }
}

#[test]
fn bertweet_base_brings_its_own_tokenizer() {
    let model = family("layouts/bertweet-base");
    // Four special tokens come before the entries of vocab.txt.
    assert_eq!(Subtokenizer::load(&model.tokenizer_folder).unwrap().encode("my").unwrap(), [5]);
}

#[test]
fn checkpoints_are_exported_as_megatron_bert_with_no_local_path() {
    let tagger = family(MEGATRON);
    for name in ["version-1.pt", "biomegatron"] {
        let (model, scratch) = (layout(name, MEGATRON), Scratch::new());
        let with_head = |parameter| values(&model, parameter).or_else(|_| values(&tagger, parameter));
        model.save_tagger(&scratch.path("saved"), tagger.tag_names.as_ref().unwrap(), &with_head).unwrap();
        assert_same_encoder(&locate(&scratch, "saved", MEGATRON).unwrap(), MEGATRON);
        assert_eq!(
            scratch.json("saved/config.json")["architectures"][0],
            "MegatronBertForTokenClassification"
        );
        assert!(!scratch.read("saved/config.json").contains('/'));
    }
}

#[test]
fn archives_may_be_uncompressed_or_unpacked() {
    let scratch = unpacked_nemo("wrapped.nemo");
    scratch.write("plain.nemo", plain_nemo("legacy.nemo"));
    let zipped = File::open(fixture("layouts/version-0.zip")).unwrap();
    zip::ZipArchive::new(zipped).unwrap().extract(scratch.path("catalogue")).unwrap();

    let checkpoint = fs::read(fixture("layouts/version-3.pt")).unwrap();
    let mut zip = zip::ZipWriter::new(File::create(scratch.path("stored.zip")).unwrap());
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file("MegatronBERT.pt", stored).unwrap();
    zip.write_all(&checkpoint).unwrap();
    zip.finish().unwrap();

    let deep = "catalogue/release/mp_rank_00/model_optim_rng.pt";
    for name in ["model", "model/model_weights.ckpt", "plain.nemo", "catalogue", deep, "stored.zip"] {
        println!("{name}");
        assert_same_encoder(&locate(&scratch, name, MEGATRON).unwrap(), MEGATRON);
    }

    scratch.write("catalogue/release/mp_rank_01/model_optim_rng.pt", checkpoint);
    assert_refused(locate(&scratch, "catalogue", MEGATRON), &["more than one checkpoint", "merged"]);
}

#[test]
fn a_checkpoint_is_digested_with_its_settings_and_without_its_name() {
    let scratch = unpacked_nemo("current.nemo");
    let digest = |name| locate(&scratch, name, MEGATRON).unwrap().digest().unwrap();
    scratch.write("renamed.pt", fs::read(fixture("layouts/version-1.pt")).unwrap());
    assert_eq!(digest("renamed.pt"), layout("version-1.pt", MEGATRON).digest().unwrap());

    let before = digest("model");
    scratch.write(
        "model/model_config.yaml",
        scratch.read("model/model_config.yaml") + "megatron_legacy: true\n",
    );
    assert_ne!(digest("model"), before);
}

#[test]
fn what_a_checkpoint_does_not_say_is_not_guessed() {
    let scratch = unpacked_nemo("current.nemo");
    let with = |config: &str| {
        scratch.write("model/model_config.yaml", config);
        locate(&scratch, "model", MEGATRON)
    };
    let plain = with("num_attention_heads: 2 # of 8 features\n").unwrap().architecture;
    assert_eq!(
        (plain.activation, plain.norm_epsilon, plain.dropout.attention),
        (Activation::Gelu, 1e-5, 0.1)
    );

    assert_refused(with("num_layers: 2\n"), &["how many attention heads"]);
    assert_refused(with("transformer_block_type: post_ln\n"), &["`post_ln`"]);
    assert_refused(with("swiglu: True\n"), &["`swiglu`"]);
    let deeper = with("num_attention_heads: 2\nnum_layers: 3\n").unwrap();
    assert_refused(deeper.weights(), &["`encoder.layers.2.self_attention.query_key_value.weight`"]);

    fs::remove_file(scratch.path("model/model_config.yaml")).unwrap();
    assert_refused(locate(&scratch, "model", MEGATRON), &["in which order", ".nemo"]);
}

#[test]
fn a_checkpoint_needs_the_tokenizer_that_it_was_trained_with() {
    let with = |tokenizer| Pretrained::locate("layouts/version-0.zip", tokenizer, &fixture(""));
    assert_refused(with(None), &["has no tokenizer", "set `tokenizer` to `google-bert/bert-large-uncased`"]);
    assert_refused(with(Some("bert")), &["but its tokenizer has", "set `tokenizer`"]);
    assert_refused(with(Some("bert/tokenizer.json")), &["or a folder"]);
}

#[test]
fn shards_must_all_be_in_the_folder() {
    let scratch = copy_of("layouts/strided");
    let shard = "pytorch_model-00002-of-00002.bin";
    fs::rename(scratch.path(&format!("model/{shard}")), scratch.path(shard)).unwrap();
    assert_refused(locate(&scratch, "model", "distilbert"), &["lacks its shard", shard]);
    let index = "model/pytorch_model.bin.index.json";
    scratch.write(index, scratch.read(index).replace(shard, &format!("../{shard}")));
    assert_refused(locate(&scratch, "model", "distilbert"), &["outside its folder"]);
}

#[test]
fn other_files_are_not_taken_for_checkpoints() {
    let scratch = copy_of("layouts/bertweet-large");
    assert_refused(locate(&scratch, "model/pytorch_model.bin", "roberta"), &["the folder that holds"]);
    scratch.write("download.zip", "<html>Sign in</html>");
    assert_refused(
        locate(&scratch, "download.zip", MEGATRON),
        &["download.zip", "not a file that PyTorch saved"],
    );
}
