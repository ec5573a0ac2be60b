"""Pathology that Gleason patterns do not grade, as a liver's."""

import csv
from contextlib import nullcontext

import pytest

from needlekit.anatomy.sectors import Location
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.procedure import actions
from needlekit.procedure.owner import Procedure
from needlekit.procedure.pathology_table import read_pathology, results_to_enter
from needlekit.procedure.record import Core, Pathology
from needlekit.site.cohort import cohort_row
from needlekit.site.past_cases import Unusable
from procedure import tiny
from sites.past import Past


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_livers_results_reach_the_report_and_none_reads_as_benign_or_graded(command, tmp_path):
    liver = Past(tmp_path / "case", 1).freehand().cores((None,) * 3, (), pirads="").close()
    typed = "jar,length_mm,cancer_mm,diagnosis\n1,16,9,Hepatocellular carcinoma\n2,14,,Metastasis\n3,12,,benign\n"
    (tmp_path / "results.csv").write_text(typed)
    command.text("case", liver.path, "--pathology", tmp_path / "results.csv", "--out", out := tmp_path / "out")
    state = Procedure.open(liver.path).state
    words = ["Hepatocellular carcinoma, 9 of 16 mm", "Metastasis, in a core of 14 mm", "No cancer in 12 mm"]
    assert [core.pathology.words for core in state.cores] == words
    summary = "Hepatocellular carcinoma: 1 core. Metastasis: 1 core. No cancer in 1 other core."
    assert summary in (out / "report.html").read_text("utf-8")
    cells = [(row["cancer_mm"], row["grade_group"]) for row in rows_of(out / "cores.csv")]
    assert cells == [("9.0", ""), ("", ""), ("0.0", "")]
    assert read_pathology(out / "cores.csv", state) == []
    assert "Metastasis" not in (out / "cores-anonymous.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("patient_name", '"Adams, Al"', "not this case's patient"),
        ("Patient", "Baker Bob", ""),
        ("Patient", "IDB", ""),
        ("side", "Left", "says left, but jar 1 Target is from the right"),
        ("Site", "L lateral base", "says left"),
        ("Site", "Lesion", ""),
        ("side", "R", ""),
        ("Hospital number", "IDC", "not this case's patient"),
        ("target", "Target", ""),
        ("target", "Other", "says Other, but jar 1 Target is from Target"),
        ("ISUP grade", "4", ""),
        ("diagnosis", "Upgraded from 3+4 to 4+4", ""),
        ("diagnosis", "Upgraded to 4+5", "names other patterns"),
        ("grade_group", "3", "is not grade group 3"),
        ("time", "2026-01-04T10:00:00.000+00:00", "another biopsy"),
        ("time", "04/01/2026 10:00", ""),
    ],
)
def test_a_table_that_contradicts_the_patient_or_the_side_is_refused(tmp_path, column, cell, cause):
    procedure = Procedure.new()
    procedure.do(actions.Describe(Patient("IDB", "Baker^Bob")))
    core = Core("core", tiny.add_target(procedure, ""), "", "1 Target", Location("mid", None, 0.5, 0.0, 0.0))
    tiny.add_target(procedure, "", name="Other")
    procedure.do(actions.TakeCore(core), actions.EnterPathology(core.id, Pathology(10)))
    (path := tmp_path / "results.csv").write_text(f"jar,length_mm,cancer_mm,gleason,{column}\n1,14,8,4+4,{cell}\n")
    with pytest.raises(InputError, match=cause) if cause else nullcontext():
        assert results_to_enter(path, procedure)[1] == "New results: 0. Changed: 1 Target."


def test_only_a_prostate_whose_cores_are_all_graded_enters_the_cohort(tmp_path):
    with pytest.raises(Unusable, match="not a prostate"):
        cohort_row(Past(tmp_path / "liver", 1).freehand().cores((0,)).close().procedure)
    man = Past(tmp_path / "man", 2).cores().close()
    assert cohort_row(man.procedure)
    man.do(actions.EnterPathology(man.state.cores[-1].id, Pathology(15, diagnosis="Small cell carcinoma")))
    with pytest.raises(Unusable, match="no Gleason patterns"):
        cohort_row(man.procedure)


@pytest.mark.parametrize(
    ("diagnosis", "grade_group"),
    [
        ("Prostatitis", 0),
        ("Atrophy; negative for carcinoma", 0),
        ("Intraductal carcinoma", None),
        ("Intraductal ca", None),
        ("Negative for invasive carcinoma with intraductal carcinoma present", None),
        ("Pending immunostains", None),
        ("Внутрипротоковая карцинома", None),
    ],
)
def test_a_prostates_core_with_no_length_of_cancer_is_benign_only_in_plain_words(tmp_path, diagnosis, grade_group):
    man = Past(tmp_path / "man", 2).cores((None,), ())
    (tmp_path / "results.csv").write_text(f"jar,length_mm,cancer_mm,diagnosis\n1,16,0,{diagnosis}\n")
    assert read_pathology(tmp_path / "results.csv", man.state)[0].pathology.grade_group == grade_group


def test_an_old_table_does_not_take_back_an_addendum(command, tmp_path):
    man, table = Past(tmp_path / "man", 2).cores((None, None), ()).close(), tmp_path / "results.csv"

    def enter(*rows):
        table.write_text("\n".join(["jar,length_mm,cancer_mm,gleason", *rows]))
        said = command.text("case", man.path, "--pathology", table)
        return said, [core.pathology and core.pathology.grade_group for core in Procedure.open(man.path).state.cores]

    enter("1,15,4,3+3")
    assert enter("1,15,4,4+3")[1] == [3, None]
    command.text("case", man.path, "--undo")
    assert enter("1,15,4,4+3")[1] == [3, None]
    said, grade_groups = enter("1,15,4,3+3", "2,14,0,")
    assert grade_groups == [3, 0] and "Not entered, as corrected since: 1 " in said
    table.write_text("jar,length_mm,cancer_mm,diagnosis\n1,15,4,Addendum: cribriform pattern\n")
    assert "has a Gleason grade, and its row has none" in command.refusal("case", man.path, "--pathology", table)


@pytest.mark.parametrize("result", [(15, 5), (15, 5, 3, None, "Cancer"), (15, 5, None, None, "x" * 301)])
def test_a_cancer_needs_both_patterns_or_a_diagnosis(result):
    with pytest.raises(InputError):
        Pathology(*result)
