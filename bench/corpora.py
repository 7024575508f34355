"""The open corpora that rows draw their texts from, and the sample project's posts, which stand in for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from . import tweets
from .process import Failed
from .tweets import Tweet

SAMPLE = "sample"
FILES = {
    "tweets": ["tweets/medical-train.tsv", "tweets/everyday-train.tsv"],
    "tweets-dev": ["tweets/medical-dev.tsv", "tweets/everyday-dev.tsv"],
    "ncbi-disease": ["ncbi-disease/train.conll"],
    "bionlp13cg": ["bionlp13cg/train.conll"],
    "bionlp13cg-test": ["bionlp13cg/test.conll"],
    "wnut17": ["wnut17/train.conll"],
}


@dataclass
class Corpora:
    folder: Path | None
    sample: Path
    # Whether the sample also stands in for a corpus that the folder lacks.
    lenient: bool
    # Gives a file of any format in the BioCreative layout.
    convert: Callable[[Path], Path]
    pools: dict[str, list[Tweet]] = field(default_factory=dict)

    def source(self, name: str) -> str:
        """The corpus that is read when `name` is asked for."""
        if self.folder is None:
            return SAMPLE
        missing = [file for file in FILES[name] if not (self.folder / file).exists()]
        if missing and not self.lenient:
            raise Failed(f"{self.folder / missing[0]} is missing; bench/README.md lists the corpora")
        return SAMPLE if missing else name

    def pool(self, name: str) -> list[Tweet]:
        source = self.source(name)
        if source not in self.pools:
            if self.folder and source != SAMPLE:
                files = [self.folder / file for file in FILES[source]]
                self.pools[source] = tweets.read(f if f.suffix == ".tsv" else self.convert(f) for f in files)
            else:
                self.pools[source] = tweets.recombine(tweets.read([self.sample]))
        return self.pools[source]
