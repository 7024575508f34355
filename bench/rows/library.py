"""The steps that no command runs alone, timed by the programs in examples/."""

from .. import tweets
from ..table import Outcome, Row
from ..workbench import TINY_BERT, Workbench

SEARCH_SPEEDUP = 100
TOKENISING_SECONDS = 2


def search(bench: Workbench) -> Outcome:
    """The program fails unless both ways find the same weights."""
    found = bench.run(bench.examples / "weight_search", bench.size(2000, 5)).printed()
    return Outcome(
        size=f"{found['members']} synthetic members, {found['tweets']:,} tweets, {found['trials']:,} trials",
        medspan=[f"{found['fast_seconds']:.3f} s"],
        peers=[f"re-scoring every word: {found['naive_seconds']:.1f} s ({found['speedup']:,.0f}×), the same weights"],
        met=found["speedup"] >= SEARCH_SPEEDUP,
        figures=found,
    )


def tokenise(bench: Workbench) -> Outcome:
    texts = bench.size(127_000, 500)
    folder = bench.project("tokenise", tweets.draw(bench.pool()), posts=texts)
    recipes = bench.run(bench.examples / "tokenise", TINY_BERT, folder / "posts.tsv").printed()
    return Outcome(
        size=f"{texts:,} tweets, BERT's uncased vocabulary",
        medspan=[f"`{recipe}` recipe: {found['seconds']:.2f} s" for recipe, found in recipes.items()],
        peers=[],
        met=all(found["seconds"] < TOKENISING_SECONDS for found in recipes.values()),
        figures=recipes,
    )


ROWS = [
    Row("search", "weight search", f"{SEARCH_SPEEDUP}×, with identical answers", search),
    Row("tokenise", "read, split and tokenise", f"Under {TOKENISING_SECONDS} s", tokenise),
]
