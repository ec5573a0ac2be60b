"""Closed cases as what the biopsy score, Bending and the finder train on."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from needlekit.bending.folders import read_cases
from needlekit.bending.model import SHIPPED
from needlekit.biopsy.cohort import read_cohort
from needlekit.biopsy.model import SHIPPED as SHIPPED_SCORE
from needlekit.case_folders import cases_folder
from needlekit.intake.patients import Patient
from needlekit.localization import cases as finder_cases
from needlekit.localization.model import SHIPPED as SHIPPED_FINDER
from needlekit.localization.validation import FinderErrors, TrainingReport
from needlekit.planning.gun import Gun
from needlekit.procedure import actions
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.owner import Procedure
from needlekit.site.equipment import remember_setup, remembered_setup, site_equipment
from needlekit.site.folder import Site
from needlekit.site.men import man_codes
from procedure.patients import generated
from sites.past import Past, assert_says_nothing_of_anyone, path_with


def past(number, name=None, **tags):
    return Past(cases_folder() / (name or str(number)), number, **tags)


def causes(result):
    return {each["source"].removeprefix(f"{cases_folder()}/"): each["cause"] for each in result["left_out"]}


def test_the_cohort_holds_what_each_kind_of_core_found_as_last_corrected(command, tmp_path):
    first = past(1).cores((1, 2), (0, 0, 0, 0, 0, 3, 5), dre="abnormal", t_stage="cT2a").close()
    first.result(0, 4).do(actions.EnterPathology(first.state.cores[-1].id, None))
    first.do(actions.StrikeCore(first.state.cores[-1].id))
    command.text("site-export", "cohort", "--out", tmp_path / "cohort.csv")
    cohort = read_cohort(tmp_path / "cohort.csv")
    np.testing.assert_array_equal(cohort.inputs, [[66, 6.5, 45, 4, 2, 1, np.nan]])
    assert (*cohort.tb_grades, *cohort.sb_grades, *cohort.systematic_cores) == (4, 3, 6)
    assert (cohort.left_out, cohort.notes) == ([], [])
    assert_says_nothing_of_anyone(tmp_path / "cohort.csv", first)


def test_each_case_that_is_left_out_is_listed_with_its_cause(command, tmp_path):
    past(0, "good").cores().close()
    past(1, "open").cores()
    past(2, "waiting").cores((2, None)).close()
    past(3, "few").cores(systematic=(0, 0)).close()
    past(4, "ring").cores(systematic=(0,) * 10, scheme="perilesional").close()
    past(5, "unscored").cores(pirads="").close()
    past(6, "practice", patient_id="PRACTICE").cores().close()
    past(7, "typed").cores(psa="six").close()
    past(8, "untargeted").cores(targeted=()).close()
    phantom = past(9, "phantom").cores()
    phantom.do(actions.Configure(phantom.state.settings.in_scenario("phantom"))).close()
    (past(10, "damaged").close().path / "journal.jsonl").write_text("{}\n{}\n")
    (demo := Procedure.new()).keep_in(cases_folder() / "demo")
    demo.do(actions.SetSegmentation(segmentation_of(generated()[0].anatomy(), "Pelvis", "")), actions.CloseCase())
    result = command.json("site-export", "cohort", "--out", tmp_path / "cohort.csv")
    expected = {"open": "not closed", "waiting": "1 of its 8", "few": "fewer than 6", "ring": "fewer than 6"}
    expected |= {"unscored": "no PI-RADS", "practice": "practice", "typed": "PSA", "untargeted": "no targeted"}
    expected |= {"phantom": "phantom", "damaged": "not a NeedleKit", "demo": "sample"}
    assert result["count"] == len(read_cohort(tmp_path / "cohort.csv")) == 1
    assert {name: expected[name] in cause for name, cause in causes(result).items()} == dict.fromkeys(expected, True)
    refusal = command.refusal("site-export", "cohort", cases_folder() / "open", "--out", tmp_path / "none.csv")
    assert "not closed" in refusal and not (tmp_path / "none.csv").exists()


def test_a_copy_counts_once_by_its_latest_record_and_a_man_who_returns_is_one_man(command, tmp_path):
    first = past(1, "b").cores((1,)).close()
    shutil.copytree(first.path, cases_folder() / "a")
    first.result(0, 3)
    past(1, "again", day=200).cores((5,)).close()
    past(2).cores((2,)).close()
    result = command.json("site-export", "cohort", cases_folder(), first.path, "--out", tmp_path / "cohort.csv")
    cohort = read_cohort(tmp_path / "cohort.csv")
    man = dict(zip(cohort.tb_grades, cohort.patients, strict=True))
    assert (len(cohort), result["men"], causes(result)) == (3, 2, {"a": "it is the same procedure as b"})
    assert man[3] == man[5] != man[2]


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        (("7", "Doe^John", "19500101"), (" 7", "Do^Jon", "19500101"), True),
        (("7", "Doe^John", "19500101"), ("X9", "JOHN DOE", "19500101"), True),
        (("7", "Doe^John", "19500101"), ("7", "Doe^John", "19500110"), True),
        (("7", "Doe^John", ""), ("", "Doe^John", ""), True),
        (("7", "Anonymous", ""), ("8", "Anonymous", ""), False),
        (("TEST", "Doe^John", "19500101"), ("TEST", "Roe^Jim", "19610101"), False),
        (("7", "", ""), ("", "Doe^John", ""), False),
        (("", "", ""), ("", "", ""), False),
    ],
)
def test_which_cases_are_of_one_man(first, second, is_one):
    assert man_codes([Patient(*first), Patient(*second)], "ab") == ["man-a", "man-a" if is_one else "man-b"]


def test_each_insertion_is_one_track_as_last_accepted_with_its_holes_line(command, tmp_path):
    case = past(1).needle(path=path_with((3, 0), 115)).needle((3, 0), same=True).needle((0, 6))
    case.needle((9, 9)).procedure.undo()
    case.needle(path=path_with((1, 1))[[0, -1]]).needle(found=2).needle(tip_outside=True).close()
    replay = past(1, "replay", day=90).needle((-2, 0), replayed=True).needle((5, 0), replayed=True, is_sure=False)
    past(2).needle(path=path_with((1, 1))[[0, -1]]).close()
    result = command.json("site-export", "tracks", "--out", tmp_path / "out")
    (man,) = read_cases(tmp_path / "out")
    expected = [path_with(miss) for miss in ((3, 0), (0, 6), (-2, 0))]
    np.testing.assert_allclose([track.points_mm for track in man.tracks], expected, atol=1e-3)
    np.testing.assert_allclose([each.points_mm for each in man.plans.values()], [[[0, 0, 60], [0, 0, 133.5]]] * 2)
    assert (result["count"], list(causes(result))) == (3, ["2"])
    assert_says_nothing_of_anyone(tmp_path / "out", case, replay)


def test_only_scans_that_a_user_accepted_become_the_finders_cases_and_an_export_is_replaced_whole(command, tmp_path):
    out, first = tmp_path / "out", past(1).needle((3, 0)).needle((0, 4), found=2).close()
    second = past(2).needle((0, 2)).close()
    past(3).needle(replayed=True)
    assert list(causes(command.json("site-export", "scans", "--out", out))) == ["3"]
    cases = finder_cases.read_cases(out)
    tips = sorted(case.needles[0].path_ras[-1].tolist() for case in cases)
    np.testing.assert_allclose(tips, [path_with(miss)[-1] for miss in ((0, 2), (3, 0))], atol=0.01)
    assert len({case.subject for case in cases}) == 2
    assert_says_nothing_of_anyone(out, first, second)
    command.text("site-export", "scans", first.path, "--out", out)
    assert len(list(out.glob("case-*"))) == 1
    assert "holds other files" in command.refusal("site-export", "scans", "--out", first.path)


def test_the_score_is_validated_and_trained_on_closed_cases_and_is_then_the_sites(command):
    rng, site = np.random.default_rng(0), Site()
    for number in range(52):
        clinical = {"age": str(rng.integers(55, 78)), "psa": str(rng.integers(3, 15)), "pirads": str(3 + number % 3)}
        past(number).cores((1,), (0, 0, 0, 0, 0, 2 * (number % 4 == 0)), **clinical).close()
        if number == 3:
            assert "at least 50. Biopsies: 4." in command.refusal("site-train", "biopsy")
    assert "On 52 biopsies" in command.text("site-train", "biopsy", "--validate")
    assert not site.biopsy_model.exists()
    assert "52 held-out men" in command.text("site-train", "biopsy")
    man = "score", "--age", 66, "--psa", 6.5, "--volume", 45, "--pirads", 5, "--site", site.path
    assert command.json(*man)["recommendation"] == "systematic"
    assert_says_nothing_of_anyone(site.path)
    command.text("site-use", "biopsy", "--none")
    assert command.json(*man)["recommendation"] == "perilesional"


def test_bending_learns_its_cone_from_the_sites_needles_and_their_holes(command, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(7):
        case = past(number)
        for _ in range(3):
            case.needle(path=path_with(rng.normal(0, 3, 2)) + rng.normal(0, 0.1, (20, 3)))
        case.close()
    assert "21 tracks of 7 cases" in command.text("site-train", "bending")
    (tmp_path / "plan.csv").write_text("track,x,y,z\nA,0,0,60\nA,0,0,133\n")
    (answer,) = command.json("bend", tmp_path / "plan.csv", "--plan", "--site", Site().path)
    assert 5 < answer["tip95_mm"] < 14 and answer["warnings"] == []
    assert_says_nothing_of_anyone(Site().path)


@pytest.mark.parametrize("found", [1, 2])
def test_a_fine_tuned_finder_becomes_the_sites_unless_it_is_worse(command, monkeypatch, found):
    def fine_tune(folder, out, **_options):
        subjects = {case.subject for case in finder_cases.read_cases(folder)}
        shutil.copytree(SHIPPED_FINDER, out)
        before, after = ([FinderErrors(each, 2, n, 0, None, None, None) for each in subjects] for n in (2, found))
        (report := TrainingReport(out, 2, before, after)).write(out / "validation.html")
        return report

    monkeypatch.setattr("needlekit.localization.training.runs.fine_tune", fine_tune)
    for number in range(2):
        past(number).needle().close()
    assert command.json("site-train", "finder")["is_used"] == (found == 2)
    assert remembered_setup().equipment.finder == (str(Site().finder) if found == 2 else "")


def test_a_model_that_a_command_gave_the_site_outlives_slicers_next_change_and_a_move(command, tmp_path):
    before = remembered_setup()
    command.text("site-use", "finder", SHIPPED_FINDER)
    remember_setup(replace(before, equipment=replace(before.equipment, gun=Gun(19))), before)
    equipment, _ = site_equipment(moved := Site(Site().path.rename(tmp_path / "moved")))
    assert (equipment.finder, equipment.gun.throw_mm) == (str(moved.finder), 19)


def test_a_file_that_is_no_such_model_never_becomes_the_sites(command):
    command.text("site-use", "bending", SHIPPED)
    for model, file in (("bending", SHIPPED_SCORE), ("biopsy", SHIPPED), ("finder", SHIPPED.parent)):
        command.refusal("site-use", model, file)
    assert [path.name for path in Site().path.iterdir()] == ["bending-model.npz"]
