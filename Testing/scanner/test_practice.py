import numpy as np

from needlekit.localization.tracking.tracker import Tip, Tracker
from needlekit.practice import NEEDLE_ERROR_MM, PATIENT_ERROR_MM, PIVOT_MM, PracticePatient, needle_images

PLANNED = Tip(np.array([13.0, -8, -12]), np.array([0.0, 0, 1]))


def test_a_patients_needles_share_most_of_their_error():
    patients = map(PracticePatient, range(200))
    misses = np.array([[patient.insert(PLANNED).tip.ras - PLANNED.ras for _ in range(5)] for patient in patients])
    assert np.allclose(misses[..., 2], 0)
    np.testing.assert_allclose(misses[..., :2].var(1, ddof=1).mean(), NEEDLE_ERROR_MM**2, rtol=0.15)
    np.testing.assert_allclose(misses[..., :2].var(), NEEDLE_ERROR_MM**2 + PATIENT_ERROR_MM**2, rtol=0.15)


def test_a_needle_that_is_drawn_back_meets_the_planned_line():
    needle = PracticePatient(0).insert(PLANNED).advanced(-PIVOT_MM)
    np.testing.assert_allclose(needle.tip.ras, PLANNED.ras - PIVOT_MM * PLANNED.direction, atol=0.2)


def test_the_tip_is_followed_as_a_practice_needle_is_drawn_back():
    needle = PracticePatient(0).insert(PLANNED)
    tracker, withdrawn = Tracker(PLANNED), needle.advanced(-12)
    tips = [tracker.update(frame) for frame in needle_images(withdrawn, -12)[0]]
    np.testing.assert_allclose([tips[0].ras, tips[-1].ras], [needle.tip.ras, withdrawn.tip.ras], atol=2.5)
