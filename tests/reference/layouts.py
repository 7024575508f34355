"""Writes tests/fixtures/models/layouts: the tiny models of models.py, saved as users have real ones.

Every file holds exactly the numbers of the model it came from. Each Megatron checkpoint is also run
through the forward pass of Megatron-LM for its version, which must give Transformers' logits, and
through those of the other versions, which must not.

Usage: python tests/reference/layouts.py
"""

import argparse
import enum
import gzip
import io
import json
import random
import shutil
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy
import transformers
from safetensors.torch import load_file
from torch.nn import functional

import torch

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
LAYOUTS = MODELS / "layouts"
LAYERS, HEADS, FEATURES = 2, 2, 8
KINDS = ["weight", "bias"]

State = dict[str, torch.Tensor]


class ModelType(enum.Enum):
    ENCODER = 1


class Command:
    """Creates a file in the working folder of whoever really unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return (open, ("unpickled", "w"))


def saved(value: object, **options: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer, **options)
    return buffer.getvalue()


def write(name: str, contents: bytes | str) -> None:
    path = LAYOUTS / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def masked_model(family: str, name: str, **settings: object) -> Any:
    """The family's encoder under a language-model head, whose decoder shares the embeddings' storage."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(MODELS / family)
    config = json.loads((MODELS / family / "config.json").read_text())
    del config["id2label"], config["label2id"]
    config |= {"architectures": [type(model).__name__], "_name_or_path": "/scratch/model", **settings}
    write(f"{name}/config.json", json.dumps(config, indent=2))
    return model


def transformers_layouts() -> None:
    tagger = transformers.AutoModelForTokenClassification.from_pretrained(MODELS / "bert", dtype=torch.bfloat16)
    tagger.save_pretrained(LAYOUTS / "sharded", max_shard_size="10KB")

    state = masked_model("roberta", "bertweet-large").state_dict()
    state["roberta.embeddings.position_ids"] = torch.arange(66).expand(1, -1)
    write("bertweet-large/pytorch_model.bin", saved(state))

    state = masked_model("roberta", "bertweet-base", tokenizer_class="BertweetTokenizer").half().state_dict()
    write("bertweet-base/pytorch_model.bin", saved(state, _use_new_zipfile_serialization=False))
    write("bertweet-base/bpe.codes", "t o</w> 9\nm y</w> 8\n")
    write("bertweet-base/vocab.txt", "to 9\nmy 8\nt@@ 7\no@@ 6\nk 5\n")

    # Transformers' converter leaves query, key and value as slices of one storage.
    state = masked_model("megatron-bert", "biomegatron", initializer_range=0.2).half().state_dict()
    for name in [name for name in state if ".query." in name]:
        names = [name.replace("query", part) for part in ["query", "key", "value"]]
        state.update(zip(names, torch.cat([state[name] for name in names]).chunk(3), strict=True))
    write("biomegatron/pytorch_model.bin", saved(state))

    # Transposed and interleaved views, parameters, tensors with attributes, and a newer pickle protocol.
    state = {name: t.bfloat16() for name, t in load_file(MODELS / "distilbert" / "model.safetensors").items()}
    views: State = {}
    for index, (name, tensor) in enumerate(state.items()):
        view = tensor.T.contiguous().T if tensor.dim() == 2 else torch.stack([-tensor, tensor], 1)[:, 1]
        views[name] = torch.nn.Parameter(view) if index % 2 else view
        if index % 3 == 0:
            vars(views[name])["partition_dim"] = 0
    shard_of = {name: f"pytorch_model-0000{1 + ('layer.1' in name)}-of-00002.bin" for name in views}
    for shard, zipped in zip(sorted(set(shard_of.values())), [True, False], strict=True):
        part = {name: view for name, view in views.items() if shard_of[name] == shard}
        write(f"strided/{shard}", saved(part, pickle_protocol=4, _use_new_zipfile_serialization=zipped))
    write("strided/pytorch_model.bin.index.json", json.dumps({"weight_map": shard_of}, indent=2))
    write("strided/config.json", (MODELS / "distilbert" / "config.json").read_text())


def fused(parts: list[torch.Tensor], version: int) -> torch.Tensor:
    """Lays out the rows of query, key and value one by one. `megatron_logits` is the judge of this."""
    rows = [(part, head, feature) for part in range(3) for head in range(HEADS) for feature in range(FEATURES)]
    if version == 1:
        rows.sort(key=lambda row: (row[1], row[2], row[0]))
    elif version >= 2:
        rows.sort(key=lambda row: (row[1], row[0], row[2]))
    return torch.stack([parts[part][head * FEATURES + feature] for part, head, feature in rows])


def megatron_logits(tables: State, stack: State, attention: str, version: int, ids: torch.Tensor) -> torch.Tensor:
    """Megatron-LM's forward pass, which regroups the fused layer's output and never its weights."""

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, stack[f"{name}.weight"], stack[f"{name}.bias"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], stack[f"{name}.weight"], stack[f"{name}.bias"], 1e-5)

    length = len(ids)
    x = tables["word"][ids] + tables["position"][:length] + tables["tokentype"][0]
    for layer in (f"layers.{n}" for n in range(LAYERS)):
        mixed = linear(f"{layer}.{attention}.query_key_value", norm(f"{layer}.input_layernorm", x))
        if version == 0:
            mixed = mixed.view(length, 3, HEADS, FEATURES).transpose(-2, -3)
        elif version == 1:
            mixed = mixed.view(length, HEADS, FEATURES, 3).transpose(-1, -2)
        query, key, value = mixed.reshape(length, HEADS, 3 * FEATURES).transpose(0, 1).chunk(3, dim=-1)
        context = (query @ key.mT / FEATURES**0.5).softmax(-1) @ value
        x = x + linear(f"{layer}.{attention}.dense", context.transpose(0, 1).flatten(1))
        inner = linear(f"{layer}.mlp.dense_h_to_4h", norm(f"{layer}.post_attention_layernorm", x))
        x = x + linear(f"{layer}.mlp.dense_4h_to_h", functional.gelu(inner, approximate="tanh"))
    return norm("final_layernorm", x)


def language_model(version: int, body: str, attention: str) -> dict[str, Any]:
    source = load_file(MODELS / "megatron-bert" / "model.safetensors")
    tables = {
        name: source[f"bert.embeddings.{theirs}_embeddings.weight"]
        for name, theirs in [("word", "word"), ("position", "position"), ("tokentype", "token_type")]
    }
    renamed = {
        "input_layernorm": "attention.ln",
        f"{attention}.dense": "attention.output.dense",
        "post_attention_layernorm": "ln",
        "mlp.dense_h_to_4h": "intermediate.dense",
        "mlp.dense_4h_to_h": "output.dense",
    }
    stack = {f"final_layernorm.{kind}": source[f"bert.encoder.ln.{kind}"] for kind in KINDS}
    for n, kind in ((n, kind) for n in range(LAYERS) for kind in KINDS):
        layer = f"bert.encoder.layer.{n}"
        parts = [source[f"{layer}.attention.self.{part}.{kind}"] for part in ["query", "key", "value"]]
        stack[f"layers.{n}.{attention}.query_key_value.{kind}"] = fused(parts, version)
        stack |= {f"layers.{n}.{name}.{kind}": source[f"{layer}.{old}.{kind}"] for name, old in renamed.items()}

    reference = load_file(MODELS / "megatron-bert" / "reference.safetensors")
    length = int(reference["lengths"][0])
    for guess in range(3):
        hidden = megatron_logits(tables, stack, attention, guess, reference["ids"][:length])
        logits = functional.linear(hidden, source["classifier.weight"], source["classifier.bias"])
        assert torch.allclose(logits, reference["logits"][:length], atol=1e-5) == (guess == min(version, 2))

    return {
        "embedding": {f"{name}_embeddings": OrderedDict(weight=table.half()) for name, table in tables.items()},
        body: OrderedDict((name, tensor.half()) for name, tensor in stack.items()),
    }


def flattened(value: dict[str, Any], prefix: str) -> State:
    flat: State = OrderedDict()
    for key, item in value.items():
        flat |= flattened(item, f"{prefix}.{key}") if isinstance(item, dict) else {f"{prefix}.{key}": item}
    return flat


def nemo(name: str, members: dict[str, bytes]) -> None:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for member, contents in members.items():
            header = tarfile.TarInfo(f"./{member}")
            header.size = len(contents)
            archive.addfile(header, io.BytesIO(contents))
    write(name, gzip.compress(buffer.getvalue(), mtime=0))


def megatron_layouts() -> None:
    arguments = {"num_attention_heads": HEADS, "num_layers": LAYERS, "attention_dropout": 0.05, "load": "/scratch"}
    oldest = {
        "model": {"language_model": language_model(0, "transformer", "attention")},
        "args": argparse.Namespace(**arguments, openai_gelu=True),
        "random_rng_state": random.Random(0).getstate(),
        "np_rng_state": numpy.random.RandomState(0).get_state(),
        "torch_rng_state": torch.zeros(7, dtype=torch.uint8),
    }
    with zipfile.ZipFile(LAYOUTS / "version-0.zip", "w") as archive:
        checkpoint = saved(oldest, _use_new_zipfile_serialization=False)
        archive.writestr(zipfile.ZipInfo("latest_checkpointed_iteration.txt"), "release")
        archive.writestr(zipfile.ZipInfo("release/mp_rank_00/model_optim_rng.pt"), checkpoint, zipfile.ZIP_DEFLATED)

    args = argparse.Namespace(**arguments, bias_gelu_fusion=True, params_dtype=torch.half, kind=ModelType.ENCODER)
    for version, body, attention in [(1, "transformer", "attention"), (3, "encoder", "self_attention")]:
        model = {"language_model": language_model(version, body, attention)}
        content = {"model": model, "args": args, "checkpoint_version": float(version), "command": Command()}
        write(f"version-{version}.pt", saved(content))

    # Since it gained RMSNorm, Megatron-LM has `norm` in place of `layernorm` in its names.
    newer = language_model(3, "encoder", "self_attention")
    newer["encoder"] = OrderedDict((name.replace("layernorm", "norm"), t) for name, t in newer["encoder"].items())
    args = argparse.Namespace(**arguments, bias_gelu_fusion=True, normalization="LayerNorm", norm_epsilon=1e-6)
    write("newer-norms.pt", saved({"model": {"language_model": newer}, "args": args, "checkpoint_version": 3.0}))

    config = "num_layers: 2\nnum_attention_heads: 2\nbias_gelu_fusion: true\nlayernorm_epsilon: 1.0e-05\n"
    config += "attention_dropout: 0.05\nffn_hidden_size: ${hidden_size}\nteacher:\n  num_attention_heads: 4\n"
    for name, version, extra in [("current", 2, ""), ("legacy", 0, "megatron_legacy: true\n")]:
        weights = flattened(language_model(version, "encoder", "self_attention"), "model.language_model")
        nemo(f"{name}.nemo", {"model_config.yaml": (config + extra).encode(), "model_weights.ckpt": saved(weights)})

    # Until version 1.5, NeMo wrapped Megatron-LM and kept its settings in files of their own.
    encoder = {"num-attention-heads": HEADS, "attention-dropout": 0.05, "bias-gelu-fusion": True}
    weights = flattened(language_model(1, "transformer", "attention"), "bert_model.language_model")
    members = {
        "model_config.yaml": b"language_model:\n  pretrained_model_name: megatron-bert-uncased\n",
        "megatron-bert-uncased_encoder_config.json": json.dumps(encoder).encode(),
        "megatron_checkpoint_version.json": b'{"checkpoint_version": 1.0}',
        "model_weights.ckpt": saved(weights),
    }
    nemo("wrapped.nemo", members)


def main() -> None:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    shutil.rmtree(LAYOUTS, ignore_errors=True)
    transformers_layouts()
    megatron_layouts()


if __name__ == "__main__":
    main()
