"""PMML files written here, part by part, give what pypmml gives.

Where pypmml departs from the standard, the expected values are worked out in the test.
"""

import itertools
import json
from random import Random

import numpy as np
import pandas as pd
import pytest
from decisions import decide, make_folder
from pmml_checks import assert_same_numbers, by_pypmml, by_tael
from pmml_samples import (
    CLASSES,
    CLASSIFIED,
    EXPRESSIONS,
    FIELDS,
    HOMES,
    NUMBER,
    PREDICTED,
    SEGMENTS,
    TWICE,
    WITH_MISSING,
    Node,
    apply,
    betas,
    classifying_tree,
    document,
    ensemble,
    field,
    general,
    map_values,
    of_expression,
    probabilities,
    regression,
    schema,
    scorecard,
    simple,
    table,
    text,
    tree,
)
from tree_checks import assert_refuses_damage


def rows(missing=True):
    gap = [np.nan] if missing else []
    grid = itertools.product(
        [-2, -0.5, 0, 0.5, 1, 1.5, 4, *gap], [-1, 0, 1, 2.5, *gap], HOMES + gap
    )
    return pd.DataFrame(grid, columns=["a", "b", "home"])


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "model.pmml").write_text(text, encoding=encoding)
        return tmp_path / "model.pmml"

    return save


@pytest.fixture
def matches_pypmml(tael, save):
    def check(text, frame, columns=("result",)):
        path = save(text)
        assert_same_numbers(by_tael(tael, path, frame), by_pypmml(path, frame)[list(columns)])

    return check


@pytest.mark.long
def test_expressions(matches_pypmml, subtests):
    for name, expression in (EXPRESSIONS | WITH_MISSING).items():
        with subtests.test(name):
            matches_pypmml(of_expression(expression, functions=TWICE), rows(name in WITH_MISSING))


def test_a_value_in_no_bin_is_not_a_missing_one(tael, save):
    bins = WITH_MISSING["Discretize"].replace('defaultValue="8"', 'defaultValue="9"')
    frame = pd.DataFrame({"a": [-1, 0, 0.5, 1, 4, 5, None], "b": 0, "home": "own"})
    assert list(by_tael(tael, save(of_expression(bins)), frame).score) == [0, 1, 1, 9, 2, 9, 8]


def test_texts_and_numbers_as_sas_formats_them(tael, save):
    width = "<Constant>FMTWIDTH</Constant>"
    functions = "".join(
        f'<DefineFunction name="{name}" optype="categorical" dataType="string">'
        f'<ParameterField name="FMTWIDTH"/><ParameterField name="x"/>{body}</DefineFunction>'
        for name, body in [
            ("tidy", apply("trimBlanks", apply("uppercase", apply("substring", "x", 1, width)))),
            ("best", apply("formatNumber", "x", width)),
        ]
    )
    functions += "".join(
        f'<DerivedField name="{name}" optype="categorical" dataType="string">{body}</DerivedField>'
        for name, body in [
            ("h", apply("tidy", 4, "home")),
            ("k", apply("tidy", 12, apply("best", 12, "a"))),
        ]
    )
    both = apply(
        "+",
        map_values(["h"], [("OWN", 1), ("ÉLÈV", 2)], 'defaultValue="3" mapMissingTo="4"'),
        map_values(["k"], [("1", 10), ("2.5", 20), (".", 30)]),
    )
    fields = field("a") + field("home", "string") + field("y")
    model = of_expression(both, fields, schema("a", "home"), functions)
    frame = pd.DataFrame({"home": ["own", "Own  it", "élève", "x", None], "a": [1, 2.5, 1, 1, 1]})
    for encoding in ["UTF-8", "windows-1252", "UTF-16"]:
        path = save(model.replace("UTF-8", encoding), encoding)
        assert list(by_tael(tael, path, frame).score) == [11, 21, 12, 13, 14]
    tael("build", path, "-o", path.with_suffix(".tael"))
    assert list(by_tael(tael, path.with_suffix(".tael"), frame).score) == [11, 21, 12, 13, 14]


RANGE = '<Interval closure="closedOpen" leftMargin="-0.5" rightMargin="1.5"/>'
LIMITS = 'invalidValueTreatment="asIs" lowValue="0" highValue="1"'


@pytest.mark.parametrize(
    "treatment",
    [
        "",
        'invalidValueTreatment="asIs" missingValueReplacement="7"',
        'invalidValueTreatment="asMissing" missingValueReplacement="7"',
        'invalidValueTreatment="asValue" invalidValueReplacement="8"',
        f'{LIMITS} outliers="asExtremeValues"',
        'lowValue="0" highValue="1" outliers="asMissingValues" missingValueReplacement="7"',
    ],
)
def test_treatments(matches_pypmml, treatment):
    fields = field("a", more=RANGE + '<Value value="0.5" property="missing"/>') + field("y")
    if "asExtremeValues" in treatment:
        fields = field("a") + field("y")  # pypmml leaves an invalid value unclipped.
    model = regression(table(1, a=2), head=schema(a=treatment) + PREDICTED)
    matches_pypmml(document(fields, model), rows()[["a"]].drop_duplicates())


def test_an_unknown_category_is_not_a_missing_one(tael, save):
    terms = "".join(
        f'<CategoricalPredictor name="home" value="{home}" coefficient="{i + 1}"/>'
        for i, home in enumerate(HOMES)
    )

    def score(treatment):
        model = regression(table(0, more=terms), head=schema(home=treatment))
        table_text = b"id,home\n1,own\n2,\n3,NA\n4,boat\n"
        return tael.attempt("score", save(document(NUMBER, model)), "-", stdin=table_text)

    for treatment, last in [("asIs", 0), ("asMissing", 2)]:
        done = score(f'missingValueReplacement="rent" invalidValueTreatment="{treatment}"')
        assert [float(line) for line in done.stdout.split()[1:]] == [1, 2, 2, last]
        assert "line 5: column 2 ('home') has a category" in done.stderr
    assert "not trained on the category 'boat'" in score("").stderr


def test_a_value_out_of_range_names_its_field(tael, save):
    path = save(
        document(field("a", more=RANGE) + field("y"), regression(table(1, a=2), head=schema("a")))
    )
    message = tael.refusal("score", path, "-", stdin=b"a\n1.5\n")
    assert "'a' is not among the values that the model takes as valid" in message
    assert "from -0.5 to 1.5" in message


TERMS = (
    '<NumericPredictor name="b" exponent="2" coefficient="0.1"/>'
    '<CategoricalPredictor name="home" value="own" coefficient="0.3"/>'
    '<PredictorTerm coefficient="-0.2"><FieldRef field="a"/><FieldRef field="b"/></PredictorTerm>'
)


@pytest.mark.parametrize("method", ["none", "exp", "logit", "probit", "cloglog", "cauchit"])
def test_regression(matches_pypmml, method):
    matches_pypmml(document(NUMBER, regression(table(0.1, 0.5, more=TERMS), method)), rows(False))


def test_targets(matches_pypmml):
    target = 'min="-1" max="2" rescaleFactor="10" rescaleConstant="0.33" castInteger="ceiling"'
    head = schema("a", "b") + PREDICTED + f'<Targets><Target field="y" {target}/></Targets>'
    matches_pypmml(document(NUMBER, regression(table(0.1, 0.77, 1), head=head)), rows(False))


@pytest.mark.parametrize(
    ("method", "optype", "tables"),
    [
        ("softmax", "categorical", [(1, 0.5, 0), (0, -1, 1), (0, 0, 0)]),
        ("simplemax", "categorical", [(3, 0.5, 0), (2, 0, 1), (1, 0, 0)]),
        ("none", "categorical", [(0.3, 0.05, 0), (0.2, 0, 0.1), (0, 0, 0)]),
    ],
)
def test_regression_of_three_classes(matches_pypmml, method, optype, tables):
    body = "".join(table(*each, target=c) for each, c in zip(tables, CLASSES, strict=True))
    model = regression(body, method, "classification", schema("a", "b") + probabilities(CLASSES))
    fields = FIELDS + field("y", "string", CLASSES, optype=optype)
    matches_pypmml(document(fields, model), rows(), [f"p_{c}" for c in CLASSES])


@pytest.mark.parametrize(
    ("listed", "modelled", "sign"),
    [([], "1", 1), ([], "0", -1), (["1", "0"], "1", 1), (["0", "1"], "0", -1)],
)
def test_the_score_is_the_probability_of_class_1(tael, save, listed, modelled, sign):
    # Spark lists no classes, and puts its threshold in the second table.
    body = table(0.5, 2, target=modelled) + table(0.4, target=1 - int(modelled))
    model = regression(body, "logit", "classification", schema("a"))
    path = save(document(FIELDS + field("y", "string", listed), model))
    frame = rows(False)
    margins = sign * (0.5 + 2 * frame.a)
    assert_same_numbers(by_tael(tael, path, frame), 1 / (1 + np.exp(-margins)))
    assert_same_numbers(by_tael(tael, path, frame, "--raw"), margins)


def test_priors_stand_in_for_no_result(tael, save):
    priors = "".join(
        f'<TargetValue value="{c}" priorProbability="{p}"/>' for c, p in [(1, 0.2), (0, 0.8)]
    )
    head = schema("a") + f'<Targets><Target field="y">{priors}</Target></Targets>'
    model = regression(table(0, 1, target=1) + table(0, target=0), "logit", "classification", head)
    path = save(document(FIELDS + field("y", optype="categorical"), model))
    assert list(by_tael(tael, path, pd.DataFrame({"a": [0, None]})).score) == [0.5, 0.2]


@pytest.mark.long
@pytest.mark.parametrize(
    "link",
    [
        "identity",
        "log",
        "logc",
        "logit",
        "loglog",
        "cloglog",
        "probit",
        "negbin",
        "power",
        "oddspower",
    ],
)
def test_generalized_linear(matches_pypmml, link):
    attributes = (
        f'functionName="regression" modelType="generalizedLinear" linkFunction="{link}" '
        'linkParameter="0.5" distParameter="2" offsetVariable="b"'
    )
    matches_pypmml(document(NUMBER, general(attributes, betas([2, 0.1, 0.05, 0.2]))), rows(False))


def test_multinomial_and_ordinal(matches_pypmml):
    fields = FIELDS + field("y", "string", CLASSES, optype="ordinal")
    nominal = betas([1, 0.1, -0.3, 0.2], "low") + betas([0, -0.4, 0.1, 0.6], "mid")
    ordinal = betas([-1], "low") + betas([0.5], "mid") + betas([0.3, -0.1, 0.4], first=1)
    for attributes, cells in [
        ('modelType="multinomialLogistic" targetReferenceCategory="top"', nominal),
        ('modelType="ordinalMultinomial" cumulativeLink="probit"', ordinal),
    ]:
        model = general(
            f'functionName="classification" {attributes}', cells, probabilities(CLASSES)
        )
        matches_pypmml(document(fields, model), rows(False), [f"p_{c}" for c in CLASSES])


@pytest.mark.parametrize("if_none", ["returnNullPrediction", "returnLastPrediction"])
@pytest.mark.parametrize("if_missing", ["none", "nullPrediction", "lastPrediction", "defaultChild"])
def test_random_trees(tael, save, if_missing, if_none):
    frame, random = rows(), Random(if_missing + if_none)
    records = frame.to_dict("records")
    for count in [1, 1, 2, 3] * 2:
        roots = [Node(random, itertools.count(1), 0) for _ in range(count)]
        model = ensemble("sum", [("<True/>", tree(root, if_missing, if_none)) for root in roots])
        expected = [sum(root.score(row, if_missing, if_none) for root in roots) for row in records]
        np.testing.assert_array_equal(
            by_tael(tael, save(document(NUMBER, model)), frame).score, expected
        )


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("aggregateNodes", [[14 / 70, 7 / 70, 49 / 70], [0.35, 0.525, 0.125], [0.8, 0.1, 0.1]]),
        ("weightedConfidence", [[0.38, 0.1, 0.52], [0.35, 0.525, 0.125], [0.8, 0.1, 0.1]]),
    ],
)
def test_a_missing_value_takes_several_paths(tael, save, strategy, expected):
    frame = pd.DataFrame({"a": [None, 0, 0], "b": [0, None, 0], "home": "own"})
    path = save(document(CLASSIFIED, classifying_tree(strategy)))
    assert_same_numbers(by_tael(tael, path, frame), expected)


def test_the_outputs_of_a_tree(tael, save):
    features = ["predictedValue", "entityId", "probability", "residual"]
    head = "".join(f'<OutputField name="{each}" feature="{each}"/>' for each in features)
    path = save(document(CLASSIFIED, classifying_tree(head=f"<Output>{head}</Output>")))
    frame = pd.DataFrame({"a": [0, 2], "b": 0, "home": "own"})
    found = [list(by_tael(tael, path, frame, "--select", each).iloc[:, 0]) for each in features[:3]]
    assert found == [["low", "top"], ["n10", "n60"], [0.8, 0.8]]
    assert "'residual'" in tael("inspect", path).stdout.partition("outputs left out")[2]


@pytest.mark.parametrize(
    "method", ["selectFirst", "sum", "weightedSum", "average", "weightedAverage", "median"]
)
def test_ensembles_of_numbers(matches_pypmml, method):
    matches_pypmml(document(NUMBER, ensemble(method, SEGMENTS)), rows(False))


def test_a_segment_with_no_result_is_skipped_if_the_file_says_so(matches_pypmml):
    more = 'missingPredictionTreatment="skipSegment" missingThreshold="0.7"'
    segments = [("<True/>", model) for _, model in SEGMENTS]
    matches_pypmml(document(NUMBER, ensemble("weightedAverage", segments, more=more)), rows())


@pytest.mark.long
@pytest.mark.parametrize("first", ["<True/>", simple("b", "lessThan", 2)])
@pytest.mark.parametrize("method", ["majorityVote", "average", "weightedAverage", "selectFirst"])
def test_ensembles_of_classes(matches_pypmml, method, first):
    head = probabilities(CLASSES)
    trees = [classifying_tree(cut=cut, head=head) for cut in (1, 0, -1)]
    segments = zip([first, "<True/>", "<True/>"], trees, strict=True)
    model = ensemble(method, segments, "classification", head)
    matches_pypmml(document(CLASSIFIED, model), rows(False), [f"p_{c}" for c in CLASSES])


def test_a_chain_passes_on_classes_and_probabilities(tael, save):
    head = (
        '<Output><OutputField name="kind" dataType="string" feature="predictedValue"/>'
        '<OutputField name="p" feature="probability" value="mid"/></Output>'
    )
    terms = (
        '<NumericPredictor name="p" coefficient="3"/>'
        '<CategoricalPredictor name="kind" value="top" coefficient="10"/>'
    )
    last = regression(
        table(1, a=1, more=terms), head=schema("a", "p", "kind", target=None) + PREDICTED
    )
    model = ensemble("modelChain", [("<True/>", classifying_tree(head=head)), ("<True/>", last)])
    frame = pd.DataFrame({"a": [0, 0, 2], "b": [0, 1, 0], "home": "own"})
    expected = [1 + 3 * 0.1, 1 + 3 * 20 / 30, 1 + 2 + 3 * 0.1 + 10]
    assert_same_numbers(by_tael(tael, save(document(CLASSIFIED, model)), frame), expected)


def test_the_score_of_a_gbm_from_r_is_its_probability(tael, save):
    link = apply("/", 1, apply("+", 1, apply("exp", apply("*", -1, apply("+", "result", -0.5)))))
    attributes = 'name="BernoulliResponsePrediction" feature="transformedValue"'
    output = f"<OutputField {attributes}>{link}</OutputField>"
    head = PREDICTED.replace("</Output>", output + "</Output>")
    stump = tree(f'<Node><True/><Node score="2">{simple("a", "lessThan", 1)}</Node></Node>')
    model = document(NUMBER, ensemble("sum", [("<True/>", stump)], head=head))
    frame = b"a,b,home\n0,0,own\n"
    done = tael("score", save(model), "-", stdin=frame)
    assert done.stdout.split()[1] == "2" and "'BernoulliResponsePrediction'" in done.stderr
    done = tael(
        "score",
        save(model.replace("<TreeModel", '<TreeModel algorithmName="gbm"')),
        "-",
        stdin=frame,
    )
    assert float(done.stdout.split()[1]) == pytest.approx(1 / (1 + np.exp(-1.5)), rel=1e-12)


@pytest.mark.parametrize("last", [31, apply("*", "a", 12.5)])
@pytest.mark.parametrize("algorithm", ["pointsBelow", "pointsAbove"])
def test_scorecard(tael, save, algorithm, last):
    path, frame = save(document(NUMBER, scorecard(algorithm, last))), rows()
    expected = by_pypmml(path, frame)
    assert_same_numbers(by_tael(tael, path, frame), expected.result)
    # pypmml repeats the last code where there are too few.
    expected["r2"] = expected.r2.where(expected.r2 != expected.r1)
    for rank in ["r1", "r2"]:
        found = by_tael(tael, path, frame, "--select", rank).iloc[:, 0]
        assert list(found.fillna("")) == list(expected[rank].fillna(""))


def test_a_scorecard_is_explained_by_its_points(tael, save):
    table_text = b"a,b,home\n0,0,own\n"
    done = tael("score", save(document(NUMBER, scorecard())), "-", "--explain", stdin=table_text)
    values = [float(each) for each in done.stdout.split()[1].split(",")]
    assert "points" in done.stderr
    assert values == [562, 7 - 59 / 4, 30 - 16, 25 - 17, 500 + 59 / 4 + 16 + 17]


DECISION = """
inputs: {a: {type: number, optional: true}, b: number, home: string}
models: {card: card.pmml}
rules: [{name: low, when: card.points < 600, then: decline, reasons_from: card}]
otherwise: approve
"""


@pytest.mark.parametrize("is_segmented", [False, True])
def test_a_decision_gives_the_reason_codes_of_the_file(tael, tmp_path, is_segmented):
    model = scorecard()
    if is_segmented:
        model = ensemble(
            "selectFirst", [(simple("b", "greaterThan", 9), scorecard(last=0)), ("<True/>", model)]
        )
    files = {"card.pmml": document(NUMBER, model)}
    applicants = [
        {"b": 2, "home": "rent"},
        {"a": 1, "b": 0, "home": "rent"},
        {"a": 2, "b": 10, "home": "own"},
    ]

    def reasons(name, more=""):
        folder = make_folder(tmp_path / name, DECISION + more, files)
        return [answer["reasons"] for answer in decide(tael, folder, *applicants)]

    codes = [[reason["code"] for reason in each] for each in reasons("plain")]
    assert codes == [
        ["NO_AGE", "DEBT", "HOME"],
        ["HOME", "AGE"],
        ["AGE", "DEBT"] if is_segmented else ["DEBT"],
    ]
    worded = reasons(
        "worded", "reasons: {AGE: Young, NO_AGE: No age, DEBT: In debt, HOME: Renting}"
    )
    assert [reason["text"] for reason in worded[1]] == ["Renting", "Young"]
    folder = make_folder(tmp_path / "partly", DECISION + "reasons: {AGE: Young}", files)
    assert "'NO_AGE', 'DEBT' and 'HOME'" in tael.refusal("check", folder).replace(
        "', 'HOME", "' and 'HOME"
    )


def test_init_starts_from_the_reason_codes_of_the_file(tael, save, tmp_path):
    rows(False).to_csv(tmp_path / "rows.csv", index=False)
    folder = tmp_path / "first"
    tael("init", save(document(NUMBER, scorecard())), tmp_path / "rows.csv", "-o", folder)
    (answer,) = decide(tael, folder, {"a": 0, "b": 2, "home": "rent"})
    assert [reason["code"] for reason in answer["reasons"]] == ["AGE", "DEBT", "HOME"]


def test_it_is_served_from_a_repository(serve, save):
    path = save(document(NUMBER, scorecard()))
    request = {
        "inputs": [
            {"name": "features", "datatype": "FP64", "shape": [1, 2], "data": [0, 0]},
            {"name": "categories", "datatype": "BYTES", "shape": [1, 1], "data": ["own"]},
        ]
    }
    server = serve(path.parent)
    assert server.infer("model", request).json()["outputs"][0]["data"] == [562]
    request["inputs"][1]["data"] = ["boat"]
    assert "'home' is not among" in json.dumps(server.infer("model", request).json())


def doubling(levels):
    """Functions that each call the one before twice."""
    return TWICE.replace("twice", "f0") + "".join(
        f'<DefineFunction name="f{i + 1}"><ParameterField name="x"/>'
        f"{apply('+', apply(f'f{i}', 'x'), apply(f'f{i}', 'x'))}</DefineFunction>"
        for i in range(levels)
    )


@pytest.mark.sanitized
def test_what_cannot_be_scored_is_named(tael, save, subtests):
    plain = document(NUMBER, regression(table(1, a=2)))
    cases = [
        (plain.replace("RegressionModel", "NaiveBayesModel"), "line 6, NaiveBayesModel: this kind"),
        (plain.replace('"regression"', '"clustering"'), "functionName 'clustering'"),
        (plain.replace('dataType="double"', 'dataType="date"', 1), "'a': the dataType 'date'"),
        (plain.replace('coefficient="2"', 'coefficient="2,5"'), "found '2,5'"),
        (plain.replace('Predictor name="a"', 'Predictor name="y"'), "'y' is neither an active"),
        (plain[:-20], "truncated or damaged near line 6"),
        (of_expression(apply("matches", "home", text("o.*"))), "function 'matches'"),
        (of_expression('<Lag field="a"/>'), "Lag: this expression"),
        (of_expression(apply("abs", "d")), "'d' is defined by itself"),
        (of_expression(apply("abs", "a", "b")), "cannot take 2 arguments"),
        (of_expression('<Apply function="abs">' * 600 + "</Apply>" * 600), "more than 500 deep"),
        (
            of_expression(
                apply("f", "a"),
                functions=TWICE.replace("twice", "f")
                .replace('"*"', '"+"')
                .replace('<FieldRef field="x"/>', apply("f", "x")),
            ),
            "nested more than 500 deep",
        ),
        (of_expression(apply("f40", "a"), functions=doubling(40)), "far more than its file's size"),
        (document(NUMBER, ensemble("selectAll", SEGMENTS)), "multipleModelMethod 'selectAll'"),
        (
            document(NUMBER, general('functionName="regression" modelType="CoxRegression"', "")),
            "'CoxRegression'",
        ),
    ]
    for content, message in cases:
        with subtests.test(message):
            assert message in tael.refusal("inspect", save(content))


def test_an_entity_is_never_expanded(tael, save, tmp_path):
    (tmp_path / "two.txt").write_text("2")
    declaration = f'<!DOCTYPE PMML [<!ENTITY two SYSTEM "{tmp_path}/two.txt">]>\n<PMML'
    model = of_expression(apply("+", "a", '<Constant dataType="double">&two;</Constant>'))
    assert "found '&two;'" in tael.refusal("inspect", save(model.replace("<PMML", declaration)))


@pytest.mark.sanitized
def test_damage_never_crashes(tael, tmp_path):
    segments = [
        *SEGMENTS[:2],
        ("<True/>", scorecard()),
        ("<True/>", tree(Node(Random(1), itertools.count(), 0))),
    ]
    content = document(NUMBER, ensemble("average", segments)).encode()
    rows().to_csv(tmp_path / "rows.csv", index=False)
    assert_refuses_damage(tael, content, tmp_path, ["score", tmp_path / "rows.csv"], len(content))


def test_a_word_in_place_of_a_missing_number_fails_only_its_row(tael, save):
    head = schema("b", "home", a='missingValueReplacement="missing_value"') + PREDICTED
    path = save(document(NUMBER, regression(table(1, a=2), head=head)))
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": 0, "home": "own"})
    assert_same_numbers(by_tael(tael, path, frame), [3, np.nan, 7])
