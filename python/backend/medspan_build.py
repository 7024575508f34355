"""maturin's build backend, which also gets libtorch and tells Cargo where it is."""

import importlib.util
import os
from typing import Any

import maturin
from maturin import build_sdist, get_requires_for_build_sdist, prepare_metadata_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _libtorch_is_named() -> bool:
    return "LIBTORCH" in os.environ or "LIBTORCH_USE_PYTORCH" in os.environ


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    pytorch = [] if _libtorch_is_named() else ["torch==2.11.0", "nvidia-cuda-crt==13.0.*"]
    return [*maturin.get_requires_for_build_wheel(config_settings), *pytorch]


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # If there is no PyTorch, build.rs says how to get it.
    if not _libtorch_is_named() and (torch := importlib.util.find_spec("torch")) and torch.origin:
        os.environ["LIBTORCH"] = os.path.dirname(torch.origin)
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
