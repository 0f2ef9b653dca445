"""The JSON Schema of decision.yaml, and each decision's OpenAPI description, by real validators."""

import copy
import json
import re
import shutil

import jsonschema
import openapi_spec_validator
import pytest
import yaml
from decisions import make_folder
from program import ROOT

EXAMPLES = sorted(path.parent.name for path in ROOT.glob("examples/*/decision.yaml"))


@pytest.fixture(scope="module")
def schema(tael):
    schema = json.loads(tael("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return schema


def policy_of(example):
    """A date is text to Tael, as it is in YAML 1.2."""
    policy = yaml.safe_load((ROOT / "examples" / example / "decision.yaml").read_text())
    return json.loads(json.dumps(policy, default=str))


def maps_in(value, path=()):
    if isinstance(value, dict):
        yield path
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from maps_in(part, (*path, key))


def at(value, path):
    for key in path:
        value = value[key]
    return value


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_fits_the_schema(schema, example):
    jsonschema.validate(policy_of(example), schema)


def test_the_schema_and_the_reader_know_the_same_settings(schema):
    """The reader names each setting in quotes, in the lists and the calls that look for it."""
    known = {
        key for path in maps_in(schema) if path[-1:] == ("properties",) for key in at(schema, path)
    }
    source = "".join(path.read_text() for path in ROOT.glob("src/decision/folder/*.cc"))
    assert known - set(re.findall(r'"(\w+)"', source)) == set()

    readers = [*ROOT.glob("src/decision/folder/read_*.cc")]
    readers += [ROOT / "src/decision/folder" / name for name in ("decision.cc", "reason_book.cc")]
    uses = r"(?:expect_keys|\bknown\b|Keys\[\] =|read_named_files\(reading, \S+ \S+)([^;]*)"
    uses += r'|(?:find|find_in|require|entries_of)\((?:\w+, )?("\w+")\)'
    found = re.findall(uses, "".join(path.read_text() for path in readers))
    read = set(re.findall(r'"(\w+)"', str(found)))
    assert len(read) > 80 and read - known == set()


@pytest.mark.parametrize("example", EXAMPLES)
def test_both_take_a_setting_only_in_its_place(tael, schema, tmp_path, example):
    """Wherever the reader lists the settings that it takes, the schema has them too."""
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / example)
    policy = policy_of(example)
    validator = jsonschema.Draft7Validator(schema)
    shapes = {(path[:1], len(path), frozenset(at(policy, path))): path for path in maps_in(policy)}
    compared = 0
    for path in shapes.values():
        changed = copy.deepcopy(policy)
        at(changed, path)["qqqqqq"] = 1
        (folder / "decision.yaml").write_text(json.dumps(changed))
        listed = re.search(r"'qqqqqq' here; there are (.*)", tael.attempt("check", folder).stderr)
        if not listed:
            continue
        errors, offered = list(validator.iter_errors(changed)), []
        for error in errors:
            errors += error.context
            if error.validator == "additionalProperties":
                offered.append(error.schema["properties"].keys())
        assert any(set(listed[1].split(", ")) <= each for each in offered), (path, listed[1])
        compared += 1
    assert compared >= 5


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_examples_request_and_answer_fit_its_description(serve, tmp_path, example):
    server = serve(ROOT / "examples" / example, "--state", tmp_path)
    api = server.get(f"/v1/decisions/{example}/openapi.json").json()
    openapi_spec_validator.validate(api)
    request = json.loads((ROOT / "examples" / example / "request.json").read_text())
    jsonschema.validate(request, api | {"$ref": "#/components/schemas/Request"})
    answer = server.post(f"/v1/decisions/{example}", request).json()
    for path in maps_in(api["components"]):  # So that a member which it leaves out is found.
        if "properties" in at(api["components"], path):
            at(api["components"], path).setdefault("additionalProperties", False)
    jsonschema.validate(answer, api | {"$ref": "#/components/schemas/Answer"})
    assert not jsonschema.Draft202012Validator(
        api | {"$ref": "#/components/schemas/Answer"}
    ).is_valid(answer | {"outcome": "other"})


def test_the_description_takes_the_requests_that_the_server_takes(serve, tmp_path):
    policy = """
        name: crédit {a}
        inputs:
          age: {type: integer, min: 18}
          kind: {type: string, one_of: [card, loan], optional: true}
          home: {type: object, optional: true, of: {own: bool, since: optional timestamp}}
          debts: {type: list, max_items: 2, of: {sums: {type: list, of: number, max: 9}}}
          grid: {type: number, shape: [2, 1], optional: true}
        events: {paid in: {sum: number, note: string}}
        features: {paid: {sum: sum, of: paid in, by: "'all'", window: 1d}}
        otherwise: approve
    """
    server = serve(make_folder(tmp_path / "d", policy), "--state", tmp_path / "state")
    api = server.get("/v1/decisions/cr%C3%A9dit%20%7Ba%7D/openapi.json").json()
    openapi_spec_validator.validate(api)
    usual = {"age": 30, "debts": []}
    changes = [{}, {"age": 17}, {"age": 20.5}, {"age": None}, {"kind": None}, {"kind": "car"}]
    changes += [{"home": {"own": True}}, {"home": {"own": 1}}, {"home": {"since": "2020-01-01"}}]
    changes += [{"debts": [{"sums": [n]}] * count} for n, count in [(9, 2), (10, 1), (1, 3)]]
    changes += [
        {"debts": [{}]},
        {"other": 1},
        {"grid": [[1], [2]]},
        {"grid": [1, 2]},
        {"grid": [1]},
    ]
    inputs = [usual | change for change in changes] + [{"sum": 1}, {"note": "a"}]
    for path, item in api["paths"].items():
        body = item["post"]["requestBody"]["content"]["application/json"]["schema"]
        validator = jsonschema.Draft202012Validator(api | body)
        taken = [server.post(path, {"inputs": each}).status == 200 for each in inputs]
        assert taken == [validator.is_valid({"inputs": each}) for each in inputs] and any(taken)
