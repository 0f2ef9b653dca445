"""What writes or rewrites a file besides PyTorch. The catalog names these functions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.model import Feed

PUBLISHED_MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
TENSORFLOW = ["tensorflow-cpu==2.20.0", "keras==3.16.0", "tf2onnx==1.17.0"]


def _quantize(source: Path, path: Path, samples: list[Feed], form: str, **settings: Any) -> None:
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = iter(samples)

        def get_next(self) -> Feed | None:
            return next(self.feeds, None)

    # Weights of 7 bits are ONNX Runtime's advice for AVX2, where its sums of pairs saturate.
    quantization.quantize_static(
        source,
        path,
        Samples(),
        quantization.QuantFormat[form],
        reduce_range=True,
        **settings,
    )


def qdq(source: Path, path: Path, samples: list[Feed]) -> None:
    _quantize(
        source,
        path,
        samples,
        "QDQ",
        per_channel=True,
        op_types_to_quantize=["Conv", "Gemm", "MatMul"],
    )


def qoperator(source: Path, path: Path, samples: list[Feed]) -> None:
    from onnxruntime.quantization import QuantType

    _quantize(source, path, samples, "QOperator", activation_type=QuantType.QUInt8)


def qdynamic(source: Path, path: Path, _: list[Feed]) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, path, reduce_range=True)


def fused(source: Path, path: Path, _: list[Feed]) -> None:
    """With the `com.microsoft` operators for Transformers."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", opt_level=1).save_model_to_file(str(path))


def published(path: Path, _: list[Feed]) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(*PUBLISHED_MINILM), path)


def tf2onnx(path: Path, samples: list[Feed]) -> None:
    from tests.python.support.libraries import install

    shape = map(str, samples[0]["steps"].shape[1:])
    script = Path(__file__).with_name("keras_attention.py")
    folder = install(TENSORFLOW)  # type: ignore[no-untyped-call]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-P", script, path, *shape], check=True, env=environment)
