"""A site's model, from generated tracks whose truth is known, and the forecasts that use it."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from needlekit.anatomy.segments import NO_ANATOMY
from needlekit.deflection.needle import NEEDLES
from needlekit.planning.forecast.conditions import Conditions
from needlekit.planning.forecast.defaults import PATIENT_SHARE_PRIOR
from needlekit.planning.forecast.error_model import EntryError, ErrorModel
from needlekit.planning.planner import plan_path
from needlekit.planning.settings import PlanSettings
from needlekit.planning.site_model import SiteModel
from needlekit.procedure import actions, needles
from needlekit.procedure.belief import Belief
from needlekit.procedure.calibration import TrackModel, calibrate
from needlekit.procedure.case import SeenNeedle
from needlekit.procedure.guidance import guide
from needlekit.procedure.owner import Procedure
from needlekit.procedure.rankings import Rankings
from needlekit.site.learning import learn_site
from needlekit.site.needle_log import LoggedPatient, logged_case, logged_needles, logged_tracks
from needlekit.tracks import Track, by_case, read_tracks
from procedure import tiny
from procedure.cases import PATIENT, PLACED, TARGET, anatomy, ball, needle, rank

DEPTHS = np.arange(0, 101.0, 10)
PLAN = NO_ANATOMY, (0, 0, -100), (0, 0, 0)


def tracks(patients, share=0.5, bias_mm=(0, 0), sd_mm=4.0, seed=0, each=4):
    """At 100 mm, a needle is off by the bias and by `sd_mm` along each axis."""
    rng = np.random.default_rng(seed)

    def error():
        return np.column_stack([0.9 * DEPTHS / 100, math.sqrt(0.19) * (DEPTHS / 100) ** 2]) @ rng.normal(
            0, sd_mm, (2, 2)
        )

    made = []
    for patient in range(patients):
        own = math.sqrt(share) * error() + np.outer(DEPTHS / 100, bias_mm)
        for number in range(each):
            offsets = own + math.sqrt(1 - share) * error() + rng.normal(0, 0.2, (len(DEPTHS), 2))
            made.append(Track(f"{seed} {patient}", str(number), np.column_stack([offsets, DEPTHS])))
    return made


def learned(*tables, **setup):
    return learn_site([patient for table in tables for patient in logged_tracks(table, **setup)])


@pytest.fixture(scope="module")
def biased():
    return learned(tracks(40, 0.8, (5, 0), 3))


def with_site(site):
    return replace(PATIENT, settings=PlanSettings(site=site))


@pytest.mark.parametrize(("share", "bias_mm", "sd_mm"), [(0.0, (0, 0), 4), (0.5, (3, -2), 2), (0.85, (0, 4), 6)])
def test_a_sites_share_bias_and_miss_are_found(share, bias_mm, sd_mm):
    (found,) = learned(tracks(120, share, bias_mm, sd_mm)).learned
    misses = np.linalg.norm(np.random.default_rng(0).normal(bias_mm, sd_mm, (20_000, 2)), axis=1)
    assert (found.patients, found.needles, found.is_used) == (120, 480, True)
    assert found.shared == pytest.approx(share, abs=0.08)
    assert found.bias_mm == pytest.approx(bias_mm, abs=0.25 * sd_mm)
    assert found.median_miss_mm == pytest.approx(np.median(misses), rel=0.12)


def test_finely_measured_needles_that_kink_teach_the_whole_error_at_the_tip():
    rng, depths_mm, table = np.random.default_rng(0), np.arange(0, 101.0, 5), []
    for patient in range(80):
        own_mm = rng.normal(0, 2, (2, 2))
        for number in range(3):
            kink_mm = rng.uniform(30, 60)
            shapes = np.column_stack([depths_mm / 100, np.maximum(depths_mm - kink_mm, 0) / (100 - kink_mm)])
            across_mm = shapes @ (own_mm + rng.normal(0, 2, (2, 2))) + rng.normal(0, 0.1, (len(depths_mm), 2))
            table.append(Track(str(patient), str(number), np.column_stack([across_mm, depths_mm])))
    (found,) = learned(table).learned
    assert found.shared == pytest.approx(0.5, abs=0.08)
    assert found.median_miss_mm == pytest.approx(4 * math.sqrt(math.log(4)), rel=0.12)


def test_one_patient_changes_no_forecast():
    site = learned(tracks(1, bias_mm=(9, 0)))
    plan = plan_path(*PLAN, PlanSettings(site=site))
    assert plan.median_miss_mm == plan_path(*PLAN).median_miss_mm
    assert "the default errors, since" in plan.basis


def test_a_model_that_does_worse_on_left_out_patients_is_not_used():
    """Each patient's needles agree closely, on a bias of his own: either one misleads about the other."""
    site = learned(tracks(1, bias_mm=(12, 0), sd_mm=0.3), tracks(1, sd_mm=9, share=0, seed=1))
    assert not site.learned[0].is_used
    assert plan_path(*PLAN, PlanSettings(site=site)).median_miss_mm == plan_path(*PLAN).median_miss_mm


def test_a_new_patients_first_needle_is_aimed_against_the_bias(biased):
    plan = plan_path(*PLAN, PlanSettings(site=biased))
    assert plan.path_ras[-1] == pytest.approx([5, 0, 0], abs=1)
    assert plan.basis == "The forecast rests on your last 40 patients."
    assert (rank(PATIENT).chosen.hole, rank(with_site(biased)).chosen.hole) == ("E,-2", "E,-1")


def test_a_phantom_and_an_entry_error_of_the_users_own_do_without_the_site(biased):
    for settings in (PlanSettings().in_scenario("phantom"), PlanSettings(entry=EntryError(1, 1))):
        plan = plan_path(*PLAN, replace(settings, site=biased))
        assert plan.median_miss_mm == plan_path(*PLAN, settings).median_miss_mm
        assert "your last" not in plan.basis


@pytest.mark.parametrize("bevel_deg", [None, 90.0])
@pytest.mark.parametrize("has_site", [False, True])
def test_a_plan_and_a_hole_agree_about_the_same_needle(biased, has_site, bevel_deg):
    gland = anatomy(prostate=ball((0, 0, 130), 25))
    settings = PlanSettings(bevel_direction_deg=bevel_deg, site=biased if has_site else SiteModel(), samples=40_000)
    plan = plan_path(gland, (10, 5, 35), TARGET.centre_ras, settings)
    tips_ras = Belief(replace(PATIENT, anatomy=gland, settings=settings)).ends_ras(PLACED.line("E,-2"), 120, bevel_deg)
    misses_mm = np.linalg.norm(tips_ras - TARGET.centre_ras, axis=1)
    assert np.quantile(misses_mm, [0.5, 0.95]) == pytest.approx([plan.median_miss_mm, plan.miss95_mm], rel=0.04)
    assert np.median(tips_ras, axis=0) == pytest.approx(plan.path_ras[-1], abs=0.3)


def test_the_defaults_miss_as_the_clinic_does_through_a_brigham_template():
    belief, line = Belief(replace(PATIENT, skin_mm=None)), PLACED.line("E,-2")
    misses_mm = [np.linalg.norm(belief.ends_ras(line, mm) - line.point_ras(mm), axis=1) for mm in (120, 130, 140, 150)]
    assert 5.5 <= np.median(misses_mm) <= 7.5
    assert 0.08 <= np.mean(np.greater(misses_mm, 15)) <= 0.16


def test_needles_and_guides_of_different_kinds_are_kept_apart():
    steel, usual = NEEDLES["16g-steel-200"], NEEDLES["18g-nitinol-175"]
    site = learn_site(
        logged_tracks(tracks(12, bias_mm=(6, 0), sd_mm=2), "template", usual)
        + logged_tracks(tracks(12, bias_mm=(-6, 0), sd_mm=2, seed=1), "template", steel)
    )
    assert site.for_setup("template", NEEDLES["18g-nitinol-150"]).bias_mm[0] > 4
    assert site.for_setup(None, steel).bias_mm[0] < -4
    assert site.for_setup("angled", usual) is site.for_setup("template", NEEDLES["20g-steel-200"]) is None


def test_a_table_that_names_no_guide_is_not_used_freehand(biased):
    assert Conditions(PlanSettings(site=biased), NO_ANATOMY, np.zeros(1), "freehand").learned is None


@pytest.mark.parametrize("change", [{"bias_mm": (9, 0)}, {"sd_mm": 8}])
def test_a_change_is_noticed_within_five_patients_and_widens_the_bands(change):
    def spread_mm(site):
        return rank(with_site(site)).spread95_mm

    usual = tracks(30, sd_mm=3)
    before, after = learned(usual), learned(usual, tracks(5, **{"sd_mm": 3, "seed": 1} | change))
    assert not before.learned[0].has_changed
    assert after.learned[0].patients_before_change == pytest.approx(30, abs=1)
    assert spread_mm(after) > 1.2 * spread_mm(before)
    assert "behaved differently" in after.learned[0].basis


def test_long_after_a_change_only_the_later_patients_count():
    (found,) = learned(tracks(30, bias_mm=(-4, 0), sd_mm=3), tracks(30, bias_mm=(4, 0), sd_mm=3, seed=1)).learned
    assert found.bias_mm == pytest.approx((4, 0), abs=1)
    assert found.change_doubt_mm < 1


def test_a_change_in_a_sites_own_needles_does_not_bring_back_an_older_table(biased):
    (since,) = learned(tracks(1), guide_kind="template").learned
    site = SiteModel((replace(since, patients_before_change=20), *biased.learned))
    assert plan_path(*PLAN, PlanSettings(site=site)).path_ras[-1] == pytest.approx([0, 0, 0], abs=0.5)


@pytest.mark.parametrize("reach_mm", [10, 40])
def test_shallow_needles_promise_nothing_of_the_tissue_beyond_them(reach_mm):
    site = learned([replace(e, points_mm=e.points_mm[: reach_mm // 10 + 1]) for e in tracks(20, sd_mm=1)])
    settings = PlanSettings(site=site)
    deep, seen = plan_path(*PLAN, settings), plan_path(NO_ANATOMY, (0, 0, -reach_mm), (0, 0, 0), settings)
    turned_mm = math.hypot(1, math.radians(3) * (100 - reach_mm))
    assert deep.median_miss_mm == pytest.approx(math.sqrt(math.log(4)) * turned_mm, rel=0.2)
    assert site.learned[0].median_miss_mm == pytest.approx(deep.median_miss_mm, rel=0.1)
    assert seen.median_miss_mm < 1
    tips_ras = Belief(with_site(site)).ends_ras(PLACED.line("E,-2"), 120)
    hole_mm = np.median(np.linalg.norm(tips_ras - TARGET.centre_ras, axis=1))
    assert hole_mm == pytest.approx(
        plan_path(NO_ANATOMY, (10, 5, 35), TARGET.centre_ras, settings).median_miss_mm, 0.05
    )


def zeroed(table):
    return [replace(track, points_mm=track.points_mm - track.points_mm[0]) for track in table]


def test_tracks_that_were_shifted_to_start_at_zero_do_not_teach_that_the_entry_is_exact():
    table = tracks(20, sd_mm=3.8)
    measured, shifted = learned(table).learned[0], learned(zeroed(table)).learned[0]
    assert measured.model.offset_mm < 0.5 and not measured.is_offset_assumed
    assert shifted.model.offset_mm == pytest.approx(EntryError().offset_sd_mm, rel=0.05)
    assert shifted.is_offset_assumed


def test_shifted_tracks_are_known_as_such_beside_a_patient_whose_tracks_were_not():
    (found,) = learned(zeroed(tracks(19, sd_mm=3.8)) + tracks(1, sd_mm=3.8, seed=1)).learned
    assert found.model.offset_mm == pytest.approx(EntryError().offset_sd_mm, rel=0.1)


@pytest.mark.parametrize("effects", [(-1.0, 1.0), (0.2, 0.7), (-0.5, -0.1), (0.4, 0.4), (-0.2, -0.2)])
def test_the_moments_of_the_bevel_s_effect_are_those_of_its_draws(effects):
    model = replace(ErrorModel.of_entry(EntryError()), bevel_effects=effects)
    drawn = model.draw_bevel_effects(100_000, np.random.default_rng(0))
    assert (model.mean_effect, model.mean_square_effect) == pytest.approx((drawn.mean(), np.mean(drawn**2)), abs=1e-6)


def test_calibrate_adds_no_offset_of_the_sites_to_tracks_that_start_at_zero():
    site = learned([replace(e, points_mm=e.points_mm + np.array([4, 0, 0])) for e in tracks(20, sd_mm=1)])
    result = calibrate(zeroed(tracks(1, sd_mm=0.3, seed=1, each=2)), 100, TrackModel(site=site))
    assert result.tip_mm == pytest.approx([0, 0], abs=1)


def test_one_needle_a_patient_teaches_nothing_of_what_repeats():
    (found,) = learned(tracks(20, sd_mm=2, each=1)).learned
    assert (found.is_used, found.shared, found.model.share_prior) == (True, None, PATIENT_SHARE_PRIOR)


@pytest.mark.parametrize("entry_ras", [(0, 100, 0), (100, 0, -20), (0, 0, 100)])
def test_a_guides_needles_say_nothing_of_another_approach(biased, entry_ras):
    plan = plan_path(NO_ANATOMY, entry_ras, (0, 0, 0), PlanSettings(site=biased))
    assert plan.miss95_mm == plan_path(NO_ANATOMY, entry_ras, (0, 0, 0)).miss95_mm
    assert "published errors" in plan.basis


def scanned_site(patients, offset_mm, gland=None, skins_mm=(5.0,), seed=0):
    """`offset_mm(rng, line, bevel_deg, skin_mm)` is where a needle is at 100 mm."""
    rng, logged = np.random.default_rng(seed), []
    for _ in range(patients):
        case, seen = replace(PATIENT, anatomy=gland, skin_mm=float(rng.choice(skins_mm))), []
        for _ in range(3):
            line, bevel_deg = PLACED.line(f"F,{rng.integers(-4, 5)}"), 90.0 * rng.integers(4)
            past_skin = (np.array([60.0, 100]) - case.skin_mm) / (100 - case.skin_mm)
            offsets = np.outer(past_skin, offset_mm(rng, line, bevel_deg, case.skin_mm)) + rng.normal(0, 0.5, (2, 2))
            seen.append(SeenNeedle(line.label, bevel_deg, line.exit_ras + np.column_stack([offsets, [60, 100]])))
        logged.append(logged_needles(case, seen))
    return learn_site(logged)


def centre_ras(case, hole, bevel_deg=None):
    line = PLACED.line(hole)
    tips_ras = Belief(case).ends_ras(line, 120, bevel_deg)
    return tips_ras.mean(axis=0) - line.point_ras(120), tips_ras.std(axis=0)[0]


def test_a_deflection_away_from_the_midline_is_learned():
    gland = anatomy(prostate=ball((0, 0, 130), 22))
    site = scanned_site(30, lambda rng, line, *_: rng.normal([0.25 * line.exit_ras[0], 0], 2), gland)
    case = replace(with_site(site), anatomy=gland)
    assert [centre_ras(case, hole)[0][0] for hole in ("F,-4", "F,0", "F,4")] == pytest.approx([5, 0, -5], abs=1)


def test_a_deflection_by_the_pelvic_floor_is_learned():
    crossed = anatomy(**{"pelvic floor": lambda x, y, z: (x > 2) & (abs(z - 78) < 6)})
    site = scanned_site(30, lambda rng, line, *_: rng.normal([0, 5 * (line.exit_ras[0] > 2)], 1.5), crossed)
    case = replace(with_site(site), anatomy=crossed)
    assert [centre_ras(case, hole)[0][1] for hole in ("F,-3", "F,3")] == pytest.approx([5, 0], abs=1.3)


@pytest.mark.parametrize("steer_mm", [0, 5])
def test_the_bevels_real_effect_is_learned(steer_mm):
    def offset_mm(rng, line, bevel_deg, skin_mm):
        angle = math.radians(bevel_deg)
        return steer_mm * np.array([-math.sin(angle), math.cos(angle)]) + rng.normal(0, 2, 2)

    case = with_site(scanned_site(30, offset_mm))
    assert centre_ras(case, "F,0", 0.0)[0][1] == pytest.approx(steer_mm, abs=0.5, rel=0.3)


def test_the_errors_growth_with_the_gap_to_the_skin_is_learned():
    site = scanned_site(60, lambda rng, _, __, skin_mm: rng.normal(0, 2 if skin_mm < 10 else 4, 2), skins_mm=(2, 40))
    near, far = (centre_ras(replace(with_site(site), skin_mm=mm), "F,0")[1] for mm in (2.0, 40.0))
    assert far / near == pytest.approx(2, rel=0.25)


def test_after_other_phantoms_one_real_track_gives_a_tight_region(real_data):
    table = read_tracks(real_data / "insertions/tracks.csv")
    for name, own in by_case(table).items():
        model = TrackModel(site=learned([track for track in table if track.case != name]))
        result = calibrate(own[:1], 100, model)
        assert result.tip95_mm < 4
        assert all(np.linalg.norm(track.points_mm[-1, :2] - result.tip_mm) < result.tip95_mm for track in own[1:])


def test_a_model_and_a_log_come_back_from_json(biased):
    assert SiteModel.from_json(json.loads(json.dumps(biased.to_json()))) == biased
    logged = logged_tracks(tracks(6, bias_mm=(4, 0)), "angled", NEEDLES["paper"])
    again = [LoggedPatient.from_json(json.loads(json.dumps(each.to_json()))) for each in logged]
    assert again[0].setup == logged[0].setup
    assert learn_site(again).learned[0].bias_mm == pytest.approx(learn_site(logged).learned[0].bias_mm, abs=0.02)


def test_a_stored_case_keeps_the_model_that_it_was_opened_with(tmp_path):
    stored = Path(__file__).parent / "stored_cases" / "version-1-site"
    (found,) = Procedure.open(shutil.copytree(stored, tmp_path / "case")).state.settings.site.learned
    assert (found.patients, found.is_used) == (40, True)
    assert found.model.steady_weights[:3].sum() == pytest.approx(1 - 5.1j, abs=0.1)


def test_a_case_logs_each_insertion_once_as_offsets_from_its_hole():
    case, planning = tiny.ready()
    tiny.add_target(case, planning)
    tiny.rank_straight(Rankings(case))
    for number, tip_ras in enumerate([(3, 0, 105), (3, 0, 112), (-4, 2, 112)], start=3):
        scan = tiny.add_needle(case, number)
        case.do(needles.mark_by_hand(case.state, scan, tiny.path_to(tip_ras)))
        case.do(needles.accept(case.state, scan))
    (patient,) = logged_case(case.state)
    assert patient.setup.guide_kind == "template"
    assert [each.path.offsets_mm[-1] for each in patient.needles] == pytest.approx([-3j, 2 + 4j])
    case.do(actions.Configure(case.state.settings.in_scenario("phantom")))
    assert logged_case(case.state) == []


def test_the_guidance_says_what_it_rests_on_and_why_a_needle_changed_it(biased):
    first = guide(with_site(biased), [TARGET])
    assert (first.basis, first.lesson) == ("The forecast rests on your last 40 patients.", "")
    wild = guide(replace(PATIENT, needles=(needle("E,-2", (-18, 0)),)), [TARGET])
    assert "one needle in this patient" in wild.basis
    assert "ended 17 mm from its forecast" in wild.lesson
    assert "mm left" in wild.lesson
    assert "scatter more, which lowers the chances" in wild.lesson
