"""The time and answers of each engine of the needle finder: python benchmarks/localization_engines.py DATA"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from localization_speed import REPEATS, liver_with_needle

from needlekit.localization.model import SHIPPED
from needlekit.localization.pipeline import localize
from needlekit.localization.results import FoundNeedle
from needlekit.volume import Volume, read_volume


def searches(volume: Volume, engine: str, model: Path) -> tuple[list[float], FoundNeedle]:
    seconds = []
    for _ in range(REPEATS + 1):
        started = time.perf_counter()
        needles = localize(volume, engine=engine, model=model, min_confidence=0)
        seconds.append(time.perf_counter() - started)
    return seconds, needles[0]


def compare(volume: Volume, full_precision: Path) -> None:
    """Each engine runs in a new process, so that its first search includes its imports."""
    reference = None
    for name, engine, model in (
        ("ONNX Runtime, full precision", "onnx", full_precision),
        ("auto", "auto", SHIPPED),
        ("torch", "torch", SHIPPED),
    ):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            (first, *later), needle = process.submit(searches, volume, engine, model).result()
        reference = reference or needle
        print(
            f"  {name}: first {first:.2f} s, later {np.median(later):.2f} s; confidence {needle.confidence:.4f}; "
            f"tip {np.linalg.norm(needle.tip_ras - reference.tip_ras):.4f} mm from the first row's",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    real = read_volume(data / "transperineal-case" / "3_needle_t2.nrrd")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SHIPPED, folder, ignore=shutil.ignore_patterns("*-8bit.onnx"), dirs_exist_ok=True)
        for name, volume in (("Real T2", real), ("256 by 256 by 128", liver_with_needle(data))):
            print(name)
            compare(volume, Path(folder))


if __name__ == "__main__":
    main()
