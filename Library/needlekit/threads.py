"""Using every core, for the NumPy and SciPy work around the networks."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_limit() -> int:
    """The user's OMP_NUM_THREADS, or 0 for none."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    count = min(thread_limit() or os.cpu_count() or 1, len(items) // 2, 8)
    if count < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, items))
