"""Times what sampling, a cascade and halving save, and writes results/savings.md. Close other programs first.

It needs the data and the runs that `make results` leaves in experiments/store. The peer takes over twenty minutes on
two cores, so its answers are kept there too; remove the folder `peer` to time it again.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from .process import Failed, Usage
from .workbench import ROOT, Workbench, commit, results, write_manifest

RARE, HALVING = (ROOT / f"experiments/open-{name}.toml" for name in ("rare", "halving"))
STORE = ROOT / "experiments/store"
DATA, PEER, SUBMISSIONS = STORE / "open-data", STORE / "peer", STORE / "submissions/open-rare"
SEEDS = (1, 2, 3)


def files(split: str) -> list[Path]:
    return [DATA / f"{kind}-{split}.tsv" for kind in ("medical", "everyday")]


def medspan(bench: Workbench, *arguments: object) -> Usage:
    return bench.run(bench.binary, *arguments)


def difference(bench: Workbench, test: Path, a: Path, b: Path) -> str:
    """The strict F1 of `a` minus that of `b`, with its interval."""
    strict = json.loads(medspan(bench, "compare", test, a, b, "--json").output)["strict"]
    return "{difference:+.3f} [{interval[0]:.3f}, {interval[1]:.3f}]".format(**strict)


def train_peer(bench: Workbench) -> None:
    splits = [word for split in ("train", "dev", "test") for word in (f"--{split}", *files(split))]
    settings = ["--tuned", "--epochs", 4, "--learning-rate", 1e-4]
    usage = bench.python("hf_tagger", "sentence-transformers/all-MiniLM-L6-v2", *settings, *splits, "--mentions", PEER)
    (PEER / "result.json").write_text(json.dumps(usage.printed()))


def training(bench: Workbench, test: Path) -> Iterator[str]:
    yield "## Training\n\nOne process on all cores, from the files to the dev score. Test is scored afterwards.\n"
    yield "| Run | Seconds | Dev strict F1 |\n|---|---|---|"
    peer = json.loads((PEER / "result.json").read_text())
    yield f"| hf_tagger.py --tuned | {peer['seconds']:.1f} | {peer['strict_f1']:.3f} |"
    rare = tomllib.loads(RARE.read_text(encoding="utf-8"))
    data = {key: value for key, value in rare["data"].items() if key != "test"}
    short = rare["defaults"] | next(sweep for sweep in rare["sweep"] if sweep["name"] == "short")
    for seed in SEEDS:
        manifest = write_manifest(bench.scratch / f"short{seed}.toml", data, short | {"seed": seed})
        usage = medspan(bench, "run", manifest, "--data-dir", DATA, "--store", bench.scratch / f"store{seed}")
        f1 = results(manifest)["runs"][0]["dev"]["strict"]["f1"]
        yield f"| short, seed {seed} | {usage.seconds:.1f} | {f1:.3f} |"
    yield "\n| Run | Test strict F1 minus the peer's |\n|---|---|"
    for name in [*(f"{sweep}-seed{seed}" for sweep in ("short", "rare") for seed in SEEDS), "five"]:
        yield f"| {name} | {difference(bench, test, SUBMISSIONS / f'{name}.tsv', PEER / 'test.jsonl')} |"


def cascade(bench: Workbench, test: Path) -> Iterator[str]:
    yield "\n## Cascade\n\nThe whole predict command on the test tweets, loading included.\n"
    yield "| Model | Seconds | Correct mentions |\n|---|---|---|"
    for name in ("five", "cascade", "screen"):
        model, found = bench.scratch / name, bench.scratch / f"{name}.jsonl"
        medspan(bench, "export", RARE, name, model, "--data-dir", DATA, "--store", STORE)
        usage = medspan(bench, "predict", model, test, "-o", found)
        strict = json.loads(medspan(bench, "score", test, found, "--json").output)["strict"]
        yield f"| {name} | {usage.seconds:.1f} | {strict['true_positives']} |"


def halving(bench: Workbench, test: Path, launcher: list[str]) -> Iterator[str]:
    yield "\n## Halving\n\nThe whole run command on experiments/open-halving.toml, each in an empty store.\n"
    yield "| Grid | Seconds | Epochs | Winner | Its dev strict F1 |\n|---|---|---|---|---|"
    for way, settings in (("full", []), ("halved", ["--set", "halving=3"])):
        store, out = bench.scratch / way, bench.scratch / f"{way}-results"
        folders = ["--data-dir", DATA, "--store", store, "--results", out]
        usage = bench.run(*launcher, bench.binary, "run", HALVING, *folders, *settings)
        found = json.loads((out / "results.json").read_text())
        epochs, winner = sum(len(run["epochs"]) for run in found["runs"]), found["ensembles"][0]
        f1 = winner["dev"]["strict"]["f1"]
        yield f"| {way} | {usage.seconds:.1f} | {epochs} | {winner['members'][0]} | {f1:.3f} |"
    halved, full = (bench.scratch / way / "submissions/open-halving/winner.tsv" for way in ("halved", "full"))
    yield f"\nOn test, the halved grid's winner minus the full grid's: {difference(bench, test, halved, full)}."


def main() -> None:
    cli = argparse.ArgumentParser(prog="python -m bench.savings", description=__doc__)
    cli.add_argument("launcher", nargs=argparse.REMAINDER, help="starts the halving grids, such as `mpirun -np 2`")
    launcher = cli.parse_args().launcher
    if not (SUBMISSIONS / "cascade.tsv").exists():
        sys.exit("error: run `make results` first")
    # Leaving by an exception ends the command in hand and removes the scratch folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="medspan-savings-") as scratch:
        binary = Path(os.environ.get("MEDSPAN", ROOT / "target/release/medspan")).absolute()
        bench = Workbench(binary, examples=Path(), scratch=Path(scratch), pool=[], smoke=False, deadline=None)
        test = bench.scratch / "test.tsv"
        test.write_bytes(b"".join(file.read_bytes() for file in files("test")))
        try:
            if not (PEER / "result.json").exists():
                train_peer(bench)
            lines = [
                "# What sampling, a cascade and halving save\n",
                f"`make savings` at commit {commit()}, on {bench.python('machine').printed()['hardware']}.",
                "Each time is one measurement. In brackets: 95% paired bootstrap intervals.\n",
                *training(bench, test),
                *cascade(bench, test),
                *halving(bench, test, launcher),
            ]
        except Failed as failure:
            sys.exit(f"error: {failure}")
    (ROOT / "results/savings.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
