"""New scans during a procedure: which are complete, which are worth searching, and whose they are."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from needlekit.dicom import MAX_FILES, Series, describe, read_header
from needlekit.errors import InputError

SETTLE_SECONDS = 1.0
"""A series that does not state its size is complete once none of its files has changed for this long."""
STALLED_SECONDS = 10.0
"""One that has fewer images than it states is given this long."""
FILES_A_POLL = 100
"""Reading more headers at once would hold up the window."""
LOCALIZER = re.compile(r"locali[sz]er|scout|survey|\bloc\b|(3|three|tri) ?plane?\b", re.IGNORECASE)
# "sub-01" names a subject, not a subtraction.
DERIVED = re.compile(
    r"\b(adc|mip|mpr|sub(?! ?\d)|tracew|cropped|resampled|reformat\w*|masked|label|registered)\b", re.IGNORECASE
)
FRAME = re.compile(r"z[ _-]?frame|template|fiducial", re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    """Empty where it is not known, as in an NRRD file."""

    patient_id: str = ""
    frame_of_reference_uid: str = ""

    @classmethod
    def of(cls, series: Series) -> "Identity":
        return cls(series.patient_id or series.patient_name, series.frame_of_reference_uid)


def check_identity(scan: Identity, case: Identity, name: str = "This scan") -> str:
    """Refuse a scan that is known to be another's. Returns what could not be checked, or nothing."""
    if scan.patient_id and case.patient_id and scan.patient_id != case.patient_id:
        raise InputError(f"{name} is of another patient than the plan.")
    if len({scan.frame_of_reference_uid, case.frame_of_reference_uid} - {""}) > 1:
        raise InputError(f"{name} has another frame of reference than the plan, so their positions cannot be compared.")
    known = all((scan.patient_id, case.patient_id, scan.frame_of_reference_uid, case.frame_of_reference_uid))
    return "" if known else "Check that the scan is this patient's: it or the plan has no DICOM tags to compare."


def reason_to_skip(description: str, image_type: tuple[str, ...] = ()) -> str:
    words = re.sub(r"[_\-.]", " ", description)
    if "LOCALIZER" in image_type or LOCALIZER.search(words):
        return "it is a localizer"
    if "DERIVED" in image_type or DERIVED.search(words):
        return "it is derived from another scan"
    return "it is named as a scan of the frame" if FRAME.search(description) else ""


def reason_to_skip_series(series: Series) -> str:
    if not series.is_magnitude:
        return "it is not a magnitude image"
    return reason_to_skip(series.description, series.image_type)


class FolderWatch:
    """Reports each series that is completed in a folder after the watch begins, and again if it grows later."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stamps = self._list()
        self._files: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._series: dict[tuple[str, ...], tuple[Series, int]] = {}
        self._changed_at: dict[tuple[str, ...], float] = {}

    def poll(self, now_seconds: float) -> list[Series]:
        stamps = self._list()
        changed = [path for path, stamp in stamps.items() if self._stamps.get(path) != stamp]
        self._stamps = {path: stamp for path, stamp in self._stamps.items() if path in stamps}
        for path in changed[:FILES_A_POLL]:
            self._stamps[path] = stamps[path]
            if key := self._read(path):
                self._changed_at[key] = now_seconds
        if len(changed) > FILES_A_POLL:
            return []
        complete = []
        for key, changed_at in list(self._changed_at.items()):
            series, stated = self._series[key]
            files = tuple(map(Path, sorted(self._files[key] & stamps.keys())))
            if files and now_seconds - changed_at >= (STALLED_SECONDS if len(files) < stated else SETTLE_SECONDS):
                complete.append(replace(series, files=files))
                del self._changed_at[key]
        return sorted(complete, key=lambda series: (series.acquired, series.number.zfill(12)))

    def _read(self, path: str) -> tuple[str, ...] | None:
        try:
            header = read_header(Path(path))
        except InputError as error:
            # One that is still being written will change again. One that Windows has locked may not.
            if isinstance(error.__cause__, PermissionError):
                del self._stamps[path]
            return None
        if header is None:
            return None
        key = (header.SeriesInstanceUID, str(header.get("EchoNumbers")), str(header.get("ImageType")))
        self._files[key].add(path)
        self._series[key] = describe((), header), int(header.get("ImagesInAcquisition") or 0)
        return key

    def _list(self) -> dict[str, tuple[int, int]]:
        """By the path as text, which is several times faster than `Path` for thousands of files."""
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {self.folder}, so no scan can arrive there.")
        stamps = {}
        for folder, _, names in os.walk(self.folder):
            for path in (folder + os.sep + name for name in names[: MAX_FILES + 1]):
                try:
                    status = os.stat(path)  # noqa: PTH116
                except OSError:
                    continue  # A sender's temporary file, just renamed or being deleted.
                stamps[path] = status.st_size, status.st_mtime_ns
            if len(stamps) > MAX_FILES:
                raise InputError(f"{self.folder} holds more than {MAX_FILES:,} files: watch an emptier folder.")
        return stamps
