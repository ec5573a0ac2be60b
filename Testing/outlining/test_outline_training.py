import numpy as np
import pytest
import torch

from needlekit.anatomy.outlining.organs import CHANNELS, Kind
from needlekit.anatomy.outlining.prediction import load_network
from needlekit.anatomy.outlining.training import loop
from needlekit.anatomy.outlining.training.cases import GLAND, NOT_GLAND, bits, generated_case, labels, scan_paths
from needlekit.anatomy.outlining.training.drawings import OrganDrawing, read_drawings
from needlekit.anatomy.outlining.training.losses import loss
from needlekit.anatomy.outlining.training.patches import Patches
from needlekit.held_out import TEST_PATIENTS
from needlekit.volume import Volume

BLANK = Volume(np.zeros((5, 101, 101)), np.diag([1.0, 1.0, 3.0, 1.0]))


def circle(organ, radius_mm):
    return OrganDrawing(organ, "ellipse", 0.0, np.array([[-1, -1], [1, 1]]) * radius_mm)


@pytest.fixture(scope="module")
def ball():
    k, j, i = np.ogrid[-12:12, -55:65, -70:50]
    inside = 9 * k**2 + j**2 + i**2 < 20**2
    return generated_case(Volume(100.0 + 400 * inside, BLANK.ijk_to_ras), inside, {1: "Transition zone"})


def test_no_patient_who_was_set_aside_is_drawn_or_trained_on(tmp_path):
    (tmp_path / "prostates").mkdir()
    for name in (*TEST_PATIENTS, "another"):
        (tmp_path / "prostates" / f"{name}_t2.nrrd").touch()
    assert list(scan_paths(tmp_path)) == ["another"]
    assert read_drawings().keys().isdisjoint(TEST_PATIENTS)


def test_between_key_slices_only_the_doubtful_ring_is_left_open():
    allowed, _ = labels(BLANK, BLANK.voxels, None, {0: [circle("bladder", 10)], 4: [circle("bladder", 20)]})
    along_radius = allowed[2, 50, 50:]
    assert along_radius[12] == bits(Kind.BLADDER)
    assert along_radius[18] == bits(Kind.BLADDER, Kind.OTHER)
    assert along_radius[25] == bits(Kind.OTHER)


def test_an_expert_overrules_a_drawing_and_says_nothing_of_other_organs():
    gland = np.zeros(BLANK.voxels.shape)
    gland[:, 45:55, 45:55] = 1
    assert labels(BLANK, gland, None, {2: [circle("rectum", 20)]})[0][2, 50, 50] == GLAND
    assert labels(BLANK, gland, None, {})[0][2, 50, 65] == NOT_GLAND


def test_the_loss_accepts_any_allowed_kind():
    def cost(kind):
        outputs = torch.zeros(1, CHANNELS, 2, 8, 8)
        outputs[:, kind] = 20
        return loss(outputs, torch.full((1, 2, 8, 8), int(GLAND)), torch.full((1, 2, 8, 8), 99.0)).item()

    assert max(cost(Kind.PERIPHERAL_ZONE), cost(Kind.TRANSITION_ZONE)) < 1e-3
    assert cost(Kind.BLADDER) > 10


def test_a_patch_and_its_labels_are_warped_alike(ball):
    images, allowed, _ = Patches([ball], np.random.default_rng(0)).batch(4)
    coarse = torch.nn.functional.avg_pool3d(images, (1, 2, 2))[:, 0]
    for image, kinds in zip(coarse.numpy(), allowed.numpy(), strict=True):
        is_ball, is_scanned = kinds == bits(Kind.TRANSITION_ZONE), kinds > 0
        assert np.corrcoef(image[is_scanned], is_ball[is_scanned])[0, 1] > 0.6


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_training_lowers_the_loss_and_the_onnx_file_answers_as_torch_does(device, ball, tmp_path, monkeypatch):
    monkeypatch.setattr("needlekit.anatomy.outlining.training.patches.SHAPES", ((16, 48, 48),))
    monkeypatch.setattr(loop, "WARM_UP_STEPS", 1)
    network = loop.train([ball], 24, device=device)
    images, *known = Patches([ball], np.random.default_rng(1)).batch(4)
    assert loss(network(images), *known) < 0.8 * loss(loop.build().eval()(images), *known)
    loop.write_network(tmp_path / "network.onnx", network)
    image = np.random.default_rng(0).normal(size=(1, 1, 12, 48, 64)).astype(np.float32)
    expected = network(torch.from_numpy(image)).detach().numpy()
    np.testing.assert_allclose(load_network(tmp_path / "network.onnx")(image)[0], expected, atol=1e-3)


def test_the_training_command_names_a_wrong_folder(command, tmp_path):
    assert "no folder prostates" in command.refusal("segment-train", tmp_path, "--out", tmp_path / "model")
