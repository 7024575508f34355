"""Tweets in the BioCreative layout: reading, writing, and drawing any number of different ones."""

import csv
import itertools
import random
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

COLUMNS = ["tweet_id", "user_id", "created_at", "text", "start", "end", "span", "drug", "label"]
RECOMBINED = 20_000


class Mention(NamedTuple):
    start: int
    end: int
    label: str


class Tweet(NamedTuple):
    """Or a sentence or document of another corpus."""

    text: str
    spans: set[Mention]


def read(paths: Iterable[Path]) -> list[Tweet]:
    return list(read_by_id(paths).values())


def read_by_id(paths: Iterable[Path]) -> dict[str, Tweet]:
    tweets: dict[str, Tweet] = {}
    for path in paths:
        with open(path, newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t"):
                tweet = tweets.setdefault(row["tweet_id"], Tweet(row["text"], set()))
                if row["span"] != "-":
                    tweet.spans.add(Mention(int(row["start"]), int(row["end"]), row.get("label", "DRUG")))
    return tweets


def write(path: Path, tweets: Iterable[Tweet]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, delimiter="\t")
        table.writerow(COLUMNS)
        for number, (text, spans) in enumerate(tweets, 1):
            mentions = [[a, b, text[a:b], text[a:b].lower(), label] for a, b, label in sorted(spans)]
            table.writerows([f"{path.stem}{number}", "-", "-", text, *cells] for cells in mentions or [["-"] * 5])


def recombine(posts: list[Tweet]) -> list[Tweet]:
    """Pairs of short posts, which together are about as long as a tweet."""
    pairs = random.Random(1).sample(range(len(posts) ** 2), RECOMBINED)
    return [join(posts[pair // len(posts)], posts[pair % len(posts)]) for pair in pairs]


def join(first: Tweet, second: Tweet) -> Tweet:
    shift = len(first.text) + 1
    spans = first.spans | {Mention(start + shift, end + shift, label) for start, end, label in second.spans}
    return Tweet(f"{first.text} {second.text}", spans)


def draw(pool: list[Tweet], mention_rate: float | None = None) -> Iterator[Tweet]:
    """The pool in a seeded order, without end. With a rate, that share of the tweets have mentions."""
    if mention_rate is None:
        return _endless(pool)
    kinds = [_endless([tweet for tweet in pool if bool(tweet.spans) == wanted]) for wanted in (False, True)]
    return (next(kinds[at * mention_rate % 1 < mention_rate]) for at in itertools.count())


def _endless(pool: list[Tweet]) -> Iterator[Tweet]:
    chance = random.Random(1)
    order = chance.sample(pool, len(pool))
    yield from order
    # A new word on each repeat keeps the texts apart, and gives a cache of words something it has not seen.
    for text, spans in itertools.cycle(order):
        yield Tweet(f"{text} {''.join(chance.choices(string.ascii_lowercase, k=6))}", spans)
