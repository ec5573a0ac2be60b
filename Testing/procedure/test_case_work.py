"""The case with its real slow work: registrations and the finder."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from needlekit import codec
from needlekit.anatomy.outlining.results import ORGANS, OutlinedSegment, Outlines
from needlekit.anatomy.segments import LabelLayer
from needlekit.intake.roles import ScanRole
from needlekit.localization.results import Hint
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles
from needlekit.procedure.advice import advise
from needlekit.procedure.current_case import case_of
from needlekit.procedure.needle_finding import find_needles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.steps import estimates, next_step
from needlekit.procedure.view import today
from needlekit.procedure.work import finish_work, needle_search, pending_work
from needlekit.volume import Volume, read_volume
from procedure import patients, tiny
from procedure.patients import series
from registration import visits

REAL_SCANS = ("1_zframe", "2_planning_t2", "3_needle_t2")


def test_an_earlier_lesion_reaches_today_with_its_error_and_then_follows_the_gland(tmp_path):
    procedure, drawn_ras = Procedure.new(), visits.EARLIER_MIDDLE + np.array([4, -3, 2])
    procedure.keep_in(tmp_path)
    true_ras = visits.truly_carried(drawn_ras[None])[0]
    earlier = procedure.receive(series(9, "t2", acquired="20261201", frame_of_reference_uid="1"), visits.earlier_scan())
    ball = np.linalg.norm(np.indices((9, 9, 9)) - 4, axis=0) <= 3
    layer = LabelLayer.of(Volume(ball.astype(np.uint8), tiny.shift(*drawn_ras - 4)), {1: "segment"})
    procedure.do(actions.SetSegmentation(replace(tiny.lesions(earlier.id, (0, 1)), layers=(layer,))))
    tiny.add_frame(procedure, pose=tiny.shift(*true_ras - tiny.TARGET_RAS))
    planning = procedure.receive(series(2, "COVER PROSTATE"), visits.today_scan())
    procedure.do(actions.CheckFrame(), actions.SetEquipment({"gun": Gun(confirmed=True)}))
    procedure.do(actions.OutliningTried(planning.id, ""))
    finish_work(procedure)
    assert not today(procedure.state).targets
    procedure.do(actions.ApproveLink(earlier.id, planning.id))
    (lesion,) = today(procedure.state).targets
    assert lesion.centre_ras == pytest.approx(true_ras, abs=1)
    assert lesion.error_mm == pytest.approx(procedure.state.links[0].motion.error95_mm(drawn_ras) / 2.8)

    scan = procedure.receive(series(3, "needle"), patients.shifted(visits.today_scan(), [0, 5, 0]))
    procedure.do(needles.mark_by_hand(procedure.state, scan.id, tiny.path_to(true_ras + np.array([0, 5, -7]))))
    finish_work(procedure)
    procedure.do(actions.ApproveLink(planning.id, scan.id))
    procedure.do(needles.accept(procedure.state, scan.id))
    state = Procedure.open(tmp_path).state
    (moved,), (row,) = today(state).targets, state.insertions
    assert moved.centre_ras == pytest.approx(lesion.centre_ras + np.array([0, 5, 0]), abs=0.3)
    assert moved.shape.contains("Lesion", true_ras + np.array([0, 6, 0]))
    assert moved.error_mm >= lesion.error_mm > 0
    assert row.chance_if_fired < advise(case_of(today(state)), row.needle, replace(moved, error_mm=0)).chance - 0.01

    ranked = Rankings(procedure)
    ranked.finish()
    with_error = ranked.ranking(moved.id).chosen.chance
    far_less_sure = replace(procedure.state.links[-1], error_mm=5.0)
    procedure.do(actions.LinkByHand(far_less_sure))
    ranked.finish()
    assert ranked.ranking(moved.id).chosen.chance < with_error - 0.1


def test_automatic_outlines_wait_for_approval_and_are_made_again_for_a_scan_that_has_grown():
    procedure, planning = tiny.ready()
    found = Outlines(tiny.scan(), (OutlinedSegment(**vars(ORGANS[0]), volume_cc=9, runs_out_of_scan=False),), 9, ())
    for _ in range(2):
        procedure.do(actions.OutliningTried(planning, None))
        (work,) = pending_work(procedure)
        assert codec.own(work.function).__name__ == "outline"
        procedure.do(*work.done(found))
    assert len(estimates(procedure.state)) == 1
    assert today(procedure.state).anatomy.layers[0].error_mm == ORGANS[0].error_mm
    assert "approve them" in next_step(Rankings(procedure)).sentence
    procedure.receive(series(2, "COVER PROSTATE"), tiny.scan(slices=18))
    assert not estimates(procedure.state)
    assert [work.key[0] for work in pending_work(procedure)] == ["outlines"]


@pytest.fixture(scope="module")
def results():
    """The same work on the same inputs is done once."""
    return {}


@pytest.mark.parametrize("is_tagged", [False, True])
@pytest.mark.parametrize("order", list(permutations(REAL_SCANS)))
def test_the_real_case_gives_one_answer_in_every_order_of_arrival(real_data, results, order, is_tagged):
    procedure = Procedure.new()

    def settle():
        while pending := pending_work(procedure):
            work = pending[0]
            if work.key[0] == "outlines":
                procedure.do(work.failed(""))
                continue
            arguments = work.arguments()
            key = work.function, str(tiny.plain(arguments.get("hint"))), arguments["scan"].ijk_to_ras.tobytes()
            if key not in results:
                results[key] = codec.own(work.function)(**arguments)
            procedure.do(*work.done(results[key]))

    for name in order:
        sent = replace(series(int(name[0]), name), **{} if is_tagged else tiny.UNTAGGED)
        scan = procedure.receive(sent, read_volume(real_data / "transperineal-case" / f"{name}.nrrd"))
        if scan.role is ScanRole.PLANNING:
            planning, target = scan.id, tiny.add_target(procedure, scan.id, [10, 15, 52])
        settle()
        next_step(Rankings(procedure))
    (needle,) = procedure.state.scans_for(ScanRole.NEEDLE)
    procedure.do(actions.CheckFrame(), actions.SetEquipment({"gun": Gun(confirmed=True)}))
    assert is_tagged or "as he lies now?" in next_step(Rankings(procedure)).sentence
    procedure.do(actions.ConfirmScan(planning))
    assert "The gland has moved" in next_step(Rankings(procedure)).sentence
    procedure.do(actions.ApproveLink(planning, needle.id))
    assert today(procedure.state).target(target).centre_ras == pytest.approx([10, 15, 56], abs=2.5)
    row = needles.accept(procedure.state, needle.id).insertion
    assert row.needle.path_ras[-1] == pytest.approx(results.setdefault("tip", row.needle.path_ras[-1]), abs=1)
    assert row.line.label == results.setdefault("hole", row.line.label)


def test_the_finder_gets_the_planning_scan_only_if_it_is_in_place_and_can_hold_no_needle():
    procedure, planning = tiny.ready()
    tiny.add_target(procedure, planning)

    def given(number, **tags):
        scan = procedure.receive(patients.series(number, "needle", **tags), tiny.scan(number))
        return needle_search(procedure, scan).arguments()["hint"].planning

    assert given(3).voxels.max() == 1
    assert given(4, frame_of_reference_uid="2.25.9") is None
    tiny.add_target(procedure, procedure.receive(patients.series(5, "COVER PROSTATE"), tiny.scan()).id)
    assert given(6) is None


def test_the_finder_is_told_of_old_tracks_also_when_there_is_no_planned_path():
    procedure, planning = tiny.ready()
    target = tiny.add_target(procedure, planning)
    tiny.fire(procedure, tiny.add_needle(procedure, 3))
    procedure.do(actions.RemoveTarget(target))
    scan = procedure.receive(patients.series(9, "needle"), tiny.scan(9))
    hint = needle_search(procedure, scan).arguments()["hint"]
    assert hint.path_ras is None
    np.testing.assert_array_equal(hint.earlier_paths_ras, [procedure.state.insertions[0].needle.path_ras])


def test_two_requests_at_once_share_no_target():
    procedure, planning = tiny.ready()
    ids = [tiny.add_target(procedure, planning, (x, 0, 120)) for x in (-5, 0, 5)]
    first = Rankings(procedure).request()
    assert [each.id for each in (*first.targets, *Rankings(procedure).request(besides=first).targets)] == ids


def test_a_planning_scan_that_the_finder_cannot_use_does_not_stop_the_search():
    pelvis = patients.generated()[0]
    hint = Hint(np.array([pelvis.entry_ras, pelvis.target_ras]), planning=tiny.scan())
    (needle,) = find_needles(patients.needle_scan(), hint, None)
    assert np.linalg.norm(needle.tip_ras - pelvis.target_ras) < 4
