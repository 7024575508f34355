"""Prints the machine's facts as one JSON line, with the best matrix-multiply rates that PyTorch reaches on it."""

import json
import os
import re
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

Product = Callable[[torch.Tensor, torch.Tensor], object]
PACKAGES = {"torch": "PyTorch", "transformers": "Transformers", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def gflops(product: Product, shape: tuple[int, int, int], device: str, dtype: torch.dtype) -> float:
    rows, inner, columns = shape
    inputs, weights = (torch.randn(count, inner, device=device, dtype=dtype) for count in (rows, columns))
    times = []
    for _ in range(10):
        began = time.perf_counter()
        product(inputs, weights)
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return 2 * rows * inner * columns / min(times) / 1e9


def cpu_precision() -> str:
    """The fastest for training. PyTorch's own test also passes processors that only emulate bf16."""
    return "bf16" if re.search(r"\b(avx512_|amx_)?bf16\b", Path("/proc/cpuinfo").read_text()) else "fp32"


def cpu_gflops(dtype: torch.dtype) -> float:
    """In fp32 `linear` goes to MKL, which on AMD's processors can be half as fast as oneDNN."""
    products: list[Product] = [torch.nn.functional.linear]
    if torch.backends.mkldnn.is_available():
        products.append(
            lambda inputs, weights: torch.ops.mkldnn._linear_pointwise(inputs, weights, None, "none", [], "")
        )
    shapes = [(512, 768, 3072), (2048, 768, 768), (2048, 1024, 2048)]
    return max(gflops(product, shape, "cpu", dtype) for product in products for shape in shapes)


def version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def main() -> None:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    hardware = (
        f"{named[1] if named else os.uname().machine}, {len(os.sched_getaffinity(0))} cores "
        f"({torch.get_num_threads()} in use), {memory:.0f} GiB"
    )
    rates = {"cpu": {name: cpu_gflops(DTYPES[name]) for name in sorted({"fp32", cpu_precision()})}}
    facts = {
        "hardware": hardware,
        "software": ", ".join(f"{name} {version(package)}" for package, name in PACKAGES.items() if version(package)),
        "transformers": version("transformers"),
        "gflops": rates,
        "gpus": torch.cuda.device_count(),
    }
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        facts |= {"hardware": f"{gpu.name}; {hardware}", "gpu_uuid": f"GPU-{gpu.uuid}"}
        rates["cuda"] = {"bf16": gflops(torch.nn.functional.linear, (8192, 8192, 8192), "cuda", torch.bfloat16)}
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
