"""Old tracks ahead of a tip, needles with two tips, and what a case knows."""

import json
import shutil

import numpy as np
import pytest

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.arrays import unit
from needlekit.errors import InputError
from needlekit.localization.confidence import EVIDENCE
from needlekit.localization.curves import evenly_spaced
from needlekit.localization.model import SHIPPED, load_model
from needlekit.localization.outputs import describe, write_needles
from needlekit.localization.pipeline import is_reported, localize
from needlekit.localization.planes import ALONG_MM, COLUMNS, ROWS, Planes
from needlekit.localization.readings import Reading
from needlekit.localization.results import FoundNeedle, Hint
from needlekit.localization.tips import weigh_tips
from needlekit.volume import Volume, read_volume

AHEAD = unit(TIP - ENTRY)


def with_track(scan, tip, ahead, length_mm, depth):
    offsets = scan.to_ras(np.moveaxis(np.indices(scan.voxels.shape)[::-1], 0, -1)) - tip
    along = offsets @ ahead
    track = np.exp((along**2 - (offsets**2).sum(-1)) / 1.5**2) * (along > -2) * (along < length_mm)
    return Volume(scan.voxels * (1 - depth * track), scan.ijk_to_ras)


def two_tipped(further_mm, confidence=0.45, other_confidence=0.4):
    path = evenly_spaced([ENTRY, TIP])
    return FoundNeedle(
        TIP, ENTRY, confidence, False, path, np.ones(len(path)), TIP + further_mm * AHEAD, other_confidence
    )


@pytest.mark.parametrize(("length_mm", "depth"), [(10, 0.7), (18, 0.5), (25, 0.7)])
def test_an_old_track_is_not_taken_for_more_needle(length_mm, depth):
    (needle,) = localize(with_track(tube_scan([ENTRY, TIP]), TIP, AHEAD, length_mm, depth))
    assert distance(needle.tip_ras, TIP) < 3


def test_nor_is_it_in_a_real_scan(real_data):
    shaft, tip = np.array([[24.5, -25.2, -90.3], [28.2, -10.9, -69.6]])
    scan = read_volume(real_data / "needle-scans" / "p14_01_tra.nrrd")
    assert distance(localize(with_track(scan, tip, unit(tip - shaft), 20, 0.7))[0].tip_ras, tip) < 3


def test_an_earlier_path_favours_the_nearer_of_two_tips_and_one_elsewhere_does_not():
    scan = tube_scan()
    planes = Planes.along(scan, TIP, AHEAD)
    maps = np.zeros((3, 2, ROWS, COLUMNS), np.float32)
    maps[1, :, ALONG_MM == 0], maps[1, :, ALONG_MM == -15] = 9.5, 9

    def undecided(images):
        return [np.zeros((len(images), *maps.shape), np.float32), np.ones((len(images), 2))]

    def tips(*paths):
        return weigh_tips(undecided, scan, Reading(planes, maps, 5, 5), paths)

    for unswayed in (tips(), tips(np.array([ENTRY, TIP]) + np.array([0, 0, 10]))):
        assert distance(unswayed.tip_ras, TIP) < 0.1
        assert distance(unswayed.other_ras, TIP - 15 * AHEAD) < 0.1
    swayed = tips(np.array([ENTRY, TIP]))
    assert distance(swayed.tip_ras, TIP - 15 * AHEAD) < 0.1
    assert distance(swayed.other_ras, TIP) < 0.1


@pytest.mark.parametrize(("further_mm", "words"), [(12, "12 mm deeper"), (-20, "20 mm shallower")])
def test_a_needle_with_two_tips_says_so_and_can_take_the_other(further_mm, words):
    needle = two_tipped(further_mm)
    assert words in describe(needle)
    other = needle.with_other_tip()
    assert other.length_mm == pytest.approx(needle.length_mm + further_mm)
    assert other.path_ras[-1] == pytest.approx(needle.other_tip_ras)
    assert np.linalg.norm(np.diff(other.path_ras, axis=0), axis=1) == pytest.approx(1, abs=0.02)
    assert (other.confidence, len(other.radius_mm)) == (0.4, len(other.path_ras))
    assert other.with_other_tip().tip_ras == pytest.approx(TIP)


def test_doubt_between_two_tips_neither_hides_a_needle_nor_passes_for_sure():
    assert is_reported(two_tipped(12))
    assert not is_reported(two_tipped(12), 0.8)
    assert not is_reported(two_tipped(12, 0.2, 0.2))
    assert not two_tipped(12, 0.96, 0.03).sure


def test_the_other_tip_is_written_and_does_not_outlive_its_needle(tmp_path):
    write_needles(tmp_path, tube_scan(), [needle := two_tipped(12)])
    (point,) = json.loads((tmp_path / "needle-1-other-tip.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert point["position"] == pytest.approx(needle.other_tip_ras)
    write_needles(tmp_path, tube_scan(), [])
    assert not list(tmp_path.glob("*.json"))


def test_a_line_that_the_planning_scan_holds_too_is_not_a_needle():
    vessel = np.array([[100.0, 95, 35], [55, 85, 20]])
    scan, planning = tube_scan([ENTRY, TIP], vessel), tube_scan(vessel + np.array([0, 2, -1]), seed=1)
    assert len(localize(scan)) == 2
    (needle,) = localize(scan, Hint(planning=planning))
    assert distance(needle.tip_ras, TIP) < 2
    assert needle.sure


@pytest.mark.parametrize(("aside_mm", "further_mm"), [(0, 0), (0, -20), (0, 20), (3, 0)])
def test_a_plain_needle_on_a_line_of_the_planning_scan_is_unsure_and_not_lost(aside_mm, further_mm):
    line = np.array([ENTRY, TIP + further_mm * AHEAD]) + np.array([0, aside_mm, 0])
    (needle,) = localize(tube_scan([ENTRY, TIP]), Hint(planning=tube_scan(line, seed=1)))
    assert distance(needle.tip_ras, TIP) < 2
    assert not needle.sure


def test_lines_of_the_planning_scan_do_not_end_the_search_before_the_needle_is_traced():
    vessels = [np.array([[0.0, a, s], [70, a, s]]) for a in (15, 35, 75, 92) for s in (12, 34)]
    tip = np.array([50.0, 55, 24])
    scan = with_track(tube_scan(*vessels), tip, np.array([-1.0, 0, 0]), 60, 0.7)
    needles = localize(scan, Hint(planning=tube_scan(*vessels, seed=1)))
    assert distance(needles[0].tip_ras, tip) < 4


def test_what_a_case_knows_is_checked():
    with pytest.raises(InputError, match="two or more points"):
        Hint(earlier_paths_ras=[ENTRY, TIP])
    with pytest.raises(InputError, match="planning scan"):
        localize(tube_scan(), Hint(planning=Volume(np.zeros((4, 40, 40)), np.eye(4))))


def test_a_version_1_model_loads_with_the_odds_that_it_had(tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "site")
    weights = dict.fromkeys(EVIDENCE, 0.0)
    calibration = {"unhinted": weights | {"constant": np.log(12)}, "hinted": weights | {"constant": np.log(9)}}
    manifest = {"format": "needlekit.localization-model", "version": 1, "calibration": calibration}
    (tmp_path / "site" / "model.json").write_text(json.dumps(manifest))
    model, scan = load_model(tmp_path / "site"), tube_scan([ENTRY, TIP])
    hints = (None, Hint([ENTRY, TIP]), Hint(region_ras=[TIP - 10, TIP + 10]))
    confidences = [localize(scan, hint, model=model)[0].either_confidence for hint in hints]
    assert confidences == pytest.approx([3 / 4, 9 / 10, 12 / 13])


@pytest.mark.parametrize(("earlier_end_mm", "is_sure"), [(0, False), (-15, True)])
def test_a_void_that_ends_where_an_earlier_needle_did_is_never_sure(earlier_end_mm, is_sure):
    earlier = np.array([ENTRY, TIP + earlier_end_mm * AHEAD])
    (needle,) = localize(tube_scan([ENTRY, TIP]), Hint(earlier_paths_ras=[earlier]))
    assert distance(needle.tip_ras, TIP) < 2
    assert needle.sure == is_sure
