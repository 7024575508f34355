"""Prediction against other engines on the same model, with the mentions that medspan finds in fp32 as the reference."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from .. import taggers, tweets
from ..process import Usage
from ..table import NO_SLOWER, NO_SLOWER_TARGET, NOT_MEASURED, Outcome, Row, verdict
from ..taggers import Tagger
from ..variables import KEEP_FREED_MEMORY, ONLY_AVX2
from ..workbench import DISTILBERT, Workbench

ENGINES = {"openvino": "OpenVINO", "onnx-int8": "int8 ONNX Runtime", "transformers": "Transformers in fp32"}
# The options with which `predict` reads every text in fp32.
FP32 = ["--precision", "fp32"]
# One mention in this many may differ from fp32's.
TOLERANCE = 1000


def mentions(path: Path) -> set[tuple[int, int, int, str]]:
    with open(path, encoding="utf-8") as file:
        posts = enumerate(map(json.loads, file))
        return {(at, span["start"], span["end"], span["label"]) for at, post in posts for span in post["spans"]}


def warm(folder: Path) -> None:
    """Reads a model's files, so that no side waits for the disk."""
    for path in filter(Path.is_file, folder.iterdir()):
        with open(path, "rb") as file:
            while file.read(1 << 20):
                pass


@dataclass
class Predicting:
    tagger: Tagger | str
    corpus: str
    texts: int
    # The least speed of medspan's default over each of these engines, or over its own `fp32`.
    over: dict[str, float] = field(default_factory=dict)
    engines: tuple[str, ...] = ("openvino", "onnx-int8")
    # Each side's fastest try counts.
    tries: int = 1
    one_at_a_time: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    for_gpu: bool = False

    def row(self, name: str, job: str) -> Row:
        def speed(side: str, least: float) -> str:
            if side not in ENGINES:
                return NO_SLOWER_TARGET
            return f"{least:g}× {ENGINES[side]}" if least > 1 else f"Ahead of {ENGINES[side]}"

        targets = [speed(*pair) for pair in self.over.items()]
        targets.append(f"1 mention in {TOLERANCE:,} may differ from fp32's")
        return Row(name, job, "; ".join(targets), self.measure, self.for_gpu)

    def commands(self, bench: Workbench, posts: Path, out: Path) -> dict[str, Callable[[], Usage | None]]:
        """What runs each side, with the reference first."""
        device = bench.device(self.for_gpu)
        model = taggers.ready(bench, self.tagger, device)
        predict = [bench.binary, "predict", model, posts, "-o", out, "--device", device]
        default = [bench.examples / "latency", model, posts, out] if self.one_at_a_time else predict
        commands: dict[str, Callable[[], Usage | None]] = {
            name: partial(bench.run, *command, on_gpu=False, **self.variables)
            for name, command in (("fp32", predict + FP32), ("default", default))
        }
        if isinstance(model, str):
            return commands
        folder = taggers.converted(bench, model) if set(self.engines) - {"transformers"} else model
        for path in filter(None, {model, folder}):
            warm(path)
        options = [posts, out, "--device", device, *["--one-at-a-time"] * self.one_at_a_time]
        for engine in self.engines if folder else ():
            job = [engine, folder, *options]
            commands[engine] = partial(bench.peer, "predict", *job, on_gpu=False, **KEEP_FREED_MEMORY)
        return commands

    def predict(self, bench: Workbench, texts: int) -> dict[str, dict[str, Any]]:
        """The figures of each side that ran."""
        folder = bench.project("predict", tweets.draw(bench.pool(self.corpus)), posts=texts)
        out = folder / "mentions.jsonl"
        commands = self.commands(bench, folder / "posts.tsv", out)
        tries: dict[str, list[dict[str, Any]]] = {}
        for name, command in [*commands.items()] * bench.size(self.tries, 1):
            if usage := command():
                found = mentions(out)
                out.unlink()
                if name == "fp32":
                    reference = found
                side = {**usage.figures(), "mentions": len(found), "differing_mentions": len(found ^ reference)}
                if self.one_at_a_time and name != "fp32":
                    latencies = usage.printed()["latencies"]
                    side |= {"median_seconds": statistics.median(latencies), "mean_seconds": statistics.mean(latencies)}
                tries.setdefault(name, []).append(side)
        return {name: min(sides, key=seconds) for name, sides in tries.items()}

    def measure(self, bench: Workbench) -> Outcome:
        texts = bench.size(self.texts, 200)
        sides = self.predict(bench, texts)
        default, expected = sides["default"], sides["fp32"]["mentions"]
        # A whole file's time says nothing of one text's.
        rivals = self.engines if self.one_at_a_time else ("fp32", *self.engines)
        speedups = {name: seconds(sides[name]) / seconds(default) for name in rivals if name in sides}

        def cell(name: str) -> str:
            if not (side := sides.get(name)):
                return f"{ENGINES[name]}: {NOT_MEASURED}"
            time = f"{side['seconds']:.2f} s" + " for the whole file" * self.one_at_a_time
            if "median_seconds" in side:
                time = f"{1000 * side['median_seconds']:.2f} ms (mean {1000 * side['mean_seconds']:.2f})"
            speedup = f" ({speedups[name]:.2f}×)" if name in speedups else ""
            found = f"{expected:,} mentions" if name == "fp32" else f"{side['differing_mentions']:,} differ"
            return f"{ENGINES.get(name, name)}: {time}{speedup}, {side['peak_mib']:,.0f} MiB, {found}"

        conditions = [speedups[name] >= least if name in speedups else None for name, least in self.over.items()]
        # With no mentions, agreeing shows nothing.
        conditions.append(default["differing_mentions"] * TOLERANCE <= expected if expected else None)
        return Outcome(
            size=f"{texts:,} texts",
            medspan=[cell("default"), cell("fp32")],
            peers=[cell(engine) for engine in self.engines],
            met=verdict(conditions),
            figures={"texts": texts, "speedups": speedups, **sides},
        )


def seconds(side: dict[str, Any]) -> float:
    """The time that sides are compared by."""
    return side.get("median_seconds", side["seconds"])


DRUGS = Tagger(DISTILBERT, "tweets", 1280, mention_rate=0.5)
DENSE = Tagger(DISTILBERT, "bionlp13cg", 6400, batch_size=16)
ROBERTA = Tagger("FacebookAI/roberta-base", "bionlp13cg", 800, learning_rate=7e-5)
FROM_SCRATCH = Tagger("random:distilbert", "tweets", 6400, batch_size=16, mention_rate=0.75)
AHEAD = {"openvino": 1.0}

ROWS = [
    Predicting(DRUGS, "tweets-dev", 200, AHEAD, tries=3).row("predict-small", "`predict`, DistilBERT on a few tweets"),
    Predicting(DRUGS, "tweets-dev", 5000, {"openvino": 1.7, "onnx-int8": 1.4}).row(
        "predict-large", "`predict`, DistilBERT on tweets"
    ),
    Predicting(DENSE, "bionlp13cg-test", 1900, AHEAD).row("predict-dense", "`predict`, DistilBERT on `bionlp13cg`"),
    Predicting(DRUGS, "tweets-dev", 1000, AHEAD, engines=("openvino",), one_at_a_time=True).row(
        "predict-one", "median latency of one tweet through the Rust API, DistilBERT"
    ),
    Predicting(ROBERTA, "bionlp13cg-test", 1000, engines=()).row(
        "predict-roberta", "`predict`, RoBERTa base on `bionlp13cg`"
    ),
    Predicting("dslim/bert-base-NER", "wnut17", 2000, engines=()).row(
        "predict-ner", "`predict`, `dslim/bert-base-NER` on `wnut17`"
    ),
    Predicting(DRUGS, "tweets-dev", 1000, {"fp32": NO_SLOWER}, engines=(), tries=2, variables=ONLY_AVX2).row(
        "predict-avx2", "`predict` with only AVX2, DistilBERT on tweets"
    ),
    Predicting(FROM_SCRATCH, "tweets", 54_000, {"transformers": 2}, engines=("transformers",), for_gpu=True).row(
        "gpu-predict", "`predict` on a GPU, DistilBERT's shape on tweets"
    ),
]
