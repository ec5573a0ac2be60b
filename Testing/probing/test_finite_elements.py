import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import skfem
from scipy.optimize import brentq
from skfem.models.elasticity import linear_elasticity

from needlekit.probing.fem import material, models
from needlekit.probing.fem.checkpoints import remembered
from needlekit.probing.fem.contact import Indenter
from needlekit.probing.forward import HalfSpace, Sheet

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
calculix = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "probing_calculix.py")))
revolve = runpy.run_path(str(BENCHMARKS / "probing_cases.py"))["revolve"]


def test_the_constants_follow_from_the_modulus_and_poissons_ratio():
    c1_kpa, d1_per_kpa = calculix.abaqus_constants(17)
    assert c1_kpa == pytest.approx(2.85, abs=0.005)
    # The paper prints 7067 kPa: the digits of the right figure in 1/GPa.
    assert 1e6 * d1_per_kpa == pytest.approx(7067, rel=0.002)
    assert 1e6 * calculix.abaqus_constants(42.5)[1] == pytest.approx(2827, rel=0.002)


@pytest.mark.parametrize(("along", "across"), [(1.0, 1.0), (0.4, 1.3), (2.5, 0.9)])
def test_the_sheet_takes_the_thickness_that_leaves_no_stress_across_it(along, across):
    def energy(thickness):
        volume = along * across * thickness
        first = along**2 + across**2 + thickness**2
        return (volume ** (-2 / 3) * first - 3) / 2 + material.bulk_over_shear() / 2 * (volume - 1) ** 2

    free = brentq(lambda thickness: energy(thickness + 1e-6) - energy(thickness - 1e-6), 0.2, 4)
    law = material.plane_stress(np.array([along**2 + across**2]), np.array([along * across]))
    assert law.w[0] == pytest.approx(energy(free), abs=1e-8)


@pytest.mark.parametrize("kind", ["plane stress", "axisymmetric", "solid"])
def test_forces_and_tangents_are_the_derivatives_of_the_energy(kind):
    flat = models.sheet_body(25, 0.3) if kind == "plane stress" else models.half_space(0.1, 0.3)
    body = flat if kind == "plane stress" else flat.body if kind == "axisymmetric" else revolve(flat, 3).body
    bent, way = (0.05 * body.nodes * np.sin(body.nodes[:, ::-1] / size + 1) for size in (30, 17))
    uniform, local = np.ones(len(body.elements)), way[body.elements].reshape(len(body.elements), -1)
    forces, tangents = body.linearise(body.strain(bent), uniform)
    ahead, behind = (body.strain(bent + step * way) for step in (1e-4, -1e-4))
    slope = (body.element_energies(ahead) - body.element_energies(behind)) / 2e-4
    assert (forces * local).sum(1) == pytest.approx(slope, rel=1e-4, abs=1e-7)
    change = (body.linearise(ahead, uniform)[0] - body.linearise(behind, uniform)[0]) / 2e-4
    assert np.einsum("eab,eb->ea", tangents, local) == pytest.approx(change, rel=1e-3, abs=1e-6)


def test_at_rest_the_sheet_is_as_stiff_as_scikit_fems_linear_one():
    body = models.sheet_body(25, 0.3)
    basis = skfem.Basis(body.mesh, skfem.ElementVector(skfem.ElementQuad1()), intorder=3)
    modulus, ratio = 2 * (1 + material.POISSON_RATIO), material.POISSON_RATIO
    stiffness = linear_elasticity(modulus * ratio / (1 - ratio**2), 1.0).assemble(basis)
    way = np.random.default_rng(0).normal(size=body.nodes.shape)
    local = way[body.elements].reshape(len(body.elements), -1)
    tangents = body.linearise(body.strain(0 * way), np.ones(len(local)))[1]
    assert np.einsum("ea,eab,eb", local, tangents, local) == pytest.approx(way.ravel() @ stiffness @ way.ravel())


def test_a_light_touch_gives_hertzs_force_more_closely_on_a_finer_mesh():
    exact = 8 / 3 / (1 - material.POISSON_RATIO) * 0.01**1.5
    coarse, fine = (abs(models.half_space(0.01, fineness).plain.force / exact - 1) for fineness in (0.7, 1.5))
    assert fine < min(0.025, coarse)


@pytest.mark.skipif(not calculix.is_installed(), reason="CalculiX (ccx) is not installed")
def test_calculix_finds_the_same_force_over_a_nodule():
    # CalculiX's elements are quadratic, so it needs fewer.
    model, coarse = (models.IndentedBody(Indenter(models.sheet_body(25, fine), 1.0, 80), 0.8) for fine in (1.3, 0.4))
    rise = model.log_rise(model.share((2, 7), 11), [2.5])[0]
    assert rise > 0.1
    theirs = calculix.sheet_force(coarse.body, coarse.stiffness(coarse.share((2, 7), 11), 2.5), 0.8)
    assert model.plain.force * np.exp(rise) == pytest.approx(theirs, rel=0.03)


@pytest.mark.parametrize(("probe_mm", "nodule"), [(-3.0, (1, 0, 5, 13, 2.5)), (14.0, (9, 0, 11, 17, 8))])
def test_the_2d_table_agrees_with_a_fresh_solve(probe_mm, nodule):
    x, _, top, size, contrast = nodule
    model = models.sheet(25 + probe_mm if probe_mm < 0 else 25 - probe_mm)
    offset_mm = (x - probe_mm) * -np.sign(probe_mm)
    fresh = model.log_rise(model.share((offset_mm, top + size / 2), size), [contrast])[0]
    assert Sheet(np.array([[probe_mm, 0]])).rise(np.array([nodule]))[0, 0] == pytest.approx(fresh, rel=0.04)


def test_the_3d_table_is_within_15_percent_of_a_full_3d_solve():
    radius_mm, offsets_mm = 2.5, np.array([0.0, 4.5])
    model = revolve(models.half_space(1.0, 0.6), sectors=6)
    shares = [model.share(np.array([x, 0, 3 + 5.5]) / radius_mm, 11 / radius_mm) for x in offsets_mm]
    full = np.expm1([model.log_rise(share, [4.0])[0] for share in shares])
    table = HalfSpace(np.column_stack([offsets_mm, (0, 0)]), 2 * radius_mm, radius_mm)
    assert np.expm1(table.rise(np.array([[0, 0, 3, 11, 4.0]]))[0]) == pytest.approx(full, abs=0.15 * full[0])


def test_a_resumed_run_does_not_solve_again(tmp_path):
    remembered(tmp_path, "case", lambda: np.arange(3))
    assert remembered(tmp_path, "case", lambda: np.zeros(3)).tolist() == [0, 1, 2]
