"""Installs a feature's packages when it is first used."""

import importlib
import os
import subprocess
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from needlekit.errors import InputError
from needlekit.extras import EXTRAS
from needlekit.gui.worker import WORKER_PYTHON, WORKERS

KEPT = ("numpy", "scipy", "vtk", "simpleitk", "pillow", "pydicom", "packaging", "torch")
"""What Slicer bundles, and the build of torch that the user chose."""
OTHER_BUILDS = {"onnxruntime": ("onnxruntime-gpu", "onnxruntime-directml"), "xgboost-cpu": ("xgboost",)}
"""Another extension may have brought one of these, whose files pip would overwrite."""
_installed: set[Requirement] = set()
"""Known to be there, so that a needle's scan does not wait for them to be looked up again."""


def requirements(extras: Iterable[str]) -> list[Requirement]:
    """Those that apply to this computer."""
    parsed = {Requirement(text) for extra in extras for text in EXTRAS[extra]}
    return sorted((each for each in parsed if not each.marker or each.marker.evaluate()), key=str)


def purposes() -> dict[str, str]:
    """What each package is for, as the user is told before it is installed."""
    boosting, exporting = _("trains a biopsy score on your own cases"), _("saves a network that you have trained")
    return {
        "arviz": _("checks that Markov chains have settled"),
        "einops": _("is a part of the needle finder's networks, for training them"),
        "matplotlib": _("draws the pictures in reports"),
        "monai": _("builds the networks that you train"),
        "onnx": exporting,
        "onnxruntime": _("runs the networks that find needles and outline organs"),
        "onnxscript": exporting,
        "openpyxl": _("reads Excel files"),
        "pydicom": _("reads DICOM files"),
        "pyigtl": _("takes live frames from the scanner, by OpenIGTLink"),
        "pymc": _("estimates uncertainty by Markov chains"),
        "pynetdicom": _("receives the images that the scanner sends"),
        "PyNiteFEA": _("is a second solver for a needle's bending"),
        "reportlab": _("writes reports as PDF"),
        "safetensors": _("saves training, so that it can go on later"),
        "scikit-fem": _("computes how tissue yields to a probe"),
        "scikit-learn": _("learns how your needles or electrodes bend"),
        "torch": _("trains networks"),
        "tqdm": _("shows the progress of training"),
        "xgboost": boosting,
        "xgboost-cpu": boosting,
    }


def constraints(wheels: Path | None = None) -> list[str]:
    """Lines for pip that leave what Slicer bundles as it is. With `wheels`, it takes from that folder alone."""
    pins = [f"{each.name}=={each.version}" for name in KEPT for each in metadata.distributions(name=name)]
    # pyigtl needs crcmod, which is published with no wheel. With no compiler, pip makes one of plain Python.
    source = ["--no-index", f"--find-links {wheels.resolve().as_uri()}"] if wheels else ["--no-binary crcmod"]
    return ["--only-binary :all:", *source, *pins]


def _is_installed(requirement: Requirement) -> bool:
    names = (requirement.name, *OTHER_BUILDS.get(requirement.name, ()))
    return any(slicer.packaging.pip_check(f"{name}{requirement.specifier}") for name in names)


def _is_allowed(missing: list[Requirement], wheels: Path | None) -> bool:
    """Slicer's own question only counts the packages."""
    lines = [f"• {each.name} {purposes()[each.name]}." for each in missing]
    source = _("They come from {folder}.").format(folder=wheels) if wheels else _("They are downloaded once.")
    question = _("{source} Install them into Slicer, with the packages that they need?").format(source=source)
    text = "\n".join([_("NeedleKit needs these Python packages:"), "", *lines, "", question])
    return slicer.util.confirmOkCancelDisplay(text, _("Install packages"))


def ensure_packages(extras: Iterable[str], wheels: Path | None = None) -> None:
    """With `wheels`, from that folder alone."""
    if os.environ.get(WORKER_PYTHON):
        return
    if not (unchecked := [each for each in requirements(extras) if each not in _installed]):
        return
    importlib.invalidate_caches()
    _installed.update(filter(_is_installed, unchecked))
    missing = [each for each in unchecked if each not in _installed]
    if any(requirement.name == "torch" for requirement in missing):
        raise InputError(_("This needs torch. Install the PyTorch extension, and then torch from its module."))
    if not missing:
        return
    if slicer.packaging.isPipInstallInProgress():
        raise InputError(_("Packages are being installed. Try again when that is done."))
    names = ", ".join(requirement.name for requirement in missing)
    if not _is_allowed(missing, wheels):
        raise InputError(_("This needs packages that were not installed: {names}.").format(names=names))
    # A child would keep the old version of what it has loaded, and on Windows would lock its files.
    for worker in WORKERS.values():
        if not worker.is_busy:
            worker.stop()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "constraints.txt"
        path.write_text("\n".join(constraints(wheels)))
        try:
            slicer.packaging.pip_ensure(missing, constraints=path, prompt_install=False, requester="NeedleKit")
        except (RuntimeError, subprocess.CalledProcessError) as error:
            if wheels:
                problem = _("{names} could not be installed. Use Save packages on a computer with the same system.")
            else:
                problem = _("{names} could not be installed. With no internet, use Prepare from a folder, below.")
            raise InputError(problem.format(names=names)) from error
