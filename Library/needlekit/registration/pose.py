"""Rigid poses, and the ITK transform files that carry them to Slicer."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.files import replacing
from needlekit.volume import LPS_TO_RAS, itk_name

# ITK's formats have no field for a remark, but all keep a centre of rotation, which a matrix does not need. A pose's
# error is stored there as (mark, version, error), in units so small that no reader's result depends on them.
ERROR_MARK = (95.0140, 1.0)
ERROR_UNIT = 1e-12


# These three are in closed form because SciPy's `Rotation` takes longer to import than a gland takes to register.
def rigid(rotation_vector_rad: Array, translation_mm: Array) -> Array:
    """A turn about the origin and then a shift, by Rodrigues' formula."""
    angle, cross = np.linalg.norm(rotation_vector_rad), np.cross(np.eye(3), rotation_vector_rad)
    matrix = np.eye(4)
    matrix[:3, :3] += np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross
    matrix[:3, 3] = translation_mm
    return matrix


def nearest_rigid(points: Array, moved: Array) -> Array:
    """The rigid motion that takes `points` nearest to `moved`, by Kabsch's method.

    Points in a line leave the turn about that line open, so a slight preference for no turn is added.
    """
    middle, moved_middle = points.mean(axis=0), moved.mean(axis=0)
    left, _, right = np.linalg.svd((moved - moved_middle).T @ (points - middle) + np.eye(3))
    matrix = np.eye(4)
    matrix[:3, :3] = left * [1, 1, np.sign(np.linalg.det(left @ right))] @ right
    matrix[:3, 3] = moved_middle - matrix[:3, :3] @ middle
    return matrix


def turn_deg(matrix: Array) -> float:
    rotation = matrix[:3, :3]
    return float(np.degrees(np.arctan2(np.linalg.norm(rotation - rotation.T) / np.sqrt(2), np.trace(rotation) - 1)))


def turn_about(centre_ras: Array, turn_rad: Array, shift_mm: Array | float = 0.0) -> Array:
    """A turn about a point, and then a shift."""
    matrix = rigid(turn_rad, centre_ras + shift_mm)
    matrix[:3, 3] -= matrix[:3, :3] @ centre_ras
    return matrix


def check_rigid(matrix: Array, name: str = "The template's pose") -> None:
    """A template is a solid plate: a pose that scales or mirrors it would give wrong holes."""
    rotation = matrix[:3, :3]
    if not np.isfinite(matrix).all() or not np.allclose(rotation.T @ rotation, np.eye(3), atol=2e-3):
        raise InputError(f"{name} scales or shears. Only a rotation and a translation are possible.")
    if np.linalg.det(rotation) < 0:
        raise InputError(f"{name} is mirrored. Only a rotation and a translation are possible.")


def matrix_in_ras(transform: sitk.Transform) -> Array:
    """The matrix that moves RAS points as a linear ITK transform moves LPS points."""
    origin, *corners = (np.array(transform.TransformPoint(p)) for p in np.vstack([np.zeros(3), np.eye(3)]).tolist())
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*(corner - origin for corner in corners), origin])
    return LPS_TO_RAS @ matrix @ LPS_TO_RAS


def _read_transform(path: Path) -> sitk.Transform:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        transform = sitk.ReadTransform(itk_name(path))
    except RuntimeError as error:
        raise InputError(f"{path.name} is not an ITK transform file (.tfm, .txt, .h5 or .mat).") from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path.name} is not a linear transform in 3D.")
    return transform


def read_pose(path: str | Path) -> Array:
    """The matrix as Slicer shows it. An ITK file holds its inverse."""
    path = Path(path)
    ras_to_frame = matrix_in_ras(_read_transform(path))
    check_rigid(ras_to_frame, f"The transform in {path.name}")
    return np.linalg.inv(ras_to_frame)


def read_pose_error_mm(path: Path) -> float:
    """The 95% error at the gland that `write_pose` stored, or 0 for a transform that was made otherwise."""
    centre = np.array(_read_transform(path).GetFixedParameters()) / ERROR_UNIT
    return round(float(centre[2]), 9) if len(centre) == 3 and np.allclose(centre[:2], ERROR_MARK) else 0.0


def check_pose_path(path: Path) -> None:
    if path.suffix not in (".tfm", ".txt", ".h5", ".mat"):
        raise InputError(f"A transform's file name ends in .tfm, .txt, .h5 or .mat, unlike {path.name}.")


def write_pose(path: str | Path, to_ras: Array, error95_mm: float = 0.0) -> None:
    path = Path(path)
    check_pose_path(path)
    inverse = LPS_TO_RAS @ np.linalg.inv(to_ras) @ LPS_TO_RAS
    centre = ERROR_UNIT * np.array([*ERROR_MARK, error95_mm]) if error95_mm else np.zeros(3)
    write_itk_transform(path, sitk.AffineTransform(inverse[:3, :3].ravel(), inverse[:3, 3], centre))


def write_itk_transform(path: Path, transform: sitk.Transform) -> None:
    with replacing(path) as scratch:
        try:
            sitk.WriteTransform(transform, itk_name(scratch))
        except RuntimeError as error:
            raise InputError(f"Cannot write {path}: the disk may be full.") from error
