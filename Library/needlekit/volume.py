"""A 3D image placed in the world, and its files."""

import gzip
import locale
import math
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from needlekit import nifti_forms
from needlekit.arrays import Array, transform_points
from needlekit.errors import InputError
from needlekit.files import replacing

MAX_VOXELS = 512 * 512 * 1024
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MR_MODALITIES = ("MR", "OT", "")
"""The modalities that may be MR. "OT", for "other", is what a converter writes when it does not know."""
FIRST_DICOM_TAG = re.compile(rb"[\x02\x08]\0.\0[A-Z]{2}|\x08\0.\0.\0\0\0", re.DOTALL)
"""How a DICOM file with no preamble starts: an early tag of group 2 or 8, then its type or a short length."""
NIFTI_SHEAR_SWITCH = "ITK_NIFTI_SFORM_PERMISSIVE"

if sys.platform == "win32":
    # Or SimpleITK finds no file whose path has a letter outside ASCII.
    locale.setlocale(locale.LC_CTYPE, "en_US.UTF-8")


@dataclass(frozen=True, eq=False)
class Volume:
    """`voxels` is indexed [k, j, i], as Slicer and SimpleITK give it; `ijk_to_ras` takes (i, j, k) to the world."""

    voxels: Array
    ijk_to_ras: Array
    modality: str = ""
    """As DICOM names it, such as "MR" or "CT". Empty where the source does not say."""

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3:
            raise InputError(f"The image must be 3D with one value a voxel, but its shape is {self.voxels.shape}.")
        if not np.isfinite(self.ijk_to_ras).all() or abs(np.linalg.det(self.ijk_to_ras)) < 1e-12:
            raise InputError(f"The image's position in space is not valid: {self.ijk_to_ras.tolist()}.")

    @property
    def spacing_mm(self) -> Array:
        """Along i, j and k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def corners_ras(self) -> Array:
        """The centres of its eight corner voxels."""
        return self.to_ras(list(product(*((0, count - 1) for count in self.voxels.shape[::-1]))))

    def check_is_mr(self) -> None:
        if self.modality not in MR_MODALITIES:
            raise InputError(f"The scan's DICOM tags say that it is {self.modality}, and an MR scan is needed.")

    def to_ras(self, ijk: ArrayLike) -> Array:
        return transform_points(self.ijk_to_ras, ijk)

    def to_ijk(self, ras: ArrayLike) -> Array:
        return transform_points(np.linalg.inv(self.ijk_to_ras), ras)

    def sample(self, points_ras: ArrayLike, outside: float | None = None, nearest: bool = False) -> Array:
        """The values at points whose last axis is R, A, S: interpolated linearly, or for labels those `nearest`.

        Beyond the volume the value is `outside`, or with None that of the nearest voxel.
        """
        to_kji, shape = np.linalg.inv(self.ijk_to_ras)[2::-1], np.shape(points_ras)[:-1]
        kji = to_kji[:, :3] @ np.reshape(points_ras, (-1, 3)).T + to_kji[:, 3:]
        return self.at_indices(kji, outside, nearest).reshape(shape)

    def at_indices(self, kji: Array, outside: float | None = None, nearest: bool = False) -> Array:
        """Like `sample`, for fractional voxel indices whose first axis is k, j, i."""
        from scipy.ndimage import map_coordinates  # Slow to import, and Slicer imports this file as it starts.

        kind = self.voxels.dtype if nearest else np.result_type(self.voxels.dtype, np.float32)
        values = map_coordinates(self.voxels, kji, kind, order=int(not nearest), mode="nearest")
        if outside is not None:
            for indices, count in zip(kji, self.voxels.shape, strict=True):
                values[(indices < -0.5) | (indices > count - 0.5)] = outside
        return values

    def on_grid(self, voxels: Array, first_ijk: ArrayLike) -> "Volume":
        """A volume of other voxels on this grid. Its first voxel lies at the index `first_ijk`."""
        ijk_to_ras = self.ijk_to_ras.copy()
        ijk_to_ras[:3, 3] = self.to_ras(first_ijk)
        return Volume(voxels, ijk_to_ras)

    def cropped(self, points_ras: ArrayLike, margin_mm: float) -> "Volume":
        """A view of the voxels within a margin of the points' box, and of at least one voxel."""
        ijk, reach = self.to_ijk(points_ras), margin_mm / self.spacing_mm + 2
        box = [ijk.min(0) - reach, ijk.max(0) + reach]
        first, last = np.clip(box, 0, np.array(self.voxels.shape[::-1]) - 1).astype(int)
        return self.on_grid(self.voxels[tuple(map(slice, first[::-1], last[::-1] + 1))], first)

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> "Volume":
        ijk_to_lps = np.eye(4)
        ijk_to_lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        ijk_to_lps[:3, 3] = image.GetOrigin()
        return cls(sitk.GetArrayFromImage(image), LPS_TO_RAS @ ijk_to_lps)

    def to_sitk(self) -> sitk.Image:
        ijk_to_lps = LPS_TO_RAS @ self.ijk_to_ras
        image = sitk.GetImageFromArray(self.voxels)
        image.SetSpacing(self.spacing_mm.tolist())
        image.SetDirection((ijk_to_lps[:3, :3] / self.spacing_mm).ravel().tolist())
        image.SetOrigin(ijk_to_lps[:3, 3].tolist())
        return image


def itk_name(path: Path) -> str:
    """A path as text for SimpleITK. One that is not UTF-8 is refused, because SimpleITK would crash on it."""
    try:
        return str(path).encode().decode()
    except UnicodeError as error:
        raise InputError(f"The path {path} is not UTF-8 text: rename it.") from error


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or bool(FIRST_DICOM_TAG.match(start))


def read_image(path: Path) -> sitk.Image:
    """Read an image file with its metadata. One that is too large is refused from its header alone."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}: Permission denied.")
    if is_dicom(path):
        # SimpleITK stacks a file's frames as they come, wherever each lies. `needlekit.dicom` places them.
        raise InputError(f"{path.name} is DICOM, and a file such as NRRD or NIfTI is needed here.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_name(path))
    try:
        is_nifti = path.name.lower().endswith((".nii", ".nii.gz"))
        return _without_single_frame_axis(_read_nifti(path, reader) if is_nifti else _read_any(path, reader))
    except RuntimeError as error:
        raise InputError(f"{path.name} cannot be read as an image: it is damaged, or of another kind.") from error


def _read_any(path: Path, reader: sitk.ImageFileReader) -> sitk.Image:
    reader.ReadImageInformation()
    check_size(reader.GetSize(), path.name)
    # A NRRD file that was made from a NIfTI file may carry these fields too.
    is_nifti = re.search(r"\.(nii|hdr|img)(\.gz)?$", path.name, re.IGNORECASE)
    codes = "qform_code", "sform_code"
    if is_nifti and all(reader.HasMetaDataKey(code) and int(reader.GetMetaData(code)) > 0 for code in codes):
        nifti_forms.check_forms_agree(path)
    return reader.Execute()


def _without_single_frame_axis(image: sitk.Image) -> sitk.Image:
    """Turn a sequence of just one frame into a plain image. ITK reads sequences with a fourth axis, or as vectors."""
    if image.GetSize()[3:] == (1,):
        frame = image[:, :, :, 0]
    elif image.GetNumberOfComponentsPerPixel() == 1 and "vector" in image.GetPixelIDTypeAsString():
        frame = sitk.VectorIndexSelectionCast(image, 0)
    else:
        return image
    for key in image.GetMetaDataKeys():
        frame.SetMetaData(key, image.GetMetaData(key))
    return frame


def _read_nifti(path: Path, reader: sitk.ImageFileReader) -> sitk.Image:
    """ITK refuses axes that are not at right angles, or squares them. Here they stay as the file's matrix has them."""
    with _sheared_nifti_allowed():
        image = _read_any(path, reader)
    _check_nifti_is_whole(path, reader)
    if image.GetDimension() == 3 and int(reader.GetMetaData("sform_code")) > 0:
        ijk_to_lps = LPS_TO_RAS[:3, :3] @ np.array(
            [reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float
        )
        ijk_to_lps *= nifti_forms.UNITS_MM.get(int(reader.GetMetaData("xyzt_units")) % 8, 1.0)
        spacing_mm = np.linalg.norm(ijk_to_lps[:, :3], axis=0)
        if spacing_mm.all():
            directions = ijk_to_lps[:, :3] / spacing_mm
            if not np.allclose(directions.T @ directions, np.eye(3), rtol=0, atol=2e-5):
                image.SetDirection(directions.ravel().tolist())
                image.SetSpacing(spacing_mm.tolist())
                image.SetOrigin(ijk_to_lps[:, 3].tolist())
    return image


@contextmanager
def _sheared_nifti_allowed() -> Iterator[None]:
    """Let ITK read a sheared NIfTI file within this block only, so that Slicer's own reader stays strict."""
    was_set, shows_warnings = NIFTI_SHEAR_SWITCH in os.environ, sitk.ProcessObject.GetGlobalWarningDisplay()
    os.environ.setdefault(NIFTI_SHEAR_SWITCH, "1")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shows_warnings)
        if not was_set:
            os.environ.pop(NIFTI_SHEAR_SWITCH, None)


def _check_nifti_is_whole(path: Path, header: sitk.ImageFileReader) -> None:
    """ITK fills in the missing part of a NIfTI file without complaint, which would cut a needle or an organ short."""
    values = math.prod(int(header.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(header.GetMetaData("dim[0]"))))
    size = int(float(header.GetMetaData("vox_offset"))) + values * int(header.GetMetaData("bitpix")) // 8
    with (
        suppress(EOFError, OSError, zlib.error),
        gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
    ):
        file.seek(size - 1)
        if file.read(1):
            return
    raise InputError(f"{path.name} is damaged: it ends before its last voxel.")


def check_size(shape: tuple[int, ...], name: str) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{name} has {math.prod(shape):,} voxels, and the limit is {MAX_VOXELS:,}.")


def read_volume(path: str | Path) -> Volume:
    """Read a scalar image. A 2D one becomes a volume of one slice."""
    path = Path(path)
    image = read_image(path)
    if image.GetNumberOfComponentsPerPixel() > 1 or image.GetDimension() > 3:
        raise InputError(f"{path.name} is a colour or 4D image, and a 3D image with one value a voxel is needed.")
    return Volume.from_sitk(sitk.JoinSeries(image) if image.GetDimension() == 2 else image)


def write_image(path: Path, image: sitk.Image) -> None:
    with replacing(path) as scratch:
        name = itk_name(scratch)
        try:
            sitk.WriteImage(image, name, useCompression=True, compressionLevel=1)
            read_image(scratch)  # ITK does not report every failure to write.
        except (RuntimeError, InputError) as error:
            raise InputError(f"Cannot write {path} as an image: the disk may be full.") from error


def write_volume(path: str | Path, volume: Volume) -> None:
    write_image(Path(path), volume.to_sitk())
