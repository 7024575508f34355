//! Folders with config.json and model.safetensors: reading, digests, refusals and saving.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use medspan::pretrained::{
    Activation, Architecture, Dropout, Family, Module, Parameter, PositionEncoding, Pretrained, Rotary,
};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{FAMILIES, assert_refused, copy_of, encoder, family, fixture, locate, values};

type Stored = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

fn stored(folder: &Path) -> Stored {
    let bytes = fs::read(folder.join("model.safetensors")).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    tensors.map(|(name, view)| (name, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))).collect()
}

fn bert_with_tensors(change: impl FnOnce(Stored) -> Stored) -> (Scratch, Pretrained) {
    with_tensors("bert", change)
}

pub fn with_tensors(name: &str, change: impl FnOnce(Stored) -> Stored) -> (Scratch, Pretrained) {
    let (scratch, tensors) = (copy_of(name), change(stored(&fixture(name))));
    let views = tensors
        .iter()
        .map(|(name, (dtype, shape, data))| (name, TensorView::new(*dtype, shape.clone(), data).unwrap()));
    scratch.write("model/model.safetensors", safetensors::serialize(views, None).unwrap());
    let model = locate(&scratch, "model", name).unwrap();
    (scratch, model)
}

fn bert_with_config(key: &str, value: Value) -> anyhow::Result<Pretrained> {
    with_config("bert", json!({ key: value }))
}

/// The fixture `name` with `changes` to its configuration, where null removes a key.
pub fn with_config(name: &str, changes: Value) -> anyhow::Result<Pretrained> {
    let scratch = copy_of(name);
    let mut config = scratch.json("model/config.json").as_object().unwrap().clone();
    config.extend(changes.as_object().unwrap().clone());
    config.retain(|_, value| !value.is_null());
    scratch.write("model/config.json", Value::from(config).to_string());
    locate(&scratch, "model", name)
}

#[test]
fn each_family_has_the_architecture_that_transformers_gives_it() {
    let dropout =
        Dropout { embeddings: 0.1, attention: 0.05, attention_output: 0.1, feed_forward: 0.1, head: 0.1 };
    let bert = Architecture {
        family: Family::Bert,
        layers: 2,
        width: 16,
        embedding_width: 16,
        heads: 2,
        feed_forward: 32,
        gated: false,
        biases: true,
        vocabulary: 0,
        position_encoding: PositionEncoding::Table,
        positions: 64,
        position_offset: 0,
        token_types: 2,
        norm_epsilon: 1e-12,
        activation: Activation::Gelu,
        head_activation: None,
        dropout,
    };
    let later = Architecture { norm_epsilon: 1e-5, ..bert.clone() };
    let roberta = Architecture {
        family: Family::Roberta,
        positions: 66,
        position_offset: 2,
        token_types: 1,
        ..later.clone()
    };
    let distilled = Dropout { attention_output: 0.0, ..dropout };
    let (global, local) = (Rotary { theta: 500.0, window: None }, Rotary { theta: 20.0, window: Some(4) });
    let expected = [
        Architecture { dropout: Dropout { head: 0.2, ..dropout }, ..bert.clone() },
        Architecture { family: Family::DistilBert, token_types: 0, dropout: distilled, ..bert.clone() },
        roberta.clone(),
        Architecture { family: Family::XlmRoberta, activation: Activation::Relu, ..roberta },
        Architecture { family: Family::MegatronBert, activation: Activation::GeluTanh, ..later.clone() },
        Architecture {
            family: Family::Electra,
            embedding_width: 8,
            dropout: Dropout { head: 0.2, ..dropout },
            ..bert.clone()
        },
        Architecture {
            family: Family::ModernBert,
            layers: 3,
            feed_forward: 12,
            gated: true,
            biases: false,
            position_encoding: PositionEncoding::Rotary(vec![global, local, global]),
            token_types: 0,
            head_activation: Some(Activation::GeluTanh),
            dropout: Dropout { embeddings: 0.15, attention_output: 0.05, head: 0.2, ..dropout },
            ..later
        },
        Architecture {
            family: Family::DebertaV2,
            position_encoding: PositionEncoding::Relative { buckets: 8, max_distance: 24 },
            token_types: 0,
            norm_epsilon: 1e-7,
            ..bert
        },
    ];
    for (name, expected) in FAMILIES.into_iter().zip(expected) {
        assert_eq!(Architecture { vocabulary: 0, ..family(name).architecture }, expected);
    }
}

#[test]
fn query_key_and_value_are_fused_in_that_order() {
    let tensors = stored(&fixture("bert"));
    let parts = ["query", "key", "value"];
    let parts =
        parts.map(|part| &tensors[&format!("bert.encoder.layer.1.attention.self.{part}.weight")].2[..]);
    let fused = values(&family("bert"), Parameter::Weight(Module::Qkv(1))).unwrap();
    assert!(bytemuck::cast_slice::<_, u8>(&fused) == parts.concat());
}

#[test]
fn a_saved_tagger_has_the_tensors_and_settings_that_transformers_saved() {
    for name in FAMILIES {
        let (model, scratch) = (family(name), Scratch::new());
        let tags = model.tag_names.clone().unwrap();
        assert_eq!(tags, ["O", "B-DRUG", "I-DRUG"]);
        model.save_tagger(&scratch.path("saved"), &tags, &|parameter| values(&model, parameter)).unwrap();
        assert!(stored(&scratch.path("saved")) == stored(&fixture(name)), "{name}");

        let mut theirs = copy_of(name).json("model/config.json");
        if name == "modernbert" {
            // We write these as they were published.
            let theta = |kind: &str| theirs["rope_parameters"][kind]["rope_theta"].clone();
            (theirs["global_rope_theta"], theirs["local_rope_theta"]) =
                (theta("full_attention"), theta("sliding_attention"));
            theirs["global_attn_every_n_layers"] = 2.into();
        }
        for (key, value) in scratch.json("saved/config.json").as_object().unwrap() {
            // Null stands for the rate that we write out.
            let defaulted = key == "classifier_dropout" && theirs[key].is_null();
            assert_eq!(
                value,
                &theirs[if defaulted { "hidden_dropout_prob" } else { key }],
                "{key} of {name}"
            );
        }
        let saved = locate(&scratch, "saved", name).unwrap();
        assert_eq!((saved.architecture, saved.tag_names), (model.architecture, model.tag_names));
    }
}

#[test]
fn tags_are_ordered_by_number_not_as_text() {
    let table = Value::from_iter((0..12).rev().map(|id| (id.to_string(), format!("tag {id}"))));
    let expected: Vec<_> = (0..12).map(|id| format!("tag {id}")).collect();
    assert_eq!(bert_with_config("id2label", table).unwrap().tag_names, Some(expected));
    let other_head = bert_with_config("architectures", json!(["BertForSequenceClassification"]));
    assert_eq!(other_head.unwrap().tag_names, None);
}

#[test]
fn old_and_unprefixed_names_give_the_same_encoder() {
    let rename = |name: String| {
        let name =
            name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta");
        name.replace("bert.", "")
    };
    let (_kept, model) =
        bert_with_tensors(|all| all.into_iter().map(|(name, tensor)| (rename(name), tensor)).collect());
    assert!(encoder(&model).unwrap() == encoder(&family("bert")).unwrap());
}

#[test]
fn missing_misshapen_and_quantised_tensors_are_all_named() {
    let (_kept, model) = bert_with_tensors(|mut tensors| {
        tensors.remove("bert.encoder.layer.1.attention.self.key.bias");
        tensors.get_mut("bert.encoder.layer.0.output.dense.weight").unwrap().1.reverse();
        tensors.get_mut("bert.embeddings.LayerNorm.bias").unwrap().0 = Dtype::I32;
        tensors
    });
    let expected = [
        "`bert.encoder.layer.1.attention.self.key.bias` of `model` is missing",
        "`bert.encoder.layer.0.output.dense.weight` of `model` has shape [32, 16]; expected [16, 32]",
        "`bert.embeddings.LayerNorm.bias` of `model` has type I32",
    ];
    assert_refused(model.weights(), &expected);
}

#[test]
fn a_missing_head_matters_only_when_it_is_read() {
    let (_kept, model) = bert_with_tensors(|mut tensors| {
        tensors.remove("classifier.weight");
        tensors
    });
    encoder(&model).unwrap();
    assert_refused(values(&model, Parameter::Weight(Module::Head)), &["`classifier.weight`", "missing"]);
    let wrong_size = model.weights().unwrap().read(Parameter::Bias(Module::EmbeddingNorm), &mut [0.0; 3]);
    assert_refused(wrong_size, &["16 numbers, not 3"]);
}

#[test]
fn unsupported_settings_are_refused_by_name() {
    let cases = [
        ("model_type", json!("albert"), "`albert`, which is not supported"),
        ("hidden_act", json!("swish"), "`swish`"),
        ("position_embedding_type", json!("relative_key"), "`relative_key`"),
        ("is_decoder", json!(true), "only encoders"),
        ("num_attention_heads", json!(0), "outside 1 to"),
        ("num_attention_heads", json!(3), "does not divide"),
        ("num_hidden_layers", json!(1u64 << 40), "outside 1 to 1024"),
        ("hidden_size", json!("16"), "is wrong"),
        ("hidden_dropout_prob", json!(10), "outside 0 to 1"),
        ("max_position_embeddings", json!(2), "no room"),
        ("id2label", json!({"0": "O", "2": "B"}), "without gaps"),
    ];
    for (key, value, expected) in cases {
        assert_refused(bert_with_config(key, value), &[key, "config.json", expected]);
    }
}

#[test]
fn a_config_with_no_model_type_is_known_by_its_class_or_as_googles() {
    for name in FAMILIES {
        let model = with_config(name, json!({"model_type": null})).unwrap();
        assert_eq!(model.architecture, family(name).architecture);
    }
    let bare = json!({"model_type": null, "architectures": null});
    assert_eq!(with_config("bert", bare.clone()).unwrap().architecture, family("bert").architecture);
    assert_refused(with_config("roberta", bare), &["`model_type`", "is missing"]);
    let other = json!({"model_type": null, "architectures": ["AlbertModel"]});
    assert_refused(with_config("bert", other), &["`model_type`", "is missing"]);
}

#[test]
fn a_config_may_have_a_byte_order_mark_and_a_syntax_error_has_a_line() {
    let scratch = copy_of("bert");
    let config = scratch.read("model/config.json");
    scratch.write("model/config.json", format!("\u{feff}{}", config.replace('\n', "\r\n")));
    assert_eq!(locate(&scratch, "model", "bert").unwrap().architecture, family("bert").architecture);
    scratch.write("model/config.json", "{\n\"model_type\": \"bert\",\n}");
    assert_refused(locate(&scratch, "model", "bert"), &["config.json:3"]);
}

#[test]
fn a_digest_follows_contents_not_paths() {
    let original = family("bert").digest().unwrap();
    let scratch = copy_of("bert");
    let digest = || Pretrained::locate("model", None, &scratch.path("")).unwrap().digest().unwrap();
    scratch.write("model/README.md", "no part of the model");
    assert_eq!(digest(), original);
    assert_eq!(locate(&scratch, "model", "bert").unwrap().digest().unwrap(), original);
    assert_ne!(locate(&scratch, "model", "distilbert").unwrap().digest().unwrap(), original);

    for file in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"] {
        let (name, bytes) = (format!("model/{file}"), fs::read(fixture("bert").join(file)).unwrap());
        let mut changed = bytes.clone();
        let last_break = changed.iter().rposition(|&byte| byte == b'\n').unwrap();
        changed[last_break] = b' ';
        scratch.write(&name, changed);
        assert_ne!(digest(), original, "{file}");
        scratch.write(&name, bytes);
    }
}

#[test]
fn an_incomplete_folder_says_what_it_lacks() {
    let scratch = copy_of("bert/trained");
    let own = || Pretrained::locate("model", None, &scratch.path(""));
    assert_refused(own(), &["`model` has no tokenizer", "set `tokenizer`"]);
    let weights = Pretrained::locate("model/model.safetensors", None, &scratch.path(""));
    assert_refused(weights, &["model.safetensors", "the folder that holds"]);

    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 38908\n";
    scratch.write("model/model.safetensors", pointer);
    assert_refused(own(), &["model.safetensors is a Git LFS pointer", "git lfs pull"]);
    scratch.write("checkpoint.pt", pointer);
    assert_refused(locate(&scratch, "checkpoint.pt", "bert"), &["Git LFS pointer"]);

    fs::remove_file(scratch.path("model/model.safetensors")).unwrap();
    assert_refused(own(), &["`model` has no weights"]);
    fs::remove_file(scratch.path("model/config.json")).unwrap();
    assert_refused(own(), &["`model` has no config.json"]);
}
