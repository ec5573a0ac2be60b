"""A trained model with the record of its validation, and its file: arrays and one JSON header in an `.npz`."""

import io
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.cone import Cone
from needlekit.bending.features import Feature, needs
from needlekit.bending.kriging import FLAT_PRIOR
from needlekit.bending.regressors import RUNNERS, Encoding, Regressor, window_of
from needlekit.bending.rollout import Method
from needlekit.bending.trials import PLAN
from needlekit.bending.validation import USES, MethodErrors
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned, replacing

KIND, VERSION = "bending-model", 1
MAX_BYTES = 200_000_000
SHIPPED = Path(__file__).with_name("electrodes.npz")
PLAIN_FIELDS = ("defaults", "track_test", "ranked_by", "r_squared", "cases", "tracks", "knows_aim", "remark")


class Effect(NamedTuple):
    feature: Feature
    p_value: float
    tip_shift_mm: float


@dataclass(frozen=True, eq=False)
class BendingModel:
    methods: dict[str, Method]
    cones: dict[str, dict[str, Cone]]
    """By method, then by use: extending a measured track, or following a plan."""
    defaults: dict[str, str]
    """For each use, the method that did best in validation."""
    track_test: str
    """The test that chose the default for measured tracks."""
    scores: list[MethodErrors]
    effects: list[Effect]
    ranked_by: str
    """The method in which each feature's shift of the tip was measured."""
    r_squared: float
    cases: int
    tracks: int
    knows_aim: bool
    """Whether it was validated against real plans, so that the cone of a plan includes the error of aiming."""
    remark: str = ""
    """Shown with the validation, such as the result of a later test on other patients."""
    notes: list[str] = field(default_factory=list)
    """Notes on what training left out. They name cases, so they are not saved."""

    def method(self, use: str, name: str | None = None) -> Method:
        if name is not None and name not in self.methods:
            raise InputError(f"The model has no method {name}. It has {', '.join(self.methods)}.")
        return self.methods[name or self.defaults[use]]

    def deciding_test(self, use: str) -> str:
        return PLAN if use == PLAN else self.track_test

    def needs(self, use: str, name: str | None = None) -> list[str]:
        return needs(self.method(use, name).features)


def check_model_path(path: Path) -> None:
    """Also called before training, so that a mistyped name fails at once and cannot overwrite the tracks."""
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise InputError(f"A model's file must end in .npz, as site.npz does, and {path.name} does not.")


def model_to_bytes(model: BendingModel) -> bytes:
    arrays: dict[str, Any] = {}
    methods: dict[str, Any] = {}
    for name, method in model.methods.items():
        arrays[f"{name}.prior"] = method.prior
        methods[name] = {"cones": {use: asdict(cone) for use, cone in model.cones[name].items()}}
        if regressor := method.regressor:
            arrays |= {f"{name}.weights.{key}": array for key, array in regressor.weights.items()}
            methods[name] |= {"encoding": asdict(regressor.encoding), "bend_scale": regressor.bend_scale}
    header = {name: getattr(model, name) for name in PLAIN_FIELDS}
    header |= {"methods": methods, "scores": [asdict(score) for score in model.scores], "effects": model.effects}
    arrays["header"] = np.frombuffer(dump_versioned(KIND, VERSION, header).encode(), dtype=np.uint8)
    np.savez_compressed(content := io.BytesIO(), **arrays)
    return content.getvalue()


def save_model(path: Path, model: BendingModel) -> None:
    check_model_path(path)
    with replacing(path) as scratch:
        scratch.write_bytes(model_to_bytes(model))


def _method(name: str, entry: dict[str, Any], arrays: dict[str, Array]) -> Method:
    prior = arrays[f"{name}.prior"].reshape(FLAT_PRIOR.shape)
    if "encoding" not in entry:
        return Method(name, prior)
    stored, prefix = entry["encoding"], f"{name}.weights."
    features = tuple(Feature(*feature) for feature in stored["features"])
    weights = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    # Weights that do not fit together fail here, rather than in the middle of a prediction.
    RUNNERS[name](weights, np.zeros((1, window_of(name), len(features)), dtype=np.float32))
    encoding = Encoding(features, np.array(stored["centres"]), np.array(stored["scales"]))
    return Method(name, prior, Regressor(name, encoding, weights, entry["bend_scale"]))


def _cone(weights: list[float], distances_mm: list[float], factors: list[float], reach_mm: float) -> Cone:
    return Cone(np.array(weights), np.array(distances_mm), np.array(factors), reach_mm)


def _parse(content: bytes, source: str) -> BendingModel:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{source} unpacks to more than the limit of {MAX_BYTES // 10**6} MB.")
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        arrays = dict(stored)
    header = load_versioned(arrays.pop("header").tobytes(), KIND, VERSION, source)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError
    entries = header["methods"]
    return BendingModel(
        methods={name: _method(name, entry, arrays) for name, entry in entries.items()},
        cones={name: {use: _cone(**entry["cones"][use]) for use in USES} for name, entry in entries.items()},
        scores=[MethodErrors(**score) for score in header["scores"]],
        effects=[Effect(Feature(*feature), *figures) for feature, *figures in header["effects"]],
        **{name: header[name] for name in PLAIN_FIELDS},
    )


def model_from_bytes(content: bytes, source: str) -> BendingModel:
    try:
        return _parse(content, source)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError) as error:
        raise InputError(f"{source} is not a NeedleKit bending model, or is damaged.") from error


def load_model(path: str | Path | None = None) -> BendingModel:
    """Read a model, by default the shipped one for depth electrodes."""
    path = Path(path or SHIPPED)
    try:
        with path.open("rb") as file:
            return model_from_bytes(file.read(MAX_BYTES), path.name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
