"""What every row works with: the programs, a scratch folder, the corpora and the machine's facts."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import tweets
from .corpora import Corpora
from .process import Failed, Usage, measure
from .tweets import Tweet

ROOT = Path(__file__).resolve().parent.parent
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
BERT = "google-bert/bert-base-uncased"
# The program in `peers` that writes a model whose name has each prefix.
RANDOM_WEIGHTS = {"random": "random_model", "family": "random_family"}
# Only a bundle has this file.
PACKED_FROM = ROOT / "COMMIT"


@dataclass
class Workbench:
    binary: Path
    examples: Path
    scratch: Path
    # The open corpora's folder.
    data: Path | None = None
    # A folder for the models that rows make, which outlasts the scratch folder.
    keep: Path | None = None
    smoke: bool = False
    deadline: float | None = None
    # What `peers.machine` found.
    machine: dict[str, Any] = field(default_factory=dict)
    # What went wrong without costing a whole row.
    failures: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.corpora = Corpora(self.data, ROOT / "sample/train.tsv", lenient=self.smoke, convert=self.convert)

    def pool(self, corpus: str = "tweets") -> list[Tweet]:
        return self.corpora.pool(corpus)

    def convert(self, file: Path) -> Path:
        converted = self.scratch / f"{file.parent.name}-{file.stem}.tsv"
        self.run(self.binary, "convert", file, converted)
        return converted

    def size(self, full: int, smoke: int) -> int:
        return smoke if self.smoke else full

    def run(self, *command: object, on_gpu: bool = False, **variables: str) -> Usage:
        if on_gpu:
            # Transformers' Trainer would spread over every GPU in sight.
            variables["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        return measure(command, variables, self.machine["gpu_uuid"] if on_gpu else None, self.deadline)

    def attempt(self, *command: object, on_gpu: bool = False, **variables: str) -> Usage | None:
        """As `run`, for a figure that a row can do without."""
        try:
            return self.run(*command, on_gpu=on_gpu, **variables)
        except Failed as failure:
            self.failures.append(str(failure))
            return None

    def python(self, module: str, *arguments: object, **variables: str) -> Usage:
        return self.run(*_program(module), *arguments, on_gpu=False, **variables)

    def peer(self, module: str, *arguments: object, on_gpu: bool = False, **variables: str) -> Usage | None:
        """A peer that is absent, broken or out of time is not measured, and medspan's figures are kept."""
        if not self.machine["transformers"]:
            return None
        return self.attempt(*_program(module), *arguments, on_gpu=on_gpu, **variables)

    def device(self, for_gpu: bool) -> str:
        """Where a row runs. A smoke run takes the GPU rows through the CPU if it must."""
        return "cuda" if for_gpu and self.machine["gpus"] else "cpu"

    def project(self, name: str, source: Iterator[Tweet], **counts: int) -> Path:
        """A folder with a file of tweets for each keyword. It replaces any earlier one of that name."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for split, count in counts.items():
            tweets.write(folder / f"{split}.tsv", itertools.islice(source, count))
        return folder

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` writes the first time it is asked for. It appears whole or not at all."""
        folder = (self.keep or self.scratch) / "models" / name
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as draft:
                make(Path(draft) / folder.name)
                (Path(draft) / folder.name).rename(folder)
        return folder

    def base_model(self, name: str) -> tuple[str, str]:
        """A model and its tokenizer, from a hub name or from `PREFIX:SHAPE`, which gives random weights."""
        prefix, _, shape = name.rpartition(":")
        if not prefix:
            return name, name
        folder = self.kept(f"{prefix}-{shape}", lambda out: self.python(RANDOM_WEIGHTS[prefix], shape, out))
        return str(folder), TINY_BERT


def commit() -> str:
    """The checkout's commit, or in a bundle the one that it was packed from."""
    if PACKED_FROM.exists():
        return PACKED_FROM.read_text().strip()

    def git(*words: str) -> str:
        return subprocess.run(["git", *words], check=False, cwd=ROOT, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "src", "bench", "examples", "Cargo.toml", "Cargo.lock", "build.rs")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + (" with changes" if changed else "")


def _program(module: str) -> list[str]:
    return [sys.executable, "-m", f"bench.peers.{module}"]


def manifest(folder: Path, more: str = "", **settings: object) -> Path:
    """Writes a manifest of one sweep, `run`, over the folder's files. The peers cut words at punctuation too."""
    data = {split: f"{split}.tsv" for split in ("train", "dev", "test") if (folder / f"{split}.tsv").exists()}
    sweep = {"name": "run", "epochs": 1, "words": "punctuation", **settings}
    return write_manifest(folder / "bench.toml", data, sweep, more)


def write_manifest(path: Path, data: Mapping[str, object], sweep: Mapping[str, object], more: str = "") -> Path:
    lines = []
    for header, keys in (("[data]", data), ("[[sweep]]", sweep)):
        lines += [header, *(f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items())]
    path.write_text("\n".join([*lines, more]))
    return path


def results(manifest: Path) -> dict[str, Any]:
    return json.loads((manifest.parent / "results" / manifest.stem / "results.json").read_text())
