import itertools
import multiprocessing

import numpy as np
import pytest

from localization.scans import ENTRY, TIP, tube_scan
from needlekit.errors import InputError
from needlekit.intensity import scale_intensity
from needlekit.localization.cases import LabelledScan, label_in
from needlekit.localization.training.batches import Answers, BatchMaker, BatchSizes
from needlekit.localization.training.feeding import feeding

SIZES = BatchSizes(new_scans=2, old_scans=1, new_views=24, replayed_views=2)


def one_tube(_rng, count):
    scan = scale_intensity(tube_scan([ENTRY, TIP], shape=(12, 64, 64), spacing=(1.2, 1.2, 3)))
    return [LabelledScan(scan, [label_in(scan, [ENTRY, TIP])], scan.voxels < 0.3)] * count


def no_scans(_rng, _count):
    raise InputError("There are no scans.")


class CountingMaker(BatchMaker):
    """Each batch says how many answers its maker has had."""

    def make(self, rng):
        batch = super().make(rng)
        batch.finder["answered"] = np.array(len(self.recent) // SIZES.new_scans)
        return batch


def test_answers_give_proposals_and_mistakes_to_the_batch_that_they_belong_to():
    maker, rng = BatchMaker(one_tube, SIZES), np.random.default_rng(0)
    first, _ = maker.make(rng), maker.make(rng)
    examples, views = maker.unanswered[0]
    assert (len(first.finder["image"]), len(first.refiner["image"])) == (3, 26)
    heats = first.finder["heat"][:2, 0]
    maker.review(Answers(heats, {5: np.full((3, 2, 96, 32), -9.0)}), rng)
    assert list(maker.recent) == examples
    assert all(example.proposals[0].distance_mm((ENTRY + TIP)[None] / 2) < 2 for example in examples)
    assert not any(example.proposals for example in maker.unanswered[0][0])
    assert [example for example, _ in maker.mistakes] == [views[5][0]]


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_differ_their_answers_reach_the_maker_and_no_process_is_left(workers):
    images, answered, others = set(), [], multiprocessing.active_children()
    with feeding(CountingMaker(one_tube, SIZES), [0], workers) as batches:
        for batch, reply in itertools.islice(batches, 10):
            images.add(batch.refiner["image"].numpy().tobytes())
            answered.append(int(batch.finder["answered"]))
            reply(None)
    assert len(images) == 10
    assert max(answered) >= 2
    assert set(multiprocessing.active_children()) <= set(others)


def test_an_error_in_a_worker_stops_the_training():
    with pytest.raises(InputError, match="no scans"), feeding(BatchMaker(no_scans, SIZES), [0], 1) as batches:
        next(batches)
