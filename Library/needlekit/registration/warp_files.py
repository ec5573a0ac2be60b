"""A warp as NeedleKit stores it, and as a transform that Slicer opens."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from needlekit.errors import InputError
from needlekit.files import MAX_BYTES, check_file_size, dump_versioned, load_versioned, replacing
from needlekit.registration.pose import write_itk_transform
from needlekit.registration.separable import centred_grid
from needlekit.registration.warp import Warp
from needlekit.volume import Volume

KIND, VERSION = "warp", 1
SHAPES = {"rigid": (4, 4), "centre_ras": (3,), "pose": (4, 4), "today_shape": (3,), "today_ijk_to_ras": (4, 4)}
TRANSFORM_STEP_MM = 3.0


def write_warp(path: str | Path, warp: Warp) -> None:
    header = dump_versioned(KIND, VERSION, {"deformation_mm": warp.deformation_mm, "match": warp.match})
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez_compressed(
            file,
            header=np.frombuffer(header.encode(), np.uint8),
            coefficients_mm=warp.coefficients_mm,
            errors_mm=warp.errors.voxels,
            nodes_ijk_to_ras=warp.errors.ijk_to_ras,
            **{name: getattr(warp, name) for name in SHAPES},
        )


def read_warp(path: str | Path) -> Warp:
    path = Path(path)
    try:
        with zipfile.ZipFile(path) as archive:
            check_file_size(sum(member.file_size for member in archive.infolist()), path.name, MAX_BYTES)
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = load_versioned(arrays.pop("header").tobytes(), KIND, VERSION, path.name)
        shapes = SHAPES | {"coefficients_mm": (3, *arrays["errors_mm"].shape), "nodes_ijk_to_ras": (4, 4)}
        if any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError
        return Warp(
            coefficients_mm=arrays["coefficients_mm"],
            errors=Volume(arrays["errors_mm"], arrays["nodes_ijk_to_ras"]),
            deformation_mm=float(header["deformation_mm"]),
            match=float(header["match"]),
            **{name: arrays[name] for name in SHAPES},
        )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path.name} is damaged, or is not a NeedleKit registration.") from error


def write_transform(path: Path, warp: Warp) -> None:
    """An ITK `.h5` file. Loaded in Slicer, it carries the earlier scan to today's."""
    grid = centred_grid(warp.errors, TRANSFORM_STEP_MM)
    write_itk_transform(path, warp.itk_transform(grid))
