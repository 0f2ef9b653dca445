"""Tables as people save them: each form gives the right values, or a message with the remedy."""

import gzip
import io
import json

import echo_models
import numpy as np
import pytest
from echo_models import rows_of
from onnx import TensorProto

pytestmark = pytest.mark.sanitized

PLAIN = "id,loan_amount,rate\n007,1234.5,0.25\nb,-20000,\n"
ROWS = [["007", "1234.5", "0.25"], ["b", "-20000", "nan"]]
OBJECTS = [
    {"id": "007", "loan_amount": 1234.5, "rate": 0.25},
    {"id": "b", "loan_amount": -20000, "rate": None},
]
MANY = 60_000  # Rows that fill more than one block.


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "named": echo_models.by_name(folder / "named.onnx", "loan_amount", "rate"),
        "pair": echo_models.by_position(folder / "pair.onnx", 2),
        "single": echo_models.by_position(folder / "single.onnx", 1),
    }


@pytest.fixture
def table(tmp_path):
    def write(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


SAME_TABLE = {
    "plain": PLAIN,
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "utf-32": PLAIN.encode("utf-32"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "cr cr lf": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN[:-1],
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "sep line": "sep=^\r\n" + PLAIN.replace(",", "^"),
    "decimal commas": "id;loan_amount;rate\n007;1234,5;0,25\nb;-20000;\n",
    "quoted decimal commas": 'id,loan_amount,rate\n007,"1234,5","0,25"\nb,-20000,\n',
    "thousands commas": 'id,loan_amount,rate\n007,"1,234.5",0.25\nb,"-20,000",\n',
    "thousands points": "id;loan_amount;rate\n007;1.234,5;0,25\nb;-20.000;\n",
    "thousands spaces": "id;loan_amount;rate\n007;1\xa0234,5;0,25\nb;-20\xa0000;\n".encode(
        "cp1252"
    ),
    "accounting": 'id,loan_amount,rate\n007,1234.5,2.5E-01\nb,"(20,000.00)",#N/A\n',
    "all quoted": '"id","loan_amount","rate"\n"007","1234.5","0.25"\n"b","-20000",""\n',
    "padded": "id, loan_amount, rate \n 007 , 1234.5, 0.25 \nb, -20000,  \n",
    "header spelling": PLAIN.replace("id,loan_amount,rate", "ID, Loan Amount ,RATE"),
    "other order": "rate,note,id,loan_amount\n"
    '0.25,"two\nlines, ""so""",007,1234.5\n,5" disk,b,-20000\n',
    "titles": 'Loan book,,\n# As of 2024\n"Q4" figures\n,,\n\n' + PLAIN,
    "empty rows": "id,loan_amount,rate\n\n007,1234.5,0.25\n,,\n  \nb,-20000,\n,,\n\n",
    "last delimiter": PLAIN.replace("\n", ",\n"),
    "last delimiter in rows": "id,loan_amount,rate\n007,1234.5,0.25,\nb,-20000,,\n",
    "gzip": gzip.compress(PLAIN.encode("utf-16")),
    "gzip in parts": gzip.compress(PLAIN[:25].encode()) + gzip.compress(PLAIN[25:].encode()),
    "json lines": "".join(json.dumps(row) + "\n" for row in OBJECTS),
    "json array": json.dumps(OBJECTS, indent=2),
    "json as it comes": '{"rate":"0.25","id":"007","loan_amount":1234.5,"more":{"a":[1]}}\r\n\r\n'
    '{"ID":"\\u0062","Loan Amount":-2e4,"rate":NaN}',
} | {
    f"missing as {word}": PLAIN.replace("-20000,", f"-20000,{word}")
    for word in ["NA", "n/a", "null", "NULL", "NaN", "None", "<NA>", "\\N", "."]
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_rows(tael, models, table, form):
    done = tael("score", models["named"], table(SAME_TABLE[form]), "--id", "id")
    assert done.stdout.startswith("id,score_0,score_1\n")
    assert rows_of(done) == ROWS


@pytest.mark.parametrize("form", ["plain", "gzip", "json lines"])
def test_standard_input(tael, models, table, form):
    content = table(SAME_TABLE[form]).read_bytes()
    assert rows_of(tael("score", models["named"], "-", "--id", "id", stdin=content)) == ROWS


@pytest.mark.parametrize(
    "name,encoding",
    [
        ("Müller", "cp1252"),
        ("Conceição", "cp1252"),
        ("王小明", "gb18030"),
        ("陈静", "gbk"),
        ("Zoë 王", "utf-8"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, MANY])
def test_encodings_are_found_however_late(tael, models, table, name, encoding, rows_before):
    text = "id,loan_amount,rate\n" + "ascii,1,0.5\n" * rows_before + f"{name},3,4\n"
    rows = rows_of(tael("score", models["named"], table(text.encode(encoding)), "--id", "id"))
    assert len(rows) == rows_before + 1 and rows[-1] == [name, "3", "4"]


def test_the_models_names_settle_an_encoding(tael, table, tmp_path):
    model = echo_models.by_name(tmp_path / "m.onnx", "女", "age")  # Valid UTF-8 in GB18030.
    assert rows_of(tael("score", model, table("age,女\n30,1\n".encode("gb18030")))) == [["1", "30"]]


PAIRS = [["1.5", "2"], ["3", "nan"]]
BY_POSITION = {
    "header": ("a,b\n1.5,2\n3,\n", []),
    "no header": ("1.5\t2\n3\tNA\n", []),
    "no header, decimal commas": ("1,5;2\n3;\n", []),
    "no header, last delimiter": ("1.5,2,\n3,,\n", []),
    "title": ("Loans,\n,\na,b\n1.5,2\n3,\n", []),
    "savetxt": ("# a b\n1.5e+00 2.0e+00\n3.0e+00 nan\n", []),
    "label first": ("1\t1.5\t2\n0\t3\t\n", ["--label", "1"]),
    "ignored": ("a,note,b,y\n1.5,x,2,1\n3,y,,0\n", ["--ignore", "note", "--label", "y"]),
    "names of the input": ("x_1,other,x_0\n2,9,1.5\n,9,3\n", []),
    "json arrays": ("[1.5, 2]\n[3, null]\n", []),
    "json objects": ('{"a": 1.5, "b": 2}\n{"b": null, "a": 3}\n', []),
    "json wide": ('{"k": 1, "x": [1.5, 2]}\n{"k": 2, "x": [3, null]}\n', []),
    "npy": (npy(np.array([[1.5, 2], [3, np.nan]], np.float32)), []),
    "npy in Fortran order": (npy(np.asfortranarray([[1.5, 2], [3, np.nan]], ">f8")), []),
    "npy in gzip": (gzip.compress(npy(np.array([[1.5, 2], [3, np.nan]], np.float16))), []),
}


@pytest.mark.parametrize("form", BY_POSITION)
def test_columns_by_position(tael, models, table, form):
    content, flags = BY_POSITION[form]
    assert rows_of(tael("score", models["pair"], table(content), *flags)) == PAIRS


# The model, the table, parts of the message, the flags that it names, and the last row with them.
DOUBTS = {
    "1.234": (
        "named",
        "loan_amount;rate\n1.234;5\n",
        "line 2, column 1",
        "--decimal comma",
        "1234,5",
    ),
    "1,234": (
        "named",
        'loan_amount,rate\n"1,234",5\n',
        "1234 or 1.234",
        "--decimal point",
        "1234,5",
    ),
    "late 1,234": (
        "named",
        "loan_amount;rate\n" + "100000;200\n" * MANY + "1,234;5\n",
        f"line {MANY + 2}, column 1",
        "--decimal comma",
        "1.234,5",
    ),
    "late contradiction": (
        "named",
        "loan_amount,rate\n" + "1.234,2000\n" * MANY + '1.234,"0,5"\n',
        f"line {MANY + 2}, column 2 ('rate'): '0,5' is a number only with a decimal comma",
        "--decimal comma",
        "1234,0.5",
    ),
    "encoding": (
        "named",
        "city,loan_amount,rate\nСаратов,1,2\n".encode("cp1251"),
        "line 2: the file is not in UTF-8",
        "--encoding cp1251",
        "1,2",
    ),
    "late second encoding": (
        "named",
        "city,loan_amount,rate\nKöln,1,2\n".encode() + b"Bonn,1,200\n" * MANY + b"K\xf6ln,3,4\n",
        f"line {MANY + 3}: the byte 0xF6",
        "--encoding latin-1",
        "3,4",
    ),
    "no header": ("named", "1,2\n3,4\n", "has no header", "--no-header", "3,4"),
    "other names": ("named", "a,b\n1,2\n", "'loan_amount' and 'rate'", "--by-position", "1,2"),
    "numbers as header": ("pair", "0,1\n5,6\n", "may be a header", "--header-line 1", "5,6"),
    "few words": ("pair", "Loans,\n5,6\n", "may be a header", "--header-line 1", "5,6"),
    "row above header": (
        "named",
        "1,2\nloan_amount,rate\n3,4\n",
        "line 1",
        "--header-line 2",
        "3,4",
    ),
    "duplicate": ("named", "rate,loan_amount,rate\n1,2,3\n", "could both be", "--ignore 3", "2,1"),
    "duplicate by case": (
        "named",
        "Rate,RATE,loan_amount\n1,2,3\n",
        "1 ('Rate')",
        "--ignore 2",
        "3,1",
    ),
    "surplus": ("pair", "a,b,c\n1,2,3\n", "expected 2 columns", "--ignore c", "1,2"),
    "all missing": ("pair", "a,b\n1,2\n,\n", "line 3 is empty", "--empty-rows score", "nan,nan"),
    "blank in one column": ("single", "a\n1\n\n3\n", "line 3 is empty", "--empty-rows skip", "3"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_names_the_flag_that_settles_it(tael, models, table, doubt):
    model, content, cause, flags, last_row = DOUBTS[doubt]
    message = tael.refusal("score", models[model], table(content))
    assert cause in message and flags.split()[0] in message
    done = tael("score", models[model], table(content), *flags.split())
    assert done.stdout.splitlines()[-1] == last_row


def test_a_late_decimal_comma_is_no_doubt(tael, models, table):
    text = "loan_amount;rate\n" + "100000;200\n" * MANY + "1.234;0,5\n"
    assert rows_of(tael("score", models["named"], table(text)))[-1] == ["1234", "0.5"]


def test_one_column(tael, models, table):
    def scores(text, *flags):
        return [row[0] for row in rows_of(tael("score", models["single"], table(text), *flags))]

    assert scores('a\n1,5\n""\n3\n\n\n') == ["1.5", "nan", "3"]
    assert scores("a\n1\n\n3\n", "--empty-rows", "score") == ["1", "nan", "3"]
    assert "expected 1 column" in tael.refusal("score", models["single"], table("a,b\n1,5\n"))


HEADER = "id,loan_amount,rate\n"
JSON_ROW = '{"id": 1, "loan_amount": 1, "rate": 2}\n'
FAULTS = {
    "bad cell": (
        HEADER + '"a\nb",1,2\nc,12%,2\n',
        "line 4, column 2 ('loan_amount'): '12%' could be 0.12 or 12",
    ),
    "dash": (HEADER + "a,-,2\n", "line 2, column 2"),
    "late bad cell": (HEADER + "a,1,2.5000\r\n" * MANY + "b,1,x\n", f"line {MANY + 2}, column 3"),
    "short row": (HEADER + "a,1,2\nb,1\n", "line 3: it has 2 cells, but the table has 3"),
    "long row": (HEADER + "a,1,2\nb,1,000,\n", "line 3: it has 4 cells"),
    "repeated header": (HEADER + "a,1,2\n" + HEADER, "repeats the header"),
    "open quote": (HEADER + 'a,1,2\n"b,1,2\nc,1,2\n', "line 3, column 1: a quote opens"),
    "stray quotes": (HEADER + '"a,1,2\n"b,1,2\nc,1,2\n', "line 2, column 1"),
    "absent column": ("id,loan_amount,rote\na,1,2\n", "needs the column 'rate'"),
    "absent id": ("key,loan_amount,rate\na,1,2\n", "--id 'id': there is no such column"),
    "empty file": ("", "the file is empty"),
    "cut gzip": (gzip.compress(PLAIN.encode())[:-4], "gzip data is cut short"),
    "damaged gzip": (gzip.compress(PLAIN.encode())[:-8] + bytes(8), "gzip data is damaged"),
    "cut utf-16": (PLAIN.encode("utf-16")[:-1], "line 3: the byte"),
    "workbook": (b"PK\x03\x04" + bytes(40), "workbook is damaged"),
    "binary": (bytes(range(256)), "not text"),
    "json cell": (JSON_ROW + JSON_ROW.replace("2", '"1,234"'), "line 2, column 3 ('rate')"),
    "json nested": (JSON_ROW + JSON_ROW.replace("2", "[2]"), "line 2: the key 'rate' is an object"),
    "json key twice": (JSON_ROW.replace("}", ', "rate": 3}'), "the key 'rate' twice"),
    "json broken": (JSON_ROW + JSON_ROW.replace(",", ""), "line 2: this is not valid JSON"),
    "json cut": (JSON_ROW + JSON_ROW[:-5], "line 2: a bracket or a quote"),
    "json array cut": ("[" + JSON_ROW + ",", "the array never closes"),
    "json comment": ("// loans\n" + JSON_ROW, "line 1: '// loans' is not JSON"),
    "libsvm": ("1 0:0.5 1:2\n", "LibSVM"),
    "json stray line": (JSON_ROW + "oops\n" + JSON_ROW, "line 2: expected a JSON object"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_with_its_place_and_writes_nothing(tael, models, table, fault):
    content, message = FAULTS[fault]
    path = table(content)
    refusal = tael.refusal("score", models["named"], path, "--id", "id", "-o", path.parent / "out")
    assert message in refusal and str(path) in refusal
    assert list(path.parent.iterdir()) == [path]


def test_an_npy_table_of_many_blocks(tael, models, table):
    array = np.arange(2 * MANY).reshape(MANY, 2)
    for stored in [array, np.asfortranarray(array)]:
        rows = rows_of(tael("score", models["pair"], table(npy(stored))))
        assert np.array_equal(np.array(rows, float), array)
        assert "cut short" in tael.refusal("score", models["pair"], table(npy(stored)[:-8]))


def test_float32_is_narrowed_from_float64_as_pandas_does(tael, table, tmp_path):
    text = "1.00000005960464477539062500001"  # Straight to float32, it would round up.
    model = echo_models.by_position(tmp_path / "m.onnx", 1, TensorProto.FLOAT)
    assert rows_of(tael("score", model, table(f"a\n{text}\n"))) == [["1"]]


def test_inputs_of_several_types_beside_a_wide_one(tael, table, tmp_path):
    inputs = {
        "count": (TensorProto.INT32, 1),
        "dense": (TensorProto.FLOAT, 2),
        "is_new": (TensorProto.BOOL, 1),
    }
    model = echo_models.echo(tmp_path / "m.onnx", inputs)
    header = "Is New,a,count,b\n"
    rows = rows_of(tael("score", model, table(header + "TRUE,0.5,12.0,2\n0,1,-3,4\n")))
    assert rows == [["12", "0.5", "2", "1"], ["-3", "1", "4", "0"]]
    for row, message in [
        ("1,0,1.5,0", "'1.5' is not a whole number"),
        ("1,0,3000000000,0", "that int32 holds"),
        ("1,0,,0", "the value is missing"),
        ("2,0,1,0", "'2' is not true, false"),
    ]:
        assert message in tael.refusal("score", model, table(header + row))


def test_a_fixed_batch_of_one_is_fed_row_by_row(tael, table, tmp_path):
    model = echo_models.echo(tmp_path / "m.onnx", {"x": (TensorProto.FLOAT, 2)}, batch=1)
    assert rows_of(tael("score", model, table("a,b\n1.5,2\n3,\n"))) == PAIRS


def test_ids_stay_text(tael, models, table):
    ids = ["00012", "1e5", "NA", "a,b", 'say "x"', "two\nlines", " padded ", ""]
    text = HEADER + "".join('"{}",1,2\n'.format(each.replace('"', '""')) for each in ids)
    rows = rows_of(tael("score", models["named"], table(text), "--id", "id"))
    assert [row[0] for row in rows] == ids
