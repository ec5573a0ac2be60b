"""Makes batches in several processes at once, because one core cannot keep a GPU busy."""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from needlekit.localization.training.batches import Answers, Batch, BatchMaker
from needlekit.threads import one_blas_thread, thread_limit

MOST_WORKERS = 15
Reply = Callable[[Answers | None], None]


def spare_cores() -> int:
    return min((thread_limit() or os.cpu_count() or 1) - 1, MOST_WORKERS)


class BatchStream(IterableDataset):
    """Each worker has its own copy of the maker, and its own queue of answers."""

    def __init__(self, maker: BatchMaker, seed: list[int], queues: list[Any]) -> None:
        self.maker, self.seed, self.queues = maker, seed, queues

    def __iter__(self) -> Iterator[tuple[int, Batch]]:
        number = 0
        if worker := get_worker_info():
            number, os.environ["OMP_NUM_THREADS"] = worker.id, "1"
        for count in itertools.count():
            rng = np.random.default_rng([*self.seed, number, count])
            with one_blas_thread:
                with suppress(Empty):
                    while True:
                        self.maker.review(self.queues[number].get_nowait(), rng)
                batch = self.maker.make(rng)
            yield number, batch


@contextmanager
def feeding(maker: BatchMaker, seed: list[int], workers: int) -> Iterator[Iterator[tuple[Any, Reply]]]:
    """Endless batches of tensors, each with a function to call with its answers. With no workers they are made here."""
    queues: list[Any] = [multiprocessing.Queue() for _ in range(workers)] or [SimpleQueue()]
    stream = BatchStream(maker, seed, queues)
    is_pinned = workers > 0 and torch.cuda.is_available()
    loader = DataLoader(stream, batch_size=None, num_workers=workers, pin_memory=is_pinned, in_order=not workers)
    batches = ((batch, queues[number].put) for number, batch in loader)
    try:
        yield batches
    finally:
        batches.close()
        for queue in queues[:workers]:
            # Answers that no worker will read must not keep the program from ending.
            queue.cancel_join_thread()
