import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from needlekit.bending.rod import Rod, resample, turn


def helix(radius, pitch, arcs):
    """`pitch` is the rise for one radian. With none, it is an arc of a circle."""
    angles = arcs / np.hypot(radius, pitch)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), pitch * angles])


def test_contacts_on_an_arc_are_resampled_onto_it_a_millimetre_apart():
    contacts = helix(80, 0, np.array([0, 3.5, 7, 12, 20, 23.5, 30, 35, 40.5]))
    points = resample(contacts)
    assert len(points) == 41
    assert points == pytest.approx(helix(80, 0, np.arange(41.0)), abs=0.05)
    assert np.linalg.norm(np.diff(points, axis=0), axis=1) == pytest.approx(1, abs=1e-3)


def test_resampling_does_not_ring_round_a_bump_as_a_spline_would():
    contacts = np.array([[0, 0, 0], [0, 0, 17], [1, 0, 20], [0, 0, 23], [0, 0, 40]], dtype=float)
    offsets = resample(contacts)[:, 0]
    assert offsets.min() > -1e-9
    assert 0.95 < offsets.max() < 1 + 1e-9


def test_an_arc_bends_by_its_curvature_at_each_step_and_by_its_angle_in_all():
    rod = Rod.through(helix(50, 0, np.arange(61.0)))
    assert np.linalg.norm(rod.local_darboux, axis=1) == pytest.approx(1 / 50)
    assert np.linalg.norm(rod.global_darboux, axis=1) == pytest.approx(np.arange(1, 60) / 50)
    inward = -rod.points_mm[1:-1] / 50
    assert (rod.bends(rod.local_darboux) * inward).sum(axis=1) == pytest.approx(1 / 50, rel=1e-3)


@pytest.mark.parametrize(("radius", "pitch"), [(20, 30), (10, -40)])
def test_a_helix_has_its_curvature_and_its_bend_goes_round_at_its_torsion(radius, pitch):
    rod = Rod.through(helix(radius, pitch, np.arange(100.0)))
    x, y, twist = rod.local_darboux.T
    assert np.hypot(x, y) == pytest.approx(radius / (radius**2 + pitch**2), rel=1e-3)
    assert np.diff(np.unwrap(np.arctan2(y, x))) == pytest.approx(pitch / (radius**2 + pitch**2), rel=1e-3)
    assert twist == pytest.approx(0, abs=1e-12)
    assert rod.frames @ rod.frames.mT == pytest.approx(np.broadcast_to(np.eye(3), rod.frames.shape), abs=1e-12)


@pytest.mark.parametrize("pitch", [0, 25])
def test_a_track_is_rebuilt_from_its_darboux_vectors(pitch):
    rod = Rod.through(helix(40, pitch, np.arange(90.0)))
    lengths = np.linalg.norm(np.diff(rod.points_mm, axis=0), axis=1)
    point, frame = rod.points_mm[1], rod.frames[0]
    for darboux, length, expected in zip(rod.local_darboux, lengths[1:], rod.points_mm[2:], strict=True):
        frame = Rotation.from_rotvec(darboux).as_matrix().T @ frame
        point = point + length * frame[2]
        assert point == pytest.approx(expected, abs=1e-9)
    from_global = Rotation.from_rotvec(rod.global_darboux).apply([0, 0, 1]) @ rod.frames[0]
    assert rod.points_mm[1] + np.cumsum(lengths[1:, None] * from_global, axis=0) == pytest.approx(rod.points_mm[2:])
    assert turn(rod.frames[:-1, 2], rod.bends(rod.local_darboux)) == pytest.approx(rod.frames[1:, 2], abs=1e-12)


@given(st.integers(0, 10**6))
def test_moving_the_contacts_rigidly_moves_the_resampled_track(seed):
    rng = np.random.default_rng(seed)
    contacts, rotation = helix(60, 80, 3.5 * np.arange(9)) + rng.normal(0, 0.2, (9, 3)), Rotation.random(rng=rng)
    assert resample(rotation.apply(contacts) + 7) == pytest.approx(rotation.apply(resample(contacts)) + 7, abs=1e-8)
