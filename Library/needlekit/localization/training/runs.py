"""Whole training runs: fine-tuning on a site's cases, and training on simulation."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError, check_range
from needlekit.localization.cases import LabelledScan, read_cases
from needlekit.localization.confidence import UNCALIBRATED, ConfidenceModel
from needlekit.localization.model import model_folder, read_manifest
from needlekit.localization.networks import build
from needlekit.localization.simulation.patients import files_of, read_backgrounds
from needlekit.localization.training import storage
from needlekit.localization.training.augmentation import SiteCases
from needlekit.localization.training.calibration import adjust, calibrate, outcomes
from needlekit.localization.training.loop import Schedule, Trainer
from needlekit.localization.training.simulated import Simulator
from needlekit.localization.validation import FINE_TUNING_STEPS, TrainingReport, score
from needlekit.torch_devices import choose_device
from needlekit.volume import read_volume

FINE_TUNING_RATE = 6e-4
AVERAGED_AT = (0.82, 0.96, 1.0)
"""The last weights alone fit the simulator too closely, and miss real needles that the mean of these finds."""


def stage(progress: Progress, first: float, last: float, name: str) -> Progress:
    return lambda share, activity: progress(first + share * (last - first), f"{name}: {activity.lower()}")


def fingerprint(data: Iterable[Array], start: nn.ModuleDict, seed: int) -> str:
    """Names a run, so that changed data or other starting weights begin afresh, and an unchanged run resumes."""
    digest = hashlib.sha256(str(seed).encode())
    for array in (*data, *(weight.detach().numpy() for weight in start.parameters())):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def arrays_of(cases: list[LabelledScan]) -> Iterator[Array]:
    for case in cases:
        yield from (case.volume.voxels, case.mask, np.array([label.tip_outside for label in case.needles]))
        yield from (label.path_ras for label in case.needles)


def fine_tune(
    cases_folder: Path,
    out: Path,
    *,
    base: Path | None = None,
    steps: int = FINE_TUNING_STEPS,
    validate: bool = True,
    device: str = "auto",
    seed: int = 0,
    progress: Progress = no_progress,
) -> TrainingReport:
    """Train once without each subject and score that subject, then once on all. Run it again to resume."""
    check_range("The number of steps", steps, 1, 1_000_000)
    check_range("The seed", seed, 0)
    base, device = model_folder(base), choose_device(device)
    if out.resolve() == base.resolve():
        raise InputError("The output folder is the model that training starts from. Choose another.")
    manifest = read_manifest(base)
    calibration = ConfidenceModel.from_manifest(manifest)
    cases = read_cases(cases_folder)
    subjects = sorted({case.subject for case in cases})
    if validate and len(subjects) < 2:
        raise InputError("Leaving one subject out needs cases of two or more subjects. Add some, or skip validation.")
    folds = subjects if validate else []

    def train(chosen: list[LabelledScan], number: int, name: str) -> nn.ModuleDict:
        start = storage.read_networks(base)
        identity = fingerprint(arrays_of(chosen), start, seed)
        trainer = Trainer(start, SiteCases(chosen), Schedule(steps, FINE_TUNING_RATE, 0, seed), device)
        shares = (number / (len(folds) + 1.02), (number + 1) / (len(folds) + 1.02))
        trainer.run(out / "checkpoints" / f"{identity}.safetensors", identity, stage(progress, *shares, name))
        return trainer.networks

    starting = storage.as_model(storage.read_networks(base), calibration, device)
    before, after, results = [], [], []
    for number, subject in enumerate(folds):
        networks = train(
            [case for case in cases if case.subject != subject], number, f"Fold {number + 1} of {len(folds)}"
        )
        tuned = storage.as_model(networks, calibration, device)
        held_out = [case for case in cases if case.subject == subject]
        before.append(score(subject, starting, held_out))
        after.append(score(subject, tuned, held_out))
        results += [outcome for case in held_out for outcome in outcomes(tuned, case)]

    networks = train(cases, len(folds), "All subjects")
    about = {"architecture": manifest.get("architecture"), "steps": steps, "seed": seed, "site_cases": len(cases)}
    storage.write_model(out, networks, adjust(calibration, results), about, base)
    report = TrainingReport(out, len(cases), before, after)
    report.write(out / "validation.html")
    progress(1.0, "Done")
    return report


def train_on_simulation(
    backgrounds: Sequence[Path],
    out: Path,
    *,
    steps: int,
    swin: bool = True,
    base: Path | None = None,
    calibration_scenes: int = 304,
    device: str = "auto",
    seed: int = 0,
    progress: Progress = no_progress,
) -> TrainingReport:
    """How the shipped model is made, from folders of needle-free scans. `base` is a model to go on from."""
    check_range("The number of steps", steps, 1, 1_000_000)
    check_range("The seed", seed, 0)
    device, architecture = choose_device(device), "swin" if swin else "unet"
    real = read_backgrounds(files_of(backgrounds, "training"))
    unseen = [read_volume(path) for path in files_of(backgrounds, "calibration")]
    torch.manual_seed(seed)
    networks = build(swin)
    if base is not None:
        # The two architectures share all but their lowest blocks.
        networks.load_state_dict(storage.read_networks(model_folder(base)).state_dict(), strict=False)
    identity = fingerprint((background.voxels for background in real), networks, seed)
    trainer = Trainer(networks, Simulator(real), Schedule(steps, seed=seed), device)
    kept = []
    for last in sorted({math.ceil(share * steps) for share in AVERAGED_AT}):
        checkpoint = out / "checkpoints" / f"{identity}-{last}.safetensors"
        trainer.run(checkpoint, identity, stage(progress, 0, 0.95, "Training"), last)
        kept.append(parameters_to_vector(trainer.networks.parameters()).detach())
    vector_to_parameters(torch.stack(kept).mean(0), trainer.networks.parameters())
    model = storage.as_model(trainer.networks, UNCALIBRATED, device)
    calibration = calibrate(model, unseen, calibration_scenes, stage(progress, 0.95, 0.99, "Finishing"))
    storage.write_model(
        out, trainer.networks, calibration, {"architecture": architecture, "steps": trainer.step, "seed": seed}
    )
    progress(1.0, "Done")
    return TrainingReport(out, 0, [], [])
