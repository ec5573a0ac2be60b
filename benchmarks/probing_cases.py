"""The probing benchmark's test cases. Each is solved afresh at every probe position, never read from a table."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import skfem
from scipy.interpolate import CubicSpline

from needlekit.arrays import Array
from needlekit.probing import grids
from needlekit.probing.fem import models
from needlekit.probing.fem.body import Body
from needlekit.probing.fem.checkpoints import remembered
from needlekit.probing.fem.contact import Indenter
from needlekit.probing.sharpness import PAPER_CONTRAST, PAPER_PROBES_MM, random_nodules

FINENESS = 1.15
"""Another mesh than the table's, so that the table's own errors count against it."""

PAPER = random_nodules(400, np.random.default_rng(1))

_random = np.random.default_rng(2)
ANY_CONTRAST = _random.uniform((-13, 0, 2, 6, 0), (13, 0, 14, 24, 0), (60, 5))
ANY_CONTRAST[:, 4] = 1 + np.exp(_random.uniform(np.log(0.5), np.log(30), 60))

# After the paper's Figure 7, which gives no sizes.
SEVERAL = {
    "coalesced": np.array([[-4.0, 0, 5, 10, PAPER_CONTRAST], [4.5, 0, 6, 9, PAPER_CONTRAST]]),
    "far apart": np.array([[-11.0, 0, 4, 10, PAPER_CONTRAST], [11.0, 0, 6, 12, PAPER_CONTRAST]]),
    "one above the other": np.array([[0.0, 0, 4, 8, PAPER_CONTRAST], [1.0, 0, 16, 12, PAPER_CONTRAST]]),
}


@cache
def _model(from_middle_mm: float) -> models.IndentedBody:
    return models.sheet(grids.BOX_MM / 2 - from_middle_mm, FINENESS)


def _forces_at(probe_mm: float, cases: list[Array]) -> Array:
    """The model's probe is left of the middle, so for one on the right the nodules are mirrored."""
    model, mirror = _model(abs(probe_mm)), -1 if probe_mm > 0 else 1
    forces = []
    for nodules in cases:
        shares = [model.share((mirror * (x - probe_mm), top + size / 2), size) for x, _, top, size, _ in nodules]
        rise = model.log_rise(np.minimum(sum(shares), 1), [nodules[0, 4]])[0] if shares else 0.0
        forces.append(model.plain.force * np.exp(rise))
    return np.array(forces)


def solved(name: str, checkpoints: Path | None) -> Array:
    """A row of forces for each case of a set."""
    cases = {
        "paper": list(PAPER[:, None]),
        "any-contrast": list(ANY_CONTRAST[:, None]),
        "several": list(SEVERAL.values()),
        "none": [np.zeros((0, 5))],
    }[name]
    columns = [remembered(checkpoints, f"{name}-{x:g}", partial(_forces_at, x, cases)) for x in PAPER_PROBES_MM]
    return np.column_stack(columns)


def revolve(flat: models.IndentedBody, sectors: int) -> models.IndentedBody:
    """Half of the axisymmetric model as a full 3D one, with its narrowest sectors towards +x, where the nodule goes."""
    share = np.linspace(0, 1, sectors + 1)
    angles = np.pi * (0.45 * share + 0.55 * share**2.5)
    nodes = flat.body.nodes
    order = np.lexsort((nodes[:, 1], nodes[:, 0]))
    counts = (len(np.unique(nodes[:, 0])), len(np.unique(nodes[:, 1])), sectors + 1)
    # The sectors share their nodes on the axis.
    distinct = ((nodes[order, :1] > 0) | (angles == 0)).ravel()

    def turned(vectors: Array) -> Array:
        radial, depth = vectors[order, :1], vectors[order, 1:]
        parts = np.broadcast_arrays(radial * np.cos(angles), radial * np.sin(angles), depth)
        return np.stack(parts, -1).reshape(-1, 3)[distinct]

    indices = skfem.MeshHex.init_tensor(*(np.arange(count, dtype=float) for count in counts))
    numbers = (np.cumsum(distinct) - 1)[np.ravel_multi_index(tuple(indices.p.astype(int)), counts)]
    mesh = skfem.MeshHex(turned(nodes).T.copy(), numbers[indices.t])
    fixed = np.repeat(flat.body.fixed[order][:, [1, 1, 1]], sectors + 1, axis=0)[distinct]
    fixed[np.abs(mesh.p[1]) < 1e-9, 1] = True
    indenter = Indenter(Body(mesh, "solid", fixed, flat.body.stiffening), flat.indenter.radius, flat.indenter.penalty)
    return models.IndentedBody(indenter, flat.plain.indentation, turned(flat.plain.displacement))


@cache
def _solid(indentation_radii: float) -> models.IndentedBody:
    return revolve(models.half_space(indentation_radii, 0.8), sectors=8)


def solved_in_3d(
    probe_mm: float, indentation_mm: float, top: float, size: float, contrast: float, offsets: Array
) -> Array:
    """The rise of log force at each offset, from a full 3D solve."""
    radius_mm = probe_mm / 2
    model = _solid(indentation_mm / radius_mm)
    shares = (model.share(np.array([x, 0, top + size / 2]) / radius_mm, size / radius_mm) for x in offsets)
    return np.array([model.log_rise(share, [contrast])[0] for share in shares])


def spheres(checkpoints: Path | None) -> Iterator[tuple[tuple[float, float], Array, CubicSpline]]:
    """Random spheres under two probes: the probe, then depth, diameter and contrast, then log rise by offset."""
    random = np.random.default_rng(4)
    for probe, count, shallowest_mm in (((6.3, 2.0), 12, 1), ((2.0, 8.0), 4, 4)):
        for number, sphere in enumerate(random.uniform((shallowest_mm, 7, 1.8), (8, 20, 5), (count, 3))):
            top, size, contrast = sphere
            offsets_mm = np.sqrt((top + 2) * (top + 2 + size)) * np.array([0, 0.25, 0.5, 0.8, 1.2, 1.9])
            work = partial(solved_in_3d, *probe, top, size, contrast, offsets_mm)
            logs = np.log(remembered(checkpoints, f"sphere-{probe[0]}-{number}", work))
            # Further out, the rise falls as the fourth power of distance.
            far = np.array([1.5, 2.2, 3.3, 5, 8])
            yield (
                probe,
                sphere,
                CubicSpline(
                    np.r_[offsets_mm, far * offsets_mm[-1]],
                    np.r_[logs, logs[-1] - 4 * np.log(far)],
                    bc_type=("clamped", "natural"),
                ),
            )
