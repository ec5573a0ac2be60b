"""A biopsy gun: where its notch lies once it is fired."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from needlekit.errors import InputError, check_range

GunKind = Literal["automatic", "semi-automatic"]


@dataclass(frozen=True)
class Gun:
    """An automatic gun shoots its stylet forward. A semi-automatic one's is pushed out by hand before it is fired."""

    throw_mm: float = 22.0
    """How far the stylet travels, by the spring or by hand."""
    dead_tip_mm: float = 5.0
    notch_mm: float = 17.0
    confirmed: bool = False
    """Whether the user has checked the kind and the lengths against the gun in hand."""
    kind: GunKind = "automatic"

    def __post_init__(self) -> None:
        if self.kind not in get_args(GunKind):
            raise InputError(f"A gun is automatic or semi-automatic, not {self.kind}.")
        check_range("The throw", self.throw_mm, 0, 50, "mm")
        check_range("The dead tip", self.dead_tip_mm, 0, 20, "mm")
        check_range("The notch", self.notch_mm, 2, 40, "mm")
        if 0 < self.throw_mm < self.notch_mm:
            raise InputError(f"A throw of {self.throw_mm:g} mm cannot uncover a notch of {self.notch_mm:g} mm.")

    @property
    def notch_from_tip_mm(self) -> tuple[float, float]:
        """Its near and far ends after firing, counted forward from where the tip was before."""
        far_mm = self.throw_mm - self.dead_tip_mm
        return far_mm - self.notch_mm, far_mm

    @property
    def notch_centre_mm(self) -> float:
        return sum(self.notch_from_tip_mm) / 2

    def as_scanned(self, stylet_out: bool) -> "Gun":
        """The gun as a scan shows it.

        If the stylet is already out, no throw is left, and the notch lies behind the tip.
        """
        return replace(self, throw_mm=0.0) if stylet_out else self
