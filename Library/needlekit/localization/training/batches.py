"""The batches of both networks. Each new scan is used by both, and the networks' answers shape later batches."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from needlekit.arrays import Array
from needlekit.localization.candidates import find_candidates
from needlekit.localization.cases import LabelledScan
from needlekit.localization.planes import Planes
from needlekit.localization.thin_lines import find_thin_lines
from needlekit.localization.training.samples import Example, choose_planes, finder_sample, refiner_sample, trace_mistake
from needlekit.volume import Volume

Source = Callable[[Generator, int], list[LabelledScan]]
"""Draws that many cases, all of one size on the coarse grid."""
View = tuple[Example, Planes]

RECENT_MISTAKES, FEWEST_MISTAKES_TO_REPLAY = 120, 20
PROPOSED_SHARE = 0.45


class BatchSizes(NamedTuple):
    new_scans: int
    old_scans: int
    new_views: int
    replayed_views: int
    recent_scans: int = 250
    """Old scans and all new views are drawn from this many of the latest scans."""


SMALL_BATCHES = BatchSizes(6, 1, 30, 4)
LARGE_BATCHES = BatchSizes(12, 12, 172, 20, recent_scans=120)
"""For a GPU, which learns from a scan much faster than the scan is simulated. So each scan is used more often."""


class Batch(NamedTuple):
    finder: dict[str, Array]
    refiner: dict[str, Array]


class Answers(NamedTuple):
    """What the networks made of a batch."""

    heats: Array
    """The finder's map of each new scan."""
    mistaken_maps: dict[int, Array]
    """The refiner's maps of the views that it wrongly took for a needle, by their place in the batch."""


class BatchMaker:
    def __init__(self, source: Source, sizes: BatchSizes) -> None:
        self.source, self.sizes = source, sizes
        self.recent: deque[Example] = deque(maxlen=sizes.recent_scans)
        self.mistakes: deque[View] = deque(maxlen=RECENT_MISTAKES)
        self.unanswered: deque[tuple[list[Example], list[View]]] = deque()

    def make(self, rng: Generator) -> Batch:
        new = [Example.of(case) for case in self.source(rng, self.sizes.new_scans)]
        alike = [example for example in (*self.recent, *new) if example.heat.shape == new[0].heat.shape]
        old = [alike[index] for index in rng.integers(len(alike), size=self.sizes.old_scans)]

        seen = self.recent or new
        chosen = [seen[index] for index in rng.integers(len(seen), size=self.sizes.new_views)]
        views = [(example, choose_planes(example, rng, PROPOSED_SHARE)) for example in chosen]
        mistakes = self.mistakes if len(self.mistakes) > FEWEST_MISTAKES_TO_REPLAY else views
        views += [mistakes[index] for index in rng.integers(len(mistakes), size=self.sizes.replayed_views)]
        self.unanswered.append((new, views))
        return Batch(
            stacked([*map(finder_sample, new), *(finder_sample(example, rng) for example in old)]),
            stacked([refiner_sample(*view) for view in views]),
        )

    def review(self, answers: Answers | None, rng: Generator) -> None:
        """Takes the answers to the oldest batch that has none yet. None means that they are too poor to be of use."""
        new, views = self.unanswered.popleft()
        self.recent.extend(new)
        if answers is None:
            return
        for number, example in enumerate(new):
            heat = Volume(answers.heats[number].astype(np.float32), example.scan.coarse.ijk_to_ras)
            most = len(example.case.needles) + 2
            example.proposals = (
                find_thin_lines(example.scan.detail, heat, most) if number % 2 else find_candidates(heat, most)
            )
        for number, maps in answers.mistaken_maps.items():
            example, planes = views[number]
            self.mistakes.append((example, trace_mistake(example, planes, maps, rng)))


def stacked(samples: list[dict[str, Array]]) -> dict[str, Array]:
    """Images are stored in half precision, which is still finer than the bfloat16 that training computes in."""
    return {
        key: np.stack([sample[key] for sample in samples], dtype=np.float16 if key == "image" else np.float32)
        for key in samples[0]
    }
