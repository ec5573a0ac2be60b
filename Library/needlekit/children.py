"""A child process that keeps a link open for Slicer. The two exchange lines of JSON.

It ends when its standard input closes, which the system sees to even if Slicer is killed.
"""

import base64
import io
import json
import os
import queue
import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from needlekit import codec
from needlekit.errors import explain
from needlekit.files import plain


def pack(value: Any) -> str:
    """Encode a value that may hold arrays or dataclasses as text, so that no image has to be written to disk."""

    def as_text(array: np.ndarray) -> str:
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        return base64.b64encode(content.getvalue()).decode()

    return codec.dumps(value, codec.name_of, as_text)


def unpack(text: str) -> Any:
    return codec.loads(text, codec.own, lambda content: np.load(io.BytesIO(base64.b64decode(content))))


class Parent:
    """The child's end of its connection to Slicer."""

    def __init__(self) -> None:
        self.is_there = True
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # What libraries print must not get into the answers.

    def listen(self) -> None:
        for line in sys.stdin:
            self._requests.put(json.loads(line))
        self.is_there = False

    def requests(self) -> list[Any]:
        return [self._requests.get() for _ in range(self._requests.qsize())]

    def tell(self, kind: str, content: Any) -> None:
        with suppress(OSError):  # The parent has ended.
            print(json.dumps([kind, content], default=plain), file=self._answers, flush=True)


def serve() -> None:
    """The first line names a function and its arguments. It is called with the `Parent` before them."""
    parent = Parent()
    try:
        name, arguments = json.loads(sys.stdin.readline())
        function = codec.own(name)
        # Only after the imports: on Windows, loading a library waits for a thread that reads standard input.
        threading.Thread(target=parent.listen, daemon=True).start()
        function(parent, **arguments)
    except Exception as error:
        parent.tell("failed", explain(error)[0])
    os._exit(0)  # Exit at once, so that no library's thread keeps the process alive.
