"""Every feature's time in the panel, the command and Python, on a usual input and on ten times that.

    python benchmarks/speed.py DATA [FEATURE...] [--released CHECKOUT] [--sizes 1] [--ways command python]

Each figure is "first; later". The later is the median of up to three more runs, and slow work has none.
A version's panels share one Slicer and its workers. For a panel's very first use, name that feature alone.
"""

import argparse
import compileall
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speed_baselines import BASELINES
from speed_case_inputs import CASE_INPUTS
from speed_inputs import INPUTS, Input, Place
from speed_timing import MARK

HERE = Path(__file__).resolve().parent
FEATURES = INPUTS | CASE_INPUTS
WAYS = ("panel", "command", "python", "peer")
COLUMNS = ("Panel", "Freeze", "Command", "Python")
# Nothing is imported beforehand, as importing is part of the first run.
CHILD = "import sys; sys.path += {paths!r}; import speed_timing; speed_timing.{function}(*{folders!r})"

Figures = dict[str, Any]


def figure(seconds: float) -> str:
    return f"{seconds:.{3 if seconds < 0.095 else 2 if seconds < 9.995 else 0}f}" if seconds >= 0.001 else "<0.001"


def first_and_later(seconds: list[float]) -> str:
    return figure(seconds[0]) + (f"; {figure(statistics.median(seconds[1:]))}" if seconds[1:] else "")


@dataclass
class Checkout:
    """One version of NeedleKit, timed by its own `speed_calls.py` and `speed_panels.py`."""

    root: Path
    panels: dict[Path, Figures] = field(default_factory=dict)
    has_failed: bool = False

    def __post_init__(self) -> None:
        calls = runpy.run_path(str(self.root / "benchmarks" / "speed_calls.py"))
        self.features = [name for name in FEATURES if name.replace("-", "_") in calls]
        # As pip and the extension's build do. Or each run would compile the code, if Python may not keep it.
        for folder in (self.root / "Library", *self.root.glob("*/*Lib")):
            compileall.compile_dir(folder, quiet=1)

    def _child(self, function: str, folders: list[Path]) -> str:
        paths = [str(self.root / "benchmarks"), str(HERE)]
        return CHILD.format(paths=paths, function=function, folders=list(map(str, folders)))

    def _come_first(self) -> None:
        """On the path of the processes that are started next, ahead of any installed version."""
        os.environ["PYTHONPATH"] = str(self.root / "Library")

    def _python(self, *arguments: object) -> subprocess.Popen[str]:
        self._come_first()
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def _failed(self, folder: Path, problem: str) -> str:
        print(f"{folder.name} failed in {self.root}:\n{problem}", file=sys.stderr)
        self.has_failed = True
        return "FAILED"

    def time_panels(self, folders: list[Path]) -> None:
        runner = runpy.run_path(str(self.root / "Testing" / "run_selftests.py"))
        if (folders := [each for each in folders if each.name in self.features]) and runner["SLICER"]:
            self._come_first()
            done = runner["run_in_slicer"](self._child("time_panels", folders), capture_output=True, text=True)
            self.panels |= {folder: {"problem": done.stderr} for folder in folders} | reported(done.stdout)

    def panel(self, folder: Path) -> list[str]:
        if (figures := self.panels.get(folder)) is None:
            return ["not run", ""]
        if "problem" in figures:
            return [self._failed(folder, figures["problem"]), ""]
        return [first_and_later(figures["seconds"]), "{:.2f} ({:.2f})".format(*figures["freeze"])]

    def command(self, folder: Path, given: Input) -> str:
        started, process = time.perf_counter(), self._python("-m", "needlekit.cli", *given.command, "--json")
        if given.arrive:
            started = given.arrive()
        answer, errors = process.communicate()
        seconds = time.perf_counter() - started
        return figure(seconds) if process.returncode == 0 and json.loads(answer) else self._failed(folder, errors)

    def python(self, folder: Path) -> str:
        answer, errors = self._python("-c", self._child("time_call", [folder])).communicate()
        figures = reported(answer).get(folder)
        return first_and_later(figures["seconds"]) if figures else self._failed(folder, errors)

    def cells(self, folder: Path, given: Input, ways: list[str]) -> list[str]:
        if folder.name not in self.features:
            return [""] * len(COLUMNS)
        return [
            *(self.panel(folder) if given.has_panel else ["none", ""]),
            self.command(folder, given) if "command" in ways else "not run",
            self.python(folder) if "python" in ways else "not run",
        ]


def reported(printed: str) -> dict[Path, Figures]:
    reports = (json.loads(line.removeprefix(MARK)) for line in printed.splitlines() if line.startswith(MARK))
    return {Path(each["folder"]): each for each in reports}


def make_input(place: Place) -> Input:
    place.folder.mkdir(parents=True)
    given = FEATURES[place.folder.name](place)
    (place.folder / "facts.json").write_text(json.dumps(given.facts, default=str), encoding="utf-8")
    return given


def peer(feature: str, given: Input, args: argparse.Namespace) -> str:
    if feature not in BASELINES:
        return "none"
    return BASELINES[feature](given.facts | {"taps": args.taps}) if "peer" in args.ways else "not run"


def print_row(*cells: str) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path)
    add("features", nargs="*", metavar="FEATURE", help=f"of {', '.join(FEATURES)} (default: all)")
    add("--released", type=Path, metavar="CHECKOUT", help="of 68797d0, to time beside this one")
    add("--sizes", type=int, nargs="+", choices=(1, 10), default=[1, 10])
    add("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    add("--taps", metavar="PYTHON", help="one that has lavlab-taps, the peer of segment; it takes a minute more")
    args = parser.parse_args()
    if unknown := sorted(set(args.features) - set(FEATURES)):
        parser.error(f"there is no feature {unknown[0]}")
    if args.released and not (args.released / "benchmarks" / "speed_calls.py").is_file():
        parser.error(f"{args.released} is not a checkout of 68797d0")
    return args


def main() -> None:
    args, started = arguments(), time.perf_counter()
    checkouts = [Checkout(root.resolve()) for root in (HERE.parent, args.released) if root]
    with tempfile.TemporaryDirectory() as scratch:
        # Nothing is read from this computer's site, or added to it.
        os.environ |= {"NEEDLEKIT_DEVICES": f"{scratch}/site", "NEEDLEKIT_CASES": f"{scratch}/cases"}
        places = [
            Place(args.data.resolve(), Path(scratch, str(times), feature), times)
            for feature in args.features or FEATURES
            for times in args.sizes
        ]
        inputs = {place: make_input(place) for place in places}
        for checkout in checkouts if "panel" in args.ways else ():
            checkout.time_panels([place.folder for place in places if inputs[place].has_panel])

        header = ["Feature", "Input", *COLUMNS, *(f"{name}, 0.1.0" for name in COLUMNS if args.released), "Peer"]
        print_row(*header)
        print("|---" * len(header) + "|")
        for place, given in inputs.items():
            cells = [cell for checkout in checkouts for cell in checkout.cells(place.folder, given, args.ways)]
            feature = place.folder.name
            print_row(feature if place.times == args.sizes[0] else "", given.title, *cells, peer(feature, given, args))
    print(f"\nThe table took {(time.perf_counter() - started) / 60:.1f} minutes.")
    sys.exit(any(checkout.has_failed for checkout in checkouts))


if __name__ == "__main__":
    main()
