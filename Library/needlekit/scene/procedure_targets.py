"""The targets that a scene holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from needlekit.anatomy.roles import Role
from needlekit.anatomy.segments import Anatomy
from needlekit.planning.tissues import Tissues
from needlekit.procedure.targets import Target, segment_targets
from needlekit.scene.geometry import placed_indices, points_ras


@lru_cache(maxsize=1)
def _measured(_anatomy: Anatomy) -> dict[str, list[Target]]:
    return {}


def tissue_targets(anatomy: Anatomy, tissues: Tissues, kind: str) -> list[Target]:
    """Of the segments that are "lesion", or "prostate". Each is measured once, as every refresh asks for it."""
    known, roles = _measured(anatomy), {name: tissues.role(name) for name in anatomy.names}
    names = [name for name, role in roles.items() if (Role.PROSTATE if role.is_prostate else role) == kind]
    known.update({name: segment_targets(anatomy, name) for name in names if name not in known})
    return [target for name in names for target in known[name]]


def point_targets(points: Any) -> list[Target]:
    labels = (points.GetNthControlPointLabel(index) or "Target" for index in placed_indices(points))
    return [Target(label, point) for label, point in zip(labels, points_ras(points), strict=True)]


def distinctly_named(targets: Iterable[Target]) -> list[Target]:
    seen: Counter[str] = Counter()
    named = []
    for target in targets:
        seen[target.name] += 1
        named.append(target if seen[target.name] == 1 else replace(target, name=f"{target.name} ({seen[target.name]})"))
    return named
