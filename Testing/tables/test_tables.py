import datetime
import math
import tracemalloc

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlekit import tables
from needlekit.errors import InputError
from needlekit.tables import FORCE_N, LENGTH_MM, Column, read_table, table_from_rows, write_csv
from needlekit.tracks import read_tracks

COLUMNS = [
    Column("case", ("patient",)),
    Column("x_mm", units=LENGTH_MM),
    Column("force_n", ("load",), FORCE_N),
    Column("depth_mm", units=LENGTH_MM, required=False),
]


def values(table):
    return table.text("case"), table.numbers("x_mm").tolist(), table.numbers("force_n").tolist()


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, COLUMNS)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        "case,x_mm,force_n\nA,1.125,0.5\nB,-20,2\n",
        "\ufeffPatient;X (mm);Force [N]\r\nA;1,125;0,5\r\nB;-20;2",
        "sep=;\nProbing, day 1\n\nCASE; x ;load\n\nA; 1,125 ;,5\n;;\nB;−20;2,0\n\n",
        "case\tx/cm\tForce in mN\tnote\nA\t0.1125\t500\nB\t-2\t2000\tlate\n",
        "case,x,force\n,mm,mN\nA,1.125,500\n# moved\ncase,x,force\nB,-20,2 N,\n",
        'force_n,case,x_mm\n"0,5",A,"1,125"\n2e0,B,-20\n',
        "Prüfung\ncase,x_mm,force_n\nA,1.125,0.5\nB,-20,2\n".encode("cp1252"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert values(read(content)) == (["A", "B"], pytest.approx([1.125, -20]), pytest.approx([0.5, 2]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("case;x;force\nA;1,234;2\n", 'row 2, column "x": "1,234" could be a decimal or thousands'),
        ("case;x;force\nA;1.234;2,5\n", "could be a decimal or thousands"),
        ('case,x,force\nA,"1,234",2.5\n', "could be a decimal or thousands"),
        ("Title\n\ncase,X,force\nA,1,2\n\nB,abc,2\n", 'row 6, column "X": "abc" is not a number'),
        ("case,x,force\nA,inf,2\n", "is not a number"),
        ("case,x,force\nA,1e999,2\n", "is not a number"),
        ("case,x,force\nA,,2\n", "the cell is empty"),
        ("case,x,force\nA,1,5,2\n", "row 2: it has 4 cells"),
        ('case,x,force\n"A,1,2\nB,1,2\n', "quotation mark"),
        ("case,y,force\nA,1,2\n", "no column x_mm. Row 1 has: case, y, force"),
        ("case,x,X (mm),force\nA,1,1,2\n", "could both be x_mm"),
        ("case,x,force,depth (ft)\nA,1,2,3\n", '"ft" is not one of its units'),
        ("case,x,force,depth_in\nA,1,2,3\n", '"in" is not one of its units'),
        ("case,x,force\n", "no rows"),
        ("", "is empty"),
        ("case,x,force\nMüller,1,2\n".encode("cp1252"), "UTF-8"),
        ("case,x,force\nA,1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_cannot_be_read_surely_is_refused_by_name(read, content, message):
    with pytest.raises(InputError) as refusal:
        values(read(content))
    assert message in str(refusal.value)


def test_a_name_is_one_name_however_its_accents_are_stored(read):
    assert read("case,x,force\nZo\u00eb,1,2\nZoe\u0308,1,2\n").text("case") == ["Zoë", "Zoë"]


def test_thousands_are_read_where_they_can_be_nothing_else(read):
    table = read("case;x;force\nA;1.234,5;1 234\nB;1,234.5;1.234.567\n")
    assert values(table)[1:] == ([1234.5, 1234.5], [1234, 1234567])


def test_blanks_and_absent_columns_are_nan_only_on_request(read):
    table = read("case,x,force\nA,n/a,2\nB,3,2\n")
    np.testing.assert_equal(table.numbers("x_mm", blank_ok=True), [math.nan, 3])
    assert "depth_mm" not in table
    assert np.isnan(table.numbers("depth_mm", blank_ok=True)).all()
    with pytest.raises(InputError, match="outside 0 to 1 N"):
        table.numbers("force_n", 0, 1)


def test_the_sheet_that_fits_is_read_and_its_numbers_are_not_in_doubt(tmp_path):
    rows = [["Title"], [], ["Case", "x", "force"], [7, 1.234, "0,5"]]
    path = workbook(tmp_path / "t.XLSX", notes=[["read me"]], data=rows)
    assert values(read_table(path, COLUMNS)) == (["7"], [1.234], [0.5])
    with pytest.raises(InputError, match="one and two both fit"):
        read_table(workbook(path, one=rows, two=rows), COLUMNS)


def test_a_number_that_a_spreadsheet_turned_into_a_date_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[[], ["case", "x", "force"], ["A", datetime.date(2024, 5, 6), 1]])
    with pytest.raises(InputError, match=r"row 3.*not a number"):
        values(read_table(path, COLUMNS))


def test_files_that_are_absent_damaged_or_too_large_are_refused(tmp_path, read, monkeypatch):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "absent.csv", COLUMNS)
    (tmp_path / "t.xlsx").write_text("case,x,force")
    with pytest.raises(InputError, match="damaged"):
        read_table(tmp_path / "t.xlsx", COLUMNS)
    monkeypatch.setattr(tables, "MAX_ROWS", 2)
    assert len(read("case,x,force\n" + "A,1,2\n" * 2)) == 2
    with pytest.raises(InputError, match="limit of 2 rows"):
        read("case,x,force\n" + "A,1,2\n" * 3)
    monkeypatch.setattr(tables, "MAX_BYTES", 5)
    with pytest.raises(InputError, match="limit"):
        read("case,x,force\nA,1,2\n")


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5))
def test_rows_of_text_give_back_their_numbers(numbers):
    table = table_from_rows([["case", "x", "force"], *(["A", repr(x), x] for x in numbers)], COLUMNS, "node")
    assert values(table)[1:] == (numbers, numbers)


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    names = ["=1+1", "-x", "@a", 'Zoë, "Z"']
    write_csv(tmp_path / "t.csv", ["case", "x_mm", "force_n"], [[name, np.float64(-1.125), 2] for name in names])
    assert (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()[1] == '"\'=1+1",-1.125,2'
    assert values(read_table(tmp_path / "t.csv", COLUMNS)) == (names, [-1.125] * 4, [2] * 4)


def test_a_track_whose_name_changes_case_stays_one_track(tmp_path):
    (tmp_path / "tracks.csv").write_text("case,track,x,y,z\np,ACR,0,0,0\np,ACR,0,0,10\nP,acr,0,0,20\np,acr,0,0,30\n")
    (track,) = read_tracks(tmp_path / "tracks.csv")
    assert (track.name, len(track.points_mm)) == ("ACR", 4)


def test_formatting_far_to_the_right_takes_no_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["age", None, "psa"])
    for row in range(2, 502):
        book.active.append([66, None, 6.5])
        book.active.cell(row, 16_384).number_format = "0.0"
    book.active.cell(1, 16_384, "A stray note")
    book.save(tmp_path / "wide.xlsx")
    tracemalloc.start()
    table = read_table(tmp_path / "wide.xlsx", [Column("age"), Column("psa")])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.numbers("psa").tolist() == [6.5] * 500
    assert peak_bytes < 10e6
