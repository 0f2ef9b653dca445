"""Networks as PyTorch's two exporters write them, against ONNX Runtime."""

import importlib.util
import json

import numpy as np
import onnx
import pytest
from onnx_runs import assert_agrees, assert_rows_stand_alone, refusal, run, run_onnxruntime

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
from torch_networks import (  # noqa: E402
    NETWORKS,
    IndexedByRow,
    PackedLstm,
    Pooled,
    disturb,
    ragged,
    tokens,
)

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]
exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])
WITH_LENGTH = {"steps", "input_ids", "attention_mask"}


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def export(model, sample, folder, dynamo=False, dynamic=True, lengths=WITH_LENGTH, **options):
    path = folder / "model.onnx"
    axes = {name: {0: "batch"} | ({1: "length"} if name in lengths else {}) for name in sample}
    if dynamic:
        options |= {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
    names = {"input_names": list(sample), "output_names": ["output"]}
    torch.onnx.export(model, tuple(sample.values()), path, dynamo=dynamo, **names, **options)
    return path


def arrays(sample):
    return {name: values.numpy() for name, values in sample.items()}


# The newer exporter is slow, so it takes one network of each kind.
VARIATIONS = {"lstm_both_ways", "gru", "encoder_norm_first", "bert_eager", "distilbert", "roberta"}
EXPORTS = [(name, False) for name in NETWORKS]
EXPORTS += [(name, True) for name in NETWORKS if name not in VARIATIONS]


@pytest.mark.parametrize(("name", "dynamo"), EXPORTS)
def test_network(tael, tmp_path, name, dynamo):
    build, inputs = NETWORKS[name]
    # Each exporter writes the sample's length into some kinds of network.
    fixed = name.startswith(("lstm", "gru", "convolutions") if dynamo else "encoder")
    lengths = () if fixed else WITH_LENGTH
    path = export(disturb(build()), inputs(3, 10), tmp_path, dynamo, lengths=lengths)
    feeds = arrays(inputs(5, 10 if fixed else 17))
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds))


@pytest.mark.parametrize("name", ["mlp", "deep_and_cross", "lstm", "convolutions", "bert"])
def test_network_exported_for_one_row_takes_any_number(tael, tmp_path, name):
    build, inputs = NETWORKS[name]
    model = disturb(build())
    path = export(model, inputs(1, 10), tmp_path, dynamic=False)
    sample = inputs(5, 10)
    expected = model(*sample.values()).detach().numpy()
    np.testing.assert_allclose(run(tael, path, arrays(sample))["output"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "opset", "dynamo"),
    [("mlp", 11, False), ("gru", 11, False), ("bert_eager", 14, False), ("bert", 23, True)],
)
def test_other_opsets(tael, tmp_path, name, opset, dynamo):
    build, inputs = NETWORKS[name]
    path = export(disturb(build()), inputs(3, 10), tmp_path, dynamo, opset_version=opset)
    feeds = arrays(inputs(5, 17))
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds))


@exporters
def test_indexing_by_row_number(tael, tmp_path, dynamo):
    path = export(IndexedByRow().eval(), ragged(3, 10), tmp_path, dynamo)
    assert_agrees(tael, path, arrays(ragged(5, 17)), 0)
    assert "each computed alone" in tael("inspect", path).stdout


def test_packed_sequences(tael, tmp_path):
    sample = ragged(3, 10) | {"lengths": torch.tensor([10, 4, 2])}
    path = export(PackedLstm().eval(), sample, tmp_path)
    feeds = arrays(ragged(5, 17))
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds))


def test_text_longer_than_the_position_table_is_refused(tael, tmp_path):
    path = export(NETWORKS["bert"][0]().eval(), tokens(3, 10), tmp_path)
    assert "512" in refusal(tael, path, arrays(tokens(1, 513)))


@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "distilbert/distilbert-base-uncased",
        "sentence-transformers/all-MiniLM-L6-v2",
    ],
)
def test_pretrained_encoder(tael, tmp_path, name):
    import transformers

    try:
        encoder = transformers.AutoModel.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    path = export(Pooled(encoder).eval(), tokens(3, 10, 30_000), tmp_path)
    feeds = arrays(tokens(4, 24, 30_000))
    assert_agrees(tael, path, feeds, 5e-5)
    path.unlink()


def test_encoder_as_hugging_face_exports_it(tael):
    import huggingface_hub

    try:
        path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model could not be downloaded: {error}")
    feeds = arrays(tokens(4, 24, 30_000))
    feeds["token_type_ids"] = np.zeros_like(feeds["input_ids"])
    assert not feeds["attention_mask"].all()
    actual = run(tael, path, feeds)["last_hidden_state"]
    expected = run_onnxruntime(path, feeds)["last_hidden_state"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert "each computed alone" in tael("inspect", path).stdout


@pytest.fixture(scope="module")
def workloads(shared):
    spec = importlib.util.spec_from_file_location("networks", shared / "workloads/networks.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.WORKLOADS


def spread(model, sample):
    """Scales the last layer until its results differ by a unit or so from row to row."""
    seen = []
    hook = model.head.register_forward_hook(lambda _, inputs, output: seen.append(output))
    model(*sample.values())
    hook.remove()
    gain = 1 / seen[0].std(0).mean()
    model.head.bias.copy_((model.head.bias - seen[0].mean(0)) * gain)
    model.head.weight.mul_(gain)


def remember_the_first_step(model, sample):
    for name, bias in model.lstm.named_parameters():
        if name.startswith("bias_ih"):
            bias.chunk(4)[1].add_(4)
    changed = sample["window"].clone()
    changed[:, 0] += 1
    spread(model, sample)
    assert (model(changed) - model(sample["window"])).abs().max() > 1e-2


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("variant", ["initial", "disturbed"])
@pytest.mark.parametrize("name", ["mlp", "dcn", "sage", "lstm", "advisor", "bert"])
def test_benchmark_network(tael, tmp_path, workloads, name, variant, device, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    model, sample = workloads[name].model(), workloads[name].sample(4)
    if variant == "disturbed":
        with torch.no_grad():
            spread(disturb(model, weight_scale=1.5), sample)
            if name == "lstm":
                remember_the_first_step(model, sample)
    path = export(model, workloads[name].sample(2), tmp_path, opset_version=17)
    outputs = assert_agrees(tael, path, arrays(sample), 5e-5)
    assert variant == "initial" or np.ptp(outputs["output"], axis=0).max() > 0.1
    if device == "cuda":
        on_gpu = run(tael, path, arrays(sample), "--device", "cuda")
        assert on_gpu["output"].tobytes() == outputs["output"].tobytes()
    path.unlink()


def intermediate_bytes(path, feeds):
    """The sum over the file's own tensors that depend on an input, at this call's shapes."""
    model = onnx.load(path)
    varying = set(feeds)
    for node in model.graph.node:
        if varying.intersection(node.input) and node.op_type != "Shape":
            varying.update(node.output)
    inner = varying - set(feeds) - {"output"}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(inner))
    tensors = run_onnxruntime(model.SerializeToString(), feeds)
    return sum(values.nbytes for name, values in tensors.items() if name != "output")


@pytest.mark.parametrize("name", ["dcn", "bert"])
def test_the_memory_plan_needs_at_most_half_of_the_intermediates(tael, tmp_path, workloads, name):
    sample = workloads[name].sample(2 if name == "bert" else 256)
    path = export(workloads[name].model(), workloads[name].sample(2), tmp_path, opset_version=17)
    rows, length = next(iter(sample.values())).shape
    report = tael("inspect", path, "--json", "--batch", rows, "--length", length)
    planned = json.loads(report.stdout)["memory"]["scratch_bytes"]
    unplanned = intermediate_bytes(path, arrays(sample))
    print(f"{name}: {planned} bytes for {unplanned}")
    assert 0 < planned <= unplanned / 2
    path.unlink()
