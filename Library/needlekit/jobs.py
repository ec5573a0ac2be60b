"""The worker's own process. It reads job folders from standard input, and answers in lines of JSON."""

import importlib
import inspect
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any, TextIO

from needlekit import codec
from needlekit.errors import explain
from needlekit.scratch import sweep

REQUEST, RESULT, CANCEL = "request", "result", "cancel"
RELEASE_SECONDS = 0.5


class Cancelled(BaseException):
    """The user cancelled the job. It is not an `Exception`, so that no job catches it by accident."""


def serve() -> None:
    # Libraries print, even from C, and a child such as pip may read input. So move the pipes out of their reach.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _answer(answers, "started", os.getpid())
    try:
        for line in requests:
            _run(Path(json.loads(line)), answers)
    finally:
        # The pipes close only when Slicer has died. Wait until the system has released its files, and then remove them.
        time.sleep(RELEASE_SECONDS)
        sweep()


def import_module(name: str) -> None:
    importlib.import_module(name)


def _answer(answers: TextIO, *message: Any) -> None:
    print(json.dumps(message), file=answers, flush=True)


def _run(folder: Path, answers: TextIO) -> None:
    def progress(share: float, activity: str) -> None:
        if (folder / CANCEL).exists():
            raise Cancelled
        _answer(answers, "progress", float(share), activity)

    try:
        importlib.invalidate_caches()  # Packages may have been installed since the last job.
        name, arguments = codec.load(folder / REQUEST)
        shutil.rmtree(folder / REQUEST, ignore_errors=True)  # No scan stays on disk if Slicer dies.
        function = codec.own(name)
        if "progress" in inspect.signature(function).parameters:
            arguments["progress"] = progress
        codec.save(folder / RESULT, function(**arguments))
    except Cancelled:
        _answer(answers, "failed", "Cancelled.", "")
    except Exception as error:
        _answer(answers, "failed", *explain(error))
    else:
        _answer(answers, "done")
