"""Texts per second in training, against Transformers' Trainer, or against medspan's own fp32."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import tweets
from ..table import NO_SLOWER, NO_SLOWER_TARGET, NOT_MEASURED, Outcome, Row, verdict
from ..variables import KEEP_FREED_MEMORY, ONLY_AVX2
from ..workbench import BERT, DISTILBERT, MINILM, TINY_BERT, Workbench, manifest, results

PEERS: dict[str, tuple[list[str], dict[str, str]]] = {"plain": ([], {}), "tuned": (["--tuned"], KEEP_FREED_MEMORY)}
OWN_OPTIONS = {"default": [], "--cuda-graphs": ["--cuda-graphs"], "fp32": ["--set", "precision=fp32"]}
SPEED = "train_texts_per_second"

Sides = dict[str, dict[str, Any] | None]


@dataclass
class Training:
    # As `Workbench.base_model` takes them.
    model: str
    steps: int
    # The least speed of medspan's default over each of these peers, or over its own `fp32`.
    over: dict[str, float]
    smoke_model: str = TINY_BERT
    batch_size: int = 16
    corpus: str = "tweets"
    long_documents: bool = False
    limits_memory: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    for_gpu: bool = False

    def row(self, name: str, job: str) -> Row:
        speeds = ", ".join(
            f"{least:g}× {side}" if side in PEERS else NO_SLOWER_TARGET for side, least in self.over.items()
        )
        target = speeds + "; no more memory" * self.limits_memory
        return Row(name, f"{job}, at batch {self.batch_size}", target, self.measure, self.for_gpu)

    def measure(self, bench: Workbench) -> Outcome:
        device, texts = bench.device(self.for_gpu), self.batch_size * bench.size(self.steps, 3)
        sides = self.train(bench, texts)
        measured = {name: side for name, side in sides.items() if side}
        # The target is for medspan as it comes, whatever its options would add.
        default = measured["default"]
        peers = [side for name, side in measured.items() if name in PEERS]
        speedups = {name: default["rate"] / measured[name]["rate"] for name in self.over if name in measured}
        memory = "gpu_peak_mib" if device == "cuda" else "peak_mib"
        used = {side["precision"] for side in measured.values()} if peers else set()
        rates = {precision: rate for precision, rate in bench.machine["gflops"][device].items() if precision in used}
        for side in measured.values():
            if side["precision"] in rates:
                gflop_per_text = 6 * peers[0]["encoder_weights"] * peers[0]["mean_tokens_per_text"] / 1e9
                side["share_of_matmul_rate"] = side["rate"] * gflop_per_text / rates[side["precision"]]

        def cell(name: str) -> str:
            if not (side := sides[name]):
                return f"{name}: {NOT_MEASURED}"
            speedup = f" ({speedups[name]:.2f}×)" if name in speedups else ""
            parts = [f"{name}: {side['rate']:,.1f} texts/s{speedup} in {side['precision']}"]
            parts += [f"{side[memory]:,.0f} MiB"] if memory in side else []
            parts += [f"{share:.0%} of the matrix rate"] if (share := side.get("share_of_matmul_rate")) else []
            return ", ".join(parts)

        conditions = [speedups[name] >= least if name in speedups else None for name, least in self.over.items()]
        if self.limits_memory:
            conditions += [default[memory] <= p[memory] if memory in default and memory in p else None for p in peers]
        size = f"{texts:,} texts" + (f" of {peers[0]['mean_tokens_per_text']:.1f} subtokens" if peers else "")
        size += "".join(f"; the {precision} matrix rate is {rate:,.0f} GFLOP/s" for precision, rate in rates.items())
        return Outcome(
            size=size,
            medspan=[cell(name) for name in sides if name not in PEERS],
            peers=[cell(name) for name in sides if name in PEERS],
            met=verdict(conditions),
            figures={"texts": texts, "matmul_gflops": rates, "speedups": speedups, **sides},
        )

    def project(self, bench: Workbench, texts: int) -> Path:
        source = tweets.draw(bench.pool(self.corpus))
        # A document takes about twenty sentences.
        count = texts * 32 if self.long_documents else texts
        folder = bench.project("train", source, train=count, dev=self.batch_size)
        if self.long_documents:
            # The tiny BERT has BERT base's vocabulary.
            bench.python("documents", TINY_BERT, folder / "train.tsv", folder / "train.tsv", texts)
        return folder

    def train(self, bench: Workbench, texts: int) -> Sides:
        """Each side's figures, medspan's first."""
        device, folder = bench.device(self.for_gpu), self.project(bench, texts)
        model, tokenizer = bench.base_model(self.smoke_model if bench.smoke else self.model)
        # medspan's clock includes CUDA's start, which would be much of so short an epoch.
        settings = {"precision": "bf16", "epochs": 2} if self.for_gpu else {}
        path = manifest(folder, "", model=model, tokenizer=tokenizer, batch_size=self.batch_size, **settings)
        bench.run(bench.binary, "fetch", path)

        sides: Sides = {}
        job = [model, "--tokenizer", tokenizer, "--train", folder / "train.tsv", "--batch-size", self.batch_size]
        for side in ["default", *["--cuda-graphs"] * self.for_gpu, *self.over]:
            if side in PEERS:
                flags, variables = PEERS[side]
                usage = bench.peer("hf_tagger", *job, "--device", device, *flags, on_gpu=device == "cuda", **variables)
                found = usage.printed() if usage else {}
            else:
                command = [bench.binary, "run", path, "--device", device, *OWN_OPTIONS[side]]
                start = bench.run if side == "default" else bench.attempt
                usage = start(*command, on_gpu=device == "cuda", **self.variables)
                run = results(path)["runs"][0] if usage else {}
                found = run and {SPEED: run[SPEED], "precision": run["settings"]["precision"]}
                shutil.rmtree(folder / "store", ignore_errors=True)
            sides[side] = {"rate": found.pop(SPEED), **found, **usage.figures()} if usage else None
        return sides


def on_gpu(shape: str, steps: int, batch_size: int) -> Training:
    over = {"plain": 4.0, "tuned": 2.0}
    return Training(
        f"random:{shape}", steps, over, f"random:small-{shape}", batch_size, limits_memory=True, for_gpu=True
    )


GPU_ROWS = [
    on_gpu("distilbert", 1200, 16).row("gpu-train-distilbert", "GPU training, bf16, DistilBERT's shape"),
    on_gpu("megatron", 300, 64).row("gpu-train-345m", "GPU training, bf16, Megatron-BERT's 345M shape"),
]
BERT_ROWS = [
    Training(DISTILBERT, 80, {"tuned": 1.7}, limits_memory=True).row(
        "train-distilbert", "CPU training, DistilBERT on tweets"
    ),
    Training(MINILM, 160, {"tuned": 2}, limits_memory=True).row("train-minilm", "CPU training, MiniLM-L6 on tweets"),
    Training(BERT, 36, {"tuned": 1.4}, corpus="ncbi-disease").row(
        "train-bert-ncbi", "CPU training, BERT base on `ncbi-disease` sentences"
    ),
    Training(BERT, 8, {"tuned": 1.4}, batch_size=4, corpus="ncbi-disease", long_documents=True).row(
        "train-bert-long", "CPU training, BERT base on documents of 512 subtokens"
    ),
    Training(DISTILBERT, 40, {"fp32": NO_SLOWER}, variables=ONLY_AVX2).row(
        "train-avx2", "CPU training with only AVX2, DistilBERT on tweets"
    ),
]
FAMILY_ROWS = [
    Training("answerdotai/ModernBERT-base", 28, {"tuned": 1.4}, "family:small-modernbert").row(
        "train-modernbert", "CPU training, ModernBERT base on tweets"
    ),
    Training("family:deberta", 20, {"tuned": 1.4}, "family:small-deberta").row(
        "train-deberta", "CPU training, DeBERTa-v3 base's shape on tweets"
    ),
    Training("family:electra", 36, {"tuned": 1.4}, "family:small-electra").row(
        "train-electra", "CPU training, ELECTRA base's shape on tweets"
    ),
]
ROWS = [*GPU_ROWS, *BERT_ROWS, *FAMILY_ROWS]
