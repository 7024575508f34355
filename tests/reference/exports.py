"""Checks that exported runs load in Transformers and give the probabilities that were scored.

Usage: exports.py MEDSPAN

Trains a tiny model of each family for a few steps, and BERTweet's, DeBERTa's and NVIDIA's layouts too.
Each export is then read by the Python in its own model card.
"""

import contextlib
import csv
import io
import json
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.numpy import load_file
from transformers import AutoModelForTokenClassification, pipeline
from transformers.utils import logging

import torch

REPOSITORY = Path(__file__).resolve().parents[2]
MODELS = REPOSITORY / "tests/fixtures/models"
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "megatron-bert", "electra", "modernbert", "deberta-v2"]
SWEEPS: dict[str, dict[str, object]] = {
    **{family: {"model": MODELS / family} for family in FAMILIES},
    "bertweet": {"model": MODELS / "layouts/bertweet-base"},
    "spm": {"model": MODELS / "deberta-v2", "tokenizer": MODELS.parent / "subtokens/deberta"},
    "lowered": {"model": MODELS / "modernbert", "lowercase": True},
    "nemo": {"model": MODELS / "layouts/current.nemo", "tokenizer": MODELS / "megatron-bert"},
}
TEXTS = ["took two Advil, then zinc", "#MyZofranPump helps", "café naïve 😩 tylenol/advil", "[SEP] <s> it's 5mg"]
TOLERANCE = 1e-5


def train(medspan: str, folder: Path, name: str) -> None:
    with open(folder / "dev.tsv", "w", newline="", encoding="utf-8") as file:
        rows = [(TEXTS[0], 9, 14), *((text, "-", "-") for text in TEXTS[1:])]
        csv.writer(file, delimiter="\t").writerows([("text", "start", "end"), *rows])
    settings = "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in SWEEPS[name].items())
    (folder / "e.toml").write_text(
        "name = 'e'\n[data]\ntrain = 'dev.tsv'\ndev = 'dev.tsv'\n"
        f"[[sweep]]\nname = 'run'\nepochs = 1\nbatch_size = 2\nlearning_rate = 1e-2\n{settings}"
    )
    for arguments in (["run", "e.toml", "--device", "cpu"], ["export", "e.toml", "run", "export"]):
        done = subprocess.run([medspan, *arguments], cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr


def difference(folder: Path) -> float:
    """The largest gap between a word's probability in Transformers and in the store."""
    export = folder / "export"
    _, loading = AutoModelForTokenClassification.from_pretrained(export, output_loading_info=True)
    assert not any(loading.values()), loading
    (snippet,) = re.findall(r"```python\n(.*?)```", (export / "README.md").read_text(), re.DOTALL)
    (folder / "snippet.py").write_text(snippet.replace("THIS_FOLDER", str(export)))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        card = runpy.run_path(str(folder / "snippet.py"))
    assert re.fullmatch(r"(\w+ (O|[BI]-DRUG)\n){3}", printed.getvalue()), printed.getvalue()
    tokenizer, model = card["tokenizer"], card["model"]
    # This text is longer than any model's limit.
    assert pipeline("token-classification", str(export), device="cpu", ignore_labels=[])("took two Advil " * 300)

    (stored,) = (
        load_file(path) for path in (folder / "store").rglob("*.safetensors") if "words" in load_file(path)
    )
    gaps = []
    for text, start, end in zip(TEXTS, stored["bounds"][:-1], stored["bounds"][1:], strict=True):
        words = [text[left:right] for left, right in stored["words"][start:end]]
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        found = model(**inputs).logits[0].softmax(-1)
        first = 1
        for word, expected in zip(words, stored["probabilities"][start:end], strict=True):
            gaps.append((found[first] - torch.tensor(expected)).abs().max().item())
            first += len(tokenizer.tokenize(word))
        assert first == len(found) - 1
    return max(gaps)


def main() -> None:
    logging.disable_progress_bar()
    for name in SWEEPS:
        with tempfile.TemporaryDirectory() as scratch:
            train(str(Path(sys.argv[1]).resolve()), Path(scratch), name)
            gap = difference(Path(scratch))
        print(f"{name}: probabilities differ by at most {gap:.1e}")
        assert gap < TOLERANCE


if __name__ == "__main__":
    main()
