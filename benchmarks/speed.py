"""Every feature's time in the panel, the command and Python, on a usual input and on ten times that, beside a baseline.

    python benchmarks/speed.py DATA [FEATURE...]

Each figure is "first; later". The first is in a new process, and the later is the median of the next runs.
"""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed_baselines import BASELINES
from speed_inputs import INPUTS, Input, Place

HERE = Path(__file__).resolve().parent
RUNNER = runpy.run_path(str(HERE.parent / "Testing" / "run_selftests.py"))
HEADER = ("Feature", "Input", "Panel", "Freeze", "Command", "Python", "Baseline")
WATCH_BEGINS_S = 2.0
# Nothing is imported beforehand, as importing is part of the first run.
CHILD = "import sys; sys.path.append({here!r}); import {module}; {module}.report({feature!r}, {folder!r})"


def figure(seconds: float) -> str:
    return f"{seconds:.{3 if seconds < 0.095 else 2 if seconds < 9.995 else 0}f}" if seconds >= 0.001 else "<0.001"


def first_and_later(seconds: list[float]) -> str:
    return f"{figure(seconds[0])}; {figure(statistics.median(seconds[1:]))}"


def reported(done: subprocess.CompletedProcess[str]) -> dict[str, list[float]]:
    for line in done.stdout.splitlines():
        if line.startswith("Timed "):
            return json.loads(line.removeprefix("Timed "))
    raise RuntimeError(done.stdout + done.stderr)


def panel(feature: str, given: Input, folder: Path) -> list[str]:
    if not given.has_panel or not RUNNER["SLICER"]:
        return ["no Slicer" if given.has_panel else "none", ""]
    code = CHILD.format(here=str(HERE), module="speed_panels", feature=feature, folder=str(folder))
    times = reported(RUNNER["run_in_slicer"](code, capture_output=True, text=True))
    return [first_and_later(times["seconds"]), "{:.2f} ({:.2f})".format(*times["freeze"])]


def command_s(given: Input) -> float:
    arguments = [sys.executable, "-m", "needlekit.cli", *map(str, given.command), "--json"]
    started = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    if given.arrive:
        time.sleep(WATCH_BEGINS_S)
        given.arrive()
        started = time.perf_counter()
    answer, errors = process.communicate()
    seconds = time.perf_counter() - started
    assert process.returncode == 0 and json.loads(answer), errors
    return seconds


def python(feature: str, folder: Path) -> str:
    code = CHILD.format(here=str(HERE), module="speed_calls", feature=feature, folder=str(folder))
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return first_and_later(reported(done)["seconds"])


def row(feature: str, place: Place) -> list[str]:
    given = INPUTS[feature](place)
    (place.folder / "facts.json").write_text(json.dumps(given.facts, default=str), encoding="utf-8")
    return [
        feature if place.times == 1 else "",
        given.title,
        *panel(feature, given, place.folder),
        first_and_later([command_s(given), command_s(given)]),
        python(feature, place.folder),
        BASELINES[feature](given.facts) if feature in BASELINES else "none",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"of {', '.join(INPUTS)} (default: all)")
    args = parser.parse_args()
    if unknown := sorted(set(args.features) - set(INPUTS)):
        parser.error(f"there is no feature {unknown[0]}")
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for feature in args.features or INPUTS:
            for times in (1, 10):
                place = Place(args.data.resolve(), Path(scratch) / str(times) / feature, times)
                place.folder.mkdir(parents=True)
                print(f"| {' | '.join(row(feature, place))} |".replace("|  |", "| |"), flush=True)


if __name__ == "__main__":
    main()
