"""Mentions as plain dicts and lists, which pandas and json take, and which a notebook shows highlighted."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, TypeAlias, overload

from ._libtorch import native

Span: TypeAlias = tuple[int, int, str, float | None]

MOST_SHOWN = 50


class Mention(dict[str, Any]):
    """A dict of `start`, `end`, `label`, `text` and `confidence`. Each is also an attribute."""

    __slots__ = ()

    @property
    def start(self) -> int:
        """With `end`, it slices the Python string that the mention is in."""
        return self["start"]

    @property
    def end(self) -> int:
        return self["end"]

    @property
    def label(self) -> str:
        return self["label"]

    @property
    def text(self) -> str:
        return self["text"]

    @property
    def confidence(self) -> float | None:
        """From 0 to 1, or None for a mention that was read from a file."""
        return self["confidence"]


class Mentions(list[Mention]):
    """The mentions of one `text`, in order."""

    def __init__(self, text: str, mentions: Iterable[Mention] = ()) -> None:
        super().__init__(mentions)
        self.text = text

    def _repr_html_(self) -> str:
        return Predictions([self])._repr_html_()


class Predictions(list[Mentions]):
    """The mentions of each text, in the order of the texts."""

    def records(self) -> list[dict[str, Any]]:
        """One dict for each mention, for `pandas.DataFrame`. Its `position` is that of its text, from 0."""
        return [{"position": position, **mention} for position, mentions in enumerate(self) for mention in mentions]

    @overload
    def __getitem__(self, index: SupportsIndex) -> Mentions: ...
    @overload
    def __getitem__(self, index: slice) -> "Predictions": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Mentions | Predictions":
        return Predictions(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def _repr_html_(self) -> str:
        return native.html([(mentions.text, spans_of(mentions)) for mentions in self[:MOST_SHOWN]], len(self))


def mentions_of(text: str, spans: Iterable[Span]) -> Mentions:
    mentions = (
        Mention(start=start, end=end, label=label, text=text[start:end], confidence=confidence)
        for start, end, label, confidence in spans
    )
    return Mentions(text, mentions)


def spans_of(mentions: Iterable[Mapping[str, Any]]) -> list[Span]:
    return [(mention["start"], mention["end"], mention["label"], mention.get("confidence")) for mention in mentions]
