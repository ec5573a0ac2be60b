"""A case's folder: its stored format, full disks, crashes and other programs."""

import multiprocessing
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.procedure import actions, needles
from needlekit.procedure.case_folder import JOURNAL
from needlekit.procedure.journal import STORED, parse_journal
from needlekit.procedure.owner import Procedure
from needlekit.procedure.printing.corrections import corrections
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.steps import next_step
from needlekit.procedure.view import today
from needlekit.procedure.work import finish_work, pending_work
from procedure import tiny
from procedure.patients import series

STORED_CASE = Path(__file__).parent / "stored_cases" / "version-1"
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, limits and fork")


def take_cores(procedure, count=1):
    for _ in range(count):
        needles.record_core(procedure, needles.core_without_scan(procedure, procedure.state.targets[0].id))


@pytest.fixture
def case(tmp_path):
    procedure, planning = tiny.ready(tmp_path / "case")
    tiny.add_target(procedure, planning)
    return procedure


def test_a_case_of_format_1_opens_whole(tmp_path):
    procedure = Procedure.open(shutil.copytree(STORED_CASE, tmp_path / "case"))
    state = procedure.state
    assert (state.patient.written_name, state.operator, bool(state.closed)) == ("Generated, Patient", "Operator", True)
    assert [scan.role for scan in state.scans] == ["earlier", "frame", "planning", "needle", "needle"]
    assert [procedure.volume(scan.id).voxels.shape[0] for scan in state.scans] == [16, 16, 16, 18, 16]
    assert [(core.jar, core.pathology and core.pathology.words) for core in state.cores] == [
        ("Jar A", "Gleason 3+4 (grade group 2), 4 of 14 mm"),
        ("3 Apex", None),
    ]
    (row,) = state.insertions
    assert (row.depth_mm, row.gun.throw_mm, row.planned.chance) == (83, 19, 0.8)
    assert row.miss_ras == pytest.approx([1, -2, 0])
    assert today_names(state) == ["Apex", "Lesion", "Right base"]
    assert next_step(Rankings(procedure)).sentence == "The case is closed. Needles accepted: 1. Cores taken: 2."


def test_the_stored_case_of_a_renamed_patient_opens_with_his_new_id():
    procedure = Procedure.open(STORED_CASE.with_name("version-1-renamed"))
    assert (procedure.state.patient.id, len(procedure.state.scans)) == ("A9", 2)
    assert procedure.state.targets[0].scan_id == procedure.state.scans[1].id
    ((_time, correction),) = corrections(procedure.journal)
    assert correction.endswith("They were: Generated · ID A.")


def today_names(state):
    return sorted(each.name for each in today(state).targets)


def test_the_stored_cases_hold_every_class_that_a_journal_can():
    """A new class needs a stored case that uses it. Those that are there are never written again."""
    text = "".join(path.read_text() for path in STORED_CASE.parent.glob(f"*/{JOURNAL}"))
    assert set(STORED) - set(re.findall(r'"\$":"(\w+)"', text)) == set()


def test_a_journal_cut_at_any_byte_opens_with_its_whole_lines_or_says_that_it_holds_nothing(case):
    text = case.text.encode()
    ends = [index for index, byte in enumerate(text) if byte == ord("\n")]
    for length in {0, *(end + step for end in ends for step in (-9, 0, 1))}:
        if length <= ends[1]:
            with pytest.raises(InputError, match="holds nothing"):
                parse_journal(text[:length], "It")
        else:
            assert len(parse_journal(text[:length], "It")[1]) == text[:length].count(b"\n") - 1


@pytest.mark.parametrize("line", [b"", b"[]", b"\xff", b'{"$":"Newer"}', b'{"$":"Entry","time":""}'])
def test_a_damaged_line_is_named(case, line):
    lines = case.text.encode().split(b"\n")
    with pytest.raises(InputError, match="damaged at line 4"):
        parse_journal(b"\n".join([*lines[:3], line, *lines[3:]]), "It")


@on_posix
def test_a_case_goes_on_through_a_full_disk_and_is_whole_once_there_is_room(case):
    import resource

    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((case.path / JOURNAL).stat().st_size + 50, limits[1]))
    try:
        scan = case.receive(series(3, "needle"), tiny.scan(7, slices=900))
        take_cores(case)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert case.unsaved
    assert case.has_voxels(scan.id)
    assert not Procedure.open(case.path).state.cores
    take_cores(case)
    reopened = Procedure.open(case.path)
    assert (case.unsaved, len(reopened.state.cores), reopened.volume(scan.id).voxels.min()) == ("", 2, 7)


@on_posix
def test_programs_that_write_to_one_case_at_once_lose_nothing(case):
    def program():
        take_cores(Procedure.open(case.path), 25)

    others = [multiprocessing.get_context("fork").Process(target=program) for _ in range(2)]
    for other in others:
        other.start()
    take_cores(case, 25)
    for other in others:
        other.join()
    case.refresh()
    assert len({core.jar for core in case.state.cores}) == 75
    assert tiny.plain(Procedure.open(case.path).state) == tiny.plain(case.state)


def test_undo_does_not_take_back_a_core_that_the_user_has_not_seen(case):
    take_cores(case)
    take_cores(Procedure.open(case.path))
    with pytest.raises(InputError, match="Another program"):
        case.undo()
    assert len(case.state.cores) == 2


def test_records_that_cannot_be_joined_are_both_kept(case, monkeypatch):
    path = case.path
    with monkeypatch.context() as full_disk:
        full_disk.setattr(os, "fsync", lambda _: os.close(-1))
        take_cores(case)
    take_cores(Procedure.open(path), 3)
    take_cores(case)
    assert str(case.path) in case.notice
    assert [len(Procedure.open(each).state.cores) for each in (path, case.path)] == [3, 2]
    assert Procedure.open(case.path).has_voxels(case.state.scans[0].id)


def test_a_folder_that_was_deleted_is_written_again(case):
    take_cores(case)
    shutil.rmtree(path := case.path)
    take_cores(case)
    assert len(Procedure.open(path).state.cores) == 2


@on_posix
def test_a_copied_case_becomes_private_and_sheds_voxels_that_a_crash_left(case, tmp_path):
    copy = shutil.copytree(case.path, tmp_path / "copy")
    np.save(copy / "scan-unrecorded-0.npy", np.ones(3))
    for path in (copy, *copy.iterdir()):
        path.chmod(0o755)
    take_cores(Procedure.open(copy))
    assert {path.name for path in copy.iterdir()} == {path.name for path in case.path.iterdir()}
    assert {path.stat().st_mode & 0o077 for path in (copy, *copy.iterdir())} == {0}


def test_a_scan_whose_file_was_lost_is_searched_once_it_comes_again(case):
    scan = case.receive(series(3, "needle"), tiny.scan())
    next(case.path.glob(f"*{scan.id}*")).unlink()
    finish_work(case)
    assert "Load that scan again" in case.state.marks[scan.id].problem
    case.receive(series(3, "needle"), tiny.scan())
    assert [work.key[0] for work in pending_work(case)] == ["needle", "gland"]


def test_a_series_that_is_partly_sent_again_stays_whole(case):
    assert case.receive(series(2, "COVER PROSTATE"), tiny.scan(slices=2)).extent.size == (20, 20, 16)


def test_only_the_latest_outlines_are_held_in_memory_and_all_stay_on_disk(case):
    for end in (5, 6, 7):
        case.do(actions.SetSegmentation(tiny.lesions(case.state.scans[1].id, (2, end))))
    for procedure in (case, Procedure.open(case.path)):
        assert [len(entry.actions[0].segmentation.layers) for entry in procedure.journal[-3:]] == [0, 0, 1]
        assert procedure.text == (case.path / JOURNAL).read_text()
    lines = case.text.encode().splitlines(keepends=True)
    before = Procedure(*parse_journal(b"".join(lines[:-1]), "It")).state
    assert before.segmentations[0].layers[0].voxel_counts == {1: 64}


def test_what_cannot_be_stored_does_not_spoil_the_case(case):
    with pytest.raises(TypeError):
        case.do(actions.Describe(clinical={"age": object()}))
    take_cores(case)
    assert len(Procedure.open(case.path).state.cores) == 1
