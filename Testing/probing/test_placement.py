import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.errors import InputError
from needlekit.probing import regions
from needlekit.probing.placement import by_landmarks, corners_mm, on_gland
from needlekit.probing.regions import Region
from needlekit.probing.scores import voxel_places
from needlekit.probing.simulate import grid_points, simulate
from needlekit.probing.study import GridLocation, run_study
from needlekit.volume import Volume

GRID = grid_points(9, 9, 3.5) + np.array([100, -40])
CENTRE = np.array([12.0, -30, 55])


def ball(centre, radius_mm, turn=(0, 0, 0), spacing_mm=(1, 1, 1)):
    to_ras = np.eye(4)
    to_ras[:3, :3] = Rotation.from_rotvec(turn).as_matrix() * spacing_mm
    counts = np.ceil(2.3 * radius_mm / np.abs(spacing_mm)).astype(int)
    to_ras[:3, 3] = centre - to_ras[:3, :3] @ (counts - 1) / 2
    places = voxel_places(Volume(np.zeros(counts[::-1]), to_ras))
    return Region([Volume((np.linalg.norm(places - centre, axis=-1) < radius_mm).astype(np.uint8), to_ras)])


@pytest.mark.parametrize("grid", [{}, {"turn": (0.4, 1.1, -0.3), "spacing_mm": (0.8, -0.8, 2.5)}])
def test_the_grid_lies_on_the_posterior_surface_and_depth_runs_along_its_normal(grid):
    placement = on_gland(GRID, ball(CENTRE, 30, **grid), "right", "base")
    surface, deep = (placement.to_ras(np.column_stack([GRID, np.full(len(GRID), depth)])) - CENTRE for depth in (0, 10))
    assert np.linalg.norm(surface, axis=1) == pytest.approx(30, abs=0.8)
    assert surface[:, 1].max() < 0 and surface[:, ::2] == pytest.approx(GRID - (100, -40), abs=0.1)
    assert np.linalg.norm(deep - surface * 2 / 3, axis=1).max() < 1.3


def test_the_directions_and_the_shift_decide_the_side():
    placement = on_gland(GRID, ball(CENTRE, 30), "apex", "left", (2, 0))
    assert (placement.to_ras([105, -37, 0]) - CENTRE)[::2] == pytest.approx((-3, -7), abs=0.1)
    with pytest.raises(InputError, match="base or apex"):
        on_gland(GRID, ball(CENTRE, 30), "left", "right")
    with pytest.raises(InputError, match="which way"):
        GridLocation(ball(CENTRE, 30)).place(GRID)
    with pytest.raises(InputError, match="miss the prostate"):
        on_gland(GRID, ball(CENTRE, 30), "right", "base", shift_mm=(45, 0))


@pytest.mark.parametrize("points", [GRID, GRID[:9]])
@pytest.mark.parametrize("mirror", [1, -1])
def test_landmarks_recover_a_rigid_placement(points, mirror):
    axes = Rotation.from_rotvec((0.3, 0, 0.2)).apply([(mirror, 0, 0), (0, 0, 1), (0, 1, 0)])
    landmarks = corners_mm(points) @ axes[:2] + CENTRE
    place = np.array([*points[2], 6])
    inside = landmarks.mean(0) + 9 * axes[2]
    assert by_landmarks(points, [*landmarks, inside]).to_ras(place) == pytest.approx(place @ axes + CENTRE)
    assert by_landmarks(points, landmarks).to_ras(place) == pytest.approx(place @ axes + CENTRE, abs=2)


def test_landmarks_that_do_not_fit_are_refused():
    square = np.array([(0, 0, 0), (28, 0, 0), (0, 0, 28)])
    for landmarks, message in (
        (square[:2], "Give 3"),
        (square[[1, 0, 2]], "in order"),
        (square[:, [0, 2, 1]], "which side"),
    ):
        with pytest.raises(InputError, match=message):
            by_landmarks(GRID, landmarks)


def test_a_placed_outline_matches_the_true_sphere_and_is_scored_against_it():
    measured, location = (
        simulate(GRID, [(106, -44, 3, 12, 3)], noise=0.005),
        GridLocation(ball(CENTRE, 45), "right", "base"),
    )
    centre = location.place(GRID).to_ras([106, -44, 9])
    study = run_study(measured, location=location, truth=ball(centre, 6, spacing_mm=(0.5, 0.5, 0.5)))
    assert study.targets_ras[0] == pytest.approx(centre, abs=1)
    assert voxel_places(study.outline)[study.outline.voxels > 0].mean(0) == pytest.approx(centre, abs=1)
    assert study.scores.i1[0] < 0.2 and study.scores.i2 > 0.65 and study.scores.i3 < 0.2
    assert study.scores.sensitivity > 0.7 and study.scores.specificity > 0.95
    wrong = run_study(measured, location=location, truth=ball(centre - (14, 0, 0), 5)).scores
    assert (wrong.i2, wrong.i3, wrong.sensitivity, wrong.nodule_sensitivity) == (0, 1, 0, 0)
    assert wrong.i1[0] > 2 and wrong.specificity < 0.95
    with pytest.raises(InputError, match="None of the true outlines"):
        run_study(measured, location=location, truth=ball(centre + 200, 5))


def test_segments_are_chosen_by_name_and_never_guessed_among_several():
    labels = Volume(np.arange(1, 5).reshape(1, 1, 4), np.eye(4))
    named = Anatomy([LabelLayer.of(labels, {1: "Rectum", 2: "Peripheral zone", 3: "Transition zone", 4: "Lesion"})])
    assert regions.prostate(named).voxel_centres_ras()[:, 0].tolist() == [1, 2, 3]
    assert regions.true_nodules(named).voxel_centres_ras()[:, 0].tolist() == [3]
    with pytest.raises(InputError, match="Choose among: Label 1"):
        regions.prostate(Anatomy([LabelLayer.of(labels, {}, "Label {}")]))


def test_one_zone_is_not_the_gland_and_a_lesion_elsewhere_is_no_part_of_it():
    labels = Volume(np.array([[[1, 1, *[0] * 40, 2]]]), np.eye(4))
    with pytest.raises(InputError, match="Only part of the prostate"):
        regions.prostate(Anatomy([LabelLayer.of(labels, {1: "Transition zone"})]))
    gland = regions.prostate(Anatomy([LabelLayer.of(labels, {1: "Prostate", 2: "Tumour in a node"})]))
    assert gland.centre_ras() == pytest.approx([0.5, 0, 0])


def test_a_zone_that_overlaps_the_whole_gland_does_not_move_the_grid():
    whole, zone = ball(CENTRE, 25), ball(CENTRE + np.array([10, 0, 8]), 10, spacing_mm=(0.5, 0.5, 0.5))
    for masks in (whole.masks + zone.masks, zone.masks + whole.masks):
        assert Region(masks).centre_ras() == pytest.approx(CENTRE, abs=0.1)


@settings(max_examples=4)
@given(st.permutations(range(3)), st.tuples(*[st.floats(-200, 200)] * 3))
def test_reordering_voxel_axes_and_moving_the_gland_move_the_grid_with_it(order, shift_mm):
    (mask,) = ball(CENTRE, 24, spacing_mm=(1, 1.5, 2)).masks
    to_ras = mask.ijk_to_ras[:, [*order, 3]]
    to_ras[:3, 3] += shift_mm
    moved = Volume(mask.voxels.T.transpose(order).T, to_ras)
    places = np.column_stack([GRID, np.full(len(GRID), 8)])
    before, after = (on_gland(GRID, Region([each]), "left", "apex").to_ras(places) for each in (mask, moved))
    assert after == pytest.approx(before + shift_mm, abs=0.3)
