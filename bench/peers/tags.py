"""From BIO tags to mentions, and from those to a file that medspan can score."""

import json
from collections.abc import Iterable
from pathlib import Path

from ..tweets import Mention, Tweet

Span = tuple[int, int]
OUTSIDE = "O"


def decode(words: Iterable[tuple[str, Span]]) -> list[Mention]:
    """The mentions that tagged words spell. An I that continues nothing starts one."""
    mentions: list[Mention] = []
    previous = ""
    for tag, (start, end) in words:
        prefix, _, label = tag.partition("-")
        if prefix == "I" and label == previous:
            mentions[-1] = mentions[-1]._replace(end=end)
        elif label:
            mentions.append(Mention(start, end, label))
        previous = label
    return mentions


def write_jsonl(path: Path, posts: dict[str, Tweet], mentions: list[list[Mention]]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        for (name, post), found in zip(posts.items(), mentions, strict=True):
            spans = [mention._asdict() for mention in found]
            file.write(json.dumps({"id": name, "text": post.text, "spans": spans}) + "\n")
