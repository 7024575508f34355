"""A row, its outcome, and the table that keeps each row's latest outcome."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .workbench import Workbench

NOT_MEASURED = "not measured"
# The least speed that counts as no slower. Two timings of the same work differ by a few percent.
NO_SLOWER = 0.95
NO_SLOWER_TARGET = f"No slower than fp32, within {1 - NO_SLOWER:.0%}"

PREFACE = """# Benchmarks

`make bench` writes this page and, with every figure unrounded, `bench.json`. `make bench ROWS="train predict"`
measures those rows again and keeps the others. [bench/README.md](../bench/README.md) says how each is measured.
"""


@dataclass
class Outcome:
    size: str
    medspan: list[str]
    peers: list[str]
    # `None` if the target rests on something that was not measured.
    met: bool | None
    figures: dict[str, Any]


@dataclass
class Row:
    name: str
    job: str
    target: str
    measure: Callable[[Workbench], Outcome]
    for_gpu: bool = False


def verdict(conditions: Iterable[bool | None]) -> bool | None:
    found = set(conditions)
    return False if False in found else None if None in found else True


def record(folder: Path, rows: list[Row], measured: Row, outcome: Outcome, setup: dict[str, str]) -> None:
    raw = folder / "bench.json"
    known = json.loads(raw.read_text()) if raw.exists() else {}
    known[measured.name] = {"target": measured.target, **asdict(outcome), "setup": setup}
    known = {row.name: known[row.name] for row in rows if row.name in known}
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in ((raw, json.dumps(known, indent=2) + "\n"), (folder / "bench.md", _page(rows, known))):
        draft = path.with_suffix(".draft")
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)


def _page(rows: list[Row], known: dict[str, Any]) -> str:
    setups: list[dict[str, str]] = []
    lines = []
    for row in rows:
        job, found = f"`{row.name}`: {row.job}", known.get(row.name)
        if found is None:
            lines.append([job, NOT_MEASURED, NOT_MEASURED, row.target, NOT_MEASURED, ""])
            continue
        if found["setup"] not in setups:
            setups.append(found["setup"])
        met = {True: "yes", False: "**no**", None: NOT_MEASURED}[found["met"]]
        sides = ["<br>".join(found[side]) for side in ("medspan", "peers")]
        lines.append([f"{job}<br>{found['size']}", *sides, found["target"], met, str(setups.index(found["setup"]) + 1)])
    numbered = [[str(number), *setup.values()] for number, setup in enumerate(setups, 1)]
    return "\n".join(
        [
            PREFACE,
            _markdown(["Job", "medspan", "Peers, and medspan's speed over theirs", "Target", "Met", "Set-up"], lines),
            _markdown(["Set-up", *map(str.capitalize, setups[0])], numbered),
        ]
    )


def _markdown(header: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *lines])
