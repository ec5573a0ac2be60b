"""How NeedleKit uses the cores: threads of its own for large work, and a single one inside BLAS."""

import ctypes
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
BlasControl = tuple[Callable[[], int], Callable[[int], None]]


def thread_limit() -> int:
    """The user's OMP_NUM_THREADS, or 0 for none."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], least_each: int = 2) -> list[Result]:
    """`map`, on several cores. A thread is started only for every `least_each` items."""
    count = min(thread_limit() or os.cpu_count() or 1, len(items) // least_each, 8)
    if count < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, items))


@functools.cache
def _blas_controls() -> list[BlasControl]:
    """The functions that read and set the threads of the OpenBLAS in NumPy's wheel, and of that in SciPy's.

    threadpoolctl would find them too, but Slicer does not bundle it.
    """
    controls: list[BlasControl] = []
    for package in filter(None, map(importlib.util.find_spec, ("numpy", "scipy"))):
        folder = Path(str(package.origin)).parent
        for path in (*folder.with_suffix(".libs").glob("*openblas*"), *folder.glob(".dylibs/*openblas*")):
            library = ctypes.CDLL(str(path))
            for name in ("scipy_openblas_{}_num_threads", "scipy_openblas_{}_num_threads64_"):
                if hasattr(library, name.format("get")):
                    controls.append((library[name.format("get")], library[name.format("set")]))
    return controls


class _OneBlasThread(ContextDecorator):
    """BLAS has one setting for the whole process.

    So the first call to start saves it, and the last to end restores it.
    """

    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0
        self._callers_counts: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._callers_counts = [get_count() for get_count, _ in _blas_controls()]
                for _, set_count in _blas_controls():
                    set_count(1)
            self._calls += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                for (_, set_count), count in zip(_blas_controls(), self._callers_counts, strict=True):
                    set_count(count)


one_blas_thread = _OneBlasThread()
"""Decorates a public function that computes. While it runs, BLAS has one thread, and then the caller's number again.

NeedleKit's matrices are too small to gain from more, and on a busy computer BLAS's threads hold each other up.
"""
