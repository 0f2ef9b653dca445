"""The zoo's graphs without their weights, so that tests can run them with no PyTorch installed.

An archive holds each file as its exporter wrote it, with its sample of inputs. Of a large tensor of
random numbers it keeps only the mean and the deviation, from which a test draws new ones. After a
change to bench/workloads, write the archive again. It keeps the graphs that the folder lacks.

    python -m bench.workloads FOLDER NAME...
    PYTHONPATH=. python tests/python/support/zoo_graphs.py FOLDER
"""

import io
import sys
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.workloads.catalog import SURVEY, ZOO

ARCHIVE = Path(__file__).with_suffix(".tar.xz")
SAMPLE = "sample:"
MOST_KEPT = 64

# A padded workload has the same file and sample as its twin, and a published file is not ours.
NAMES = [
    n for n, w in (ZOO | SURVEY).items() if not w.export.padded and w.export.source != "published"
]


def _is_random(values):
    """Masks and indices are not. Nor are scales, which must stay in step with other tensors."""
    if values.size <= MOST_KEPT:
        return False
    if values.dtype.kind == "f":
        return values.min() < 0 and len(np.unique(values)) > values.size / 2
    return values.dtype in (np.int8, np.uint8) and len(np.unique(values)) > 16


def _drop_remarks(message):
    """The exporters note where each node came from, with the paths of the exporting machine."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _drop_remarks(part)


def _without_weights(path):
    model = onnx.load(path)
    _drop_remarks(model)
    for name, values in np.load(path.with_suffix(".npz")).items():
        model.graph.initializer.append(numpy_helper.from_array(values, SAMPLE + name))
    for tensor in model.graph.initializer:
        if _is_random(values := numpy_helper.to_array(tensor)):
            statistics = f"{values.mean():.3g} {values.std():.3g}"
            kept = {"name": tensor.name, "dims": tensor.dims, "data_type": tensor.data_type}
            tensor.CopyFrom(onnx.TensorProto(doc_string=statistics, **kept))
    return model.SerializeToString()


@cache
def archived():
    with tarfile.open(ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def restore(name, folder):
    """Writes NAME.onnx with new weights, and NAME.npz."""
    model = onnx.load_from_string(archived()[name])
    random, sample = np.random.default_rng(0), {}
    for tensor in list(model.graph.initializer):
        if tensor.doc_string:
            mean, deviation = map(float, tensor.doc_string.split())
            values = mean + deviation * random.standard_normal(tuple(tensor.dims), np.float32)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            if dtype.kind != "f":  # Within the 7 bits that the zoo's weights have.
                values = np.rint(values).clip(round(mean) - 63, round(mean) + 63)
                values = values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(dtype), tensor.name))
        if tensor.name.startswith(SAMPLE):
            sample[tensor.name.removeprefix(SAMPLE)] = numpy_helper.to_array(tensor)
    del model.graph.initializer[-len(sample) :]
    onnx.save(model, folder / f"{name}.onnx")
    np.savez(folder / f"{name}.npz", **sample)


if __name__ == "__main__":
    kept = archived()
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for name in NAMES:
            path = Path(sys.argv[1]) / f"{name}.onnx"
            data = _without_weights(path) if path.exists() else kept[name]
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
