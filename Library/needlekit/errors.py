"""The errors whose message is meant for the user."""

import importlib
import math
import traceback
from types import ModuleType


class InputError(ValueError):
    """The user's input cannot be used. The message is one line that names the cause."""

    def __str__(self) -> str:
        return " ".join(super().__str__().split("\n"))  # A name that it quotes may hold a line break.


def explain(error: Exception) -> tuple[str, str]:
    """One line for the user, and a traceback if the fault is NeedleKit's own."""
    if isinstance(error, InputError):
        return str(error), ""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.", ""
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or use a smaller input.", ""
    return f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra to install for it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs the package {error.name}. In NeedleKit\'s folder, run: pip install ".[{extra}]"'
        ) from error


def check_range(name: str, value: float, lowest: float, highest: float = math.inf, unit: str = "") -> None:
    """Refuse a number that is not finite, or lies outside the closed range."""
    if not (math.isfinite(value) and lowest <= value <= highest):
        allowed = f"at least {lowest:g}" if math.isinf(highest) else f"from {lowest:g} to {highest:g}"
        raise InputError(f"{name} must be {f'{allowed} {unit}'.strip()}, not {value:g}.")
