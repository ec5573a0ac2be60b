import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_fast_update_agrees_with_pymcs_posterior():
    comparison = runpy.run_path(str(BENCHMARKS / "procedure_pymc.py"))
    fast, sampled = comparison["fast"](), comparison["by_pymc"](600)
    for name, tolerance in {"x_mm": 0.5, "y_mm": 0.5, "radius50_mm": 0.4, "share": 0.06, "bevel_effect": 0.08}.items():
        assert fast[name] == pytest.approx(sampled[name], abs=tolerance), name
    assert fast["radius95_mm"] == pytest.approx(sampled["radius95_mm"], rel=0.15)


def test_a_sites_model_agrees_with_pymcs_posterior(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    comparison = runpy.run_path(str(BENCHMARKS / "site_pymc.py"))
    fast, (means, sds) = comparison["fast"](), comparison["by_pymc"](300)
    for name in means:
        assert fast[name] == pytest.approx(means[name], abs=0.75 * sds[name]), name
