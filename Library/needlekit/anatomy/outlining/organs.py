"""What the network tells apart."""

from enum import IntEnum

from needlekit.anatomy.roles import Role


class Kind(IntEnum):
    """The network's first channels, of which each voxel is exactly one."""

    OTHER = 0
    PERIPHERAL_ZONE = 1
    TRANSITION_ZONE = 2
    RECTUM = 3
    BLADDER = 4
    BONE = 5
    PELVIC_FLOOR = 6
    FOREIGN = 7
    """Any voxel of a scan that is no pelvic T2."""

    @property
    def role(self) -> Role:
        return Role[self.name]


ZONES = (Kind.PERIPHERAL_ZONE, Kind.TRANSITION_ZONE)
NEIGHBOURS = (Kind.RECTUM, Kind.BLADDER, Kind.BONE, Kind.PELVIC_FLOOR)

URETHRA_CHANNEL = len(Kind)
"""The urethra is often too faint to outline, so this channel says where in each slice its centre is likely to be."""
CHANNELS = URETHRA_CHANNEL + 1

BONE_REACH_MM = 45.0
"""Bone is outlined this far to either side of the midline. Beyond, the pubis runs on into the hip."""
