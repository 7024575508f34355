"""Span taggers: train them from one TOML manifest, and find mentions with them.

>>> import medspan
>>> found = medspan.load("dslim/bert-base-NER").predict(["Ada lives in Leeds"])
>>> [(mention.text, mention.label) for mention in found[0]]
[('Ada', 'PER'), ('Leeds', 'LOC')]
"""

from ._corpus import Post, read, score
from ._error import Error
from ._experiment import Experiment
from ._mentions import Mention, Mentions, Predictions
from ._model import Model, load

__all__ = ["Error", "Experiment", "Mention", "Mentions", "Model", "Post", "Predictions", "load", "read", "score"]


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module 'medspan' has no attribute {name!r}")
    # This import would slow every start of the command.
    from importlib.metadata import version

    return version("medspan")
