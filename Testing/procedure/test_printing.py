"""The printed pages, and `needlekit case`."""

import csv
import re
import sys
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from pypdf import PdfReader

from needlekit import __version__
from needlekit.anatomy.sectors import Location
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure import actions, needles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.printing import pdf
from needlekit.procedure.printing.labels import write_labels
from needlekit.procedure.printing.needle_picture import side_letters, slices_through
from needlekit.procedure.printing.report import write_case_report, write_report
from needlekit.procedure.printing.sector_map import APART, mark_places
from needlekit.procedure.printing.template_picture import template_svg
from needlekit.procedure.printing.worksheet import write_worksheet
from needlekit.procedure.record import Pathology
from needlekit.procedure.state import DrawnTarget, Mark
from needlekit.procedure.targets import Target
from needlekit.procedure.template import load_template
from procedure.patients import generated, planned, series

TYPED = '=HYPERLINK("x")<script>&amp;'
RELEASED_COLUMNS = (
    "needle,target,scan,core_taken,same_insertion,hole,bevel_deg,planned_hole,planned_depth_mm,planned_chance,"
    "target_r_mm,target_a_mm,target_s_mm,planned_tip_r_mm,planned_tip_a_mm,planned_tip_s_mm,achieved_tip_r_mm,"
    "achieved_tip_a_mm,achieved_tip_s_mm,achieved_depth_mm,miss_mm,target_ahead_mm,tip_outside,chance_if_fired"
)


@pytest.fixture(scope="module")
def taken():
    """A needle that passes 3 mm right and 4 mm anterior of the lesion gives cores 1 and 2. Core 3 is systematic."""
    procedure, rankings = planned()
    lesion = procedure.state.targets[0]
    centre_ras = lesion.target.centre_ras
    systematic = Target("Left apex", centre_ras - [20, 0, 5], id="s", is_systematic=True)
    procedure.do(actions.AddTarget(DrawnTarget(systematic, lesion.scan_id)), actions.RenameTarget(lesion.id, TYPED))
    tags = {"patient_name": "Łukasz^Иван", "birth_date": "19560302"}
    scan = procedure.receive(series(3, "NEEDLE secret", **tags), generated()[0].scan)
    path_ras = centre_ras + np.array([[3, 4, -50], [3, 4, -7]])
    procedure.do(
        actions.MarkNeedle(scan.id, Mark(path_ras)), needles.place_by_hand(procedure.state, scan.id, lesion.id)
    )
    procedure.do(needles.accept(procedure.state, scan.id), actions.Describe(operator="Δρ <b>Operator"))
    for _ in range(2):
        procedure.do(needles.core_from_needle(procedure, scan.id))
    procedure.do(needles.core_without_scan(procedure, "s"))
    rankings.finish()
    return procedure, rankings.all()


@pytest.fixture
def case(taken, tmp_path):
    procedure = Procedure(taken[0].id, list(taken[0].journal))
    procedure.hold_voxels(procedure.state.scans[-1].id, generated()[0].scan.voxels)
    procedure.keep_in(tmp_path / "case")
    return procedure


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def pdf_text(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def test_both_forms_of_the_report_tell_what_happened_and_keep_typed_text(case, tmp_path):
    first, second, _ = case.state.cores
    case.do(actions.EnterPathology(first.id, Pathology(15, 6, 3, 3)), actions.StrikeCore(second.id))
    case.do(actions.EnterPathology(first.id, Pathology(15, 6, 4, 3)))
    case.do(needles.core_without_scan(case, "s"))
    case.undo()
    case.receive(series(4, "Stranger's scan", patient_id="B"), None)
    html = write_case_report(case.path, tmp_path / "out").read_text("utf-8")
    text = pdf_text(tmp_path / "out/report.pdf")
    for words in (
        "Łukasz, Иван · ID A · born 2 Mar 1956",
        "Δρ <b>Operator",
        TYPED,
        "4 Jan 2027",
        __version__,
        "Gleason 4+3 (grade group 3)",
        "5.0 mm (3 mm right and 4 mm anterior)",
        "Residual 0.",
        "by hand, used",
        "Refused, as of another patient: series 4.",
        "Struck from the record: the core in jar 2",
        "It was: Gleason 3+3",
        "Undone: the core (jar 4 Left apex)",
    ):
        assert escape(words) in html
        assert words in text
    assert "<script" not in html
    assert not re.search("Stranger|images are not|cannot show", html + text)
    assert html.count("<img") == sum(len(page.images) for page in PdfReader(tmp_path / "out/report.pdf").pages) == 2


def test_the_tables_keep_the_released_columns_and_their_anonymous_forms_name_no_one(case, tmp_path):
    write_report(case, tmp_path)
    (row,) = table(tmp_path / "needles.csv")
    assert ",".join(row).startswith(RELEASED_COLUMNS)
    assert (row["target"], row["core_taken"], row["cores"]) == (f"'{TYPED}", "1", "2")
    assert [float(row[name]) for name in ("miss_mm", "miss_r_mm", "target_ahead_mm")] == [5, 3, 7]
    assert [(each["needle"], each["side"]) for each in table(tmp_path / "cores.csv")] == [
        *[("1", "right")] * 2,
        ("", "left"),
    ]
    assert table(tmp_path / "needles-anonymous.csv")[0]["miss_mm"] == "5.0"
    for name in ("needles", "cores"):
        text = (tmp_path / f"{name}-anonymous.csv").read_text("utf-8-sig")
        assert not re.search(r'HYPERLINK|Left apex|secret|Łukasz|Operator|"A"|1956|20\d\d|\d:\d', text)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_only_the_owner_can_read_the_pages_even_where_they_replace_others(command, case, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").touch(0o644)
    command.text("case", case.path, "--out", tmp_path / "out")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "out").iterdir()] == [0o600] * 9


def test_a_report_that_fails_replaces_nothing(case, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "report.html").write_text("the earlier one")
    monkeypatch.setattr(pdf, "write_pdf", fail)
    with pytest.raises(InputError, match="No space"):
        write_report(case, tmp_path)
    assert (tmp_path / "report.html").read_text() == "the earlier one"


def test_lost_voxels_do_not_stop_the_report(case, tmp_path):
    for path in case.path.glob("*.npy"):
        path.write_bytes(path.read_bytes()[:500])
    assert "images are not in the case" in write_case_report(case.path, tmp_path).read_text("utf-8")


def test_the_pdf_says_which_letters_it_cannot_show(tmp_path):
    procedure = Procedure.new()
    procedure.do(actions.Describe(Patient("7", "山田^כהן"), "word " * 3000))
    assert "山田, כהן" in write_report(procedure, tmp_path).read_text("utf-8")
    assert "��, ��� · ID 7" in pdf_text(tmp_path / "report.pdf")
    assert "The HTML report has every letter" in pdf_text(tmp_path / "report.pdf")


@pytest.mark.parametrize("miss_ras", [(5, 0, 0), (-3, 4, 0), (0, -60, 0), (0, 0, 0)])
def test_each_slice_holds_both_the_needles_line_and_the_target(miss_ras):
    path_ras, target_ras = np.array([[1.0, -2, -50], [0, 0, 0]]), np.add(miss_ras, [0, 0, 9.0])
    along, across = slices_through(path_ras, target_ras)
    for plane, points_ras in ((along, [*path_ras, target_ras]), (across, [target_ras])):
        assert (points_ras - plane.centre_ras) @ np.cross(plane.right_ras, plane.up_ras) == pytest.approx(0, abs=0.2)
        assert np.abs(plane.place_mm(np.array([path_ras[-1], target_ras]))).max() < plane.half_width_mm
    assert [side_letters(each) for each in (across.right_ras, across.up_ras, along.up_ras)] == ["L", "A", "S"]


def test_cores_from_one_place_do_not_hide_each_other_or_change_side():
    places = np.array(mark_places([Location("mid", None, 0.02, -0.02, 0)] * 8))
    assert (places < 0).all()
    assert np.sort(np.abs(places[:, None] - places).max(axis=-1))[:, 1].min() >= APART - 1e-9


def test_the_worksheet_has_a_box_for_each_core_and_no_chance_where_there_is_none(taken, tmp_path):
    def rows(rankings):
        write_worksheet(tmp_path / "sheet.html", taken[0].state, rankings)
        page = (tmp_path / "sheet.html").read_text("utf-8")
        return page, [re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr><td>.*?</tr>", page)]

    page, (lesion, systematic) = rows(taken[1])
    assert (lesion[1], lesion[-1], systematic[5], systematic[-1]) == (escape(TYPED), "☑☑☐☐", "", "☑")
    assert lesion[5].endswith("%")
    assert "Łukasz, Иван" in page
    assert "face on the operator" in page
    first, second = taken[1]
    risky = replace(second, chosen=replace(second.chosen, risks={"Urethra": 0.6}))
    page, (doubted, _) = rows([replace(first, doubt="outside the scan"), risky])
    assert doubted[5] == "check its place"
    assert page.index("Danger of puncture") < page.index("in the right place?") < page.index("<table")


def test_the_worksheet_gives_no_hole_while_the_patient_is_in_doubt(case, taken, tmp_path):
    case.receive(series(4, "NEEDLE", patient_id="B"), None)
    write_worksheet(tmp_path / "sheet.html", case.state, taken[1])
    page = (tmp_path / "sheet.html").read_text("utf-8")
    assert "No holes are given" in page
    assert "<td>" not in page


def test_the_picture_is_as_the_operator_sees_the_template():
    def place(hole):
        picture = template_svg(load_template(), {hole: [1]})
        return np.array(re.search(r'cx="([\d.]+)" cy="([\d.]+)" r="[\d.]+" fill="black"', picture).groups(), float)

    assert (place("N,7") - place("A,-7")).tolist() == pytest.approx([14, 13])


def test_each_jar_has_one_label(case, tmp_path):
    case.do(*(actions.LabelJar(core.id, "A <i>") for core in case.state.cores[:2]))
    write_labels(tmp_path / "labels.html", case.state)
    first, second = re.findall("(?s)<section>.*?</section>", (tmp_path / "labels.html").read_text("utf-8"))
    assert all(words in first for words in ("Łukasz", "A &lt;i&gt;", "Prostate, right", "2 cores"))
    assert all(words in second for words in ("Łukasz", "3 Left apex", "Prostate, left"))


def test_showing_a_case_changes_nothing_in_it(command, case, tmp_path):
    case.do(
        needles.place_by_hand(case.state, case.state.scans[-1].id, "s", case.state.target("s").target.centre_ras + 6)
    )
    assert "3 Left apex" in command.text("case", case.path, "--out", tmp_path / "out")
    assert Procedure.open(case.path).text == case.text


def test_the_command_corrects_and_closes_a_case(command, case):
    answer = command.json("case", case.path, "--strike", 2, "--core-from", "left apex", "--operator", "B", "--close")
    assert ([core["core"] for core in answer["cores"]], answer["operator"], answer["step"]) == (
        [1, 3, 4],
        "B",
        "report",
    )
    assert "no core 9" in command.refusal("case", case.path, "--operator", "C", "--strike", 9)
    assert "closed" in command.refusal("case", case.path, "--core-of", 1)
    answer = command.json("case", case.path, "--undo")
    assert ([core["core"] for core in answer["cores"]], answer["operator"]) == ([1, 2, 3, 4], "B")


@pytest.mark.parametrize(
    "text",
    [
        "jar,length_mm,cancer_mm,gleason\n1,15,6.5,3+4\n3 left  apex,12,0,\n2,,,\n",
        "Pathology\nSpecimen;Core length (cm);Tumour length (mm);Gleason score\n01;1,5;6,5;7 (3+4)\n3;1,2;;Benign\n",
        "Jar,Length,Cancer length,Primary Gleason,Secondary Gleason\n3.0,12 mm,0,,\n1,15,6.5,3.0,4\n",
    ],
)
def test_pathology_is_entered_by_jar(command, case, tmp_path, text):
    (tmp_path / "results.csv").write_text(text)
    command.text("case", case.path, "--pathology", tmp_path / "results.csv")
    results = [core.pathology for core in Procedure.open(case.path).state.cores]
    assert results == [Pathology(15, 6.5, 3, 4), None, Pathology(12)]


def test_the_table_of_cores_can_be_read_back(command, case, tmp_path):
    case.do(actions.EnterPathology(case.state.cores[0].id, Pathology(15, 6, 4, 5)))
    write_report(case, tmp_path)
    case.undo()
    cores = command.json("case", case.path, "--pathology", tmp_path / "cores.csv")["cores"]
    assert [core["grade_group"] for core in cores] == [5, None, None]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9,15,0,,", 'row 3: This case has no jar "9"'),
        ("2,15,,,", "Write 0 for a benign core"),
        ("2,15,4,,", "needs both Gleason patterns"),
        ("2,15,4,7,", "such as 3+4"),
        ("2,15,4,3+4=8,", "such as 3+4"),
        ("2,15,16,3+4,", "length of cancer"),
        ("1,15,0,,", "a row for each core"),
        ("2,15,0,,B", "not this case's patient"),
    ],
)
def test_one_bad_row_enters_no_result(command, case, tmp_path, row, cause):
    (tmp_path / "results.csv").write_text(f"jar,length_mm,cancer_mm,gleason,patient_id\n1,15,0,,A\n{row}\n")
    assert cause in command.refusal("case", case.path, "--pathology", tmp_path / "results.csv")
    assert Procedure.open(case.path).text == case.text


def type_into(path, **cells):
    rows = table(path)
    rows[0] |= cells
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return path.read_bytes()


def test_a_new_report_waits_until_typed_pathology_is_entered(command, case, tmp_path):
    cores = write_report(case, out := tmp_path / "out").with_name("cores.csv")
    typed = type_into(cores, length_mm=15, cancer_mm=9, gleason_primary=4, gleason_secondary=5)
    assert "pathology that the case lacks" in command.refusal("case", case.path, "--out", out, "--close")
    with pytest.raises(InputError, match="pathology that the case lacks"):
        write_case_report(case.path, out)
    assert (cores.read_bytes(), Procedure.open(case.path).state.closed) == (typed, "")
    command.text("case", case.path, "--pathology", cores, "--out", out)
    assert table(cores)[0]["grade_group"] == "5"
    # A result that the report itself wrote does not stand in the way of its correction.
    case.do(actions.EnterPathology(case.state.cores[0].id, Pathology(15, 9, 3, 3)))
    write_report(case, out)
    assert table(cores)[0]["grade_group"] == "1"
    assert [path.read_bytes() for path in out.glob("*edited*")] == [typed]


def test_typed_notes_and_half_a_result_outlive_a_new_report(case, tmp_path):
    write_report(case, tmp_path)
    notes = [type_into(tmp_path / f"{name}.csv", notes="bled") for name in ("cores", "needles")]
    write_report(case, tmp_path)
    assert [(tmp_path / f"{name}-edited-1.csv").read_bytes() for name in ("cores", "needles")] == notes
    type_into(tmp_path / "cores.csv", length_mm=15)
    with pytest.raises(InputError, match=r"has been edited.*length of cancer is missing"):
        write_report(case, tmp_path)


def test_a_report_keeps_out_of_another_cases_folders(case, tmp_path):
    write_report(other := Procedure.new(), tmp_path / "out")
    for procedure, folder in ((case, tmp_path / "out"), (other, case.path)):
        with pytest.raises(InputError, match="another case"):
            write_report(procedure, folder)
