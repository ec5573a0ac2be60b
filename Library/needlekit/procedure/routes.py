"""Carries what was drawn on one scan to another, through approved registrations alone."""

import math
from dataclasses import replace

import numpy as np

from needlekit.anatomy.lesions import Lesion
from needlekit.anatomy.segments import Anatomy, LabelLayer
from needlekit.arrays import Array, transform_points
from needlekit.planning.tissues import Tissues
from needlekit.procedure.case import after_gland_motion, moved_anatomy
from needlekit.procedure.state import Link
from needlekit.procedure.targets import Target, lesion_target
from needlekit.registration.warp import Warp
from needlekit.reuse import reusing
from needlekit.volume import Volume

Route = tuple[tuple[Link, bool], ...]
"""Each link, and whether it is taken forward."""


def find_route(links: tuple[Link, ...], source: str, destination: str) -> Route | None:
    routes: dict[str, Route] = {source: ()}
    reached = [source]
    for scan_id in reached:
        for link in (each for each in links if each.is_approved and scan_id in (each.source, each.destination)):
            is_forward = link.source == scan_id
            if (other := link.destination if is_forward else link.source) not in routes:
                routes[other] = (*routes[scan_id], (link, is_forward))
                reached.append(other)
    return routes.get(destination)


def moving_links(route: Route | None) -> Route | None:
    """A link that moves nothing is left out, so that what was measured before it need not be measured again."""
    return route and tuple(step for step in route if step[0].is_warp or not np.array_equal(_matrix(*step), np.eye(4)))


def _matrix(link: Link, is_forward: bool) -> Array:
    matrix = link.motion.rigid if isinstance(link.motion, Warp) else np.asarray(link.motion)
    return matrix if is_forward else np.linalg.inv(matrix)


def rigid_motion(route: Route) -> Array:
    motion = np.eye(4)
    for link, is_forward in route:
        motion = _matrix(link, is_forward) @ motion
    return motion


def carry_points(route: Route, points_ras: Array) -> Array:
    for link, is_forward in route:
        if isinstance(link.motion, Warp):
            points_ras = (link.motion.carry if is_forward else link.motion.carry_back)(points_ras)
        else:
            points_ras = transform_points(_matrix(link, is_forward), points_ras)
    return points_ras


@reusing(256)
def carry_target(route: Route, target: Target) -> Target:
    """With the error that each registration adds."""
    for link, is_forward in route:
        matrix, error_mm = _matrix(link, is_forward), link.error_mm
        moved = replace(
            target,
            centre_ras=carry_points(((link, is_forward),), target.centre_ras),
            shape=target.shape and moved_anatomy(target.shape, matrix),
            outline_mm=None if target.outline_mm is None else target.outline_mm @ matrix[:3, :3].T,
        )
        if isinstance(link.motion, Warp):
            error_mm = link.motion.error_sd_mm((target if is_forward else moved).centre_ras)
            if target.shape and is_forward and (layers := _warped_layers(link.motion, target.shape)):
                warped = lesion_target(Lesion(target.name, Anatomy(layers)))
                moved = replace(moved, centre_ras=warped.centre_ras, shape=warped.shape, outline_mm=warped.outline_mm)
        target = replace(moved, error_mm=math.hypot(target.error_mm, error_mm))
    return target


def carry_anatomy(route: Route, anatomy: Anatomy, tissues: Tissues) -> Anatomy:
    """Within a visit the registrations follow the gland, and the pelvis stays. Between visits all is carried."""
    gland_motion = np.eye(4)
    for link, is_forward in route:
        if not isinstance(link.motion, Warp):
            gland_motion = _matrix(link, is_forward) @ gland_motion
            continue
        anatomy, gland_motion = moved_anatomy(anatomy, gland_motion), np.eye(4)
        if is_forward:
            anatomy = Anatomy(_warped_layers(link.motion, anatomy))
        else:
            anatomy = moved_anatomy(anatomy, _matrix(link, is_forward))
    return after_gland_motion(anatomy, gland_motion, tissues)


def carry_scans(motion: Array | Warp, scans: list[Volume]) -> list[Volume]:
    return [motion.resample(e) if isinstance(motion, Warp) else Volume(e.voxels, motion @ e.ijk_to_ras) for e in scans]


def _warped_layers(warp: Warp, anatomy: Anatomy) -> list[LabelLayer]:
    layers = [
        replace(
            LabelLayer.of(_warped(warp, layer.labels.voxels, layer.labels.ijk_to_ras.tobytes()), layer.names),
            error_mm=layer.error_mm,
            grid=None,
        )
        for layer in anatomy.layers
    ]
    return [layer for layer in layers if layer.names]


@reusing(16)
def _warped(warp: Warp, voxels: Array, ijk_to_ras: bytes) -> Volume:
    """It takes a moment, and is wanted again for every needle scan."""
    return warp.resample(Volume(voxels, np.frombuffer(ijk_to_ras).reshape(4, 4)), labels=True)
