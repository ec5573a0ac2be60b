"""Fits the error model to the patients who had one kind of guide and needle.

The model has three levels. The site has the spreads, the share that repeats and the steady deflection. Each patient has
a scale and an error that all his needles share. Each needle has an error of its own.

The last two levels are integrated out. The site's spreads are set to their most probable values, and its steady
deflection to its posterior mean. Their priors are centred on the defaults.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import expit, softmax

from needlekit.arrays import Array
from needlekit.planning.forecast.error_model import STEADY_TERMS, ErrorModel
from needlekit.site.likelihood import PatientRows

OFFSET, SLOPE, BEND, WAVE, SHARE, TAILS, BEVEL, GAP, FLOOR = range(9)
"""The indices of the fitted parameters.

The first four are the logarithms of factors on the default spreads. Then come the logit of the share that repeats, the
logarithm of the scale's degrees of freedom, the bevel's effect, and how the spread grows with the gap to the skin and
with the length of pelvic floor.
"""
PRIOR_MEANS = np.array([0, 0, 0, 0, 0.3, math.log(8), 0.25, 0, 0])
IS_SIZE = np.arange(9) <= WAVE
PRIOR_COVARIANCE = np.diag(np.square([0.5, 0.4, 0.6, 0.8, 2.0, 0.7, 0.4, 0.08, 0.15])) + 0.4**2 * np.outer(
    *[IS_SIZE] * 2
)
PRIOR_PRECISION = np.linalg.inv(PRIOR_COVARIANCE)
STEADY_SDS_MM = np.array([1.2, 2.5, 1.2, 1.5, 1.5, 1.2, 1.2, 1.2, 1.2])
STEADY_SIZES = np.array([0.0, 1.0, 3.0])
SIZE_CHANCES = np.array([[0.3, 0.6, 0.1], [0.15, 0.75, 0.1], [0.45, 0.45, 0.1], [0.45, 0.45, 0.1]])
"""Each of `STEADY_TERMS` may be absent, usual or large, with these prior chances."""
SHARE_SPREAD, BEVEL_SPREAD = 0.4, 0.3
"""How much patients differ: in the logit of the share that repeats, and as a fraction of the bevel's effect."""
MAX_STEPS, CLOSE_ENOUGH = 40, 0.02
DERIVATIVE_STEP = 1e-4
"""The step for derivatives by finite differences."""


@dataclass(frozen=True, eq=False)
class SiteFit:
    default: ErrorModel
    """The default errors, with `usual_gap_mm` and `usual_floor_mm` set to the site's means."""
    parameters: Array
    steady: Array
    steady_covariance: Array

    @classmethod
    def at_prior(cls, default: ErrorModel) -> "SiteFit":
        return cls(default, PRIOR_MEANS, default.steady_weights, np.diag(STEADY_SDS_MM**2))

    @property
    def share(self) -> float:
        return float(expit(self.parameters[SHARE]))

    @property
    def model(self) -> ErrorModel:
        """The error model at these parameters. `forecast_model` adds their uncertainty."""
        default, values = self.default, self.parameters.tolist()
        offset, slope, bend, wave = np.exp(self.parameters[IS_SIZE]).tolist()
        # Kept above 0 smoothly, since the optimiser needs a gradient everywhere.
        effect = 0.02 * float(np.logaddexp(0, values[BEVEL] / 0.02))
        return replace(
            default,
            offset_mm=offset * default.offset_mm,
            slope=slope * default.slope,
            bend=bend * default.bend,
            stray=bend * default.stray,
            wave=wave * default.wave,
            degrees_of_freedom=math.exp(values[TAILS]),
            bevel_effects=(effect, effect),
            gap_growth=values[GAP],
            floor_growth=values[FLOOR],
            steady=tuple(zip(self.steady.real.tolist(), self.steady.imag.tolist(), strict=True)),
        )

    def log_likelihoods(self, patients: PatientRows, change: Array | float = 0.0) -> Array:
        moved = replace(self, parameters=self.parameters + change)
        return patients.log_likelihoods(moved.model, moved.share)

    def log_prior(self, change: Array | float = 0.0) -> float:
        apart = self.parameters + change - PRIOR_MEANS
        return float(-0.5 * apart @ PRIOR_PRECISION @ apart)


def fit_errors(patients: PatientRows, start: SiteFit) -> SiteFit:
    """Alternates between solving for the steady deflection and a quasi-Newton step in the other parameters."""
    fit, curvature, last = start, None, None
    for _ in range(MAX_STEPS):
        fit = with_steady(fit, patients)
        here = fit.log_likelihoods(patients)
        scores = (
            np.array([fit.log_likelihoods(patients, step) - here for step in DERIVATIVE_STEP * np.eye(9)])
            / DERIVATIVE_STEP
        )
        gradient = scores.sum(axis=1) - PRIOR_PRECISION @ (fit.parameters - PRIOR_MEANS)
        if curvature is None or last is None:
            centred = scores - scores.mean(axis=1, keepdims=True)
            curvature = PRIOR_PRECISION + centred @ centred.T
        else:
            curvature = _updated(curvature, last[0], last[1] - gradient)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < CLOSE_ENOUGH:
            break
        step /= max(np.abs(step).max(), 1)
        for _ in range(10):
            if fit.log_likelihoods(patients, step).sum() + fit.log_prior(step) > here.sum() + fit.log_prior():
                break
            step /= 3
        fit, last = replace(fit, parameters=fit.parameters + step), (step, gradient)
    return fit


def _updated(curvature: Array, step: Array, fall: Array) -> Array:
    """The BFGS update of the curvature. `fall` is how much the gradient fell over the `step`."""
    if step @ fall <= 1e-9:
        return curvature
    expected = curvature @ step
    return curvature + np.outer(fall, fall) / (step @ fall) - np.outer(expected, expected) / (step @ expected)


def with_steady(fit: SiteFit, patients: PatientRows) -> SiteFit:
    """The fit with its steady deflection solved for.

    Each term may be absent, usual or large, and all combinations are averaged by their evidence. So a term that the
    needles do not show stays near 0.
    """
    evidence = patients.evidence(fit.model, fit.share)
    information = evidence.information.sum(axis=0)
    pulls = evidence.pulls.sum(axis=0) + information @ fit.steady
    choices = np.array(list(product(range(len(STEADY_SIZES)), repeat=len(STEADY_TERMS))))
    counts = [terms.stop - terms.start for terms in STEADY_TERMS.values()]
    means, covariances, log_evidences = gaussian_update(
        information, pulls, np.repeat(STEADY_SIZES[choices], counts, axis=1) * STEADY_SDS_MM
    )
    chances = softmax(log_evidences + np.log(SIZE_CHANCES[np.arange(len(STEADY_TERMS)), choices]).sum(axis=1))
    mean = chances @ means
    apart = means - mean
    between = np.einsum("c,ca,cb->ab", chances, apart, apart.conj()).real / 2
    return replace(fit, steady=mean, steady_covariance=np.einsum("c,cab->ab", chances, covariances) + between)


def gaussian_update(information: Array, pulls: Array, prior_sds: Array) -> tuple[Array, Array, Array]:
    """The posterior mean, covariance and log evidence of complex weights whose prior is centred on 0.

    `pulls` is the gradient of the log likelihood at 0, and `information` its negative curvature. Leading axes
    broadcast.
    """
    outer = prior_sds[..., None] * prior_sds[..., None, :]
    precision = np.eye(prior_sds.shape[-1]) + information * outer
    covariance = np.linalg.inv(precision) * outer
    mean = (covariance @ pulls[..., None])[..., 0]
    return mean, covariance, 0.5 * np.sum(pulls.conj() * mean, axis=-1).real - np.linalg.slogdet(precision)[1]


def forecast_model(fit: SiteFit, patients: PatientRows, tips: Array) -> ErrorModel:
    """The error model for a new patient: the fit, widened by the uncertainty of its parameters.

    `tips` is [needle, term]: the steady shapes at the tips of the site's needles.
    """
    here = fit.log_likelihoods(patients).sum() + fit.log_prior()

    def variance(direction: Array) -> float:
        step = 0.05 * direction
        around = sum(fit.log_likelihoods(patients, each).sum() + fit.log_prior(each) for each in (step, -step))
        return float(1 / max((2 * here - around) / 0.05**2, direction @ PRIOR_PRECISION @ direction))

    model, axes = fit.model, np.eye(9)
    share_variance = variance(axes[SHARE]) + SHARE_SPREAD**2
    effect = model.bevel_effects[0]
    half_range = math.sqrt(3 * (variance(axes[BEVEL]) + (BEVEL_SPREAD * effect) ** 2))
    middle = float(fit.parameters[BEVEL])
    at_tips = np.einsum("na,ab,nb->", tips, fit.steady_covariance, tips) / np.sum(tips[:, 1] ** 2)
    return replace(
        model,
        degrees_of_freedom=1 / (1 / model.degrees_of_freedom + 2 * variance(IS_SIZE.astype(float))),
        share_prior=(1 / (1 - fit.share) / share_variance, 1 / fit.share / share_variance),
        bevel_effects=(middle - half_range, middle + half_range),
        doubt_mm=math.sqrt(at_tips),
    )
