"""The yardstick for `predict`: texts sorted by length, through one of the engines, to JSON Lines."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..tweets import Mention, read_by_id
from .engines import ENGINES
from .tags import OUTSIDE, Span, decode, write_jsonl


class Tagger:
    def __init__(self, engine: str, folder: Path, device: str) -> None:
        self.tokenizer, self.classify = ENGINES[engine](folder, device)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(512)
        names = json.loads((folder / "config.json").read_text())["id2label"]
        self.names = {int(tag): name for tag, name in names.items()}
        self.budget = 16_384 if device == "cuda" else 1024

    def one(self, text: str) -> list[Mention]:
        return self.batch([self.tokenizer.encode(text)])[0]

    def all(self, texts: list[str]) -> list[list[Mention]]:
        """Longest first, and about as many subtokens in every batch, which leaves very little padding."""
        encodings = self.tokenizer.encode_batch(texts)
        waiting = sorted(range(len(texts)), key=lambda text: len(encodings[text]))
        found: dict[int, list[Mention]] = {}
        while waiting:
            longest = len(encodings[waiting[-1]])
            batch = [waiting.pop() for _ in range(min(self.budget // longest, len(waiting)))]
            found |= zip(batch, self.batch([encodings[text] for text in batch]), strict=True)
        return [found[text] for text in range(len(texts))]

    def batch(self, encodings: list[Any]) -> list[list[Mention]]:
        ids, mask = np.zeros((2, len(encodings), max(map(len, encodings))), dtype=np.int64)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)], mask[row, : len(encoding)] = encoding.ids, 1
        rows = self.classify({"input_ids": ids, "attention_mask": mask})
        return [self.mentions(encoding, tags) for encoding, tags in zip(encodings, rows, strict=True)]

    def mentions(self, encoding: Any, tags: list[int]) -> list[Mention]:
        """A word takes the tag of its first subtoken."""
        names = [self.names[tag] for tag in tags[: len(encoding)]]
        if set(names) == {OUTSIDE}:
            return []
        words: dict[int, tuple[str, Span]] = {}
        for word, name, (start, end) in zip(encoding.word_ids, names, encoding.offsets, strict=True):
            if word is not None:
                name, (start, _) = words.get(word, (name, (start, end)))
                words[word] = (name, (start, end))
        return decode(words.values())


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("engine", choices=ENGINES)
    for name in ("model", "input", "output"):
        cli.add_argument(name, type=Path)
    cli.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    cli.add_argument("--one-at-a-time", action="store_true", help="and print the seconds of each, as one JSON line")
    args = cli.parse_args()

    tagger, posts = Tagger(args.engine, args.model, args.device), read_by_id([args.input])
    texts = [post.text for post in posts.values()]
    if args.one_at_a_time:
        found, latencies = [], []
        for text in texts:
            began = time.perf_counter()
            found.append(tagger.one(text))
            latencies.append(time.perf_counter() - began)
        print(json.dumps({"latencies": latencies}))
    else:
        found = tagger.all(texts)
    write_jsonl(args.output, posts, found)


if __name__ == "__main__":
    main()
