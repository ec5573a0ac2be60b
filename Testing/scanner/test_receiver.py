"""DCMTK stands in for the scanner. Everything is on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pynetdicom
import pytest

from dicom.multiframe import send_multiframe
from needlekit.case_folders import CASES_VARIABLE, stored_cases
from needlekit.errors import InputError
from needlekit.intake import receiver as receiver_module
from needlekit.intake import transfers
from needlekit.intake.addresses import LOOPBACK, Listening
from needlekit.intake.deliveries import read_delivery
from needlekit.intake.practice_scanner import MR_IMAGE_STORAGE, send_series
from needlekit.intake.receiver import Receiver
from needlekit.procedure.catalog import SITE_FOLDER_VARIABLE
from needlekit.procedure.owner import Procedure
from needlekit.site.incoming import Incoming
from needlekit.volume import Volume

DCMDUMP = shutil.which("dcmdump")  # pynetdicom installs a storescu of its own.
pytestmark = pytest.mark.skipif(not DCMDUMP, reason="DCMTK is absent")
SCAN = Volume(np.random.default_rng(0).integers(0, 999, (4, 32, 32)), np.diag([-1.0, -1, 3, 1]))


def call(program, port, *arguments, title="NEEDLEKIT"):
    command = [Path(DCMDUMP).with_name(program), "-aec", title, LOOPBACK, str(port), *arguments]
    return subprocess.run(command, capture_output=True, timeout=60).returncode == 0


def hear(receiver, words):
    deadline, heard = time.monotonic() + 30, []
    while not (found := [news for news in heard if words in news.message]):
        assert time.monotonic() < deadline, heard
        time.sleep(0.01)
        heard += receiver.poll()
    return found[0]


def assert_is_the_scan(folder):
    ((_, scan, problem),) = read_delivery(Path(folder))[1]
    assert not problem
    np.testing.assert_array_equal(scan.voxels, SCAN.voxels)
    np.testing.assert_allclose(scan.ijk_to_ras, SCAN.ijk_to_ras)


def associate(receiver):
    sender = pynetdicom.AE()
    sender.add_requested_context(MR_IMAGE_STORAGE)
    return sender.associate(LOOPBACK, receiver.port, ae_title="NEEDLEKIT", bind_address=(LOOPBACK, 0))


@pytest.fixture
def files(tmp_path):
    def write(number=5, **tags):
        send_series(tmp_path / f"sent {number}", SCAN, number, **tags)
        return sorted((tmp_path / f"sent {number}").iterdir())

    return write


@pytest.fixture
def receiver(tmp_path):
    receiver = Receiver(tmp_path / "incoming", Listening(port=0))
    yield receiver
    receiver.close()


def test_the_command_takes_a_procedure_of_40_series(tmp_path, files):
    command = [sys.executable, "-m", "needlekit.cli", "receive", tmp_path / "in", "--port", "0", "--scans", "40"]
    with subprocess.Popen([*command, "--wait", "60", "--json"], stdout=-1, stderr=-1, text=True) as process:
        port = int(process.stderr.readline().split()[-1].rstrip("."))
        assert call("echoscu", port)
        assert call("storescu", port, *(path for number in range(1, 38) for path in files(number)))
        assert call("storescu", port, send_multiframe(tmp_path, SCAN, 38))
        assert call("storescu", port, "--propose-implicit", *files(39))
        last = files(40)
        assert call("storescu", port, *last[:2]) and call("storescu", port, *last[2:])
        rows = json.loads(process.communicate(timeout=90)[0])
    assert [(row["series"], row["images"]) for row in rows] == [(str(number), 4) for number in range(1, 41)]
    for row in rows:
        assert_is_the_scan(row["folder"])


def test_a_series_goes_on_without_the_folders_wait_and_counts_once_if_sent_twice(receiver, files, monkeypatch):
    monkeypatch.setattr(transfers, "SETTLE_SECONDS", 1e9)
    sent = files()
    assert call("storescu", receiver.port, *sent)
    assert hear(receiver, "has arrived").images == 4
    assert call("storescu", receiver.port, *sent)
    assert_is_the_scan(hear(receiver, "sent again").folder)


@pytest.mark.parametrize(("slices", "is_used"), [([0, 1], True), ([0, 1, 3], False)])
def test_the_message_says_whether_a_series_that_stays_short_is_used(receiver, files, monkeypatch, slices, is_used):
    monkeypatch.setattr(transfers, "STALLED_SECONDS", 0)
    sent = files(ImagesInAcquisition=4)
    assert call("storescu", receiver.port, *(sent[k] for k in slices))
    news = hear(receiver, "no more have come")
    ((_, scan, _),) = read_delivery(Path(news.folder))[1]
    assert ("It is used" in news.message) == (scan is not None) == is_used


@pytest.mark.parametrize(("tags", "first"), [({"ImagesInAcquisition": 4}, [0, 1]), ({}, [0, 1, 3])])
def test_a_series_that_lacks_images_waits_for_them(receiver, files, tags, first):
    sent = files(**tags)
    assert call("storescu", receiver.port, *(sent[k] for k in first))
    assert not hear(receiver, "Waiting for the rest").folder
    assert call("storescu", receiver.port, *(sent[k] for k in range(4) if k not in first))
    assert_is_the_scan(hear(receiver, "has arrived").folder)


def test_a_connection_for_each_slice_gives_one_series(receiver, files, monkeypatch):
    monkeypatch.setattr(transfers, "SETTLE_SECONDS", 1e9)
    for path in files():
        assert call("storescu", receiver.port, path)
        assert receiver.poll() == []
    monkeypatch.setattr(transfers, "SETTLE_SECONDS", 0)
    assert_is_the_scan(hear(receiver, "has arrived").folder)


def test_a_broken_transfer_is_no_scan_until_the_rest_comes(receiver, files):
    sent = files()
    call("storescu", receiver.port, "--abort", *sent[:2])
    news = hear(receiver, "2 images are kept")
    ((_, scan, problem),) = read_delivery(Path(news.folder))[1]
    assert news.is_problem and scan is None and "did not arrive whole" in problem
    assert call("storescu", receiver.port, *sent[2:])
    assert_is_the_scan(hear(receiver, "has arrived").folder)


def test_a_full_disk_is_never_reported_as_success(receiver, files, monkeypatch):
    sent, room = files(), iter([10**12] * 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=next(room, 0)))
    assert not call("storescu", receiver.port, *sent)
    assert "disk is full" in hear(receiver, "2 images are kept").message
    monkeypatch.undo()
    assert call("storescu", receiver.port, *sent)
    assert_is_the_scan(hear(receiver, "has arrived").folder)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_tags_choose_no_path_and_slices_may_share_a_uid(receiver, files, tmp_path):
    sent = files(PatientID="../up", SeriesInstanceUID="../up", SeriesDescription="../up", SOPInstanceUID="2.25.7")
    assert call("storescu", receiver.port, *sent)
    folder = Path(hear(receiver, "has arrived").folder)
    assert folder.parent == tmp_path / "incoming" and not list(tmp_path.rglob("up*"))
    assert_is_the_scan(folder)


def test_only_the_named_scanner_is_heard(tmp_path, files):
    receiver = Receiver(tmp_path / "in", Listening(port=0, sender="127.0.0.2"))
    assert not call("storescu", receiver.port, *files())
    assert "not the scanner that was named" in receiver.close()[0].message
    assert not list((tmp_path / "in").iterdir())


def test_beyond_loopback_the_sender_must_be_named():
    with pytest.raises(InputError, match="name the scanner"):
        Listening("192.0.2.1")  # Only a value: no socket is made.


def test_a_wrong_title_a_damaged_image_and_a_large_one_are_named(receiver, files, monkeypatch):
    assert not call("echoscu", receiver.port, title="OTHER")
    hear(receiver, "must call the AE title NEEDLEKIT")
    image, association = pydicom.dcmread(files()[0]), associate(receiver)
    image.PixelData = image.PixelData[:100]
    assert association.send_c_store(image).Status == receiver_module.CANNOT_UNDERSTAND
    association.release()
    hear(receiver, "damaged")
    monkeypatch.setattr(receiver_module, "MAX_IMAGE_BYTES", 2000)
    assert not call("storescu", receiver.port, "--required", *files())
    hear(receiver, "more than")


def test_connections_are_limited(receiver, monkeypatch):
    monkeypatch.setattr(receiver_module, "MAX_CONNECTIONS", 1)
    association = associate(receiver)
    assert not call("echoscu", receiver.port)
    association.release()
    hear(receiver, "open already")


def test_a_port_in_use_is_named(command, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as other:
        assert "is in use" in command.refusal("receive", tmp_path, "--port", other.getsockname()[1])


def test_the_child_ends_with_its_parent_and_what_it_left_reaches_the_right_cases(tmp_path, files, monkeypatch):
    monkeypatch.setenv(CASES_VARIABLE, str(tmp_path / "cases"))
    monkeypatch.setenv(SITE_FOLDER_VARIABLE, str(tmp_path / "site"))
    incoming, case = Incoming(), Procedure.new()
    case.keep_in(tmp_path / "cases" / "open")
    incoming.note_case(case.path)
    command = [sys.executable, "-c", "from needlekit.children import serve; serve()"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as child:
        arguments = {"folder": str(incoming.folder), "scanner": LOOPBACK, "port": 0}
        print(json.dumps(["needlekit.intake.receiving:receive", arguments]), file=child.stdin, flush=True)
        port = json.loads(child.stdout.readline())[1]["port"]
        for number, patient in enumerate("ABAB", start=1):
            assert call("storescu", port, *files(number, PatientID=patient))
        child.stdout.close()  # As the system closes both when the parent is killed.
        child.stdin.close()
        child.wait(30)
    assert not call("echoscu", port)
    incoming.put_away()
    states = {path.name == "open": Procedure.open(path).state for path in stored_cases()}
    held = {is_open: [scan.number for scan in state.scans if scan.extent] for is_open, state in states.items()}
    assert held == {True: ["1", "3"], False: ["2", "4"]} and len(stored_cases()) == 2
    assert not incoming.folder.exists()
