"""Checks before a procedure that each feature works here, and gathers packages for computers that are offline."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError, explain, require
from needlekit.files import check_writable

EXTRAS_CHECKED = ("report", "xlsx", "localization", "scanner", "live", "biopsy", "probing", "bending", "pynite", "mcmc")
"""Every extra except those that are only needed to rebuild the shipped networks and tables."""


# Each check does its own imports, so that one failed import does not stop the other checks.
def _bend(**options: str) -> None:
    from needlekit.deflection.layers import Layer, deflect
    from needlekit.deflection.priors import Prior

    deflect([Layer(3, Prior("log-normal", 20, 5))], samples=2, **options)  # type: ignore[arg-type]


def _draw() -> None:
    require("matplotlib.figure", "report").Figure().savefig(io.BytesIO())
    require("reportlab.platypus", "report")


def _localize() -> None:
    from needlekit.localization.pipeline import localize
    from needlekit.volume import Volume

    require("pydicom", "localization")
    localize(Volume(np.random.default_rng(0).rayleigh(100, (32, 64, 64)), np.eye(4)))


def _load_outlining() -> None:
    from needlekit.anatomy.outlining.prediction import load_network

    load_network()


def _score() -> None:
    from needlekit.biopsy.score import score_man

    score_man(age=66, psa=6.5, volume=45, pirads=4)


def _load_xgboost() -> None:
    # In a process of its own, as it is when it trains.
    if subprocess.run([sys.executable, "-c", "import xgboost"], capture_output=True).returncode:
        hint = " On macOS it also needs OpenMP: brew install libomp" if sys.platform == "darwin" else ""
        raise InputError(f"XGBoost is missing, or does not load.{hint}")


def _probe() -> None:
    from needlekit.probing.analysis import Settings, analyse
    from needlekit.probing.simulate import grid_points, simulate

    analyse(simulate(grid_points(5, 5, 6.0), []), Settings())


def _load_bending() -> None:
    from needlekit.bending.model import load_model

    load_model()
    require("sklearn.ensemble", "bending")


CHECKS: dict[str, Callable[[], object]] = {
    "Planning": partial(_bend, engine="ffnn"),
    "Outlining organs": _load_outlining,
    "Finding needles": _localize,
    "Receiving DICOM": partial(require, "pynetdicom", "scanner"),
    "OpenIGTLink": partial(require, "pyigtl", "live"),
    "Biopsy score": _score,
    "Training a biopsy score": _load_xgboost,
    "Probing": _probe,
    "Learned bending": _load_bending,
    "Reports with pictures": _draw,
    "xlsx files": partial(require, "openpyxl", "xlsx"),
    "PyNite engine": partial(_bend, engine="pynite"),
    "Markov chains": partial(_bend, sampler="mcmc"),
}


def check_features(progress: Progress = no_progress) -> dict[str, str]:
    """For each feature, what is wrong with it, or "" if it works."""
    problems = {}
    for index, (feature, check) in enumerate(CHECKS.items()):
        progress(index / len(CHECKS), feature)
        try:
            check()
            problems[feature] = ""
        except Exception as error:
            problems[feature] = explain(error)[0]
    progress(1.0, "Checked")
    return problems


def download_wheels(folder: Path, requirements: Sequence[str], constraints: Sequence[str]) -> int:
    """Download packages for another computer with the same system and Slicer.

    Returns how many wheels the folder has.
    """
    check_writable(folder)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "constraints.txt"
        path.write_text("\n".join(constraints))
        command = [sys.executable, "-m", "pip", "wheel", "--wheel-dir", str(folder), "--constraint", str(path)]
        finished = subprocess.run([*command, *requirements], capture_output=True, text=True, errors="replace")
    if finished.returncode:
        raise InputError(f"The packages could not be downloaded. {finished.stderr.strip()[-300:]}")
    return len(list(folder.glob("*.whl")))
