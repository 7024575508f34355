"""Running a manifest, and using what it trained."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._child import run_command
from ._libtorch import native
from ._model import Model, Precision
from ._options import StrPath, flags


class Experiment:
    """A manifest, with the command's `--set`, `--store`, `--results` and `--data-dir`."""

    def __init__(
        self,
        manifest: StrPath,
        *,
        set: Mapping[str, object] | None = None,
        store: StrPath | None = None,
        results: StrPath | None = None,
        data_dir: StrPath | None = None,
    ) -> None:
        self._arguments = [*flags(set=set, store=store, results=results, data_dir=data_dir), "--", os.fspath(manifest)]

    def run(
        self, *, device: str = "auto", only: str | Sequence[str] = (), time_limit: str | float | None = None
    ) -> list[dict[str, Any]]:
        """Trains what is missing and writes the tables, as `medspan run` does. Returns `scores()`.

        After Ctrl-C or the `time_limit`, all work is saved, and the same call goes on with it.
        """
        run_command(["run", *flags(device=str(device), only=only, time_limit=time_limit), *self._arguments])
        return self.scores()

    def scores(self) -> list[dict[str, Any]]:
        """The rows of `results.csv` as records: one for each system, set of texts and type."""
        return json.loads(native.scores(self._arguments))

    def load(self, name: str, *, device: str = "auto", precision: Precision = "auto") -> Model:
        """A run, ensemble or cascade, as the tables name it, with no export."""
        return Model(native.Model(name, self._arguments, str(device), precision))

    def export(self, name: str, folder: StrPath) -> None:
        """Writes a run, ensemble or cascade to a new or empty folder, for `medspan.load` or Transformers."""
        native.export(self._arguments, name, folder)
