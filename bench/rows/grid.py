"""A grid of small runs from start to tables: two ranks against one, and against the tuned peer in a loop."""

import itertools
import shutil

from .. import tweets
from ..table import NOT_MEASURED, Outcome, Row, verdict
from ..workbench import TINY_BERT, Workbench, manifest
from .training import PEERS

OVER_ONE_RANK = 1.8
OVER_PEER = 2


def measure(bench: Workbench) -> Outcome:
    train, dev = bench.size(3200, 48), bench.size(320, 16)
    folder = bench.project("grid", tweets.draw(bench.pool()), train=train, dev=dev)
    rates, seeds = [1e-4, 3e-4, 5e-4, 1e-3][: bench.size(4, 1)], [1, 2]
    path = manifest(folder, model=TINY_BERT, learning_rate=rates, seed=seeds)
    bench.run(bench.binary, "fetch", path)

    run = [bench.binary, "run", path, "--device", "cpu"]
    two = bench.run("mpirun", "-np", 2, "--bind-to", "none", *run, OMP_NUM_THREADS="1").seconds
    shutil.rmtree(folder / "store")
    one = bench.run(*run, OMP_NUM_THREADS="1").seconds

    flags, variables = PEERS["tuned"]
    job = [TINY_BERT, "--train", folder / "train.tsv", "--dev", folder / "dev.tsv", "--device", "cpu", *flags]
    cells = list(itertools.product(rates, seeds))
    loop = [
        bench.peer("hf_tagger", *job, "--learning-rate", rate, "--seed", seed, on_gpu=False, **variables)
        for rate, seed in cells
    ]
    peer = sum(usage.seconds for usage in loop if usage) if all(loop) else None
    return Outcome(
        size=f"{len(cells)} runs of the tiny BERT, each on {train:,} tweets and scored on {dev:,}",
        medspan=[f"2 ranks: {two:.1f} s"],
        peers=[
            f"one single-threaded rank: {one:.1f} s ({one / two:.2f}×)",
            f"tuned, once for each run: {f'{peer:.1f} s ({peer / two:.2f}×)' if peer else NOT_MEASURED}",
        ],
        met=verdict([one / two >= OVER_ONE_RANK, peer / two >= OVER_PEER if peer else None]),
        figures={"two_ranks_seconds": two, "one_rank_seconds": one, "tuned_seconds": peer},
    )


ROWS = [Row("grid", "a grid on 2 ranks, start to tables", f"{OVER_ONE_RANK}× one rank; {OVER_PEER}× tuned", measure)]
