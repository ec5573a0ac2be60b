import numpy as np
import pytest

from needlekit.arrays import unit
from needlekit.held_out import TEST_PATIENTS
from needlekit.localization.simulation.abdomens import generate_abdomen
from needlekit.localization.simulation.artefact import Acquisition, Metal, dipole_field, signal_ratio
from needlekit.localization.simulation.backgrounds import generate_background
from needlekit.localization.simulation.patients import files_of, patient_of
from needlekit.localization.simulation.rods import SimulatedRod
from needlekit.localization.simulation.scenes import COARSE_SHAPES, random_scene
from needlekit.localization.simulation.tracks import add_track_ahead
from needlekit.localization.training.samples import Example

ROD = SimulatedRod(np.array([20.0, 20, 30]), np.array([0.0, 0, 1]), 100.0)


def ratio(sequence, b0, **settings):
    return signal_ratio((44, 41, 41), np.ones(3), ROD, Metal(0.635, 400), Acquisition(sequence, unit(b0), **settings))


@pytest.mark.parametrize("degrees", [0, 35, 90])
def test_far_from_the_tip_the_field_is_an_infinite_cylinders(degrees):
    theta, phi = np.radians(degrees), np.linspace(0, 6, 7)
    field = dipole_field(
        np.array([3 * np.cos(phi), 3 * np.sin(phi), np.full(7, -1e4)]), [np.sin(theta), 0, np.cos(theta)], 0.6
    )
    assert field == pytest.approx(0.5 * (0.6 / 3) ** 2 * np.sin(theta) ** 2 * np.cos(2 * phi), abs=1e-7)


def test_near_the_tip_the_field_is_the_sum_of_point_dipoles():
    b0, step = unit([0.3, -0.5, 0.8]), 0.02
    points = np.array([[2.0, 1, 0.5], [0.5, 0.5, 3], [-3, 2, -4]])
    offsets = points[:, None] - np.outer(-np.arange(step / 2, 600, step), [0, 0, 1])
    r = np.linalg.norm(offsets, axis=-1)
    summed = (np.pi * 0.6**2 * step / (4 * np.pi) * (3 * (offsets @ b0 / r) ** 2 - 1) / r**3).sum(1)
    assert dipole_field(points.T, b0, 0.6) == pytest.approx(summed, rel=1e-3, abs=3e-7)


def test_the_void_is_wide_across_b0_and_a_thin_shaft_with_a_ball_along_it():
    across, along = ((ratio("gradient echo", b0, echo_ms=5) < 0.7).sum((1, 2)) for b0 in ([1, 0, 0], [0, 0, 1]))
    assert across[10] > 8 * along[10] > 0
    assert along[27:33].max() > 5 * along[10]


def test_a_spin_echo_moves_signal_along_the_readout_and_loses_only_the_metals():
    section = ratio("spin echo", [1, 0, 0], hz_per_pixel=1500)[10]
    assert section.max() > 1.3
    assert (1 - section).sum() == pytest.approx(np.pi * 0.635**2, abs=0.3)
    reversed_readout = ratio("spin echo", [1, 0, 0], hz_per_pixel=-1500)[10]
    assert np.corrcoef(section[:, ::-1].ravel(), reversed_readout.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("shape", COARSE_SHAPES)
def test_scenes_fit_their_batch_and_are_dark_where_they_are_labelled(shape):
    rng = np.random.default_rng(3)
    background = generate_background(rng, (96, 96, 36))
    examples = [Example.of(random_scene([background], shape, rng)) for _ in range(12)]
    assert {example.heat.shape for example in examples} == {shape}
    contrasts = [
        np.median(e.scan.coarse.voxels[e.heat > 0.6])
        - np.median(e.scan.coarse.voxels[(e.heat > 0.01) & (e.heat < 0.1)])
        for e in examples
        if e.case.needles
    ]
    assert np.median(contrasts) < -0.1


def test_a_track_runs_as_far_past_the_tip_as_its_label_says():
    for seed in range(5):
        image = np.ones((80, 41, 41), np.float32)
        ahead_mm = add_track_ahead(image, np.ones(3), ROD, np.random.default_rng(seed))
        assert np.flatnonzero(image.min((1, 2)) < 0.95)[-1] == pytest.approx(30 + ahead_mm, abs=3.5)


def test_a_generated_abdomen_is_a_body_in_air():
    voxels = generate_abdomen(np.random.default_rng(0)).voxels
    assert not voxels[[0, -1]][:, [0, -1]].any()
    assert 0.4 < (voxels > 0.1).mean() < 0.8


def test_no_patient_is_in_two_splits_and_no_mask_is_taken_for_a_scan(real_data):
    folders = [real_data / "backgrounds", real_data / "prostates"]
    files = [files_of(folders, name) for name in ("training", "calibration", "test")]
    splits = [set(map(patient_of, paths)) for paths in files]
    assert [len(split) for split in splits] == [43, 19, 18]
    assert len(set.union(*splits)) == 80
    assert splits[2] >= set(TEST_PATIENTS)
    assert sum(map(len, files)) == 19 + 68
