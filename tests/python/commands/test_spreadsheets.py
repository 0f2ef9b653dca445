"""Workbooks, and the ways in which spreadsheets write numbers, truths and letters."""

import datetime
import json
import zipfile

import openpyxl
import pandas
import pytest
import xlsxwriter

pytestmark = pytest.mark.sanitized

CARD = [
    ["Variable", "Bin", "Points"],
    ["share", "(-inf, 0.33)", 1],
    ["share", "[0.33, 33)", 2],
    ["share", "[33, inf)", 3],
]


def save_workbook(path, sheets, **options):
    """A cell is a value, or a value and its number format."""
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    value, form = cell if isinstance(cell, tuple) else (cell, "General")
                    sheet.write(row, column, value, book.add_format({"num_format": form}))
    return path


@pytest.fixture
def echo(tael, tmp_path):
    """Reads a table as the input x of a type, and gives its values or the refusal."""

    def read(kind, table, *flags):
        (tmp_path / "decision.yaml").write_text(
            f"name: echo\ninputs: {{x: {{type: {kind}, optional: true}}}}\n"
            "outcomes: [approve]\nrules: []\notherwise: approve\noutputs: {y: x}\n"
        )
        if isinstance(table, list):
            table = ("id,x\n" + "".join(f'r{i},"{x}"\n' for i, x in enumerate(table))).encode()
        if isinstance(table, bytes):
            (tmp_path / "rows.csv").write_bytes(table)
            table = tmp_path / "rows.csv"
        done = tael.attempt("decide", tmp_path, table, *flags)
        if done.returncode != 0:
            return done.stderr
        return [json.loads(line)["outputs"]["y"] for line in done.stdout.splitlines()]

    return read


@pytest.fixture
def card(tmp_path):
    return save_workbook(tmp_path / "card.xlsx", {"Notes": [["Draft 3"]], "Card": CARD})


@pytest.mark.parametrize("options", [{}, {"constant_memory": True}, {"date_1904": True}])
@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        (
            "number",
            [(0.3333, "0%"), (9800.5, "$#,##0"), (2.5, '0.0 "days"'), None, "7"],
            [0.3333, 9800.5, 2.5, None, 7],
        ),
        (
            "string",
            ['a, "b"\r\nc', "Łódź", (7, "000"), 12345, "_x0041_"],
            ['a, "b"\r\nc', "Łódź", "007", "12345", "_x0041_"],
        ),
        ("bool", [True, False, "Y", "no"], [True, False, True, False]),
        (
            "timestamp",
            [
                (datetime.datetime(2026, 3, 1, 9, 30, 1), "d/m/yy h:mm"),
                (datetime.date(2026, 3, 1), 14),
            ],
            ["2026-03-01T09:30:01Z", "2026-03-01T00:00:00Z"],
        ),
        ("duration", [(1.5, "[h]:mm")], ["129600s"]),
    ],
)
def test_a_cell_keeps_its_meaning(echo, tmp_path, options, kind, cells, expected):
    rows = [["Applications"], [], [None, "id", "x"], *([None, i, x] for i, x in enumerate(cells))]
    assert echo(kind, save_workbook(tmp_path / "rows.xlsx", {"Data": rows}, **options)) == expected


def test_dates_at_the_start_of_1900(echo, tmp_path):
    rows = [["x"], *([(serial, "yyyy-mm-dd")] for serial in (1, 59, 61))]
    dates = echo("timestamp", save_workbook(tmp_path / "rows.xlsx", {"Data": rows}))
    assert [date[:10] for date in dates] == ["1900-01-01", "1900-02-28", "1900-03-01"]


def test_a_cell_that_has_a_number_beside_its_text(echo, tmp_path):
    rows = [["x"], ["1."], ["next"]]
    plain = save_workbook(tmp_path / "plain.xlsx", {"Data": rows}, constant_memory=True)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "rows.xlsx", "w") as target:
        assert b"<is><t>1." in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"<is><t>1.", b"<v>1.0</v><is><t>1."))
    assert echo("string", tmp_path / "rows.xlsx") == ["1.", "next"]


def test_money_as_text_in_a_table_with_types(echo, tmp_path):
    def read(cells, *flags):
        pandas.DataFrame({"x": cells}).to_parquet(tmp_path / "rows.parquet")
        return echo("number", tmp_path / "rows.parquet", *flags)

    assert read(["$44,683.09", "($9,800)", "$0.125", "$9.80"]) == [44683.09, -9800, 0.125, 9.8]
    for doubtful in "9.800 €", "€9,800", "$9.800", "$9,80":
        assert "--decimal point or --decimal comma" in read([doubtful])
    assert read(["9.800 €"], "--decimal", "comma") == [9800]


def test_what_a_workbook_leaves_in_doubt(echo, tmp_path):
    path = tmp_path / "rows.xlsx"
    save_workbook(
        path, {"May": [["id", "x"], [1, 1.234]], "June": [["id", "x"], [1, "1,234"]], "Spare": []}
    )
    assert "the sheets 'May' and 'June'; name one with --sheet" in echo("number", path)
    assert "no such sheet" in echo("number", path, "--sheet", "July")
    assert echo("number", path, "--sheet", "May") == [1.234]
    assert echo("number", path, "--sheet", "May", "--decimal", "comma") == [1.234]
    assert "--decimal point or --decimal comma" in echo("number", path, "--sheet", "June")
    assert echo("number", path, "--sheet", "June", "--decimal", "point") == [1234]

    save_workbook(path, {"Read me": [["Loans of May"]], "Data": [["id", "X"], [1, 5]]})
    assert echo("number", path) == [5]
    save_workbook(path, {"Read me": [["Loans of May"]], "Data": [["id", "z"], [1, 5]]})
    assert "the sheets 'Read me' and 'Data'; name one with --sheet" in echo("number", path)

    save_workbook(path, {"Data": [["id", "x"], [1, "=A2*2"]]})
    assert "the formula in B2 has never been calculated" in echo("number", path)
    book = openpyxl.Workbook()
    for row in (["id", "x"], [1, "#DIV/0!"]):
        book.active.append(row)
    book.create_sheet("Old").append(["x"])
    book["Old"].sheet_state = "hidden"
    book.save(path)
    assert "'#DIV/0!'" in echo("number", path)


def test_a_scorecard_with_merged_cells(tael, card, tmp_path):
    book = openpyxl.load_workbook(card)
    book["Card"].merge_cells("A2:A4")
    book.save(card)
    rows = save_workbook(tmp_path / "rows.xlsx", {"Data": [["share"], [0.1], [(0.33, "0%")], [40]]})
    assert tael("score", card, rows).stdout.split() == ["score", "1", "2", "3"]
    assert "The model comes first" in tael.refusal("score", rows, card)


def test_a_damaged_or_vast_workbook(tael, card, tmp_path):
    rows = save_workbook(tmp_path / "rows.xlsx", {"Data": [["share"], [1]]})
    with zipfile.ZipFile(rows) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}

    def refusal(old, new):
        with zipfile.ZipFile(tmp_path / "bad.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in parts.items():
                archive.writestr(name, text.replace(old, new) if "sheet1" in name else text)
        return tael.refusal("score", card, tmp_path / "bad.xlsx", "--empty-rows", "skip")

    assert "more than 100 times its size" in refusal(
        b"<sheetData>", b"<sheetData>" + b" " * 40_000_000
    )
    far = b'<c r="XFD2"><v>1</v></c></row><row><c r="A1048576"><v>1</v></c></row></sheetData>'
    assert "spreads to more than" in refusal(b"</row></sheetData>", far)
    assert "document type" in refusal(b"<worksheet", b"<!DOCTYPE a []><worksheet")
    assert "not there" in refusal(b't="s"><v>0', b't="s"><v>9')
    assert "damaged" in refusal(b"</sheetData>", b"")
    rows.write_bytes(rows.read_bytes()[:-40])
    assert "damaged or cut short" in tael.refusal("score", card, rows)
    with zipfile.ZipFile(rows, "w") as archive:
        archive.writestr("rows.csv", "share\n1\n")
    assert "a zip archive, but not an .xlsx workbook" in tael.refusal("score", card, rows)


def test_percentages_money_and_yes(tael, echo, card, tmp_path):
    shares = ["33.3%", "(5 %)", "0.5"]
    assert "could be 0.333 or 33.3. Give --percent fraction" in echo("number", shares)
    assert echo("number", shares, "--percent", "fraction") == [0.333, -0.05, 0.5]
    assert echo("number", shares, "--percent", "points") == [33.3, -5, 0.5]

    assert echo("number", ["$9,800", "-$5", "($1,200)", "7"]) == [9800, -5, -1200, 7]
    assert echo("number", ["9.800,50 €", "1.200 €"]) == [9800.5, 1200]
    assert "--decimal" in echo("number", ["$9.800"])
    assert "list the signs with --currency" in echo("number", ["$5", "€5"])
    assert echo("number", ["$5", "€5"], "--currency", "$€") == [5, 5]
    assert "must be a number" in echo("number", ["5$5"])

    assert "--yes-no reads Y as 1" in echo("number", ["Y", "N"])
    assert echo("number", ["Y", "no"], "--yes-no") == [1, 0]

    (tmp_path / "shares.csv").write_text("share\n32%\n33%\n")
    command = "score", card, tmp_path / "shares.csv"
    assert "line 2, column 1 ('share'): '32%' could be" in tael.refusal(*command)
    assert tael(*command, "--percent", "fraction").stdout.split() == ["score", "1", "2"]


PRICING = """
name: pricing
inputs: {owner: bool, town: string}
outcomes: [approve, review]
rules: [{name: watched, when: town in lists.towns, then: review}]
otherwise: approve
outputs: {rate: "tables.rate[owner]"}
"""


@pytest.fixture
def pricing(tael, tmp_path):
    """Decides two rows by a folder with these files, and gives the answers or the refusal."""

    def decide(files, more=""):
        (tmp_path / "decision.yaml").write_text(PRICING + more)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            if isinstance(content, bytes):
                (tmp_path / name).write_bytes(content)
            else:
                save_workbook(tmp_path / name, content)
        done = tael.attempt("decide", tmp_path, "-", stdin="owner,town\nY,Þór\nN,007\n".encode())
        answers = map(json.loads, done.stdout.splitlines())
        return [(each["outcome"], each["outputs"]["rate"]) for each in answers] or done.stderr

    return decide


def test_rule_tables_and_lists_in_workbooks(pricing):
    files = {
        "tables/rate.xlsx": {
            "Rates": [[], [None, "owner", "rate"], [None, True, (0.05, "0%")], [None, False, 0.07]]
        },
        "lists/towns.xlsx": {"Towns": [[None, "Paris, Texas"], [], [None, (7, "000")]]},
        "lists/notes.xlsx": b"No rule names this one.",
    }
    assert pricing(files) == [("approve", 0.05), ("review", 0.07)]
    files["rates.xlsx"] = {"Old": [["x"]], "New": [["owner", "rate"], [True, 1], [False, 2]]}
    assert "name one with 'sheet'" in pricing(files, "tables: {rate: rates.xlsx}")
    assert pricing(files, "tables: {rate: {file: rates.xlsx, sheet: New}}")[1] == ("review", 2)


def test_rule_tables_and_lists_as_excel_saves_them(pricing):
    files = {
        "tables/rate.csv": b"owner,rate\nTRUE,5%\nFALSE,0.07\n",
        "lists/towns.txt": "Þór".encode("cp1252"),
    }
    assert "give the table 'percent' or 'currency'" in pricing(files)
    declared = "tables: {rate: {percent: fraction}}"
    assert pricing(files, declared) == [("review", 0.05), ("approve", 0.07)]
    for name, text in [("lists/towns.txt", "Łódź"), ("tables/rate.csv", "Łódź,rate\nTRUE,1\n")]:
        assert "'Łódź' in WINDOWS-1250; save" in pricing(
            files | {name: text.encode("cp1250")}, declared
        )


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        (
            "cp1252",
            "Þór|äöü|Müller|São Paulo|Bjørn|España|João|Città"
            "|£5|m²|°C|Nº 5|O´Brien|don’t|EDUCAÇÃO|¿Qué?|Øre",
        ),
        ("gb18030", "北京|是|否|男|上海|A级|VIP客户|张三|低|已婚|按揭"),
    ],
)
def test_one_word_shows_the_encoding(echo, encoding, words):
    for word in words.split("|"):
        assert echo("string", f"id,x\n1,{word}\n".encode(encoding)) == [word]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1250", "Łódź"),
        ("cp1250", "Dvořák"),
        ("cp1250", "Wrocław"),
        ("cp1252", "éèàç"),
        ("cp1251", "да"),
        ("gb18030", "鑫"),
    ],
)
def test_a_word_that_could_be_another(echo, encoding, word):
    table = f"id,x\n1,{word}\n".encode(encoding)
    refusal = echo("string", table)
    assert word in refusal and "--encoding" in refusal
    assert echo("string", table, "--encoding", encoding) == [word]
