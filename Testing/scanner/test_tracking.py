"""The needles here are plain dark rods, drawn without the simulator that the tracker learned from."""

import socket
import time
from contextlib import closing

import numpy as np
import pyigtl
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from needlekit.arrays import unit
from needlekit.intake.addresses import LOOPBACK
from needlekit.intake.openigtlink import CONNECTED, ImageClient
from needlekit.localization.tracking.boxes import box_at
from needlekit.localization.tracking.live import RecentImages
from needlekit.localization.tracking.memory import VIEWS_A_PLANE, EarlierImage, Memory
from needlekit.localization.tracking.movement import SinceScan
from needlekit.localization.tracking.tracker import ACROSS, LOST, Tip, Tracker
from needlekit.localization.tracking.transforms import offered_transforms, scan_planes
from needlekit.procedure.live import tip_in_words
from needlekit.procedure.wording import distance
from needlekit.volume import LPS_TO_RAS, Volume, read_volume, write_volume

ALONG = unit([0.2, 0.3, 1])
START = Tip(np.array([10.0, -20, 30]), ALONG)
POSES = list(scan_planes(START).values())
TISSUE = 400 + 1500 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(5, 110, 110)), (1, 4, 4))


def image(tip_ras, plane=0, slices=1, track_mm=0):
    matrix = POSES[plane] * [1.2, 1.2, 3 if slices > 1 else 5, 1]
    matrix[:3, :2] = Rotation.from_rotvec(0.5 * POSES[plane][:3, 2]).as_matrix() @ matrix[:3, :2]
    matrix[:3, 3] -= matrix[:3, :3] @ [55, 55, (slices - 1) / 2]
    voxels = TISSUE[:slices].copy()
    if tip_ras is not None:
        offsets = Volume(voxels, matrix).to_ras(np.indices(voxels.shape)[::-1].transpose(1, 2, 3, 0)) - tip_ras
        along, across = offsets @ ALONG, np.linalg.norm(np.cross(offsets, ALONG), axis=-1)
        voxels *= 1 - 0.92 * np.clip(2.7 - across, 0, 1) * np.clip(0.5 - along, 0, 1)
        voxels *= 1 - 0.4 * np.exp(-(across**2)) * (along > 0) * (along < track_mm)
    return Volume(np.abs(voxels + np.random.default_rng(1).normal(0, 12, voxels.shape)).astype(np.int16), matrix)


def at(depth_mm, aside=(0, 0, 0)):
    return START.ras + depth_mm * ALONG + aside


def assert_near(tip, true_ras):
    assert tip is not None and np.linalg.norm(tip.ras - true_ras) < 2


@pytest.mark.parametrize(("planes", "slices"), [([0], 1), ([0], 5), ([0, 1], 1), ([0, 1, 2], 1)])
def test_it_follows_advance_and_withdrawal_along_a_track_and_a_jump(planes, slices):
    tracker = Tracker(last=START)
    for index, depth_mm in enumerate([2, 7, 15, 20, 14, 8, 2, -30]):
        true_ras = at(depth_mm, np.sin(index) * POSES[0][:3, 0])
        tip = tracker.update([image(true_ras, plane, slices, 20 - depth_mm if index > 3 else 0) for plane in planes])
        assert_near(tip, true_ras)
        assert tip.is_in_one_slice == (len(planes) * slices == 1)


def test_a_tip_that_has_gone_is_lost_at_once_and_is_taken_up_again():
    tracker = Tracker(last=START)
    blank = Volume(np.zeros((1, 110, 110)), image(None).ijk_to_ras)
    for frame in (image(None), image(at(0, 7 * POSES[0][:3, 2])), image(at(150)), blank):
        assert_near(tracker.update([image(at(0))]), at(0))
        assert (tracker.update([frame]), tracker.problem) == (None, LOST)


def ball_frames(depths_mm, decoy_mm):
    """A ball with no shaft, in breathing anatomy that has one just like it. Each frame has its own noise and gain."""
    rng, matrix = np.random.default_rng(0), image(None).ijk_to_ras
    points = Volume(TISSUE[:1], matrix).to_ras(np.indices((1, 110, 110))[::-1].transpose(1, 2, 3, 0))
    grain = np.exp(ndimage.gaussian_filter(rng.normal(size=(1, 110, 110)), (0, 1.5, 1.5)))
    for index, depth_mm in enumerate(depths_mm):
        voxels = TISSUE[:1] * grain
        for each_mm in filter(None, (depth_mm, decoy_mm)):
            voxels = voxels * (1 - 0.7 * np.exp(-((np.linalg.norm(points - at(each_mm), axis=-1) / 2.3) ** 4)))
        breath = 3 * np.sin(index) * ALONG
        voxels = rng.uniform(0.7, 1.4) * np.abs(voxels + rng.normal(0, 15, voxels.shape))
        yield Volume(voxels, matrix + np.pad(breath[:, None], ((0, 1), (3, 0)))), at(depth_mm or 0, breath)


def test_earlier_frames_tell_a_faint_tip_from_anatomy_that_looks_the_same():
    tracker, depths_mm = Tracker(last=Tip(at(-20), ALONG)), [-20, -16, -12, -8, -4, 1, 5, 5, 5, None, None, None]
    results = [(tracker.update([frame]), true_ras) for frame, true_ras in ball_frames(depths_mm, decoy_mm=13)]
    for tip, true_ras in results[3:9]:
        assert_near(tip, true_ras)
    assert [tip for tip, _ in results[9:]] == [None] * 3


@pytest.mark.parametrize("slices", [1, 5])
def test_an_earlier_image_is_moved_onto_the_anatomy_and_another_planes_is_not_used(slices):
    memory, earlier = Memory(), image(None, slices=slices)
    for each in (earlier, image(None, 1, slices)):
        memory.remember(EarlierImage(each, START.ras, ALONG, True, 2.0))
    shift_ras = POSES[0][:3, :3] @ [-2.4, 6.3, 1.5 * (slices > 1)]
    present = Volume(2 * earlier.voxels, earlier.ijk_to_ras + np.pad(shift_ras[:, None], ((0, 1), (3, 0))))
    (view,) = memory.moved_onto(present, box_at(present, START.ras, ALONG))
    np.testing.assert_allclose(view.tip_ras, START.ras + shift_ras, atol=0.6)
    assert view.gain == pytest.approx(2, rel=0.02)


def test_a_needle_that_rests_does_not_push_out_the_frames_of_its_way_in():
    memory, frame = Memory(), image(None)
    for depth_mm in [0, 10, 20, *[30] * 100]:
        memory.remember(EarlierImage(frame, at(depth_mm), ALONG, True, 2.0))
    views = memory.moved_onto(frame, box_at(frame, START.ras, ALONG))
    assert len(views) == VIEWS_A_PLANE
    assert {round((each.tip_ras - START.ras) @ ALONG) for each in views} == {0, 10, 20, 30}


def test_planes_that_take_turns_place_the_tip_together():
    tracker, true_ras = Tracker(last=START), at(3, 1.3 * (POSES[0][:3, 2] + POSES[1][:3, 2]))
    assert tracker.update([image(true_ras, 0)]).is_in_one_slice
    assert (tracker.update([image(true_ras, 2)]), tracker.problem) == (None, ACROSS)
    tip = tracker.update([image(true_ras, 1)])
    assert not tip.is_in_one_slice and np.linalg.norm(np.cross(tip.ras - true_ras, ALONG)) < 0.6


def test_the_order_of_axes_and_the_scale_of_intensity_change_nothing():
    plain = image(at(4), slices=5)
    other = Volume(plain.voxels.transpose(2, 0, 1) * 1e-4, plain.ijk_to_ras[:, [1, 2, 0, 3]])
    first, second = (Tracker(last=START).update([each]).ras for each in (plain, other))
    np.testing.assert_allclose(first, second, atol=0.01)


def test_a_real_needle_is_followed_as_its_scan_is_moved(real_data):
    scan = read_volume(real_data / "needle-scans" / "p17_01_tra.nrrd")
    tip_ras = np.array([10.9, -15.6, -23.5])
    direction = unit(tip_ras - [9.5, -36.7, -48.6])
    tracker = Tracker(last=Tip(tip_ras, direction))
    for depth_mm in (3, 8, 2):
        moved = scan.on_grid(scan.voxels, scan.to_ijk(scan.to_ras([0, 0, 0]) + depth_mm * direction))
        assert np.linalg.norm(tracker.update([moved]).ras - tip_ras - depth_mm * direction) < 3


def test_the_command_finds_the_needle_by_itself_and_gives_null_for_a_lost_tip(command, tmp_path):
    tips = [at(5), at(10), None, at(12)]
    paths = [tmp_path / f"{9 - index}.nrrd" for index in range(len(tips))]
    for path, tip_ras in zip(paths, tips, strict=True):
        write_volume(path, image(tip_ras))
    rows = command.json("track", *paths, "--target", *at(30))
    assert [row["file"] for row in rows] == list(map(str, paths)) and rows[2]["tip_ras"] is None
    for index in (0, 1, 3):
        np.testing.assert_allclose(rows[index]["tip_ras"], tips[index], atol=2)
    assert "ahead of the tip" in rows[0]["message"] and rows[0]["seconds"] > 0
    assert "needs --entry" in command.refusal("track", paths[0], "--tip", 0, 0, 0)
    assert "no file" in command.refusal("track", tmp_path / "absent.nrrd")


def test_the_sentence_names_the_same_side_as_that_of_a_scan():
    tip, target_ras = Tip(np.zeros(3), np.array([0.0, 0, 1])), np.array([-3, 0, 12])
    sentence = "The target is 12 mm ahead of the tip. The needle's line passes 3 mm right of it."
    assert tip_in_words(tip, target_ras) == sentence and "(3 mm right)" in distance(tip.path_ras, target_ras)
    assert (
        tip_in_words(tip, np.array([0, 0, -4]))
        == "The target is 4 mm BEHIND the tip. The needle's line passes through it."
    )


@pytest.mark.parametrize(
    ("depths_mm", "has_moved", "has_vanished"),
    [
        ([0, 4], False, False),
        ([0, -6, None], True, False),
        ([-6, 0], False, False),
        ([0, None, None, 0, None, None], False, False),
        ([0, None, None, None], False, True),
        ([0, None, None, None, 0], False, False),
        ([None] * 9, False, False),
    ],
)
def test_a_scan_is_outdated_by_a_tip_that_moves_or_vanishes(depths_mm, has_moved, has_vanished):
    since = SinceScan()
    for depth_mm in depths_mm:
        since.note(None if depth_mm is None else at(depth_mm))
    assert (since.has_moved_from(at(0)), since.has_vanished) == (has_moved, has_vanished)


def test_a_plane_that_is_frozen_never_counts_as_new_again():
    recent, frozen = RecentImages(), image(at(0), 1)
    assert recent.is_new(frozen)
    for depth_mm in range(12):
        assert recent.is_new(image(at(depth_mm + 1))) and not recent.is_new(image(at(0), 1))


def test_the_transforms_are_rigid_and_hold_the_needle():
    transforms = offered_transforms(START, Tip(at(40), ALONG))
    for matrix in transforms.values():
        assert np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3)) and np.linalg.det(matrix) > 0
    normals = np.array([transforms[f"PLANE_{index}"][:3, 2] for index in range(3)])
    np.testing.assert_allclose(normals @ np.c_[ALONG, normals[0]], [[0, 1], [0, 0], [1, 0]], atol=1e-9)
    np.testing.assert_allclose(transforms["PLANNED_LINE"] @ [0, 0, -40, 1], [*START.ras, 1])
    assert list(offered_transforms(None, START)) == ["PLANNED_LINE"]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def test_a_pyigtl_server_gives_the_newest_frame_and_gets_the_planes(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # pyigtl would take over Ctrl-C.
    server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    with closing(ImageClient(*server.server_address)) as client:
        for depth_mm in (0, 5, 10):
            sent = image(at(depth_mm))
            server.send_message(pyigtl.ImageMessage(sent.voxels, LPS_TO_RAS @ sent.ijk_to_ras, "lps"))
        server.send_message(pyigtl.StringMessage("Not an image"))
        server.send_message(pyigtl.ImageMessage(np.zeros((1, 4, 4, 3), np.uint8)))
        wait_for(lambda: "could not be read" in client.status)
        (received,) = client.take()[0].values()
        np.testing.assert_array_equal(received.voxels, sent.voxels)
        np.testing.assert_allclose(received.ijk_to_ras, sent.ijk_to_ras, atol=1e-3)
        assert client.take()[0] == {}
        client.send(scan_planes(START))
        np.testing.assert_allclose(server.wait_for_message("PLANE_1", 30).matrix, POSES[1], atol=1e-4)
        server.stop()
        wait_for(lambda: client.status != CONNECTED and "No server answers" in client.status)


def test_a_server_of_another_kind_is_named():
    with socket.create_server((LOOPBACK, 0)) as server, closing(ImageClient(*server.getsockname())) as client:
        with server.accept()[0] as connection:
            connection.sendall(b"Welcome to another service. " * 4)
            wait_for(lambda: "OpenIGTLink" in client.status)
        assert client.take()[0] == {}
