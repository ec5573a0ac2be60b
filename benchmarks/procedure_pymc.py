"""The fast update against PyMC's posterior, for three needles with different holes and bevels.

    python benchmarks/procedure_pymc.py

The PyMC model has no grid, no particles and nothing integrated out: every needle's weights are sampled.
"""

import logging
import math
import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from needlekit.anatomy.segments import UNSEGMENTED
from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.deflection import exact
from needlekit.deflection.needle import Mechanics
from needlekit.planning.forecast.conditions import POINT_NOISE_MM
from needlekit.planning.forecast.error_model import IS_SCALED, shapes_mm
from needlekit.procedure.belief import Belief
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.template import PlacedTemplate, load_template

PLACED = PlacedTemplate(load_template(), np.eye(4))
SKIN_MM, DEPTHS_MM = 5, np.array([60, 100])
HOLES, BEVELS_DEG = ["E,-2", "F,-3", "D,0", "E,-3"], [0.0, 180.0, 0.0, 0.0]
"""Three needles that were seen, and the next."""
OFFSETS_MM = np.array([[[-2.5, 2.0], [-5.5, 5.5]], [[-1.5, -0.5], [-4.0, -2.5]], [[-3.5, 2.5], [-7.0, 6.5]]])
EXITS_MM = PLACED.exits_ras[[PLACED.template.index(hole) for hole in HOLES]]
CASE = Case(
    PLACED,
    skin_mm=SKIN_MM,
    needles=tuple(
        SeenNeedle(hole, bevel_deg, exit_mm + np.column_stack([offsets_mm, DEPTHS_MM]), np.zeros((3, 3)))
        for hole, bevel_deg, exit_mm, offsets_mm in zip(HOLES, BEVELS_DEG, EXITS_MM, OFFSETS_MM, strict=False)
    ),
)


def summary(tips_mm: Array, share: float, effect: float) -> dict[str, float]:
    centre = tips_mm.mean(axis=0)
    median_mm, radius95_mm = np.quantile(np.linalg.norm(tips_mm - centre, axis=1), [0.5, 0.95])
    return {
        "x_mm": centre[0],
        "y_mm": centre[1],
        "radius50_mm": median_mm,
        "radius95_mm": radius95_mm,
        "share": share,
        "bevel_effect": effect,
    }


def fast() -> dict[str, float]:
    belief, line = Belief(CASE), PLACED.line(HOLES[-1])
    tips_mm = (belief.ends_ras(line, line.length_mm + DEPTHS_MM[-1], BEVELS_DEG[-1]) - line.exit_ras)[:, :2]
    return summary(
        tips_mm, belief.posterior.mean_share, float(belief.posterior.weights.sum(axis=1).ravel() @ belief.bevel_effects)
    )


def by_pymc(draws: int) -> dict[str, float]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    # NUTS needs gradients, so the solver's answer is a polynomial in the modulus's normal score.
    scores, steps = np.linspace(-4.5, 4.5, 60), DEPTHS_MM[-1] - SKIN_MM
    moduli_kpa = CASE.settings.tissues[UNSEGMENTED].prior.modulus_kpa(scores)
    shape_mm = exact.insert(np.tile(moduli_kpa, (steps, 1)), steps, Mechanics(gap_mm=SKIN_MM)).shape_mm[0]
    powers = np.polyfit(scores, np.log(shape_mm[DEPTHS_MM - SKIN_MM - 1].T), 4)
    pushes = np.array([[-math.sin(angle), math.cos(angle)] for angle in np.radians(BEVELS_DEG)])
    apart_mm = np.linalg.norm(EXITS_MM[:, None] - EXITS_MM, axis=-1)
    likeness = np.linalg.cholesky(np.exp(-0.5 * (apart_mm / CASE.sharing.reach_mm) ** 2))
    model, shapes = CASE.conditions.model, shapes_mm(DEPTHS_MM - SKIN_MM)
    usual_sds = model.sds(CASE.conditions.passage(PLACED.line(HOLES[0]), DEPTHS_MM[-1]).beam_bend, SKIN_MM, math.nan)
    noise = POINT_NOISE_MM**2 * np.eye(2) + CASE.accuracy.artefact_across_mm**2
    with pm.Model():
        score, share = pm.Normal("score"), pm.Beta("share", *model.share_prior)
        effect = pm.Deterministic("effect", pt.maximum(pm.Uniform("steering", *model.bevel_effects), 0))
        scale = pm.Gamma("precision", model.degrees_of_freedom / 2, model.degrees_of_freedom / 2) ** -0.5
        shared, new = (pm.Normal(name, shape=(4, 8)) for name in ("shared", "new"))
        weights = (pt.sqrt(share) * (likeness @ shared) + pt.sqrt(1 - share) * new).reshape((8, 4))
        bending = effect * pt.exp(sum(row * score**power for power, row in enumerate(powers[::-1])))
        sds = usual_sds * scale ** IS_SCALED.astype(float)
        offsets = (weights * sds) @ shapes.T + pushes.reshape(8, 1) * bending
        misses = (offsets[:6] - OFFSETS_MM.transpose(0, 2, 1).reshape(6, 2)) @ np.linalg.cholesky(np.linalg.inv(noise))
        pm.Potential("seen", -0.5 * pt.sum(misses**2))
        pm.Deterministic("tip", offsets[6:, -1])
        trace = pm.sample(
            draws,
            tune=400,
            chains=2,
            cores=1,
            target_accept=0.9,
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        ).posterior
    return summary(trace["tip"].to_numpy().reshape(-1, 2), float(trace["share"].mean()), float(trace["effect"].mean()))


if __name__ == "__main__":
    answers = {}
    for name, method in (("fast update", fast), ("PyMC", lambda: by_pymc(4000))):
        started = time.perf_counter()
        answers[name] = method() | {"seconds": time.perf_counter() - started}
    print(
        columns(
            ["", *answers["PyMC"]], [[name, *(f"{v:.2f}" for v in each.values())] for name, each in answers.items()]
        )
    )
