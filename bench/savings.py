"""Times what sampling, a cascade and halving save, and writes results/savings.md. Close other programs first.

Without --rare, it needs the data and the runs that `make results` leaves in experiments/store. The peer takes ten
minutes or more on two cores, so its answers are kept there too; remove the folder `peer` to time it again.
"""

import argparse
import hashlib
import json
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .process import Failed, Usage
from .rows.training import PEERS
from .workbench import MINILM, ROOT, Workbench, commit, results, write_manifest

RARE, HALVING = (ROOT / f"experiments/open-{name}.toml" for name in ("rare", "halving"))
STORE = ROOT / "experiments/store"
DATA, PEER, SUBMISSIONS = STORE / "open-data", STORE / "peer", STORE / "submissions/open-rare"
SPLITS = ("train", "dev", "test")
SOONER = 8
PAGE = ROOT / "results/savings.md"
PREFACE = """# What sampling, a cascade and halving save

Each time is one measurement. In brackets: 95% paired bootstrap intervals.
"""


def files(data: Path, split: str) -> list[Path]:
    return [data / f"{kind}-{split}.tsv" for kind in ("medical", "everyday")]


def medspan(bench: Workbench, *arguments: object) -> Usage:
    return bench.run(bench.binary, *arguments)


def strict(bench: Workbench, test: Path, found: Path) -> dict[str, Any]:
    return json.loads(medspan(bench, "score", test, found, "--json").output)["strict"]


def difference(bench: Workbench, test: Path, a: Path, b: Path) -> str:
    """The strict F1 of `a` minus that of `b`, with its interval."""
    found = json.loads(medspan(bench, "compare", test, a, b, "--json").output)["strict"]
    return "{difference:+.3f} [{interval[0]:.3f}, {interval[1]:.3f}]".format(**found)


def peer(bench: Workbench, data: Path) -> dict[str, Any]:
    """Its figures, which are measured again only on other hardware, software or data."""
    splits = {split: files(data, split) for split in SPLITS}
    contents = b"".join(file.read_bytes() for paths in splits.values() for file in paths)
    setup = [bench.machine["hardware"], bench.machine["transformers"], hashlib.sha256(contents).hexdigest()]
    kept = PEER / "result.json"
    if not kept.exists() or json.loads(kept.read_text()).get("setup") != setup:
        kept.unlink(missing_ok=True)
        flags, variables = PEERS["tuned"]
        job = [word for split, paths in splits.items() for word in (f"--{split}", *paths)]
        settings = [*flags, "--epochs", 4, "--learning-rate", 1e-4, "--device", "cpu", "--mentions", PEER]
        usage = bench.python("hf_tagger", MINILM, *job, *settings, **variables)
        kept.write_text(json.dumps(usage.printed() | usage.figures() | {"setup": setup}))
    return json.loads(kept.read_text())


def training(bench: Workbench, data: Path, test: Path, seeds: list[int]) -> Iterator[str]:
    splits = {split: files(data, split) for split in SPLITS}
    sweep = {"name": "rare", "recipe": "rare", "model": MINILM}
    manifests = [write_manifest(bench.scratch / f"rare{seed}.toml", splits, sweep | {"seed": seed}) for seed in seeds]
    medspan(bench, "fetch", manifests[0])
    theirs = peer(bench, data)
    yield "The whole `rare` recipe with MiniLM-L6, from the files to the tables, against four epochs of tuned"
    yield "Transformers on all the data. Each is one process on all cores, and predicts dev and test."
    yield f"The target is {SOONER}× sooner.\n"
    yield "| Run | Precision | Seconds | Sooner | Dev strict F1 | Test strict F1 | Test F1 minus Transformers' |"
    yield "|---|---|---|---|---|---|---|"
    scores = f"{theirs['strict_f1']:.3f} | {strict(bench, test, PEER / 'test.jsonl')['f1']:.3f}"
    yield f"| Transformers | {theirs['precision']} | {theirs['seconds']:.1f} | | {scores} | |"
    for seed, manifest in zip(seeds, manifests, strict=True):
        store = bench.scratch / f"store{seed}"
        seconds = medspan(bench, "run", manifest, "--store", store, "--device", "cpu").seconds
        run = results(manifest)["runs"][0]
        cells = [f"rare, seed {seed}", run["settings"]["precision"], f"{seconds:.1f}"]
        cells += [f"{theirs['seconds'] / seconds:.1f}×", *(f"{run[on]['strict']['f1']:.3f}" for on in ("dev", "test"))]
        found = store / "submissions" / manifest.stem / f"{run['name']}.tsv"
        yield f"| {' | '.join(cells)} | {difference(bench, test, found, PEER / 'test.jsonl')} |"


def cascade(bench: Workbench, test: Path) -> Iterator[str]:
    yield "The whole predict command on the test tweets, loading included.\n"
    yield "| Model | Seconds | Correct mentions |\n|---|---|---|"
    for name in ("five", "cascade", "screen"):
        model, found = bench.scratch / name, bench.scratch / f"{name}.jsonl"
        medspan(bench, "export", RARE, name, model, "--data-dir", DATA, "--store", STORE)
        usage = medspan(bench, "predict", model, test, "-o", found)
        yield f"| {name} | {usage.seconds:.1f} | {strict(bench, test, found)['true_positives']} |"


def halving(bench: Workbench, test: Path, launcher: list[str]) -> Iterator[str]:
    yield "The whole run command on experiments/open-halving.toml, each in an empty store.\n"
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


def arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser(prog="python -m bench.savings", description=__doc__)
    cli.add_argument("--rare", type=Path, metavar="DATA", help="only the `rare` recipe, on the open corpora in DATA")
    cli.add_argument("--seeds", type=int, default=3, metavar="COUNT", help="of the `rare` recipe (default: 3)")
    cli.add_argument("launcher", nargs=argparse.REMAINDER, help="starts the halving grids, such as `mpirun -np 2`")
    args = cli.parse_args()
    if args.seeds < 1:
        cli.error("--seeds must be at least 1")
    if not args.rare and not (SUBMISSIONS / "cascade.tsv").exists():
        sys.exit("error: run `make results` first")
    return args


def write(sections: dict[str, str]) -> None:
    """Replaces those sections of the page, and keeps the others."""
    preface, *old = (PAGE.read_text(encoding="utf-8") if PAGE.exists() else PREFACE).split("\n## ")
    kept = dict(section.split("\n\n", 1) for section in old)
    parts = [preface if kept.keys() - sections.keys() else PREFACE]
    parts += [f"{title}\n\n{text}" for title, text in (kept | sections).items()]
    PAGE.write_text("\n## ".join(parts), encoding="utf-8")


def main() -> None:
    args = arguments()
    data = args.rare.absolute() / "tweets" if args.rare else DATA
    # Leaving by an exception ends the command in hand and removes the scratch folder.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="medspan-savings-") as scratch:
        binary = Path(os.environ.get("MEDSPAN", ROOT / "target/release/medspan")).absolute()
        bench = Workbench(binary, examples=Path(), scratch=Path(scratch))
        test = bench.scratch / "test.tsv"
        try:
            test.write_bytes(b"".join(file.read_bytes() for file in files(data, "test")))
            bench.machine = bench.python("machine").printed()
            command = f"python -m bench.savings --rare DIR --seeds {args.seeds}" if args.rare else "make savings"
            source = f"`{command}` at commit {commit()}, on {bench.machine['hardware']}.\n"
            sections = {"Training": training(bench, data, test, [*range(1, args.seeds + 1)])}
            if not args.rare:
                sections |= {"Cascade": cascade(bench, test), "Halving": halving(bench, test, args.launcher)}
            write({title: "\n".join([source, *lines, ""]) for title, lines in sections.items()})
        except (Failed, FileNotFoundError) as failure:
            sys.exit(f"error: {failure}")
    print(PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
