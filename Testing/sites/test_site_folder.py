"""A site learns from cases and tables, counts each patient once, and can take one out again."""

import json
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest

from needlekit.case_folders import cases_folder
from needlekit.cli.site_option import site_of
from needlekit.deflection.needle import Mechanics, Needle
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.model import SHIPPED
from needlekit.procedure import actions, needles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.site import closing, updating
from needlekit.site.equipment import remembered_setup
from needlekit.site.folder import NO_DATE, Site
from needlekit.site.history import read_history
from needlekit.site.past_cases import key_of
from needlekit.site.stored_model import is_behind, stored_model
from needlekit.tracks import Track, read_tracks, write_tracks
from procedure.patients import as_sent, generated, needle_scan
from sites.past import Past, assert_says_nothing_of_anyone, path_with

DEPTHS_MM = np.arange(0, 101, 10.0)
PLAN = "plan", "--entry", 0, 0, 0, "--target", 0, 0, 100


def tracks_of(patients, bias_mm=(5, 0)):
    for patient in patients:
        rng = np.random.default_rng(patient)
        tips_mm = bias_mm + rng.normal(0, 1, 2) + rng.normal(0, 1, (2, 2))
        for name, tip_mm in zip("ab", tips_mm, strict=True):
            across_mm = np.outer(DEPTHS_MM / 100, tip_mm) + rng.normal(0, 0.1, (len(DEPTHS_MM), 2))
            yield Track(f"Quixote {patient}", name, np.column_stack([across_mm, DEPTHS_MM]))


def table(folder, patients, name="tracks 2026.csv"):
    write_tracks(folder / name, tracks_of(patients))
    return folder / name


def past(number, miss_mm=(4, 0), name=None, **options):
    return Past(cases_folder() / (name or str(number)), number).needle(miss_mm, **options)


def keys():
    return [entry.identity.key for entry in read_history(Site()).entries]


def counts(result):
    return result["added"], result["replaced"], result["unchanged"], len(result["left_out"])


def test_a_table_teaches_its_bias_to_plan_and_calibrate_and_leaves_no_name_or_date(command, tmp_path):
    site = tmp_path / "site"
    learned = command.json("site-learn", table(tmp_path, range(12)), "--out", site)
    assert (learned["patients"], learned["needles"]) == (12, 24)
    assert learned["bias_mm"] == pytest.approx([5, 0], abs=1.2)
    assert_says_nothing_of_anyone(site)
    assert {path.stat().st_mtime for path in site.glob("*.json")} == {NO_DATE}
    assert "5 mm right" in command.text("site-report", "--site", site)
    plain, taught = command.json(*PLAN), command.json(*PLAN, "--site", site)
    assert taught["path_ras"][-1][0] - plain["path_ras"][-1][0] == pytest.approx(5, abs=1.5)
    assert "your last 12 patients" in taught["basis"] and "your last" not in plain["basis"]
    for patient, others in ((99, 12), (3, 11)):
        answer = command.json("calibrate", table(tmp_path, [patient], "one.csv"), "--depth", 100, "--site", site)
        assert f"your last {others} patients" in answer["basis"]
    assert "no site folder" in command.refusal(*PLAN, "--site", tmp_path / "mistyped")
    assert not Site().path.exists()


def test_a_table_that_grows_is_renamed_or_is_corrected_counts_no_one_twice(command, tmp_path):
    command.text("site-learn", table(tmp_path, range(2)))
    tracks = [replace(each, case=each.case.upper() + "x") for each in tracks_of(range(3))]
    tracks[0] = replace(tracks[0], points_mm=tracks[0].points_mm + np.array([1, 0, 0]))
    write_tracks(tmp_path / "new.csv", tracks)
    result = command.json("site-learn", tmp_path / "new.csv", tmp_path / "new.csv")
    assert (result["patients"], result["added"], len(keys())) == (3, 1, 3)
    assert read_history(Site()).entries[0].outcomes[0].miss_mm == round(np.hypot(*tracks[0].points_mm[-1, :2]), 1)


def test_needles_of_another_kind_are_kept_apart_and_plan_takes_the_one_used_last(command, tmp_path):
    command.text("site-learn", table(tmp_path, range(5)), "--gauge", 14, "--guide", "template")
    site = "--site", Site().path
    assert "your last 5" in command.json(*PLAN, *site)["basis"]
    assert "your last" not in command.json(*PLAN, *site, "--gauge", 20)["basis"]
    case = past(1)
    case.do(actions.Configure(replace(case.state.settings, mechanics=Mechanics(Needle(bevel_deg=45))))).close()
    assert [each["patients"] for each in command.json("site-learn", case.path)["setups"]] == [1, 5]
    assert "only with a table" in command.refusal("site-learn", case.path, "--gauge", 14)


def test_freehand_needles_are_kept_apart_and_one_with_no_plan_teaches_no_aim(command, tmp_path):
    past(1).close()
    for number in (2, 3):
        case = Past(cases_folder() / str(number), number).freehand().needle((3, 0))
        case.needle(path=path_with((0, 2)) + np.array([20, 0, 0]))
        row = case.state.insertions[-1]
        along = needles.Placement(case.target, guide_of(case.state).line_along(row.needle.path_ras).label)
        case.do(needles.accept(case.state, row.scan_id, along)).close()
    setups = command.json("site-learn", cases_folder())["setups"]
    assert [(each["guide_kind"], each["needles"]) for each in setups] == [("freehand", 2), ("template", 1)]
    assert [(each["needles"], each["count"]) for each in command.json("site-report")["chances"]] == [("First", 3)]
    export = command.json("site-export", "tracks", "--out", tmp_path / "out")
    assert (export["count"], "commonest" in export["left_out"][0]["cause"]) == (4, True)
    assert [plan.points_mm[0].tolist() for plan in read_tracks(tmp_path / "out" / "plans.csv")] == [[0, 0, 60]] * 2


def test_a_patient_who_is_taken_out_leaves_the_model_of_the_others_and_stays_out(command, tmp_path):
    every, others = table(tmp_path, range(4)), table(tmp_path, [0, 2], "others.csv")
    command.text("site-learn", every)
    command.text("site-forget", every, "--case", "quixote 1")
    assert command.json("site-forget", command.json("site-report")["cases"][-1]["key"])["removed"] == 1
    expected = command.json("site-learn", others, "--out", tmp_path / "others")
    result = command.json("site-learn", every)
    assert (result["patients"], len(result["left_out"])) == (2, 2)
    assert result["bias_mm"] == pytest.approx(expected["bias_mm"], abs=0.02)
    assert command.json("site-learn", every, "--again")["patients"] == 4
    assert "no key" in command.refusal("site-forget", "0123456789ab")


def test_closing_teaches_the_site_and_a_correction_replaces_the_case_in_its_place(command):
    first, second = past(1).fire(), past(2)
    for case in (first, second):
        assert "has learned" in command.text("case", case.path, "--close")
    assert remembered_setup().new_procedure().state.settings.site.learned[0].patients == 2
    first.do(actions.ReopenCase()).needle((0, 7))
    command.text("case", first.path, "--close")
    command.text("case", first.path, "--strike", 1)
    corrected, _ = read_history(Site()).entries
    assert keys() == [key_of(first.procedure), key_of(second.procedure)]
    assert [(round(each.miss_mm), each.is_fired) for each in corrected.outcomes] == [(4, False), (7, False)]
    assert_says_nothing_of_anyone(Site().path, first, second)
    second.do(actions.ReopenCase()).procedure.undo()
    assert "no accepted needle" in command.text("case", second.path, "--close")
    assert (len(keys()), stored_model(Site()).learned[0].patients) == (1, 1)


def test_a_site_that_cannot_be_written_never_loses_a_closing(command):
    case = past(1)
    Site().path.mkdir()
    Site().needle_log.write_text("{")
    assert "has not learned" in command.text("case", case.path, "--close")
    assert Procedure.open(case.path).state.closed and Site().needle_log.read_text() == "{"
    assert "needle-log.json" in command.refusal("site-learn", case.path)


def test_a_folder_is_learned_in_order_of_time_without_practice_open_or_repeated_cases(command):
    late, early, earliest = past(30, name="a").close(), past(20, name="b").close(), past(10, name="c").close()
    command.text("site-learn", late.path)
    shutil.copytree(early.path, cases_folder() / "copy")
    past(4, name="open")
    past(30, name="replay", replayed=True)
    practice = Past(cases_folder() / "practice", 5, patient_id="PRACTICE").needle()
    assert command.json("case", practice.path, "--close")["site"] == ""
    command.text("site-forget", earliest.path)
    assert counts(command.json("site-learn", cases_folder())) == (1, 0, 1, 5)
    assert "that a user checked" in command.refusal("site-learn", cases_folder() / "replay")
    command.text("site-learn", earliest.path, "--again", "--earlier")
    assert keys() == [key_of(case.procedure) for case in (earliest, early, late)]


def test_an_archive_that_is_replayed_twice_counts_once_without_its_doubtful_needles(command):
    for name in ("first", "second"):
        case = past(1, name=name, replayed=True).needle((9, 0), replayed=True, is_sure=False)
        result = command.json("site-learn", case.path)
    assert (result["patients"], result["needles"], counts(result)) == (1, 1, (0, 1, 0, 0))
    assert [each["miss_mm"] is None for each in command.json("site-report")["cases"][0]["insertions"]] == [False, True]


def test_a_replay_teaches_the_whole_error_though_each_needle_lies_on_another_holes_line(command):
    for number in range(6):
        case = Past(cases_folder() / str(number), number)
        for aside_mm in (10, 0):  # The operator saw the first needle, and corrected the second.
            case.needle(path=path_with((0, 0)) + np.array([aside_mm, 0.3 * number, 0]), replayed=True)
        assert case.state.insertions[0].line.offset_ras(np.array([10, 0, 140])) == pytest.approx(0)
    learned = command.json("site-learn", cases_folder())
    assert (learned["needles"], learned["median_miss_mm"]) == (6, pytest.approx(10, abs=2))


def test_an_archive_is_replayed_with_the_sites_model_needle_and_finder_and_then_teaches_it(command, tmp_path):
    site, (pelvis, frame_scan) = ("--site", Site().path), generated()
    command.text("site-learn", table(tmp_path, range(2)), "--gauge", 16, "--guide", "template")
    scans = {"COVER TEMPLATE": frame_scan, "COVER PROSTATE": pelvis.scan, "GUIDANCE": as_sent(needle_scan())}
    for number, (name, scan) in enumerate(scans.items(), start=1):
        send_series(tmp_path / "dicom", scan, number, SeriesDescription=name, PatientID="MRN7", PatientName="Quixote")
    command.text("replay", tmp_path / "dicom", "--target", *pelvis.target_ras, "--out", tmp_path / "case", *site)
    assert Procedure.open(tmp_path / "case").state.settings.site == stored_model(Site())
    assert [(e["patients"], e["needles"]) for e in command.json("site-learn", tmp_path / "case")["setups"]] == [(3, 5)]
    assert_says_nothing_of_anyone(Site().path)
    command.text("site-use", "finder", SHIPPED)
    assert site_of(Namespace(site=Site().path)).finder == str(Site().finder)


def test_bad_sources_are_refused_and_change_nothing(command, tmp_path):
    good, site = table(tmp_path, range(2)), tmp_path / "site"
    (tmp_path / "bad.csv").write_text("track,x,y,z\na,0,0,0\na,90,0,5\n")
    (tmp_path / "dicom").mkdir()
    causes = {"bad.csv": "along z", "dicom": "needlekit replay", "absent": "no file or folder"}
    for name, cause in causes.items():
        assert cause in command.refusal("site-learn", good, tmp_path / name, "--out", site)
    assert "not closed" in command.refusal("site-learn", past(1).path, "--out", site)
    assert "is a file" in command.refusal("site-learn", good, "--out", good)
    assert not site.exists()


def test_a_model_that_is_damaged_or_behind_its_log_is_learned_again(command, tmp_path):
    command.text("site-learn", table(tmp_path, range(3)))
    model = stored_model(site := Site())
    site.needle_model.write_text(json.dumps({"format": "needlekit.needle-model", "version": 1, "model": 3}))
    assert remembered_setup().new_procedure().state.settings.site.learned == ()
    assert "not yet learned" in command.text("site-report")
    command.text(*PLAN, "--site", site.path)
    assert (stored_model(site), is_behind(site)) == (model, False)


def test_a_case_that_comes_while_another_program_learns_is_in_the_model(command, tmp_path, monkeypatch):
    learn, others = updating.learn_site, [table(tmp_path, [7], "other.csv")]

    def interrupted(patients, progress):
        if others:
            updating.learn_from(Site(), [others.pop()])
        return learn(patients, progress)

    monkeypatch.setattr(updating, "learn_site", interrupted)
    assert command.json("site-learn", table(tmp_path, range(2)))["patients"] == 3


def test_programs_that_write_at_once_lose_nothing():
    script = """
import sys
from needlekit.site.folder import Site
from needlekit.site.history import Identity, LogEntry, changing_history
print(flush=True), sys.stdin.readline()
for number in range(25):
    with changing_history(Site()) as history:
        history.put([LogEntry(Identity(f"{sys.argv[1]}{number}"), "table")])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ}
    programs = [subprocess.Popen([sys.executable, "-c", script, name], **pipes) for name in "ab"]
    for program in programs:
        program.stdout.readline()
    for program in programs:
        program.stdin.close()
    assert [program.wait() for program in programs] == [0, 0]
    assert len(set(keys())) == 50


def test_a_noted_case_waits_until_it_is_in_the_log():
    case, gone = past(1).close(), past(2).close()
    for each in (case, gone):
        closing.note_case(each.path)
    shutil.rmtree(gone.path)
    Site().path.write_text("in the way")
    with pytest.raises(OSError):
        closing.learn_noted(Site(), closing.waiting_notes())
    Site().path.unlink()
    closing.learn_noted(Site(), closing.waiting_notes())
    assert (keys(), closing.waiting_notes()) == ([key_of(case.procedure)], [])
