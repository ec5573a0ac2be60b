"""A NIfTI header may state its position twice, as a qform and an sform, and programs differ in which they believe."""

import gzip
import re
from itertools import product
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError

UNITS_MM = {1: 1000.0, 2: 1.0, 3: 0.001}
AGREEMENT_MM = 1.0
"""A qform is stored so coarsely that rounding alone can move a far corner by some tenths of a mm."""
HEADER = np.dtype(
    {
        "names": ["size", "dim", "pixdim", "units", "quaternion", "offset", "sform"],
        "formats": ["i4", "8i2", "8f4", "u1", "3f4", "3f4", "(3,4)f4"],
        "offsets": [0, 40, 76, 123, 256, 268, 280],
        "itemsize": 348,
    }
)
"""The fields of a NIfTI-1 header that are needed. SimpleITK does not give the qform's handedness."""


def check_forms_agree(path: Path) -> None:
    """Refuse a file whose qform and sform put it in different places."""
    header = _read_header(path)
    unit_mm = UNITS_MM.get(int(header["units"]) % 8, 1.0)
    sform, qform = unit_mm * header["sform"].astype(float), unit_mm * _qform(header)
    spacing_mm = np.linalg.norm(sform[:, :3], axis=0)
    if not (np.isfinite(sform).all() and spacing_mm.all()):
        return
    corners = np.array(list(product(*((0, max(size - 1, 0)) for size in header["dim"][1:4]), [1])))
    apart_mm = np.linalg.norm(corners @ (sform - qform).T, axis=1).max()
    # A qform cannot hold a shear, so it may differ by that much.
    directions = sform[:, :3] / spacing_mm
    shear_mm = np.abs(directions.T @ directions - np.eye(3)).max() * np.linalg.norm(corners[-1, :3] * spacing_mm)
    if apart_mm > AGREEMENT_MM + shear_mm:
        raise InputError(
            f"{path.name} states two positions: its qform and its sform are up to {apart_mm:.1f} mm apart. "
            "Save it again with only the right one."
        )


def _read_header(path: Path) -> Array:
    if pair := re.fullmatch(r"(.*)\.img(\.gz)?", path.name, re.IGNORECASE):
        names = [f"{pair[1]}{ending}" for ending in (".hdr", ".hdr.gz", ".HDR", ".HDR.GZ")]
        path = next(filter(Path.is_file, map(path.with_name, names)), path)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(HEADER.itemsize)
    is_native = np.frombuffer(content, HEADER)["size"][0] == HEADER.itemsize
    return np.frombuffer(content, HEADER if is_native else HEADER.newbyteorder())[0]


def _qform(header: Array) -> Array:
    vector, (handedness, *spacing) = header["quaternion"].astype(float), header["pixdim"][:4]
    scalar, cross = np.sqrt(max(1 - vector @ vector, 0)), np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    return np.column_stack([rotation * np.abs(spacing) * [1, 1, -1 if handedness < 0 else 1], header["offset"]])
