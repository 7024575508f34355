"""Writes tests/fixtures/scoring/seeds.json: invented runs, and SciPy's answers for comparing sets of them.

Each text has one gold mention. A run has a letter for each text: h for a hit, m for a miss, w for a wrong span.
The variance over texts comes from scipy.stats.bootstrap, and Welch's degrees of freedom from ttest_ind.

Usage: python tests/reference/seeds.py
"""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, stats  # type: ignore[import-untyped]

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/scoring/seeds.json"
TEXTS = 200


def f1(run: str, texts: Any) -> Any:
    letters = np.array(list(run))[texts]
    hits, wrong, missed = ((letters == letter).sum(axis=-1) for letter in "hwm")
    return 2 * hits / (2 * hits + 2 * wrong + missed)


def answers(a: list[str], b: list[str]) -> dict[str, Any]:
    def difference(texts: Any, axis: int = -1) -> Any:
        return sum(f1(run, texts) for run in a) / len(a) - sum(f1(run, texts) for run in b) / len(b)

    texts = np.arange(TEXTS)
    by_texts = stats.bootstrap((texts,), difference, method="percentile", n_resamples=50_000, batch=1000, rng=1)
    of_a, of_b = ([f1(run, texts) for run in side] for side in (a, b))
    if len(b) == 1:
        errors = [(np.var(of_a, ddof=1) * (1 / len(a) + 1), len(a) - 1)]
    elif len(a) == len(b):
        errors = [(stats.sem(of_a) ** 2 + stats.sem(of_b) ** 2, stats.ttest_ind(of_a, of_b, equal_var=False).df)]
    else:
        errors = [(stats.sem(side) ** 2, len(side) - 1) for side in (of_a, of_b)]
    errors.append((by_texts.standard_error**2, TEXTS - 1))

    def margin(level: float) -> float:
        return sum(variance * stats.t.isf(level / 2, degrees) ** 2 for variance, degrees in errors) ** 0.5

    found = float(difference(texts))
    p_value = optimize.brentq(lambda level: margin(level) - abs(found), 1e-9, 1)
    return {"difference": found, "interval": [found - margin(0.05), found + margin(0.05)], "p_value": p_value}


def main() -> None:
    rng = random.Random(1)

    def run(skill: float) -> str:
        return "".join(rng.choices("hmw", [skill, (1 - skill) / 2, (1 - skill) / 2], k=TEXTS))

    cases = []
    for sizes in ((2, 2), (3, 3), (5, 2), (4, 1)):
        a, b = ([run(rng.gauss(skill, 0.03)) for _ in range(n)] for skill, n in zip((0.75, 0.6), sizes, strict=True))
        cases.append({"a": a, "b": b, "expected": answers(a, b)})
    FIXTURE.write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
