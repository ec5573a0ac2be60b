"""One DICOM file: its tags, and its pixels as they are stored."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from needlekit.arrays import Array
from needlekit.errors import InputError, require
from needlekit.scratch import scratch_folder
from needlekit.volume import check_size, is_dicom, itk_name

IMPLICIT, EXPLICIT, DEFLATED, BIG_ENDIAN = (f"1.2.840.10008.1.2{end}" for end in ("", ".1", ".1.99", ".2"))


@dataclass(frozen=True)
class PixelFormat:
    """How a file's pixels are stored. The field names are those of pydicom's decoders."""

    rows: int
    columns: int
    number_of_frames: int
    samples_per_pixel: int
    photometric_interpretation: str
    bits_allocated: int
    bits_stored: int
    pixel_representation: int


@dataclass(frozen=True)
class ImageFile:
    """Where a file's pixels are, so that its header is parsed only once."""

    path: Path
    transfer_syntax: str
    pixel_format: PixelFormat
    header_bytes: int
    header_checksum: int

    @property
    def pixel_bytes(self) -> slice | None:
        """Where in the file the pixels are. None if they are compressed."""
        if self.transfer_syntax not in (IMPLICIT, EXPLICIT, BIG_ENDIAN):
            return None
        form = self.pixel_format
        start = self.header_bytes + (8 if self.transfer_syntax == IMPLICIT else 12)
        bits = form.number_of_frames * form.rows * form.columns * form.samples_per_pixel * form.bits_allocated
        return slice(start, start + (bits + 7) // 8)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure into an `InputError`.

    pydicom parses a tag when it is first used, so use tags inside this too.
    """
    try:
        yield
    except (InputError, MemoryError, FileNotFoundError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path.name}: access is denied, or it is still being written.") from error
    except Exception as error:  # pydicom raises many kinds for a file that is cut short
        raise InputError(f"{path.name} cannot be read as DICOM: it is damaged, or still being written.") from error


def read_header(path: Path) -> tuple[Any, ImageFile] | None:
    """None for a file that is not a DICOM image."""
    with reading(path):
        if not is_dicom(path):
            return None
        with path.open("rb") as file:
            header = require("pydicom", "localization").dcmread(file, stop_before_pixels=True, force=True)
            length = file.tell()
            file.seek(0)
            checksum = zlib.crc32(file.read(length))
        if "Rows" not in header:
            kind = header.file_meta.get("MediaStorageSOPClassUID")
            if kind and "Image Storage" in kind.name:
                raise EOFError
            return None
        if "SpectroscopyData" in header:
            return None
        transfer_syntax = _transfer_syntax(header)
        pixel_format = PixelFormat(
            header.Rows,
            header.Columns,
            int(header.get("NumberOfFrames") or 1),
            header.get("SamplesPerPixel") or 1,
            header.get("PhotometricInterpretation") or "MONOCHROME2",
            header.BitsAllocated,
            header.get("BitsStored") or header.BitsAllocated,
            header.get("PixelRepresentation") or 0,
        )
        return header, ImageFile(path, transfer_syntax, pixel_format, length, checksum)


def _transfer_syntax(header: Any) -> str:
    """How the file is really encoded. Some files do not say, and some confuse implicit and explicit VR."""
    stated = str(header.file_meta.get("TransferSyntaxUID") or IMPLICIT)
    if stated not in (IMPLICIT, EXPLICIT):
        return stated
    return IMPLICIT if header.get_item("Rows").is_implicit_VR else EXPLICIT


def read_pixels(file: ImageFile) -> Array:
    """[frame, row, column], before any rescaling."""
    pydicom, form = require("pydicom", "localization"), file.pixel_format
    shape = form.number_of_frames, form.rows, form.columns
    check_size(shape, file.path.name)
    with reading(file.path):
        content = memoryview(file.path.read_bytes())
        if zlib.crc32(content[: file.header_bytes]) != file.header_checksum:
            raise InputError(f"{file.path.name} changed while it was being read.")
        if file.transfer_syntax == DEFLATED:
            pixels = pydicom.dcmread(io.BytesIO(content), force=True).pixel_array
        elif file.pixel_bytes is None:
            pixels = _decompress(file, content[file.header_bytes :])
        else:
            decoder = pydicom.pixels.get_decoder(file.transfer_syntax)
            options = asdict(form) | {"pixel_keyword": "PixelData", "pixel_vr": "OW"}
            pixels, _ = decoder.as_array(content[file.pixel_bytes], **options)
        return pixels.reshape(shape).astype(pixels.dtype.newbyteorder("="), copy=False)


def _decompress(file: ImageFile, pixel_element: memoryview) -> Array:
    """Decompress with SimpleITK, which has every usual codec.

    It is given the pixels without their tags, or it would apply one frame's rescaling to all frames.
    """
    pydicom = require("pydicom", "localization")
    syntax = pydicom.uid.UID(file.transfer_syntax)
    if syntax not in pydicom.uid.AllTransferSyntaxes or syntax in pydicom.uid.MPEGTransferSyntaxes:
        raise InputError(
            f"{file.path.name} is compressed as {syntax.name}, which cannot be read: send it uncompressed."
        )
    # Raises if the pixels are cut short, where SimpleITK would fill in the rest.
    next(pydicom.filereader.data_element_generator(io.BytesIO(pixel_element), False, True))
    with scratch_folder() as folder:
        bare = Path(folder, "pixels.dcm")
        bare.write_bytes(_bare_header(file.transfer_syntax, file.pixel_format) + pixel_element)
        return sitk.GetArrayFromImage(sitk.ReadImage(itk_name(bare), imageIO="GDCMImageIO"))


@lru_cache(maxsize=8)
def _bare_header(transfer_syntax: str, form: PixelFormat) -> bytes:
    pydicom = require("pydicom", "localization")
    header = pydicom.Dataset()
    header.file_meta = pydicom.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = transfer_syntax
    header.SOPClassUID, header.SOPInstanceUID = (
        pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
        "2.25.1",
    )
    header.NumberOfFrames, header.Rows, header.Columns = form.number_of_frames, form.rows, form.columns
    header.SamplesPerPixel, header.PhotometricInterpretation = 1, "MONOCHROME2"
    header.BitsAllocated, header.BitsStored, header.HighBit = (
        form.bits_allocated,
        form.bits_stored,
        form.bits_stored - 1,
    )
    header.PixelRepresentation = form.pixel_representation
    content = io.BytesIO()
    header.save_as(content, enforce_file_format=True)
    return content.getvalue()


class TagReader:
    """Reads tags, and parses the same bytes only once: most tags are alike in all the frames of a series."""

    def __init__(self) -> None:
        self._tag_of = lru_cache(maxsize=None)(require("pydicom", "localization").tag.Tag)
        self._parsed: dict[tuple[Any, ...], Any] = {}

    def value(self, dataset: Any, name: str | int) -> Any:
        """By keyword or number. None if the tag is absent."""
        tag = self._tag_of(name)
        if dataset is None or (element := dataset.get_item(tag)) is None:
            return None
        if not element.is_raw:
            return element.value
        key = name, element.VR, element.value, element.is_little_endian, str(dataset.original_character_set)
        if key not in self._parsed:
            self._parsed[key] = dataset[tag].value
        return self._parsed[key]

    def text(self, dataset: Any, *names: str | int) -> str:
        """The first of these tags that has a value."""
        values = (self.value(dataset, name) for name in names)
        return next((text for value in values if value is not None and (text := str(value).strip())), "")

    def several(self, dataset: Any, name: str | int) -> list[Any]:
        """A tag's values as a list, which is empty if the tag is absent."""
        value = self.value(dataset, name)
        if value is None or isinstance(value, str | bytes | int | float):
            return [] if value is None or value == "" else [value]
        return list(value)

    def numbers(self, dataset: Any, name: str) -> tuple[float, ...]:
        return tuple(map(float, self.several(dataset, name)))

    def number(self, dataset: Any, name: str, default: float = 0.0) -> float:
        return next(iter(self.numbers(dataset, name)), default)

    def item(self, dataset: Any, sequence: str) -> Any:
        """The first item of a sequence, or None."""
        items = self.value(dataset, sequence)
        return items[0] if items else None
