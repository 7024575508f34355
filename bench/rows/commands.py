"""The commands that train nothing, on a finished experiment of the papers' size and on one ten times as large."""

import shutil

from .. import tweets
from ..table import Outcome, Row
from ..workbench import Workbench, manifest

PAPERS = {"train": 89_000, "dev": 38_000, "test": 54_000}
MENTION_RATE = 0.0024
SECONDS = 1
SCALE = 10
ENSEMBLE = '[[ensemble]]\nname = "searched"\nof = ["run"]\nmethod = "weighted"\nsearch = {}\n'


def time_commands(bench: Workbench, scale: int) -> dict[str, dict[str, float]]:
    counts = {split: bench.size(count, count // 200) * scale for split, count in PAPERS.items()}
    folder = bench.project(f"commands-{scale}", tweets.draw(bench.pool(), MENTION_RATE), **counts)
    # The commands never run the model, so the cheapest one fills the store.
    model, tokenizer = bench.base_model("random:minimal")
    settings = {"seed": [1, 2], "batch_size": 512, "learning_rate": 0.03, "token_budget": 8192}
    path = manifest(folder, ENSEMBLE, model=model, tokenizer=tokenizer, **settings)
    run = ["run", path, "--device", "cpu"]
    bench.run(bench.binary, *run)
    commands = {
        "plan": ["plan", path],
        "score": ["score", folder / "test.tsv", folder / "test.tsv"],
        "report": ["report", path],
        "run": run,
    }
    figures = {name: bench.run(bench.binary, *words).figures() for name, words in commands.items()}
    shutil.rmtree(folder)
    return figures


def measure(bench: Workbench) -> Outcome:
    papers, larger = time_commands(bench, 1), time_commands(bench, SCALE)
    cost = "{seconds:.2f} s, {peak_mib:,.0f} MiB".format_map
    is_linear = all(larger[name][key] <= SCALE * value for name in papers for key, value in papers[name].items())
    sizes = ", ".join(f"{bench.size(count, count // 200):,} {split}" for split, count in PAPERS.items())
    return Outcome(
        size=f"{sizes} tweets; 2 runs and a searched ensemble",
        medspan=[f"`{name}`: {cost(papers[name])}; at {SCALE}×: {cost(larger[name])}" for name in papers],
        peers=[],
        met=is_linear and all(figures["seconds"] < SECONDS for figures in papers.values()),
        figures={"papers_size": papers, "ten_times": larger},
    )


ROWS = [
    Row(
        "commands",
        "`plan`, `score`, `report`, and a `run` with nothing to do",
        f"Under {SECONDS} s; time and memory no worse than linear at {SCALE}× the tweets",
        measure,
    )
]
