"""What each frame of a DICOM file shows, and where it lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from needlekit.dicom.files import ImageFile, TagReader

COMPONENT_WORDS = {
    "field map": {"FIELD_MAP", "B0 MAP"},
    "phase": {"P", "PHASE", "PHASE MAP"},
    "real": {"R", "REAL", "PERFUSION_FFE"},
    "imaginary": {"I", "IMAGINARY"},
}
GE_CREATOR, GE_COMPONENT, GE_COLLAPSE_FLAG, GE_SEQUENCE = 0x00430010, 0x0043102F, 0x00431030, 0x0019109C
GE_COMPONENTS = {1: "phase", 2: "real", 3: "imaginary"}
GE_FIELD_MAP_SEQUENCES = ("b0map", "3db0map", "b0rf")


@dataclass(frozen=True)
class DicomFrame:
    """One 2D image. A number that its tags lack is zero, and a tuple is empty."""

    file: ImageFile
    index: int
    """Within its file."""
    position_lps: tuple[float, ...]
    orientation_lps: tuple[float, ...]
    """The direction along a row, then that down a column."""
    pixel_mm: tuple[float, ...]
    """Between rows, then between columns."""
    thickness_mm: float
    stated_spacing_mm: float
    place_in_stack: int
    echo_number: int
    echo_time_ms: float
    image_type: tuple[str, ...]
    component: str
    slope: float
    intercept: float

    @property
    def is_placed(self) -> bool:
        return (len(self.position_lps), len(self.orientation_lps), len(self.pixel_mm)) == (3, 6, 2)


def functional_group(tags: TagReader, header: Any, own: Any, sequence: str) -> Any:
    """A frame's tags of one kind: its own, or those that the file's frames share, or the header of a classic file."""
    if (group := tags.item(own, sequence)) is None:
        group = tags.item(tags.item(header, "SharedFunctionalGroupsSequence"), sequence)
    return header if group is None else group


def read_frames(tags: TagReader, header: Any, file: ImageFile) -> Iterator[DicomFrame]:
    count = file.pixel_format.number_of_frames
    per_frame = tags.several(header, "PerFrameFunctionalGroupsSequence")
    if len(per_frame) != count:
        # A file that does not give each frame's position is read as one frame with none, and is refused later.
        per_frame = [None]
    file_type = tags.several(header, "ImageType")
    file_component = _ge_component(tags, header)
    if file.pixel_format.samples_per_pixel > 1 or "MONOCHROME" not in file.pixel_format.photometric_interpretation:
        file_component = "colour"
    for index, own in enumerate(per_frame):
        position, orientation, measures, content, echo, kind, rescale = (
            functional_group(tags, header, own, sequence)
            for sequence in (
                "PlanePositionSequence",
                "PlaneOrientationSequence",
                "PixelMeasuresSequence",
                "FrameContentSequence",
                "MREchoSequence",
                "MRImageFrameTypeSequence",
                "PixelValueTransformationSequence",
            )
        )
        image_type = tuple(word.strip().upper() for word in tags.several(kind, "FrameType") or file_type)
        yield DicomFrame(
            file=file,
            index=index,
            position_lps=tags.numbers(position, "ImagePositionPatient") if len(per_frame) == count else (),
            orientation_lps=tags.numbers(orientation, "ImageOrientationPatient"),
            pixel_mm=tags.numbers(measures, "PixelSpacing"),
            thickness_mm=abs(tags.number(measures, "SliceThickness")),
            stated_spacing_mm=abs(tags.number(measures, "SpacingBetweenSlices")),
            place_in_stack=int(tags.number(content, "InStackPositionNumber")),
            echo_number=int(tags.number(echo, "EchoNumbers")),
            echo_time_ms=round(tags.number(echo, "EffectiveEchoTime") or tags.number(echo, "EchoTime"), 3),
            image_type=image_type,
            component=file_component or component_in((*image_type, tags.text(kind, "ComplexImageComponent"))),
            slope=tags.number(rescale, "RescaleSlope") or 1.0,
            intercept=tags.number(rescale, "RescaleIntercept"),
        )


def component_in(image_type: tuple[str, ...]) -> str:
    return next((name for name, words in COMPONENT_WORDS.items() if words.intersection(image_type)), "magnitude")


def _ge_component(tags: TagReader, header: Any) -> str:
    """GE gives every component the same image type, and tells them apart in private tags."""
    if tags.text(header, GE_CREATOR) not in ("", "GEMS_PARM_01"):
        return ""

    def code(tag: int) -> int | None:
        value = next(iter(tags.several(header, tag)), None)
        return int.from_bytes(value[:2], "little") if isinstance(value, bytes) else value

    if code(GE_COLLAPSE_FLAG) == 0 and tags.text(header, GE_SEQUENCE).lower() in GE_FIELD_MAP_SEQUENCES:
        return "field map"
    return GE_COMPONENTS.get(code(GE_COMPONENT) or 0, "")
