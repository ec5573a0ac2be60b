"""The wheel and the Slicer extension hold every module, data file and weight."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WEIGHTS = {"outlines.onnx", "finder.onnx", "refiner.onnx", "tracker.onnx", "ffnn.npz", "electrodes.npz"}
LIMIT_BYTES = 40_000_000

# Building needs a build of Slicer. This project stands in for one, and writes down what it is asked to ship.
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(Listing NONE)
foreach(name cmake_minimum_required project find_package include)
  macro(${name})
  endmacro()
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    file(APPEND "${CMAKE_BINARY_DIR}/shipped.txt" "${CMAKE_CURRENT_SOURCE_DIR}/${file}\\n")
  endforeach()
endfunction()
add_subdirectory("${EXTENSION}" extension)
"""


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != "CMakeLists.txt")
    return {path for path in found if not any(part.startswith((".", "__pyc")) for part in path.relative_to(ROOT).parts)}


def test_the_wheel_holds_the_whole_package(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        shipped = {ROOT / "Library" / name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == files_in(ROOT / "Library" / "needlekit")
    assert {path.name for path in shipped} >= WEIGHTS | {"py.typed", "__init__.pyi"}
    assert sum(path.stat().st_size for path in shipped if path.suffix != ".py") < LIMIT_BYTES


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is absent")
def test_the_extension_holds_every_module_with_all_its_files(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT, encoding="utf-8")
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DEXTENSION={ROOT}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    shipped = set(map(Path, (tmp_path / "build" / "shipped.txt").read_text(encoding="utf-8").splitlines()))
    modules = [ROOT / "Library", *(folder.parent for folder in ROOT.glob("*/*Lib"))]
    assert shipped == {path for folder in modules for path in files_in(folder)}
    assert {path.name for path in shipped} >= WEIGHTS | {"NeedleGuidance.py", "Needles.ui", "Status.ui"}
    # All modules are installed into one folder.
    assert len({Path(*path.relative_to(ROOT).parts[1:]) for path in shipped}) == len(shipped)
