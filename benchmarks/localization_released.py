"""The needle finder of another checkout, such as 68797d0, in a process of its own that runs this file."""

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import IO, cast

import numpy as np

from needlekit.localization import results
from needlekit.localization.pipeline import localize
from needlekit.localization.results import Hint
from needlekit.volume import Volume


def seconds_taken(work: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of the CPU."""
    clock, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - clock, time.process_time() - cpu


class OtherCheckout:
    """It is told a hint's planned path alone, since 68797d0 knows of no earlier needles or planning scan."""

    def __init__(self, checkout: Path) -> None:
        if not (checkout / "Library" / "needlekit").is_dir():
            sys.exit(f"{checkout} is not a checkout of NeedleKit.")
        environment = os.environ | {"PYTHONPATH": str(checkout / "Library")}
        self.child = subprocess.Popen(
            [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )

    def ask(self, volume: Volume, hint: Hint | None = None) -> dict:
        request, path_ras = io.BytesIO(), np.zeros(0) if hint is None or hint.path_ras is None else hint.path_ras
        np.savez(request, voxels=volume.voxels, ijk_to_ras=volume.ijk_to_ras, path_ras=path_ras)
        requests, answers = cast(IO[bytes], self.child.stdin), cast(IO[bytes], self.child.stdout)
        requests.write(b"%d\n" % request.tell() + request.getvalue())
        requests.flush()
        return json.loads(answers.readline())

    def candidates(
        self, volume: Volume, hint: Hint | None = None
    ) -> "list[results.FoundNeedle]":  # 68797d0 lacks that name.
        needles = self.ask(volume, hint)["needles"]
        for fields in needles:
            fields.update({name: np.array(value) for name, value in fields.items() if isinstance(value, list)})
        return [results.FoundNeedle(**fields) for fields in needles]

    def seconds_taken(self, volume: Volume) -> tuple[float, float]:
        return tuple(self.ask(volume)["seconds"])


def answer(request: dict[str, np.ndarray]) -> dict:
    volume, needles = Volume(request["voxels"], request["ijk_to_ras"]), []
    hint = Hint(request["path_ras"]) if request["path_ras"].size else None
    seconds = seconds_taken(lambda: needles.extend(localize(volume, hint, min_confidence=0)))
    return {"needles": [asdict(needle) for needle in needles], "seconds": seconds}


if __name__ == "__main__":
    while size := sys.stdin.buffer.readline():
        request = dict(np.load(io.BytesIO(sys.stdin.buffer.read(int(size)))))
        print(json.dumps(answer(request), default=lambda value: value.tolist()), flush=True)
