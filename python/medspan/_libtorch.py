"""Loads the extension, on the libtorch that `import torch` would use."""

import ctypes
import functools
import importlib
import importlib.util
import re
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

TORCH_VERSION = "2.11.0"


def _load_libtorch() -> None:
    help = f'help: run `pip install "torch=={TORCH_VERSION}"`'
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise ImportError(f"medspan needs PyTorch, which is not installed\n{help}")
    folder = Path(spec.origin).parent
    # Another release has another C++ interface, and could load and then crash.
    found = re.search(r"__version__ = ['\"]([^'\"+]+)", (folder / "version.py").read_text())
    if found and found[1] != TORCH_VERSION:
        raise ImportError(f"medspan needs PyTorch {TORCH_VERSION}, but {folder} is {found[1]}\n{help}")
    try:
        # These are the first steps of `import torch`. The rest takes seconds, and medspan needs none of it.
        ctypes.CDLL(str(folder / "lib/libtorch_global_deps.so"), ctypes.RTLD_GLOBAL)
        ctypes.CDLL(str(folder / "lib/libtorch.so"))
    except OSError:
        # PyTorch also finds NVIDIA's libraries when they are not beside it.
        importlib.import_module("torch")


@functools.cache
def _extension() -> ModuleType:
    _load_libtorch()
    return importlib.import_module("medspan._native")


class _OnFirstUse:
    """Loading waits until the command has set what OpenMP reads, or a program has set what it wants."""

    def __getattr__(self, name: str) -> object:
        return getattr(_extension(), name)


if TYPE_CHECKING:
    from . import _native as native
else:
    native = _OnFirstUse()

__all__ = ["native"]
