"""A needle with no guide: the skin, the entry, the angles, and the advice after each scan."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlekit.anatomy.body_surface import surface_in_scan, surface_of_segment
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import transform_points, unit
from needlekit.errors import InputError
from needlekit.intake.practice_scanner import send_series
from needlekit.localization.simulate import insert_needle
from needlekit.planning.abdomen import BODY_RADII_MM, LESION_RAS
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, line_words, needles, wording
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.case_anatomy import segmentation_of
from needlekit.procedure.current_case import case_of
from needlekit.procedure.entries import choose_entry
from needlekit.procedure.freehand import Freehand
from needlekit.procedure.guidance import guide
from needlekit.procedure.line_words import angles
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.printing.report import case_report
from needlekit.procedure.printing.rows import needle_lines
from needlekit.procedure.printing.tables import needle_rows
from needlekit.procedure.printing.worksheet import write_worksheet
from needlekit.procedure.rankings import Rankings
from needlekit.procedure.state import Equipment, ScannedSkin
from needlekit.procedure.steps import gland_link
from needlekit.procedure.targets import Target
from needlekit.procedure.view import today
from needlekit.registration.pose import rigid
from needlekit.site.outcomes import case_outcomes
from needlekit.volume import Volume, read_volume, write_volume
from procedure import tiny
from procedure.freehand_cases import GUN, OF_THE_PROSTATE, abdomen, freehand_case, said, with_lesion
from procedure.patients import as_sent, series, settle

TARGET = Target("T", np.array([0.0, 30, 0]))


@cache
def skin():
    return surface_in_scan(abdomen().scan)


def off_ellipse_mm(points_ras):
    x, y = (points_ras[:, :2] / BODY_RADII_MM).T
    return (np.hypot(x, y) - 1) / np.hypot(x / BODY_RADII_MM[0], y / BODY_RADII_MM[1])


def mask(inside):
    scan = abdomen().scan
    r, a, s = np.moveaxis(scan.to_ras(np.indices(scan.voxels.shape)[::-1].transpose(1, 2, 3, 0)), -1, 0)
    return replace(scan, voxels=inside(r, a, s).astype(np.uint8))


def ranked(target=TARGET, lying="supine", **case):
    return guide(Case(Freehand(skin(), lying), gun=GUN, **case), [target]).rankings[0]


def test_the_skin_is_found_in_any_orientation_and_the_lung_is_not_skin():
    assert np.abs(off_ellipse_mm(skin().points_ras)).max() < 1.5
    assert len(skin().points_ras) * 3**2 > 0.8 * 759 * 110  # The ellipse's perimeter, by the scan's length.
    scan, turn = abdomen().scan, rigid(np.array([0.2, 0.1, 0.5]), np.array([9.0, -30, 60]))
    turned = Volume(scan.voxels.transpose(2, 0, 1), turn @ scan.ijk_to_ras[:, [1, 2, 0, 3]])
    points_ras = transform_points(np.linalg.inv(turn), surface_in_scan(turned).points_ras)
    assert len(points_ras) > 5000
    assert np.abs(off_ellipse_mm(points_ras)).max() < 2


@pytest.mark.parametrize("padding", [0, 8])
def test_where_the_scan_cuts_the_body_off_there_is_no_skin(padding):
    scan = abdomen().scan
    cut = replace(scan, voxels=np.pad(scan.voxels[:, :, :165], ((0, 0), (0, 0), (0, padding))))  # At R 90.
    surface = surface_in_scan(cut)
    assert np.abs(off_ellipse_mm(surface.points_ras)).max() < 1.5
    line = Freehand(surface).line_through(np.array([80.0, 0, 0]))
    assert line.exit_ras[1] > 70
    with pytest.raises(InputError, match="No skin is in view"):
        surface_in_scan(scan.on_grid(scan.voxels[:, 40:110, 50:160], [50, 40, 0]))


@pytest.mark.parametrize("fade_mm", [8, 12])
def test_the_edge_of_a_saturation_band_is_no_skin(fade_mm):
    scan = abdomen().scan
    front_mm = scan.to_ras(np.outer(np.arange(scan.voxels.shape[1]), [0, 1, 0]))[:, 1]
    kept = np.clip((70 - front_mm) / fade_mm + 0.5, 0.03, 1)[:, None]
    assert np.abs(off_ellipse_mm(surface_in_scan(replace(scan, voxels=scan.voxels * kept)).points_ras)).max() < 3


def test_padding_is_no_air_however_much_of_a_reformatted_scan_it_fills():
    scan = abdomen().scan
    padded = replace(scan, voxels=np.pad(scan.voxels[:, :, :165], ((0, 0), (0, 0), (0, 120))))
    assert np.abs(off_ellipse_mm(surface_in_scan(padded).points_ras)).max() < 1.5
    masked = replace(scan, voxels=scan.voxels * mask(lambda r, a, s: np.hypot(r / 140, a / 100) < 1.01).voxels)
    assert len(surface_in_scan(masked).points_ras) > 0.9 * len(skin().points_ras)


@pytest.mark.parametrize("name", ["Test03", "Test26", "Train12", "Train40", "Train42", "Train43"])
def test_real_pelvic_scans_with_a_band_or_a_coils_shadow_show_no_skin(real_data, name):
    with pytest.raises(InputError, match="No skin is in view"):
        surface_in_scan(read_volume(real_data / "prostates" / f"PROMISE12-{name}_t2.nrrd"))


def test_no_entry_lies_behind_an_arm():
    body = mask(lambda r, a, s: np.hypot(r / 100, a / 60) < 1).voxels
    arm = mask(lambda r, a, s: np.hypot(r, a - 88) < 16)
    both = surface_of_segment(LabelLayer.of(replace(arm, voxels=body | arm.voxels), {1: "Body"}), 1)
    exits_ras = Freehand(both.only(both.points_ras[:, 1] < 65)).exits_toward(np.zeros(3))
    assert np.abs(exits_ras[:, 0]).min() < 3
    exits_ras = Freehand(both).exits_toward(np.zeros(3))
    exits_ras = exits_ras[(exits_ras[:, 1] < 65) & (np.abs(exits_ras[:, 2]) < 20)]
    # Seen from the target, the arm hides 10° to each side.
    assert 9 < np.degrees(np.abs(np.arctan2(exits_ras[:, 0], exits_ras[:, 1]))).min() < 16


def test_no_entry_lies_in_the_fold_of_a_real_waist(real_data):
    scan, target_ras = read_volume(real_data / "backgrounds" / "TCGA-LIHC_liver_t1_vibe.nrrd"), np.array([85, -29, -36])
    exits_ras = Freehand(surface_in_scan(scan)).exits_toward(target_ras)
    assert len(exits_ras) > 1000
    assert scan.sample(exits_ras + 20 * unit(exits_ras - target_ras)).max() < 60


@pytest.mark.parametrize("thickness", [1.0, 0.03])
def test_a_segment_of_the_body_or_of_its_shell_gives_the_skin(thickness):
    body = mask(lambda r, a, s: np.abs(np.hypot(r / 140, a / 100) - 1 + thickness / 2) <= thickness / 2)
    points_ras = surface_of_segment(LabelLayer.of(body, {1: "Skin"}), 1).points_ras
    assert len(points_ras) > 7000
    assert np.abs(off_ellipse_mm(points_ras)).max() < 1.5


@given(st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda way: np.linalg.norm(way) > 0.1))
def test_the_label_and_the_words_both_give_the_line_again(way):
    line = Freehand().line_between(np.array([12.0, -40, 7]), np.array([12.0, -40, 7]) + 80 * unit(way))
    assert Freehand().line(line.label) == line
    assert line.direction_ras @ unit(way) > np.cos(np.radians(0.75))
    ways = {
        side: sign * np.eye(3)[axis]
        for axis, sides in enumerate(line_words.TOWARD)
        for sign, side in zip((-1, 1), sides, strict=True)
    }
    words = line_words.angles(line.direction_ras)
    told = ways[re.search(f"toward ({'|'.join(ways)})", words)[1]]
    for degrees, side in re.findall(f"(\\d+)° toward ({'|'.join(ways)})", words):
        told = np.cos(np.radians(int(degrees))) * told + np.sin(np.radians(int(degrees))) * ways[side]
    assert told @ line.direction_ras > np.cos(np.radians(0.75))
    assert len({line_words.bevel_side(line, degrees) for degrees in (0, 90, 180, 270)}) == 4


def test_with_nothing_outlined_the_path_is_short_and_no_organ_is_called_safe():
    aim = ranked().chosen
    assert np.linalg.norm(aim.line.exit_ras - [0, 100, 0]) < 8
    assert aim.depth_mm == pytest.approx(70 - GUN.notch_centre_mm, abs=2)
    assert aim.risks == {"Bone": None, "Lung": None, "Bowel": None, "Vessels": None}


def test_a_target_in_the_air_or_out_of_reach_gets_no_entry():
    assert ranked(Target("T", np.array([0.0, 108, 0]))).problem.startswith("outside the skin")
    assert "not reached from any skin" in guide(Case(Freehand()), [TARGET]).rankings[0].problem


def test_no_entry_lies_on_the_table():
    behind = Target("T", np.array([60.0, -60, 0]))
    assert ranked(behind, "prone").chosen.line.exit_ras[1] < -80
    assert all(aim.line.direction_ras[1] < 0.3 for aim in ranked(behind).aims)


@pytest.mark.parametrize("name", ["Ribs", "Lung", "Colon"])
def test_the_search_finds_the_one_gap(name):
    wall = mask(lambda r, a, s: (np.abs(a - 75) < 4) & (np.hypot(r - 24, s + 15) > 11))
    ranking = ranked(anatomy=Anatomy([LabelLayer.of(wall, {1: name})]))
    line = ranking.chosen.line
    crossing_ras = line.point_ras((75 - line.exit_ras[1]) / line.direction_ras[1])
    assert np.linalg.norm(crossing_ras - [24, 75, -15]) < 6
    assert ranking.chosen.worst_risk < 0.15 < 0.9 < ranking.straight.worst_risk


def test_the_entry_is_found_from_the_laser_or_a_marker():
    # A quarter of the ellipse's perimeter is 189.8 mm.
    words = line_words.finding_entry(Freehand(skin()), np.array([-140.0, 0, -20]), None)
    assert re.search(r"slice at I 20, then (18[89]|19[01]) mm along the skin .* toward the patient's left", words)
    words = line_words.finding_entry(Freehand(skin()), np.array([30.0, 97, -20]), np.array([0, 100.0, 0]))
    assert "30 mm right, 3 mm posterior and 20 mm inferior of the skin marker" in words


def advice_for(path_ras, anatomy=None):
    free = Freehand(skin())
    seen = SeenNeedle(free.line_along(path_ras).label, None, path_ras, np.eye(3), line_is_inferred=True)
    return guide(Case(free, anatomy, gun=GUN, needles=(seen,)), [Target("T", np.array([0.0, 0, 0]))], aimed_at=0)


def test_a_needle_that_points_at_the_target_is_advanced_however_far():
    guidance = advice_for(np.array([[0, 100.0, 0], [0, 75, 0]]))
    assert guidance.advice.advance_mm == pytest.approx(75 + 2 - GUN.notch_centre_mm, abs=3)
    assert (guidance.advice.tilt, guidance.insertions) == (None, 0)


def test_a_needle_that_points_beside_it_is_withdrawn_and_tilted():
    astray = np.array([0, -np.cos(np.radians(8)), -np.sin(np.radians(8))])
    advice = advice_for(np.array([0, 100.0, 0]) + np.outer([20, 62], astray)).advice
    # The metal is 60 mm in, and a tilt of 8° moves a tip that is 14 mm in by 2 mm.
    assert re.search(
        r"Withdraw 4[56] mm, and tilt the tip 8° toward the head\. Then advance 4[56] mm, and scan",
        wording.advice(advice),
    )
    assert advice.tilt.aim.depth_mm == pytest.approx(100 - GUN.notch_centre_mm, abs=2)


@pytest.mark.parametrize("name", ["Ribs", "Colon"])
def test_a_new_entry_is_advised_where_a_tilt_would_lead_into_something(name):
    ahead = mask(lambda r, a, s: (np.abs(a - 45) < 5) & (np.hypot(r, s) < 16))
    advice = advice_for(np.array([[0, 100.0, 0], [0, 70, -5]]), Anatomy([LabelLayer.of(ahead, {1: name})])).advice
    assert advice.tilt is None
    assert advice.other_hole.worst_risk < 0.1
    assert "Insert again: enter at" in wording.advice(advice)


def test_nothing_is_aimed_until_the_scan_and_the_skin_are_confirmed_and_again_after_a_new_scan(tmp_path):
    assert "with the skin in view" in said(Rankings(Procedure.new(Equipment(guide_kind="freehand"))))
    procedure, planning = freehand_case(abdomen().scan, tmp_path / "case")
    tiny.add_target(procedure, planning, LESION_RAS)
    rankings = Rankings(procedure)
    assert "in the present position?" in said(rankings)
    procedure.do(actions.ConfirmScan(planning))
    assert "yellow line" in said(rankings)
    procedure.do(actions.CheckSkin())
    assert "Not assessed: Bone, Lung, Bowel, Vessels" in said(rankings)
    assert tiny.plain(Procedure.open(tmp_path / "case").state) == tiny.plain(procedure.state)
    procedure.do(actions.ConfirmScan(procedure.receive(series(2, "planning"), abdomen().scan).id))
    assert "yellow line" in said(rankings)


def test_an_own_entry_goes_to_the_skin_and_follows_no_edge_of_the_scan():
    scan = abdomen().scan
    procedure, planning = freehand_case(replace(scan, voxels=scan.voxels[:, :, :165]))
    target = tiny.add_target(procedure, planning, (40, 30, 0))
    procedure.do(actions.ConfirmScan(planning), actions.CheckSkin())
    procedure.do(choose_entry(procedure.state, target, np.array([20.0, 65, 0])))
    assert re.search(r"your choice\): enter at R [01], A (99|100), S 0", said(Rankings(procedure)))
    with pytest.raises(InputError, match="where the scan ends"):
        choose_entry(procedure.state, target, np.array([89.0, 30, 0]))


@pytest.mark.parametrize(("tag", "up_ras"), [("HFP", [0, -1, 0]), ("FFDL", [1, 0, 0]), ("HFDR", [-1, 0, 0])])
def test_the_patient_lies_as_the_scanner_was_told_and_another_choice_is_questioned(tag, up_ras):
    procedure = Procedure.new(Equipment(gun=GUN, guide_kind="freehand"))
    planning = procedure.receive(series(1, "t1_vibe", patient_position=tag), abdomen().scan).id
    procedure.do(actions.SkinFound(planning, ScannedSkin(skin(), is_checked=True)), actions.ConfirmScan(planning))
    tiny.add_target(procedure, planning, TARGET.centre_ras)
    assert guide_of(procedure.state).up_ras.tolist() == up_ras
    assert "scanner was told" not in said(Rankings(procedure))
    procedure.do(actions.Configure(aiming=replace(procedure.state.aiming, lying="supine")))
    assert "scanner was told" in said(Rankings(procedure))


def test_the_command_reads_how_the_patient_lies_and_questions_an_entry_from_the_table(command, tmp_path):
    send_series(tmp_path, abdomen().scan, 1, PatientPosition="HFP")
    plan = ("plan", "--guide", "freehand", "--volume", tmp_path, "--target", 0, 10, 0)
    assert command.json(*plan)["chosen"]["exit_ras"][1] < -80
    assert "lies on the front, so this needle would come from the table" in command.text(*plan, "--entry", 0, 99, 0)


def walk(scan, breathed, target_ras, breath_mm, anatomy=None):
    """A needle that points too low, and then the same one after the tilt that was advised. Returns the case."""
    procedure, planning = freehand_case(scan)
    procedure.do(actions.ConfirmScan(planning), actions.CheckSkin())
    if anatomy:
        procedure.do(actions.SetSegmentation(segmentation_of(anatomy, "Outlines", planning)))
    else:
        tiny.add_target(procedure, planning, target_ras)
    rankings = Rankings(procedure)
    assert "enter at" in said(rankings)
    entry_ras, moved_ras = rankings.all()[0].chosen.line.exit_ras, np.add(target_ras, [0, 0, -breath_mm])
    way, length_mm = unit(moved_ras - entry_ras), np.linalg.norm(moved_ras - entry_ras)

    def scan_needle(number, way, depth_mm):
        scan = procedure.receive(
            series(number, "t1_vibe"), insert_needle(breathed, entry_ras, entry_ras + depth_mm * way)
        )
        said(rankings)
        link = gland_link(procedure.state, scan)
        procedure.do(actions.ApproveLink(link.source, link.destination))
        assert np.linalg.norm(today(procedure.state).targets[0].centre_ras - moved_ras) < 1.5
        said(rankings)
        procedure.do(needles.accept(procedure.state, scan.id))
        assert procedure.state.insertions[-1].depth_mm == pytest.approx(depth_mm + 2, abs=4)
        return said(rankings)

    astray = unit(np.add(way, [0, 0, -np.tan(np.radians(11))]))
    assert re.search(
        r"Withdraw \d+ mm, and tilt the tip .*\d+° toward the head", scan_needle(2, astray, 0.7 * length_mm)
    )
    tilted = astray
    for axis, angle in enumerate(np.radians(rankings.advice().tilt.turn_deg_ras)):
        tilted = np.cos(angle) * tilted + np.sin(angle) * unit(np.eye(3)[axis] - tilted[axis] * tilted)
    assert np.linalg.norm(entry_ras + length_mm * tilted - moved_ras) < 3
    assert "Advance" in scan_needle(3, tilted, length_mm - 30)
    assert rankings.advice().advance_mm == pytest.approx(30 - GUN.notch_centre_mm, abs=5)
    assert len(case_of(today(procedure.state)).learned_from) == 1  # The tilted needle followed no plan.
    assert procedure.state.insertions[1].planned is procedure.state.insertions[0].planned
    needles.record_core(procedure, needles.core_from_needle(procedure, procedure.state.scans[-1].id))
    return procedure, rankings


def test_a_tilt_with_the_stylet_out_is_counted_from_the_cannula():
    gun, line = Gun(confirmed=True, kind="semi-automatic"), ranked().chosen.line
    astray = unit(np.add(line.direction_ras, [0, 0, -0.3]))
    seen = SeenNeedle(line.label, None, line.exit_ras + np.outer([5, 45], astray), stylet_out=True)
    advice = guide(Case(Freehand(skin()), gun=gun, needles=(seen,)), [TARGET], aimed_at=0).advice
    assert 0 < advice.tilt.withdraw_mm < 45 - gun.throw_mm
    assert "Pull the stylet back in. Withdraw" in wording.advice(advice)


@pytest.mark.parametrize(("share_of_depth", "is_judged"), [(0.5, False), (1.0, True)])
def test_a_needle_that_is_checked_halfway_is_no_miss_of_its_plan(share_of_depth, is_judged):
    procedure, _, target = with_lesion()
    settle(rankings := Rankings(procedure))
    plan, scan = rankings.all()[0].chosen, procedure.receive(series(2, "needle"), abdomen().scan)
    ends_ras = np.array([plan.line.point_ras(2), plan.line.point_ras(share_of_depth * plan.depth_mm)])
    procedure.do(needles.place_by_hand(procedure.state, scan.id, target))
    procedure.do(needles.mark_by_hand(procedure.state, scan.id, ends_ras))
    procedure.do(needles.accept(procedure.state, scan.id))
    assert (case_outcomes(procedure.state)[0].stated is not None) == is_judged


def test_a_needle_that_followed_no_plan_is_still_not_learned_from_once_it_is_marked_anew():
    procedure, _, _ = with_lesion()
    scan = procedure.receive(series(2, "needle"), abdomen().scan)
    for tip_ras in ([60, 50, 4], [62, 50, 5]):
        procedure.do(needles.mark_by_hand(procedure.state, scan.id, np.array([[44.0, 86, 4], tip_ras])))
        procedure.do(needles.accept(procedure.state, scan.id))
        assert procedure.state.insertions[0].needle.line_is_inferred


def test_a_needle_is_recorded_where_it_entered_and_not_where_it_was_planned():
    procedure, _, _ = with_lesion()
    settle(rankings := Rankings(procedure))
    plan = rankings.all()[0].chosen.line
    scan = procedure.receive(series(2, "needle"), abdomen().scan)
    ends_ras = np.add([plan.point_ras(10), plan.point_ras(40)], [0, 0, 10])
    procedure.do(needles.mark_by_hand(procedure.state, scan.id, ends_ras))
    procedure.do(needles.accept(procedure.state, scan.id))
    (row,) = needle_rows(procedure.state)
    assert row["hole"] == plan.label
    assert row["exit_s_mm"] == pytest.approx(plan.exit_ras[2] + 10, abs=1)


def test_a_generated_case_is_walked_to_its_printed_pages(tmp_path):
    procedure, rankings = walk(abdomen().scan, abdomen(6).scan, LESION_RAS, 6, abdomen().anatomy())
    astray, (*_, plan, used, _miss, _chance, _cores) = needle_rows(procedure.state)[0], needle_lines(procedure.state)[0]
    planned, achieved = ([astray[f"{which}_direction_{axis}"] for axis in "ras"] for which in ("planned", "achieved"))
    entry_ras, tip_ras = ([astray[f"{point}_{axis}_mm"] for axis in "ras"] for point in ("exit", "achieved_tip"))
    assert planned == pytest.approx(unit(np.subtract(LESION_RAS, entry_ras)), abs=0.03)
    assert achieved == pytest.approx(unit(np.subtract(tip_ras, entry_ras)), abs=0.03)
    assert plan.endswith(angles(np.array(planned))) and used.endswith(angles(np.array(achieved)))
    settle(rankings)
    write_worksheet(tmp_path / "worksheet.html", procedure.state, rankings.all())
    case_report(procedure, shows_needles=False).write(tmp_path / "report.html")
    for name, words in (("worksheet", "Find the entry with the laser"), ("report", "Depths are from the skin")):
        text = re.sub(
            r"<style.*?</style>|<[^>]*>", " ", (tmp_path / f"{name}.html").read_text("utf-8"), flags=re.DOTALL
        )
        assert words in text
        assert not OF_THE_PROSTATE.search(text)


def test_the_real_liver_is_walked_with_simulated_needles_and_breathing(real_data):
    scan = read_volume(real_data / "backgrounds" / "TCGA-LIHC_liver_t1_vibe.nrrd")
    # The organs move 3 slices toward the feet, and the wall stays.
    j, i = np.ogrid[:384, :512]
    is_inside = np.hypot((i - 252) / 185, (j - 197) / 115) < 1
    breathed = replace(scan, voxels=np.where(is_inside, np.roll(scan.voxels, -3, axis=0), scan.voxels))
    walk(scan, breathed, scan.to_ras([130, 150, 43]), 3 * 2.4)


def test_the_command_plans_freehand_and_advises(command, tmp_path):
    write_volume(tmp_path / "scan.nrrd", abdomen().scan)
    plan = ("plan", "--guide", "freehand", "--target", 0, 0, 0)
    assert "Give the skin" in command.refusal(*plan)
    own = command.json(*plan, "--entry", 0, 100, 0)
    assert own["chosen"]["exit_ras"] == [0, 100, 0]
    assert "No skin was found at this entry" in own["notes"][1]
    seen = ("--seen", "any", "any", 0, 80, -3, 0, 40, -9, "--throw", 22)
    answer = command.json(*plan, "--volume", tmp_path / "scan.nrrd", *seen, "--out", tmp_path / "out")
    assert answer["advice"]["tilt"]["turn_deg_ras"] == pytest.approx([0, 0, 8.5], abs=1.3)
    assert (tmp_path / "out" / "procedure.csv").exists()
    assert "leave out --pose" in command.refusal(*plan, "--pose", "pose.tfm")


def test_a_past_freehand_procedure_is_replayed_with_no_frame(command, tmp_path):
    entry_ras = np.array([40.0, 96, 4])
    tip_ras = entry_ras + 0.8 * (LESION_RAS - entry_ras)
    for number, scan in enumerate(
        [abdomen().scan, as_sent(insert_needle(abdomen().scan, entry_ras, tip_ras))], start=1
    ):
        send_series(tmp_path / "dicom", scan, number, SeriesDescription="t1_vibe", SeriesTime=f"09{number}000")
    answer = command.json("replay", tmp_path / "dicom", "--guide", "freehand", "--target", *LESION_RAS)
    assert [each["role"] for each in answer["series"]] == ["planning", "needle"]
    (needle,) = answer["needles"]
    assert np.linalg.norm(Freehand().line(needle["hole"]).exit_ras - entry_ras) < 2.5
    assert needle["miss_mm"] < 2


def test_the_deeper_of_two_clicks_is_the_tip_whichever_way_the_needle_runs():
    procedure, _ = freehand_case(abdomen().scan)
    scan = procedure.receive(series(2, "needle"), abdomen().scan).id
    for shaft, tip in (([0, 95, 9], [0, 50, -9]), ([-130, 0, -9], [-80, 0, 9])):
        for ends in ([shaft, tip], [tip, shaft]):
            assert needles.mark_by_hand(procedure.state, scan, np.array(ends, float)).mark.path_ras[-1].tolist() == tip
