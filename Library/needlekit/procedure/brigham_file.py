"""The files of Brigham's ProstateTemplateBiopsy module, such as `zframe003.txt`. Each holds a frame and its grid."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.table_text import parse_number

MAX_BYTES = 100_000
SETTING = re.compile(r"^[ \t]*([a-z][a-z \t]*\d*)[ \t]*:(.*)$", re.IGNORECASE | re.MULTILINE)
ROD = re.compile(r"fiducial ?\d+")


def _settings(path: Path) -> list[tuple[str, str]]:
    """The `name: value` lines. The rest of the file is prose."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_BYTES)
    return [(" ".join(name.lower().split()), value) for name, value in SETTING.findall(text)]


def is_brigham_file(path: Path) -> bool:
    return any(ROD.fullmatch(name) or name == "template origin" for name, _ in _settings(path))


@dataclass(frozen=True)
class BrighamFile:
    path: Path
    settings: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> "BrighamFile":
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is too large for a frame's file: the limit is {MAX_BYTES // 1000} kB.")
        settings: dict[str, str] = {}
        for name, value in _settings(path):
            settings[name] = f"{settings[name]}\n{value}" if name in settings else value
        return cls(path, settings)

    def rods_mm(self) -> Array:
        return np.reshape([self.numbers(name, 6) for name in self.settings if ROD.fullmatch(name)], (-1, 2, 3))

    def grid(self, max_holes: int) -> tuple[list[str], Array]:
        """Each hole's label, and where it opens on the operator's face. Columns run along -x, and rows along -y."""
        rows, columns = self.words("vertical labels"), self.words("horizontal labels")
        if len(rows) * len(columns) > max_holes:
            raise InputError(
                f"{self.path.name} has {len(rows) * len(columns):,} holes, and the limit is {max_holes:,}."
            )
        first = self.words("grid coordinate order")[0].lower()
        if first not in ("horizontal", "vertical"):
            raise InputError(f'{self.path.name}: "Grid coordinate order" must start with Horizontal or Vertical.')
        steps_mm = np.array([[0, -self.number("vertical offset"), 0], [-self.number("horizontal offset"), 0, 0]])
        pattern = "{1},{0}" if first == "horizontal" else "{0},{1}"
        places = np.indices((len(rows), len(columns))).reshape(2, -1).T
        labels = [pattern.format(rows[row], columns[column]) for row, column in places]
        return labels, self.numbers("template origin", 3) + places @ steps_mm

    def words(self, name: str) -> list[str]:
        """Brackets are ignored, as one is missing in `zframe005.txt`."""
        if name not in self.settings:
            raise InputError(f'{self.path.name} lacks the line "{name.capitalize()}:".')
        if "\n" in self.settings[name]:
            raise InputError(f'{self.path.name} has the line "{name.capitalize()}:" twice.')
        words = [word.strip() for word in re.sub(r"[()]", " ", self.settings[name]).split(",")]
        if not all(words):
            raise InputError(f'{self.path.name}: a value is missing in "{name.capitalize()}".')
        return words

    def numbers(self, name: str, count: int) -> Array:
        words = self.words(name)
        try:
            return np.reshape([parse_number(word, ".") for word in words], count)
        except ValueError as error:
            wanted = f"{count} numbers" if count > 1 else "one number"
            raise InputError(
                f'{self.path.name}: "{name.capitalize()}" needs {wanted}, in mm with a decimal point, '
                f"not {self.settings[name].strip()}."
            ) from error

    def number(self, name: str, default: float | None = None) -> float:
        return default if default is not None and name not in self.settings else float(self.numbers(name, 1)[0])
