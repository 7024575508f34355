"""The engines that the peers of `predict` run a token classifier on.

Each imports only what it needs, since its start counts towards its time.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

INT8_MODEL, OPENVINO_MODEL = "int8.onnx", "openvino.xml"
# The other sides obey this variable. Zero leaves the choice to the engine, which takes every core.
THREADS = int(os.environ.get("OMP_NUM_THREADS", "0"))

# From padded `input_ids` and their `attention_mask` to each subtoken's likeliest tag.
Classify = Callable[[dict[str, np.ndarray]], list[list[int]]]


def with_transformers(folder: Path, device: str) -> tuple[Any, Classify]:
    import transformers as hf

    import torch

    model = hf.AutoModelForTokenClassification.from_pretrained(folder).to(device).eval()

    @torch.inference_mode()
    def classify(inputs: dict[str, np.ndarray]) -> list[list[int]]:
        found = model(**{name: torch.from_numpy(values).to(device) for name, values in inputs.items()})
        return found.logits.argmax(-1).tolist()

    return hf.AutoTokenizer.from_pretrained(folder).backend_tokenizer, classify


def with_onnx_int8(folder: Path, device: str) -> tuple[Any, Classify]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    providers = [f"{device.upper()}ExecutionProvider"]
    session = onnxruntime.InferenceSession(folder / INT8_MODEL, options, providers=providers)
    return _tokenizer(folder), lambda inputs: session.run(None, inputs)[0].argmax(-1).tolist()


def with_openvino(folder: Path, device: str) -> tuple[Any, Classify]:
    """At its defaults, so in bf16 on a processor that has it."""
    import openvino

    threads = {"INFERENCE_NUM_THREADS": THREADS} if THREADS else {}
    model = openvino.Core().compile_model(folder / OPENVINO_MODEL, device.upper(), threads)
    return _tokenizer(folder), lambda inputs: model(inputs)[0].argmax(-1).tolist()


def _tokenizer(folder: Path) -> Any:
    import tokenizers

    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


ENGINES = {"transformers": with_transformers, "onnx-int8": with_onnx_int8, "openvino": with_openvino}
