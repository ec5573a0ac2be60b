"""A site's model against PyMC's posterior, for 24 simulated patients.

    python benchmarks/site_pymc.py

The PyMC model samples the site's parameters and each patient's scale and shared error. It has no grid and no search for
a best value. Where NeedleKit weighs several sizes of bias, it has the usual one.
"""

import logging
import math
import time
from dataclasses import replace
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from simulated_sites import GUN, PLACED, Patient, Site

from needlekit.cli.output import columns
from needlekit.planning.forecast.defaults import patient_errors
from needlekit.planning.forecast.error_model import IS_SCALED, EntryError, shapes_mm
from needlekit.procedure.case import Case
from needlekit.site import fitting
from needlekit.site.learning import learn_site
from needlekit.site.needle_log import LoggedPatient, logged_needles

PATIENTS, NEEDLES, SKIN_MM = 24, 3, 10.0
DEFAULT = patient_errors(EntryError(), "template")
AT_100_MM = shapes_mm(np.array(100.0))


@cache
def patients() -> list[LoggedPatient]:
    """All go through one hole, with the bevel's side not noted."""
    logged, case = [], Case(PLACED, gun=GUN, skin_mm=SKIN_MM)
    for number in range(PATIENTS):
        patient = Patient([3, number], Site(0.5, 4 - 2j))
        patient.skin_mm = SKIN_MM
        seen = [patient.insert(each, PLACED.line("E,0"), 125, 90.0 * (number % 4)).needle for each in range(NEEDLES)]
        logged.append(logged_needles(case, [replace(each, bevel_deg=None) for each in seen]))
    return logged


def beam_bend() -> float:
    return float(np.mean([needle.path.passage.beam_bend for patient in patients() for needle in patient.needles]))


def fast() -> dict[str, float]:
    (learned,) = learn_site(patients()).learned
    spread_mm = math.hypot(*learned.model.sds(beam_bend(), SKIN_MM, math.nan) * AT_100_MM)
    assert learned.shared is not None
    return {"share": learned.shared, "x_mm": learned.bias_mm[0], "y_mm": learned.bias_mm[1], "spread_mm": spread_mm}


def by_pymc(draws: int) -> tuple[dict[str, float], dict[str, float]]:
    """The posterior's means and standard deviations."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    needles = [needle for patient in patients() for needle in patient.needles]
    owners = np.repeat(np.arange(PATIENTS), NEEDLES)
    shapes = np.array([shapes_mm(needle.path.distances_mm - SKIN_MM) for needle in needles])
    offsets_mm = np.array([[-each.path.offsets_mm.imag, each.path.offsets_mm.real] for each in needles])
    path = needles[0].path
    noise = path.noise_mm**2 * np.eye(2) + path.own_shapes_mm @ path.own_shapes_mm.T
    any_way = np.array([each.bending_mm.real.T @ each.bending_mm.real / len(each.bending_mm) / 2 for each in needles])
    with pm.Model():
        root = np.linalg.cholesky(fitting.PRIOR_COVARIANCE)
        site = fitting.PRIOR_MEANS + root @ pm.Normal("site", shape=len(root))
        share, freedom = pm.Deterministic("share", pm.math.sigmoid(site[fitting.SHARE])), pt.exp(site[fitting.TAILS])
        usual_sds = pt.exp(site[:4]) * DEFAULT.sds(beam_bend(), SKIN_MM, math.nan)
        pm.Deterministic("spread_mm", pt.sqrt(pt.sum((usual_sds * AT_100_MM) ** 2)))
        bias_mm = pm.Normal("bias", shape=(2, 3)) * fitting.STEADY_SDS_MM[:3]
        pm.Deterministic("x_mm", bias_mm[0].sum())
        pm.Deterministic("y_mm", bias_mm[1].sum())
        scales = pm.Gamma("precision", freedom / 2, freedom / 2, shape=PATIENTS) ** -0.5
        sized = shapes * (usual_sds * scales[:, None] ** IS_SCALED.astype(float))[owners, None]
        shared = pt.sqrt(share) * pm.Normal("shared", shape=(PATIENTS, 2, 4))[owners]
        means = (sized[:, None] * shared[:, :, None]).sum(axis=-1)
        means += ((shapes[..., :3] / [1, 100, 100])[:, None] * bias_mm[:, None]).sum(axis=-1)
        new = (1 - share) * (sized[:, None] * sized[:, :, None]).sum(axis=-1)
        covariance = new + noise + pt.maximum(site[fitting.BEVEL], 0) ** 2 * any_way
        # Each needle has two points, so its covariance is inverted by hand.
        first, both, second = (covariance[:, i, j, None] for i, j in ((0, 0), (0, 1), (1, 1)))
        shaft, tip = ((offsets_mm - means)[..., point] for point in (0, 1))
        determinant = first * second - both**2
        squares = (second * shaft**2 - 2 * both * shaft * tip + first * tip**2) / determinant
        pm.Potential("seen", -0.5 * pt.sum(squares + pt.log(determinant)))
        trace = pm.sample(
            draws, tune=400, chains=2, cores=1, random_seed=1, progressbar=False, compute_convergence_checks=False
        ).posterior
    names = ("share", "x_mm", "y_mm", "spread_mm")
    return {name: float(trace[name].mean()) for name in names}, {name: float(trace[name].std()) for name in names}


if __name__ == "__main__":
    patients()
    started = time.perf_counter()
    ours, between = fast(), time.perf_counter()
    means, sds = by_pymc(2000)
    rows = [
        ["NeedleKit", *(f"{ours[name]:.2f}" for name in means), f"{between - started:.1f}"],
        ["PyMC", *(f"{means[name]:.2f} ± {sds[name]:.2f}" for name in means), f"{time.perf_counter() - between:.0f}"],
    ]
    print(columns(["", *means, "seconds"], rows))
