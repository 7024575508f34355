"""Writes tests/fixtures/subtokens: a small made-up tokenizer in each layout, and Transformers' ids for it.

Usage: python tests/reference/subtokens.py
"""

import json
import shutil
import string
from pathlib import Path
from typing import Any

import transformers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/subtokens"
KNOWN = ["advil", "Advil", "zofran", "took", "200", "mg", "cafe"]
WORDS = [
    *KNOWN,
    *["ADVIL", "advil200mg", "tookadvil", "Zofran's", "café", "CAFÉ", "a", ",", "?!", "(G2T)", "#zofran"],
    *["@USER", "HTTPURL", ":pill:", "吃药", "💊", "a💊b"],
    *["\u200b", "zo\u00adfran", "\U000feb14", "ibuprofen", "Ibuprofen!", "a" * 101, "[SEP]", "x[MASK]"],
]
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "é吃"
BERT_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORD_PIECES = [*BERT_SPECIAL, *CHARACTERS, *KNOWN, *(f"##{piece}" for piece in [*CHARACTERS, *KNOWN])]
ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]


def lines(rows: list[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


def merges_of(words: list[list[str]]) -> list[tuple[str, str]]:
    """Merges that build each word from the left."""
    return list(dict.fromkeys(("".join(word[:n]), word[n]) for word in words for n in range(1, len(word))))


def folder(name: str, model_type: str, files: dict[str, Any]) -> Path:
    path = FIXTURES / name
    path.mkdir(parents=True)
    for file, content in {"config.json": {"model_type": model_type}, **files}.items():
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (path / file).write_text(text, encoding="utf-8")
    return path


def load(path: Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(path, add_prefix_space=True, split_special_tokens=True)


def write_word_piece() -> None:
    vocab = {"vocab.txt": lines(WORD_PIECES)}
    uncased = folder("bert-vocab", "bert", vocab)
    cased = {"tokenizer_config.json": {"do_lower_case": False}}
    folder("megatron-cased", "megatron-bert", {**vocab, **cased, "added_tokens.json": {"ibuprofen": len(WORD_PIECES)}})

    padded = load(uncased).backend_tokenizer
    padded.add_tokens([AddedToken("ibuprofen")])
    padded.enable_padding(length=16)
    padded.enable_truncation(4)
    settings = {"strip_accents": False, "tokenize_chinese_chars": False, "model_max_length": 512}
    folder("distilbert-padded", "distilbert", {"tokenizer.json": padded.to_str(), "tokenizer_config.json": settings})


def write_byte_level() -> None:
    merges = merges_of([list(word) for word in [*(f"Ġ{word}" for word in KNOWN), *KNOWN]])
    tokens = [*ROBERTA_SPECIAL, *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
    files = {
        "vocab.json": {token: index for index, token in enumerate(tokens)},
        "merges.txt": lines(["#version: 0.2", *map(" ".join, merges)]),
    }
    plain: Any = transformers.AutoTokenizer.from_pretrained(folder("roberta-merges", "roberta", files))
    folder("roberta", "roberta", {"tokenizer.json": plain.backend_tokenizer.to_str()})

    # ModernBERT has BERT's special tokens after a byte-level vocabulary, and composes accents.
    modern = plain.backend_tokenizer
    modern.normalizer = normalizers.NFC()
    modern.add_special_tokens(BERT_SPECIAL)
    frame = [(token, modern.token_to_id(token)) for token in ["[CLS]", "[SEP]"]]
    modern.post_processor = processors.TemplateProcessing(single="[CLS] $A [SEP]", special_tokens=frame)
    named = {f"{token.strip('[]').lower()}_token": token for token in BERT_SPECIAL}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **named}
    folder("modernbert", "modernbert", {"tokenizer.json": modern.to_str(), "tokenizer_config.json": settings})


def write_unigram() -> None:
    pieces = ["▁", *CHARACTERS, *KNOWN, *(f"▁{word}" for word in KNOWN)]
    vocab = [*((token, 0.0) for token in ROBERTA_SPECIAL), *((piece, -8.0) for piece in pieces), ("<mask>", 0.0)]
    tokenizer = transformers.XLMRobertaTokenizer(vocab=vocab)
    folder("xlm-roberta", "xlm-roberta", {"tokenizer.json": tokenizer.backend_tokenizer.to_str()})


def write_sentence_piece() -> None:
    model = sentencepiece_model_pb2.ModelProto(trainer_spec={"unk_id": 3})
    for token in ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]:
        model.pieces.add(piece=token, type="UNKNOWN" if token == "[UNK]" else "CONTROL")
    for rank, piece in enumerate([*(f"▁{word}" for word in KNOWN), *KNOWN, "▁", *CHARACTERS]):
        model.pieces.add(piece=piece, score=-4 - rank / 16)
    model.pieces.add(piece="G2", type="USER_DEFINED")
    for name, changed in [("deberta", False), ("deberta-lowered", True)]:
        settings = {"do_lower_case": changed, "split_by_punct": changed, "vocab_type": "spm"}
        path = folder(name, "deberta-v2", {"tokenizer_config.json": settings})
        (path / "spm.model").write_bytes(model.SerializeToString())


def write_fastbpe() -> None:
    whole = [*KNOWN, "@USER", "HTTPURL"]
    merges = merges_of([[*word[:-1], f"{word[-1]}</w>"] for word in whole])
    # `zofra@@` and `cafe` are left out, as the real vocabulary leaves out some of what its merges make.
    pieces = [*CHARACTERS, *(f"{start}@@" for start in [*CHARACTERS, "advi", "too", "20"]), *whole]
    files = {
        "config.json": {"model_type": "roberta", "tokenizer_class": "BertweetTokenizer"},
        "vocab.txt": lines([f"{piece} 7" for piece in pieces if piece != "cafe"]),
        "bpe.codes": lines([f"{left} {right} 7" for left, right in merges]),
    }
    folder("bertweet", "roberta", files)


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    write_word_piece()
    write_byte_level()
    write_unigram()
    write_sentence_piece()
    write_fastbpe()
    for path in sorted(FIXTURES.iterdir()):
        tokenizer = load(path)
        if path.name == "modernbert":
            # Its generic class ignores the argument, and would read each word as the inside of another.
            tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True
        # In Transformers, DeBERTa's special tokens match in a text as ordinary pieces. In medspan they do not.
        words = WORDS[:-2] if "deberta" in path.name else WORDS
        ids = tokenizer(words, is_split_into_words=True)["input_ids"]
        special = sorted(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})
        expected = {"words": words, "ids": ids, "vocabulary": len(tokenizer), "special": special}
        (path / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
