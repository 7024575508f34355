"""Writes tests/fixtures/scoring/conll: invented CoNLL tweets, and seqeval's scores of a run's CoNLL predictions.

The run barely trains, so its random head tags many words, and alike on every machine.

Usage: pip install seqeval; python tests/reference/seqeval_scores.py MEDSPAN
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from seqeval.metrics import f1_score, precision_score, recall_score

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/scoring/conll"
# Every way of splitting raw text but `whitespace` cuts some of these.
PLAIN = ["took", "n't", "I'm", "http://t.co/x1", ":-)", "...", "the", "and/or", "#SoTired", "3:30pm", "café"]
NAMES = {
    "DRUG": ["5-FU", "#Advil", "tylenol/codeine", "folic acid", "vitamin B-12"],
    "PERSON": ["@dr_amy", "O'Neil", "Dr. Li"],
}
MANIFEST = """name = "e"

[data]
train = "gold.conll"
dev = "gold.conll"

[[sweep]]
name = "run"
model = "../../models/bert"
epochs = 1
learning_rate = 1e-9
"""


def tweet(rng: random.Random) -> str:
    lines = []
    for _ in range(rng.randint(2, 7)):
        label = rng.choice([None, None, *NAMES])
        for at, word in enumerate(rng.choice(NAMES[label] if label else PLAIN).split()):
            lines.append(f"{word}\t{'BI'[at > 0]}-{label}\n" if label else f"{word}\tO\n")
    return "".join(lines)


def tags(conll: str) -> list[list[str]]:
    return [[line.split()[-1] for line in text.splitlines()] for text in conll.strip().split("\n\n")]


def main() -> None:
    rng = random.Random(1)
    gold = "\n".join(tweet(rng) for _ in range(60))
    FIXTURE.mkdir(exist_ok=True)
    (FIXTURE / "gold.conll").write_text(gold, encoding="utf-8")
    (FIXTURE / "e.toml").write_text(MANIFEST)
    with tempfile.TemporaryDirectory() as scratch:

        def medspan(*arguments: str) -> str:
            command = [str(Path(sys.argv[1]).resolve()), *arguments, "--device", "cpu", "--store", f"{scratch}/store"]
            return subprocess.run(command, cwd=FIXTURE, check=True, stdout=subprocess.PIPE, text=True).stdout

        medspan("run", "e.toml", "--results", f"{scratch}/results")
        predicted = medspan("predict", "run", "gold.conll", "--to", "conll", "--manifest", "e.toml")
    measures = {"precision": precision_score, "recall": recall_score, "f1": f1_score}
    expected = {name: float(measure(tags(gold), tags(predicted))) for name, measure in measures.items()}
    (FIXTURE / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
