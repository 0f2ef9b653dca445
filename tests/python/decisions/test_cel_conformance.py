"""CEL's own conformance cases, for the part of the language that rules have.

They are not part of the project. TAEL_CEL_SPEC names a checkout of github.com/google/cel-spec.
"""

import codecs
import json
import math
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from decisions import make_folder

pytestmark = pytest.mark.long

# By file, the sections that docs/reference/rules.md claims.
CLAIMED = {
    "basic": "self_eval_zeroish self_eval_nonzeroish reserved_const",
    "comparisons": "eq_literal ne_literal lt_literal gt_literal lte_literal gte_literal "
    "in_list_literal",
    "conversions": "double int string",
    "fp_math": "fp_math",
    "integer_math": "int64_math",
    "lists": "concatenation index in size",
    "logic": "conditional AND OR NOT",
    "macros": "exists all exists_one map filter nested",
    "math_ext": "greatest_int_result greatest_double_result least_int_result least_double_result "
    "ceil floor round trunc abs sign",
    "parse": "nest repeat string_literals whitespace comments",
    "string": "size starts_with ends_with matches concatenation contains",
    "string_ext": "ascii_casing trim join",
    "timestamps": "timestamp_selectors timestamp_selectors_tz timestamp_equality duration_equality "
    "timestamp_arithmetic comparisons duration_converters timestamp_range duration_range",
}

# What the manual says that rules do not have, as it shows in an expression.
OUTSIDE = re.compile(
    r"""\{ | \bdyn\( | \buint\( | \bbytes\( | \bnull\b | \b(0x[0-9a-fA-F]+|\d+)[uU]\b | \b[bB]['"]
        | \dns\b | \bisNaN\( | 0\.0/0\.0 | 1e-324 | google\.protobuf | \bTestAllTypes\b""",
    re.VERBOSE,
)
# The differences that it lists, by the messages that refuse them.
REFUSED = [
    "more digits than a number keeps",
    "CEL drops the remainder",
    "an empty list has no items",
    "each entry of this list must be",
    "like the one before it, must be",
    "each side of '&&' and '||' must be",
    "takes two plain values",
    "'in' looks for a plain value",
]
# Those that give another result, and why.
DIFFERENT = {
    "fp_math/fp_math/mod_not_support": "% takes fractions",
    "timestamps/timestamp_range/sub_time_duration_over": "a duration may be longer",
    "timestamps/timestamp_range/sub_time_duration_under": "a duration may be longer",
}


def parse_textproto(text):
    """A message is a list of its fields, each a name and a value."""
    string = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
    tokens = re.findall(rf"#.*|{string}|\[[\w./]+\]|[{{}}:,\[\]]|[^\s{{}}:,\[\]]+", text)
    tokens = [token for token in reversed(tokens) if token[0] not in "#:,"]

    def value():
        token = tokens.pop()
        if token == "{":
            return fields()
        if token == "[":
            return list(iter(value, "]"))
        if token[0] not in "'\"":
            return token
        parts = [token]
        while tokens and tokens[-1][0] in "'\"":
            parts.append(tokens.pop())
        whole = "".join(part[1:-1] for part in parts)
        whole = re.sub(
            r"\\\\|\\\?|\\u\w{4}|\\U\w{8}",
            lambda found: {r"\\": r"\\", r"\?": "?"}.get(found[0]) or chr(int(found[0][2:], 16)),
            whole,
        )
        return codecs.escape_decode(whole.encode())[0].decode(errors="replace")

    def fields():
        found = []
        while tokens and (name := tokens.pop()) != "}":
            found.append((name, value()))
        return found

    return fields()


def plain_value(value):
    ((kind, content),) = value
    if kind == "list_value":
        return [plain_value(item) for _, item in content]
    if kind in ("int64_value", "double_value"):
        return None if math.isnan(float(content)) else float(content)
    return {"bool_value": content == "true", "string_value": content}.get(kind, NotImplemented)


def claimed_cases(root):
    for file, sections in CLAIMED.items():
        text = (root / f"tests/simple/testdata/{file}.textproto").read_text()
        found = {
            dict(each)["name"]: each for key, each in parse_textproto(text) if key == "section"
        }
        for section in sections.split():
            for case in (dict(each) for key, each in found[section] if key == "test"):
                yield f"{file}/{section}/{case['name']}", case


def parts_of(expression, wanted):
    """An output is no list, so a list is asked for its size and its items."""
    if not isinstance(wanted, list):
        return [(expression, wanted)]
    parts = [(f"size({expression}\n)", len(wanted))]
    for index, item in enumerate(wanted):
        parts += parts_of(f"({expression}\n)[{index}]", item)
    return parts


def judge(tael, folder, case):
    """An error of CEL's is a refusal when the folder loads, or a result with no value."""
    wanted = plain_value(case.get("value", [("bool_value", "true")]))
    wanted = None if "eval_error" in case else wanted
    if wanted is NotImplemented or "bindings" in case or OUTSIDE.search(case["expr"]):
        return "outside"
    parts = parts_of(case["expr"], wanted)
    outputs = {f"o{i}": expression for i, (expression, _) in enumerate(parts)}
    policy = {"inputs": {"unused": "optional bool"}, "otherwise": "review", "outputs": outputs}
    make_folder(folder, json.dumps(policy, ensure_ascii=False))
    done = tael.attempt("decide", folder, "-", stdin=b'{"inputs": {}}')
    if done.returncode != 0:
        if wanted is None:
            return "passed"
        return "refused" if any(each in done.stderr for each in REFUSED) else done.stderr
    infinities = {"Infinity": math.inf, "-Infinity": -math.inf}
    got = [infinities.get(each, each) for each in json.loads(done.stdout)["outputs"].values()]
    return "passed" if got == [part for _, part in parts] else f"gave {got}"


def test_the_claimed_cases_pass(tael, tmp_path):
    if "TAEL_CEL_SPEC" not in os.environ:
        pytest.skip("TAEL_CEL_SPEC must name a checkout of github.com/google/cel-spec")
    cases = dict(claimed_cases(Path(os.environ["TAEL_CEL_SPEC"])))
    results = {name: judge(tael, tmp_path, case) for name, case in cases.items()}
    failed = {name for name in results if results[name] not in ("passed", "refused", "outside")}
    print(Counter("different" if name in failed else results[name] for name in results))
    assert failed == DIFFERENT.keys(), "\n".join(
        f"{name}: {cases[name]['expr'][:100]!r} {results[name]}" for name in failed ^ set(DIFFERENT)
    )
