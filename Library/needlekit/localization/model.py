"""A trained model: a folder with `model.json`, `finder.onnx` and `refiner.onnx`, and perhaps their 8-bit copies."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from needlekit.errors import InputError, require
from needlekit.files import read_versioned
from needlekit.localization.confidence import ConfidenceModel
from needlekit.onnx_models import Network, onnx_network

SHIPPED = Path(__file__).parent / "weights"
FORMAT, VERSION = "localization-model", 2
ENGINES = ("auto", "onnx", "torch")


@dataclass(frozen=True)
class FinderModel:
    finder: Network
    refiner: Network
    screener: Network
    """The refiner as it runs fastest, for a first look at many candidates. No tip or confidence is read from it."""
    calibration: ConfidenceModel


def model_folder(chosen: Path | None = None) -> Path:
    """The folder that was chosen, or else the one in NEEDLEKIT_LOCALIZATION_MODEL, or else the shipped one."""
    path = Path(chosen or os.environ.get("NEEDLEKIT_LOCALIZATION_MODEL") or SHIPPED)
    folder = path.parent if path.name == "model.json" else path
    for name in ("model.json", "finder.onnx", "refiner.onnx"):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a needle model: it has no {name}.")
    return folder


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / "model.json", FORMAT, VERSION)


def load_model(chosen: Path | None = None, engine: str = "auto") -> FinderModel:
    if engine not in ENGINES:
        raise InputError(f"The engine must be one of {', '.join(ENGINES)}, not {engine}.")
    folder = model_folder(chosen)
    return _load(folder.resolve(), engine, (folder / "model.json").stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load(folder: Path, engine: str, _changed_ns: int) -> FinderModel:
    manifest = read_manifest(folder)
    calibration = ConfidenceModel.from_manifest(manifest)
    # Auto is ONNX Runtime even where there is a GPU, because starting torch takes longer than many searches.
    if engine == "torch":
        storage = require("needlekit.localization.training.storage", "train")
        return storage.as_model(storage.read_networks(folder), calibration)
    finder, screener = (onnx_network(fastest_file(folder / f"{name}.onnx", manifest)) for name in ("finder", "refiner"))
    return FinderModel(finder, onnx_network(folder / "refiner.onnx"), screener, calibration)


def quantized_file(network: Path) -> Path:
    return network.with_stem(f"{network.stem}-8bit")


def digest(network: Path) -> str:
    return hashlib.sha256(network.read_bytes()).hexdigest()


def fastest_file(network: Path, manifest: dict[str, Any]) -> Path:
    """The 8-bit copy, if there is one and it was made from this very file."""
    quantized = quantized_file(network)
    return quantized if quantized.is_file() and manifest.get(f"{network.stem}_sha256") == digest(network) else network
