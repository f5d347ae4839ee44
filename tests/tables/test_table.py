import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sciml_opt as so
from sciml_opt.tables.table import Table
from sciml_opt.tables.writing import to_csv


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return Table.read(tmp_path / "t.csv", **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "span,metal,load\n0.5,Al,1200\n1.25,Ti,-3\n",
        "\ufeffSPAN;Metal;Load\r\n0,5;Al;1.200,0\r\n1,25;Ti;-3\r\n",
        'span,metal,load\n"0,5",Al,"1 200"\n"1,25",Ti,\u22123\n',
        "span\tmetal\tload\n\n.5\tAl\t1.2D+03\n\t\t\n1.25\tTi\t-3.\n",
        "%eval_id interface   span metal load\n  1  NO_ID  0.5  Al  1200 \n  2  NO_ID  1.25  Ti  -3\n",
        "# it's a \"log\n# span metal load\n0.5 Al 1200\n# restart\n1.25 Ti -3\n",
        "Wing runs 2024,,,\n,,,\nspan,metal,load,\nm,-,kN,\n0.5,Al,1200,\n1.25,Ti,-3,\n,,,\n",
        "sep=;\nspan [m];metal;load (kN)\n0.5;Al;1200\n1.25;Ti;-3",
        ",span,metal,load\n0,0.5,Al,1200\n1,1.25,Ti,-3\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_spelling_gives_the_same_table(read, text, encoding):
    table = read(text.lstrip("\ufeff" if encoding == "utf-16" else ""), encoding)
    assert [table.numbers("span").tolist(), table.numbers("load").tolist()] == [[0.5, 1.25], [1200, -3]]
    assert list(table.texts("metal")) == ["Al", "Ti"] and not table.is_numeric("metal")


def test_excel(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Runs"], [], [None, "a", "b"], [None, 0.1 + 0.2, 2], [None, 3, None]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = Table.read(tmp_path / "t.xlsx")
    assert (
        table.numbers("a") == pytest.approx([0.3, 3])
        and math.isnan(table.numbers("b")[1])
        and "line 1" in table.notes[0]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "no header.*--columns x1,y"),
        ("a,b\n1,2\na,b\n3,4\n", "repeats its header on line 3"),
        ("a;b\n1,200;2\n3,400;4\n", "line 2.*decimals or thousands"),
        ("a,b\n1,2\n1O,4\n5,6\n", "line 3: a is '1O'"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "semicolons"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "line 3 has 2 of the 3"),
        ("a,a\n1,2\n", "two columns"),
        ("\n", "empty"),
        ("wall thickness   a\n1.0   2.0\n3.0   4.0\n", "3 names"),
        ('a,note\n1,"as built\n2,ok\n3,"new" mesh\n', "quote"),
        ("# a b\n1 2\n# b a\n3 4\n", "repeats its header"),
        ("x;a\n1;1.250\n1;800\n", "decimals or thousands"),
        ("a,y\n1,2\n3,4\n5", "cut short"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, text, message):
    with pytest.raises(so.InputError, match=message):
        read(text).numbers("a")


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.floats(allow_nan=False)), min_size=1, max_size=5))
def test_what_is_written_is_read_back_exactly(tmp_path_factory, rows):
    file = tmp_path_factory.mktemp("t") / "t.csv"
    file.write_text(to_csv(["a", "b"], rows))
    table = Table.read(file)
    np.testing.assert_array_equal(np.transpose([table.numbers("a"), table.numbers("b")]), rows)


@pytest.mark.parametrize(
    ("text", "values", "note"),
    [
        ("x (mm)   a   w\n1 2 3\n4 5 6\n", [2, 5], None),
        ("id,a\nr1,1\nr2,3\n\nAverage,2\nMax,3\n", [1, 3], "line 5 sums up"),
        ("case,a\nmean,1\npeak,3\nmean,2\n", [1, 3, 2], None),
        ("id,x,a\n#1,0.5,5\nbase,0.1,1\n", [1], "line 2 starts as a comment"),
        ("metal,a\nAl,failed\nTi,2\nAl,3\n", [math.nan, 2, 3], None),
        ("x,a\n1,2\n2,-nan(ind)\n3,1.#INF\n", [2, math.nan, math.nan], None),
    ],
)
def test_no_row_is_lost_or_gained_unsaid(read, text, values, note):
    table = read(text)
    np.testing.assert_array_equal(table.numbers("a"), values)
    assert note in table.notes[0] if note else not table.notes
