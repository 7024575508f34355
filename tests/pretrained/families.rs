//! What is particular to ModernBERT's and DeBERTa-v3's files.

use medspan::pretrained::{Module, Parameter, PositionEncoding, Pretrained, Rotary};
use serde_json::json;

use crate::common::{Scratch, repository};
use crate::folders::{with_config, with_tensors};
use crate::{assert_refused, family, fixture, locate, values};

#[test]
fn the_published_spellings_mean_what_those_of_transformers_5_do() {
    let modern = json!({
        "layer_types": null, "rope_parameters": null, "position_embedding_type": "absolute",
        "global_attn_every_n_layers": 2, "global_rope_theta": 500.0, "local_rope_theta": 20.0,
    });
    for (name, changes) in [("modernbert", modern), ("deberta-v2", json!({"pos_att_type": "p2c|c2p"}))] {
        assert_eq!(with_config(name, changes).unwrap().architecture, family(name).architecture);
    }
    let whole = with_config("deberta-v2", json!({"max_relative_positions": -1})).unwrap().architecture;
    assert_eq!(whole.position_encoding, PositionEncoding::Relative { buckets: 8, max_distance: 64 });
}

#[test]
fn modernbert_defaults_to_its_published_layers_and_length() {
    let bare = json!({
        "layer_types": null, "rope_parameters": null, "local_attention": null, "max_position_embeddings": null,
        "num_hidden_layers": 4,
    });
    let architecture = with_config("modernbert", bare).unwrap().architecture;
    let (global, local) =
        (Rotary { theta: 160_000.0, window: None }, Rotary { theta: 10_000.0, window: Some(64) });
    assert_eq!(architecture.position_encoding, PositionEncoding::Rotary(vec![global, local, local, global]));
    assert_eq!(architecture.max_length(), 8192);
}

#[test]
fn layers_in_no_regular_order_are_saved_as_they_are() {
    let (scratch, tagger) = (Scratch::new(), family("modernbert"));
    let kinds = json!({"layer_types": ["sliding_attention", "full_attention", "full_attention"]});
    let model = with_config("modernbert", kinds).unwrap();
    let tags = tagger.tag_names.as_ref().unwrap();
    model.save_tagger(&scratch.path("saved"), tags, &|parameter| values(&tagger, parameter)).unwrap();
    assert_eq!(locate(&scratch, "saved", "modernbert").unwrap().architecture, model.architecture);
    assert_ne!(model.architecture, tagger.architecture);
}

#[test]
fn variants_that_are_not_computed_are_refused_by_name() {
    let cases = [
        ("modernbert", "mlp_bias", json!(true), "all biases or none"),
        ("modernbert", "rope_scaling", json!({"type": "linear", "factor": 2}), "`linear`"),
        ("modernbert", "rope_parameters", json!({"full_attention": {"rope_type": "yarn"}}), "`yarn`"),
        ("modernbert", "layer_types", json!(["full_attention"]), "3 layers"),
        ("modernbert", "layer_types", json!(["a", "b", "c"]), "`a`"),
        ("modernbert", "local_attention", json!(-1), "is wrong"),
        ("modernbert", "num_attention_heads", json!(16), "odd width"),
        ("modernbert", "classifier_activation", json!("silu"), "`silu`"),
        ("deberta-v2", "conv_kernel_size", json!(3), "only 0"),
        ("deberta-v2", "share_att_key", json!(null), "is false"),
        ("deberta-v2", "position_biased_input", json!(null), "is true"),
        ("deberta-v2", "relative_attention", json!(false), "is false"),
        ("deberta-v2", "norm_rel_ebd", json!(null), "only layer_norm"),
        ("deberta-v2", "pos_att_type", json!(["c2p"]), "p2c|c2p"),
        ("deberta-v2", "position_buckets", json!(null), "is -1"),
        ("deberta-v2", "max_relative_positions", json!(5), "too small"),
        ("deberta-v2", "embedding_size", json!(8), "only 16"),
        ("electra", "position_embedding_type", json!("relative_key"), "`relative_key`"),
    ];
    for (name, key, value, expected) in cases {
        assert_refused(with_config(name, json!({ key: value })), &[key, "config.json", expected]);
    }
}

#[test]
fn a_bare_modernbert_encoder_gets_a_dense_head_but_a_tagger_must_have_its_own() {
    let (scratch, tagger) = with_tensors("modernbert", |tensors| {
        let encoder = tensors
            .into_iter()
            .filter_map(|(name, tensor)| Some((name.strip_prefix("model.")?.into(), tensor)));
        encoder.collect()
    });
    assert_refused(tagger.weights(), &["`head.dense.weight`", "`head.norm.weight`"]);

    scratch.write(
        "model/config.json",
        scratch.read("model/config.json").replace("ForTokenClassification", "Model"),
    );
    let bare = locate(&scratch, "model", "modernbert").unwrap();
    let identity = Vec::from_iter((0..16 * 16).map(|at| f32::from(at / 16 == at % 16)));
    assert_eq!(values(&bare, Parameter::Weight(Module::HeadDense)).unwrap(), identity);
    assert_eq!(values(&bare, Parameter::Weight(Module::HeadNorm)).unwrap(), [1.0; 16]);
}

#[test]
fn a_masked_language_model_keeps_its_dense_head() {
    let (scratch, tagger) = with_tensors("modernbert", |tensors| tensors);
    scratch.write(
        "model/config.json",
        scratch.read("model/config.json").replace("TokenClassification", "MaskedLM"),
    );
    let (model, dense) =
        (locate(&scratch, "model", "modernbert").unwrap(), Parameter::Weight(Module::HeadDense));
    assert_eq!(values(&model, dense).unwrap(), values(&tagger, dense).unwrap());
}

#[test]
fn a_sentencepiece_model_is_in_the_digest_only_where_it_is_read() {
    let scratch = Scratch::new();
    let model = fixture("deberta-v2");
    let digest = || {
        Pretrained::locate(model.to_str().unwrap(), Some("."), &scratch.path("")).unwrap().digest().unwrap()
    };
    let digests = || {
        let pieces = std::fs::read(repository("tests/fixtures/subtokens/deberta/spm.model")).unwrap();
        [&pieces[..], &pieces[1..]].map(|bytes| (scratch.write("spm.model", bytes), digest()).1)
    };
    let [first, second] = digests();
    assert_ne!(first, second);
    scratch.write("tokenizer.json", std::fs::read(model.join("tokenizer.json")).unwrap());
    let [first, second] = digests();
    assert_eq!(first, second);
}
