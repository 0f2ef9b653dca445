"""Metrics, logs and traces."""

import json
import subprocess

import pytest
from served_models import add_scale, rows, write_scale
from servers import json_request, wait_until

pytestmark = pytest.mark.sanitized

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

# What the server calls of NVML and NVTX, for a machine without them.
STAND_INS = """
#include <stdio.h>
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) { *device = device; return 0; }
int nvmlDeviceGetUUID(void* device, char* uuid, unsigned size) { strcpy(uuid, "GPU-1"); return 0; }
int nvmlDeviceGetUtilizationRates(void* device, unsigned* rates) { rates[0] = 25; return 0; }
int nvmlDeviceGetMemoryInfo(void* device, unsigned long long* memory) {
  memory[0] = 80000000000; memory[2] = 3000000000; return 0;
}
int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) { return 3; }
int nvtxRangePushA(const char* name) { return fprintf(stderr, "[%s", name); }
int nvtxRangePop(void) { return fprintf(stderr, "]\\n"); }
"""


def test_metrics_under_tritons_names_and_our_own(serve, tmp_path):
    add_scale(tmp_path, 'a"b')
    server = serve(tmp_path)
    for count in (1, 3, 9):
        server.infer("a%22b", json_request(x=rows(count)))
    metrics = server.metrics()

    def value(name, more=""):
        return metrics[f'{name}{{model="a\\"b",version="1"{more}}}']

    assert value("nv_inference_request_success") == value("nv_inference_exec_count") == 2
    assert value("nv_inference_count") == value("tael_batch_rows_sum") == 4
    assert value("nv_inference_request_failure", ',reason="OTHER"') == 1
    assert [value("tael_batch_rows_bucket", f',le="{n}"') for n in (1, 2, 4, "+Inf")] == [
        1,
        1,
        2,
        2,
    ]
    for stage in ("parse", "queue", "compute", "reply"):
        assert value("tael_stage_seconds_bucket", f',stage="{stage}",le="10"') == 2
    assert value("nv_inference_request_duration_us") >= value(
        "nv_inference_compute_infer_duration_us"
    )
    assert value("nv_model_load_duration_secs") > 0
    assert 0 < metrics["nv_cpu_memory_used_bytes"] < metrics["nv_cpu_memory_total_bytes"]
    assert server.get("/v2", protocol="metrics").status == 404


def test_nvml_and_nvtx_are_used_where_they_are_installed(serve, tmp_path):
    for name in ("libnvidia-ml.so.1", "libnvtx3interop.so.1"):
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=STAND_INS, text=True, check=True)
    server = serve(write_scale(tmp_path / "scale.onnx"), env={"LD_LIBRARY_PATH": str(tmp_path)})
    text = server.get("/metrics").body.decode()
    assert 'nv_gpu_utilization{gpu_uuid="GPU-1"} 0.25\n' in text
    assert 'nv_gpu_memory_total_bytes{gpu_uuid="GPU-1"} 80000000000\n' in text
    assert "nv_gpu_power_usage" not in text
    server.infer("scale", json_request(x=rows(1)))
    wait_until(lambda: "[scale]" in server.log)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_trace_context_comes_in_and_spans_go_out(collector, serve, tmp_path, protocol):
    url, spans = collector
    flags = ["--otlp-url", url, "--trace-rate", 0, "--log-format", "json", "--log-level", "debug"]
    server = serve(write_scale(tmp_path / "scale.onnx"), *flags)
    unsampled = f"00-{'1' * 32}-{PARENT}-00"
    for context in (f"00-{TRACE}-{PARENT}-01", unsampled, f"00-{'0' * 32}-{PARENT}-01", "nonsense"):
        server.client(protocol).run("scale", {"x": rows(1)}, headers={"traceparent": context})
    server.stop()

    root, *stages = spans
    assert {span["traceId"] for span in spans} == {TRACE} and root["parentSpanId"] == PARENT
    assert {"key": "tael.model", "value": {"stringValue": "scale"}} in root["attributes"]
    assert [span["name"] for span in stages] == ["parse", "queue", "compute", "reply"]
    assert {span["parentSpanId"] for span in stages} == {root["spanId"]}
    times = [int(span[f"{end}TimeUnixNano"]) for span in stages for end in ("start", "end")]
    assert times == sorted(times) and times[-1] == int(root["endTimeUnixNano"])

    lines = [json.loads(line) for line in server.lines]
    traced = [line["trace_id"] for line in lines if line["event"] == "request"]
    assert traced == [TRACE, "1" * 32, "", ""]


def test_a_collector_that_refuses_costs_only_the_traces(serve, tmp_path):
    model = write_scale(tmp_path / "scale.onnx")
    not_a_collector = f"http://127.0.0.1:{serve(model).ports['http']}/v1/traces"
    server = serve(
        model, f"--trace-config=opentelemetry,url={not_a_collector}", "--trace-config=rate=2"
    )
    for _ in range(4):
        assert server.infer("scale", json_request(x=rows(1))).status == 200
    wait_until(lambda: server.metrics()["tael_traces_dropped_total"] == 2)
    wait_until(lambda: "the collector answered 404" in server.log)
