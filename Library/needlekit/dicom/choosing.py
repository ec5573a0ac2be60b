"""Which of the stacks in a folder or a file the user means."""

from collections.abc import Callable
from pathlib import Path

from needlekit.dicom.series import Series, find_series, grouped, series_identity
from needlekit.dicom.volumes import read_series
from needlekit.errors import InputError
from needlekit.volume import Volume, is_dicom, read_volume


def holds_dicom(path: Path) -> bool:
    """Whether a path is a DICOM file or a folder. Every folder is read as DICOM."""
    return path.is_dir() or (path.is_file() and is_dicom(path))


def read_scan(
    path: str | Path,
    series_number: str | None = None,
    *,
    echo: int | None = None,
    plane: str | None = None,
    image_type: str | None = None,
) -> Volume:
    """An image file, a DICOM file or a DICOM folder. The other arguments choose within DICOM, as in `choose_series`."""
    path = Path(path)
    if not holds_dicom(path):
        return read_volume(path)
    return read_series(choose_series(path, series_number, echo=echo, plane=plane, image_type=image_type))


def choose_series(
    path: Path,
    series_number: str | None = None,
    *,
    echo: int | None = None,
    plane: str | None = None,
    image_type: str | None = None,
) -> Series:
    """One magnitude stack, chosen as in `choose_planes`. If the series has several planes, `plane` must name one."""
    planes = choose_planes(path, series_number, echo=echo, plane=plane, image_type=image_type)
    if len(planes) > 1:
        listed = ", ".join(stack.plane for stack in planes)
        raise InputError(f"{planes[0].name} of {path} has the planes {listed}: choose one (--plane).")
    return planes[0]


def choose_planes(
    path: Path,
    series_number: str | None = None,
    *,
    echo: int | None = None,
    plane: str | None = None,
    image_type: str | None = None,
) -> list[Series]:
    """A magnitude stack for each plane of one series, which is named by its number or UID if there are several.

    Unless told otherwise, it is the first echo, and of a Dixon series the water image. `image_type` is any one word
    of the DICOM image type.
    """
    stacks = _one_series(path, series_number)
    name = f"{stacks[0].name} of {path}"

    def keep(what: str, wanted: object, offered: Callable[[Series], tuple[object, ...]]) -> list[Series]:
        if wanted is None:
            return stacks
        if matching := [stack for stack in stacks if wanted in offered(stack)]:
            return matching
        listed = ", ".join(dict.fromkeys(str(value) for stack in stacks for value in offered(stack)))
        raise InputError(f"{name} has no {what} {wanted}. It has: {listed}.")

    stacks = keep("plane", plane and plane.lower(), lambda stack: (stack.plane,))
    stacks = keep("echo", echo, lambda stack: (stack.echo,))
    stacks = keep("image type", image_type and image_type.upper(), lambda stack: stack.image_type)
    chosen = []
    for in_plane in grouped(stacks, lambda stack: stack.plane):
        first, *equals = [stack for stack in in_plane if _rank(stack) == min(map(_rank, in_plane))]
        if equals:
            listed = ", ".join("\\".join(stack.image_type) for stack in (first, *equals))
            raise InputError(f"{name} has the image types {listed}: choose one by a word of it (--image-type).")
        chosen.append(first)
    # A lone image beside a stack only shows where the stack was planned.
    return [stack for stack in chosen if len(stack.frames) > 1] or chosen


def _rank(stack: Series) -> tuple[bool, bool, int]:
    return not stack.is_dixon_water, "DERIVED" in stack.image_type, stack.echo


def _one_series(path: Path, series_number: str | None) -> list[Series]:
    """The magnitude stacks of one series.

    Screenshots and segmentations are returned only if there is nothing else, so that reading them explains why not.
    """
    if not (found := find_series(path)):
        raise InputError(f"{path} holds no DICOM images.")
    named = [stack for stack in found if series_number is None or str(series_number) in (stack.number, stack.uid)]
    magnitudes = [stack for stack in named if stack.is_magnitude]
    if named and not magnitudes:
        held = " and ".join(dict.fromkeys(stack.component for stack in named))
        where = path if series_number is None else f"{named[0].name} of {path}"
        raise InputError(f"{where} holds no DICOM magnitude images, only {held} images.")
    scans = [stack for stack in magnitudes if stack.plane and stack.modality != "SEG"] or magnitudes
    if len(candidates := grouped(scans, series_identity)) == 1:
        return candidates[0]
    choices = [same[0] for same in candidates or grouped(found, series_identity)]
    are_numbered = len({stack.number for stack in choices} - {""}) == len(choices)
    listed = ", ".join(f"{stack.number if are_numbered else stack.uid} ({stack.description})" for stack in choices)
    raise InputError(f"{path} holds the series {listed}: choose one (--series), or give its own folder.")
