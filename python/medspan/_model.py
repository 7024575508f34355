"""Finding mentions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypeAlias

from ._libtorch import native
from ._mentions import Predictions, mentions_of
from ._options import StrPath

if TYPE_CHECKING:
    from . import _native

Precision: TypeAlias = Literal["auto", "fp32"]


class Model:
    """A run, an ensemble, a cascade or a token classifier, from `load`. Threads that share one take turns."""

    def __init__(self, model: "_native.Model") -> None:
        self._model = model

    @property
    def labels(self) -> list[str]:
        """The labels that its mentions can have, sorted."""
        return self._model.labels

    def predict(self, texts: Iterable[str]) -> Predictions:
        """The mentions of each text. `texts` is a list, a pandas Series or any other iterable of strings."""
        return Predictions(mentions_of(text, spans) for text, spans in self._model.predict(texts))

    def __repr__(self) -> str:
        return f"<medspan.Model for {', '.join(self.labels)}>"


def load(model: StrPath, *, device: str = "auto", precision: Precision = "auto") -> Model:
    """Loads an exported run, ensemble or cascade, or a token classifier of Transformers.

    `model` is a folder, or a name on the Hugging Face hub. `device` is "auto", "cpu", "cuda" or "cuda:N".
    With `precision="fp32"`, every text is read in fp32, and not only those whose mentions are in doubt.
    """
    return Model(native.Model(model, None, str(device), precision))
