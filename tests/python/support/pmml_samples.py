"""Small PMML files, put together from their parts. All read the fields a, b and home."""

import itertools
from random import Random

import numpy as np
import pandas as pd


def document(fields, model, transformations=""):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
<Header/>
<DataDictionary>{fields}</DataDictionary>
<TransformationDictionary>{transformations}</TransformationDictionary>
{model}
</PMML>"""


def field(name, data_type="double", values=(), more="", optype=None):
    optype = optype or ("categorical" if data_type == "string" or values else "continuous")
    listed = "".join(f'<Value value="{value}"/>' for value in values)
    return (
        f'<DataField name="{name}" optype="{optype}" dataType="{data_type}">'
        f"{listed}{more}</DataField>"
    )


def schema(*active, target="y", **treatments):
    """Each keyword is an active field, with the attributes that treat it."""
    fields = dict.fromkeys(active, "") | treatments
    listed = "".join(f'<MiningField name="{name}" {more}/>' for name, more in fields.items())
    last = f'<MiningField name="{target}" usageType="target"/>' if target else ""
    return f"<MiningSchema>{listed}{last}</MiningSchema>"


def simple(name, operator, value=None):
    given = "" if value is None else f' value="{value}"'
    return f'<SimplePredicate field="{name}" operator="{operator}"{given}/>'


def among(name, values, operator="isIn"):
    items = " ".join(f'"{value}"' for value in values)
    return (
        f'<SimpleSetPredicate field="{name}" booleanOperator="{operator}">'
        f'<Array type="string">{items}</Array></SimpleSetPredicate>'
    )


def compound(operator, *parts):
    return f'<CompoundPredicate booleanOperator="{operator}">{"".join(parts)}</CompoundPredicate>'


HOMES = ["own", "rent", "for free"]
FIELDS = field("a") + field("b") + field("home", "string", HOMES)
NUMBER = FIELDS + field("y")
CLASSES = ["low", "mid", "top"]
PREDICTED = '<Output><OutputField name="result" feature="predictedValue"/></Output>'


def probabilities(classes):
    listed = (f'<OutputField name="p_{c}" feature="probability" value="{c}"/>' for c in classes)
    return f"<Output>{''.join(listed)}</Output>"


def table(intercept, a=0, b=0, more="", target=None):
    terms = "".join(
        f'<NumericPredictor name="{name}" coefficient="{value}"/>'
        for name, value in (("a", a), ("b", b))
        if value
    )
    category = "" if target is None else f' targetCategory="{target}"'
    return f'<RegressionTable intercept="{intercept}"{category}>{terms}{more}</RegressionTable>'


def regression(tables, method="none", function="regression", head=None):
    head = head or schema("a", "b", "home") + PREDICTED
    return (
        f'<RegressionModel functionName="{function}" normalizationMethod="{method}">'
        f"{head}{tables}</RegressionModel>"
    )


def of_expression(expression, fields=NUMBER, active=None, functions=""):
    """A model whose score is the expression."""
    head = (active or schema("a", "b", "home")) + PREDICTED
    head += (
        '<LocalTransformations><DerivedField name="d" optype="continuous" dataType="double">'
        f"{expression}</DerivedField></LocalTransformations>"
    )
    term = '<NumericPredictor name="d" coefficient="1"/>'
    return document(fields, regression(table(0, more=term), head=head), functions)


def apply(function, *arguments, more=""):
    """An argument is an expression, the name of a field, or a number."""
    parts = (
        f'<Constant dataType="double">{each}</Constant>'
        if not isinstance(each, str)
        else each
        if each.startswith("<")
        else f'<FieldRef field="{each}"/>'
        for each in arguments
    )
    return f'<Apply function="{function}" {more}>{"".join(parts)}</Apply>'


def text(value):
    return f'<Constant dataType="string">{value}</Constant>'


def flag(condition):
    return apply("if", condition, 1, 0)


def map_values(columns, lines, more=""):
    pairs = "".join(f'<FieldColumnPair field="{name}" column="{name}"/>' for name in columns)
    body = "".join(
        "<row>"
        + "".join(f"<{k}>{v}</{k}>" for k, v in zip([*columns, "out"], line, strict=True))
        + "</row>"
        for line in lines
    )
    return (
        f'<MapValues outputColumn="out" dataType="double" {more}>{pairs}'
        f"<InlineTable>{body}</InlineTable></MapValues>"
    )


def norm_continuous(outliers):
    points = "".join(f'<LinearNorm orig="{x}" norm="{y}"/>' for x, y in [(-1, 0), (0.5, 3), (2, 4)])
    attributes = f'field="a" mapMissingTo="9" outliers="{outliers}"'
    return f"<NormContinuous {attributes}>{points}</NormContinuous>"


BINS = [("openOpen", 'rightMargin="0"'), ("closedClosed", 'leftMargin="0" rightMargin="0.5"')]
BINS += [("openClosed", 'leftMargin="1" rightMargin="4"')]
POSITIVE = apply("+", apply("abs", "a"), 0.25)
EXPRESSIONS = {
    **{
        name: apply(name, "a") for name in ["abs", "exp", "expm1", "floor", "ceil", "round", "rint"]
    },
    **{
        name: apply(name, "a")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "erf"]
    },
    **{name: apply(name, "a") for name in ["stdNormalCDF", "stdNormalPDF"]},
    **{name: apply(name, apply("/", "a", 4.5)) for name in ["asin", "acos"]},
    **{name: apply(name, POSITIVE) for name in ["ln", "log10", "sqrt", "ln1p"]},
    **{name: apply(name, "b", POSITIVE) for name in ["+", "-", "*", "/", "hypot", "threshold"]},
    **{
        name: apply(name, "a", "b", 0.75)
        for name in ["min", "max", "sum", "avg", "product", "median"]
    },
    **{
        name: flag(apply(name, "a", "b"))
        for name in [
            "equal",
            "notEqual",
            "lessThan",
            "lessOrEqual",
            "greaterThan",
            "greaterOrEqual",
        ]
    },
    **{
        name: flag(apply(name, apply("lessThan", "a", 1), apply("not", apply("equal", "b", 1))))
        for name in ["and", "or"]
    },
    "pow": apply("pow", POSITIVE, "b"),
    "normalCDF": apply("normalCDF", "a", 1, 2),
    "isIn": flag(apply("isIn", "home", text("own"), text("for free"))),
    "isNotIn": flag(apply("isNotIn", "a", 0.5, 4)),
    "uppercase": flag(apply("equal", apply("uppercase", "home"), text("RENT"))),
    "concat": flag(apply("equal", apply("concat", "home", text("!")), text("own!"))),
    "defined": apply("twice", apply("twice", "a")),
}
WITH_MISSING = {
    "isMissing": flag(apply("isMissing", "home")),
    "mapMissingTo": apply("+", "a", "b", more='mapMissingTo="7"'),
    "FieldRef": '<FieldRef field="a" mapMissingTo="7"/>',
    "NormDiscrete": '<NormDiscrete field="home" value="rent" mapMissingTo="0.5"/>',
    **{name: norm_continuous(name) for name in ["asIs", "asExtremeValues", "asMissingValues"]},
    "Discretize": '<Discretize field="a" mapMissingTo="8" defaultValue="8" dataType="double">'
    + "".join(
        f'<DiscretizeBin binValue="{i}"><Interval closure="{closure}" {ends}/></DiscretizeBin>'
        for i, (closure, ends) in enumerate(BINS)
    )
    + "</Discretize>",
    "MapValues": map_values(["a"], [(0.5, 1), (4.0, 2)], 'defaultValue="3" mapMissingTo="4"'),
    "two columns": map_values(["home", "b"], [("own", 1.0, 5), ("rent", 2.5, 6), ("own", 0.0, 7)]),
}
TWICE = (
    '<DefineFunction name="twice" optype="continuous" dataType="double">'
    f'<ParameterField name="x"/>{apply("*", "x", 2)}</DefineFunction>'
)


def general(attributes, betas, output=PREDICTED):
    """The parameters are 1, a, b squared, and a where the home is rented."""
    cells = [("p1", "a", 1), ("p2", "b", 2), ("p3", "a", 1), ("p3", "home", "rent")]
    design = (f'<PPCell parameterName="{p}" predictorName="{x}" value="{v}"/>' for p, x, v in cells)
    return f"""<GeneralRegressionModel {attributes}>{schema("a", "b", "home")}{output}
      <ParameterList>{"".join(f'<Parameter name="p{i}"/>' for i in range(4))}</ParameterList>
      <FactorList><Predictor name="home"/></FactorList>
      <CovariateList><Predictor name="a"/><Predictor name="b"/></CovariateList>
      <PPMatrix>{"".join(design)}</PPMatrix>
      <ParamMatrix>{betas}</ParamMatrix></GeneralRegressionModel>"""


def betas(values, target=None, first=0):
    category = "" if target is None else f' targetCategory="{target}"'
    return "".join(
        f'<PCell parameterName="p{i}" beta="{beta}"{category}/>'
        for i, beta in enumerate(values, first)
    )


# Trees. pypmml looks past an unknown predicate for a true one under every strategy, so a Node
# walks itself. A predicate is its XML and a function that gives True, False or None.


def random_predicate(random, depth=0):
    kind = random.choice(
        ["number"] * 4 + ["set", "missing", "constant"] + ["compound"] * (2 - depth)
    )
    name = random.choice(["a", "a", "b"])
    if kind == "number":
        value = random.choice([-0.5, 0, 1, 1.5])
        operator, test = random.choice(
            [
                ("lessThan", value.__gt__),
                ("lessOrEqual", value.__ge__),
                ("greaterThan", value.__lt__),
                ("greaterOrEqual", value.__le__),
                ("equal", value.__eq__),
                ("notEqual", value.__ne__),
            ]
        )
        test = getattr(float(value), test.__name__)
        return simple(name, operator, value), lambda row: None if pd.isna(row[name]) else test(
            row[name]
        )
    if kind == "set":
        homes, inside = random.sample(HOMES, random.randint(1, 2)), random.random() < 0.5
        return (
            among("home", homes, "isIn" if inside else "isNotIn"),
            lambda row: None if pd.isna(row["home"]) else (row["home"] in homes) == inside,
        )
    if kind == "missing":
        return simple(name, "isMissing"), lambda row: pd.isna(row[name])
    if kind == "constant":
        truth = random.random() < 0.7
        return f"<{truth}/>", lambda row: truth
    parts = [random_predicate(random, depth + 1) for _ in range(random.randint(2, 3))]
    operator = random.choice(["and", "or", "xor", "surrogate"])

    def test(row):
        truths = [part(row) for _, part in parts]
        if operator == "surrogate":
            return next((truth for truth in truths if truth is not None), None)
        if operator != "xor" and (operator == "or") in truths:
            return operator == "or"
        if None in truths:
            return None
        return sum(truths) % 2 == 1 if operator == "xor" else operator == "and"

    return compound(operator, *(xml for xml, _ in parts)), test


class Node:
    def __init__(self, random, numbers, depth):
        self.number = next(numbers)
        self.xml, self.test = random_predicate(random) if depth else ("<True/>", lambda row: True)
        count = random.choice([0, 1, 2, 2, 3] if depth else [2, 3]) if depth < 3 else 0
        self.children = [Node(random, numbers, depth + 1) for _ in range(count)]
        self.default = random.choice(self.children) if count else None

    def __str__(self):
        default = f' defaultChild="{self.default.number}"' if self.default else ""
        inner = self.xml + "".join(map(str, self.children))
        return f'<Node id="{self.number}" score="{self.number}"{default}>{inner}</Node>'

    def score(self, row, if_missing, if_none):
        for child in self.children:
            truth = child.test(row)
            if truth is None and if_missing == "defaultChild":
                return self.default.score(row, if_missing, if_none)
            if truth is None and if_missing != "none":
                return self.number if if_missing == "lastPrediction" else np.nan
            if truth:
                return child.score(row, if_missing, if_none)
        return self.number if not self.children or if_none == "returnLastPrediction" else np.nan


def tree(root, if_missing="none", if_none="returnNullPrediction", function="regression", head=""):
    return (
        f'<TreeModel functionName="{function}" missingValueStrategy="{if_missing}" '
        f'noTrueChildStrategy="{if_none}">{schema("a", "b", "home")}{head}{root}</TreeModel>'
    )


def ensemble(method, segments, function="regression", head=PREDICTED, more=""):
    """A segment is its predicate and its model. The weights are 1, 2, 3 and so on."""
    body = "".join(
        f'<Segment id="{i}" weight="{i}">{"".join(each)}</Segment>'
        for i, each in enumerate(segments, 1)
    )
    return (
        f'<MiningModel functionName="{function}">{schema("a", "b", "home")}{head}'
        f'<Segmentation multipleModelMethod="{method}" {more}>{body}</Segmentation></MiningModel>'
    )


def node(predicate, counts, *children):
    shares = "".join(
        f'<ScoreDistribution value="{c}" recordCount="{n}" confidence="{n / sum(counts)}"/>'
        for c, n in zip(CLASSES, counts, strict=True)
    )
    attributes = (
        f'id="n{sum(counts)}" score="{CLASSES[np.argmax(counts)]}" recordCount="{sum(counts)}"'
    )
    return f"<Node {attributes}>{predicate}{shares}{''.join(children)}</Node>"


def classifying_tree(if_missing="none", cut=1, head=""):
    below = [
        node(simple("b", "lessThan", 1), [8, 1, 1]),
        node(simple("b", "greaterOrEqual", 1), [6, 20, 4]),
    ]
    root = node(
        "<True/>",
        [20, 27, 53],
        node(simple("a", "lessThan", cut), [14, 21, 5], *below),
        node(simple("a", "greaterOrEqual", cut), [6, 6, 48]),
    )
    return tree(root, if_missing, function="classification", head=head)


CLASSIFIED = FIELDS + field("y", "string", CLASSES)


SEGMENTS = [
    (simple("a", "lessThan", 1), regression(table(1, a=2))),
    (among("home", ["own", "rent"]), regression(table(-1, b=3))),
    ("<True/>", regression(table(0.5, a=-1, b=1))),
]


def attribute(points, predicate, code=None):
    own = f' reasonCode="{code}"' if code else ""
    if isinstance(points, str):
        formula = f"<ComplexPartialScore>{points}</ComplexPartialScore>"
        return f"<Attribute{own}>{predicate}{formula}</Attribute>"
    return f'<Attribute partialScore="{points}"{own}>{predicate}</Attribute>'


def scorecard(algorithm="pointsBelow", last=31):
    characteristics = {
        ("AGE", 20): [
            attribute(3, simple("a", "isMissing"), "NO_AGE"),
            attribute(7, simple("a", "lessOrEqual", 0)),
            attribute(
                18, compound("and", simple("a", "greaterThan", 0), simple("a", "lessThan", 1.5))
            ),
            attribute(last, simple("a", "greaterOrEqual", 1.5)),
        ],
        ("DEBT", 10.5): [attribute(30, simple("b", "lessThan", 1)), attribute(2, "<True/>")],
        ("HOME", 15.25): [attribute(25, among("home", ["own"])), attribute(9, "<True/>")],
    }
    body = "".join(
        f'<Characteristic reasonCode="{code}" baselineScore="{baseline}">'
        f"{''.join(each)}</Characteristic>"
        for (code, baseline), each in characteristics.items()
    )
    ranks = "".join(
        f'<OutputField name="r{i}" rank="{i}" feature="reasonCode" dataType="string"/>'
        for i in (1, 2)
    )
    return (
        f'<Scorecard functionName="regression" initialScore="500" '
        f'reasonCodeAlgorithm="{algorithm}">'
        f"{schema('a', 'b', 'home')}{PREDICTED.replace('</Output>', ranks)}</Output>"
        f"<Characteristics>{body}</Characteristics></Scorecard>"
    )


GENERAL = 'functionName="regression" modelType="generalizedLinear" linkFunction="logit"'
EVERY_KIND = [
    of_expression(
        apply("sum", EXPRESSIONS["concat"], EXPRESSIONS["defined"], *WITH_MISSING.values()),
        functions=TWICE,
    ),
    document(NUMBER, general(GENERAL, betas([1, 2, 3, 4]))),
    document(NUMBER, ensemble("median", [*SEGMENTS[:2], ("<True/>", scorecard())])),
    document(
        NUMBER, ensemble("sum", [("<True/>", tree(Node(Random(1), itertools.count(), 0)))] * 2)
    ),
    document(CLASSIFIED, classifying_tree("aggregateNodes")),
    document(
        CLASSIFIED, ensemble("modelChain", [("<True/>", classifying_tree())] * 2, "classification")
    ),
]
