"""What is passed to the extension as the command's arguments."""

import json
import os
from typing import TypeAlias

from ._libtorch import native

StrPath: TypeAlias = str | os.PathLike[str]


def flags(**options: object) -> list[str]:
    return native.flags(json.dumps(options, default=os.fspath, allow_nan=False))
