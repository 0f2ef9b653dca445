"""What deploy/ holds, through Helm and promtool, and against the server that it describes."""

import json
import re
import subprocess

import libraries
import pytest
import yaml
from decisions import PAYMENTS, ask, make_folder, post
from kubernetes_server import api_server
from program import ROOT
from served_models import add_scale, rows
from servers import json_request

CHART = ROOT / "deploy/helm/tael"
ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
DASHBOARD = ROOT / "deploy/grafana/tael.json"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def helm():
    program = libraries.from_conda_forge("kubernetes-helm=4.2.0", "helm")
    return program or pytest.skip("helm is not installed, and nor is micromamba, to fetch it")


@pytest.fixture(scope="module")
def promtool():
    return libraries.from_debian("prometheus", "promtool")


def render(helm, *settings):
    """The chart's objects, by kind."""
    flags = [f"--set={setting}" for setting in settings]
    output_of(helm, "lint", "--strict", CHART, *flags)
    objects = yaml.safe_load_all(output_of(helm, "template", "risk", CHART, *flags))
    return {each["kind"]: each for each in objects}


def test_the_charts_parts_refer_to_each_other(helm):
    objects = render(helm)
    replicas = objects["StatefulSet"]
    pod = replicas["spec"]["template"]
    selectors = [objects["PodDisruptionBudget"]["spec"]["selector"], replicas["spec"]["selector"]]
    selectors += [each["labelSelector"] for each in pod["spec"]["topologySpreadConstraints"]]
    for labels in [objects["Service"]["spec"]["selector"], *(s["matchLabels"] for s in selectors)]:
        assert labels and labels.items() <= pod["metadata"]["labels"].items()
    scaler = objects["HorizontalPodAutoscaler"]["spec"]
    assert scaler["scaleTargetRef"]["name"] == replicas["metadata"]["name"] == "risk-tael"
    assert "replicas" not in replicas["spec"]  # Or each upgrade would undo the autoscaler's work.
    volumes = [volume["name"] for volume in pod["spec"]["volumes"]]
    volumes += [claim["metadata"]["name"] for claim in replicas["spec"]["volumeClaimTemplates"]]
    assert {mount["name"] for mount in pod["spec"]["containers"][0]["volumeMounts"]} == set(volumes)


def test_replicas_need_redis_unless_they_serve_only_models(helm):
    with pytest.raises(AssertionError, match="Replicas with no Redis"):
        render(helm, "decisions.redis=")
    alone = render(helm, "decisions.redis=", "replicas=1", "autoscaling.enabled=false")
    assert "HorizontalPodAutoscaler" not in alone and alone["StatefulSet"]["spec"]["replicas"] == 1
    stateless = render(helm, "decisions.enabled=false", "models.volume.hostPath.path=/models")
    assert "volumeClaimTemplates" not in stateless["StatefulSet"]["spec"]
    volumes = stateless["StatefulSet"]["spec"]["template"]["spec"]["volumes"]
    assert volumes[0] == {"name": "models", "hostPath": {"path": "/models"}}


def test_numbers_in_a_values_file_keep_their_digits(helm, tmp_path):
    def container(values):
        (tmp_path / "values.yaml").write_text(values)
        text = output_of(helm, "template", "risk", CHART, "--values", tmp_path / "values.yaml")
        (replicas,) = (each for each in yaml.safe_load_all(text) if each["kind"] == "StatefulSet")
        return replicas["spec"]["template"]["spec"]["containers"][0]

    numeric = container("image: {tag: 20270102}\nextraArgs: [--max-queue-size, 2000000]")
    assert numeric["image"] == "tael:20270102" and numeric["args"][-1] == "2000000"
    assert container('image: {tag: "1.10"}')["image"] == "tael:1.10"
    for ambiguous in ("1.10", "2.0", "1234e56"):
        with pytest.raises(AssertionError, match="Put it in quotes"):
            container(f"image: {{tag: {ambiguous}}}")


@pytest.mark.long
def test_a_real_api_server_takes_the_chart(helm, tmp_path):
    everything = ["tenantsSecret=t", "tlsSecret=c", "lookupSecret=l", "decisions.keySecret=k"]
    everything += ["decisions.redisSecret=r", "decisions.postgresSecret=p", "kafka.secret=s"]
    everything += ["decisions.shipTo[0]=postgresql://db/risk", "decisions.retention=2555d"]
    everything += ["kafka.brokers=kafka:9092", "kafka.requests.asked=pay", "kafka.events.paid=pay"]
    with api_server(tmp_path) as dry_run:
        for settings in ([], everything, ["decisions.enabled=false"]):
            flags = [f"--set={setting}" for setting in settings]
            for each in yaml.safe_load_all(output_of(helm, "template", "risk", CHART, *flags)):
                assert dry_run(each) == "", each["kind"]
        misspelt = render(helm)["StatefulSet"]
        misspelt["spec"]["replica"] = 3
        assert "unknown field" in dry_run(misspelt)


def queries():
    """Those of the alerts and of the dashboard, with Grafana's variables filled in."""
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    panels = json.loads(DASHBOARD.read_text())["panels"]
    found = [each["expr"] for each in rules + [t for p in panels for t in p.get("targets", [])]]
    return [text.replace("$__rate_interval", "1m").replace("$instance", ".*") for text in found]


def test_every_query_is_valid(promtool, tmp_path):
    output_of(promtool, "check", "rules", ALERTS)
    rules = [{"record": f"query_{n}", "expr": text} for n, text in enumerate(queries())]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    assert f"{len(rules)} rules found" in output_of(
        promtool, "check", "rules", tmp_path / "rules.yaml"
    )


# By alert: each series, with its values a minute apart while all is well and when it is not.
SYMPTOMS = {
    "TaelReplicaDown": [("up", "1x60", "1 0x60"), ("tael_connections", "3x60", "3")],
    "TaelNeedsRestart": [("tael_live", "1x60", "0x60")],
    "TaelLogFailing": [("tael_log_failing", "0x60", "1x60")],
    "TaelShippingBehind": [("tael_log_shipping_lag_seconds", "60x60", "0+60x60")],
    "TaelSourceCutOff": [("tael_source_cut_off", "0 1 0x60", "1x60")],
    "TaelKafkaStalled": [("tael_kafka_stalled", "0 1 0x60", "1x60")],
    "TaelWindowsIncomplete": [('tael_decision_notes_total{note="incomplete"}', "9x60", "0+9x60")],
    "TaelRedisFailing": [("tael_redis_failures_total", "0 9x60", "0+9x60")],
    "TaelDecisionsFallingBack": [
        ("tael_decision_fallbacks_total", "0+5x60", "0+20x60"),
        ("tael_decision_seconds_count", "0+1000x60", "0+1000x60"),
    ],
    "TaelVersionsDiffer": [
        ('tael_decision_version_share{role="live", version="a"}', "1x10", "1x60"),
        ('tael_decision_version_share{role="live", version="b"}', "1x60", "1x60"),
    ],
    "TaelTenantMissingGoal": [
        ('tael_tenant_requests_total{outcome="late"}', "0+5x60", "0+20x60"),
        ('tael_tenant_requests_total{outcome="within_goal"}', "0+1000x60", "0+1000x60"),
    ],
    "TaelQueueDeep": [("tael_queue_depth", "9x60", "300x60")],
    "TaelModelFailing": [('nv_inference_request_failure{reason="BACKEND"}', "0x60", "0+1x60")],
}


def test_each_alert_fires_for_its_symptom_alone(promtool, tmp_path):
    assert set(SYMPTOMS) == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))

    def case(sick):
        series = [
            {"series": name, "values": bad if alert == sick else good}
            for alert, symptoms in SYMPTOMS.items()
            for name, good, bad in symptoms
        ]
        firing = [{"labels": f'{{alertname="{sick}"}}', "value": 1}] if sick else []
        expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": expression, "eval_time": "45m", "exp_samples": firing}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    cases = {"rule_files": [str(ALERTS)], "tests": [case(sick) for sick in [None, *SYMPTOMS]]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    output_of(promtool, "test", "rules", tmp_path / "cases.yaml")


def test_the_chart_starts_a_server_that_has_every_series_asked_for(
    helm, promtool, serve, redis, postgres, kafka, tmp_path
):
    secrets = ["tenantsSecret=t", "decisions.keySecret=k", "decisions.redisSecret=r"]
    streams = [f"decisions.shipTo[0]={postgres.url}", f"kafka.brokers={kafka.brokers}"]
    streams += ["kafka.requests.asked=pay", "kafka.answers=answered", "kafka.secret=s"]
    objects = render(helm, f"decisions.redis={redis.url}", "lookupSecret=l", *secrets, *streams)
    (container,) = objects["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    source = f'    sources: {{core: {{url: "{postgres.url}", password: "${{CORE}}"}}}}'
    make_folder(tmp_path / "srv/tael/pay", PAYMENTS + source)
    add_scale(tmp_path / "srv/tael")
    for mount in container["volumeMounts"]:
        (tmp_path / mount["mountPath"][1:]).mkdir(parents=True, exist_ok=True)
    (tmp_path / "etc/tael/key/key").write_text("5e" * 32)
    (tmp_path / "etc/tael/tenants/tenants.yaml").write_text("tenants: [{name: checkout}]")
    (tmp_path / "etc/tael/kafka/client.properties").write_text("client.id=chart")
    redis("CONFIG", "SET", "requirepass", "sesame")
    here = {"--host=0.0.0.0": "--host=127.0.0.1", "--agent-port=8003": "--agent-port=0"}
    flags = [
        re.sub("(^|=)/", rf"\1{tmp_path}/", here.get(flag, flag)) for flag in container["args"]
    ]
    assert flags[0] == "serve"
    variables = [container["env"][0]["name"], container["envFrom"][0]["prefix"] + "CORE"]
    server = serve(*flags[1:], env=dict.fromkeys(variables, "sesame"))
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server.get(container[probe]["httpGet"]["path"]).status == 200

    ask(server, "1", card="a", amount=1)
    server.infer("scale", json_request(x=rows(1)))
    redis.stop()
    assert post(server, "2", card="a", amount=1).status == 503
    text = server.get("/metrics").body.decode()
    lint = subprocess.run(
        [promtool, "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert [line for line in lint.stderr.splitlines() if not line.startswith("nv_")] == []
    scaler = json.dumps(objects["HorizontalPodAutoscaler"])
    asked = set(re.findall(r"\b(?:tael|nv|process)_\w+", " ".join([*queries(), scaler])))
    absent = asked - set(re.findall(r"^\w+", text, re.MULTILINE))
    assert absent <= {"nv_gpu_utilization", "nv_gpu_memory_used_bytes"}  # These need NVML.
