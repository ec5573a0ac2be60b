import numpy as np
from needlekit.procedure.follow import ScanFindings, Sight, is_same_insertion

from needlekit.localization.results import Needle
from needlekit.registration.gland import GlandMotion
from procedure.cases import needle


def found(confidence):
    path = needle("E,-2", (3, 0)).path_ras
    return Needle(path[-1], path[0], confidence, False, path, np.ones(2))


def test_a_needle_that_was_advanced_or_withdrawn_is_the_same_insertion():
    first = needle("E,-2", (6, 0), 70).path_ras
    assert is_same_insertion(first, needle("E,-2", (6, 0), 100).path_ras)
    assert is_same_insertion(first, needle("E,-2", (6, 0), 55).path_ras)
    assert not is_same_insertion(first, needle("E,-3", (6, 0), 100).path_ras)


def test_findings_survive_the_scene_and_say_what_is_not_known():
    motion = GlandMotion(np.eye(4), np.array([0, 0, 4.0]), 0.9)
    sight = Sight.load(Sight().having(ScanFindings([found(0.7), found(0.6)], "", motion, ""), True).dump())
    assert (sight.needles, sight.is_sure, sight.motion.sentence) == (2, False, motion.sentence)
    assert "2 needles" in sight.notes
    failed = Sight().having(ScanFindings([], "No model.", None, "Too thin."), False)
    assert not failed.is_searched
    assert "shift is not known" in failed.notes
