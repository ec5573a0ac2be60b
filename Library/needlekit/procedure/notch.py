"""Whether the notch of a fired gun holds some of the lesion, and what else the needle touches."""

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array
from needlekit.planning.simulation import first_contacts
from needlekit.procedure.case import Case
from needlekit.procedure.gun import Gun

LEAST_CORE_MM = 1


class Cores:
    """The lesion that each of many needles would cut, for any depth of firing."""

    def __init__(self, inside: Array, first_depth_mm: float, gun: Gun, depth_errors_mm: Array) -> None:
        """`inside` is [step, sample], in steps of 1 mm. Each needle is fired its own error deeper than intended."""
        self._so_far = np.zeros((len(inside) + 1, inside.shape[1]), np.int16)
        for step, row in enumerate(inside):
            np.add(self._so_far[step], row, out=self._so_far[step + 1])
        self._ends = np.floor(np.array(gun.notch_from_tip_mm)[:, None] + depth_errors_mm - first_depth_mm + 1)
        self._ends = self._ends.astype(np.int32)

    def lengths_mm(self, depths_mm: Array) -> Array:
        """[depth, sample], for whole millimetres."""
        steps = np.clip(self._ends[:, None] + depths_mm.astype(np.int32)[:, None], 0, len(self._so_far) - 1)
        near, far = self._so_far.take(steps * self._so_far.shape[1] + np.arange(steps.shape[-1], dtype=np.int32))
        return far - near


def merit(lengths_mm: Array) -> Array:
    """The chance of a hit, with the core's length to choose between near equals."""
    return np.mean(lengths_mm >= LEAST_CORE_MM, axis=-1) + 0.01 * lengths_mm.mean(axis=-1)


def contact_depths_mm(case: Case, needles: Bundle, structures: dict[str, list[str]]) -> dict[str, Array]:
    """For each structure that is segmented, where each needle first touches it: infinity for never."""
    if case.anatomy is None:
        return {}
    contacts = first_contacts(case.anatomy, needles, structures, case.settings.mechanics.needle.diameter_mm / 2)
    return {name: np.append(needles.depths_mm, np.inf)[steps] for name, steps in contacts.items()}


def touch_chances(case: Case, contacts: dict[str, Array], fired_depths_mm: Array) -> dict[str, float | None]:
    """Over the whole fired length. None is not assessed."""
    stops_mm = np.minimum(fired_depths_mm, contacts.get("Bone", np.inf))
    return {name: float(np.mean(contacts[name] <= stops_mm)) if name in contacts else None for name in case.structures}
