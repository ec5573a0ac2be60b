"""Which of the real needle-free scans are trained on, which calibrate the confidence, and which test it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from needlekit.errors import InputError
from needlekit.held_out import TEST_PATIENTS
from needlekit.localization.simulation.backgrounds import Background, as_background
from needlekit.volume import read_volume

Split = Literal["training", "calibration", "test"]
# The PROMISE12 patients are every third one, by name, of those that are not for testing.
CALIBRATION_PATIENTS = (
    "Prostate3T-03-0004",
    "ProstateX-0004",
    "PROMISE12-Test07",
    "PROMISE12-Test10",
    "PROMISE12-Test13",
    "PROMISE12-Test16",
    "PROMISE12-Test19",
    "PROMISE12-Test26",
    "PROMISE12-Test29",
    "PROMISE12-Train04",
    "PROMISE12-Train09",
    "PROMISE12-Train13",
    "PROMISE12-Train16",
    "PROMISE12-Train20",
    "PROMISE12-Train30",
    "PROMISE12-Train34",
    "PROMISE12-Train41",
    "PROMISE12-Train45",
    "PROMISE12-Train48",
)
SPLITS: dict[str, Split] = {
    **dict.fromkeys(CALIBRATION_PATIENTS, "calibration"),
    **dict.fromkeys((*TEST_PATIENTS, "Prostate3T-03-0005", "ProstateX-0001", "ProstateX-0227"), "test"),
}
IMAGES = (".nrrd", ".nii", ".nii.gz", ".mha")
MASKS = ("gland", "zones", "lesion")


def patient_of(path: Path) -> str:
    return path.name.split("_")[0]


def files_of(folders: Sequence[Path], split: Split) -> list[Path]:
    """A file is named for its patient, up to the first underscore. A mask's name ends in what it outlines."""
    chosen = [
        path
        for folder in folders
        for path in sorted(folder.glob("*"))
        if path.name.endswith(IMAGES)
        and not path.name.split(".")[0].endswith(MASKS)
        and SPLITS.get(patient_of(path), "training") == split
    ]
    if not chosen:
        raise InputError(f"There are no needle-free images for {split} in {', '.join(map(str, folders))}.")
    return chosen


def read_backgrounds(paths: Sequence[Path]) -> list[Background]:
    """Each scan of a large folder is drawn less often, so that one kind of scan does not crowd out the rest."""
    folders = [path.parent for path in paths]
    return [replace(as_background(read_volume(path)), weight=folders.count(path.parent) ** -0.5) for path in paths]
