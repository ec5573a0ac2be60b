"""Learns a site's model from its needle log, and checks it on patients who were left out."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from needlekit.arrays import Array, Progress, no_progress
from needlekit.planning.forecast.defaults import patient_errors
from needlekit.planning.forecast.error_model import (
    SHAPE_LENGTH_MM,
    EntryError,
    ErrorModel,
    Passage,
    Sharing,
    even_normals,
    right_and_anterior,
)
from needlekit.planning.forecast.posterior import Posterior
from needlekit.planning.site_model import LearnedError, Setup, SiteModel
from needlekit.site.changes import RECENT, find_change
from needlekit.site.fitting import SiteFit, fit_errors, forecast_model
from needlekit.site.likelihood import PatientRows
from needlekit.site.needle_log import LoggedNeedle, LoggedPatient

MAX_PATIENTS = 200
"""For each guide and needle, only this many of the latest patients are used."""
MAX_NEEDLES = 8
"""For each patient, only this many of the first needles are used."""
FOLDS, FOLDS_OF_MANY, MANY = 4, 2, 60
NOTICED_CHANCE = 0.5
"""Once a change is this likely, the patients before it are set aside."""
CHANGED_DOUBT_MM = 5.0
"""Added to the spread just after a change. It fades over the next patients."""
DRAWS = 4096
REACH_QUANTILE = 0.9
"""The site's needles count as reaching this quantile of their depths. One deep needle says little about the rest."""
MIN_WITH_SECOND_NEEDLE = 2
"""The share that repeats is learned only if this many patients had a second needle."""


def learn_site(patients: Sequence[LoggedPatient], progress: Progress = no_progress) -> SiteModel:
    """A model for each guide and needle. The patients must be in order of time."""
    setups, learned = list(dict.fromkeys(patient.setup for patient in reversed(patients))), []
    for index, setup in enumerate(setups):
        progress(index / len(setups), "Learning from the site's needles")
        default = patient_errors(EntryError(), setup.guide_kind)
        own = [patient for patient in patients if patient.setup == setup]
        believed = [(_believable(patient, default), len(patient.needles)) for patient in own]
        if kept := [patient for patient, _ in believed if patient.needles][-MAX_PATIENTS:]:
            first = [replace(patient, needles=patient.needles[:MAX_NEEDLES]) for patient in kept]
            unbelieved = sum(count - len(patient.needles) for patient, count in believed)
            learned.append(replace(_learn(setup, first, default), unbelieved_needles=unbelieved))
    return SiteModel(tuple(learned))


def _believable(patient: LoggedPatient, default: ErrorModel) -> LoggedPatient:
    """The patient without any needle whose path is implausible, such as one that was recorded in the wrong hole."""
    needles = (each for each in patient.needles if each.path.is_believable(default, each.skin_mm, 0 * each.bending_mm))
    return replace(patient, needles=tuple(needles))


def _learn(setup: Setup, patients: list[LoggedPatient], default: ErrorModel) -> LearnedError:
    cohort, set_aside = PatientRows.of(patients), 0
    while True:
        needles = [needle for patient in patients[set_aside:] for needle in patient.needles]
        fit = fit_errors(cohort, SiteFit.at_prior(_centred(default, needles)))
        change = find_change(cohort.evidence(fit.model, fit.share), fit.model)
        if change.chance < NOTICED_CHANCE:
            break
        cohort, set_aside = cohort.part(np.arange(change.first_after, len(cohort))), set_aside + change.first_after
    tips = np.array([e.path.passage.steady_shapes(e.path.distances_mm[-1:], e.skin_mm)[0] for e in needles])
    model = _with_unseen(forecast_model(fit, cohort, tips), needles, default)
    shows_share = sum(len(patient.needles) > 1 for patient in patients[set_aside:]) >= MIN_WITH_SECOND_NEEDLE
    settling_mm = CHANGED_DOUBT_MM * math.sqrt(max(1 - len(cohort) / RECENT, 0)) if set_aside else 0.0
    bias_mm, median_miss_mm = _at_100_mm(replace(fit.model, reach_mm=model.reach_mm), needles)
    return LearnedError(
        setup,
        patients=len(cohort),
        needles=len(needles),
        model=model if shows_share else replace(model, share_prior=default.share_prior),
        left_out_gain=_left_out_gain(patients[set_aside:], cohort, fit, default, tips),
        shared=fit.share if shows_share else None,
        bias_mm=right_and_anterior(bias_mm),
        median_miss_mm=median_miss_mm,
        patients_before_change=set_aside,
        change_doubt_mm=math.hypot(change.doubt_mm, settling_mm),
        is_offset_assumed=any(needle.is_zeroed for needle in needles),
    )


def _with_unseen(model: ErrorModel, needles: list[LoggedNeedle], default: ErrorModel) -> ErrorModel:
    """Add what the needles could not show: the offset of tracks that start at zero, and the error at greater depths."""
    depths_mm = [needle.path.distances_mm[-1] - needle.skin_mm for needle in needles]
    unseen_offset_mm = default.offset_mm * math.sqrt(np.mean([needle.is_zeroed for needle in needles]))
    reach_mm = max(float(np.quantile(depths_mm, REACH_QUANTILE)), 1.0)
    return replace(model, offset_mm=math.hypot(model.offset_mm, unseen_offset_mm), reach_mm=reach_mm)


def _centred(default: ErrorModel, needles: list[LoggedNeedle]) -> ErrorModel:
    """The default errors, with the site's mean gap and mean length of pelvic floor as the usual ones."""
    floors_mm = [each.path.passage.floor_mm for each in needles if each.path.passage.floor_mm is not None]
    usual_gap_mm = float(np.mean([needle.skin_mm for needle in needles]))
    return replace(default, usual_gap_mm=usual_gap_mm, usual_floor_mm=float(np.mean(floors_mm or [0])))


def _left_out_gain(
    patients: list[LoggedPatient], cohort: PatientRows, whole: SiteFit, default: ErrorModel, tips: Array
) -> float | None:
    """By cross-validation, how much higher a patient's log likelihood is under the site's model than the default.

    Only the tips are scored, since they decide a hit. To save time, each fold's fit starts from the whole fit.
    """
    if (count := len(patients)) < 2:
        return None
    scored = PatientRows.of([replace(each, needles=tuple(map(_tip_alone, each.needles))) for each in patients])
    folds, gain = min(count, FOLDS if count < MANY else FOLDS_OF_MANY), -scored.forecast_scores(default).sum()
    for fold in range(folds):
        is_left_out = np.arange(count) % folds == fold
        others = cohort.part(np.flatnonzero(~is_left_out))
        model = forecast_model(fit_errors(others, whole), others, tips)
        gain += scored.part(np.flatnonzero(is_left_out)).forecast_scores(model).sum()
    return float(gain / count)


def _tip_alone(needle: LoggedNeedle) -> LoggedNeedle:
    path = needle.path
    tip = {name: getattr(path, name)[-1:] for name in ("distances_mm", "offsets_mm", "own_shapes_mm")}
    return replace(needle, path=replace(path, **tip), bending_mm=needle.bending_mm[:, -1:])


def _at_100_mm(model: ErrorModel, needles: list[LoggedNeedle]) -> tuple[complex, float]:
    """The steady deflection and a straight aim's median miss, averaged over the lines that the site's needles took."""
    skin_mm = model.usual_gap_mm
    distances_mm = np.array([skin_mm + SHAPE_LENGTH_MM])
    steady_mm = np.concatenate([model.steady_mm(each.path.passage, distances_mm, skin_mm) for each in needles])
    beam_bends = np.array([each.path.passage.beam_bend for each in needles])
    pose_sds = np.sqrt(np.mean([each.pose_sds**2 for each in needles], axis=0))
    posterior = Posterior(model, Sharing(0.0), np.array([skin_mm]), pose_sds)
    draws = posterior.draws(DRAWS, np.zeros(3), Passage(float(beam_bends.mean()), end_mm=distances_mm[0]))
    bevel_variance = model.mean_square_effect * np.mean((SHAPE_LENGTH_MM * beam_bends) ** 2) / 2
    sds_mm = np.sqrt(draws.moments_mm(distances_mm[0])[1] + bevel_variance)
    misses_mm = np.resize(steady_mm, DRAWS) + sds_mm * even_normals(DRAWS, 1)[:, 0]
    return complex(steady_mm.mean()), float(np.median(np.abs(misses_mm)))
