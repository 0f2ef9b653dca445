"""ONNX's own test cases, for every operator in the manual's table."""

import re
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_runs import read_outputs, run_arguments, session_for

MANUAL = (Path(__file__).parents[3] / "docs/reference/onnx.md").read_text()
FAMILIES = MANUAL[MANUAL.index("| Family |") : MANUAL.index("| Operator |")]
CLAIMED = set(re.findall(r"`(\w+)`", FAMILIES))

# The cases that Tael refuses, and the reason that it must give.
REFUSED = {
    "test_batchnorm_*training_mode": "training mode",
    "test_cast*FLOAT8*": "the element type float8",
    "test_cast*FLOAT4*": "the element type float4",
    "test_cast*INT[24]*": "the element type",
    "test_*quantizelinear_*e[245]m*": "the element type float",
    "test_*quantizelinear_*int[24]": "the element type",
    "test_equal_string*": "neither is a constant",
    "test_identity_opt": "only tensors",
    "test_identity_sequence": "only tensors",
    "test_if_opt": "a sequence as this operator's input",
    "test_if_seq": "only tensors",
    "test_loop1[36]_seq*": "only tensors",
    "test_lstm_with_peepholes": "a peephole",
    "test_maxpool_with_argmax_*": "its output 1",
    "test_nonzero_example": "its shape depends on the data",
    "test_optional_*": "only tensors",
    "test_scan_sum": "the batched Scan of opset 8",
    "test_sequence_*": "only tensors",
    "test_split_to_sequence_*": "only tensors",
    "test_strnormalizer_*case": "only tensors",
    "test_strnormalizer_*lower": "only tensors",
    "test_strnormalizer_*twodim": "more than one text in a row",
    "test_strnormalizer_*[rt]": "the case UPPER",
    "test_training_dropout*": "training mode",
}

# Here the specification's example disagrees with ONNX Runtime and PyTorch, which Tael follows.
AS_ONNXRUNTIME = "test_resize_downsample_scales_*_align_corners"

# Inputs that give a shape, axes or a mode. Exporters write them as constants; the cases feed them.
SETTINGS = {
    "AffineGrid": {1},
    "BlackmanWindow": {0},
    "CenterCropPad": {1},
    "Compress": {1},
    "ConstantOfShape": {0},
    "CumProd": {1},
    "CumSum": {1},
    "Dropout": {1, 2},
    "Expand": {1},
    "HammingWindow": {0},
    "HannWindow": {0},
    "If": {0},
    "Loop": {0, 1},
    "OneHot": {1},
    "Pad": {1, 3},
    "Range": {0, 1, 2},
    "Reshape": {1},
    "Resize": {1, 2, 3},
    "Slice": {1, 2, 3, 4},
    "Split": {1},
    "SplitToSequence": {1},
    "Squeeze": {1},
    "Tile": {1},
    "TopK": {1},
    "Unsqueeze": {1},
    "Upsample": {1},
} | {name: {1} for name in CLAIMED if name.startswith("Reduce")}


@pytest.fixture(scope="module")
def every_case():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases()
    # An operator that is written out as others has the same settings.
    plain = {case.name: case for case in every}
    for case in every:
        case.settings = {
            name
            for node in plain.get(case.name.partition("_expanded")[0], case).model.graph.node
            for index, name in enumerate(node.input)
            if index in SETTINGS.get(node.op_type, ())
        }
    return every


@pytest.fixture(scope="module")
def cases(every_case):
    return [case for case in every_case if {n.op_type for n in case.model.graph.node} <= CLAIMED]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def for_npy(value):
    """NPY files have no bfloat16, so it travels as float32."""
    array = np.asarray(as_array(value))
    return (
        array if array.dtype.kind in "biufOU" and array.dtype.isbuiltin != 2 else array.astype("f")
    )


def prepare(case, folder):
    """Saves the model with its settings as initializers, and returns it with the other inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = {}
    for port, value in zip(model.graph.input, case.data_sets[0][0], strict=True):
        if port.name in case.settings:
            tensor = onnx.numpy_helper.from_array(np.asarray(as_array(value)), port.name)
            model.graph.initializer.append(tensor)
        elif port.type.HasField("tensor_type"):
            feeds[port.name] = for_npy(value)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", feeds


def onnxruntime_outputs(case):
    names = [port.name for port in case.model.graph.input]
    values = [as_array(value) for value in case.data_sets[0][0]]
    arrays = [np.asarray(value) if isinstance(value, np.generic) else value for value in values]
    return session_for(case.model.SerializeToString()).run(
        None, dict(zip(names, arrays, strict=True))
    )


def compare(case, outputs):
    differs = fnmatchcase(case.name, AS_ONNXRUNTIME)
    answers = onnxruntime_outputs(case) if differs else case.data_sets[0][1]
    for port, value in zip(case.model.graph.output, answers, strict=True):
        actual, expected = outputs[port.name], for_npy(value)
        assert actual.shape == expected.shape, f"{actual.shape} is not {expected.shape}"
        if expected.dtype.kind in "OU":
            assert actual.tolist() == expected.tolist()
            continue
        assert actual.dtype == expected.dtype, f"{actual.dtype} is not {expected.dtype}"
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected)
            continue
        # As in ONNX's own runner, which allows bfloat16 two units in its last place.
        coarse = port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
        rtol = max(case.rtol, 2**-6) if coarse else case.rtol
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=case.atol)


def check(tael, case, device, folder):
    """Returns the pattern of REFUSED that the case fell under, if it was refused."""
    folder.mkdir()
    done = tael.attempt(*run_arguments(*prepare(case, folder), folder), "--device", device)
    if done.returncode == 0:
        compare(case, read_outputs(folder))
        return None
    for pattern, reason in REFUSED.items():
        if fnmatchcase(case.name, pattern) and reason in done.stderr:
            return pattern
    raise AssertionError(done.stderr.split("model.onnx: ")[-1])


def check_all(tael, cases, device, folder):
    failures, refusals, passed = [], set(), set()
    for case in cases:
        try:
            pattern = check(tael, case, device, folder / case.name)
        except AssertionError as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
            continue
        if pattern:
            refusals.add(pattern)
        else:
            passed |= {node.op_type for node in case.model.graph.node}
    assert not failures, "\n".join(failures)
    return refusals, passed


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_each_operator(tael, cases, device, tmp_path):
    single = [case for case in cases if "_expanded" not in case.name]
    refusals, passed = check_all(tael, single, device, tmp_path)
    assert refusals == REFUSED.keys()
    untried = {node.op_type for case in single for node in case.model.graph.node} - passed
    # Their cases take or give what is no tensor. Other files test them inside models.
    assert all(
        re.match("NonZero|Optional|Sequence|SplitToSequence|StringNormalizer", name)
        for name in untried
    )


def is_answer(actual, expected, case):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(is_answer, actual, expected, [case] * len(actual))
        )
    expected = np.asarray(as_array(expected))
    if actual.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, case.rtol, case.atol, equal_nan=True)


def onnxruntime_passes(case):
    try:
        return is_answer(onnxruntime_outputs(case), case.data_sets[0][1], case)
    except Exception:  # Its errors have no common base.
        return False


def test_nine_in_ten_of_the_cases_that_onnxruntime_passes(tael, every_case, tmp_path):
    theirs = [case for case in every_case if onnxruntime_passes(case)]
    missed = []
    for case in theirs:
        try:
            if check(tael, case, "cpu", tmp_path / case.name):
                missed.append(case.name)
        except AssertionError:
            missed.append(case.name)
    print(f"Tael passes {len(theirs) - len(missed)} of {len(theirs)}")
    assert len(theirs) > 1000 and len(missed) <= len(theirs) / 10, missed


@pytest.mark.long
def test_functions_written_out_as_other_operators(tael, cases, tmp_path):
    # Only those of operators that Tael has. Their float16 answers were rounded at every step.
    accepted = {case.name for case in cases if not any(fnmatchcase(case.name, p) for p in REFUSED)}
    expanded = [
        case
        for case in cases
        if "_expanded" in case.name
        and case.name.partition("_expanded")[0] in accepted
        and not re.search("fp16|bf16", case.name)
    ]
    _, passed = check_all(tael, expanded, "cpu", tmp_path)
    assert {"Shape", "Slice", "Reshape"} <= passed
