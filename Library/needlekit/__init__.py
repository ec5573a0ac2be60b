"""NeedleKit: MRI-guided needle procedures. Positions are world RAS millimetres, and stiffness is kPa."""

import ast
import functools
import importlib
import os
from pathlib import Path

__version__ = "0.1.0"

THREAD_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
"""For the command and the worker. On a busy computer, threads that spin hold each other up for minutes."""

# Or ONNX Runtime reports its use to its maker as soon as it is imported, which the packages for training do too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@functools.cache
def _public_names() -> dict[str, tuple[str, str]]:
    """Each one's module, and its name there. They are listed once, in the file that type checkers read."""
    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
    imports = (line for line in stub.body if isinstance(line, ast.ImportFrom))
    return {each.asname or each.name: (str(line.module), each.name) for line in imports for each in line.names}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return sorted(_public_names())
    if name not in _public_names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, own_name = _public_names()[name]
    return getattr(importlib.import_module(module), own_name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_public_names()})
