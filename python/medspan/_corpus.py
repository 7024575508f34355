"""Reading labelled texts, and scoring predictions against them."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

from ._libtorch import native
from ._mentions import Mentions, Span, mentions_of, spans_of
from ._options import StrPath, flags

Labelled: TypeAlias = StrPath | Iterable[Iterable[Mapping[str, Any]]]


class Post(TypedDict):
    id: str
    text: str
    mentions: Mentions


def read(path: StrPath, **options: object) -> list[Post]:
    """The posts of a corpus in any format. `options` are the flags of `medspan score`, such as `text_column`."""
    posts = native.read(path, flags(**options))
    return [Post(id=id, text=text, mentions=mentions_of(text, spans)) for id, text, spans in posts]


def score(gold: Labelled, predicted: Labelled, **options: object) -> list[dict[str, Any]]:
    """Precision, recall and F1 as records: the first for all types together, then one for each if there are several.

    Each side is a file, or for each text its mentions with `start`, `end` and `label`. Two files are paired by id, and
    anything else by position. `options` are the flags of `medspan score`, such as `keep_labels`.
    """
    return json.loads(native.score(_side(gold), _side(predicted), flags(**options)))


def _side(side: Labelled) -> StrPath | list[tuple[str | None, list[Span]]]:
    if isinstance(side, str | os.PathLike):
        return side
    try:
        return [(mentions.text if isinstance(mentions, Mentions) else None, spans_of(mentions)) for mentions in side]
    except (KeyError, TypeError) as error:
        raise TypeError("expected a file, or for each text a list of dicts with `start`, `end` and `label`") from error
