"""The taggers that the prediction rows read with, each trained just enough to find mentions."""

import re
import shutil
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from . import tweets
from .process import Failed
from .workbench import TINY_BERT, Workbench, manifest


@dataclass(frozen=True)
class Tagger:
    # As `Workbench.base_model` takes it.
    model: str
    corpus: str
    texts: int
    batch_size: int = 8
    learning_rate: float = 1e-4
    # The share of the training texts that have mentions, if not the corpus's own.
    mention_rate: float | None = None

    def export(self, bench: Workbench, device: str) -> Path:
        def train(exported: Path) -> None:
            texts = tweets.draw(bench.pool(self.corpus), self.mention_rate)
            folder = bench.project(name, texts, train=self.texts, dev=16)
            model, tokenizer = bench.base_model(self.model)
            settings = {"batch_size": self.batch_size, "learning_rate": self.learning_rate}
            path = manifest(folder, "", model=model, tokenizer=tokenizer, **settings)
            bench.run(bench.binary, "run", path, "--device", device)
            bench.run(bench.binary, "export", path, "run", exported)
            shutil.rmtree(folder)

        # A kept tagger is never taken for one with other settings or data.
        resolved = replace(self, corpus=bench.corpora.source(self.corpus))
        name = re.sub("[/:]", "-", "-".join(str(value) for value in astuple(resolved) if value))
        return bench.kept(f"{name}/exported", train)


SMOKE = Tagger(TINY_BERT, "tweets", 480, batch_size=4, learning_rate=1e-3, mention_rate=0.75)


def ready(bench: Workbench, tagger: Tagger | str, device: str) -> Path | str:
    """What `medspan predict` takes. A string names a token classifier on the hub, which is downloaded now."""
    tagger = SMOKE if bench.smoke else tagger
    if isinstance(tagger, Tagger):
        return tagger.export(bench, device)
    bench.run(bench.binary, "predict", tagger, "--text", "Ada", "--device", device)
    return tagger


def converted(bench: Workbench, exported: Path) -> Path | None:
    """The tagger as ONNX Runtime and OpenVINO take it. If that fails, medspan's figures are still kept."""
    try:
        return bench.kept(f"{exported.parent.name}/converted", lambda out: bench.python("convert", exported, out))
    except Failed as failure:
        bench.failures.append(str(failure))
        return None
