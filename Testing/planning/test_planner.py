import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.transform import Rotation

from needlekit.anatomy.segments import NO_ANATOMY, UNSEGMENTED, Anatomy, Bundle, LabelLayer
from needlekit.arrays import transform_points, unit
from needlekit.deflection.layers import Layer, deflect
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.priors import Prior
from needlekit.errors import InputError
from needlekit.field_of_view import FieldOfView
from needlekit.planning import sketch, summary
from needlekit.planning.bands import fit_bands
from needlekit.planning.planner import plan_path
from needlekit.planning.risks import all_risks
from needlekit.planning.settings import EntryError, PlanSettings
from needlekit.planning.tissues import Tissue, Tissues
from needlekit.volume import Volume

ENTRY, TARGET = (0, 0, -90), (0, 0, 0)


def ball(name, centre, diameter_mm):
    return LabelLayer.of(sketch.ellipsoid(centre, diameter_mm), {1: name})


def box(name, lowest, highest):
    ijk_to_ras = np.diag([*np.subtract(highest, lowest), 1.0])
    ijk_to_ras[:3, 3] = np.add(highest, lowest) / 2
    return LabelLayer.of(Volume(np.ones((1, 1, 1), np.uint8), ijk_to_ras), {1: name})


def fixed(**moduli_kpa):
    return Tissues({name: Tissue("soft tissue", Prior("fixed", kpa), False) for name, kpa in moduli_kpa.items()})


GLAND = Anatomy([ball("gland", TARGET, 40)])
NO_BENDING = fixed(gland=0, Unsegmented=0)


def test_the_defaults_miss_as_clinics_do_and_more_by_entry_error_than_by_bending(pelvis):
    for anatomy, entry, target in ((GLAND, ENTRY, TARGET), (pelvis.anatomy(), pelvis.entry_ras, pelvis.target_ras)):
        plan = plan_path(anatomy, entry, target)
        assert 4 <= plan.median_miss_mm <= 8
        assert plan.miss95_mm >= 10
    by_entry = plan_path(GLAND, ENTRY, TARGET, PlanSettings(tissues=NO_BENDING))
    by_bending = plan_path(GLAND, ENTRY, TARGET, PlanSettings(entry=EntryError(0, 0)))
    assert by_entry.median_miss_mm > by_bending.median_miss_mm


def test_an_entry_offset_alone_gives_a_rayleigh_miss_and_a_normal_chance_of_touching_a_wall():
    anatomy = Anatomy([*GLAND.layers, box("rectum", (-50, -60, -40), (50, -4, 10))])
    settings = PlanSettings(
        tissues=NO_BENDING.choosing("rectum", Tissue("rectum", Prior("fixed", 0), True)), entry=EntryError(3, 0)
    )
    plan = plan_path(anatomy, ENTRY, TARGET, replace(settings, samples=50_000))
    miss = stats.rayleigh(scale=3)
    assert (plan.median_miss_mm, plan.miss95_mm) == pytest.approx(miss.ppf([0.5, 0.95]), rel=0.015)
    assert plan.hit_probability == pytest.approx(miss.cdf(5), abs=0.01)
    assert plan.bands[1].semi_axes_mm[-1] == pytest.approx(miss.ppf(0.95), rel=0.02)
    assert plan.touch_probability["Rectum"] == pytest.approx(stats.norm.sf((4 - 1.27 / 2) / 3), abs=0.006)
    assert plan.touch_probability["Urethra"] is None


def test_an_entry_angle_alone_gives_the_miss_of_a_bivariate_t():
    plan = plan_path(GLAND, ENTRY, TARGET, PlanSettings(tissues=NO_BENDING, entry=EntryError(0, 2), samples=50_000))
    expected_mm = 90 * math.radians(2) * np.sqrt(2 * stats.f(2, 4).ppf([0.5, 0.95]))
    assert (plan.median_miss_mm, plan.miss95_mm) == pytest.approx(expected_mm, rel=0.03)


@pytest.mark.parametrize(("direction_deg", "push_ras"), [(0, (0, 1, 0)), (90, (-1, 0, 0)), (180, (0, -1, 0))])
def test_a_known_bevel_bends_as_in_flat_layers_toward_its_direction(direction_deg, push_ras):
    anatomy = Anatomy([box("slab", (-50, -50, -50), (50, 50, -30))])
    settings = PlanSettings(
        tissues=replace(fixed(slab=60, Unsegmented=15), scenario="phantom"), entry=EntryError(0, 0), samples=1
    )
    plan = plan_path(anatomy, ENTRY, TARGET, replace(settings, bevel_direction_deg=direction_deg))
    offset_mm = deflect([Layer(mm, Prior("fixed", kpa)) for mm, kpa in ((40, 15), (20, 60), (30, 15))]).mean_mm[-1]
    np.testing.assert_allclose(plan.path_ras[-1], offset_mm * np.array(push_ras), atol=1e-3)
    assert [(each.segment, round(each.length_mm, 1)) for each in plan.layers] == [
        (UNSEGMENTED, 40),
        ("slab", 20),
        (UNSEGMENTED, 30),
    ]


def test_a_turn_is_clockwise_like_the_direction():
    settings = PlanSettings(
        tissues=replace(fixed(gland=20, Unsegmented=20), scenario="phantom"), entry=EntryError(0, 0), samples=1
    )
    turned = replace(settings, bevel_direction_deg=30, mechanics=Mechanics(turn_deg=60))
    tips = [
        plan_path(GLAND, ENTRY, TARGET, each).path_ras[-1]
        for each in (turned, replace(settings, bevel_direction_deg=90))
    ]
    np.testing.assert_allclose(*tips, atol=1e-3)


@pytest.mark.parametrize("spread", ["round", "skewed line", "ring"])
def test_bands_hold_their_share_of_needles_that_they_were_not_fitted_to(spread):
    def draw(seed):
        x, y = np.random.default_rng(seed).standard_normal((2, 1, 20_000))
        shapes = {"round": [x, y], "skewed line": [np.exp(x), np.exp(x)], "ring": [x, y] / np.hypot(x, y) * (9 + x)}
        return replace(
            Bundle.straight(ENTRY, (1, 2, 3), np.array([50.0])), offsets_mm=np.array(shapes[spread], np.float32)
        )

    for band in fit_bands(draw(0), (0.5, 0.95)):
        scaled = (draw(1).points_ras()[0] - band.centres_ras) @ band.axes_ras.T / band.semi_axes_mm
        assert np.mean(np.linalg.norm(scaled, axis=1) <= 1) == pytest.approx(band.share, abs=0.015)


def test_a_path_into_bone_is_flagged_and_stops_there():
    anatomy = Anatomy([*GLAND.layers, box("left hip", (-90, -90, -40), (90, 90, -30)), ball("urethra", TARGET, 15)])
    plan = plan_path(anatomy, ENTRY, TARGET)
    assert plan.bone_depth_mm == pytest.approx(50, abs=0.1)
    assert "meets bone" in summary.headline(plan)
    assert (plan.hit_probability, plan.touch_probability["Bone"], plan.touch_probability["Urethra"]) == (0, 1, 0)
    assert plan.tips_ras[:, 2].max() <= -39
    assert plan.depths_mm[-1] <= 51


def test_a_segment_under_a_smaller_one_is_still_touched():
    anatomy = Anatomy([ball("lesion", TARGET, 30), ball("bladder", TARGET, 31), ball("gland", TARGET, 60)])
    plan = plan_path(anatomy, (0, 0, -5), TARGET, PlanSettings(entry_is_on_skin=True))
    assert [layer.segment for layer in plan.layers] == ["lesion"]
    assert plan.touch_probability["Bladder"] == 1


def test_more_structures_than_fit_one_word_of_flags():
    layers = [ball(f"artery {index}", (50 + index, 0, 0), 2) for index in range(70)]
    plan = plan_path(Anatomy([*layers, ball("vein", TARGET, 100)]), (0, 0, -20), TARGET, PlanSettings(samples=500))
    assert (plan.touch_probability["vein"], plan.touch_probability["artery 69"]) == (1, 0)


@given(st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3))
def test_the_order_and_sense_of_voxel_axes_change_nothing(order, flips):
    labels = sketch.overlay([sketch.ellipsoid((1, 2, 3), (40, 30, 20)), sketch.ellipsoid((6, 0, 0), 8)])
    voxels, ijk_to_ras = labels.voxels.T.transpose(order), labels.ijk_to_ras[:, [*order, 3]]
    for axis in np.flatnonzero(flips):
        voxels = np.flip(voxels, axis)
        ijk_to_ras[:, 3] += (voxels.shape[axis] - 1) * ijk_to_ras[:, axis]
        ijk_to_ras[:, axis] *= -1
    first, second = (
        plan_path(
            Anatomy([LabelLayer.of(each, {1: "gland", 2: "urethra"})]),
            (3.1, 2.2, -60),
            (0.1, 0.1, 0.1),
            PlanSettings(samples=500),
        )
        for each in (labels, Volume(voxels.T, ijk_to_ras))
    )
    assert first.layers == second.layers
    assert first.miss95_mm == pytest.approx(second.miss95_mm, abs=1e-3)
    assert first.touch_probability == pytest.approx(second.touch_probability, abs=0.003)


@pytest.mark.parametrize("seed", range(3))
def test_moving_the_whole_case_changes_only_sampling_noise(pelvis, seed):
    move = np.eye(4)
    move[:3] = np.c_[Rotation.random(random_state=seed).as_matrix(), [300, -500, 900]]
    moved = replace(pelvis, labels=Volume(pelvis.labels.voxels, move @ pelvis.labels.ijk_to_ras))
    points = [pelvis.entry_ras, (5.1, 0.1, 0.1)]
    here, there = plan_path(pelvis.anatomy(), *points), plan_path(moved.anatomy(), *transform_points(move, points))
    assert [each.segment for each in here.layers] == [each.segment for each in there.layers]
    assert here.median_miss_mm == pytest.approx(there.median_miss_mm, abs=0.15)
    assert here.touch_probability == pytest.approx(there.touch_probability, abs=0.02)


@pytest.mark.parametrize("scenario", ["patient", "paper"])
def test_the_network_serves_for_a_whole_plan(pelvis, scenario):
    settings = PlanSettings().in_scenario(scenario)
    solver, network = (
        plan_path(pelvis.anatomy(), pelvis.entry_ras, pelvis.target_ras, replace(settings, engine=engine))
        for engine in ("exact", "ffnn")
    )
    assert (network.median_miss_mm, network.miss95_mm) == pytest.approx(
        (solver.median_miss_mm, solver.miss95_mm), rel=0.02
    )


def test_a_phantom_is_surer_than_a_patient():
    patient, phantom = (
        plan_path(GLAND, ENTRY, TARGET, PlanSettings(tissues=fixed(gland=10, Unsegmented=10)).in_scenario(s))
        for s in ("patient", "phantom")
    )
    assert phantom.miss95_mm < patient.miss95_mm / 2


@pytest.mark.parametrize(
    ("entry", "cause"), [(TARGET, "same point"), ((0, 0, -171), "longer than the needle"), ((0, math.nan, 0), "finite")]
)
def test_impossible_points_are_refused(entry, cause):
    with pytest.raises(InputError, match=cause):
        plan_path(GLAND, entry, TARGET)


def test_a_path_that_misses_the_whole_segmentation_is_questioned():
    assert "crosses no segment" in plan_path(GLAND, (200, 0, -90), (200, 0, 0)).warnings[0]


@pytest.mark.parametrize(("deeper_mm", "remark"), [(40, "40 mm under the skin"), (-20, "outside the skin")])
def test_needles_start_at_a_segmented_skin_wherever_the_entry_is(pelvis, deeper_mm, remark):
    along = unit(pelvis.target_ras - pelvis.entry_ras)
    right, off = (
        plan_path(pelvis.anatomy(), pelvis.entry_ras + mm * along, pelvis.target_ras) for mm in (0, deeper_mm)
    )
    assert right.warnings == []
    assert remark.split(" mm ")[-1] in off.warnings[0]
    assert off.miss95_mm == pytest.approx(right.miss95_mm, rel=0.03)


def test_the_path_that_a_prostate_scan_does_not_show_counts():
    from_skin = plan_path(GLAND, (0, 0, -85), TARGET)
    short = plan_path(GLAND, (0, 0, -35), TARGET)
    assert "50 mm further back" in short.warnings[0]
    assert short.miss95_mm == pytest.approx(from_skin.miss95_mm, rel=0.02)
    assert sum(layer.length_mm for layer in short.layers) == pytest.approx(35)
    trusted = plan_path(GLAND, (0, 0, -35), TARGET, PlanSettings(entry_is_on_skin=True))
    assert trusted.miss95_mm < 0.6 * short.miss95_mm
    skinned = Anatomy([*GLAND.layers, box("skin", (-50, -50, -35), (50, 50, -33))])
    assert plan_path(skinned, (0, 0, -35), TARGET).warnings == []


@pytest.mark.parametrize(("edge_mm", "skin_mm"), [(-62, -85), (-100, -62)])
def test_an_entry_at_the_edge_of_a_long_scan_is_not_the_skin(edge_mm, skin_mm):
    scan = FieldOfView(np.array([[1, 0, 0, -50], [0, 1, 0, -50], [0, 0, 1, edge_mm], [0, 0, 0, 1.0]]), (100, 100, 150))
    assert plan_path(GLAND, (0, 0, -62), TARGET, scans=[scan]).skin_ras[2] == pytest.approx(skin_mm, abs=1)


def test_what_the_guns_throw_would_puncture_is_said_first():
    plan = plan_path(Anatomy([*GLAND.layers, box("bladder", (-90, -90, 8), (90, 90, 40))]), ENTRY, TARGET)
    assert (plan.touch_probability["Bladder"], plan.fired_touch_probability["Bladder"]) == pytest.approx(
        (0, 1), abs=1e-3
    )
    assert summary.headline(plan).startswith("Danger of puncture once the gun is fired: Bladder")


def test_a_plan_needs_no_segmentation():
    plan = plan_path(NO_ANATOMY, ENTRY, TARGET)
    assert plan.median_miss_mm == pytest.approx(plan_path(GLAND, ENTRY, TARGET).median_miss_mm, rel=0.1)
    assert (set(plan.touch_probability.values()), plan.warnings) == ({None}, [])


def test_many_slight_risks_are_counted_and_none_hides_a_real_one():
    chances = {"Urethra": None, "Rectum": 0.2} | {f"artery {number}": 0.0 for number in range(20)}
    assert all_risks(chances).endswith("Rectum 20%, 20 structures under 1% each. Not assessed: Urethra.")
