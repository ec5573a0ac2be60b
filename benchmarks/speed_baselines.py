"""What speed.py sets beside NeedleKit's times. A baseline that takes minutes is timed on a part, and scaled."""

import functools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from needlekit.biopsy.simulate import invent_men, true_chance
from needlekit.deflection import reference
from needlekit.deflection.needle import Mechanics
from needlekit.probing.analysis import Settings, analyse
from needlekit.probing.measurements import read_measurements

Facts = dict[str, Any]


def _seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


@functools.cache
def _pynite_s(depth_mm: int) -> float:
    reference.insert(np.full((2, 1), 30.0), 2, Mechanics())
    return _seconds(reference.insert, np.full((depth_mm, 1), 30.0), depth_mm, Mechanics())


def pynite(facts: Facts) -> str:
    one_s = _pynite_s(facts["depth_mm"])
    return f"PyNite: {one_s * facts['insertions'] / 3600:.1f} hours, from {one_s:.2f} for one insertion"


def pymc(facts: Facts) -> str:
    import procedure_pymc

    if len(facts["needles"]) != len(procedure_pymc.CASE.needles):
        return "PyMC's model is written for 3"
    return f"PyMC, 2,000 draws, with no ranking: {_seconds(procedure_pymc.by_pymc, 1000):.1f}"


@functools.cache
def _swin_tile_s() -> float:
    from localization_speed import paper_tile_seconds

    return paper_tile_seconds()


def swin(facts: Facts) -> str:
    tiles = math.prod(math.ceil(size / 96) for size in facts["shape"])
    return f"The paper's Swin UNETR: {tiles * _swin_tile_s():.0f}, from one of {tiles} tiles"


def boosted_trees(facts: Facts) -> str:
    import xgboost

    rng = np.random.default_rng(8)
    men = invent_men(facts["men"], rng)
    outcome = rng.random(1000) < true_chance(men[:1000], 1.0)
    trees = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(men[:1000], outcome), 40)
    seconds = _seconds(trees.predict, xgboost.DMatrix(men), pred_contribs=True)
    return f"XGBoost, 40 default trees with SHAP values, and no files: {seconds:.2f}"


def papers_probing(facts: Facts) -> str:
    runs_s = [_seconds(analyse, read_measurements(Path(facts["forces"])), Settings("paper")) for _ in range(2)]
    return f"The paper's method: {runs_s[-1]:.2f}"


BASELINES = {
    "deflect": pynite,
    "plan": pynite,
    "learn": pymc,
    "localize": swin,
    "score": boosted_trees,
    "probe": papers_probing,
}
