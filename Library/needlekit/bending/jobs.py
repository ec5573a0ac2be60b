"""The panel's long jobs. A model is passed to the panel, and kept in the scene, as its file in base64."""

import base64
import binascii
from collections.abc import Sequence
from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.bending.folders import read_cases
from needlekit.bending.image_files import ImageFiles
from needlekit.bending.images import Fibres
from needlekit.bending.model import BendingModel, load_model, model_from_bytes, model_to_bytes
from needlekit.bending.sources import TrackReader
from needlekit.bending.training import train
from needlekit.errors import InputError
from needlekit.tracks import Track

MAX_SCENE_TRACKS = 50


def model_to_text(model: BendingModel) -> str:
    return base64.b64encode(model_to_bytes(model)).decode()


def model_from_text(text: str) -> BendingModel:
    """Empty text gives the shipped model."""
    try:
        return model_from_bytes(base64.b64decode(text), "The scene's model") if text else load_model()
    except binascii.Error as error:
        raise InputError("The scene's model is damaged.") from error


def train_folder(
    folder: Path,
    reader: TrackReader,
    kinds: Sequence[str],
    folds: int,
    ignored: Sequence[str],
    progress: Progress = no_progress,
) -> tuple[str, list[str]]:
    """The model, and notes on what was left out."""
    model = train(read_cases(folder, reader), kinds, folds, ignored=ignored, progress=progress)
    return model_to_text(model), reader.notes + model.notes


def read_case(path: Path, reader: TrackReader) -> tuple[list[Track], list[str]]:
    """One patient's tracks, and notes on what was left out."""
    case, *others = read_cases(path, reader)
    if others:
        raise InputError(
            f"{path.name} holds {len(others) + 1} patients, and a scene is of one. Give only that one's rows."
        )
    if len(case.tracks) > MAX_SCENE_TRACKS:
        raise InputError(f"{path.name} holds {len(case.tracks):,} tracks, and a scene takes up to {MAX_SCENE_TRACKS}.")
    return case.tracks, reader.notes


def read_fibres(path: Path) -> Fibres | None:
    return ImageFiles(fibre_directions=path).load().fibres
