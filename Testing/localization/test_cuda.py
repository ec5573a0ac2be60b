import shutil

import numpy as np
import pytest
import torch

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.localization.model import SHIPPED
from needlekit.localization.pipeline import localize
from needlekit.localization.simulation.backgrounds import generate_background
from needlekit.localization.tracking import training as tracker_training
from needlekit.localization.training import runs
from needlekit.onnx_models import onnx_network
from needlekit.volume import Volume, write_volume

pytestmark = pytest.mark.cuda


def gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def test_the_torch_engine_uses_the_gpu_and_answers_as_onnx_runtime_does(tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "exact", ignore=shutil.ignore_patterns("*-8bit.onnx"))
    scan, before = tube_scan([ENTRY, TIP]), gpu_allocations()
    (exact,) = localize(scan, model=tmp_path / "exact")
    assert gpu_allocations() == before
    (found,) = localize(scan, engine="torch")
    assert gpu_allocations() > before
    assert found.path_ras == pytest.approx(exact.path_ras, abs=0.01)
    assert found.confidence == pytest.approx(exact.confidence, abs=1e-3)


def test_training_on_simulation_gives_a_model_that_runs_on_a_cpu(tmp_path):
    for patient in ("training", "ProstateX-0004"):
        write_volume(tmp_path / f"{patient}_t2.nrrd", tube_scan())
    runs.train_on_simulation([tmp_path], tmp_path / "out", steps=2, base=SHIPPED, calibration_scenes=4, device="cuda")
    found = localize(tube_scan([ENTRY, TIP]), model=tmp_path / "out", engine="onnx", min_confidence=0)
    assert distance(found[0].tip_ras, TIP) < 5


def test_the_tracker_trains_on_the_gpu_and_its_file_answers_as_torch_does(tmp_path, monkeypatch):
    anatomy = generate_background(np.random.default_rng(0)).voxels.transpose(2, 0, 1)
    write_volume(tmp_path / "training_t2.nrrd", Volume(anatomy, np.diag([1, 1, 1.5, 1])))
    for name, value in {"NEEDLES": 20, "GENERATED_SCANS": 0, "BOXES_A_SCAN": 10, "STEPS": 20}.items():
        monkeypatch.setattr(tracker_training, name, value)
    rng, before = np.random.default_rng(0), gpu_allocations()
    examples = tracker_training.make_examples([tmp_path], rng)
    network = tracker_training.train(examples, rng).eval()
    assert gpu_allocations() > before
    tracker_training.export(network, tmp_path / "tracker.onnx")
    boxes = tracker_training.random_example(examples, rng)[0][None].astype(np.float32)
    expected = network(torch.from_numpy(boxes)).detach().numpy()
    np.testing.assert_allclose(onnx_network(tmp_path / "tracker.onnx")(boxes)[0], expected, atol=1e-3)
