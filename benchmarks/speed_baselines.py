"""What speed.py sets beside NeedleKit's times. A baseline that takes minutes is timed on a part, and scaled."""

import functools
import math
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from speed_case_inputs import send_when_heard

from needlekit.biopsy.simulate import invent_men, true_chance
from needlekit.deflection import reference
from needlekit.deflection.needle import Mechanics
from needlekit.intake.addresses import LOOPBACK
from needlekit.probing.analysis import Settings, analyse
from needlekit.probing.measurements import read_measurements
from needlekit.volume import read_volume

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


def taps(facts: Facts) -> str:
    from outlines import run_peer

    if not (facts["taps"] and facts["is_usual"]):
        return "not run"
    return f"lavlab-taps, the gland alone: {run_peer(facts['taps'], read_volume(facts['scan']))[1]:.0f}"


def b_spline(facts: Facts) -> str:
    from registration import Pair, bspline_recipe

    gland_ras = facts["centre"] + np.array([[-25.0], [25.0]])
    pair = Pair("", read_volume(facts["earlier"]), read_volume(facts["planning"]), gland_ras, gland_ras)
    return f"SimpleITK's B-spline, given the gland's place: {_seconds(bspline_recipe, pair):.2f}"


def storescp(facts: Facts) -> str:
    options = ["--bind-address", LOOPBACK, "--output-directory", facts["out"] / "peer"]
    with subprocess.Popen([sys.executable, "-m", "pynetdicom", "storescp", str(facts["port"]), *options]) as server:
        try:
            started = send_when_heard(facts)
            seconds = time.perf_counter() - started
        finally:
            server.terminate()
    return f"pynetdicom's storescp, which only stores: {seconds:.2f}"


BASELINES = {
    "deflect": pynite,
    "plan": pynite,
    "learn": pymc,
    "localize": swin,
    "score": boosted_trees,
    "probe": papers_probing,
    "segment": taps,
    "register": b_spline,
    "receive": storescp,
}
