"""Objects and lists as inputs, and the rules that read them, from every way in."""

import bisect
import datetime
import json
import random
import shutil
import zoneinfo
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest
from decisions import (
    as_requests,
    ask,
    bytes_in,
    decide,
    forest,
    lines_of,
    make_folder,
    post,
    records,
    replayed,
)

pytestmark = pytest.mark.sanitized

LOANS = """
    name: loans
    customer: applicant.id
    inputs:
      applicant:
        type: object
        of:
          id: string
          income: {type: number, min: 0}
          home: {type: object, optional: true, of: {postcode: string, years: optional integer}}
      accounts:
        type: list
        max_items: 3
        of: {type: {type: string, one_of: [card, loan]}, balance: number, late: optional bool}
      tags: {type: list, of: string, optional: true, max_bytes: 8}
    features:
      cards: accounts.filter(a, a.type == 'card')
      debt: accounts.map(a, a.balance).sum()
      seen: {count: loans, by: applicant.id, window: 1d}
      owed: {sum: "cards.map(a, a.balance).sum()", by: applicant.id, window: 1d}
    models:
      risk: {file: risk.json, inputs: {a: debt, b: applicant.income}}
    rules:
      - {name: late, when: "accounts.exists(a, a.late.orValue(false))", then: decline, reason: late}
      - {name: stretched, when: debt > applicant.income * 0.35, then: review}
      - {name: homeless, when: "!has(applicant.home)", then: review}
    otherwise: approve
    outputs:
      label: "applicant.id.upperAscii() + ':' + tags.orValue([]).join('/')"
      seen: seen
      owed: owed
"""
ANN = {
    "applicant": {"id": "ann-9", "income": 1300, "home": {"postcode": "N1 7ZZ", "years": 2}},
    "accounts": [
        {"type": "card", "balance": 0.1, "late": False},
        {"type": "loan", "balance": 454.9, "late": None},
    ],
    "tags": ["new", 'a,"b"'],
}
BOB = {
    "applicant": {"id": "bob", "income": 900, "home": None},
    "accounts": [],
    "tags": None,
}


@pytest.fixture
def loans(tmp_path):
    return make_folder(tmp_path / "loans", LOANS, {"risk.json": forest("a", "b")})


def without_id(answers):
    return [{key: value for key, value in each.items() if key != "id"} for each in answers]


def test_they_are_recorded_replayed_and_erased(tael, loans, tmp_path):
    state = tmp_path / "state"
    answers = decide(tael, loans, ANN, BOB, ANN, flags=["--state", state])
    assert [each["outcome"] for each in answers] == ["approve", "review", "approve"]
    assert answers[2]["outputs"] == {"label": 'ANN-9:new/a,"b"', "seen": 2, "owed": 0.2}
    kept = records(tael, state)
    assert [each["inputs"] for each in kept] == [ANN, BOB, ANN]
    assert kept[0]["features"] == {"debt": 455, "seen": 1, "owed": 0.1}
    assert replayed(tael, state) == ["same"] * 3
    assert b"N1 7ZZ" in bytes_in(state)
    tael("log", "erase", "--state", state, "--customer", "ann-9")
    assert b"N1 7ZZ" not in bytes_in(state) and b"454.9" not in bytes_in(state)


def test_a_report_and_an_export_read_a_member(tael, serve, loans, tmp_path):
    state = tmp_path / "state"
    decide(tael, loans, ANN, BOB, ANN, flags=["--state", state])
    printed = tael("report", "--state", state, "--by", "applicant.home.postcode").stdout
    assert "N1 7ZZ" in printed
    exported = serve(loans, "--state", state).get("/console/export/loans").body.decode()
    assert "N1 7ZZ" in exported


def test_every_way_in_gives_the_same_answers(tael, loans, tmp_path):
    import tael as package

    wanted = without_id(decide(tael, loans, ANN, BOB))
    whole = pd.DataFrame([ANN, BOB])
    apart = pd.json_normalize([ANN, BOB]).drop(columns="applicant.home")
    for i, frame in enumerate([whole, apart]):
        frame.to_json(tmp_path / f"{i}.jsonl", orient="records", lines=True)
        cells = frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell)
        cells.to_csv(tmp_path / f"{i}.csv", index=False)
        cells.to_csv(tmp_path / f"{i}.txt", index=False, sep=";", encoding="utf-16")
        for extension in ("jsonl", "csv", "txt"):
            printed = tael("decide", loans, tmp_path / f"{i}.{extension}").stdout
            assert without_id(lines_of(printed)) == wanted, (i, extension)
        with package.Decision(loans) as decision:
            assert without_id(decision.decide(row) for _, row in frame.iterrows()) == wanted

    whole.to_csv(tmp_path / "repr.csv", index=False)
    assert "must be JSON, as json.dumps" in tael.refusal("decide", loans, tmp_path / "repr.csv")
    apart.drop(columns="applicant.home.years").to_csv(tmp_path / "few.csv", index=False)
    assert "'applicant.home.years'" in tael.refusal("decide", loans, tmp_path / "few.csv")


def with_account(**members):
    return ANN | {"accounts": [ANN["accounts"][0], {"type": "card", "balance": 1} | members]}


def test_a_wrong_part_is_refused_by_its_place(tael, loans):
    applicant = ANN["applicant"]
    cases = [
        (with_account(balance="1"), "'accounts[1].balance' must be a number, not the string '1'"),
        (with_account(balance=None), "'accounts[1].balance' is missing"),
        (with_account(type="car"), "'accounts[1].type' must be one of"),
        (with_account(lat=True), "'accounts[1]' has no member 'lat'"),
        (ANN | {"accounts": ANN["accounts"] * 2}, "has 4 items, and its 'max_items' is 3"),
        (ANN | {"accounts": [None]}, "'accounts[0]' is missing"),
        (ANN | {"accounts": [[]]}, "'accounts[0]' must be an object, not an array"),
        (ANN | {"accounts": {}}, "'accounts' must be a list, not an object"),
        (ANN | {"accounts": None}, "'accounts' is missing"),
        (ANN | {"tags": ["far too long"]}, "'tags[0]' has 12 bytes"),
        (ANN | {"applicant": 3}, "'applicant' must be an object"),
        (ANN | {"applicant": None}, "'applicant.id' is missing"),
        (ANN | {"applicant": applicant | {"income": -1}}, "'applicant.income' must be at least 0"),
        (ANN | {"applicant": applicant | {"home": {"years": 1}}}, "home.postcode' is missing"),
        (ANN | {"applicant.income": 5}, "'applicant.income' is given twice"),
        (ANN | {"accounts.balance": 5}, "there is no input 'accounts.balance'"),
    ]
    requests = as_requests(*(inputs for inputs, _ in cases))
    done = tael.attempt("decide", loans, "-", "--keep-going", stdin=requests)
    for answer, (_, message) in zip(lines_of(done.stdout), cases, strict=True):
        assert message in answer["error"]


def test_a_retry_may_reorder_members_and_not_items(serve, loans, tmp_path):
    server = serve(loans, "--state", tmp_path / "state")
    first = ask(server, "a", "loans", **ANN)
    reordered = json.loads(json.dumps(ANN, sort_keys=True).replace('"late": null, ', ""))
    assert ask(server, "a", "loans", **reordered) == first
    assert post(server, "a", "loans", **ANN | {"accounts": ANN["accounts"][::-1]}).status == 409


def test_a_shadow_may_read_a_member_that_the_live_version_lacks(tael, serve, loans, tmp_path):
    newer = LOANS.replace("late: optional bool", "late: optional bool, limit: optional number")
    make_folder(tmp_path / "new", newer, {"risk.json": forest("a", "b")})
    server = serve(loans, "--state", tmp_path / "state", "--shadow", tmp_path / "new")
    assert ask(server, "a", "loans", **with_account(limit=5))["outcome"] == "approve"
    assert "no member 'limt'" in post(server, "b", "loans", **with_account(limt=5)).error(400)


def test_a_backfill_and_a_comparison_read_them(tael, loans, tmp_path):
    rows = [each | {"when": f"2025-01-01T0{i}:00:00Z"} for i, each in enumerate([ANN, BOB, ANN])]
    history = tmp_path / "history.jsonl"
    history.write_text("".join(json.dumps(row) + "\n" for row in rows))
    tael("backfill", loans, history, "--time", "when", "-o", tmp_path / "features.csv")
    assert pd.read_csv(tmp_path / "features.csv")["owed"].tolist() == [0.1, 0, 0.2]
    stricter = make_folder(
        tmp_path / "new", LOANS.replace("0.35", "0.34"), {"risk.json": forest("a", "b")}
    )
    printed = tael("compare", loans, stricter, history, "--time", "when", "--json").stdout
    assert json.loads(printed)["swapped"] == 2


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("list", "say what it holds"),
        ("{type: list, of: list}", "'of' is a plain type, or a map"),
        ("{type: object, of: {}}", "needs a member"),
        ("{type: object, of: {a.b: number}}", "cannot hold a dot"),
        ("{type: list, of: number, max_items: 100001}", "from 1 to 100000"),
        ("{type: list, of: {a: {type: number, shape: 2}}}", "no setting 'shape'"),
        ("{type: list, of: {a: " * 6 + "number" + "}}" * 6, "nest at most 5 deep"),
        (
            "{type: list, of: number}\noutputs: {all: x}",
            "takes one plain value, and this is a list",
        ),
        (
            "{type: list, of: number}\nfeatures: {f: 'x.all(a, x.all(b, x.all(c, a < b + c)))'}",
            "lower their 'max_items'",
        ),
    ],
)
def test_a_mistake_is_found_when_the_folder_loads(tael, tmp_path, declared, message):
    make_folder(tmp_path, f"otherwise: approve\ninputs:\n  x: {declared}\n")
    assert message in tael.refusal("check", tmp_path)


def test_lists_add_up_as_on_paper(tael, tmp_path):
    folder = make_folder(
        tmp_path,
        """
        inputs:
          items: {type: list, max_items: 5000, of: {price: number, rate: number}}
          total: number
          part: number
        features:
          parts: items.map(i, i.price * i.rate)
          sum: parts.sum()
        otherwise: review
        outputs:
          equal: sum == total
          above: items.map(i, i.price * i.rate).filter(p, p != 0).sum() > total
          found: part in parts && parts.exists(p, p == part) && parts[0] == part
          large: size(items.filter(i, i.price * i.rate * size(items) > sum))
          sum: sum
          most: parts.max()
        """,
    )
    chance = random.Random(5)
    rows, wanted = [], []
    for count in [*range(1, 60), 5000]:
        cents = [(chance.randrange(-(10**6), 10**7), chance.randrange(100)) for _ in range(count)]
        parts = [Fraction(price * rate, 10**4) for price, rate in cents]
        total = sum(parts) - Fraction(count % 2, 10**4)
        items = [{"price": price / 100, "rate": rate / 100} for price, rate in cents]
        rows.append({"items": items, "total": float(total), "part": float(parts[0])})
        exact = sum(parts)
        wanted.append(
            {
                "equal": exact == total,
                "above": exact > total,
                "found": True,
                "large": sum(part * count > exact for part in parts),
                "sum": float(exact),
                "most": float(max(parts)),
            }
        )
    assert [each["outputs"] for each in decide(tael, folder, *rows)] == wanted


def test_whole_months_and_years_go_by_the_calendar(tael, tmp_path):
    yaml = """
        inputs: {a: timestamp, b: timestamp}
        otherwise: approve
        outputs: {d: "daysBetween(a, b)", m: "monthsBetween(a, b)", y: "yearsBetween(a, b)"}
    """

    def months(a, b):
        """The most steps of a month after which the same day of the month has come."""
        if b < a:
            return -months(b, a)
        year, month, count = a.year, a.month, -1
        while (year, month, a.day) <= (b.year, b.month, b.day):
            year, month, count = year + month // 12, month % 12 + 1, count + 1
        return count

    chance = random.Random(1)
    days = [
        datetime.date(1968, 1, 1) + datetime.timedelta(chance.randrange(2000)) for _ in range(25)
    ]
    days += map(
        datetime.date.fromisoformat, ["1968-02-29", "1969-02-28", "1969-03-01", "1969-01-31"]
    )
    pairs = [(a, b) for a in days for b in days]
    rows = [{"a": f"{a}T23:00:00Z", "b": f"{b}T01:00:00Z"} for a, b in pairs]
    assert [each["outputs"] for each in decide(tael, make_folder(tmp_path, yaml), *rows)] == [
        {"d": (b - a).days, "m": months(a, b), "y": int(months(a, b) / 12)} for a, b in pairs
    ]


def first_change(zone, seconds):
    def offset(second):
        return datetime.datetime.fromtimestamp(second, zone).utcoffset()

    return seconds[0] + bisect.bisect(seconds, False, key=lambda t: offset(t) != offset(seconds[0]))


@pytest.mark.parametrize("source", ["system", "pypi"])
def test_named_zones_agree_with_python(tael, tmp_path, source):
    """PyPI's files are the slim kind, which leave most years to a rule."""
    import tzdata

    root = Path("/usr/share" if source == "system" else tzdata.__path__[0]) / "zoneinfo"
    names = [
        line.split()[2]
        for line in (root / "zone1970.tab").read_text().splitlines()
        if line[0] != "#"
    ]
    yaml = f"""
        inputs: {{at: timestamp, zone: string}}
        time_zones: {names}
        otherwise: review
        outputs: {{minute: "at.getHours(zone) * 60 + at.getMinutes(zone)", date: at.date(zone)}}
    """
    rows, wanted = [{"at": 2e9, "zone": "Asia/Atlantis"}], [{"minute": None, "date": None}]
    chance = random.Random(3)
    for name in names:
        with (root / name).open("rb") as file:
            zone = zoneinfo.ZoneInfo.from_file(file)
        times = [chance.randrange(10**8, 4 * 10**9) for _ in range(10)]
        change = first_change(zone, range(2_366_841_600, 2_382_480_000))  # In early 2045.
        for seconds in [*times, change - 1, change]:
            local = datetime.datetime.fromtimestamp(seconds, zone)
            rows.append({"at": seconds, "zone": name})
            wanted.append(
                {"minute": local.hour * 60 + local.minute, "date": f"{local.date()}T00:00:00Z"}
            )
    folder = make_folder(tmp_path, yaml)
    done = tael("decide", folder, "-", stdin=as_requests(*rows), env={"TZDIR": str(root)})
    assert [each["outputs"] for each in lines_of(done.stdout)] == wanted


def test_a_zones_rules_are_kept_with_the_version(tael, tmp_path):
    yaml = """
        inputs: {at: timestamp}
        otherwise: approve
        outputs: {hour: "at.getHours('Asia/Almaty')"}
    """
    folder, state = make_folder(tmp_path / "d", yaml), tmp_path / "state"
    system = tmp_path / "zoneinfo"
    (system / "Asia").mkdir(parents=True)
    env = {"TZDIR": str(system)}

    def answer(id):
        request = as_requests({"id": id, "inputs": {"at": "2025-01-01T00:00:00Z"}})
        return lines_of(
            tael("decide", folder, "-", "--state", state, stdin=request, env=env).stdout
        )

    assert "expected a time zone" in tael.refusal("check", folder, env=env)
    shutil.copy("/usr/share/zoneinfo/Etc/GMT-6", system / "Asia/Almaty")
    (old,) = answer("a")
    shutil.copy("/usr/share/zoneinfo/Etc/GMT-5", system / "Asia/Almaty")
    (new,) = answer("b")
    assert [old["outputs"], new["outputs"]] == [{"hour": 6}, {"hour": 5}]
    assert old["version"] != new["version"]

    # The folder's own copy comes before the system's, and makes the same version.
    shutil.move(system, folder / "zones")
    assert answer("c")[0]["version"] == new["version"]
    (folder / "zones/Asia/Almaty").write_bytes(b"TZif2" + bytes(15) + b"\x7f" * 24)
    assert "not a file of a time zone's rules" in tael.refusal("check", folder)
    results = lines_of(tael("replay", "--state", state, env=env).stdout)
    assert [each["result"] for each in results] == ["same"] * 3
