"""Writes tests/fixtures/models/FAMILY: a tiny random tagger, and what Transformers computes with it.

Each folder holds the model, its tokenizer and reference.safetensors: one batch, its logits, and the
losses and final logits of ten optimiser steps on it, all with dropout off. gradients/ and trained/
are models too, whose weights are the first step's unclipped gradients and the result of the ten steps.

Usage: python tests/reference/models.py [FAMILY...]
"""

import copy
import shutil
import string
import sys
from pathlib import Path
from typing import Any

import transformers
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

import torch

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "models"
TAGS = ["O", "B-DRUG", "I-DRUG"]
LENGTHS = [7, 19, 3, 33, 12]
STEPS = 10
UNLABELLED = -100
PRINTABLE = string.digits + string.ascii_letters + string.punctuation
TEXT = (
    "the and for my to of is it in on me so took take taking need pain sleep headache today "
    "tylenol advil zofran aspirin ibuprofen"
)
WORDS = TEXT.split()
ENDINGS = ["ing", "ed", "er", "ol", "en", "in", "an", "ine"]

BERT_SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 64,
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.05,
}
ROBERTA_SIZES = BERT_SIZES | {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
# Between them the families use every activation.
CONFIGS: dict[str, dict[str, Any]] = {
    "bert": BERT_SIZES | {"classifier_dropout": 0.2},
    "distilbert": {
        "dim": 16,
        "n_layers": 2,
        "n_heads": 2,
        "hidden_dim": 32,
        "max_position_embeddings": 64,
        "dropout": 0.1,
        "attention_dropout": 0.05,
    },
    "roberta": ROBERTA_SIZES,
    "xlm-roberta": ROBERTA_SIZES | {"hidden_act": "relu"},
    "megatron-bert": BERT_SIZES | {"hidden_act": "gelu_new", "layer_norm_eps": 1e-5},
    "electra": BERT_SIZES | {"embedding_size": 8, "classifier_dropout": 0.2},
    # The longer texts exceed the window. Layer 1 is local, between two global ones with another theta.
    "modernbert": {
        "hidden_size": 16,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 12,
        "max_position_embeddings": 64,
        "local_attention": 8,
        "layer_types": ["full_attention", "sliding_attention", "full_attention"],
        "global_rope_theta": 500.0,
        "local_rope_theta": 20.0,
        "classifier_activation": "gelu_new",
        "embedding_dropout": 0.15,
        "attention_dropout": 0.05,
        "mlp_dropout": 0.1,
        "classifier_dropout": 0.2,
        **{f"{name}_token_id": index for name, index in {"bos": 0, "cls": 0, "pad": 1, "eos": 2, "sep": 2}.items()},
    },
    # Distances over 4 share buckets, and the longest text has some that are beyond the last bucket.
    "deberta-v2": BERT_SIZES
    | {
        "relative_attention": True,
        "position_buckets": 8,
        "max_relative_positions": 24,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "position_biased_input": False,
    },
}


def numbered(pieces: list[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}


def word_piece(kind: Any, lower_case: bool) -> Any:
    characters = [c for c in PRINTABLE if not (lower_case and c.isupper())]
    inner = ["##" + piece for piece in [c for c in characters if c.isalnum()] + ENDINGS]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *inner, *WORDS]
    return kind(vocab=numbered(pieces), do_lower_case=lower_case)


def byte_level() -> Any:
    words = ["Ġ" + word for word in WORDS[:8]]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    pieces = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
    return transformers.RobertaTokenizer(vocab=numbered(pieces), merges=merges)


def unigram(kind: Any, before: list[str], after: list[str]) -> Any:
    scores = {"▁": -4, **dict.fromkeys(PRINTABLE, -8), **dict.fromkeys(ENDINGS, -7)}
    scores.update({"▁" + word: -6 for word in [*WORDS, *string.ascii_lowercase]})
    return kind(vocab=[(piece, float(scores.get(piece, 0))) for piece in [*before, *scores, *after]])


def tokenizer_of(family: str) -> Any:
    if family in ("roberta", "modernbert"):
        return byte_level()
    if family == "xlm-roberta":
        return unigram(transformers.XLMRobertaTokenizer, ["<s>", "<pad>", "</s>", "<unk>"], ["<mask>"])
    if family == "deberta-v2":
        return unigram(transformers.DebertaV2Tokenizer, ["[PAD]", "[CLS]", "[SEP]", "[UNK]"], ["[MASK]"])
    if family == "distilbert":
        return word_piece(transformers.DistilBertTokenizer, lower_case=True)
    return word_piece(transformers.BertTokenizer, lower_case=family != "bert")


def norm_weights(model: Any) -> set[str]:
    return {f"{name}.weight" for name, part in model.named_modules() if isinstance(part, torch.nn.LayerNorm)}


def random_tagger(family: str, vocabulary: int) -> Any:
    config = transformers.AutoConfig.for_model(
        family, vocab_size=vocabulary, id2label=dict(enumerate(TAGS)), label2id=numbered(TAGS), **CONFIGS[family]
    )
    model = transformers.AutoModelForTokenClassification.from_config(config, attn_implementation="eager")
    norms = norm_weights(model)
    for name, parameter in model.named_parameters():
        values = 0.25 * torch.randn_like(parameter) + (1.0 if name in norms else 0.0)
        # Multiples of 1/128 below 2 are exact in fp16 and bf16, so every layout holds the same numbers.
        parameter.data = (values * 128).round().clamp(-255, 255) / 128
    return model.eval()


def train(model: Any, folder: Path) -> dict[str, torch.Tensor]:
    lengths = torch.tensor(LENGTHS)
    mask = torch.arange(max(LENGTHS)) < lengths[:, None]
    ids = torch.randint(2, model.config.vocab_size, mask.shape).masked_fill(~mask, model.config.pad_token_id)
    labels = torch.randint(len(TAGS), mask.shape).masked_fill(~mask | (torch.rand(mask.shape) < 0.5), UNLABELLED)
    batch = {"input_ids": ids, "attention_mask": mask.long(), "labels": labels}

    named = dict(model.named_parameters())
    exempt = norm_weights(model) | {name for name in named if name.endswith(".bias")}
    groups = [
        {"params": [p for name, p in named.items() if name not in exempt], "weight_decay": 0.1},
        {"params": [p for name, p in named.items() if name in exempt], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.999), eps=1e-6)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, 2, STEPS)

    logits = model(**batch).logits[mask].detach()
    losses = []
    for step in range(STEPS):
        optimiser.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        losses.append(loss.item())
        if step == 0:
            gradients = copy.deepcopy(model)
            gradients.load_state_dict({name: parameter.grad for name, parameter in named.items()})
            gradients.save_pretrained(folder / "gradients")
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    model.save_pretrained(folder / "trained")
    return {
        "ids": ids[mask],
        "lengths": lengths,
        "labels": labels[mask],
        "logits": logits,
        "losses": torch.tensor(losses),
        "final_logits": model(**batch).logits[mask].detach(),
    }


def main() -> None:
    transformers.logging.disable_progress_bar()
    for seed, family in enumerate(CONFIGS):
        if sys.argv[1:] and family not in sys.argv[1:]:
            continue
        torch.manual_seed(seed)
        folder = FIXTURES / family
        shutil.rmtree(folder, ignore_errors=True)
        tokenizer = tokenizer_of(family)
        tokenizer.save_pretrained(folder)
        model = random_tagger(family, len(tokenizer))
        model.save_pretrained(folder)
        reference = train(model, folder)
        save_file(reference, folder / "reference.safetensors")
        print(family, tokenizer.tokenize("Took 2 tylenol for my Headache!"), reference["losses"].tolist())


if __name__ == "__main__":
    main()
