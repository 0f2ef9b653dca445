"""Points scorecards are executed as their tables say."""

import libraries
import numpy as np
import pandas as pd
import pytest
import toad
from tree_checks import assert_refuses_damage, assert_table_matches, score_table

OPTBINNING = """\
,Variable,Bin,Points
0,age,"(-inf, 25.500)",10.5
1,age,"[25.500, 40.00)",20
2,age,"[40.00, inf)",30
3,age,Special,7
4,age,Missing,5
0,job,"['clerk' ""it's mine""
 'caf\\xe9']",100
1,job,"[np.str_('self, employed'), 'Missing']",200
2,job,Special,0
3,job,Missing,300
0,product,[1 3],1000
1,product,"[2]
Categories (3, int64): [1, 2, 3]",2000
2,product,Special,0
3,product,Missing,3000
"""
OPTBINNING_ROWS = """\
product,job,age
1,clerk,25.499999999999996
3.0,it's mine,25.5
2,café,39.99999999999999
,"self, employed",40
1,Missing,inf
1,,
"""
OPTBINNING_POINTS = [1110.5, 1120, 2120, 3230, 1230, 1305]

SCORECARDPY = """\
variable,bin,points
basepoints,,500.0
arrears,-9,-1.0
arrears,"[-inf,1.0)%,%missing",20.0
arrears,"[1.0,inf)",-30.0
home,"own%,%for free",7.0
home,rent,-8.0
"""
SCORECARDPY_ROWS = "arrears,home\n-9,own\n-8,for free\n,rent\n1,rent\n"
SCORECARDPY_POINTS = [506, 527, 512, 462]


@pytest.fixture
def card(tmp_path):
    def card(text, encoding="utf-8"):
        (tmp_path / "card.csv").write_bytes(text.encode(encoding))
        return tmp_path / "card.csv"

    return card


def test_optbinning_table(tael, card):
    assert_table_matches(tael, card(OPTBINNING), OPTBINNING_ROWS, np.array(OPTBINNING_POINTS))
    said = tael("score", card(OPTBINNING), "-", stdin=OPTBINNING_ROWS.encode()).stderr
    assert "special codes" in said


def test_scorecardpy_table(tael, card, tmp_path):
    tael("build", card(SCORECARDPY), "-o", tmp_path / "card.tael")
    for model in [card(SCORECARDPY), tmp_path / "card.tael"]:
        assert_table_matches(tael, model, SCORECARDPY_ROWS, np.array(SCORECARDPY_POINTS, float))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_saved_by_a_spreadsheet(tael, card, encoding):
    text = "Signed card;;\r\n;;\r\nVARIABLE; Bin ;Points\r\n"
    text += "höhe;[-inf,2.5);1,5\r\nhöhe;[2.5,inf);(2)\r\n;;\r\n"
    assert score_table(tael, card(text, encoding), "höhe\n2\n2.5\n").tolist() == [[1.5], [-2]]


@pytest.mark.parametrize(
    ("table", "rows", "complaint"),
    [
        (SCORECARDPY, "arrears,home\n0,own\n0,boat\n", "boat"),
        (SCORECARDPY, "arrears,home\n0,own\n0,\n", "may not be missing: home"),
        (OPTBINNING, "product,job,age\n1,clerk,1\n4,clerk,1\n", "only listed values: job, product"),
    ],
)
def test_a_value_in_no_bin_fails_its_row(tael, card, table, rows, complaint):
    message = tael.refusal("score", card(table), "-", stdin=rows.encode())
    assert "line 3" in message and complaint in message


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "[1.0,inf)",
            "[2.0,inf)",
            "line 5, bin '[2.0,inf)': there is a gap before it, from 1 up to 2",
        ),
        ("[-inf,1.0)", "[0,1.0)", "gap before it, from -inf up to 0"),
        ("[1.0,inf)", "[1.0,9)", "gap after it, from 9 up to inf"),
        ("[1.0,inf)", "[0.5,inf)", "both hold 0.5 up to 1"),
        ("[1.0,inf)", "[1.0,inf)%,%missing", "both hold missing values"),
        ("[1.0,inf)", "[1.0,inf)%,%-9.0", "both hold -9.0"),
        ("home,rent", "home,own", "both hold 'own'"),
        ("[1.0,inf)", "(1.0,9)", "must include one of its ends"),
        ("[1.0,inf)", "(1.0,inf]", "gap before it, from 1 up to 1"),
        ("[1.0,inf)", "[1.0,1.0)", "show_digits"),
        ("arrears,-9", "arrears,no bureau", "which values this special bin holds"),
        ("home,rent", "home,['a' ... 'z']", "pandas left categories out"),
        ("-30.0", "many", "line 5: expected points"),
        ("home,rent,-8.0", "home,rent", "line 7: expected 3 cells"),
        ("home,rent", "basepoints,", "given twice"),
    ],
)
def test_a_faulty_table(tael, card, old, new, complaint):
    assert complaint in tael.refusal("inspect", card(SCORECARDPY.replace(old, new)))


def detailed(*bins):
    rows = "".join(f'use,"{label}",{n},{rate},{points}\n' for label, n, rate, points in bins)
    return "Variable,Bin,Count,Event rate,Points\n" + rows + "use,Missing,0,0,15\n"


@pytest.mark.parametrize(("low", "high"), [(40, 10), (10, 40)])
def test_auc_follows_the_event_rates(tael, card, tmp_path, low, high):
    model = card(detailed(("(-inf, 2.50)", 90, 0.02, low), ("[2.50, inf)", 10, 0.3, high)))
    tael("build", model, "-o", tmp_path / "card.tael")
    for each in (model, tmp_path / "card.tael"):
        done = tael("score", each, "-", "--label", "bad", stdin=b"use,bad\n1,0\n2,0\n3,1\n")
        assert "AUC 1.000000" in done.stderr
        assert ("higher is worse" in done.stderr) == (high > low)


def test_a_lost_intercept_is_refused_until_it_is_given(tael, card):
    table = detailed(("(-inf, 2.50)", 90, 0.02, 30), ("[2.50, inf)", 10, 0.3, 0))
    assert "intercept_based=True" in tael.refusal("inspect", card(table))
    assert score_table(tael, card(table + "basepoints,,,,480\n"), "use\n1\n") == 510


def test_a_value_beside_a_rounded_cut_point_fails_its_row(tael, card):
    table = detailed(("(-inf, 0.27)", 90, 0.02, 30), ("[0.27, inf)", 10, 0.3, 5))
    assert score_table(tael, card(table), "use\n0.264\n0.276\n").tolist() == [[30], [5]]
    for value in (b"0.266", b"0.27", b"0.274"):
        message = tael.refusal("score", card(table), "-", stdin=b"use\n" + value)
        assert "line 2: a value falls in no bin" in message and "show_digits" in message
    exact = card(table.replace("0.27", "0.270"))
    assert score_table(tael, exact, "use\n0.269\n0.27\n").tolist() == [[30], [5]]


def test_a_cut_point_may_have_been_rounded_to_a_half(tael, card):
    halves = detailed(("(-inf, 3.00)", 90, 0.02, 30), ("[3.00, inf)", 10, 0.3, 5))
    assert score_table(tael, card(halves), "use\n2\n3\n4\n").tolist() == [[30], [5], [5]]
    mixed = detailed(
        ("(-inf, 0.27)", 80, 0.02, 30), ("[0.27, 3.00)", 10, 0.1, 20), ("[3.00, inf)", 10, 0.3, 5)
    )
    for table, value in [(halves, b"2.998"), (halves, b"3.002"), (mixed, b"3")]:
        assert "show_digits" in tael.refusal("score", card(table), "-", stdin=b"use\n" + value)


def test_points_have_the_tables_decimal_mark(tael, card):
    table = "variable;bin;points\nuse;[-inf,1);2.500\nuse;[1,inf);{}\n"
    assert score_table(tael, card(table.format("7,25")), "use\n0\n") == 2500
    assert score_table(tael, card(table.format("7.25")), "use\n0\n") == 2.5
    assert "could be 2.5 or 2500" in tael.refusal("inspect", card(table.format("7")))


@pytest.mark.sanitized
def test_damage_never_crashes(tael, tmp_path):
    (tmp_path / "rows.csv").write_text(OPTBINNING_ROWS)
    command = ["score", tmp_path / "rows.csv", "--threads", 1]
    # A table has no mark at its end, so most cuts leave a shorter table.
    assert_refuses_damage(tael, OPTBINNING.encode(), tmp_path, command, OPTBINNING.index("2,age"))


@pytest.mark.long
def test_tables_of_the_real_libraries(tael, tmp_path, subtests):
    pins = "optbinning==1.0.0 scorecardpy==0.1.9.7 pandas==2.3.3 setuptools==80.9.0"
    libraries.run_script([libraries.install(pins.split())], "scorecard_cases.py", tmp_path)
    assert len(list(tmp_path.iterdir())) == 11
    causes = {
        "refused-special": "special bin",
        "refused-intercept": "intercept",
        "refused-on-a-cut": "no certain bin",
    }
    for folder in sorted(tmp_path.iterdir()):
        with subtests.test(folder.name):
            if folder.name in causes:
                refusal = tael.refusal("score", folder / "card.csv", folder / "rows.csv")
                assert causes[folder.name] in refusal
                continue
            rows, scores = (folder / "rows.csv").read_text(), np.load(folder / "scores.npy")
            assert len(np.unique(scores)) > 30
            assert_table_matches(tael, folder / "card.csv", rows, scores)


@pytest.mark.parametrize("missing", ["nan", "Missing"])
def test_the_bins_of_pandas_cut_hold_their_upper_ends(tael, tmp_path, missing):
    edges = {"use": [-np.inf, 0.25, 0.35, np.inf], "age": [18, 30, 45, 99]}
    rows = pd.DataFrame(
        {"use": [0.25, 0.2501, 0.35, np.inf, np.nan], "age": [30, 30.5, 45, 99, 19]}
    )
    lines, expected = [("use", missing, 7)], np.zeros(len(rows))
    for scale, (name, cuts) in zip([10, 100], edges.items(), strict=True):
        bins = pd.cut(rows[name], cuts)
        lines += [(name, each, scale * i) for i, each in enumerate(bins.cat.categories)]
        expected += np.where(bins.isna(), 7, scale * bins.cat.codes.astype(int))
    path = tmp_path / "card.csv"
    pd.DataFrame(lines, columns=["variable", "bin", "points"]).to_csv(path, index=False)
    assert_table_matches(tael, path, rows, expected)
    for age in [b"18", b"99.5"]:
        assert "have ends: age" in tael.refusal("score", path, "-", stdin=b"use,age\n0," + age)


def applicants(seed, count):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(-3, 70, count).astype(float),
            "job": random.choice(["clerk", "cook", "nurse", "smith", None], count),
            "income": np.where(random.random(count) < 0.1, np.nan, random.lognormal(10, 1, count)),
            "home": random.choice(["own", "rent", "family"], count).astype(object),
        }
    )
    risk = (frame.age < 30) + 1.0 * frame.job.isna() + (frame.home == "rent") + frame.income.isna()
    return frame, (risk + random.normal(size=count) > 1.5).astype(int)


@pytest.mark.parametrize("name", ["card.csv", "card.json"])
def test_a_card_from_toad_gives_its_predictions(tael, tmp_path, name):
    frame, bad = applicants(0, 600)
    bins = toad.transform.Combiner().fit(frame, bad, n_bins=3, empty_separate=True)
    weights = toad.transform.WOETransformer()
    fitted = toad.ScoreCard(combiner=bins, transer=weights)
    fitted.fit(weights.fit_transform(bins.transform(frame), bad), bad)
    path = tmp_path / name
    fitted.export(decimal=12, **{"to_" + path.suffix[1:]: str(path)})

    rows, _ = applicants(1, 200)
    rows.loc[::5, "age"] = np.nan
    rows.loc[::7, "home"] = np.nan
    rows.loc[3::9, "job"] = "pilot"
    rows.loc[1:2, "age"] = bins["age"][:2]
    np.testing.assert_allclose(
        score_table(tael, path, rows)[:, 0], fitted.predict(rows), rtol=1e-12
    )
    said = tael("score", path, "-", "--explain", stdin=rows.to_csv(index=False).encode()).stderr
    assert "'pilot'" in said and "points" in said


def test_toads_ranges_must_be_of_numbers(tael, tmp_path):
    (tmp_path / "card.json").write_text('{"age": {"[young ~ old)": 1}}')
    assert "not ranges of numbers" in tael.refusal("inspect", tmp_path / "card.json")


def test_toad_gives_unlisted_categories_its_bin_else(tael, card):
    model = card('name,value,score\nhome,"own,rent",1\nhome,else,5\nhome,nan,3\n')
    assert list(score_table(tael, model, "id,home\n1,rent\n2,boat\n3,\n")[:, 0]) == [1, 5, 3]
