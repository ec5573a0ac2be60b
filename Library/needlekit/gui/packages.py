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


def requirements(extras: Iterable[str]) -> list[Requirement]:
    """Those that apply to this computer."""
    parsed = {Requirement(text) for extra in extras for text in EXTRAS[extra]}
    return sorted((each for each in parsed if not each.marker or each.marker.evaluate()), key=str)


def constraints() -> list[str]:
    """Lines for pip that leave what Slicer bundles as it is."""
    pins = [f"{each.name}=={each.version}" for name in KEPT for each in metadata.distributions(name=name)]
    # pyigtl needs crcmod, which has no wheel, and installs as plain Python where there is no compiler.
    return ["--only-binary :all:", "--no-binary crcmod", *pins]


def _is_installed(requirement: Requirement) -> bool:
    names = (requirement.name, *OTHER_BUILDS.get(requirement.name, ()))
    return any(slicer.packaging.pip_check(f"{name}{requirement.specifier}") for name in names)


def ensure_packages(extras: Iterable[str], wheels: Path | None = None) -> None:
    """With `wheels`, from that folder alone."""
    if os.environ.get(WORKER_PYTHON):
        return
    importlib.invalidate_caches()
    missing = [each for each in requirements(extras) if not _is_installed(each)]
    if any(requirement.name == "torch" for requirement in missing):
        raise InputError(_("This needs torch. Install the PyTorch extension, and then torch from its module."))
    if not missing:
        return
    if slicer.packaging.isPipInstallInProgress():
        raise InputError(_("Packages are being installed. Try again when that is done."))
    # A child would keep the old version of what it has loaded, and on Windows would lock its files.
    for worker in WORKERS.values():
        if not worker.is_busy:
            worker.stop()
    source = ["--no-index", f"--find-links {wheels.resolve().as_uri()}"] if wheels else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "constraints.txt"
        path.write_text("\n".join(source + constraints()))
        try:
            slicer.packaging.pip_ensure(missing, constraints=path, requester="NeedleKit")
        except (RuntimeError, subprocess.CalledProcessError) as error:
            names = ", ".join(requirement.name for requirement in missing)
            raise InputError(_("This needs packages that were not installed: {names}.").format(names=names)) from error
