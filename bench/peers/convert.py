"""Converts a token classifier for OpenVINO, and quantises it for ONNX Runtime: `convert MODEL FOLDER`."""

import sys
from pathlib import Path

import onnx
import openvino
import transformers as hf
from onnxruntime.quantization import QuantType, quantize_dynamic

import torch

from .engines import INT8_MODEL, OPENVINO_MODEL


def main() -> None:
    source, folder = sys.argv[1], Path(sys.argv[2])
    hf.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    model = hf.AutoModelForTokenClassification.from_pretrained(source, attn_implementation="eager").eval()
    model.config.save_pretrained(folder)
    example = {"input_ids": torch.ones(3, 8, dtype=torch.long), "attention_mask": torch.ones(3, 8).tril(5).long()}
    axes = {name: {0: "texts", 1: "subtokens"} for name in example}
    fp32 = folder / "fp32.onnx"
    torch.onnx.export(model, (), fp32, kwargs=example, dynamic_shapes=axes, external_data=False)
    openvino.save_model(openvino.Core().read_model(fp32), folder / OPENVINO_MODEL, compress_to_fp16=False)
    graph = onnx.load(fp32)
    # Stale shapes make the quantiser's inference fail.
    del graph.graph.value_info[:]
    quantize_dynamic(
        graph, folder / INT8_MODEL, per_channel=True, weight_type=QuantType.QInt8, op_types_to_quantize=["MatMul"]
    )
    fp32.unlink()


if __name__ == "__main__":
    main()
