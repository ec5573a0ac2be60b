from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import transform_points
from needlekit.bending import training
from needlekit.bending.generated import generate_cases
from needlekit.bending.images import CaseImages, Fibres
from needlekit.bending.model import load_model, save_model
from needlekit.bending.prediction import AimingError, extend, follow_plan
from needlekit.bending.training import evaluate, train
from needlekit.bending.trials import TrainingPatient
from needlekit.errors import InputError
from needlekit.tracks import Track
from needlekit.volume import Volume


def regressors(model):
    return [name for name, method in model.methods.items() if method.regressor]


def test_every_model_beats_the_straight_line_on_new_anatomies_all_along_the_rollout(site_model, new_cases):
    scores, misses = evaluate(site_model, new_cases)
    ratios = {(score.test, score.method): score.of_straight for score in scores}
    assert set(regressors(site_model)) >= {"ols", "forest", "ffnn"}
    for name in regressors(site_model):
        assert max(ratios["plan", name], ratios["last_20_mm", name]) < 0.65, name
    default, straight = misses[site_model.defaults["plan"]], misses["straight"]
    for distance in (50, 75, 100):
        rows = (default.test == "plan") & (np.abs(default.distance_mm - distance) < 2)
        assert default.error_mm[rows].mean() < 0.5 * straight.error_mm[rows].mean()
    # Pooled, since 32 tracks are too few to judge each of 18 cones by itself.
    assert np.mean([score.coverage for score in scores]) > 0.9
    assert any(effect.feature.source == "fibres" and effect.tip_shift_mm > 0.3 for effect in site_model.effects)


def test_where_anatomy_bends_nothing_a_plan_stays_straight():
    cases = generate_cases(6, 5, seed=7, anatomy_bends=0)
    model = train(cases, ["ols"], folds=3)
    assert (model.defaults["plan"], model.needs("plan")) == ("straight", [])


def test_no_patient_is_on_both_sides_of_a_fold(monkeypatch, site_cases):
    fitted_to, judged, learn, measure = [], [], training.learn, training.measure

    def watch_learn(insertions, *rest):
        fitted_to.append({insertion.case for insertion in insertions})
        return learn(insertions, *rest)

    def watch_measure(method, sampler, insertions):
        cases = {insertion.case for insertion in insertions.values()}
        assert not cases & fitted_to[-1]
        judged.extend(cases)
        return measure(method, sampler, insertions)

    monkeypatch.setattr(training, "learn", watch_learn)
    monkeypatch.setattr(training, "measure", watch_measure)
    train([TrainingPatient(case.name, case.tracks) for case in site_cases], [], folds=3)
    assert set(judged) == fitted_to[-1] == set(range(9))


def moved(images, pose):
    """The same images after a rigid motion, stored with i and k swapped."""
    swap = np.eye(4)[[2, 1, 0, 3]]

    def move(volume):
        return Volume(volume.voxels.transpose(2, 1, 0), pose @ volume.ijk_to_ras @ swap)

    (layer,) = images.segmentation.layers
    peaks = images.fibres.peaks.transpose(2, 1, 0, 3, 4) @ pose[:3, :3].T
    return CaseImages(
        {name: move(volume) for name, volume in images.probabilities.items()},
        Anatomy([LabelLayer.of(move(layer.labels), layer.names)]),
        Fibres(peaks, pose @ images.fibres.ijk_to_ras @ swap),
    )


@pytest.mark.parametrize("mirror", [1, -1])
def test_moving_or_mirroring_a_case_and_reordering_its_voxels_changes_no_answer(site_model, new_cases, mirror):
    case, pose = new_cases[0], np.eye(4)
    pose[:3, :3], pose[:3, 3] = mirror * Rotation.from_rotvec([0.4, -1.1, 2]).as_matrix(), [30, -70, 12]
    images, elsewhere = case.load_images(), moved(case.load_images(), pose)
    plan, track = case.plans["E1"], Track("", "", case.tracks[0].points_mm[:15])
    moved_plan, moved_track = (replace(t, points_mm=transform_points(pose, t.points_mm)) for t in (plan, track))
    for name in site_model.methods:
        for here, there in (
            (follow_plan(site_model, plan, images, name), follow_plan(site_model, moved_plan, elsewhere, name)),
            (extend(site_model, track, 30, images, name), extend(site_model, moved_track, 30, elsewhere, name)),
        ):
            assert there.path_mm == pytest.approx(transform_points(pose, here.path_mm), abs=0.02), name
            assert there.tip95_mm == pytest.approx(here.tip95_mm, abs=0.02)


def test_a_saved_model_predicts_the_same(site_model, new_cases, tmp_path):
    save_model(tmp_path / "site.npz", site_model)
    loaded, case = load_model(tmp_path / "site.npz"), new_cases[1]
    assert (loaded.scores, loaded.effects) == (site_model.scores, site_model.effects)
    for name in site_model.methods:
        before, after = (follow_plan(m, case.plans["E2"], case.load_images(), name) for m in (site_model, loaded))
        assert (after.path_mm.tolist(), after.tip95_mm) == (before.path_mm.tolist(), before.tip95_mm)


def test_a_model_says_which_images_it_lacks_and_refuses_those_of_another_place(site_model, new_cases):
    plan, images = new_cases[0].plans["E1"], new_cases[0].load_images()
    with pytest.raises(InputError, match="needs fibre directions"):
        follow_plan(site_model, plan, replace(images, fibres=None))
    with pytest.raises(InputError, match=r'"E1".*wholly outside'):
        follow_plan(site_model, replace(plan, points_mm=plan.points_mm + 400), images)


def test_an_image_that_one_case_lacks_or_that_is_ruled_out_is_not_used(site_cases):
    lacking = replace(site_cases[0], load_images=lambda: replace(site_cases[0].load_images(), fibres=None))
    model = train([lacking, *site_cases[1:4]], ["ols"], folds=2, ignored=["probability"])
    assert [need[:14] for need in model.needs("plan", "ols")] == ["a segmentation"]
    assert "case01" in model.notes[0]
    assert "fibre directions" in model.notes[0]


def test_aiming_error_is_added_only_where_validation_did_not_see_it(site_model, new_cases):
    plan = new_cases[0].plans["E1"]
    assert follow_plan(site_model, plan, method="straight").warnings == []
    exact, aimed = (follow_plan(load_model(), plan, aim=aim) for aim in (AimingError(0, 0), None))
    added = 2.4477 * np.hypot(0.5, 105 * np.tan(np.radians(1.5)))
    assert aimed.tip95_mm == pytest.approx(np.hypot(exact.tip95_mm, added), rel=1e-4)
    assert aimed.tip_mm == pytest.approx(plan.points_mm[-1])
    assert len(aimed.warnings) == 2


def test_too_few_tracks_or_a_reversed_plan_is_refused(site_cases):
    bare = [TrainingPatient(case.name, case.tracks) for case in site_cases]
    with pytest.raises(InputError, match=r"at least 20 tracks of 3 cases.*18 of 3"):
        train(bare[:3], [])
    backward = replace(plan := site_cases[0].plans["E1"], points_mm=plan.points_mm[::-1])
    with pytest.raises(InputError, match=r'"E1".*from its plan'):
        train([replace(bare[0], plans={"E1": backward}), *bare[1:]], [])


def test_a_patient_who_is_there_under_two_names_is_refused(site_cases):
    with pytest.raises(InputError, match='also in case "case01"'):
        train([*site_cases, replace(site_cases[0], name="copy")], [])


def test_a_path_that_leaves_the_images_says_so(site_model, new_cases):
    plan, images = new_cases[0].plans["E1"], new_cases[0].load_images()
    entry_mm, target_mm = plan.points_mm
    shorter, longer = (Track("", "", np.array([entry_mm, entry_mm + k * (target_mm - entry_mm)])) for k in (0.6, 1.6))
    assert not follow_plan(site_model, shorter, images, "ols").warnings
    assert "outside an image" in follow_plan(site_model, longer, images, "ols").warnings[0]
