import errno
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from needlekit.cli.main import main
from needlekit.errors import InputError
from needlekit.files import replacing, write_text
from needlekit.registration.pose import rigid, write_pose
from needlekit.tables import MAX_ROWS, Column, read_table
from needlekit.volume import Volume, read_volume, write_volume

COMMAND = [sys.executable, "-m", "needlekit.cli"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals and permissions")


@posix_only
@pytest.mark.parametrize("arguments", [["--help"], ["priors"]])
def test_a_reader_that_has_gone_gets_no_traceback(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_ctrl_c_in_mid_write_keeps_the_old_file(monkeypatch, tmp_path, capsys, request):
    # Tests that a shell starts in the background would ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    path = tmp_path / "a.seg.nrrd"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _file: signal.raise_signal(signal.SIGINT))
    assert main(["sketch", "--gland", "0", "0", "0", "40", "30", "30", "--out", str(path)]) == 130
    assert capsys.readouterr().err.strip() == "needlekit: interrupted."
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.seg.nrrd", "old")]


def test_negative_numbers_in_any_form_are_values(command, tmp_path):
    path = tmp_path / "Müller 針 case" / "a b.seg.nrrd"
    command.text("sketch", "--gland", "-1e1", "-.5", "-2E-3", 40, 30, 30, "--out", path)
    gland = read_volume(path)
    np.testing.assert_allclose(gland.to_ras(np.argwhere(gland.voxels).mean(axis=0)[::-1]), [-10, -0.5, 0], atol=0.3)


def test_a_place_that_cannot_be_written_is_refused_before_the_work(command, monkeypatch, tmp_path):
    monkeypatch.setattr("needlekit.cli.demo.run", pytest.fail)
    (tmp_path / "file").write_text("")
    assert "Cannot write" in command.refusal("demo", "--out", tmp_path / "file" / "demo")


@posix_only
def test_a_replaced_file_stays_private_and_a_device_is_never_replaced(tmp_path):
    path = tmp_path / "private.txt"
    path.touch(0o600)
    write_text(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a file"):
        write_text(tmp_path / "pipe", "new")


@pytest.mark.parametrize("kept_bytes", [0, 500])
def test_an_image_that_itk_cut_short_without_a_word_replaces_nothing(tmp_path, monkeypatch, kept_bytes):
    path, volume = tmp_path / "a.nrrd", Volume(np.random.default_rng(0).random((6, 6, 6)), np.eye(4))
    write_volume(path, volume)
    whole = path.read_bytes()
    monkeypatch.setattr("SimpleITK.WriteImage", lambda _image, name, **_: Path(name).write_bytes(whole[:kept_bytes]))
    with pytest.raises(InputError, match="disk may be full"):
        write_volume(path, volume)
    with pytest.raises(InputError, match="disk may be full"), replacing(path) as scratch:
        scratch.touch()
    assert path.read_bytes() == whole


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_an_image_whose_name_is_not_utf_8_is_refused(tmp_path):
    path = tmp_path / os.fsdecode("ä.nrrd".encode("latin-1"))
    path.touch()
    with pytest.raises(InputError, match="rename it"):
        read_volume(path)


def test_only_filled_rows_count_toward_the_limit(tmp_path):
    path, columns = tmp_path / "table.csv", [Column("a"), Column("b")]
    path.write_text("a,b\n1,2\n" + ",\n" * (MAX_ROWS + 1))
    assert len(read_table(path, columns)) == 1
    path.write_text("a,b\n" + "1,2\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="limit of 500,000 rows"):
        read_table(path, columns)


@pytest.mark.parametrize("guide", [("--entry", 0, 0, -90), ("--template", "brigham", "--pose", "pose.tfm")])
def test_a_disk_that_fills_leaves_all_of_the_old_plan(command, tmp_path, monkeypatch, guide):
    monkeypatch.chdir(tmp_path)
    write_pose(tmp_path / "pose.tfm", rigid(np.zeros(3), np.array([0, 0, -150.0])))
    command.text("plan", *guide, "--target", 0, 0, 0, "--out", "plan")
    before = {path.name: path.read_bytes() for path in (tmp_path / "plan").iterdir()}
    fsync, calls = os.fsync, iter(range(100))

    def filling(descriptor):
        if next(calls) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    assert ".needlekit-" not in command.refusal("plan", *guide, "--target", 9, 0, 5, "--out", "plan")
    assert {path.name: path.read_bytes() for path in (tmp_path / "plan").iterdir()} == before
