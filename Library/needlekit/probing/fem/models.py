"""The two finite-element models: the paper's sheet, and a half-space with the nodule under the probe.

Each keeps one mesh, graded towards the probe, for all nodules. A nodule only changes the elements' stiffness, so
every solve starts from a neighbouring solution, and the mesh's error largely cancels in the ratio of forces.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import skfem
from numpy.typing import ArrayLike

from needlekit.arrays import Array
from needlekit.probing.fem import material
from needlekit.probing.fem.body import Body
from needlekit.probing.fem.contact import Equilibrium, Indenter, NoEquilibrium
from needlekit.probing.grids import BOX_MM, dent_size

STIFFENING = 0.05
"""Purely neo-Hookean tissue thins without limit under a frictionless probe pressed several radii deep."""


def graded(length: float, first: float, growth: float, widest: float = np.inf, even_to: float = 0.0) -> Array:
    """Positions from 0 to `length`. Beyond `even_to`, each step is `growth` longer than the last."""
    edges = [0.0]
    while edges[-1] < length:
        edges.append(edges[-1] + min(first + growth * max(edges[-1] - even_to, 0), widest))
    return np.array(edges) * length / edges[-1]


class IndentedBody:
    """A body with the probe pressed in, ready to be given nodules."""

    def __init__(self, indenter: Indenter, indentation: float, start: Array | None = None) -> None:
        self.indenter, self.body = indenter, indenter.body
        self.uniform = np.ones(len(self.body.elements))
        self.plain: Equilibrium = (
            indenter.press(indentation, self.uniform)
            if start is None
            else indenter.settle(indentation, self.uniform, start)
        )
        self._points, self._shares, self._cells = self.body.sample_points(3)
        # Eshelby's constraint factor in shear, for a disc in plane stress and for a sphere.
        self._constraint = 0.6 if self.body.kind == "plane stress" else 0.4

    def share(self, centre: ArrayLike, diameter: float) -> Array:
        """How much of each element the nodule fills. Its edge is blurred over a sample's cell, to vary smoothly."""
        arm = self._points - centre
        distance = np.sqrt(np.einsum("epi,epi->ep", arm, arm)) + 1e-12
        blur = np.linalg.norm(np.einsum("epi,epik->epk", arm, self._cells), axis=-1) / distance + 1e-12
        return (np.clip(0.5 + (diameter / 2 - distance) / blur, 0, 1) * self._shares).sum(1)

    def stiffness(self, share: Array, contrast: float) -> Array:
        return material.mixed_stiffness(share, contrast, self._constraint)

    def log_rise(self, share: Array, contrasts: Sequence[float]) -> Array:
        """The rise of log force at each contrast, lowest first. It is NaN once a solve does not converge."""
        rises, state, reached = np.full(len(contrasts), np.nan), self.plain, 1.0
        with suppress(NoEquilibrium):
            for index, contrast in enumerate(contrasts):
                state, reached = self._stiffen(share, state, reached, contrast), contrast
                rises[index] = np.log(state.force / self.plain.force)
        return rises

    def sensitivity(self) -> Array:
        """Each element's part in the force: the rise of log force with its stiffness, to first order."""
        deeper = self.indenter.settle(self.plain.indentation * 1.002, self.uniform, self.plain.displacement)
        work = deeper.energies - self.plain.energies
        return work / work.sum()

    def _stiffen(self, share: Array, state: Equilibrium, start: float, goal: float) -> Equilibrium:
        try:
            return self.indenter.settle(state.indentation, self.stiffness(share, goal), state.displacement, 1e-7)
        except NoEquilibrium:
            if goal / start < 1.7:
                raise
            halfway = float(np.sqrt(start * goal))
            return self._stiffen(share, self._stiffen(share, state, start, halfway), halfway, goal)


def sheet_body(probe_x_mm: float, fineness: float = 1.0) -> Body:
    """The paper's square, held along its far side, with x measured from the probe."""
    # The sheet slides under the probe, by up to 3 mm near a free side or beside a hard nodule.
    slide_mm = 2.7 * ((BOX_MM / 2 - probe_x_mm) / 18) ** 3
    steps = (0.3 / fineness, 0.3 / fineness, 2.8 / fineness, 2.7)
    left, right = graded(probe_x_mm + slide_mm, *steps), graded(BOX_MM - probe_x_mm - slide_mm, *steps)
    down = graded(BOX_MM, 0.3 / fineness, 0.16 / fineness, 3.2 / fineness)
    mesh = skfem.MeshQuad.init_tensor(slide_mm + np.concatenate([-left[:0:-1], right]), down)
    return Body(mesh, "plane stress", np.repeat(np.isclose(mesh.p[1], BOX_MM)[:, None], 2, axis=1))


def sheet(probe_x_mm: float, fineness: float = 1.0) -> IndentedBody:
    """The paper's model: a 2 mm probe pressed 8 mm."""
    return IndentedBody(Indenter(sheet_body(probe_x_mm, fineness), radius=1.0, penalty=40 / fineness), 8.0)


def half_space(indentation: float, fineness: float = 1.0, stiffening: float = STIFFENING) -> IndentedBody:
    """A probe of unit radius on the axis of a cylinder that is 100 times as large as the dent."""
    extent = 100 * dent_size(1.0, indentation)
    # The surface under a deep probe stretches several times over, so it starts finer.
    first = min(0.1 * np.sqrt(indentation), 0.1 / np.sqrt(indentation)) / fineness
    down = graded(extent, 0.05 * dent_size(1.0, indentation) / fineness, 0.2 / fineness)
    mesh = skfem.MeshQuad.init_tensor(graded(extent, first, 0.27 / fineness), down)
    far = np.isclose(mesh.p, extent).any(0)
    body = Body(mesh, "axisymmetric", np.stack([far | (mesh.p[0] == 0), far], 1), stiffening)
    return IndentedBody(Indenter(body, radius=1.0, penalty=(100 + 180 * indentation) / fineness), indentation)
