"""What outlining gives back."""

from dataclasses import dataclass

from needlekit.anatomy.roles import Role
from needlekit.volume import Volume


@dataclass(frozen=True)
class Organ:
    """The properties of an outlined organ that are the same in every patient."""

    name: str
    role: Role
    label: int
    colour: tuple[float, float, float]
    error_mm: float
    """The standard deviation of the boundary's position. docs/outlines.md says where each comes from."""
    error_is_measured: bool
    """Whether `error_mm` was measured against experts' outlines. Otherwise it is assumed."""


ORGANS = (
    Organ("Peripheral zone", Role.PERIPHERAL_ZONE, 1, (0.45, 0.72, 0.50), 3.5, True),
    Organ("Transition zone", Role.TRANSITION_ZONE, 2, (0.30, 0.55, 0.75), 2.7, True),
    Organ("Urethra", Role.URETHRA, 3, (1.00, 0.85, 0.10), 3.6, False),
    Organ("Rectum", Role.RECTUM, 4, (0.65, 0.45, 0.60), 2.5, False),
    Organ("Bladder", Role.BLADDER, 5, (0.87, 0.70, 0.40), 2.5, False),
    Organ("Pubic bone", Role.BONE, 6, (0.95, 0.93, 0.85), 3.0, False),
    Organ("Pelvic floor", Role.PELVIC_FLOOR, 7, (0.75, 0.41, 0.35), 3.0, False),
)
LABELS = {organ.role: organ.label for organ in ORGANS}


@dataclass(frozen=True)
class OutlinedSegment(Organ):
    volume_cc: float
    runs_out_of_scan: bool


@dataclass(frozen=True, eq=False)
class Outlines:
    labels: Volume
    """On the scan's grid."""
    segments: tuple[OutlinedSegment, ...]
    """One for each organ that was found."""
    gland_cc: float
    """Both zones, and the urethra within them."""
    warnings: tuple[str, ...]
