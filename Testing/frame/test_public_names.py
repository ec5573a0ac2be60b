import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import needlekit
from needlekit.cli.main import COMMANDS, GROUPS, main

ROOT = Path(__file__).parents[2]
STORED = ROOT / "Testing" / "released" / "files"


def test_importing_the_package_imports_no_feature():
    code = "import sys, needlekit; print([name for name in sys.modules if name.startswith(('needlekit.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_running_a_network_leaves_no_telemetry_in_the_home_folder(tmp_path):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    code = "from needlekit.localization.tracking.readings import network; network()"
    subprocess.run([sys.executable, "-c", code], env=own | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())


def test_type_checkers_and_python_see_the_same_names():
    for_type_checkers = {}
    exec((ROOT / "Library" / "needlekit" / "__init__.pyi").read_text(encoding="utf-8"), for_type_checkers)
    assert sorted(for_type_checkers["__all__"]) == needlekit.__all__
    assert all(getattr(needlekit, name) is for_type_checkers[name] for name in needlekit.__all__)
    assert set(needlekit.__all__) <= set(dir(needlekit))
    assert not hasattr(needlekit, "no_such_name")


def test_no_module_would_hide_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(needlekit.__path__)} & set(needlekit.__all__)


def test_files_can_be_named_by_plain_text(tmp_path):
    scan = needlekit.read_scan(f"{STORED}/training-case/scan.nrrd")
    needlekit.write_volume(f"{tmp_path}/scan.nrrd", scan)
    np.testing.assert_array_equal(needlekit.read_volume(f"{tmp_path}/scan.nrrd").voxels, scan.voxels)
    needlekit.write_pose(f"{tmp_path}/pose.tfm", np.eye(4))
    np.testing.assert_allclose(needlekit.read_pose(f"{tmp_path}/pose.tfm"), np.eye(4))
    (track,) = needlekit.read_tracks(f"{STORED}/track.csv")
    assert needlekit.extend(needlekit.load_bending_model(f"{STORED}/bending-model.npz"), track, 20).tip95_mm > 0
    assert needlekit.read_biopsy_model(f"{STORED}/biopsy-model.json").name == "Invented men"
    assert needlekit.read_measurements(f"{ROOT}/Resources/Examples/probing-forces.csv")
    with pytest.raises(needlekit.InputError, match=r"absent\.npz"):
        needlekit.read_warp(f"{tmp_path}/absent.npz")


def test_the_help_lists_each_command_once_and_the_maintainers_last(capsys):
    with pytest.raises(SystemExit, match="0"):
        main([])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    listed = [name for name in listed if name in COMMANDS]
    assert listed == [name for group in GROUPS.values() for name in group]
    assert len(listed) == len(COMMANDS)
    assert listed.index("segment") < listed.index("site-learn") < listed.index("train-ffnn")
